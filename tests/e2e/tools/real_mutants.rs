//! The real cargo-mutants.

use super::{create_package, get_executed_count, get_findings, run_shell};

const LIBRARY: &str = "
pub fn tested() -> bool { true }
pub fn untested() -> bool { true }
pub struct NoDefault;
pub fn unviable() -> NoDefault { NoDefault }
pub fn ready() -> bool { true }
#[test] fn it_holds() { assert!(tested() && std::env::var(\"FAIL\").is_err()); while !ready() { std::thread::park() } }
";

#[test]
#[ignore = "needs cargo-mutants"]
fn caught_mutants_pass_and_their_results_do_not_pass_a_later_run_that_checked_nothing() {
    let repo = create_package(
        r#""caught": (run: "cargo mutants --re ' tested' -- --lib"),
           "diff": (run: "cargo mutants --in-diff empty.diff"),
           "file": (run: "cargo mutants -f src/nothing.rs"),
           "unviable": (script: "cargo mutants --re unviable -- --lib")"#,
        LIBRARY,
    );
    repo.write_file("empty.diff", "");
    assert_eq!(
        get_executed_count(&repo.run_with_report("gate caught").assert_exit_code(0), "caught"),
        Some(1)
    );
    for gate in ["diff", "file", "unviable"] {
        repo.run_with_report(&format!("gate {gate}"))
            .assert_exit_code(1)
            .assert_reason(gate, "checked nothing: 0 viable mutants");
    }
}

#[test]
#[ignore = "needs cargo-mutants"]
fn a_surviving_mutant_is_reported_although_a_timeout_determines_the_exit_code() {
    let repo = create_package(
        r#""both": (run: "cargo mutants --re 'untested|ready' --timeout 5 -- --lib", expect: (allow_timeouts: true)),
           "slow": (run: "cargo mutants --re ready --timeout 5 -- --lib", expect: (allow_timeouts: true))"#,
        LIBRARY,
    );
    let run = repo
        .run_with_report("gate both slow")
        .assert_verdicts("both=failed slow=passed")
        .assert_reason("both", "1 mutant survived");
    let [(description, command)] = &get_findings(&run, "both")[..] else {
        panic!("{}", run.get_report())
    };
    assert_eq!(
        description,
        "mutant survived: src/lib.rs:3:29: replace untested -> bool with false"
    );
    run_shell(&repo, command).assert_exit_code(2).assert_contains("1 mutant tested");
}

#[test]
#[ignore = "needs cargo-mutants"]
fn a_failing_baseline_is_not_a_finding() {
    let repo = create_package(
        r#""baseline": (run: "cargo mutants -- --lib", env: {"FAIL": "1"})"#,
        LIBRARY,
    );
    let run = repo
        .run_with_report("gate baseline")
        .assert_exit_code(1)
        .assert_reason("baseline", "before any mutation");
    assert_eq!(get_findings(&run, "baseline"), []);
}
