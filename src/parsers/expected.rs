//! Stream matchers for a gate's `expect.count` pattern and `expect.output` substring.

use aho_corasick::AhoCorasick;
use memchr::memmem::Finder;

use super::lines::{self, LineParser, LineSplitter, count_excess_bytes, take_last_bytes};
use crate::text::count_pattern::CountPattern;

/// Sums the counts that a [`CountPattern`] matches in a stream.
#[derive(Debug)]
pub struct PatternCounter {
    splitter: LineSplitter,
    prefilter: AhoCorasick,
    accumulator: CountAccumulator,
}

#[derive(Debug)]
struct CountAccumulator {
    pattern: CountPattern,
    total: Option<u64>,
}

impl PatternCounter {
    pub fn new(pattern: CountPattern) -> Self {
        Self {
            splitter: LineSplitter::default(),
            prefilter: lines::build_prefilter([pattern.get_prefilter()]),
            accumulator: CountAccumulator { pattern, total: None },
        }
    }

    pub fn scan_chunk(&mut self, chunk: &[u8]) {
        self.splitter.split_chunk(chunk, Some(&self.prefilter), &mut self.accumulator);
    }

    /// Returns the sum, or `None` if the pattern never matched.
    pub fn finish(mut self) -> Option<u64> {
        self.splitter.flush_line(&mut self.accumulator);
        self.accumulator.total
    }
}

impl LineParser for CountAccumulator {
    fn parse_line(&mut self, line: &str) {
        for count in self.pattern.find_counts(line) {
            self.total = Some(self.total.unwrap_or(0).saturating_add(count));
        }
    }

    fn needs_next_line(&self) -> bool {
        self.pattern.get_prefilter().is_empty()
    }
}

/// Searches a stream for a substring, which may span lines and chunks.
#[derive(Debug)]
pub struct SubstringMatcher {
    finder: Finder<'static>,
    /// The last bytes of the previous chunks, in which a match may have started.
    previous_tail: Vec<u8>,
    pub has_matched: bool,
}

impl SubstringMatcher {
    pub fn new(text: &str) -> Self {
        Self {
            finder: Finder::new(text).into_owned(),
            previous_tail: Vec::new(),
            has_matched: text.is_empty(),
        }
    }

    pub fn scan_chunk(&mut self, chunk: &[u8]) {
        if self.has_matched {
            return;
        }
        let (needle_len, tail_len) = (self.finder.needle().len(), self.previous_tail.len());
        self.previous_tail.extend_from_slice(&chunk[..chunk.len().min(needle_len)]);
        self.has_matched =
            self.finder.find(&self.previous_tail).or_else(|| self.finder.find(chunk)).is_some();
        let end = take_last_bytes(chunk, needle_len);
        self.previous_tail.truncate(tail_len);
        self.previous_tail.drain(..count_excess_bytes(tail_len, end.len(), needle_len));
        self.previous_tail.extend_from_slice(end);
    }
}
