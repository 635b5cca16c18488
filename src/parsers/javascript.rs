//! Parses the output of `node --test` (its `spec` and `tap` reporters) and of `bun test`.

use super::lines::{parse_leading_number, push_bounded};
use super::results::TestCounts;

/// Substrings that mark a line as relevant to this parser when the output is scanned.
pub const PREFILTER_PATTERNS: &[&str] = &[
    "\n# tests ",
    "ℹ tests ",
    "\nok ",
    "not ok ",
    "✔ ",
    "✖ ",
    "▶ ",
    "type: 'suite'",
    " pass\n",
    "(fail) ",
    "\n✗ ",
];

/// An incremental parser for `node --test`. Its summary is a block of `# LABEL N` or `ℹ LABEL N`
/// lines, from `tests` to `duration_ms`.
#[derive(Debug, Default)]
pub struct NodeParser {
    /// The sum of all complete summaries; `None` if there was none.
    pub counts: Option<TestCounts>,
    /// The names of the failed tests.
    pub failures: Vec<String>,
    /// The counts of the summary that is being parsed.
    partial_summary: Option<TestCounts>,
    /// The number of files in which no test ran. Node reports each as one passed test, which would
    /// let a filter that matches nothing pass.
    empty_file_count: u64,
    /// The latest result was counted in `empty_file_count`. TAP marks a result as a suite only on a
    /// later line.
    is_last_result_a_file: bool,
    /// The latest `▶` heading of the `spec` reporter, which names a suite and never a file.
    suite_heading: String,
}

impl NodeParser {
    pub fn parse_line(&mut self, line: &str) {
        // The `dot` reporter may write to the same lines as `spec`.
        let trimmed = line.trim_start_matches(['.', 'X']);
        let line = if trimmed.starts_with(['ℹ', '✔', '✖', '▶']) { trimmed } else { line };
        let field = line
            .strip_prefix("# ")
            .or(line.strip_prefix("ℹ "))
            .and_then(|field| field.split_once(' '));
        if let Some((label, (count, _))) =
            field.and_then(|(label, value)| Some((label, parse_leading_number(value)?)))
        {
            return self.record_summary_field(label, count);
        }
        self.partial_summary = None;
        if let Some(heading) = line.strip_prefix("▶ ") {
            heading.clone_into(&mut self.suite_heading);
        } else if let Some(name) =
            parse_tap_name(line, "ok ").or_else(|| parse_spec_name(line, "✔ "))
        {
            self.is_last_result_a_file = is_file_name(name) && name != self.suite_heading;
            self.empty_file_count += u64::from(self.is_last_result_a_file);
        } else if let Some(name) = parse_tap_name(line.trim_start(), "not ok ")
            .or_else(|| parse_spec_name(line.trim_start(), "✖ "))
        {
            self.is_last_result_a_file = false;
            if !name.contains(" # TODO") {
                push_bounded(&mut self.failures, name.to_owned());
            }
        } else if line == "  type: 'suite'" {
            self.empty_file_count -= u64::from(std::mem::take(&mut self.is_last_result_a_file));
        }
    }

    pub fn needs_next_line(&self) -> bool {
        self.partial_summary.is_some()
    }

    fn record_summary_field(&mut self, label: &str, count: u64) {
        let zero = TestCounts::default();
        self.partial_summary = match (label, self.partial_summary) {
            ("tests", _) => Some(zero),
            ("suites", counts) => counts,
            ("pass", Some(counts)) => Some(counts.saturating_add(TestCounts {
                passed: count.saturating_sub(self.empty_file_count),
                ..zero
            })),
            ("fail" | "cancelled", Some(counts)) => {
                Some(counts.saturating_add(TestCounts { failed: count, ..zero }))
            }
            ("skipped" | "todo", Some(counts)) => {
                Some(counts.saturating_add(TestCounts { ignored: count, ..zero }))
            }
            ("duration_ms", Some(counts)) => {
                self.counts = Some(self.counts.unwrap_or_default().saturating_add(counts));
                (self.empty_file_count, self.is_last_result_a_file) = (0, false);
                None
            }
            _ => None,
        };
    }
}

/// Returns the name from `RESULT N - NAME`.
fn parse_tap_name<'a>(line: &'a str, result: &str) -> Option<&'a str> {
    parse_leading_number(line.strip_prefix(result)?)?.1.strip_prefix(" - ")
}

/// Returns the name from `SYMBOL NAME (1.2ms)`.
fn parse_spec_name<'a>(line: &'a str, symbol: &str) -> Option<&'a str> {
    Some(line.strip_prefix(symbol)?.strip_suffix("ms)")?.rsplit_once(" (")?.0)
}

/// Returns true if the test `name` looks like the path of a JavaScript or TypeScript file.
fn is_file_name(name: &str) -> bool {
    let is_path = !name.contains(' ')
        || name.starts_with('/')
        || name.starts_with("test/")
        || name.contains(".test.");
    is_path
        && name.rsplit_once('.').is_some_and(|(_, extension)| {
            matches!(extension, "js" | "mjs" | "cjs" | "ts" | "mts" | "cts" | "jsx" | "tsx")
        })
}

/// An incremental parser for `bun test`. Its summary is a block of ` N LABEL` lines, from `pass` to
/// `Ran N tests across M files`.
#[derive(Debug, Default)]
pub struct BunParser {
    /// The sum of all complete summaries; `None` if there was none.
    pub counts: Option<TestCounts>,
    /// The names of the failed tests.
    pub failures: Vec<String>,
    /// The counts of the summary that is being parsed.
    partial_summary: Option<TestCounts>,
}

impl BunParser {
    pub fn parse_line(&mut self, line: &str) {
        let zero = TestCounts::default();
        self.partial_summary = match (parse_leading_number(line.trim_start()), self.partial_summary)
        {
            (Some((passed, " pass")), _) => Some(TestCounts { passed, ..zero }),
            (Some((failed, " fail")), Some(counts)) => {
                Some(counts.saturating_add(TestCounts { failed, ..zero }))
            }
            (Some((ignored, " skip" | " todo")), Some(counts)) => {
                Some(counts.saturating_add(TestCounts { ignored, ..zero }))
            }
            (Some((_, rest)), counts) if rest.starts_with(' ') => counts,
            (_, counts) if line.starts_with("snapshots: ") => counts,
            (_, Some(counts)) if line.starts_with("Ran ") && line.contains(" across ") => {
                self.counts = Some(self.counts.unwrap_or_default().saturating_add(counts));
                None
            }
            _ => None,
        };
        if let Some(result) = line.strip_prefix("(fail) ").or(line.strip_prefix("✗ ")) {
            let name_and_duration =
                result.strip_suffix("s]").and_then(|rest| rest.rsplit_once(" ["));
            push_bounded(
                &mut self.failures,
                name_and_duration.map_or(result, |(name, _)| name).to_owned(),
            );
        }
    }

    pub fn needs_next_line(&self) -> bool {
        self.partial_summary.is_some()
    }
}
