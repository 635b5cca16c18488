//! Runs real daemons in namespaces that the test creates and that are destroyed with it. Requires
//! root.
//!
//! Inside, the only network is loopback, and root's home is the test's. `ssh` takes the home
//! directory from `/etc/passwd`, so it never reads the SSH files of the user who runs the tests.

use std::process::Command;

use crate::support::{GATEWORK, Repo, RunningProcess, wait_until};

/// Configures the new namespaces, and then runs the script `$1` in a nested PID namespace.
const SETUP_SCRIPT: &str = r#"
set -euo pipefail
cd "$PARENT"
export PATH=$PATH:/usr/sbin:/sbin
ip link set lo up
hostname localhost
mount -t tmpfs none /run
{ echo "tester:*:0:0::$HOME:/bin/sh"; grep -v '^[^:]*:[^:]*:0:' /etc/passwd; echo "root:*:0:0::$HOME:/bin/sh"; } > passwd
mount --bind passwd /etc/passwd
echo $$ > namespace-pid
setpriv --pdeathsig KILL unshare --pid --fork --kill-child --mount-proc bash -euc "$1; echo > ready; wait"
exit 1
"#;

pub struct NamespaceFixture {
    /// The PID of a process in the namespaces, for `nsenter`.
    pid: String,
    _daemons: RunningProcess,
}

impl NamespaceFixture {
    /// Creates the namespaces, and runs `daemon_script` in them. That script must start the daemons
    /// in the background, and return once they are ready.
    pub fn start(repo: &Repo, daemon_script: &str) -> NamespaceFixture {
        let mut command = repo.build_command("unshare");
        command.args(["--net", "--mount", "--uts", "bash", "-c"]);
        let running = repo.spawn_command(command.args([
            &format!("trap 'echo > $PARENT/failed' EXIT; {SETUP_SCRIPT}"),
            "bash",
            daemon_script.trim(),
        ]));
        wait_until("the daemons", || repo.exists("../ready") || repo.exists("../failed"));
        assert!(!repo.exists("../failed"), "the daemons did not start:\n{}", running.get_output());
        NamespaceFixture { pid: repo.wait_for_line("../namespace-pid"), _daemons: running }
    }

    /// Builds a command that runs `program` in the daemons' namespaces.
    pub fn build_command(&self, repo: &Repo, program: &str) -> Command {
        let mut command = repo.build_command("nsenter");
        command.args(["--target", &self.pid, "--net", "--mount", "--uts", "env", "-C"]);
        command.arg(&repo.root).arg(program);
        command
    }

    /// Like `Repo::spawn_with_report`, in the daemons' namespaces.
    pub fn spawn_with_report(&self, repo: &Repo, args: &str) -> RunningProcess {
        repo.spawn_wrapped(&mut self.build_command(repo, GATEWORK), args)
    }
}
