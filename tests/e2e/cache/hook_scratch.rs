//! The contents of the hook's scratch checkout. An untracked file forces each push to use it.

use super::{add_remote_and_hook, run_git_push, run_shell, write_package};
use crate::support::Repo;

/// Creates a repository whose `pre-push` suite is the gate `g`. `top_level_fields` is empty or ends
/// with a comma.
fn create_pre_push_repo(top_level_fields: &str, gates: &str) -> Repo {
    let repo = Repo::new(&format!(
        r#"({top_level_fields} suites: {{ "pre-push": ["g"] }}, gates: {{ {gates} }})"#
    ));
    repo.write_file(".gitignore", "ignored*\ntarget\n");
    repo
}

/// Adds a remote, the hook and an untracked file.
fn prepare_dirty_push(repo: Repo) -> Repo {
    let repo = add_remote_and_hook(repo);
    repo.write_file("untracked", "");
    repo
}

fn commit_edits(repo: &Repo) -> &Repo {
    repo.run_git(&["commit", "-qam", "Edit", "--allow-empty"]);
    repo
}

#[test]
fn an_untracked_file_is_absent_from_the_scratch_checkout() {
    let repo = prepare_dirty_push(create_pre_push_repo("", r#""g": (run: "cat untracked")"#));
    repo.run_cli("pre-push").assert_exit_code(0);
    run_git_push(&repo, "main").assert_exit_code(1).assert_contains("No such file");
}

#[test]
fn carried_files_are_copies_and_other_ignored_files_are_absent() {
    let script =
        "test ! -e ignored.txt; grep -q original ignored/data; echo modified > ignored/data";
    let repo = prepare_dirty_push(create_pre_push_repo(
        r#"carry: ["ignored"],"#,
        &format!(r#""g": (script: "{script}")"#),
    ));
    repo.write_file("ignored/data", "original").write_file("ignored.txt", "");
    run_git_push(&repo, "main").assert_exit_code(0);
    run_git_push(commit_edits(&repo), "main").assert_exit_code(0).assert_contains("1 passed");
    assert_eq!(repo.read_file("ignored/data"), "original");
}

#[test]
fn changes_that_a_gate_made_to_the_checkout_are_reverted_before_the_next_push() {
    let repo = create_pre_push_repo(
        "",
        r#""g": (script: "test ! -e stale; test ! -s a; touch stale; echo x > a")"#,
    );
    repo.write_file("a", "");
    let repo = prepare_dirty_push(repo);
    run_git_push(&repo, "main").assert_exit_code(0);
    run_git_push(commit_edits(&repo), "main").assert_exit_code(0).assert_contains("1 passed");
    let find_checkouts = || run_shell(&repo, "find ~/.cache -name gates.ron").stdout;
    assert_ne!(find_checkouts(), "");
    repo.run_cli("cache clear").assert_exit_code(0);
    assert_eq!(find_checkouts(), "");
}

#[test]
fn gates_with_outputs_and_their_dependents_stay_cached() {
    let repo = prepare_dirty_push(create_pre_push_repo(
        "",
        r#""make": (script: "echo $RANDOM > ignored.out", inputs: [".gitignore"], outputs: ["ignored.out"]),
           "g": (needs: ["make"], run: "cat ignored.out", inputs: [".gitignore"])"#,
    ));
    repo.run_cli("pre-push").assert_exit_code(0);
    run_git_push(&repo, "main").assert_exit_code(0).assert_contains("2 cached");
}

#[test]
fn a_path_entry_inside_the_working_tree_resolves_to_the_committed_program() {
    let mut repo = create_pre_push_repo("", r#""g": (run: "lint", inputs: [".gitignore"])"#);
    let path = format!("{}:{}", repo.get_path("tools").display(), std::env::var("PATH").unwrap());
    repo.set_env("PATH", path).write_script("tools/lint", "exit 1");
    let repo = prepare_dirty_push(repo);
    repo.write_script("tools/lint", "exit 0").run_cli("pre-push").assert_exit_code(0);
    run_git_push(&repo, "main").assert_exit_code(1);
    run_git_push(commit_edits(&repo), "main").assert_exit_code(0).assert_contains("1 cached");
}

#[test]
fn a_submodule_is_checked_out_at_the_pinned_commit() {
    let repo =
        create_pre_push_repo("", r#""g": (run: "grep -q good lib/state", inputs: ["lib/**"])"#);
    run_shell(
        &repo,
        "git init -q ../lib; cd ../lib; echo bad > state; git add state; git commit -qm x",
    );
    repo.commit_all().run_git(&[
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "add",
        "-q",
        "../lib",
        "lib",
    ]);
    let repo = add_remote_and_hook(repo);
    run_shell(&repo, "cd lib; echo good > state; git commit -qam x");
    repo.run_cli("pre-push").assert_exit_code(0);
    run_git_push(&repo, "main").assert_exit_code(1).assert_contains("scratch checkout");
    run_git_push(commit_edits(&repo).write_file("untracked", ""), "main")
        .assert_exit_code(0)
        .assert_contains("1 cached");
    run_shell(&repo, "rm untracked");
    run_git_push(commit_edits(&repo), "main")
        .assert_exit_code(0)
        .assert_contains("in place")
        .assert_not_contains("scratch");
}

#[test]
fn a_path_dependency_on_a_sibling_builds_in_its_own_directory_and_shares_the_cache() {
    let mut repo = create_pre_push_repo("", r#""g": (run: "cargo test", inputs: ["package:app"])"#);
    let shared_target = repo.get_sibling_path("shared-target");
    repo.set_env("CARGO_TARGET_DIR", shared_target);
    write_package(&repo, ".", "app", "[dependencies]\nsibling = { path = \"../sibling\" }\n");
    write_package(&repo, "../sibling", "sibling", "");
    let format_test = |n: u8| format!("#[test] fn same() {{ assert_eq!(sibling::N, {n}) }}");
    repo.write_file("../sibling/src/lib.rs", "pub const N: u8 = 1;")
        .write_file("src/lib.rs", format_test(1));
    repo.write_file("../.cargo/config.toml", "[build]\njobs = 2\n")
        .write_file(".gitignore", "target\n");
    run_shell(&repo, "cargo generate-lockfile -q --offline");
    let repo = add_remote_and_hook(repo);
    repo.run_cli("pre-push").assert_exit_code(0);
    // The uncommitted edit is inside the package, so only the committed files can match the cache
    // entry.
    run_git_push(repo.write_file("src/lib.rs", format_test(2)), "main")
        .assert_exit_code(0)
        .assert_contains("scratch checkout")
        .assert_contains("1 cached");
    commit_edits(&repo).write_file("src/lib.rs", format_test(1));
    run_git_push(&repo, "main").assert_exit_code(1).assert_contains("right: 2");
    repo.write_file("../sibling/src/lib.rs", "pub const N: u8 = 2;");
    run_git_push(&repo, "main").assert_exit_code(0).assert_contains("1 passed");
    repo.run_with_report("pre-push").assert_verdicts("g=failed");
}
