//! The `count` pattern of a gate's `expect`, such as `"Ran {count} tests"`.

use std::fmt;

/// Why a text is not a [`CountPattern`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CountPatternError {
    MissingPlaceholder,
    RepeatedPlaceholder,
    MultipleLines,
}

impl fmt::Display for CountPatternError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::MissingPlaceholder => {
                "the pattern has no `{count}`; write it as in \"Ran {count} test\""
            }
            Self::RepeatedPlaceholder => "the pattern has `{count}` more than once",
            Self::MultipleLines => "the pattern must fit on one line",
        })
    }
}

impl std::error::Error for CountPatternError {}

/// A literal prefix and suffix around one `{count}` placeholder.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CountPattern {
    prefix: String,
    suffix: String,
}

impl CountPattern {
    pub fn new(pattern: &str) -> Result<Self, CountPatternError> {
        match pattern.split_once("{count}") {
            None => Err(CountPatternError::MissingPlaceholder),
            Some((_, suffix)) if suffix.contains("{count}") => {
                Err(CountPatternError::RepeatedPlaceholder)
            }
            Some(_) if pattern.contains(['\n', '\r']) => Err(CountPatternError::MultipleLines),
            Some((prefix, suffix)) => {
                Ok(Self { prefix: prefix.to_owned(), suffix: suffix.to_owned() })
            }
        }
    }

    /// Returns the count of each match in `text`. The bare pattern `{count}` matches lines that
    /// contain only a number.
    pub fn find_counts(&self, text: &str) -> Vec<u64> {
        if self.get_prefilter().is_empty() {
            return text
                .lines()
                .map(str::trim)
                .filter(|line| line.bytes().all(|byte| byte.is_ascii_digit()))
                .filter_map(|line| line.parse().ok())
                .collect();
        }
        let (mut counts, mut end) = (Vec::new(), 0);
        while let Some(offset) = text[end..].find(|c: char| c.is_ascii_digit()) {
            let start = end + offset;
            end = start + measure_number(&text[start..]);
            // The fractional digits of `0.5` are not a count.
            let is_fraction = text[..start]
                .strip_suffix('.')
                .is_some_and(|integer_part| integer_part.ends_with(|c: char| c.is_ascii_digit()));
            if text[..start].ends_with(&self.prefix)
                && text[end..].starts_with(&self.suffix)
                && !(is_fraction && self.prefix.is_empty())
            {
                counts.extend(text[start..end].replace(',', "").parse::<u64>());
            }
        }
        counts
    }

    /// The longer of the two literals; a line without it cannot match.
    pub fn get_prefilter(&self) -> &str {
        if self.prefix.len() > self.suffix.len() { &self.prefix } else { &self.suffix }
    }
}

/// Returns the length in bytes of the number at the start of `text`, including thousands separators
/// as in `1,234`.
fn measure_number(text: &str) -> usize {
    let count_digits = |start: usize| text[start..].bytes().take_while(u8::is_ascii_digit).count();
    let mut length = count_digits(0);
    while text[length..].starts_with(',') && count_digits(length + 1) == 3 {
        length += 4;
    }
    length
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find_counts(pattern: &str, text: &str) -> Vec<u64> {
        CountPattern::new(pattern).unwrap().find_counts(text)
    }

    #[test]
    fn a_pattern_matches_integers_between_its_prefix_and_suffix() {
        assert_eq!(
            find_counts("Ran {count} test", "Ran 12 tests in 3s\nRan 1 test\nRan 4 laps, 5 tests"),
            [12, 1]
        );
        assert_eq!(
            find_counts("{count} passed", "1,234 passed, 1,20 passed; 0.5 passed; no.7 passed"),
            [1234, 20, 7]
        );
        assert_eq!(find_counts("v1.{count}", "v1.25 v2.3"), [25]);
        assert_eq!(find_counts("{count}", "took 5\n 42 \n7 up"), [42]);
    }

    #[test]
    fn a_pattern_needs_one_count_on_one_line() {
        for pattern in ["Ran N tests", "{count} of {count}", "a\n{count}"] {
            assert!(CountPattern::new(pattern).is_err(), "{pattern}");
        }
    }
}
