//! Errors in a user's file, rendered with their location and source line.

use std::fmt::{self, Write};

/// Further diagnostics are only counted: locating each one scans the source.
const MAX_DIAGNOSTICS: usize = 100;
/// Characters of the source line shown on each side of the caret.
const CONTEXT_CHARS: usize = 80;

/// One error in a file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnostic {
    /// Byte offset into the source; `None` if the error concerns the whole file.
    pub offset: Option<usize>,
    pub message: String,
}

impl Diagnostic {
    pub fn new(offset: Option<usize>, message: impl Into<String>) -> Self {
        Diagnostic { offset, message: message.into() }
    }
}

/// The rendered diagnostics of one file. A command that fails with this error exits with status 2.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnostics(String);

impl Diagnostics {
    /// Renders `diagnostics` in source order. Their offsets refer to `source`.
    pub fn new(file_name: &str, source: &str, mut diagnostics: Vec<Diagnostic>) -> Self {
        diagnostics.sort_by_key(|diagnostic| diagnostic.offset);
        let mut blocks: Vec<String> = diagnostics
            .iter()
            .take(MAX_DIAGNOSTICS)
            .map(|diagnostic| render_diagnostic(file_name, source, diagnostic))
            .collect();
        if diagnostics.len() > MAX_DIAGNOSTICS {
            blocks.push(format!("and {} more errors", diagnostics.len() - MAX_DIAGNOSTICS));
        }
        Diagnostics(blocks.join("\n\n"))
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Diagnostics {}

/// Formats the message, `file_name:line:column`, and the source line with a caret.
fn render_diagnostic(file_name: &str, source: &str, diagnostic: &Diagnostic) -> String {
    let mut text = format!("error: {}\n --> {file_name}", diagnostic.message);
    let Some((before, after)) =
        diagnostic.offset.and_then(|offset| source.split_at_checked(offset))
    else {
        return text;
    };
    let line_number = before.matches('\n').count() + 1;
    let prefix: Vec<char> = before.rsplit('\n').next().unwrap_or_default().chars().collect();
    let suffix = after.lines().next().unwrap_or_default().chars().take(CONTEXT_CHARS);
    let visible_prefix = &prefix[prefix.len().saturating_sub(CONTEXT_CHARS)..];
    let source_line: String = (visible_prefix.iter().copied().chain(suffix))
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect();
    let gutter = " ".repeat(line_number.to_string().len());
    let caret_indent = " ".repeat(visible_prefix.len());
    let column = prefix.len() + 1;
    let _ = write!(
        text,
        ":{line_number}:{column}\n{line_number} | {source_line}\n{gutter} | {caret_indent}^"
    );
    text
}

/// Decodes `bytes` as UTF-8, removes a byte-order mark and converts CRLF to LF. Rejects other
/// encodings and CR-only line endings.
pub fn decode_source(file_name: &str, bytes: &[u8]) -> Result<String, Diagnostics> {
    let reject = |source, diagnostic| Err(Diagnostics::new(file_name, source, vec![diagnostic]));
    if matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, _, ..] | [_, 0, ..]) {
        return reject("", Diagnostic::new(None, "the file is UTF-16; save it as UTF-8"));
    }
    match str::from_utf8(bytes) {
        // Bash would read a CR-only script as one line, stop at its first comment, and succeed.
        Ok(text) if text.contains('\r') && !text.contains('\n') => {
            reject("", Diagnostic::new(None, "the lines end in CR alone; save it with LF or CRLF"))
        }
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n")),
        Err(error) => reject(
            &String::from_utf8_lossy(bytes),
            Diagnostic::new(Some(error.valid_up_to()), "the file is not UTF-8; save it as UTF-8"),
        ),
    }
}

/// Returns the suffix "; did you mean `x`?" for the candidate closest to `unknown_name`, or an
/// empty string if none is close.
pub fn format_suggestion<'a>(
    unknown_name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> String {
    let unknown_name: String = unknown_name.to_lowercase().chars().take(64).collect();
    candidates
        .into_iter()
        .filter(|name| name.len() <= 256)
        .map(|name| (strsim::osa_distance(&unknown_name, &name.to_lowercase()), name))
        .filter(|(distance, name)| {
            *distance <= unknown_name.len().max(4) / 2
                || (unknown_name.len() > 2 && name.starts_with(&unknown_name))
        })
        .min()
        .map(|(_, name)| format!("; did you mean `{name}`?"))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_end_in_lf_or_crlf_and_never_in_cr_alone() {
        assert_eq!(decode_source("f", b"a\r\nb\n").as_deref(), Ok("a\nb\n"));
        assert_eq!(decode_source("f", b"one line").as_deref(), Ok("one line"));
        assert!(decode_source("f", b"a\rb\r").is_err());
    }
}
