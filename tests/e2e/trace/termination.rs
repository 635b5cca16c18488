//! Timeouts, interrupts, killed processes and daemons.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{
    assert_same_verdict, assert_untraced_key, assert_verdict, create_repo, create_repo_from,
    drain_records,
};
use crate::support::{Repo, RunningProcess, is_alive, wait_until};

/// The fields of a gate that passes at once if it is not traced. Otherwise it writes the ids of its
/// tracer, itself, a detached child and the worker to `../pids`, and waits.
const WAITING_GATE: &str = r#"cleanup: "record cleanup", script: "record
    tracer=$(sed -n 's/^TracerPid:.//p' /proc/$$/status); [ $tracer != 0 ] || exit 0
    setsid sleep 600 & echo $tracer $$ $! $PPID > ../pids; wait""#;

/// Starts `WAITING_GATE`, and returns the ids that it has written.
fn start_waiting_gate() -> (Repo, RunningProcess, [String; 4]) {
    let repo = create_repo(WAITING_GATE);
    let run = repo.spawn_with_report("gate g");
    let pids: Vec<_> = repo.wait_for_line("../pids").split(' ').map(str::to_owned).collect();
    (repo, run, pids.try_into().unwrap())
}

fn kill_process(pid: &str) {
    kill(Pid::from_raw(pid.parse().unwrap()), Signal::SIGKILL).unwrap();
}

fn wait_for_exit(pids: &[String]) {
    wait_until("the processes to exit", || !pids.iter().any(|pid| is_alive(pid)));
}

#[test]
fn an_idle_gate_times_out_once() {
    let repo = create_repo("");
    for trap in ["", "trap '' TERM;"] {
        let fields = format!(r#"timeout: "2s", script: "record; {trap} sleep 600""#);
        assert_same_verdict(&repo, &fields, "timed-out");
        assert_eq!(drain_records(&repo), "traced");
    }
}

/// A script that makes intercepted calls for as long as it is traced.
pub(super) const BUSY_WHILE_TRACED: &str =
    "[[ $(</proc/$$/status) == *TracerPid:?0* ]] || while [ -e input ]; do :; done";

#[test]
fn a_timeout_that_tracing_may_have_caused_is_discarded() {
    for step in [
        format!(r#"timeout: "3s", script: "record; {BUSY_WHILE_TRACED}""#),
        format!(r#"run: "record", cleanup_timeout: "3s", cleanup: "{BUSY_WHILE_TRACED}""#),
    ] {
        let repo = create_repo(&step);
        assert_verdict(&repo, "passed").assert_contains("it times out when it is traced");
        assert_eq!(drain_records(&repo), "traced untraced");
        assert_untraced_key(&repo, "it times out when it is traced");
    }
}

#[test]
fn an_interrupt_cancels_the_gate_and_leaves_no_process() {
    let (repo, run, pids) = start_waiting_gate();
    run.send_signal(Signal::SIGINT);
    run.wait().assert_exit_code(130).assert_verdicts("g=cancelled");
    assert!(!pids.iter().any(|pid| is_alive(pid)));
    assert_eq!(drain_records(&repo), "traced cleanup=traced");
    repo.run_cli("plan g").assert_contains("traced").assert_not_contains("not traced");
}

#[test]
fn no_process_outlives_a_killed_reaper() {
    let (repo, run, pids) = start_waiting_gate();
    run.send_signal(Signal::SIGKILL);
    wait_for_exit(&pids);
    assert_eq!(drain_records(&repo), "traced cleanup=traced");
    repo.run_cli("plan g").assert_contains("traced").assert_not_contains("not traced");
}

#[test]
fn no_process_outlives_a_killed_worker() {
    let (_repo, run, pids) = start_waiting_gate();
    kill_process(&pids[3]);
    run.wait().assert_exit_code(137);
    assert!(!pids.iter().any(|pid| is_alive(pid)));
}

#[test]
fn a_killed_gate_fails_and_its_tracer_exits_with_its_daemon() {
    let (repo, run, pids) = start_waiting_gate();
    kill_process(&pids[1]);
    run.wait().assert_verdicts("g=failed").assert_reason("g", "SIGKILL");
    assert_eq!(drain_records(&repo), "traced cleanup=traced");
    if is_alive(&pids[2]) {
        kill_process(&pids[2]);
    }
    wait_for_exit(&pids);
}

#[test]
fn a_killed_tracer_causes_an_untraced_rerun() {
    let (repo, run, pids) = start_waiting_gate();
    kill_process(&pids[0]);
    run.wait().assert_verdicts("g=passed").assert_contains("its tracer was killed");
    assert_eq!(drain_records(&repo), "traced cleanup=traced untraced cleanup=untraced");
    wait_for_exit(&pids);
}

#[test]
fn a_daemon_keeps_opening_files_after_its_gate_and_after_an_interrupted_run() {
    let repo = create_repo_from(
        r#"(gates: {
            "g": (cache: true, script: "set -m; ./daemon >/dev/null 2>&1 &"),
            "other": (cache: true, script: "echo > ../started; sleep 600"),
        })"#,
    );
    // The daemon also ends when the test's directory is removed.
    repo.write_script(
        "daemon",
        "echo $$ $(sed -n 's/^TracerPid:.//p' /proc/$$/status) > ../pids
        while [ -e input ]; do [ ! -e ../request ] || mv ../request ../reply; sleep 0.01; done",
    );
    assert_verdict(&repo, "passed");
    let pids: Vec<_> = repo.wait_for_line("../pids").split(' ').map(str::to_owned).collect();
    assert_ne!(pids[1], "0");
    let assert_reply = |text: &str| {
        repo.write_file("../request", text);
        wait_until("a reply", || repo.try_read_file("../reply").as_deref() == Some(text));
    };
    assert_reply("first");
    let run = repo.spawn_with_report("gate other");
    repo.wait_for_line("../started");
    run.send_signal(Signal::SIGINT);
    run.wait().assert_exit_code(130);
    assert_reply("second");
    std::fs::remove_file(repo.get_path("input")).unwrap();
    wait_for_exit(&pids);
}
