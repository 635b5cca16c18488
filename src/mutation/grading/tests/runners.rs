//! The test command lines, and the parsing of their results.

use crate::model::outcome::ProcessExit;
use crate::mutation::catalogue::spec::{CommandTests, Runner};
use crate::mutation::catalogue::test_support::{
    CARGO_RUNNER, COMMAND_RUNNER, SIMPLE_EDIT, parse_spec,
};
use crate::mutation::grading::observed::{self, AttemptError, RunResult, TestRun, TestStatus};
use crate::mutation::grading::{invocation, junit};

fn parse_command_tests(fields: &str) -> CommandTests {
    let Runner::Command(tests) = parse_spec(&[COMMAND_RUNNER, SIMPLE_EDIT, fields]).runner else {
        panic!("expected `Runner::Command`")
    };
    tests
}

#[test]
fn broad_widens_the_targets_unless_the_spec_selects_its_tests() {
    let format_command = |fields| {
        let spec = parse_spec(&[CARGO_RUNNER, SIMPLE_EDIT, "target = '--lib'\n", fields]);
        invocation::make_test_argv(spec.get_cargo_tests().unwrap(), &spec.expect_red, &[], true)
            .join(" ")
    };
    assert_eq!(
        format_command("features = ['a', 'b']"),
        "cargo test --no-fail-fast --locked -p demo --tests --lib --features a,b -- --test-threads=1"
    );
    assert_eq!(
        format_command("select = 'expected'\nignored = 'include'"),
        "cargo test --no-fail-fast --locked -p demo --lib -- --test-threads=1 --include-ignored --exact guard"
    );
}

#[test]
fn results_that_disagree_with_the_summary_or_exit_code_are_rejected() {
    let count_results = |code, results: &str| {
        let output = format!(
            "     Running unittests src/lib.rs (target/debug/deps/demo-0123456789abcdef)\n\nrunning 1 test\n{results}"
        );
        observed::parse_cargo_run(false, ProcessExit::Code(code), &output)
            .map(|run| run.tests.len())
    };
    let format_summary = |passed| {
        format!(
            "test a ... ok\n\ntest result: ok. {passed} passed; 0 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.00s\n"
        )
    };
    assert_eq!(count_results(0, &format_summary(1)), Ok(1));
    assert!(count_results(0, &format_summary(2)).is_err());
    assert!(count_results(101, &format_summary(1)).is_err());
    assert!(count_results(0, "test a ... ").is_err());
}

#[test]
fn a_command_must_count_one_test_or_more_exactly_once() {
    let parse_status = |code, output| {
        observed::parse_command_run(&parse_command_tests(""), "t", ProcessExit::Code(code), output)
            .map(|test| test.status)
    };
    assert_eq!(parse_status(1, "Ran 2 tests"), Ok(TestStatus::Failed));
    assert_eq!(parse_status(0, "Ran 1 test"), Ok(TestStatus::Passed));
    for (code, output) in
        [(1, "Ran 0 tests"), (1, "SyntaxError"), (1, "Ran 1 test\nRan 1 test"), (127, "Ran 1 test")]
    {
        assert!(matches!(parse_status(code, output), Err(AttemptError::Other(_))), "{output}");
    }
}

fn merge_report(fields: &str, code: i32, xml: &str) -> RunResult {
    let tests =
        parse_command_tests(&format!("broad_command = ['b']\nbroad_report = 'r.xml'\n{fields}"));
    junit::merge_audit_results(
        TestRun::default(),
        tests.audit.as_ref().unwrap(),
        ProcessExit::Code(code),
        Ok(xml),
    )
}

#[test]
fn junit_cases_get_their_names_and_targets_from_the_template() {
    let xml = r#"<testsuites><testsuite name="f" file="f.ts"><testsuite name="outer"><testsuite name="inner">
        <testcase classname="C" name="a &amp; {file}"><failure message="no">why</failure></testcase>
        </testsuite></testsuite><testcase name="b"/><testcase name="c"><skipped/></testcase></testsuite></testsuites>"#;
    let list_names = |fields| {
        Vec::from_iter(
            merge_report(fields, 1, xml).unwrap().tests.iter().map(|test| test.to_qualified_name()),
        )
    };
    assert_eq!(list_names("broad_id = '{classname}.{name}'"), ["C::C.a & {file}", "f.ts::.b"]);
    assert_eq!(
        list_names("broad_id = '{file}:{name}'\njunit_class = 'suites'"),
        ["outer > inner::f.ts:a & {file}", "f.ts::f.ts:b"]
    );
}

#[test]
fn an_empty_invalid_or_inconsistent_junit_report_is_an_error() {
    let single_case = "<testsuite><testcase name='a'/></testsuite>";
    let duplicate_cases = "<testsuite><testcase name='a'/><testcase name='a'/></testsuite>";
    for (code, xml) in [
        (0, ""),
        (0, "<testsuite/>"),
        (0, &single_case[..30]),
        (0, "<html/>"),
        (0, duplicate_cases),
        (1, single_case),
    ] {
        assert!(merge_report("broad_id = '{name}'", code, xml).is_err(), "{xml}");
    }
}
