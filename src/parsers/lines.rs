//! Splits a byte stream into lines, skipping those that no parser needs, and provides the parsing
//! helpers that the tool parsers share.

use std::borrow::Cow;

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input, MatchKind};

/// A longer line is truncated to its last bytes. Summary lines are far shorter.
const MAX_LINE_BYTES: usize = 4096;

/// The most items that [`push_bounded`] keeps in a list.
const MAX_LIST_LEN: usize = 200;

/// A consumer of the lines that match its prefilter patterns.
pub trait LineParser {
    fn parse_line(&mut self, line: &str);

    /// Returns true if the next line must be parsed even if it matches no prefilter pattern, as
    /// inside a multi-line summary.
    fn needs_next_line(&self) -> bool;

    /// Returns true if the prefilter would match `text`, which is one line including the newlines
    /// before and after it.
    fn matches_prefilter(&self, _text: &str) -> bool {
        true
    }
}

/// Builds a vectorised searcher that matches any of `patterns`.
pub fn build_prefilter<'a>(patterns: impl IntoIterator<Item = &'a str>) -> AhoCorasick {
    let patterns: Vec<&str> = patterns.into_iter().collect();
    AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostFirst)
        .kind(Some(AhoCorasickKind::NoncontiguousNFA))
        .build(patterns)
        .expect("a few short patterns cannot exceed the automaton size limit")
}

/// Splits a stream at LF and CR. Per-line work dominates the cost of scanning, so the prefilter
/// searches whole chunks and only a match is extended to its line.
#[derive(Debug, Default)]
pub struct LineSplitter {
    /// The bytes after the last line terminator, truncated to [`MAX_LINE_BYTES`].
    partial_line: Vec<u8>,
}

impl LineSplitter {
    /// Passes the relevant complete lines of `chunk` to `parser`. `prefilter` is only an
    /// optimisation: the lines passed depend neither on it nor on chunk boundaries.
    pub fn split_chunk(
        &mut self,
        chunk: &[u8],
        prefilter: Option<&AhoCorasick>,
        parser: &mut dyn LineParser,
    ) {
        let mut chunk = Cow::Borrowed(chunk);
        if memchr::memchr(b'\r', &chunk).is_some() {
            chunk
                .to_mut()
                .iter_mut()
                .for_each(|byte| *byte = if *byte == b'\r' { b'\n' } else { *byte });
        }
        let chunk = &*chunk;
        let (Some(first_end), Some(last_end)) = (find_line_end(chunk), find_last_line_end(chunk))
        else {
            return self.buffer_partial_line(chunk);
        };
        self.buffer_partial_line(&chunk[..first_end]);
        self.flush_line(parser);

        // `end` always indexes a newline, so that a pattern may start or end with one.
        let mut end = first_end;
        while end < last_end {
            let mut start = end + 1;
            if let Some(prefilter) = prefilter.filter(|_| !parser.needs_next_line()) {
                let Some(found) = prefilter.find(Input::new(chunk).range(end..=last_end)) else {
                    break;
                };
                start = end
                    + find_last_line_end(&chunk[end..found.end() - 1]).map_or(1, |index| index + 1);
            }
            end = start + find_line_end(&chunk[start..]).unwrap_or(0);
            dispatch_line(&chunk[start..end], prefilter.is_some(), parser);
        }
        self.buffer_partial_line(&chunk[last_end + 1..]);
    }

    /// Passes the buffered line to `parser`. Called at a line terminator and at the end of the
    /// stream.
    pub fn flush_line(&mut self, parser: &mut dyn LineParser) {
        dispatch_line(&self.partial_line, false, parser);
        self.partial_line.clear();
    }

    pub fn has_partial_line(&self) -> bool {
        !self.partial_line.is_empty()
    }

    fn buffer_partial_line(&mut self, bytes: &[u8]) {
        let bytes = take_last_bytes(bytes, MAX_LINE_BYTES);
        self.partial_line
            .drain(..count_excess_bytes(self.partial_line.len(), bytes.len(), MAX_LINE_BYTES));
        self.partial_line.extend_from_slice(bytes);
    }
}

/// Returns how many of `buffered_len` bytes to drop so that `added_len` more fit within `limit`.
pub fn count_excess_bytes(buffered_len: usize, added_len: usize, limit: usize) -> usize {
    buffered_len.saturating_sub(limit.saturating_sub(added_len))
}

pub fn take_last_bytes(bytes: &[u8], count: usize) -> &[u8] {
    &bytes[bytes.len().saturating_sub(count)..]
}

/// Passes `line` to `parser` if it is not empty and `parser` needs it. `passed_prefilter` means
/// that the prefilter already matched the untruncated line.
fn dispatch_line(line: &[u8], passed_prefilter: bool, parser: &mut dyn LineParser) {
    let is_untruncated = line.len() < MAX_LINE_BYTES;
    let line = take_last_bytes(line, MAX_LINE_BYTES);
    let text = str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Cow::Borrowed);
    let matches_prefilter = || {
        let start = if is_untruncated { "\n" } else { "" };
        (passed_prefilter && is_untruncated)
            || parser.matches_prefilter(&format!("{start}{text}\n"))
    };
    if !text.is_empty() && (parser.needs_next_line() || matches_prefilter()) {
        parser.parse_line(&text);
    }
}

fn find_line_end(bytes: &[u8]) -> Option<usize> {
    memchr::memchr(b'\n', bytes)
}

fn find_last_line_end(bytes: &[u8]) -> Option<usize> {
    memchr::memrchr(b'\n', bytes)
}

/// Returns the decimal number at the start of `text`, and the remainder. Returns `None` if there is
/// no digit or the number overflows `u64`.
pub fn parse_leading_number(text: &str) -> Option<(u64, &str)> {
    let digit_count = text.bytes().take_while(u8::is_ascii_digit).count();
    Some((text[..digit_count].parse().ok()?, &text[digit_count..]))
}

/// Returns the number before `label` in a `list` such as `3 passed, 1 failed`.
pub fn find_labelled_count(list: &str, label: &str) -> Option<u64> {
    list.split([',', ';']).find_map(|item| {
        let (count, rest) = parse_leading_number(item.trim_start())?;
        rest.strip_prefix(' ')?.starts_with(label).then_some(count)
    })
}

/// Appends `item` unless `list` already contains it or is full. The limit bounds memory for output
/// of any length.
pub fn push_bounded<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if list.len() < MAX_LIST_LEN && !list.contains(&item) {
        list.push(item);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unterminated_line_uses_bounded_memory() {
        struct LastLine(String);
        impl LineParser for LastLine {
            fn parse_line(&mut self, line: &str) {
                self.0 = line.to_owned();
            }
            fn needs_next_line(&self) -> bool {
                false
            }
        }
        let (mut splitter, mut last, prefilter) =
            (LineSplitter::default(), LastLine(String::new()), build_prefilter(["pattern"]));
        for _ in 0..100 {
            splitter.split_chunk(&[b'x'; 3000], Some(&prefilter), &mut last);
            assert!(splitter.partial_line.len() <= MAX_LINE_BYTES);
        }
        splitter.split_chunk(b"end\n", Some(&prefilter), &mut last);
        assert_eq!(last.0, "x".repeat(MAX_LINE_BYTES - 3) + "end");
    }

    #[test]
    fn a_number_that_overflows_u64_is_rejected() {
        assert_eq!(parse_leading_number("18446744073709551615 x"), Some((u64::MAX, " x")));
        assert_eq!(parse_leading_number("18446744073709551616 x"), None);
        assert_eq!(parse_leading_number("+1"), None);
    }
}
