//! Tests of remote execution. The default tests connect to a simulated host: this machine, with
//! another home directory and none of the caller's environment. The `real_*` modules use the real
//! transports.

mod files;
mod local_prerequisites;
mod merge;
#[cfg(target_os = "linux")]
mod namespace_fixture;
mod placement;
#[cfg(target_os = "linux")]
mod real_slurm;
#[cfg(target_os = "linux")]
mod real_ssh;
#[cfg(target_os = "linux")]
mod real_virtme;
mod termination;
mod transports;
mod variables;

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;

use nix::libc;

use crate::support::{Repo, RunResult, wait_until};

/// Creates a repository with `gates`, the simulated host `server` and a stub `ssh`. `extra_fields`
/// holds further top-level fields of `gates.ron`.
fn create_remote_repo(gates: &str, extra_fields: &str) -> Repo {
    let hosts = r#"hosts: { "server": Via(["connect", "server"]) }"#;
    let repo = create_transport_repo(&format!("(gates: {{ {gates} }}, {hosts}, {extra_fields})"));
    repo.write_script(
        "../bin/ssh",
        r#"printf '%s\n' "$*" >> ../ssh-calls; exec connect "${@: -2}""#,
    );
    repo
}

/// Creates a repository with `gates_ron` and the transport `connect NAME COMMAND…`, which runs a
/// command on the simulated host `NAME`, with `$HOST_NAME` set to that name.
///
/// On the client and on every host, `$PARENT` is the parent directory of the test's root.
fn create_transport_repo(gates_ron: &str) -> Repo {
    let mut repo = Repo::new(gates_ron);
    let parent = repo.root.parent().unwrap().to_owned();
    repo.set_env("PARENT", &parent);
    repo.write_script(
        "../bin/connect",
        r#"mkdir -p "$PARENT/$1" && cd "$PARENT/$1" && echo "$1" >> "$PARENT/connections"
           exec env -i PATH="$PATH" HOME="$PWD" TMPDIR="$TMPDIR" PARENT="$PARENT" HOST_NAME="$1" \
               CARGO_HOME="$CARGO_HOME" RUSTUP_HOME="$RUSTUP_HOME" "${@:2}""#,
    );
    repo
}

/// The fields of a gate that runs until it is stopped, and has a child outside its process group.
/// Both processes hold the FIFO `held` open.
const LONG_RUNNING_GATE: &str = r#"
    script: "mkfifo $PARENT/held; exec 9<> $PARENT/held; set -m; sleep 600 & echo > $PARENT/started; wait",
    cleanup: "echo > $PARENT/cleaned""#;

/// Returns true if the FIFO of `LONG_RUNNING_GATE` exists and has no reader. Unlike a PID check,
/// this works across PID namespaces.
fn have_gate_processes_exited(repo: &Repo) -> bool {
    let mut options = File::options();
    let opened =
        options.write(true).custom_flags(libc::O_NONBLOCK).open(repo.get_sibling_path("held"));
    opened.is_err_and(|error| error.raw_os_error() == Some(libc::ENXIO))
}

fn wait_for_cleanup(repo: &Repo) {
    repo.wait_for_line("../cleaned");
    wait_until("the server processes to exit", || have_gate_processes_exited(repo));
}

/// Asserts the host and verdict of every gate in the report. `expected` holds `name@host=verdict`
/// entries in any order. A gate without a host is shown as `client`.
#[track_caller]
fn assert_host_verdicts(run: &RunResult, expected: &str) {
    let format_gate = |gate: &serde_json::Value| {
        let get_field = |field: &str| gate[field].as_str().unwrap_or("client").replace(' ', "-");
        format!("{}@{}={}", get_field("name"), get_field("host"), get_field("verdict"))
    };
    let mut actual: Vec<_> = run.get_gates().iter().map(format_gate).collect();
    let mut expected: Vec<_> = expected.split_whitespace().collect();
    actual.sort();
    expected.sort_unstable();
    assert_eq!(actual, expected, "{}", run.get_output());
}

fn read_gate_log(run: &RunResult, gate: &str) -> String {
    std::fs::read_to_string(run.get_gate(gate)["log"].as_str().unwrap()).unwrap()
}
