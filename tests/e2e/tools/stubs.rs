//! Tools replaced by stub scripts. Kani is never really run: its output here is synthetic, derived
//! from the format strings in its source.

use super::{create_package, get_executed_count, get_findings};
use crate::support::Repo;

fn create_package_with_stub(gates: &str, tool: &str, body: &str) -> Repo {
    let mut repo = create_package(gates, "");
    // cargo would prefer a real subcommand in `CARGO_HOME` to a stub on `PATH`.
    let home = repo.get_sibling_path("cargo-home");
    repo.set_env("CARGO_HOME", home).write_script(&format!("../cargo-home/bin/{tool}"), body);
    repo
}

const KANI_STUB: &str = r#"
echo "$@" >> calls
[[ " $* " != *" --quiet "* ]] || exit 0
case "$*" in
*none*) echo 'No proof harnesses (functions with #[kani::proof]) were found to verify.'; exit ;;
*cover*) printf 'Checking harness p::covers...\n ** 0 of 1 cover properties satisfied\nVERIFICATION:- SUCCESSFUL\n' ;;
*wrong*) printf 'Checking harness p::wrong...\nVERIFICATION:- FAILED\nVerification failed for - p::wrong\n'
    echo 'Complete - 0 successfully verified harnesses, 1 failures, 1 total.'; exit 1 ;;
esac
echo 'Complete - 2 successfully verified harnesses, 0 failures, 2 total.'"#;

#[test]
fn kani_passes_only_with_proofs_that_hold_and_covers_that_are_met() {
    let repo = create_package_with_stub(
        r#""holds": (run: "cargo kani --quiet"), "none": (run: "cargo kani -p none"),
           "cover": (run: "cargo kani -p cover"), "wrong": (run: "cargo kani --harness wrong")"#,
        "cargo-kani",
        KANI_STUB,
    );
    repo.write_file("../home/.kani/kani-0.60.0/set-up", "");
    let run = repo
        .run_with_report("gate holds none cover wrong")
        .assert_verdicts("holds=passed none=failed cover=failed wrong=failed")
        .assert_reason("none", "0 proofs")
        .assert_reason("cover", "cover unmet");
    assert_eq!(get_executed_count(&run, "holds"), Some(2));
    assert_eq!(
        get_findings(&run, "wrong"),
        [(
            "harness p::wrong was refuted".to_owned(),
            "cargo kani --exact --harness p::wrong".to_owned()
        )]
    );
}

#[test]
fn kani_is_not_started_before_its_own_version_is_set_up() {
    let repo = create_package_with_stub(r#""kani": (run: "cargo kani")"#, "cargo-kani", KANI_STUB);
    repo.run_with_report("gate kani")
        .assert_verdicts("kani=error")
        .assert_reason("kani", "cargo kani setup");
    repo.write_file("../home/.kani/kani-0.60.0/set-up", "");
    repo.write_file(
        "../cargo-home/.crates.toml",
        "[v1]\n\"kani-verifier 0.61.0 (registry+x)\" = [\"cargo-kani\"]\n",
    );
    repo.run_with_report("gate kani").assert_verdicts("kani=error");
    assert!(!repo.exists("calls"));
    repo.write_file("../home/.kani/kani-0.61.0/set-up", "")
        .run_with_report("gate kani")
        .assert_exit_code(0);
}

#[test]
fn a_missing_tool_is_an_error_with_its_install_command() {
    let mut repo = create_package(r#""test": (run: "cargo nextest run")"#, "");
    let (bin, home) = (repo.get_sibling_path("bin"), repo.get_sibling_path("home"));
    repo.write_script("../bin/cargo", "exit 0");
    repo.set_env("PATH", bin).set_env("CARGO_HOME", home);
    repo.run_with_report("gate test")
        .assert_verdicts("test=error")
        .assert_reason("test", "cargo install --locked cargo-nextest");
}

#[test]
fn mutant_outcomes_count_only_if_this_run_wrote_them() {
    let outcomes = r#"{"caught": 5, "missed": 0, "timeout": 0, "unviable": 0, "outcomes": []}"#;
    let repo = create_package_with_stub(
        r#""writes": (run: "cargo mutants -o out"), "silent": (run: "cargo mutants -o out -f nothing")"#,
        "cargo-mutants",
        &format!(
            "[[ $* == *nothing ]] || {{ mkdir -p out/mutants.out; echo '{outcomes}' > out/mutants.out/outcomes.json; }}"
        ),
    );
    assert_eq!(
        get_executed_count(&repo.run_with_report("gate writes").assert_exit_code(0), "writes"),
        Some(5)
    );
    repo.run_with_report("gate silent")
        .assert_exit_code(1)
        .assert_reason("silent", "checked nothing");
}

#[test]
fn a_new_unreported_fuzzer_timeout_artifact_fails_the_gate_and_an_old_one_does_not() {
    let repo = create_package_with_stub(
        r#""hangs": (run: "cargo fuzz run parse -- -hang"), "fine": (run: "cargo fuzz run parse")"#,
        "cargo-fuzz",
        "[[ $* != *-hang ]] || { mkdir -p fuzz/artifacts/parse; echo x > fuzz/artifacts/parse/timeout-1; }\necho 'Done 50 runs in 1 second(s)'",
    );
    let run = repo.run_with_report("gate hangs").assert_exit_code(1);
    assert_eq!(
        get_findings(&run, "hangs")[0].1,
        "cargo fuzz run parse fuzz/artifacts/parse/timeout-1"
    );
    repo.run_with_report("gate fine").assert_exit_code(0);
}
