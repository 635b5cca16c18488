//! `--watch`. Each gate appends its name to `../runs` when it starts.

use nix::sys::signal::Signal;

use super::barrier::{Barrier, PAUSE_SCRIPT};
use super::run_shell;
use crate::support::{Repo, RunningProcess, is_alive, wait_until};

const IDLE_MESSAGE: &str = "Watching for edits";

fn format_gate(name: &str, script: &str, fields: &str) -> String {
    format!(r#""{name}": (script: "echo {name} >> ../runs; {script}", {fields}),"#)
}

fn create_watch_repo(gates: &[String]) -> Repo {
    let repo = Repo::with_gates(&gates.concat());
    repo.write_file("a/x", "")
        .write_file("b/x", "")
        .write_file(".gitignore", "ignored*\n")
        .write_file("../runs", "")
        .commit_all();
    repo
}

fn spawn_watcher(repo: &Repo, args: &str) -> RunningProcess {
    repo.spawn_command(&mut repo.build_cli_command(&format!("gate {args} --watch -j 2")))
}

/// Waits until `watcher` has become idle `idle_count` times, and returns the sorted names of the
/// gates that ran since the last call.
#[track_caller]
fn wait_for_idle(repo: &Repo, watcher: &RunningProcess, idle_count: usize) -> String {
    wait_until(IDLE_MESSAGE, || watcher.get_output().matches(IDLE_MESSAGE).count() >= idle_count);
    let mut names = super::drain_runs(repo);
    names.sort();
    names.join(" ")
}

fn assert_only_affected_gates_rerun(repo: &Repo, watcher: RunningProcess) {
    assert_eq!(wait_for_idle(repo, &watcher, 1), "a b");
    repo.write_file("unrelated", "").write_file("a/ignored.log", "");
    run_shell(repo, "mkdir ../new; echo 1 > ../new/y; mv ../new a");
    assert_eq!(wait_for_idle(repo, &watcher, 2), "a");
    run_shell(repo, "rm a/new/y");
    assert_eq!(wait_for_idle(repo, &watcher, 3), "");
    run_shell(repo, "echo 1 > ../temp; mv ../temp ignored.env");
    assert_eq!(wait_for_idle(repo, &watcher, 4), "b");
    watcher.send_signal(Signal::SIGINT);
    watcher
        .wait()
        .assert_exit_code(130)
        .assert_contains("a/new/y changed: running again")
        .assert_not_contains("unrelated");
}

fn create_two_gate_repo() -> Repo {
    create_watch_repo(&[
        format_gate("a", "", r#"inputs: ["a/**"]"#),
        format_gate("b", "", r#"inputs: ["b/**", "ignored.env"]"#),
    ])
}

#[test]
fn an_edit_reruns_only_the_gates_that_it_affects() {
    let repo = create_two_gate_repo();
    assert_only_affected_gates_rerun(&repo, spawn_watcher(&repo, "a b"));
}

/// macOS always uses this polling fallback. The inotify limit applies only in the test's own user
/// namespace.
#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs user namespaces"]
fn real_polling_reruns_only_affected_gates_when_inotify_is_unavailable() {
    let repo = create_two_gate_repo();
    let script = r#"echo 0 > /proc/sys/user/max_inotify_instances && exec "$0" gate a b --watch"#;
    let mut command = repo.build_command("unshare");
    command.args(["--map-root-user", "sh", "-c", script, crate::support::GATEWORK]);
    assert_only_affected_gates_rerun(&repo, repo.spawn_command(&mut command));
}

#[test]
fn an_edit_cancels_the_gate_that_it_makes_stale_and_lets_the_other_finish() {
    let repo = create_watch_repo(&[
        format_gate("a", "echo $$ > ../pid; test -s a/x || sleep 600", r#"inputs: ["a/**"]"#),
        format_gate("b", PAUSE_SCRIPT, r#"inputs: ["b/**"]"#),
    ]);
    let barrier = Barrier::new(&repo);
    let watcher = spawn_watcher(&repo, "a b");
    let (pid, _) = (repo.wait_for_line("../pid"), repo.wait_for_line("../started"));
    repo.write_file("a/x", "edit");
    wait_until("the stale gate to exit", || !is_alive(&pid));
    barrier.release(2);
    assert_eq!(wait_for_idle(&repo, &watcher, 1), "a a b");
    assert!(watcher.get_output().contains("1 cancelled"), "{}", watcher.get_output());
}

#[test]
#[cfg(target_os = "linux")]
fn a_traced_gate_reruns_for_the_files_that_it_reads_even_if_git_ignores_them() {
    let repo = create_watch_repo(&[
        format_gate("a", "cat ignored.env", "cache: true"),
        format_gate("b", "ls b", "cache: true"),
    ]);
    repo.write_file("ignored.env", "1").write_file("ignored.unread", "1");
    let watcher = spawn_watcher(&repo, "a b");
    assert_eq!(wait_for_idle(&repo, &watcher, 1), "a b");
    repo.write_file("ignored.unread", "2").write_file("a/x", "unread");
    run_shell(&repo, "echo 2 > ../temp; mv ../temp ignored.env");
    assert_eq!(wait_for_idle(&repo, &watcher, 2), "a");
    repo.write_file("b/ignored.new", "");
    assert_eq!(wait_for_idle(&repo, &watcher, 3), "b");
    watcher.send_signal(Signal::SIGINT);
    watcher
        .wait()
        .assert_contains("ignored.env changed: running again")
        .assert_not_contains("ignored.unread")
        .assert_not_contains("a/x");
}

#[test]
#[cfg(target_os = "linux")]
fn a_traced_gate_that_failed_reruns_when_the_ignored_file_that_it_lacked_appears() {
    let repo = create_watch_repo(&[format_gate("a", "cat ignored/data", "cache: true")]);
    let watcher = spawn_watcher(&repo, "a");
    assert_eq!(wait_for_idle(&repo, &watcher, 1), "a");
    run_shell(&repo, "mkdir ../ignored; touch ../ignored/data; mv ../ignored .");
    assert_eq!(wait_for_idle(&repo, &watcher, 2), "a");
    assert!(watcher.get_output().contains("1 passed"), "{}", watcher.get_output());
}

#[test]
fn an_invalid_config_is_reported_and_the_corrected_one_is_loaded() {
    let repo = create_watch_repo(&[format_gate("a", "false", "")]);
    repo.run_cli("gate nothing --watch").assert_exit_code(2);
    let watcher = spawn_watcher(&repo, "a");
    assert_eq!(wait_for_idle(&repo, &watcher, 1), "a");
    let replace_config =
        |text: &str| run_shell(repo.write_file("../temp", text), "mv ../temp gates.ron");
    replace_config("(gates: {");
    assert_eq!(wait_for_idle(&repo, &watcher, 2), "");
    assert!(watcher.get_output().contains("gates.ron:1"));
    replace_config(r#"(gates: { "a": (script: "echo new >> ../runs") })"#);
    assert_eq!(wait_for_idle(&repo, &watcher, 3), "new");
}

#[test]
fn outputs_and_reports_in_the_tree_trigger_no_run() {
    let repo =
        create_watch_repo(&[format_gate("a", "echo $RANDOM > made", r#"outputs: ["made"]"#)]);
    let watcher = spawn_watcher(&repo, "a --report report.json");
    assert_eq!(wait_for_idle(&repo, &watcher, 1), "a");
    run_shell(&repo, "rm b/x");
    assert_eq!(wait_for_idle(&repo, &watcher, 2), "a");
}

#[test]
fn a_gate_that_always_writes_to_the_tree_does_not_rerun_indefinitely() {
    let repo = create_watch_repo(&[format_gate("a", "echo $RANDOM > generated", "")]);
    let watcher = spawn_watcher(&repo, "a");
    assert_eq!(wait_for_idle(&repo, &watcher, 1), "a a a a a");
    assert!(watcher.get_output().contains("generated changed during the run yet again"));
    run_shell(&repo, "rm b/x");
    assert_eq!(wait_for_idle(&repo, &watcher, 2), "a");
}
