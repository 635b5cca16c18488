//! A ring buffer that keeps the end of a stream of any length.

use std::collections::VecDeque;

/// `get_last_lines` reads at most this many bytes, about one screen, however long the lines are.
const MAX_EXCERPT_BYTES: usize = 8 << 10;

/// The last `capacity` bytes that were pushed.
pub struct TailBuffer {
    bytes: VecDeque<u8>,
    capacity: usize,
}

impl TailBuffer {
    pub fn new(capacity: usize) -> Self {
        TailBuffer { bytes: VecDeque::new(), capacity }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let bytes = &bytes[bytes.len().saturating_sub(self.capacity)..];
        self.bytes.drain(..(self.bytes.len() + bytes.len()).saturating_sub(self.capacity));
        self.bytes.extend(bytes);
    }

    /// Returns the last `count` bytes, or the whole buffer if it is shorter.
    pub fn get_last_bytes(&self, count: usize) -> Vec<u8> {
        self.bytes.range(self.bytes.len().saturating_sub(count)..).copied().collect()
    }

    /// Returns the last `count` lines, decoded lossily, without a trailing stack backtrace.
    pub fn get_last_lines(&self, count: usize) -> String {
        let bytes = self.get_last_bytes(MAX_EXCERPT_BYTES);
        let text = String::from_utf8_lossy(&bytes);
        let mut lines: Vec<&str> = text.trim_end().lines().collect();
        // Under `RUST_BACKTRACE`, tools such as cargo-fuzz print their own backtrace last, which
        // would displace the failure that they reported.
        if let Some(index @ 1..) = lines.iter().rposition(|line| !line.starts_with(' '))
            && lines[index] == "Stack backtrace:"
        {
            lines.truncate(index - usize::from(lines[index - 1].is_empty()));
        }
        lines[lines.len().saturating_sub(count)..].join("\n")
    }

    /// Returns the text from the last occurrence of `marker` to the end of that line.
    pub fn find_last_match(&self, marker: &str) -> Option<String> {
        let bytes = self.get_last_bytes(self.capacity);
        let start = memchr::memmem::rfind(&bytes, marker.as_bytes())?;
        String::from_utf8_lossy(&bytes[start..]).lines().next().map(str::to_owned)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_bytes_are_retained() {
        let mut tail = TailBuffer::new(8);
        [&b"0123456789"[..], b"a\n", b"\xffb\nc\n"].iter().for_each(|chunk| tail.push(chunk));
        assert_eq!(tail.get_last_bytes(99), b"9a\n\xffb\nc\n");
        assert_eq!(tail.get_last_lines(2), "\u{fffd}b\nc");
        assert_eq!(tail.find_last_match("a").as_deref(), Some("a"));
        assert_eq!(tail.find_last_match("0"), None);
    }

    #[test]
    fn a_trailing_backtrace_is_omitted() {
        let mut tail = TailBuffer::new(999);
        tail.push(b"crash\nError: 77\n\nStack backtrace:\n   0: main\n      at a.rs\n");
        assert_eq!(tail.get_last_lines(2), "crash\nError: 77");
        tail.push(b"more\n");
        assert_eq!(tail.get_last_lines(2), "      at a.rs\nmore");
    }
}
