//! The pre-push hook's handling of each kind of push, with real git and a bare remote.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::barrier::{Barrier, PAUSE_SCRIPT};
use super::{
    add_remote_and_hook, create_hook_repo, drain_runs, run_git_push, run_shell,
    write_preserving_mtime,
};
use crate::support::Repo;

fn list_remote_refs(repo: &Repo) -> String {
    repo.run_git(&["ls-remote", "origin"])
}

#[test]
fn a_failing_commit_is_rejected_although_the_fix_is_in_the_working_tree() {
    let repo = add_remote_and_hook(create_hook_repo(r#"inputs: ["state"]"#));
    repo.write_file("state", "bad\n")
        .commit_all()
        .write_file("state", "good\n")
        .run_cli("ci")
        .assert_exit_code(0);
    run_git_push(&repo, "main").assert_exit_code(1).assert_contains("refused");
    assert_eq!(drain_runs(&repo), ["good", "bad"]);
    assert_eq!(list_remote_refs(&repo), "");
}

#[test]
fn a_passing_commit_is_accepted_and_a_failing_working_tree_is_not_modified() {
    let repo = add_remote_and_hook(create_hook_repo(""));
    repo.write_file("state", "bad\n").write_file("gates.ron", "(((").write_file("untracked", "");
    let snapshot_tree = || {
        run_shell(&repo, "git status --porcelain; git stash list; ls -l state; cat state").stdout
    };
    let before = snapshot_tree();
    run_git_push(&repo, "main").assert_exit_code(0);
    assert_eq!((drain_runs(&repo), snapshot_tree()), (vec!["good".to_owned()], before));
}

#[test]
fn an_uncommitted_fix_that_git_status_does_not_show_is_ignored() {
    for hide_script in [
        "git update-index --assume-unchanged state",
        "git update-index --skip-worktree state",
        "git config core.trustctime false; git config core.checkStat minimal",
    ] {
        let repo = add_remote_and_hook(create_hook_repo(""));
        run_shell(repo.write_file("state", "fail\n"), "touch -t 200001010000 state");
        run_shell(repo.commit_all(), hide_script);
        write_preserving_mtime(&repo, "state", "good\n");
        assert_eq!(repo.run_git(&["status", "--porcelain"]), "");
        run_git_push(&repo, "main").assert_exit_code(1);
        assert_eq!(drain_runs(&repo), ["fail"]);
    }
}

#[test]
fn a_commit_hidden_by_git_replace_is_checked_as_it_is_pushed() {
    let repo = add_remote_and_hook(create_hook_repo(""));
    repo.write_file("state", "bad\n").commit_all();
    run_shell(&repo, "git replace HEAD HEAD~; git reset -q --hard");
    assert_eq!(repo.read_file("state"), "good\n");
    run_git_push(&repo, "main").assert_exit_code(1);
    assert_eq!(drain_runs(&repo), ["bad"]);
}

#[test]
fn a_branch_that_is_not_checked_out_is_checked_with_its_own_files() {
    let repo = add_remote_and_hook(create_hook_repo(""));
    run_shell(
        &repo,
        "git switch -qc side; echo bad > state; git commit -qam x; git switch -q main",
    );
    run_git_push(&repo, "side").assert_exit_code(1).assert_contains("(side)");
    run_git_push(&repo, "HEAD:refs/heads/x").assert_exit_code(0).assert_contains("(x) in place");
    assert_eq!(drain_runs(&repo), ["bad", "good"]);
}

#[test]
fn several_refs_and_an_annotated_tag_check_each_distinct_tree_once() {
    let repo = add_remote_and_hook(create_hook_repo(""));
    run_shell(
        &repo,
        "git branch first; git tag -am v1 v1; git commit -q --allow-empty -m same; git branch same",
    );
    repo.write_file("state", "good too\n").commit_all();
    run_git_push(&repo, "first v1 same main").assert_exit_code(0);
    let mut checked = drain_runs(&repo);
    checked.sort();
    assert_eq!(checked, ["good", "good too"]);
}

#[test]
fn one_failing_ref_rejects_the_whole_push() {
    let repo = add_remote_and_hook(create_hook_repo(""));
    repo.write_file("state", "bad\n").commit_all().run_git(&["tag", "-am", "v1", "v1"]);
    run_git_push(repo.write_file("state", "good\n").commit_all(), "v1 main")
        .assert_exit_code(1)
        .assert_contains("(v1) did not pass");
    assert_eq!(list_remote_refs(&repo), "");
}

#[test]
fn a_deletion_an_up_to_date_ref_and_a_blob_tag_run_no_gate_and_print_why() {
    let repo = add_remote_and_hook(create_hook_repo(""));
    run_git_push(&repo, "--no-verify main main:old").assert_exit_code(0);
    run_git_push(&repo, ":old").assert_exit_code(0).assert_contains("refs/heads/old is deleted");
    run_git_push(&repo, "main").assert_exit_code(0).assert_contains("nothing new");
    repo.run_git(&["tag", "key", "HEAD:state"]);
    run_git_push(&repo, "key").assert_exit_code(0).assert_contains("is not a commit");
    assert_eq!(drain_runs(&repo), [""; 0]);
}

#[test]
fn a_force_push_over_a_tip_that_was_never_fetched_is_checked() {
    let repo = add_remote_and_hook(create_hook_repo(""));
    run_git_push(&repo, "main").assert_exit_code(0);
    run_shell(
        &repo,
        "git clone -q ../remote.git ../other; cd ../other; git commit -q --allow-empty -m theirs; git push -q",
    );
    run_git_push(repo.write_file("state", "bad\n").commit_all(), "--force main")
        .assert_exit_code(1);
    run_git_push(repo.write_file("state", "good again\n").commit_all(), "--force main")
        .assert_exit_code(0);
    assert_eq!(drain_runs(&repo), ["good", "bad", "good again"]);
}

#[test]
fn sha256_ids_work_in_place_and_in_a_scratch_checkout() {
    let repo = create_hook_repo("");
    repo.run_git(&["init", "-q", "--object-format=sha256"]);
    let repo = add_remote_and_hook(repo);
    run_git_push(&repo, "main main:old").assert_exit_code(0).assert_contains("in place");
    run_git_push(
        repo.write_file("state", "bad\n").commit_all().write_file("state", "good\n"),
        "main :old",
    )
    .assert_exit_code(1);
    assert_eq!(drain_runs(&repo), ["good", "bad"]);
}

#[test]
fn a_commit_that_never_had_gates_ron_passes_but_one_that_removed_it_fails() {
    let repo = add_remote_and_hook(create_hook_repo(""));
    run_shell(&repo, "git branch pages $(git commit-tree -m pages $(git mktree < /dev/null))");
    run_git_push(&repo, "pages").assert_exit_code(0).assert_contains("never had a gates.ron");
    run_shell(&repo, "git rm -q gates.ron; git commit -qm x");
    run_git_push(&repo, "main").assert_exit_code(1).assert_contains("gates.ron was removed");
    repo.write_file("gates.ron", r#"(gates: { "g": (run: "true") })"#).commit_all();
    run_git_push(&repo, "main").assert_exit_code(1).assert_contains("no suite `pre-push`");
    run_git_push(repo.write_file("gates.ron", "(gates: {").commit_all(), "main")
        .assert_exit_code(1)
        .assert_contains("gates.ron:1");
}

#[test]
fn an_uncommitted_gates_ron_rejects_the_push() {
    let repo = create_hook_repo("");
    repo.run_git(&["init", "-q"]);
    repo.write_file(".git/info/exclude", "gates.ron\n");
    run_git_push(&add_remote_and_hook(repo), "main")
        .assert_exit_code(1)
        .assert_contains("gates.ron is not committed");
}

#[test]
fn a_push_after_a_run_reuses_the_cache_with_a_clean_or_dirty_tree() {
    let repo = add_remote_and_hook(create_hook_repo(r#"inputs: ["state"]"#));
    repo.run_cli("ci").assert_exit_code(0);
    run_git_push(&repo, "main")
        .assert_exit_code(0)
        .assert_contains("in place")
        .assert_contains("1 cached");
    repo.write_file("state", "good too\n")
        .commit_all()
        .write_file("notes", "untracked")
        .run_cli("ci")
        .assert_exit_code(0);
    run_git_push(&repo, "main")
        .assert_exit_code(0)
        .assert_contains("scratch checkout")
        .assert_contains("1 cached");
    assert_eq!(drain_runs(&repo), ["good", "good too"]);
}

/// Creates a repository with a remote and the hook, whose only gate runs `script`. `$PARENT` is the
/// parent directory of the root, even when the gate runs in a scratch checkout.
fn create_script_repo(script: &str) -> Repo {
    let gates_ron = format!(
        r##"(suites: {{ "pre-push": ["g"] }}, gates: {{ "g": (script: r#"{script}"#) }})"##
    );
    let mut repo = Repo::new(&gates_ron);
    let parent = repo.get_sibling_path("");
    repo.set_env("PARENT", parent).write_file("state", "bad\n");
    add_remote_and_hook(repo)
}

#[test]
fn a_push_from_a_linked_worktree_passes_no_git_variables_to_gates() {
    let mut repo =
        create_script_repo(r#"env > "$PARENT/gate-env"; cd "$GATEWORK_TMP"; git init -q --bare"#);
    let path = run_shell(&repo, "echo PATH=$PATH").stdout;
    repo.run_git(&["worktree", "add", "-q", "../linked"]);
    repo.root = repo.get_sibling_path("linked");
    for location in ["in place", "scratch checkout"] {
        repo.run_command(repo.build_command("git").args(["-c", "a.b=c", "push", "origin", "HEAD"]))
            .assert_exit_code(0)
            .assert_contains(location);
        let gate_env = repo.read_file("../gate-env");
        let git_variables: Vec<_> =
            gate_env.lines().filter(|line| line.starts_with("GIT_")).collect();
        assert_eq!(git_variables, ["GIT_CONFIG_NOSYSTEM=1"]);
        assert!(gate_env.contains(&path), "{gate_env}");
        assert_eq!(repo.run_git(&["config", "core.bare"]), "false");
        repo.commit_all().write_file("untracked", "");
    }
}

#[test]
fn an_in_place_check_is_discarded_if_the_tree_changes_meanwhile() {
    let pause = PAUSE_SCRIPT.replace("..", "\"$PARENT\"");
    let repo = create_script_repo(&format!("{pause}; grep -q good state"));
    let barrier = Barrier::new(&repo);
    let push_process =
        repo.spawn_command(repo.build_command("git").args(["push", "origin", "main"]));
    repo.wait_for_line("../started");
    repo.write_file("state", "good\n");
    barrier.release(2);
    push_process
        .wait()
        .assert_exit_code(1)
        .assert_contains("state changed during that check")
        .assert_contains("scratch checkout");
}

#[test]
fn an_interrupted_check_rejects_the_push() {
    let repo = create_script_repo(
        r#"trap 'exit 0' TERM; echo $PPID > "$PARENT/runner"; sleep 600 & wait"#,
    );
    let push_process =
        repo.spawn_command(repo.build_command("git").args(["push", "origin", "main"]));
    kill(Pid::from_raw(repo.wait_for_line("../runner").parse().unwrap()), Signal::SIGINT).unwrap();
    push_process.wait().assert_exit_code(1);
    assert_eq!(list_remote_refs(&repo), "");
}

#[test]
fn only_an_identical_retry_of_a_long_push_skips_the_check() {
    let mut repo = add_remote_and_hook(create_hook_repo(""));
    repo.write_script("../remote.git/hooks/pre-receive", "exit 1");
    run_git_push(&repo, "main").assert_exit_code(1).assert_not_contains("push again");
    repo.run_git(&["config", "gatework.longPushSeconds", "0"]);
    run_git_push(&repo, "main").assert_exit_code(1).assert_contains("push again");
    assert_eq!(drain_runs(&repo).len(), 2);
    run_git_push(&repo, "main").assert_exit_code(1).assert_contains("this very push passed");
    assert_eq!(drain_runs(&repo).len(), 0);
    run_git_push(&repo, "main:other").assert_exit_code(1);
    run_git_push(repo.set_env("SETTING", "1"), "main").assert_exit_code(1);
    run_shell(&repo, "touch -t 200001010000 target/gatework/pushes/*");
    run_git_push(&repo, "main").assert_exit_code(1);
    assert_eq!(drain_runs(&repo).len(), 3);
}

#[test]
fn the_retry_of_a_long_push_depends_on_the_presence_of_session_variables_and_not_on_noise() {
    let mut repo = add_remote_and_hook(create_hook_repo(""));
    repo.write_script("../remote.git/hooks/pre-receive", "exit 1");
    repo.run_git(&["config", "gatework.longPushSeconds", "0"]);
    for (name, value, expected_run_count) in [
        ("GATEWORK_IGNORE_ENV", "AGENT_*", 1),
        ("AGENT_ID", "1", 0),
        ("LS_COLORS", "di=34", 0),
        ("DISPLAY", ":0", 1),
        ("DISPLAY", ":1", 0),
    ] {
        run_git_push(repo.set_env(name, value), "main").assert_exit_code(1);
        assert_eq!(drain_runs(&repo).len(), expected_run_count, "{name}={value}");
    }
}

#[test]
fn a_long_push_that_failed_is_checked_again() {
    let repo = add_remote_and_hook(create_hook_repo(""));
    repo.write_file("state", "bad\n").commit_all().run_git(&[
        "config",
        "gatework.longPushSeconds",
        "0",
    ]);
    (0..2).for_each(|_| drop(run_git_push(&repo, "main").assert_exit_code(1)));
    assert_eq!(drain_runs(&repo), ["bad", "bad"]);
}
