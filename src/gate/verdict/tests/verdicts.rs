//! The rules that hold for every tool: exit codes, zero counts and `expect`.

use std::time::Duration;

use super::support::{assert_fails, assert_passes, evaluate_gate, evaluate_gate_with_exit};
use crate::gate::verdict::evaluate_failed_build;
use crate::model::outcome::{ProcessExit, StopReason, Verdict};
use crate::parsers::test_support::{format_libtest_run, format_running_line};

#[test]
fn a_test_that_exits_with_zero_before_the_summary_fails_the_gate() {
    let output = format!(
        "{}\nrunning 3 tests\n{}{}",
        format_running_line("a"),
        format_running_line("b"),
        format_libtest_run(3, 0, 0)
    );
    for line in ["cargo test", "make"] {
        let findings = assert_fails(
            evaluate_gate(line, "", 0, &output),
            3,
            "a test run ended before its summary, although the exit code was 0",
        );
        assert_eq!(findings, ["the test binary `tests/a.rs` ended before its summary: cargo test"]);
    }
    assert_fails(evaluate_gate("cargo test", "", 0, "running 3 tests\n"), None, "a test run ended");
    let quiet = format!("running 3 tests\n{}", format_libtest_run(3, 0, 0));
    assert_fails(evaluate_gate("cargo test -q", "", 0, &quiet), 3, "a test run ended");
    assert_fails(
        evaluate_gate("make", "", 0, &format!("{}running 3 tests\n", format_running_line("a"))),
        None,
        "a test run ended",
    );
    assert_fails(
        evaluate_gate("make", "", 0, &format!("{}running 3 tests\n", format_libtest_run(1, 0, 0))),
        1,
        "a test run ended",
    );
    assert_passes(evaluate_gate("make", "", 0, "running 3 tests\n"), None);
    assert_passes(
        evaluate_gate("cargo test", r#"count: "{count} good""#, 0, "running 3 tests\n3 good"),
        3,
    );
}

#[test]
fn zero_fails_unless_the_gate_allows_it() {
    for (line, output, reason) in [
        ("cargo test", format_libtest_run(0, 0, 0), "checked nothing: 0 tests;"),
        ("make", format_libtest_run(0, 0, 4), "checked nothing: 0 tests (4 skipped);"),
        ("cargo test", String::new(), "checked nothing: `cargo test` printed no count"),
        ("cargo build; cargo mutants; true", String::new(), "checked nothing: `cargo mutants` printed no count"),
        ("make", "Found 0 mutants to test\n".to_owned(), "checked nothing: 0 viable mutants;"),
        ("make", " INFO Diff file is empty\n".to_owned(), "checked nothing: 0 viable mutants;"),
        ("cargo mutants", "Found 2 mutants to test\n2 mutants tested in 1s: 2 unviable\n".to_owned(), "checked nothing: 0 viable mutants (2 unviable);"),
        ("cargo kani", "No proof harnesses (functions with #[kani::proof]) were found to verify.\n".to_owned(), "checked nothing: 0 proofs"),
        ("cargo fuzz run a", "INFO: A corpus is not provided, starting from an empty corpus\nDone 2 runs in 0 second(s)\n".to_owned(), "checked nothing: 0 fuzz runs"),
        ("npm test", "✔ a.test.js (3ms)\nℹ tests 1\nℹ pass 1\nℹ fail 0\nℹ duration_ms 7.4\n".to_owned(), "checked nothing: 0 tests"),
        ("npm test", ".✔ a.test.js (3ms)\n.ℹ tests 1\nℹ pass 1\nℹ duration_ms 7.4\n".to_owned(), "checked nothing: 0 tests"),
        ("bun test", " 0 pass\n 1 skip\n 0 fail\nRan 1 test across 1 file. [2.00ms]\n".to_owned(), "checked nothing: 0 tests (1 skipped)"),
    ] {
        assert_fails(evaluate_gate(line, "", 0, &output), 0, reason);
        assert_passes(evaluate_gate(line, "at_least: 0", 0, &output), 0);
    }
    assert_passes(evaluate_gate("cargo test --no-run", "", 0, ""), None);
    assert_passes(evaluate_gate("cargo bench", "", 0, &format_libtest_run(0, 0, 4)), None);
    assert_passes(
        evaluate_gate("cargo xtask mutate run", "", 0, &format_libtest_run(0, 1, 0)),
        None,
    );
    assert_fails(
        evaluate_gate("cargo xtask other", "", 0, &format_libtest_run(0, 0, 0)),
        0,
        "checked nothing",
    );
    assert_fails(
        evaluate_gate("cargo run -- mutate", "", 0, &format_libtest_run(0, 0, 0)),
        0,
        "checked nothing",
    );
    assert_passes(evaluate_gate("make", "", 0, "all is well"), None);
}

#[test]
fn passing_tests_do_not_hide_a_tool_that_checked_nothing() {
    assert_fails(
        evaluate_gate(
            "make",
            "",
            0,
            &format!("{}Found 0 mutants to test\n", format_libtest_run(5, 0, 0)),
        ),
        5,
        "checked nothing: 0 viable mutants",
    );
    assert_passes(
        evaluate_gate(
            "cargo test",
            "",
            0,
            &format!("{}Found 0 mutants to test\n", format_libtest_run(5, 0, 0)),
        ),
        5,
    );
}

#[test]
fn expect_bounds_the_count_and_requires_text() {
    let three_test_run = format_libtest_run(3, 0, 2);
    assert_passes(evaluate_gate("cargo test", "exactly: 3", 0, &three_test_run), 3);
    assert_passes(
        evaluate_gate("cargo test", r#"at_least: 3, output: "3 passed""#, 0, &three_test_run),
        3,
    );
    assert_fails(
        evaluate_gate("cargo test", "exactly: 2", 0, &three_test_run),
        3,
        "executed 3, but `expect` requires exactly 2",
    );
    assert_fails(
        evaluate_gate("cargo test", "at_least: 4", 0, &three_test_run),
        3,
        "executed 3, but `expect` requires at least 4",
    );
    assert_fails(
        evaluate_gate("cargo test", "exactly: 0", 0, &three_test_run),
        3,
        "executed 3, but `expect` requires exactly 0",
    );
    assert_fails(
        evaluate_gate("cargo test", r#"output: "4 passed""#, 0, &three_test_run),
        3,
        "the output does not contain `4 passed`",
    );
    assert_fails(
        evaluate_gate("make", "at_least: 1", 0, ""),
        None,
        "checked nothing: the output contains no count",
    );
    assert_fails(
        evaluate_gate("make", "exactly: 1", 0, ""),
        None,
        "checked nothing: the output contains no count",
    );
}

#[test]
fn a_pattern_counts_any_other_tool() {
    let pattern = r#"count: "Ran {count} test""#;
    assert_passes(evaluate_gate("make", pattern, 0, "Ran \x1b[1m2\x1b[0m tests\nRan 1 test"), 3);
    assert_passes(
        evaluate_gate(
            "cargo test",
            pattern,
            0,
            &format!("{}Ran 1 test", format_libtest_run(0, 0, 0)),
        ),
        1,
    );
    assert_fails(
        evaluate_gate("make", pattern, 0, "Ran 0 tests"),
        0,
        "checked nothing: `Ran {count} test` found no count",
    );
    assert_fails(
        evaluate_gate("make", pattern, 0, &format_libtest_run(5, 0, 0)),
        None,
        "checked nothing: `Ran {count} test` found no count",
    );
    assert_passes(evaluate_gate("make", &format!("{pattern}, at_least: 0"), 0, "Ran 0 tests"), 0);
}

#[test]
fn a_failure_whose_exit_code_a_script_ignores_still_fails() {
    assert_fails(
        evaluate_gate("cargo test; true", "", 0, &format_libtest_run(3, 1, 0)),
        4,
        "1 test failed, although the exit code was 0",
    );
    let killed = "running 2 tests\na --- FAILED\nerror: test failed, to rerun pass `--lib`\n  process didn't exit successfully: `x` (signal: 11, SIGSEGV: bad)\n";
    let findings = assert_fails(
        evaluate_gate("make", "", 0, killed),
        None,
        "a test binary was killed by SIGSEGV, although",
    );
    assert_eq!(
        findings,
        [
            "test a failed: cargo test --lib -- --exact a",
            "the test binary `--lib` was killed by SIGSEGV: cargo test --lib"
        ]
    );
}

#[test]
fn a_build_error_is_not_a_finding() {
    let build_error = "error: could not compile `demo` (lib) due to 1 previous error\n";
    assert!(
        assert_fails(
            evaluate_gate("cargo fuzz run a", "", 1, build_error),
            None,
            "the build failed (exit code 1)"
        )
        .is_empty()
    );
    assert_passes(
        evaluate_gate(
            "cargo test;",
            "",
            0,
            &format!("{build_error}{}", format_libtest_run(1, 0, 0)),
        ),
        1,
    );
    assert_fails(
        evaluate_failed_build(ProcessExit::Code(101)),
        None,
        "the build failed, so nothing ran (exit code 101)",
    );
    let timed_out =
        evaluate_failed_build(ProcessExit::Stopped(StopReason::TimedOut(Duration::from_secs(1))));
    assert_eq!(
        (timed_out.verdict, timed_out.reason.unwrap().as_str()),
        (Verdict::TimedOut, "the build did not finish, so nothing ran (timed out after 1s)")
    );
    assert_eq!(
        evaluate_failed_build(ProcessExit::Stopped(StopReason::Cancelled)),
        ProcessExit::Stopped(StopReason::Cancelled).to_outcome()
    );
}

#[test]
fn a_gate_that_was_stopped_never_passes_whatever_it_counted() {
    for exit in [
        ProcessExit::Signal("SIGKILL"),
        ProcessExit::Stopped(StopReason::Cancelled),
        ProcessExit::Stopped(StopReason::TimedOut(Duration::ZERO)),
    ] {
        let outcome = evaluate_gate_with_exit(
            "cargo test",
            "",
            exit,
            &format!("{}running 1 test\n", format_libtest_run(2, 0, 0)),
        );
        assert_eq!(
            (outcome.verdict, outcome.reason),
            (exit.to_outcome().verdict, exit.to_outcome().reason)
        );
        assert_eq!(outcome.findings.is_empty(), outcome.verdict == Verdict::Cancelled);
    }
}
