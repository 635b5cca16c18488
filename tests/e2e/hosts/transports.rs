//! Connecting to a host and installing the runner there. Lima and Slurm are stubs that record their
//! arguments.

use super::{assert_host_verdicts, create_remote_repo, create_transport_repo};
use crate::support::{GATEWORK, Repo};

const GATE: &str = r#""a": (on: "server", script: "echo $HOST_NAME", expect: (output: "server"))"#;

#[test]
fn a_transport_that_returns_no_result_is_an_error_whatever_its_exit_code() {
    let repo = create_remote_repo(GATE, "");
    for (body, message) in [
        ("exit 0", "`connect` ended: exit code 0"),
        ("echo 'No route to host' >&2; exit 255", "No route to host"),
        (
            "{ echo '[ 1.0] Kernel panic - no init'; seq 5000; } >&2",
            "server: Kernel panic - no init",
        ),
        ("echo '@gatework 0 {'; exec sleep 600", "malformed frame"),
        (r#"printf '@gatework 0 "SendRunner"\r\n'; exec sleep 600"#, "leave out its `-t`"),
    ] {
        repo.write_script("../bin/connect", body)
            .run_with_report("gate a")
            .assert_exit_code(1)
            .assert_verdicts("a=error")
            .assert_contains(message);
    }
    std::fs::remove_file(repo.get_sibling_path("bin/connect")).unwrap();
    repo.run_with_report("gate a")
        .assert_exit_code(1)
        .assert_reason("a", "cannot start on server: `connect` is not on PATH");
}

#[test]
fn a_login_banner_is_ignored_and_the_command_prefix_may_go_through_a_shell() {
    let repo = create_transport_repo(&format!(
        r#"(gates: {{ {GATE} }}, hosts: {{ "server": Via(["login"]) }})"#
    ));
    repo.write_script(
        "../bin/login",
        r#"printf 'Welcome\n\xff no newline'; exec connect server sh -c "$*""#,
    );
    repo.run_with_report("gate a").assert_exit_code(0);
    repo.run_with_report("gate a").assert_exit_code(0);
}

#[test]
fn a_host_of_another_platform_uses_its_installed_runner_or_reports_how_to_install_one() {
    let mut repo = create_remote_repo(GATE, "");
    let (cargo_home, bin) = (repo.get_sibling_path("cargo"), repo.get_sibling_path("bin"));
    repo.set_env("CARGO_HOME", cargo_home)
        .set_env("PATH", format!("{}:/usr/bin:/bin", bin.display()));
    repo.write_script("../bin/uname", "echo Plan9 mips");
    repo.run_with_report("gate a")
        .assert_exit_code(1)
        .assert_verdicts("a=error")
        .assert_contains("cannot run on Plan9 mips")
        .assert_contains("cargo install");
    repo.write_script("../cargo/bin/gatework", "echo 0.0.1");
    repo.run_with_report("gate a")
        .assert_exit_code(1)
        .assert_contains("the installed one reports: 0.0.1");
    repo.write_script("../cargo/bin/gatework", &format!(r#"exec '{GATEWORK}' "$@""#));
    repo.run_with_report("gate a").assert_exit_code(0);
    assert!(!repo.exists("../server/.cache/gatework/runners"));
}

#[test]
fn a_partially_transferred_runner_is_neither_kept_nor_executed() {
    let repo = create_remote_repo(GATE, "");
    repo.write_script("../bin/head", "echo 'No space left on device' >&2; exit 1");
    repo.run_with_report("gate a")
        .assert_exit_code(1)
        .assert_verdicts("a=error")
        .assert_contains("No space left")
        .assert_not_contains("not found");
    assert_eq!(
        std::fs::read_dir(repo.get_sibling_path("server/.cache/gatework/runners")).unwrap().count(),
        0
    );
}

#[test]
fn the_ssh_destination_is_one_argument_after_the_options_and_host_key_checks_are_unchanged() {
    let repo = create_remote_repo(r#""a": (run: "true")"#, "");
    for invalid_flags in
        ["--remote=-oProxyCommand=true", "--remote 'a;b'", "--remote ''", "--remote a --remote a"]
    {
        repo.run_cli(&format!("gate a {invalid_flags}")).assert_exit_code(2);
    }
    repo.run_with_report("gate a --remote me@box").assert_exit_code(0);
    assert_eq!(
        repo.read_file("../ssh-calls"),
        "-T -o BatchMode=yes -o RemoteCommand=none -- me@box sh\n"
    );
}

#[test]
fn limactl_is_invoked_with_its_documented_arguments() {
    let repo = create_transport_repo(&format!(
        r#"(gates: {{ {GATE} }}, hosts: {{ "server": Lima("default") }})"#
    ));
    // limactl runs the quoted words through a shell.
    repo.write_script(
        "../bin/limactl",
        r#"printf '%s\n' "$@" > ../called; exec connect server bash -c "${*:5}""#,
    );
    repo.run_with_report("gate a").assert_exit_code(0);
    assert_eq!(repo.read_file("../called"), "shell\n--workdir\n/\ndefault\nsh\n");
}

fn create_slurm_stub_repo(gates: &str) -> Repo {
    let repo = create_transport_repo(&format!(
        r#"(gates: {{ {gates} }}, hosts: {{ "c": Slurm(["-p", "ci"]) }})"#
    ));
    repo.write_script("../bin/srun", r#"echo "$*" >> ../jobs; exec connect "job$$" /bin/sh"#);
    repo.write_script("../bin/squeue", "echo running");
    repo
}

#[test]
fn each_gate_or_cell_is_a_slurm_job_and_dependent_gates_share_one() {
    let repo = create_slurm_stub_repo(
        r#""cross": (on: "local", outputs: ["tool"], script: "echo $REMOTE_TRIPLE > tool"),
           "cells": (needs: ["cross"], matrix: { "N": Each(["1", "2"]) }, run: "test -s tool"),
           "build": (script: "echo $HOST_NAME > built"),
           "test": (needs: ["build"], exclusive: true, script: "test $(cat built) = $HOST_NAME")"#,
    );
    repo.write_file(".gitignore", "tool\n").commit_all();
    let run = repo.run_with_report("gate cells test --on c").assert_exit_code(0);
    assert_host_verdicts(
        &run,
        "cross@client=passed cells[1]@c=passed cells[2]@c=passed build@c=passed test@c=passed",
    );
    // One job queries the target triple, one expands the matrix, two run cells, and one runs
    // `build` and `test`.
    let jobs = repo.read_file("../jobs");
    assert_eq!((jobs.lines().count(), jobs.matches("--exclusive").count()), (5, 1), "{jobs}");
}

#[test]
fn a_lock_holds_across_the_jobs_of_a_cluster() {
    let repo = create_slurm_stub_repo(
        r#""a": (matrix: { "N": Each(["1", "2", "3"]) }, locks: ["l"], script: "mkdir $PARENT/in; sleep 0.1; rmdir $PARENT/in")"#,
    );
    repo.run_with_report("gate a --on c").assert_exit_code(0);
}
