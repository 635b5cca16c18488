//! Removes ANSI escape sequences from text and from chunked streams.
//!
//! `anstyle_parse` recognises the sequences. Every byte outside a sequence is kept, including
//! control characters and invalid UTF-8, and an unterminated sequence ends with its line.
//!
//! A malformed sequence ends earlier than it would in a terminal. Secrets are masked in the
//! stripped text, so removing a part of a secret would leave the rest of it unmasked.

use anstyle_parse::state::{State, state_change};

const BEL: u8 = 0x07;
const ESCAPE: u8 = 0x1b;

/// Returns `text` without colours, hyperlinks and other escape sequences.
pub fn strip_ansi(text: &str) -> String {
    String::from_utf8_lossy(AnsiStripper::default().strip_chunk(text.as_bytes(), &mut Vec::new()))
        .into_owned()
}

/// Strips a stream incrementally. The result does not depend on the chunk boundaries.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct AnsiStripper {
    /// `State::Ground` outside an escape sequence.
    state: State,
}

impl AnsiStripper {
    /// Returns `chunk` without escape sequences. A chunk that has none is returned without being
    /// copied; otherwise the result overwrites `buffer`.
    pub fn strip_chunk<'a>(&mut self, chunk: &'a [u8], buffer: &'a mut Vec<u8>) -> &'a [u8] {
        if self.state == State::Ground && memchr::memchr(ESCAPE, chunk).is_none() {
            return chunk;
        }
        buffer.clear();
        let mut text_start = self.skip_sequence(chunk, 0);
        for escape_index in memchr::memchr_iter(ESCAPE, chunk) {
            if escape_index >= text_start {
                buffer.extend_from_slice(&chunk[text_start..escape_index]);
                self.state = State::Escape;
                text_start = self.skip_sequence(chunk, escape_index + 1);
            }
        }
        buffer.extend_from_slice(&chunk[text_start..]);
        buffer
    }

    /// Consumes the rest of the current sequence, if any, starting at `index`. Returns the index of
    /// the first byte after it, or `chunk.len()` if it continues in the next chunk.
    fn skip_sequence(&mut self, chunk: &[u8], mut index: usize) -> usize {
        while index < chunk.len() && !matches!(self.state, State::Ground) {
            match (self.state, chunk[index]) {
                // A terminal would keep waiting for the terminator, and discard the text that
                // follows. Only titles and hyperlinks (OSC) may contain non-ASCII bytes.
                (_, b'\n' | b'\r') => self.state = State::Ground,
                (state, 0x80..) if state != State::OscString => self.state = State::Ground,
                (state, byte) => {
                    self.state = compute_next_state(state, byte);
                    index += 1;
                }
            }
        }
        index
    }
}

/// Returns the state after `byte`, which is part of an escape sequence.
fn compute_next_state(state: State, byte: u8) -> State {
    match (state, state_change(state, byte).0) {
        (_, State::Escape) => State::Escape,
        (State::OscString, _) if byte != BEL => State::OscString,
        // A terminal would execute the control character, and continue the sequence.
        _ if byte.is_ascii_control() => State::Ground,
        // The payload of a DCS, SOS, PM or APC string is kept. Their introducers, such as `ESC X`,
        // occur unterminated in binary output.
        (_, State::DcsEntry | State::SosPmApcString) => State::Ground,
        (_, State::Anywhere) => state,
        (_, next_state) => next_state,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn strip_in_chunks(bytes: &[u8], chunk_size: usize) -> Vec<u8> {
        let (mut stripper, mut buffer) = (AnsiStripper::default(), Vec::new());
        let chunks = bytes.chunks(chunk_size);
        chunks.flat_map(|chunk| stripper.strip_chunk(chunk, &mut buffer).to_vec()).collect()
    }

    #[test]
    fn colours_resets_and_hyperlinks_are_removed() {
        let coloured = "\x1b[1;32mok\x1b(B\x1b[m. \x1b]8;;file:///a\x1b\\é\x1b]8;;\x07!";
        assert_eq!(strip_ansi(coloured), "ok. é!");
        assert_eq!(strip_ansi("a\x1b]0;“title”\x07b"), "ab");
    }

    #[test]
    fn an_unterminated_sequence_ends_with_its_line() {
        assert_eq!(strip_ansi("a\x1b]0;title\nb\x1b[3\nc\x1b\nd"), "a\nb\nc\nd");
        assert_eq!(strip_ansi("a\x1b]0;title\rb"), "a\rb");
    }

    #[test]
    fn the_payload_of_a_control_string_other_than_osc_is_kept() {
        assert_eq!(strip_ansi("a\x1bPb\x1b\\c\x1bXd\x1b^e\x1b_f"), "abcdef");
    }

    #[test]
    fn a_malformed_sequence_ends_before_a_non_ascii_character() {
        assert_eq!(strip_ansi("\x1bé a\x1b[1日本"), "é a日本");
    }

    #[test]
    fn control_characters_and_invalid_utf8_are_kept() {
        assert_eq!(
            strip_in_chunks(b"\0\x07\x1b[1m\xff\x9b\x08\xc3\x1b[m", 99),
            b"\0\x07\xff\x9b\x08\xc3"
        );
    }

    #[test]
    fn a_chunk_without_escapes_is_not_copied() {
        let (chunk, mut buffer) = (b"text".as_slice(), Vec::new());
        assert!(std::ptr::eq(AnsiStripper::default().strip_chunk(chunk, &mut buffer), chunk));
    }

    #[test]
    fn the_result_does_not_depend_on_chunk_boundaries() {
        let alphabet = b"\x1b\x1b[](P\\;1m\x07\n\xc3a";
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let bytes: Vec<u8> = (0..24).map(|_| alphabet[rng.usize(..alphabet.len())]).collect();
            let expected = strip_in_chunks(&bytes, bytes.len());
            assert!(!expected.contains(&ESCAPE), "{bytes:?}");
            assert_eq!(strip_in_chunks(&bytes, rng.usize(1..5)), expected, "{bytes:?}");
        }
    }
}
