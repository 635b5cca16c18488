//! Gates whose accesses the tracer cannot see, and machines where it cannot run.

use super::{assert_untraced_key, assert_verdict, create_repo, drain_records};
use crate::support::GATEWORK;

/// Asserts that the pass of `command` stands, and is stored under the untraced key.
#[track_caller]
fn assert_incomplete(command: &str, reason: &str) {
    let repo = create_repo(&format!(r#"script: "record; {command}""#));
    assert_verdict(&repo, "passed").assert_contains(&format!("not traced: {reason}"));
    assert_eq!(drain_records(&repo), "traced");
    assert_untraced_key(&repo, reason);
}

#[test]
fn a_file_operation_through_io_uring_makes_the_trace_incomplete() {
    assert_incomplete("helper io-uring", "it uses io_uring");
}

#[test]
fn a_mount_makes_the_trace_incomplete() {
    assert_incomplete("unshare -rm mount --bind input gates.ron", "it ");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_32_bit_call_makes_the_trace_incomplete() {
    // A kernel without that ABI kills the caller.
    let repo = create_repo("");
    if repo.run_command(repo.build_command("helper").arg("foreign-call")).exit_code == Some(0) {
        assert_incomplete("helper foreign-call", "it runs a program for another ABI");
    }
}

#[test]
fn a_failure_with_an_incomplete_trace_is_confirmed_without_tracing() {
    let repo = create_repo(r#"script: "record; helper io-uring; false""#);
    assert_verdict(&repo, "failed");
    assert_verdict(&repo, "failed");
    assert_eq!(drain_records(&repo), "traced untraced untraced");
}

/// Asserts that a gatework which `wrapper` starts runs its gate once, under the untraced key.
#[track_caller]
fn assert_tracer_unavailable(wrapper: &[&str], reason: &str) {
    let repo = create_repo(r#"script: "record; grep good input""#);
    let run_wrapped = |args| {
        let mut command = repo.build_command(wrapper[0]);
        command.args(&wrapper[1..]).arg(GATEWORK).args(shlex::split(args).unwrap());
        repo.run_command(&mut command).assert_exit_code(0)
    };
    run_wrapped("gate g");
    run_wrapped("gate g").assert_contains("cached");
    repo.write_file("unrelated", "");
    run_wrapped("why g").assert_contains("would run").assert_contains(reason);
    assert_eq!(drain_records(&repo).split(' ').count(), 1);
}

#[test]
fn under_another_tracer_gates_use_the_untraced_key() {
    assert_tracer_unavailable(&["helper", "trace-command"], "the kernel refuses ptrace");
}

#[test]
fn with_the_proc_of_another_pid_namespace_gates_use_the_untraced_key() {
    assert_tracer_unavailable(&["unshare", "-rpf"], "/proc belongs to another PID namespace");
}
