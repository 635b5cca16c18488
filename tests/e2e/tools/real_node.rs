//! The real `node --test`.

use super::{get_executed_count, get_findings, run_shell};
use crate::support::Repo;

/// Runs the gates `tap` and `spec`, which differ only in their reporter.
fn run_node_tests(filter: &str) -> (Repo, crate::support::RunResult) {
    let format_gate = |reporter| {
        format!(
            r#""{reporter}": (run: "node --test --test-reporter={reporter} --test-name-pattern={filter}"),"#
        )
    };
    let repo = Repo::with_gates(&(format_gate("tap") + &format_gate("spec")));
    repo.write_file("empty.test.js", "").write_file(
        "sum.test.js",
        "const { test } = require('node:test');
        test('good', () => console.log('# pass 50'));
        test('good later', { skip: true }, () => {});
        test('bad (really)', () => { throw new Error('no') });",
    );
    let run = repo.run_with_report("gate tap spec");
    (repo, run)
}

#[test]
#[ignore = "needs node"]
fn a_pass_counts_neither_skips_nor_files_without_tests() {
    let run = run_node_tests("good").1.assert_exit_code(0);
    assert_eq!(
        (get_executed_count(&run, "tap"), get_executed_count(&run, "spec")),
        (Some(1), Some(1))
    );
}

#[test]
#[ignore = "needs node"]
fn a_failing_test_comes_with_a_command_that_runs_it() {
    let (repo, run) = run_node_tests("bad");
    for gate in ["tap", "spec"] {
        let [(description, command)] = &get_findings(&run, gate)[..] else {
            panic!("{}", run.get_report())
        };
        assert_eq!(description, "test bad (really) failed");
        run_shell(&repo, command).assert_exit_code(1).assert_contains("fail 1");
    }
}

#[test]
#[ignore = "needs node"]
fn a_filter_that_matches_nothing_fails() {
    run_node_tests("nothing")
        .1
        .assert_verdicts("tap=failed spec=failed")
        .assert_reason("tap", "checked nothing")
        .assert_reason("spec", "checked nothing");
}

#[test]
#[ignore = "needs node"]
fn tests_are_counted_even_with_a_reporter_that_prints_no_summary() {
    let repo = Repo::with_gates(
        r#""dot": (run: "node --test --test-reporter=dot --test-name-pattern=nothing"),
           "file": (run: "node --test --test-reporter tap --test-reporter-destination out.tap")"#,
    );
    repo.write_file("a.test.js", "require('node:test').test('good', () => {});");
    let run = repo.run_with_report("gate dot file").assert_verdicts("dot=failed file=passed");
    assert_eq!(get_executed_count(&run.assert_reason("dot", "checked nothing"), "file"), Some(1));
    assert!(repo.read_file("out.tap").contains("# pass 1"));
}
