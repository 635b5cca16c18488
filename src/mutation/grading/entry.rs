//! The entry of one spec in the JSON report. The same entries are saved between runs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::verdict::Verdict;

const MAX_TAIL_BYTES: usize = 8000;
const MAX_FAILURE_BYTES: usize = 16 * 1024;
/// The part of `MAX_FAILURE_BYTES` that is taken from the start of the output.
const FAILURE_HEAD_BYTES: usize = 4 * 1024;
/// The part of `MAX_FAILURE_BYTES` that is reserved for the elision marker.
const ELISION_MARKER_BYTES: usize = 64;

/// The verdict of one spec, with its evidence. The field names are the released report format.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ReportEntry {
    pub id: String,
    pub outcome: Verdict,
    pub reason: Option<String>,
    /// `build`, `prebuild` or `test`.
    pub timed_out_phase: Option<String>,
    /// The tests that fail under the mutant and did not fail in the baseline.
    pub red: Vec<String>,
    /// The tests that pass under the mutant.
    pub green: Vec<String>,
    /// The output of every test that fails under the mutant, by test name.
    pub failures: BTreeMap<String, String>,
    /// The tests that fail in the baseline, by target.
    pub baseline_red: BTreeMap<String, Vec<String>>,
    /// The output of every test that fails in the baseline, by test name.
    pub baseline_failures: BTreeMap<String, String>,
    pub collateral: Collateral,
    /// `--broad` was given, and it ran tests beyond the spec's own selection.
    pub breadth_observed: bool,
    #[serde(flatten)]
    pub baseline_cost: BaselineCost,
    pub build_ms: u64,
    pub prebuild_ms: u64,
    pub test_ms: u64,
    pub build_tail: String,
    pub prebuild_tail: String,
    pub test_tail: String,
    /// `crlf` if an anchor matched only with CRLF line endings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line_endings: Option<String>,
    /// The mutant was caught in the shared build, which contains many mutants.
    pub shared_build: bool,
    /// Why the mutant was built separately.
    pub own_build_reason: Option<String>,
    /// The verdict was saved by an earlier run.
    pub cached: bool,
}

/// Time spent on the baseline. A step that several specs share is charged to the first of them.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct BaselineCost {
    pub baseline_build_ms: u64,
    pub baseline_test_ms: u64,
    pub baseline_prebuild_ms: u64,
    pub baseline_prebuild_tail: String,
}

/// The newly failing tests that are not in the spec's `expect_red`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Collateral {
    pub count: usize,
    pub targets: Vec<String>,
}

impl ReportEntry {
    pub fn new(id: &str, outcome: Verdict, reason: Option<String>) -> ReportEntry {
        ReportEntry {
            id: id.to_owned(),
            outcome,
            reason,
            timed_out_phase: None,
            red: Vec::new(),
            green: Vec::new(),
            failures: BTreeMap::new(),
            baseline_red: BTreeMap::new(),
            baseline_failures: BTreeMap::new(),
            collateral: Collateral::default(),
            breadth_observed: false,
            baseline_cost: BaselineCost::default(),
            build_ms: 0,
            prebuild_ms: 0,
            test_ms: 0,
            build_tail: String::new(),
            prebuild_tail: String::new(),
            test_tail: String::new(),
            line_endings: None,
            shared_build: false,
            own_build_reason: None,
            cached: false,
        }
    }
}

/// Returns the last `MAX_TAIL_BYTES` of a command's `output`.
pub fn truncate_to_tail(output: &str) -> String {
    get_suffix(output, MAX_TAIL_BYTES).to_owned()
}

/// Shortens a failed test's `output` to `MAX_FAILURE_BYTES`. Keeps the start and the end, since
/// either may contain the cause.
pub fn truncate_middle(output: &str) -> String {
    if output.len() <= MAX_FAILURE_BYTES {
        return output.to_owned();
    }
    let head = &output[..output.floor_char_boundary(FAILURE_HEAD_BYTES)];
    let suffix = get_suffix(output, MAX_FAILURE_BYTES - FAILURE_HEAD_BYTES - ELISION_MARKER_BYTES);
    format!("{head}\n[… {} bytes elided …]\n{suffix}", output.len() - head.len() - suffix.len())
}

fn get_suffix(text: &str, max_bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(max_bytes))..]
}
