//! `docs/examples/service`.

use super::{add_cargo_stub, create_example_repo, drain_calls};
use crate::support::Repo;

fn create_repo() -> Repo {
    let repo = add_cargo_stub(create_example_repo("service"), "service");
    // Wraps the stub cargo so that it fails if two instances overlap.
    std::fs::rename(repo.get_sibling_path("bin/cargo"), repo.get_sibling_path("bin/inner"))
        .unwrap();
    let exclusive_wrapper = r#"[ "$1" = metadata ] && exec inner "$@"
        mkdir "$CALLS.busy" || exit; inner "$@"; status=$?; rmdir "$CALLS.busy"; exit $status"#;
    repo.write_script("../bin/cargo", exclusive_wrapper).write_script("../bin/cargo-nextest", "");
    repo.write_file("schema.json", "{}\n").commit_all();
    repo
}

#[test]
fn twelve_checks_run_one_cargo_at_a_time_and_modify_neither_git_nor_the_lock_file() {
    let repo = create_repo();
    let list_git_files = || {
        repo.run_command(repo.build_command("ls").args(["-lRi", ".git"])).assert_exit_code(0).stdout
    };
    let before = list_git_files();
    repo.run_cli("ci -j 12").assert_exit_code(0).assert_contains("OK: 12 passed");
    assert_eq!(list_git_files(), before);
    repo.write_file("Cargo.lock", "changed")
        .run_with_report("ci")
        .assert_exit_code(1)
        .assert_reason("lock-file", "exit code 1");
}

#[test]
fn each_shard_passes_the_selection_and_its_index_to_mutate_run() {
    let repo = create_repo();
    for (selection, expected_selection) in
        [("", "--all"), ("--diff main", "--diff main"), ("--all --broad", "--all --broad")]
    {
        repo.run_with_report(&format!("catalogue --shard 3/4 -- {selection}")).assert_exit_code(0);
        let other_flags = "--shard 3/4 --accept CAUGHT,HUB --report target/mutations.json";
        assert_eq!(
            drain_calls(&repo),
            format!("cargo xtask mutate run {expected_selection} {other_flags}\n")
        );
    }
}
