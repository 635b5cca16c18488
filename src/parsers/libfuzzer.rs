//! Parses the output of libFuzzer, the engine of `cargo fuzz run`.

use super::lines::{parse_leading_number, push_bounded};

/// Substrings that mark a line as relevant to this parser when the output is scanned.
pub const PREFILTER_PATTERNS: &[&str] = &[
    " runs in ",
    "oom/timeout/crash: ",
    "\nExecuted ",
    "\nstat::number",
    "from an empty corpus",
    "INFO: Loaded ",
    "Test unit written to ",
    "\nSUMMARY: ",
];

/// With an empty corpus, libFuzzer first runs two built-in inputs, even with `-runs=0`.
const WARM_UP_RUNS: u64 = 2;

/// An incremental parser for libFuzzer's output, and its results.
#[derive(Debug, Default)]
pub struct LibFuzzerParser {
    /// Paths of the saved inputs that caused a crash, timeout, leak or out-of-memory error.
    pub artifacts: Vec<String>,
    /// The text of the last `SUMMARY:` line, such as `deadly signal` or `timeout`.
    pub failure_summary: Option<String>,
    /// The number of failures after which libFuzzer continued, as it does with several jobs.
    pub ignored_failure_count: u64,
    /// The total runs of the fuzzer processes before the current one. `None` until one has started.
    earlier_runs: Option<u64>,
    current_runs: u64,
    has_empty_corpus: bool,
}

impl LibFuzzerParser {
    pub fn parse_line(&mut self, line: &str) {
        if line.starts_with("INFO: Loaded ") && line.contains(" modules ") {
            self.earlier_runs = Some(self.count_runs().unwrap_or(0));
            (self.current_runs, self.has_empty_corpus) = (0, false);
        } else if line.starts_with("INFO: ") && line.ends_with("from an empty corpus") {
            self.has_empty_corpus = true;
        } else if let Some(runs) = parse_final_run_count(line) {
            self.set_current_runs(runs);
        } else if line.starts_with("Executed ")
            && line.ends_with(" ms")
            && self.earlier_runs.is_some()
        {
            self.set_current_runs(self.current_runs.saturating_add(1));
        } else if let Some((runs, failure_count)) = parse_job_line(line) {
            self.set_current_runs(runs);
            self.ignored_failure_count = self.ignored_failure_count.max(failure_count);
        } else if let Some((_, path)) = line.split_once("Test unit written to ") {
            if is_failure_artifact(path) {
                push_bounded(&mut self.artifacts, path.to_owned());
            }
        } else if let Some(failure_summary) = line
            .strip_prefix("SUMMARY: ")
            .filter(|text| text.starts_with("libFuzzer: ") || text.contains("Sanitizer: "))
        {
            self.failure_summary =
                Some(failure_summary.trim_start_matches("libFuzzer: ").to_owned());
        }
    }

    /// Returns the total runs, not counting a process that only ran its [`WARM_UP_RUNS`]. Returns
    /// `None` if there was no libFuzzer output.
    pub fn count_runs(&self) -> Option<u64> {
        let is_warm_up_only = self.has_empty_corpus && self.current_runs <= WARM_UP_RUNS;
        Some(self.earlier_runs?.saturating_add(if is_warm_up_only { 0 } else { self.current_runs }))
    }

    fn set_current_runs(&mut self, runs: u64) {
        self.earlier_runs.get_or_insert(0);
        self.current_runs = runs;
    }
}

/// Returns true if the artifact at `path` is a failing input. libFuzzer also saves inputs that were
/// only slow.
pub fn is_failure_artifact(path: &str) -> bool {
    !path.rsplit('/').next().is_some_and(|name| name.starts_with("slow-unit-"))
}

fn parse_final_run_count(line: &str) -> Option<u64> {
    if let Some(count) = line.strip_prefix("stat::number_of_executed_units: ") {
        return Some(parse_leading_number(count.trim_start())?.0);
    }
    let (runs, rest) = parse_leading_number(line.strip_prefix("Done ")?)?;
    (rest.starts_with(" runs in ") && rest.ends_with(" second(s)")).then_some(runs)
}

/// Returns the run count and failure count from
/// `#5120: cov: 38 … oom/timeout/crash: 0/1/0 time: 2s`, which `-fork` prints after each job.
fn parse_job_line(line: &str) -> Option<(u64, u64)> {
    let (runs, rest) = parse_leading_number(line.strip_prefix('#')?)?;
    let counts = rest.split_once("oom/timeout/crash: ")?.1.split(' ').next()?;
    Some((
        runs,
        counts
            .split('/')
            .filter_map(parse_leading_number)
            .fold(0, |sum: u64, (count, _)| sum.saturating_add(count)),
    ))
}
