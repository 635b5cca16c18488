//! Parses a gate's output incrementally, in bounded memory, and keeps what its verdict needs.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use super::expected::{PatternCounter, SubstringMatcher};
use super::javascript::{self, BunParser, NodeParser};
use super::kani::{self, KaniParser};
use super::libfuzzer::{self, LibFuzzerParser};
use super::lines::{self, LineParser, LineSplitter};
use super::mutants::{self, MutantResults};
use super::results::{SuiteResult, TestBinary};
use super::{libtest, nextest};
use crate::config::Expect;
use crate::text::ansi::AnsiStripper;
use crate::text::count_pattern::CountPattern;

const CARGO_PREFILTER_PATTERNS: &[&str] = &[
    "Blocking waiting",
    "    Finished ",
    "error: could not compile",
    "error: failed to run custom build",
];

/// A matching line costs about 100 times more than any other, so the patterns avoid common words.
const PREFILTER_PATTERNS: [&[&str]; 7] = [
    CARGO_PREFILTER_PATTERNS,
    libtest::PREFILTER_PATTERNS,
    nextest::PREFILTER_PATTERNS,
    mutants::PREFILTER_PATTERNS,
    kani::PREFILTER_PATTERNS,
    libfuzzer::PREFILTER_PATTERNS,
    javascript::PREFILTER_PATTERNS,
];

static PREFILTER: LazyLock<AhoCorasick> =
    LazyLock::new(|| lines::build_prefilter(PREFILTER_PATTERNS.concat()));

/// For less output than this, checking every line is cheaper than building [`PREFILTER`].
const PREFILTER_THRESHOLD_BYTES: usize = 4096;

/// Scans a gate's interleaved stdout and stderr, before secrets are masked. Chunks may have any
/// size; larger ones are faster.
#[derive(Debug, Default)]
pub struct OutputScanner {
    ansi_stripper: AnsiStripper,
    /// A reusable buffer for the current chunk without its ANSI escape sequences.
    stripped: Vec<u8>,
    scanned_bytes: usize,
    splitter: LineSplitter,
    parsers: ToolParsers,
    /// Present if the gate sets `expect.count`.
    counter: Option<PatternCounter>,
    /// Present if the gate sets `expect.output`.
    matcher: Option<SubstringMatcher>,
}

/// The results that each tool reported in a gate's output.
#[derive(Debug, Default)]
pub struct ParsedOutput {
    pub libtest: Vec<libtest::LibtestRun>,
    /// Test binaries that cargo started but that printed no libtest output.
    pub silent_targets: Vec<TestBinary>,
    pub nextest: Vec<SuiteResult>,
    pub mutants: Option<MutantResults>,
    pub kani: KaniParser,
    pub fuzz: LibFuzzerParser,
    pub node: NodeParser,
    pub bun: BunParser,
    /// The sum of the matches of `expect.count`; `None` if it is unset or never matched.
    pub pattern_count: Option<u64>,
    /// `expect.output` is set and does not occur in the output.
    pub is_expected_output_missing: bool,
    /// Cargo reported that a crate or a build script failed.
    pub has_build_error: bool,
}

impl ParsedOutput {
    /// Replaces the results parsed from cargo-mutants' output with `mutants`, read from its
    /// `outcomes.json`.
    pub fn set_mutants(&mut self, mutants: MutantResults) {
        self.mutants = Some(mutants);
    }

    /// Adds the `path` of a failing input that libFuzzer saved, replacing any entry with the same
    /// file name. With several jobs, libFuzzer does not print every path.
    pub fn add_fuzz_artifact(&mut self, path: String) {
        let get_file_name = |path: &str| path.rsplit('/').next().map(str::to_owned);
        self.fuzz.artifacts.retain(|known_path| get_file_name(known_path) != get_file_name(&path));
        lines::push_bounded(&mut self.fuzz.artifacts, path);
    }
}

impl OutputScanner {
    /// Creates a scanner for a command that builds at most once.
    pub fn new(expect: &Expect) -> Self {
        Self::with_build_count(expect, 1)
    }

    /// Creates a scanner for a command that acquires cargo's build lock `expected_builds` times.
    pub fn with_build_count(expect: &Expect, expected_builds: usize) -> Self {
        OutputScanner {
            parsers: ToolParsers { expected_builds, ..ToolParsers::default() },
            counter: expect
                .count
                .as_deref()
                .and_then(|pattern| CountPattern::new(pattern).ok())
                .map(PatternCounter::new),
            matcher: expect.output.as_deref().map(SubstringMatcher::new),
            ..OutputScanner::default()
        }
    }

    /// Parses the next `bytes` of output, which may end inside a line or an escape sequence.
    pub fn scan_chunk(&mut self, bytes: &[u8]) {
        let stripped = self.ansi_stripper.strip_chunk(bytes, &mut self.stripped);
        self.scanned_bytes = self.scanned_bytes.saturating_add(stripped.len());
        let prefilter = (self.scanned_bytes > PREFILTER_THRESHOLD_BYTES).then(|| &*PREFILTER);
        self.splitter.split_chunk(stripped, prefilter, &mut self.parsers);
        self.counter.iter_mut().for_each(|counter| counter.scan_chunk(stripped));
        self.matcher.iter_mut().for_each(|matcher| matcher.scan_chunk(stripped));
    }

    /// Returns true once cargo has finished building and released its lock, so that other builds
    /// may start.
    pub fn is_build_finished(&self) -> bool {
        let ToolParsers { expected_builds, finished_builds, has_started_tests, .. } = self.parsers;
        finished_builds >= expected_builds.max(1) || (has_started_tests && expected_builds <= 1)
    }

    /// Returns true if the last line says that cargo is waiting for a file lock. The gate's timeout
    /// is paused meanwhile.
    pub fn is_waiting_for_lock(&self) -> bool {
        self.parsers.is_waiting_for_lock && !self.splitter.has_partial_line()
    }

    /// Parses any unterminated last line and returns the results.
    pub fn finish(mut self) -> ParsedOutput {
        self.splitter.flush_line(&mut self.parsers);
        let ToolParsers {
            mut libtest,
            nextest,
            mutants,
            kani,
            fuzz,
            node,
            bun,
            has_build_error,
            ..
        } = self.parsers;
        ParsedOutput {
            silent_targets: std::mem::take(&mut libtest.silent_targets),
            libtest: libtest.finish(),
            nextest: nextest.suites,
            mutants: mutants.results,
            kani,
            fuzz,
            node,
            bun,
            pattern_count: self.counter.and_then(PatternCounter::finish),
            is_expected_output_missing: self.matcher.is_some_and(|matcher| !matcher.has_matched),
            has_build_error,
        }
    }
}

/// Dispatches each line to the parsers of the tools that may have printed it.
#[derive(Debug, Default)]
struct ToolParsers {
    libtest: libtest::LibtestParser,
    nextest: nextest::NextestParser,
    mutants: mutants::MutantsParser,
    kani: KaniParser,
    fuzz: LibFuzzerParser,
    node: NodeParser,
    bun: BunParser,
    expected_builds: usize,
    finished_builds: usize,
    /// A test run has started. Under `--quiet`, this is the only sign that the build has finished.
    has_started_tests: bool,
    is_waiting_for_lock: bool,
    has_build_error: bool,
}

impl ToolParsers {
    fn parse_cargo_line(&mut self, line: &str) {
        self.is_waiting_for_lock = line.starts_with("    Blocking waiting for file lock");
        self.finished_builds += usize::from(line.starts_with("    Finished "));
        self.libtest.invocation_index = self.finished_builds;
        self.has_build_error |= line.starts_with("error: could not compile")
            || line.starts_with("error: failed to run custom build");
    }
}

impl LineParser for ToolParsers {
    /// While one tool is running, lines that resemble another tool's come from its tests, so only
    /// its parser gets them.
    fn parse_line(&mut self, line: &str) {
        self.is_waiting_for_lock = false;
        if self.libtest.has_open_run() {
            return self.libtest.parse_line(line);
        }
        if self.mutants.is_running {
            return self.mutants.parse_line(line);
        }
        self.nextest.parse_line(line);
        if self.nextest.owns_output() {
            self.has_started_tests = true;
            return;
        }
        self.parse_cargo_line(line);
        self.libtest.parse_line(line);
        self.mutants.parse_line(line);
        self.kani.parse_line(line);
        self.fuzz.parse_line(line);
        self.node.parse_line(line);
        self.bun.parse_line(line);
        self.has_started_tests |= self.libtest.has_open_run();
    }

    fn needs_next_line(&self) -> bool {
        self.is_waiting_for_lock
            || self.libtest.needs_next_line()
            || self.node.needs_next_line()
            || self.bun.needs_next_line()
    }

    fn matches_prefilter(&self, text: &str) -> bool {
        PREFILTER_PATTERNS.into_iter().flatten().any(|pattern| text.contains(pattern))
    }
}
