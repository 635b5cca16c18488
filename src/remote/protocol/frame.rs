//! The frame format. Frames share their stream with other output, such as that of a login script
//! or a guest kernel.
//!
//! A frame is a newline, the header line `@gatework LENGTH JSON`, a payload of LENGTH bytes, and a
//! newline. The final newline is needed because `srun` buffers output by line.

use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The start of a header line.
pub const FRAME_PREFIX: &str = "@gatework ";
/// The maximum length of a line in bytes: enough for a header that lists two million files.
pub const MAX_LINE_LENGTH: u64 = 256 << 20;

/// One line of the stream.
#[derive(Debug, PartialEq)]
pub enum Line<M> {
    /// A message, and the length of the payload that follows it.
    Header(M, u64),
    /// Output of another program.
    Unframed,
}

/// A line has the frame prefix but is not a valid header.
#[derive(Debug, PartialEq)]
pub enum FrameError {
    /// The line ends in CRLF, so the stream passes through a terminal, which alters payloads.
    Terminal,
    Malformed,
}

impl fmt::Display for FrameError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Terminal => "the command allocates a terminal on the host; leave out its `-t`",
            Self::Malformed => "malformed frame",
        })
    }
}

impl std::error::Error for FrameError {}

/// Returns the header line for `message` and a payload of `length` bytes, with its newline.
pub fn encode_header(message: &impl Serialize, length: u64) -> serde_json::Result<Vec<u8>> {
    let mut line = format!("{FRAME_PREFIX}{length} ").into_bytes();
    serde_json::to_writer(&mut line, message)?;
    line.push(b'\n');
    Ok(line)
}

/// Parses `line`, which includes its newline.
pub fn parse_line<M: DeserializeOwned>(line: &[u8]) -> Result<Line<M>, FrameError> {
    let Some(header) = line.strip_prefix(FRAME_PREFIX.as_bytes()) else {
        return Ok(Line::Unframed);
    };
    if header.ends_with(b"\r\n") {
        return Err(FrameError::Terminal);
    }
    let parse_header = || {
        let (length, json) = str::from_utf8(header).ok()?.strip_suffix('\n')?.split_once(' ')?;
        Some(Line::Header(serde_json::from_str(json).ok()?, length.parse().ok()?))
    };
    parse_header().ok_or(FrameError::Malformed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn header_is_one_line_even_if_the_message_contains_newlines() {
        let text = "two\n@gatework 0 \"lines\"\r\n".to_owned();
        let line = encode_header(&text, 7).unwrap();
        assert_eq!(line.iter().filter(|byte| **byte == b'\n').count(), 1);
        assert_eq!(parse_line(&line), Ok(Line::Header(text, 7)));
    }

    #[test]
    fn other_output_is_unframed_and_a_truncated_header_is_an_error() {
        assert_eq!(parse_line::<u8>(b"Welcome \xff\n"), Ok(Line::Unframed));
        for line in ["@gatework 0 12", "@gatework x 1\n", "@gatework 0 {\n", "@gatework 0 1\r\n"] {
            assert!(parse_line::<u8>(line.as_bytes()).is_err(), "{line:?}");
        }
    }
}
