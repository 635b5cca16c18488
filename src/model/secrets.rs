//! Masks the values of secrets, in complete strings and in chunked streams.

use std::borrow::Cow;

use memchr::memmem;

use super::outcome::Outcome;
use crate::config::SpannedString;
use crate::env::Env;
use crate::text::ansi::AnsiStripper;

const MASK: &[u8] = b"***";
/// Shorter fragments of a secret, such as a line with one brace, reveal nothing and would mask
/// unrelated output.
const MIN_FRAGMENT_BYTES: usize = 4;

/// The byte strings to replace with `***`.
#[derive(Clone, Default)]
pub struct Secrets(Vec<Vec<u8>>);

impl Secrets {
    /// Adds the values that the variables `names` have in `env`.
    pub fn add_from_env(&mut self, names: &[SpannedString], env: &Env) {
        for value in names.iter().filter_map(|name| env.get(name.as_str())) {
            let value = value.as_encoded_bytes().trim_ascii();
            // Tools indent, prefix and requote what they print, so each fragment between newlines
            // and single quotes is also masked on its own.
            let fragments =
                value.split(|byte| matches!(byte, b'\n' | b'\'')).map(<[u8]>::trim_ascii);
            for secret in
                fragments.filter(|fragment| fragment.len() >= MIN_FRAGMENT_BYTES).chain([value])
            {
                if !secret.is_empty() && !self.0.iter().any(|known| known == secret) {
                    self.0.push(secret.to_vec());
                }
            }
        }
    }

    /// Returns `text` with every secret masked. If there are any secrets, this also removes ANSI
    /// escape sequences.
    pub fn mask_text(&self, text: &str) -> String {
        if self.0.is_empty() {
            return text.to_owned();
        }
        let mut stream = MaskedStream::default();
        let mut bytes = stream.mask_chunk(self, text.as_bytes()).into_owned();
        bytes.extend(stream.finish(self));
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Masks every text in `outcome`, and drops each reproduction command that contains a quoted
    /// secret.
    pub fn mask_outcome(&self, outcome: &mut Outcome) {
        if self.0.is_empty() {
            return;
        }
        outcome.iter_texts_mut().for_each(|text| *text = self.mask_text(text));
        // A secret that is escaped for a shell or a regex does not match, but is still readable.
        for finding in &mut outcome.findings {
            finding.reproduce.take_if(|command| self.is_quoted_in(command));
        }
    }

    /// Returns true if `command` contains a secret, ignoring quotes and backslashes.
    fn is_quoted_in(&self, command: &str) -> bool {
        let remove_quoting = |text: &[u8]| -> Vec<u8> {
            text.iter().copied().filter(|byte| !matches!(byte, b'\\' | b'\'' | b'"')).collect()
        };
        let command = remove_quoting(command.as_bytes());
        self.0.iter().any(|secret| memmem::find(&command, &remove_quoting(secret)).is_some())
    }

    /// Returns the length of the longest suffix of `bytes` that is a proper prefix of a secret.
    fn measure_partial_match(&self, bytes: &[u8]) -> usize {
        let measure_overlap = |secret: &Vec<u8>| {
            (1..secret.len().min(bytes.len() + 1))
                .rev()
                .find(|length| bytes.ends_with(&secret[..*length]))
        };
        self.0.iter().filter_map(measure_overlap).max().unwrap_or(0)
    }
}

/// Masks a stream in two passes: the raw bytes, then the bytes without ANSI escape sequences.
/// Colour codes inside a secret, as grep inserts them, hide it from the first pass.
#[derive(Default)]
pub struct MaskedStream {
    raw_pass: MaskingPass,
    stripper: AnsiStripper,
    stripped_pass: MaskingPass,
}

impl MaskedStream {
    /// Returns the masked output so far. A suffix that may start a secret is buffered until a later
    /// chunk or `finish`.
    pub fn mask_chunk<'a>(&mut self, secrets: &Secrets, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if secrets.0.is_empty() {
            return Cow::Borrowed(bytes);
        }
        let masked = self.raw_pass.push(secrets, bytes);
        Cow::Owned(
            self.stripped_pass.push(secrets, self.stripper.strip_chunk(&masked, &mut Vec::new())),
        )
    }

    /// Returns the buffered bytes, masked, at the end of the stream.
    pub fn finish(&mut self, secrets: &Secrets) -> Vec<u8> {
        let masked = self.raw_pass.drain_masked(secrets, self.raw_pass.pending.len());
        self.stripped_pass
            .pending
            .extend_from_slice(self.stripper.strip_chunk(&masked, &mut Vec::new()));
        self.stripped_pass.drain_masked(secrets, self.stripped_pass.pending.len())
    }
}

/// One masking pass. It buffers only the bytes that may turn out to be part of a secret.
#[derive(Default)]
struct MaskingPass {
    pending: Vec<u8>,
    /// The number of leading `pending` bytes that an already emitted mask covers.
    masked_prefix_len: usize,
}

impl MaskingPass {
    fn push(&mut self, secrets: &Secrets, bytes: &[u8]) -> Vec<u8> {
        self.pending.extend_from_slice(bytes);
        self.drain_masked(
            secrets,
            self.pending.len() - secrets.measure_partial_match(&self.pending),
        )
    }

    /// Removes the first `length` pending bytes and returns them masked. Overlapping secrets share
    /// one mask.
    fn drain_masked(&mut self, secrets: &Secrets, length: usize) -> Vec<u8> {
        let mut spans = Vec::new();
        for secret in &secrets.0 {
            let finder = memmem::Finder::new(secret);
            let find_from = |offset: usize| Some(offset + finder.find(&self.pending[offset..])?);
            let starts = std::iter::successors(find_from(0), |start| find_from(start + 1));
            spans.extend(
                starts
                    .take_while(|start| *start < length)
                    .map(|start| (start, start + secret.len())),
            );
        }
        spans.sort_unstable();
        let mut output = Vec::with_capacity(length);
        let mut cursor = self.masked_prefix_len;
        for (start, end) in spans {
            if start >= cursor {
                output.extend_from_slice(&self.pending[cursor..start]);
                output.extend_from_slice(MASK);
            }
            cursor = cursor.max(end);
        }
        output.extend_from_slice(&self.pending[cursor.min(length)..length]);
        self.masked_prefix_len = cursor.saturating_sub(length);
        self.pending.drain(..length);
        output
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn make_secrets(values: &[&str]) -> Secrets {
        let mut secrets = Secrets::default();
        values.iter().for_each(|value| {
            secrets.add_from_env(&["S".into()], &[("S", value)].into_iter().collect())
        });
        secrets
    }

    #[test]
    fn overlapping_and_multi_line_secrets_are_fully_masked() {
        assert_eq!(make_secrets(&["abcd", "cdef", ""]).mask_text("1abcdef2 abc"), "1***2 abc");
        assert_eq!(make_secrets(&["line one\nline two\n"]).mask_text("> line two"), "> ***");
    }

    #[test]
    fn an_escape_sequence_inside_or_before_a_secret_does_not_reveal_it() {
        let secrets = make_secrets(&["hunter2"]);
        let sequences = [
            "\x1b[1;31m",
            "\x1b(B",
            "\x1b]8;;file:///é\x1b\\",
            "\x1b]0;a\x18b\x07",
            "\x1bP",
            "\x1bX",
            "\x1b^",
            "\x1b_",
            "\x1b\x07",
            "\x1b[1\0",
            "\x1b(\x7f",
        ];
        for sequence in sequences {
            for text in [format!("hun{sequence}ter2."), format!("{sequence}hun\x1b[mter2.")] {
                assert_eq!(secrets.mask_text(&text), "***.", "{text:?}");
            }
        }
    }

    #[test]
    fn the_result_does_not_depend_on_how_output_is_split() {
        let secrets = make_secrets(&["abab", "bc", "ccca"]);
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let text: String = (0..rng.usize(..24)).map(|_| rng.char('a'..='c')).collect();
            let (mut stream, mut output) = (MaskedStream::default(), Vec::new());
            for chunk in text.as_bytes().chunks(rng.usize(1..5)) {
                output.extend_from_slice(&stream.mask_chunk(&secrets, chunk));
            }
            output.extend(stream.finish(&secrets));
            let output = String::from_utf8(output).unwrap();
            assert_eq!(output, secrets.mask_text(&text));
            assert!(!["abab", "bc", "ccca"].iter().any(|secret| output.contains(secret)), "{text}");
        }
    }
}
