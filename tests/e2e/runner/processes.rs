//! Signals, timeouts and termination of a gate's process tree.

use std::io::Read;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::format_wait_loop;
use crate::support::{GATEWORK, Repo, is_alive, wait_until};

/// A script that starts one child in its process group, and others that escape its group, session,
/// parent or environment. Each PID goes to the file of that name in `PID_FILES`.
const PROCESS_TREE: &str = r#"
    sleep 600 & echo $! > child
    ($(command -v setsid) sleep 600 >/dev/null 2>&1 & echo $! > detached)
    set -m
    sleep 600 & echo $! > new-group
    (sleep 600 >/dev/null 2>&1 & echo $! > orphan)
    (env -i sleep 600 & echo $! > cleared-env)
    echo $$ > leader
    wait"#;
const PID_FILES: [&str; 6] = ["leader", "child", "detached", "new-group", "orphan", "cleared-env"];

/// Creates a repository whose gate `a` has the extra `fields`, and runs `first_line` and then
/// `PROCESS_TREE`. Gate `b` needs `a`.
fn create_process_tree_repo(fields: &str, first_line: &str) -> Repo {
    let repo = Repo::with_gates(&format!(
        r#""a": (run: "./process-tree", {fields}), "b": (run: "true", needs: ["a"])"#
    ));
    repo.write_script("process-tree", &format!("{first_line}\n{PROCESS_TREE}"));
    repo
}

/// Returns the entries of `PID_FILES` whose process is alive. Only on Linux can gatework find an
/// orphan that cleared its environment.
fn list_live_processes(repo: &Repo) -> Vec<&'static str> {
    let is_tracked = |name: &&str| cfg!(target_os = "linux") || *name != "cleared-env";
    PID_FILES
        .into_iter()
        .filter(is_tracked)
        .filter(|name| is_alive(&repo.read_file(name)))
        .collect()
}

#[test]
fn an_interrupt_terminates_the_process_tree_runs_cleanup_reports_and_exits_130() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        let repo = create_process_tree_repo(
            r#"cleanup: "touch cleaned""#,
            "trap 'touch terminated; exit 0' TERM",
        );
        let run = repo.spawn_with_report("gate b");
        repo.wait_for_line("leader");
        run.send_signal(signal);
        run.wait().assert_exit_code(130).assert_verdicts("a=cancelled b=cancelled");
        assert!(repo.exists("terminated") && repo.exists("cleaned"));
        assert_eq!(list_live_processes(&repo), [""; 0]);
    }
}

#[test]
fn a_second_interrupt_kills_immediately_and_aborts_cleanup() {
    let repo = Repo::with_gates(
        r#""a": (script: "echo > started; sleep 600", cleanup: "trap '' TERM; echo $$ > cleaner; sleep 600", cleanup_timeout: "1h")"#,
    );
    let run = repo.spawn_with_report("gate a");
    repo.wait_for_line("started");
    run.send_signal(Signal::SIGINT);
    let cleanup_pid = repo.wait_for_line("cleaner");
    wait_until("the cleanup to be killed", || {
        // Two signals in quick succession would be deduplicated as one interrupt.
        std::thread::sleep(std::time::Duration::from_millis(100));
        run.send_signal(Signal::SIGINT);
        !is_alive(&cleanup_pid)
    });
    run.wait().assert_exit_code(130);
}

#[test]
fn no_gate_outlives_a_killed_runner() {
    let repo = create_process_tree_repo(r#"cleanup: "echo > cleaned""#, "trap '' TERM");
    let run = repo.spawn_with_report("gate a");
    repo.wait_for_line("leader");
    run.send_signal(Signal::SIGKILL);
    assert_eq!(run.wait().exit_code, None);
    repo.wait_for_line("cleaned");
    assert_eq!(list_live_processes(&repo), [""; 0]);
}

#[cfg(target_os = "linux")]
#[test]
fn no_gate_outlives_a_killed_worker() {
    let repo = create_process_tree_repo("", "echo $PPID > worker");
    let run = repo.spawn_with_report("gate a");
    repo.wait_for_line("leader");
    repo.run_command(repo.build_command("kill").args(["-KILL", repo.read_file("worker").trim()]))
        .assert_exit_code(0);
    run.wait().assert_exit_code(137);
    assert_eq!(list_live_processes(&repo), [""; 0]);
}

#[test]
fn a_timeout_kills_descendants_that_ignore_sigterm_or_left_the_process_group() {
    let repo = create_process_tree_repo(r#"timeout: "3s""#, "trap '' TERM");
    repo.run_with_report("gate b")
        .assert_exit_code(1)
        .assert_verdicts("a=timed-out b=blocked")
        .assert_reason("a", "after 3s");
    assert_eq!(list_live_processes(&repo), [""; 0]);
}

#[test]
fn a_signalled_gate_never_passes() {
    let repo = Repo::with_gates(
        r#""traps": (script: "trap 'exit 0' TERM; sleep 600 & wait", timeout: "300ms"),
           "crashes": (script: "kill -SEGV $$")"#,
    );
    repo.run_with_report("gate traps crashes")
        .assert_exit_code(1)
        .assert_verdicts("traps=timed-out crashes=failed")
        .assert_reason("crashes", "SIGSEGV");
}

#[test]
fn background_children_are_killed_when_the_gate_exits_but_a_daemon_is_not() {
    let repo = Repo::with_gates(
        r#""a": (script: "sleep 600 & echo $! > background; set -m; sleep 600 & echo $! > daemon")"#,
    );
    let run = repo.run_with_report("gate a");
    let daemon_pid = repo.read_file("daemon");
    let daemon_survived = is_alive(&daemon_pid);
    repo.run_command(repo.build_command("kill").arg(daemon_pid.trim()));
    assert!(
        run.assert_exit_code(0).get_gate("a")["notes"][0]
            .as_str()
            .unwrap()
            .contains("left processes")
    );
    wait_until("the background child to exit", || !is_alive(&repo.read_file("background")));
    assert!(daemon_survived);
}

#[test]
fn sighup_is_ignored_under_nohup() {
    let repo = Repo::with_gates(&format!(
        r#""a": (script: "echo > started; {}")"#,
        format_wait_loop("go")
    ));
    let run = repo.spawn_command(repo.build_command("nohup").args([GATEWORK, "gate", "a"]));
    repo.wait_for_line("started");
    run.send_signal(Signal::SIGHUP);
    repo.write_file("go", "");
    run.wait().assert_exit_code(0);
}

#[test]
fn a_gate_has_neither_stdin_nor_a_controlling_terminal() {
    use std::os::unix::process::CommandExt;
    let repo = Repo::with_gates(r#""a": (script: "[ -z \"$(cat)\" ]; ! (exec </dev/tty)")"#);
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut command = repo.build_cli_command("gate a");
    // SAFETY: both calls are safe between fork and exec.
    unsafe {
        command.stdin(terminal.slave).pre_exec(|| {
            nix::unistd::setsid()?;
            nix::errno::Errno::result(nix::libc::ioctl(0, nix::libc::TIOCSCTTY as _, 0))?;
            Ok(())
        });
    }
    repo.run_command(&mut command).assert_exit_code(0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_gate_that_is_signalled_along_with_the_runner_neither_passes_nor_is_cached() {
    // A service manager or an outer run signals the runner and the gate together.
    let repo = Repo::with_gates(
        r#""traps": (script: "trap 'exit 0' TERM; kill -TERM $PPID $$; false", inputs: ["gates.ron"]),
           "dies": (script: "kill -TERM $PPID $$")"#,
    );
    for _ in 0..20 {
        repo.run_with_report("gate traps").assert_exit_code(130).assert_verdicts("traps=cancelled");
    }
    repo.run_with_report("gate dies").assert_exit_code(130).assert_verdicts("dies=cancelled");
}

#[test]
fn a_stalled_or_closed_output_pipe_does_not_keep_a_gate_alive() {
    for (signal, keeps_pipe_open) in
        [(Signal::SIGINT, true), (Signal::SIGKILL, true), (Signal::SIGINT, false)]
    {
        let repo = Repo::with_gates(
            r#""a": (script: "sleep 600 & echo $! > child; head -c 3000000 /dev/zero; echo > written; yes", cleanup: "echo > cleaned")"#,
        );
        let mut command = repo.build_cli_command("gate a -v");
        let (mut reader, writer) = std::io::pipe().unwrap();
        let mut run = command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        drop(command);
        let child_pid = repo.wait_for_line("child");
        while !repo.exists("written") {
            reader.read_exact(&mut [0; 4096]).unwrap();
        }
        let reader = keeps_pipe_open.then_some(reader);
        // Gives the output time to fill every buffer. The assertions hold whether or not it has.
        std::thread::sleep(std::time::Duration::from_millis(300));
        kill(Pid::from_raw(run.id() as i32), signal).unwrap();
        repo.wait_for_line("cleaned");
        assert!(!is_alive(&child_pid));
        drop(reader);
        assert!(!run.wait().unwrap().success());
    }
}

#[cfg(target_os = "linux")]
#[test]
fn large_output_without_a_newline_uses_bounded_memory() {
    let repo = Repo::with_gates(
        r#""a": (script: "head -c 500000000 /dev/zero; grep VmHWM /proc/$PPID/status > peak")"#,
    );
    repo.run_with_report("gate a").assert_exit_code(0);
    let peak_kib: u64 = repo.read_file("peak").split_whitespace().nth(1).unwrap().parse().unwrap();
    assert!(peak_kib < 100 << 10, "{peak_kib} KiB");
}

#[cfg(target_os = "linux")]
#[test]
fn an_unrelated_process_that_reuses_the_pid_of_a_finished_setup_is_not_killed() {
    let repo = Repo::with_gates(
        r#""a": (setup: "echo $$ > id", script: "echo > started; read -r _ < go")"#,
    );
    // In its own PID namespace, the test can choose the next PID.
    let script = r#"mkfifo started go; "$0" gate a & run=$!; read -r _ < started; read -r id < id
        set -m; echo $((id - 1)) > /proc/sys/kernel/ns_last_pid; sleep 600 & [ $! = $id ]
        echo > go; wait $run; grep -E '^State:.[RSD]' /proc/$id/status"#;
    let mut unshare = repo.build_command("unshare");
    repo.run_command(unshare.args(["-rpf", "--mount-proc", "bash", "-ec", script, GATEWORK]))
        .assert_exit_code(0);
}
