//! `docs/examples/vm-manager`.

use super::{add_cargo_stub, create_example_repo, drain_calls, write_recorder};
use crate::support::Repo;

const CI_GATES: &str =
    "fmt clippy test scripts[tests/host/a.sh] bridge-isolation reverse-forward deny";

fn create_repo() -> Repo {
    let mut repo = add_cargo_stub(create_example_repo("vm-manager"), "vmtool");
    for tool in ["ssh", "sshd", "limactl", "rustup", "cargo-deny", "cargo-fuzz", "cargo-mutants"] {
        repo.write_script(&format!("../bin/{tool}"), "");
    }
    ["tests/host/a.sh", "tests/vm.sh"].iter().for_each(|script| write_recorder(&repo, script));
    // An empty `CARGO_HOME` hides the real subcommands, and the marker file makes Kani appear set
    // up.
    let (cargo_home, rustc) =
        (repo.get_sibling_path("home/.cargo"), env!("CARGO").replace("/bin/cargo", "/bin/rustc"));
    repo.set_env("CARGO_HOME", cargo_home).write_file("../home/.kani/kani-0/set-up", "");
    repo.write_script("../bin/rustc", &format!("exec '{rustc}' \"$@\""))
        .write_script("../bin/cargo-kani", "");
    repo.write_file("CHANGELOG.md", "## 1.2.0\n").commit_all().run_git(&["tag", "v1.1.0"]);
    repo
}

/// Formats the expected verdicts: `overrides`, and `passed` for every other gate of `ci`.
fn format_verdicts(overrides: &str) -> String {
    let passed = CI_GATES.split(' ').filter(|gate| !overrides.contains(&format!("{gate}=")));
    passed.map(|gate| format!("{gate}=passed ")).collect::<String>() + overrides
}

#[test]
fn the_destructive_phase_is_opt_in_and_last_and_a_bridge_failure_blocks_the_vm_suite() {
    let mut repo = create_repo();
    let skipped = "build=passed vm=passed vm-destructive=skipped";
    repo.run_with_report("full --require deny")
        .assert_exit_code(0)
        .assert_verdicts(&format_verdicts(skipped));
    let calls = drain_calls(&repo);
    assert!(calls.contains("vm.sh") && !calls.contains("--destructive"), "{calls}");
    repo.set_env("DESTRUCTIVE", "1").run_with_report("full").assert_exit_code(0);
    assert!(drain_calls(&repo).ends_with("vm.sh target/vm/vmtool --destructive\n"));
    let blocked = "bridge-isolation=failed build=passed vm=blocked vm-destructive=blocked";
    repo.set_env("FAIL", "--test bridge")
        .run_with_report("full")
        .assert_exit_code(1)
        .assert_verdicts(&format_verdicts(blocked));
}

#[test]
fn preflight_continues_after_a_failure_and_reports_all_of_them() {
    let repo = create_repo();
    let slow = "kani=passed fuzz[parse]=passed fuzz[decode]=passed mutants=passed";
    let format_preflight_verdicts = |release: &str| format_verdicts(&format!("{release} {slow}"));
    let run = repo
        .run_with_report("preflight")
        .assert_exit_code(0)
        .assert_verdicts(&format_preflight_verdicts("clean-tree=passed versions=passed"));
    assert_eq!(["kani", "mutants"].map(|gate| run.get_gate(gate)["executed"].clone()), [3, 5]);

    repo.run_git(&["tag", "v1.2.0"]);
    repo.commit_all().write_file("untracked", "");
    repo.run_with_report("preflight --no-cache")
        .assert_exit_code(1)
        .assert_verdicts(&format_preflight_verdicts("clean-tree=failed versions=failed"));
}
