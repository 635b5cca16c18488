//! Termination of a run or a connection. In every case the remote processes exit, `cleanup` runs,
//! and no gate passes.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{LONG_RUNNING_GATE, create_remote_repo, have_gate_processes_exited, wait_for_cleanup};
use crate::support::{Repo, wait_until};

fn create_long_running_repo() -> Repo {
    create_remote_repo(
        &format!(
            r#""a": (on: "server", {LONG_RUNNING_GATE}), "b": (on: "server", needs: ["a"], run: "true")"#
        ),
        "",
    )
}

/// Stubs `ssh` with one relay process for each direction of the connection. The server is then not
/// a child of the transport, as on a real host.
fn install_relays(repo: &Repo) {
    repo.write_script(
        "../bin/ssh",
        r#"cd "$PARENT"; mkfifo up down
           exec 3<&0
           cat <&3 > up & echo $! > relay-up
           cat down & echo $! > relay-down
           wait $!"#,
    );
}

/// Starts the server end of the connection, on the FIFOs of `install_relays`.
fn spawn_server(repo: &Repo) -> crate::support::RunningProcess {
    wait_until("the relays", || repo.exists("../down"));
    repo.spawn_command(
        repo.build_command("bash").args(["-c", "exec connect box sh < ../up > ../down"]),
    )
}

fn signal_relays(repo: &Repo, signal: Signal) {
    for relay in ["../relay-up", "../relay-down"] {
        let _ = kill(Pid::from_raw(repo.wait_for_line(relay).parse().unwrap()), signal);
    }
}

#[test]
fn an_interrupt_stops_the_remote_gate_and_waits_for_its_cleanup() {
    let repo = create_long_running_repo();
    let run = repo.spawn_with_report("gate b");
    repo.wait_for_line("../started");
    assert!(!have_gate_processes_exited(&repo));
    run.send_signal(Signal::SIGINT);
    run.wait().assert_exit_code(130).assert_verdicts("a=cancelled b=cancelled");
    assert!(repo.exists("../cleaned") && have_gate_processes_exited(&repo));
}

#[test]
fn a_killed_client_leaves_no_process_on_the_host() {
    let repo = create_long_running_repo();
    let run = repo.spawn_with_report("gate b");
    repo.wait_for_line("../started");
    run.send_signal(Signal::SIGKILL);
    wait_for_cleanup(&repo);
}

#[test]
fn a_timeout_is_enforced_on_the_host() {
    let repo = create_remote_repo(
        r#""a": (on: "server", run: "sleep 600", timeout: "100ms", cleanup: "echo $HOST_NAME > $PARENT/cleaned")"#,
        "",
    );
    repo.run_with_report("gate a").assert_exit_code(1).assert_verdicts("a=timed-out");
    assert_eq!(repo.read_file("../cleaned"), "server\n");
}

#[test]
fn fail_fast_cancels_gates_on_other_hosts() {
    let repo = create_remote_repo(
        &format!(
            r#""a": (on: "server", {LONG_RUNNING_GATE}), "b": (script: "until [ -e ../started ]; do sleep 0.01; done; false")"#
        ),
        "",
    );
    repo.run_with_report("gate a b --fail-fast")
        .assert_exit_code(1)
        .assert_verdicts("a=cancelled b=failed");
    assert!(repo.exists("../cleaned") && have_gate_processes_exited(&repo));
}

#[test]
fn a_dropped_connection_is_an_error_and_the_server_cleans_up() {
    let repo = create_remote_repo(&format!(r#""a": ({LONG_RUNNING_GATE})"#), "");
    install_relays(&repo);
    let (run, server) = (repo.spawn_with_report("gate a --remote box"), spawn_server(&repo));
    repo.wait_for_line("../started");
    signal_relays(&repo, Signal::SIGKILL);
    run.wait()
        .assert_exit_code(1)
        .assert_verdicts("a=error")
        .assert_reason("a", "no result from box: `ssh` ended: exit code 137");
    server.wait();
    assert!(repo.exists("../cleaned") && have_gate_processes_exited(&repo));
}

#[test]
fn a_stalled_connection_times_out_on_both_client_and_server() {
    // The remote gate prints without end, so that the server is blocked in a write too.
    let printing_gate = LONG_RUNNING_GATE.replace("; wait", "; yes");
    let mut repo = create_remote_repo(&format!(r#""a": ({printing_gate})"#), "");
    install_relays(repo.set_env("GATEWORK_HOST_TIMEOUT", "5s"));
    let (run, server) = (repo.spawn_with_report("gate a --remote box"), spawn_server(&repo));
    repo.wait_for_line("../started");
    // Holds the FIFOs open, so that the server sees neither EOF nor EPIPE when the relays are
    // killed.
    let _open_fifos = ["up", "down"].map(|pipe| {
        std::fs::File::options().read(true).write(true).open(repo.get_sibling_path(pipe)).unwrap()
    });
    signal_relays(&repo, Signal::SIGSTOP);
    run.wait()
        .assert_exit_code(1)
        .assert_verdicts("a=error")
        .assert_reason("a", "read timed out after 5s");
    server.wait();
    assert!(repo.exists("../cleaned") && have_gate_processes_exited(&repo));
}

#[test]
fn a_killed_or_terminated_server_is_an_error_that_keeps_the_partial_output() {
    for signal in ["KILL", "TERM"] {
        let script = format!(
            "echo final line; until grep -rqs 'final line$' \\\"$PARENT/the répo/target\\\"; do sleep 0.01; done; kill -{signal} $PPID; sleep 600"
        );
        let repo = create_remote_repo(&format!(r#""a": (on: "server", script: "{script}")"#), "");
        let run = repo.run_with_report("gate a").assert_exit_code(1).assert_verdicts("a=error");
        assert!(super::read_gate_log(&run, "a").starts_with("final line\n"));
    }
}

#[test]
fn an_interrupt_cancels_connecting_to_an_unresponsive_host() {
    let repo = create_long_running_repo();
    repo.write_script("../bin/connect", "echo $$ > ../transport; exec sleep 600");
    let run = repo.spawn_with_report("gate a");
    let transport_pid = repo.wait_for_line("../transport");
    run.send_signal(Signal::SIGINT);
    run.wait().assert_exit_code(130).assert_verdicts("a=cancelled");
    assert!(!crate::support::is_alive(&transport_pid));
}
