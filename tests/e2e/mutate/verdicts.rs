//! Each of the sixteen outcomes, from a single run of one catalogue.

use std::sync::LazyLock;

use super::{create_package, format_row, get_entry, run_mutants};
use crate::support::RunResult;

const LIBRARY: &str = r#"
pub fn positive(n: i32) -> bool { n > 0 }
pub fn double(n: i32) -> i32 { n * 2 }
pub fn small(n: i32) -> bool { n < 10 }
const STALLS: bool = false;
const ABORTS: bool = false;

#[test] fn rejects_zero() { assert!(!positive(0), "zero was accepted"); }
#[test] fn doubles() { assert_eq!(double(3), 6); }
#[test] fn accepts_one() { assert!(small(1)); }
#[test] fn ends() { while STALLS { std::thread::park(); } }
#[test] fn exits_normally() { if ABORTS { std::process::abort(); } }
#[test] fn always_fails() { panic!("known"); }
#[test] #[ignore] fn expensive() { assert!(!small(10)); }
"#;

/// Runs a catalogue that has a row for every outcome, with the test runner `runner`.
pub fn run_catalogue(runner: &str) -> RunResult {
    let equivalent = "equivalent = 'the same order'\nequivalent_guard = 'positive'";
    let hub = "hub = 'both targets guard doubling'\nhub_targets = ['integration']";
    let (zero_test, select_expected) = ("rejects_zero", "select = 'expected'");
    let rows = [
        ("caught", "n > 0", "n >= 0", zero_test, "only = true\nexpect_message = '/zero w.s/'"),
        ("caught-broadly", "n * 2", "n * 3", "doubles", ""),
        ("hub", "n * 2", "n * 3", "doubles", hub),
        ("survived", "n < 10", "n < 11", "accepts_one", select_expected),
        ("wrong-test", "n > 0", "n >= 0", "accepts_one", ""),
        (
            "red-for-another-reason",
            "n > 0",
            "panic!(\"{n}\")",
            zero_test,
            "select = 'expected'\nexpect_message = 'zero was accepted'",
        ),
        ("no-tests-ran", "n > 0", "n >= 0", "renamed", select_expected),
        ("anchor-missing", "n > 7", "n >= 0", zero_test, ""),
        ("did-not-compile", "n > 0", "nothing > 0", zero_test, select_expected),
        (
            "timed-out",
            "STALLS: bool = false",
            "STALLS: bool = true",
            "ends",
            "select = 'expected'\ntimeout_s = 5",
        ),
        ("error", "ABORTS: bool = false", "ABORTS: bool = true", "exits_normally", select_expected),
        ("equivalent", "n > 0", "0 < n", zero_test, &format!("{equivalent}\n{select_expected}")),
        (
            "equivalent-caught",
            "n > 0",
            "0 <= n",
            zero_test,
            &format!("{equivalent}\n{select_expected}"),
        ),
        ("unreachable", "gone", "x", zero_test, "unreachable = 'nothing calls it'"),
        ("desk-only", "gone", "x", zero_test, "desk_only = 'needs a person'"),
        ("skipped-platform", "gone", "x", zero_test, "platforms = ['haiku']"),
        (
            "abort",
            "ABORTS: bool = false",
            "ABORTS: bool = true",
            "exits_normally",
            "select = 'expected'\nsignal_is_catch = 'it aborts'",
        ),
        ("baseline", "n > 0", "n >= 0", "always_fails", select_expected),
        ("ignored", "n < 10", "n < 11", "demo::expensive", "select = 'expected'\nignored = 'only'"),
    ];
    let rows = rows.map(|(id, old, new, test, extra_toml)| {
        format_row(id, old, new, test, &format!("runner = '{runner}'\n{extra_toml}"))
    });
    let integration = "#[test] fn integration_doubles() { assert_eq!(demo::double(1), 2); }";
    let repo = create_package(&[
        ("src/lib.rs", LIBRARY),
        ("tests/integration.rs", integration),
        ("mutations.toml", &rows.concat()),
    ]);
    run_mutants(&repo, "--all --broad").assert_exit_code(1)
}

/// Asserts that the row named after `outcome` has that outcome, and that its `field` contains
/// `text`.
#[track_caller]
pub fn assert_row_outcome(run: &RunResult, outcome: &str, field: &str, text: &str) {
    let entry = get_entry(run, &outcome.to_lowercase().replace('_', "-"));
    assert_eq!(entry["outcome"], outcome, "{entry:#}");
    assert!(entry[field].to_string().contains(text), "{text:?} is not in `{field}` of {entry:#}");
}

/// Defines one test for each outcome. `$run` is a static that holds the result of `run_catalogue`.
macro_rules! test_each_verdict {
    ($run:ident, $(#[$attribute:meta])*) => {
        crate::mutate::verdicts::test_each_verdict! { @all $run, [$(#[$attribute])*],
            a_failing_expected_test_is_caught: "CAUGHT", "failures", "zero was accepted";
            a_failure_in_another_target_is_caught_broadly: "CAUGHT_BROADLY", "reason", "integration";
            a_failure_in_a_reviewed_target_is_a_hub: "HUB", "collateral", "\"count\":1";
            a_mutant_whose_expected_test_passes_has_survived: "SURVIVED", "green", "accepts_one";
            a_failure_of_only_an_unexpected_test_is_wrong_test: "WRONG_TEST", "red", "rejects_zero";
            a_failure_without_the_message_is_red_for_another_reason: "RED_FOR_ANOTHER_REASON", "failures", "panicked";
            a_name_that_matches_nothing_means_no_tests_ran: "NO_TESTS_RAN", "reason", "renamed";
            a_stale_anchor_is_missing: "ANCHOR_MISSING", "reason", "not in src/lib.rs";
            a_mutant_with_a_compile_error_did_not_compile: "DID_NOT_COMPILE", "build_tail", "E0425";
            a_hanging_test_has_timed_out: "TIMED_OUT", "timed_out_phase", "test";
            a_test_killed_by_a_signal_is_an_error: "ERROR", "reason", "`exits_normally` was killed by SIGABRT";
            a_surviving_mutant_declared_equivalent_is_equivalent: "EQUIVALENT", "green", "rejects_zero";
            a_caught_mutant_declared_equivalent_is_equivalent_caught: "EQUIVALENT_CAUGHT", "red", "rejects_zero";
            an_unreachable_row_does_not_run: "UNREACHABLE", "reason", "nothing calls it";
            a_desk_only_row_does_not_run: "DESK_ONLY", "reason", "needs a person";
            a_row_for_another_platform_does_not_run: "SKIPPED_PLATFORM", "reason", "haiku";
        }

        #[test]
        $(#[$attribute])*
        fn signals_ignored_tests_and_a_failing_baseline_get_their_documented_outcomes() {
            let get_row = |id| crate::mutate::get_entry(&$run, id);
            let outcomes = ["abort", "ignored", "baseline"].map(|id| &get_row(id)["outcome"]);
            assert_eq!(outcomes, ["CAUGHT", "CAUGHT", "ERROR"], "{}", $run.get_output());
            assert_eq!(get_row("baseline")["reason"], "baseline red: always_fails");
            assert!(get_row("caught")["baseline_red"].to_string().contains("always_fails"));
            assert_eq!(["caught", "hub", "ignored"].map(|id| &get_row(id)["shared_build"]), [true; 3]);
        }
    };
    (@all $run:ident, $attributes:tt, $($name:ident: $outcome:literal, $field:literal, $text:literal;)*) => {
        $(crate::mutate::verdicts::test_each_verdict! { @one $run, $attributes, $name, $outcome, $field, $text })*
    };
    (@one $run:ident, [$(#[$attribute:meta])*], $name:ident, $outcome:literal, $field:literal, $text:literal) => {
        #[test]
        $(#[$attribute])*
        fn $name() {
            crate::mutate::verdicts::assert_row_outcome(&$run, $outcome, $field, $text);
        }
    };
}
pub(super) use test_each_verdict;

static CARGO_RUN: LazyLock<RunResult> = LazyLock::new(|| run_catalogue("cargo"));

test_each_verdict!(CARGO_RUN,);

#[test]
fn the_report_is_sorted_by_id_and_has_the_documented_fields() {
    let entries = CARGO_RUN.get_report().as_array().unwrap();
    assert!(entries.is_sorted_by_key(|entry| entry["id"].as_str()));
    let fields = "id outcome reason timed_out_phase red green failures baseline_red collateral breadth_observed \
                  build_ms test_ms build_tail test_tail";
    for field in fields.split_whitespace() {
        assert!(entries.iter().all(|entry| entry.get(field).is_some()), "{field}");
    }
    assert_eq!(
        get_entry(&CARGO_RUN, "hub")["collateral"],
        serde_json::json!({"count": 1, "targets": ["integration"]})
    );
    assert_eq!(
        ["hub", "survived"].map(|id| &get_entry(&CARGO_RUN, id)["breadth_observed"]),
        [true, false]
    );
}

#[test]
fn the_summary_shows_the_fix_and_rerun_command_of_a_failing_row() {
    let paragraph = "SURVIVED  survived  mutations.toml:40\n  why:   still green: accepts_one\n  fix:   make the test fail";
    for text in [
        paragraph,
        "rerun: gatework mutate run --only survived",
        "warning: CAUGHT_BROADLY",
        "     2  ERROR\n",
        "FAILED: 5 of 19 rows caught",
    ] {
        assert!(CARGO_RUN.stdout.contains(text), "{text:?} is not in:\n{}", CARGO_RUN.stdout);
    }
}
