//! Gates, the cache, remote execution and the pre-push hook in unusual kinds of checkout.

use std::fs;
use std::path::Path;

use crate::support::{Repo, RunResult};

const GATES_RON: &str = r#"(
    suites: { "pre-push": ["g"] },
    hosts: { "server": Via(["env"]) },
    gates: { "g": (script: "grep -r good data", inputs: ["data/**"]) },
)"#;

/// Creates a repository whose gate passes while its only input, `data_path`, contains `good`.
fn create_repo(data_path: impl AsRef<Path>) -> Repo {
    let repo = Repo::new(GATES_RON);
    repo.write_file(data_path, "good");
    repo
}

/// Asserts that the gate passes, is cached, and fails after an edit, locally and on a host.
#[track_caller]
fn assert_caching_works_locally_and_remotely(repo: &Repo, data_path: impl AsRef<Path>) {
    for args in ["gate g", "gate g --on server"] {
        repo.run_with_report(args).assert_exit_code(0).assert_verdicts("g=passed");
        repo.run_with_report(args).assert_exit_code(0).assert_verdicts("g=cached");
        repo.write_file(&data_path, "fail")
            .run_with_report(args)
            .assert_exit_code(1)
            .assert_verdicts("g=failed");
        repo.write_file(&data_path, "good");
    }
}

fn push_commit(repo: &Repo, commit: &str) -> RunResult {
    let refspec = format!("{commit}:refs/heads/pushed");
    repo.run_command(repo.build_command("git").args(["push", "origin", &refspec]))
}

fn add_remote(repo: &Repo) {
    let remote = repo.get_sibling_path("remote.git");
    repo.run_git(&["init", "-q", "--bare", remote.to_str().unwrap()]);
    repo.run_git(&["remote", "add", "origin", remote.to_str().unwrap()]);
}

/// Asserts that the hook's verdict follows the pushed commit, not the working tree.
#[track_caller]
fn assert_hook_checks_the_commit(repo: &Repo, data_path: impl AsRef<Path>) {
    let commit_content = |content| {
        repo.write_file(&data_path, content).run_git(&["commit", "-qam", "Change"]);
    };
    repo.run_cli("hook install").assert_exit_code(0);
    commit_content("fail");
    push_commit(repo, "HEAD")
        .assert_exit_code(1)
        .assert_contains("in place")
        .assert_contains("refused");
    push_commit(repo.write_file(&data_path, "good"), "HEAD")
        .assert_exit_code(1)
        .assert_not_contains("in place")
        .assert_contains("refused");
    commit_content("good again");
    push_commit(repo.write_file(&data_path, "fail"), "HEAD")
        .assert_exit_code(0)
        .assert_contains("passed");
    commit_content("good once more");
    push_commit(repo, "HEAD")
        .assert_exit_code(0)
        .assert_contains("in place")
        .assert_contains("passed");
}

#[test]
fn paths_may_contain_spaces_and_non_ascii_characters() {
    let data_path = "data/à b/ç d.txt";
    let mut repo = create_repo(data_path);
    for variable in ["TMPDIR", "XDG_CACHE_HOME"] {
        let directory = repo.get_sibling_path(&format!("{variable} à part"));
        fs::create_dir(&directory).unwrap();
        repo.set_env(variable, directory);
    }
    add_remote(repo.commit_all());
    assert_caching_works_locally_and_remotely(&repo, data_path);
    assert_hook_checks_the_commit(&repo, data_path);
}

#[cfg(target_os = "linux")]
#[test]
fn non_utf8_file_names_are_supported_but_a_non_utf8_root_is_rejected() {
    use std::os::unix::ffi::OsStrExt;
    let to_os_str = |bytes| std::ffi::OsStr::from_bytes(bytes);
    let data_path = to_os_str(b"data/\xff dir/\xfe\n.txt");
    let mut repo = create_repo(data_path);
    add_remote(repo.commit_all());
    assert_caching_works_locally_and_remotely(&repo, data_path);
    assert_hook_checks_the_commit(&repo, data_path);

    let non_utf8_root = repo.root.with_file_name(to_os_str(b"\xff"));
    fs::rename(std::mem::replace(&mut repo.root, non_utf8_root), &repo.root).unwrap();
    repo.run_cli("gate g").assert_exit_code(2).assert_contains("must be UTF-8");
    push_commit(repo.commit_all(), "HEAD").assert_exit_code(1).assert_contains("must be UTF-8");
}

#[test]
fn the_root_may_be_a_subdirectory_of_the_git_work_tree() {
    let mut repo = Repo::empty();
    repo.write_file("sub dir/gates.ron", GATES_RON).write_file("sub dir/data/x", "good");
    add_remote(repo.commit_all());
    repo.root.push("sub dir");
    assert_caching_works_locally_and_remotely(&repo, "data/x");
    assert_hook_checks_the_commit(&repo, "data/x");
}

#[test]
fn gates_cache_and_hook_work_in_a_shallow_clone() {
    let mut repo = create_repo("data/x");
    repo.commit_all().commit_all().run_git(&["clone", "-q", "--bare", ".", "../remote.git"]);
    let url = format!("file://{}", repo.get_sibling_path("remote.git").display());
    repo.run_git(&["clone", "-q", "--depth=1", &url, "../shallow"]);
    repo.root = repo.get_sibling_path("shallow");
    assert_eq!(repo.run_git(&["rev-parse", "--is-shallow-repository"]), "true");
    assert_caching_works_locally_and_remotely(&repo, "data/x");
    assert_hook_checks_the_commit(&repo, "data/x");
}

#[test]
fn gates_cache_and_hook_work_in_a_repository_without_commits() {
    let repo = create_repo("data/x");
    repo.run_git(&["init", "-q"]);
    add_remote(&repo);
    assert_caching_works_locally_and_remotely(&repo, "data/x");
    assert!(repo.run_with_report("gate g").assert_exit_code(0).get_report()["commit"].is_null());

    // The pushed commits are on no branch, so HEAD stays unborn.
    repo.run_cli("hook install").assert_exit_code(0);
    for (content, exit_code, expected_text) in [("fail", 1, "refused"), ("good again", 0, "passed")]
    {
        repo.write_file("data/x", content).run_git(&["add", "-A"]);
        let commit = repo.run_git(&["commit-tree", "-m", "Loose", &repo.run_git(&["write-tree"])]);
        push_commit(&repo, &commit).assert_exit_code(exit_code).assert_contains(expected_text);
    }
}

#[test]
fn only_the_hook_needs_a_repository() {
    let repo = create_repo("data/x");
    assert_caching_works_locally_and_remotely(&repo, "data/x");
    repo.run_cli("hook install").assert_exit_code(2).assert_contains("git");
}

#[test]
fn only_the_hook_needs_git_to_be_installed() {
    let mut repo = create_repo("data/x");
    let tools = "bash chmod env find grep head mkdir mktemp mv rm sh touch uname wc";
    let link_script = format!("for tool in {tools}; do ln -s $(command -v $tool) ../bin; done");
    repo.run_command(repo.build_command("sh").args(["-ec", &link_script])).assert_exit_code(0);
    let bin = repo.get_sibling_path("bin");
    repo.set_env("PATH", bin);
    assert_caching_works_locally_and_remotely(&repo, "data/x");
    repo.run_cli("hook install").assert_exit_code(2).assert_contains("git");
}
