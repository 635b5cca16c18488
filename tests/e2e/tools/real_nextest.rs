//! The real cargo-nextest.

use super::{create_package, get_executed_count, get_findings, run_shell};

const LIBRARY: &str = "#[test] fn good() {}\n#[test] fn bad() { panic!() }\n#[test] fn bad_not() {}\n#[test] #[ignore] fn slow() {}";

#[test]
#[ignore = "needs cargo-nextest"]
fn a_pass_is_counted_once() {
    let repo = create_package(
        r#""plain": (run: "cargo nextest run --no-fail-fast --retries 1 -j 2 --color always good"),
           "verbose": (script: "cargo nextest run --no-capture good; cargo test -q --lib good")"#,
        LIBRARY,
    );
    let run = repo
        .run_with_report("gate plain verbose -v")
        .assert_exit_code(0)
        .assert_not_contains("warning: ignoring");
    assert_eq!(
        (get_executed_count(&run, "plain"), get_executed_count(&run, "verbose")),
        (Some(1), Some(2))
    );
}

#[test]
#[ignore = "needs cargo-nextest"]
fn a_failing_test_comes_with_a_command_that_runs_it_alone() {
    let repo = create_package(r#""test": (run: "cargo nextest run --no-fail-fast")"#, LIBRARY);
    let run = repo
        .run_with_report("gate test")
        .assert_exit_code(1)
        .assert_reason("test", "1 test failed");
    let [(description, command)] = &get_findings(&run, "test")[..] else {
        panic!("{}", run.get_report())
    };
    assert_eq!(description, "test bad in demo failed");
    run_shell(&repo, command)
        .assert_exit_code(100)
        .assert_contains("1 test run: 0 passed, 1 failed");
}

#[test]
#[ignore = "needs cargo-nextest"]
fn a_run_of_no_tests_fails_unless_the_gate_allows_it() {
    let repo = create_package(
        r#""lenient": (run: "cargo nextest run --no-tests pass slow"), "strict": (run: "cargo nextest run nothing"),
           "allowed": (run: "cargo nextest run nothing", expect: (at_least: 0))"#,
        LIBRARY,
    );
    repo.run_with_report("gate lenient strict allowed")
        .assert_verdicts("lenient=failed strict=failed allowed=passed")
        .assert_reason("lenient", "checked nothing")
        .assert_reason("strict", "checked nothing");
}
