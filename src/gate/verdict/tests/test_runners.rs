//! The counts and findings of libtest, nextest, Node and Bun.

use super::support::{assert_fails, assert_passes, evaluate_gate};
use crate::parsers::test_support::{
    BUN, KANI, LIBTEST, LIBTEST_COLOUR, LIBTEST_NOCAPTURE, LIBTEST_QUIET, NEXTEST,
    NEXTEST_NOCAPTURE, NEXTEST_RETRIES, NODE_SPEC, NODE_TAP, format_libtest_run,
    format_libtest_summary, format_running_line,
};

#[test]
fn libtest_failures_are_named_under_every_style_of_output() {
    for output in [LIBTEST, LIBTEST_QUIET, LIBTEST_NOCAPTURE, LIBTEST_COLOUR] {
        let outcome = evaluate_gate("cargo test -F x name -- --include-ignored", "", 101, output);
        assert_eq!(outcome.inner_skipped, Some(1));
        let findings = assert_fails(outcome, 7, "3 tests failed");
        assert_eq!(
            findings[0],
            "test t::bad failed: cargo test -F x --lib -- --include-ignored --exact t::bad"
        );
        assert_eq!(
            findings[1],
            "test t::sp failed: cargo test -F x --lib -- --include-ignored --exact t::sp"
        );
        assert!(
            findings[2]
                .ends_with("was killed by SIGABRT: cargo test -F x --test it -- --include-ignored"),
            "{findings:?}"
        );
        assert_eq!(
            findings[3..],
            [
                "test src/lib.rs - add (line 7) failed: cargo test -F x --doc -- --include-ignored add"
            ]
        );
    }
}

#[test]
fn a_rerun_names_the_package_unless_features_need_the_selection() {
    let output = format!(
        "running 1 test\nfailures:\n    a\n{}error: test failed, to rerun pass `-p core --lib`\n",
        format_libtest_summary(0, 1, 0)
    );
    let get_rerun =
        |line| assert_fails(evaluate_gate(line, "", 101, &output), 1, "1 test failed").concat();
    assert_eq!(
        get_rerun("cargo test --workspace"),
        "test a failed: cargo test -p core --lib -- --exact a"
    );
    assert_eq!(
        get_rerun("cargo test --workspace -F b/c"),
        "test a failed: cargo test --workspace -F b/c --lib -- --exact a"
    );
    assert_eq!(get_rerun("cargo test -F $X;"), "test a failed: cargo xtask gate gate");
    assert_eq!(
        get_rerun("cargo test -r; cargo test -F x;"),
        "test a failed: cargo test -p core --lib -- --exact a"
    );
}

#[test]
fn nextest_is_counted_once_although_its_tests_print_libtest_summaries() {
    for (line, output) in [NEXTEST, NEXTEST_RETRIES, NEXTEST_NOCAPTURE]
        .into_iter()
        .flat_map(|output| [("cargo nextest run", output), ("make", output)])
    {
        let findings = assert_fails(evaluate_gate(line, "", 100, output), 6, "3 tests failed");
        assert_eq!(findings.len(), 3, "{findings:?}");
        assert_eq!(
            findings[2],
            "test boom in demo::it was killed by SIGABRT: cargo nextest run -E 'binary_id(=demo::it)' -- --exact boom"
        );
    }
    assert_fails(
        evaluate_gate("make", "", 100, &format!("{NEXTEST}{}", format_libtest_run(4, 0, 0))),
        10,
        "3 tests failed",
    );
}

#[test]
fn nextest_counts_the_iterations_of_a_stress_run_and_must_print_its_summary() {
    let start = "    Starting 1 test across 3 binaries\n";
    let iteration = " Stress test [   0.004s] iteration 1/2: 1 test run: 1 passed, 6 skipped\n";
    assert_passes(
        evaluate_gate(
            "cargo nextest run",
            "",
            0,
            &format!(
                "{start}{iteration}{iteration}     Summary [   0.008s] 2/2 stress run iterations: 2 passed\n"
            ),
        ),
        2,
    );
    assert_fails(evaluate_gate("make", "", 0, start), None, "a test run ended before its summary");
    let findings = assert_fails(
        evaluate_gate(
            "make",
            "",
            100,
            &format!(
                "{start}     TIMEOUT [   9.0s] (1/1) a b\n     Summary [   9.0s] 1 test run: 0 passed, 1 timed out, 0 skipped\n"
            ),
        ),
        1,
        "1 test failed",
    );
    assert!(findings[0].starts_with("test b in a timed out"));
}

#[test]
fn a_summary_that_a_test_prints_is_not_counted() {
    let running = format_running_line("a");
    for printed in [
        format_libtest_summary(7, 0, 0),
        format_libtest_summary(1, 0, 0),
        format_libtest_summary(0, 1, 0),
        format_libtest_run(7, 2, 0),
        format_libtest_run(1, 0, 0).repeat(2),
        format_libtest_summary(1, 0, 0) + &format_libtest_run(5, 0, 0),
        "\nrunning 1 test\n".to_owned(),
        "\nrunning 8 tests\n".to_owned(),
    ] {
        let output = format!(
            "{running}running 1 test\n{printed}{}{}",
            format_libtest_summary(1, 0, 0),
            format_libtest_run(2, 0, 0)
        );
        assert_passes(evaluate_gate("cargo test", "", 0, &output), 3);
    }
    assert_passes(
        evaluate_gate(
            "make",
            "",
            0,
            &format!("running 1 test\n{BUN}{KANI}{}", format_libtest_summary(1, 0, 0)),
        ),
        1,
    );
}

#[test]
fn a_custom_harness_that_fails_is_named() {
    let output = format!(
        "{}     Running tests/own.rs (target/debug/deps/own-0123456789abcdef)\nerror: test failed, to rerun pass `--test own`\n",
        format_libtest_run(1, 0, 0)
    );
    assert_eq!(
        assert_fails(evaluate_gate("cargo test", "", 1, &output), 1, "exit code 1"),
        ["the test binary `tests/own.rs` failed: cargo test --test own"]
    );
}

#[test]
fn nextest_without_tests_is_evaluated_by_expect() {
    let empty_run = "    Starting 0 tests across 3 binaries\n     Summary [   0.000s] 0 tests run: 0 passed, 7 skipped\n";
    assert_fails(
        evaluate_gate("cargo nextest run", "", 4, empty_run),
        0,
        "checked nothing: 0 tests (7 skipped)",
    );
    assert_passes(evaluate_gate("cargo nextest run", "at_least: 0", 4, empty_run), 0);
    assert_fails(evaluate_gate("cargo nextest run", "at_least: 0", 4, ""), None, "exit code 4");
    assert_fails(
        evaluate_gate("cargo nextest run; true", "at_least: 0", 4, empty_run),
        0,
        "exit code 4",
    );
}

#[test]
fn node_and_bun_count_tests_and_not_skips_or_empty_files() {
    for (output, executed, skipped) in [(NODE_TAP, 4, 2), (NODE_SPEC, 4, 2), (BUN, 3, 2)] {
        let outcome = evaluate_gate("npm test", "", 1, output);
        assert_eq!(outcome.inner_skipped, Some(skipped));
        let findings = assert_fails(outcome, executed, "2 tests failed");
        assert!(
            findings[0].starts_with("test bad ") && findings[1].contains("inner bad failed"),
            "{findings:?}"
        );
    }
    let summary = "# tests 1\n# suites 1\n# pass 1\n# fail 0\n# duration_ms 1.5\n";
    assert_passes(
        evaluate_gate("npm test", "", 0, &format!("ok 1 - index.js\n  type: 'suite'\n{summary}")),
        1,
    );
    assert_passes(
        evaluate_gate(
            "npm test",
            "",
            0,
            &format!("▶ index.js\n  ✔ works (1ms)\n✔ index.js (2ms)\n{summary}"),
        ),
        1,
    );
}

#[test]
fn json_summaries_and_summaries_without_a_header_are_counted() {
    let json = "{ \"type\": \"suite\", \"event\": \"started\", \"test_count\": 2 }\n{ \"type\": \"suite\", \"event\": \"ok\", \"passed\": 1, \"failed\": 0, \"ignored\": 1, \"measured\": 0 }\n";
    assert_passes(evaluate_gate("cargo test", "", 0, json), 1);
    assert_passes(
        evaluate_gate("cargo test; tail", "", 0, &format_libtest_summary(2, 0, 0).repeat(2)),
        4,
    );
    assert_passes(
        evaluate_gate(
            "cargo nextest run; tail",
            "",
            0,
            "     Summary [   0.1s] 2 tests run: 2 passed (1 flaky), 0 skipped\n",
        ),
        2,
    );
}
