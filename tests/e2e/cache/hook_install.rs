//! `hook install`, `uninstall` and `status`.

use super::{add_remote_and_hook, create_hook_repo, drain_runs, run_git_push, run_shell};
use crate::support::Repo;

const HOOK_PATH: &str = ".git/hooks/pre-push";

#[test]
fn the_hook_is_installed_reported_and_removed() {
    let repo = add_remote_and_hook(create_hook_repo(""));
    repo.run_cli("hook install")
        .assert_exit_code(0)
        .assert_not_contains("and then the previous hook");
    repo.run_cli("hook status").assert_exit_code(0).assert_contains("The hook is installed");
    run_shell(&repo, &format!("chmod -x {HOOK_PATH}"));
    repo.run_cli("hook status").assert_contains("not executable");
    repo.run_cli("hook uninstall").assert_exit_code(0);
    assert!(!repo.exists(HOOK_PATH));
    repo.run_cli("hook status").assert_exit_code(0).assert_contains("not installed");
    repo.run_cli("hook uninstall").assert_exit_code(0).assert_contains("nothing was changed");
}

#[test]
fn usage_errors_name_their_cause() {
    create_hook_repo("")
        .run_cli("hook install")
        .assert_exit_code(2)
        .assert_contains("not in a git repository");
    let repo = Repo::with_gates(r#""g": (run: "true")"#);
    repo.commit_all()
        .run_cli("hook install")
        .assert_exit_code(2)
        .assert_contains("no suite `pre-push`");
    assert!(!repo.exists(HOOK_PATH));
    repo.run_cli("hook instal").assert_exit_code(2).assert_contains("'install'");
}

#[test]
fn an_existing_hook_is_chained_with_the_same_arguments_and_stdin_and_is_restored() {
    let repo = create_hook_repo("");
    repo.commit_all().write_script(
        HOOK_PATH,
        r#"{ printf '%s|' "$@" "$GIT_PREFIX"; cat; } > ../previous-hook; test ! -e ../reject"#,
    );
    let previous_hook = repo.read_file(HOOK_PATH);
    repo.run_cli("hook uninstall").assert_contains("nothing was changed");
    let repo = add_remote_and_hook(repo);
    repo.run_cli("hook install").assert_exit_code(0).assert_contains("and then the previous hook");
    run_git_push(repo.write_file("../reject", ""), "main").assert_exit_code(1);
    run_shell(&repo, "rm ../reject ../previous-hook");
    run_git_push(&repo, "main").assert_exit_code(0);
    let (remote, commit_id) =
        (repo.get_sibling_path("remote.git"), repo.run_git(&["rev-parse", "HEAD"]));
    let line = format!("refs/heads/main {commit_id} refs/heads/main {}\n", "0".repeat(40));
    assert_eq!(repo.read_file("../previous-hook"), format!("origin|{}||{line}", remote.display()));
    assert_eq!(drain_runs(&repo), ["good", "good"]);
    run_git_push(&repo, "main").assert_exit_code(0);
    assert!(repo.read_file("../previous-hook").ends_with("||"));
    repo.run_cli("hook uninstall").assert_exit_code(0);
    assert_eq!(repo.read_file(HOOK_PATH), previous_hook);
}

#[test]
fn an_existing_hook_that_dispatches_on_its_file_name_still_works() {
    let repo = create_hook_repo("");
    repo.commit_all().write_script(HOOK_PATH, r#". "$(dirname "$0")/for-$(basename "$0")""#);
    repo.write_file(".git/hooks/for-pre-push", r#"echo "$1" > ../previous-hook"#);
    let repo = add_remote_and_hook(repo);
    run_git_push(&repo, "main").assert_exit_code(0);
    assert_eq!(repo.read_file("../previous-hook"), "origin\n");
}

#[test]
fn a_second_existing_hook_never_overwrites_the_backup_of_the_first() {
    let repo = create_hook_repo("");
    repo.commit_all()
        .write_script(HOOK_PATH, "echo first")
        .run_cli("hook install")
        .assert_exit_code(0);
    repo.write_script(HOOK_PATH, "echo second")
        .run_cli("hook install")
        .assert_exit_code(2)
        .assert_contains("two other hooks");
    assert!(repo.read_file(format!("{HOOK_PATH}.before-gatework")).contains("first"));
}

#[test]
fn the_hook_is_installed_in_core_hooks_path() {
    let repo = create_hook_repo("");
    repo.write_file("state", "bad\n").commit_all().run_git(&[
        "config",
        "core.hooksPath",
        "my hooks",
    ]);
    let repo = add_remote_and_hook(repo);
    assert!(repo.exists("my hooks/pre-push") && !repo.exists(HOOK_PATH));
    run_git_push(&repo, "main").assert_exit_code(1).assert_contains("refused");
}

#[test]
fn nothing_is_written_to_a_hooks_directory_outside_the_repository() {
    let repo = create_hook_repo("");
    repo.commit_all().run_git(&["config", "--global", "core.hooksPath", "~/hooks"]);
    repo.run_cli("hook install").assert_exit_code(2).assert_contains("outside this repository");
    assert!(!repo.exists("../home/hooks"));
}

#[test]
fn a_root_below_the_top_level_is_checked_in_place_and_in_a_scratch_checkout() {
    let repo = create_hook_repo(r#"inputs: ["state"]"#);
    run_shell(&repo, r#"mkdir "it's here"; mv gates.ron state "it's here""#);
    repo.commit_all().run_git(&["init", "-q", "--bare", "../remote.git"]);
    repo.run_git(&["remote", "add", "origin", "../remote.git"]);
    repo.run_command(
        repo.build_cli_command("hook install").current_dir(repo.get_path("it's here")),
    )
    .assert_exit_code(0);
    run_git_push(&repo, "main").assert_exit_code(0).assert_contains("in place");
    repo.write_file("it's here/state", "bad\n").commit_all().write_file("beside", "");
    run_git_push(&repo, "main").assert_exit_code(1).assert_contains("scratch checkout");
    assert_eq!(drain_runs(&repo), ["good", "bad"]);
}

#[test]
fn a_hook_that_was_installed_through_xtask_calls_cargo_xtask() {
    let repo = create_hook_repo("");
    std::os::unix::fs::symlink(crate::support::GATEWORK, repo.get_path("../bin/xtask")).unwrap();
    repo.commit_all()
        .run_command(repo.build_command(repo.get_path("../bin/xtask")).args(["hook", "install"]))
        .assert_exit_code(0);
    assert!(repo.read_file(HOOK_PATH).contains("exec cargo xtask hook run"));
    repo.run_cli("hook status").assert_contains("for another root or program");
}
