//! Tests of gates in which one part checked nothing while another part ran checks.

use super::support::{assert_fails, assert_passes, evaluate_gate};
use crate::parsers::test_support::{format_libtest_run, format_running_line};

const FINISHED: &str = "    Finished `test` profile [unoptimized] target(s) in 0.1s\n";
const DOCTESTS: &str = "   Doc-tests demo\n";

#[test]
fn a_binary_that_prints_nothing_fails_unless_it_has_a_custom_harness() {
    let one_test_run = format_libtest_run(1, 0, 0);
    let format_output = |name| format!("{}{DOCTESTS}{one_test_run}", format_running_line(name));
    let reason = "the test binary `tests/a.rs` printed no result";
    assert_fails(evaluate_gate("cargo test", "", 0, &format_output("a")), 1, reason);
    assert_passes(evaluate_gate("cargo test", "", 0, &format_output("own")), 1);
    assert_passes(
        evaluate_gate(
            "cargo test",
            "",
            0,
            &format!("{}{one_test_run}{DOCTESTS}", format_running_line("a")),
        ),
        1,
    );
    for expect in ["at_least: 1", "exactly: 1", r#"count: "{count} passed""#] {
        assert_passes(evaluate_gate("cargo test", expect, 0, &format_output("a")), 1);
    }
}

#[test]
fn delayed_results_and_nested_running_lines_are_not_silent_binaries() {
    let (a, b, one_test_run) =
        (format_running_line("a"), format_running_line("b"), format_libtest_run(1, 0, 0));
    assert_passes(
        evaluate_gate("cargo test; tee", "", 0, &format!("{a}{b}{one_test_run}{one_test_run}")),
        2,
    );
    let nested = one_test_run.replace(" tests\n", &format!(" tests\n{b}"));
    assert_passes(evaluate_gate("cargo test", "", 0, &format!("{a}{nested}")), 1);
    let inner_run =
        one_test_run.replace(" tests\n", &format!(" tests\n{}", format_libtest_run(3, 0, 0)));
    assert_fails(
        evaluate_gate("cargo test", "", 0, &format!("{a}{b}{inner_run}")),
        1,
        "the test binary",
    );
}

#[test]
fn an_invocation_whose_filter_matches_nothing_is_not_hidden_by_another() {
    let (two_test_run, filtered) = (format_libtest_run(2, 0, 0), format_libtest_run(0, 0, 0));
    let remove_filtered_count = |run: String| run.replace("9 filtered", "0 filtered");
    let format_invocations =
        |second: &str| format!("{FINISHED}{filtered}{two_test_run}{FINISHED}{second}");
    let format_nextest_summary =
        |skipped| format!("     Summary [   0.000s] 0 tests run: 0 passed, {skipped} skipped\n");
    for empty_run in [
        filtered.clone(),
        remove_filtered_count(format_libtest_run(0, 0, 1)),
        format_nextest_summary(1),
    ] {
        assert_fails(
            evaluate_gate("make", "", 0, &format_invocations(&empty_run)),
            2,
            "one of its calls checked nothing",
        );
        assert_passes(evaluate_gate("make", "at_least: 1", 0, &format_invocations(&empty_run)), 2);
    }
    // A package may have no tests, and doctests are ignored because they cannot run.
    for empty in [
        remove_filtered_count(format_libtest_run(0, 0, 0)),
        format!("{DOCTESTS}{}", format_libtest_run(0, 0, 1)),
        format_nextest_summary(0),
    ] {
        assert_passes(evaluate_gate("make", "", 0, &format_invocations(&empty)), 2);
    }
    assert_passes(evaluate_gate("cargo test", "", 0, &format_invocations(&filtered)), 2);
    assert_fails(
        evaluate_gate("cargo hack test", "", 0, &format_invocations(&filtered)),
        2,
        "one of its calls",
    );
}

#[test]
fn each_tool_that_a_script_always_calls_must_print_its_count() {
    let tests = format_libtest_run(2, 0, 0);
    for tool in ["cargo kani", "cargo mutants", "cargo fuzz run", "cargo nextest run"] {
        let reason = format!("`{tool}` printed no count");
        assert_fails(evaluate_gate(&format!("cargo test; {tool};"), "", 0, &tests), 2, &reason);
        assert_passes(evaluate_gate(&format!("cargo test; {tool} maybe;"), "", 0, &tests), 2);
    }
    let fuzzed = "Done 5 runs in 1 second(s)\n";
    assert_fails(
        evaluate_gate("cargo fuzz run a; cargo test;", "", 0, fuzzed),
        5,
        "`cargo test` printed no",
    );
}
