//! The runner's handle to a sandbox: starts the server, and rewrites commands to run inside it.

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, anyhow, bail};
use camino::Utf8Path;
use nix::unistd::{getegid, geteuid};

use super::client::CLIENT_SUBCOMMAND;
use super::protocol::{self, CargoRunner, ClientConfig, PrivilegeMode, SandboxConfig};
use super::server::SERVER_SUBCOMMAND;
use crate::cargo::TargetRunner;
use crate::config::Gate;
use crate::env::Env;
use crate::files::temp_dir::TempDir;
use crate::process::{Process, append_to_search_path, find_program, get_current_exe};

/// The name of the symlink to this executable that cargo finds on `PATH`. Cargo splits the value
/// of a target runner at spaces, so it cannot be an arbitrary path.
const RUNNER_NAME: &str = "gatework-runner";

/// A running sandbox server. Dropping this kills every process inside the sandbox.
pub struct Sandbox {
    server: Child,
    /// Contains the server's socket.
    dir: TempDir,
    /// A note for the report, set if `sudo` was needed although the gate does not request root.
    pub sudo_note: Option<String>,
}

impl Sandbox {
    /// Starts a server for the `namespaces` and `root` settings of `gate`. The server deletes
    /// `temp_dir` when it exits, since root may own files in it. `env` is searched for `sudo`.
    pub fn open(gate: &Gate, temp_dir: &TempDir, env: &Env) -> Result<Self> {
        if !cfg!(target_os = "linux") && !gate.namespaces.is_empty() {
            bail!("namespaces need Linux; add `when: Os(Linux)` to skip this gate elsewhere");
        }
        let dir = TempDir::new()?;
        let start_server = |privilege_mode, use_sudo| {
            let config = SandboxConfig {
                namespaces: gate.namespaces.clone(),
                privilege_mode,
                sandbox_dir: dir.to_string(),
                temp_dir: temp_dir.to_string(),
            };
            spawn_server(&config, use_sudo, env)
        };
        let is_root = geteuid().is_root();
        if gate.root {
            let server =
                start_server(PrivilegeMode::Root, !is_root).context("the gate needs root")?;
            return Ok(Sandbox { server, dir, sudo_note: None });
        }
        let rootless_error = match start_server(PrivilegeMode::Rootless, false) {
            Ok(server) => return Ok(Sandbox { server, dir, sudo_note: None }),
            Err(error) => error,
        };
        let privileged_result = match is_root {
            true => start_server(PrivilegeMode::Root, false),
            false => start_server(get_current_user_mode()?, true),
        };
        let server = privileged_result.map_err(|error| {
            anyhow!(
                "cannot create namespaces. Rootless: {rootless_error:#}. With root: {error:#}. Allow \
                 unprivileged user namespaces (see the sysctls user.max_user_namespaces and \
                 kernel.apparmor_restrict_unprivileged_userns), or sudo without a password"
            )
        })?;
        let sudo_note = (!is_root).then(|| {
            format!(
                "`sudo -n` created the user namespace, because rootless failed: {rootless_error:#}"
            )
        });
        Ok(Sandbox { server, dir, sudo_note })
    }

    /// Prefixes the command of `process` with the sandbox client, so that it runs inside.
    pub fn wrap_command(&self, process: &mut Process) -> Result<()> {
        self.configure_client(process, None)?;
        process.argv.splice(0..0, [get_current_exe()?.into(), CLIENT_SUBCOMMAND.into()]);
        Ok(())
    }

    /// Sets the sandbox client as the target runner of `cargo`, so that cargo builds outside the
    /// sandbox and each test binary runs inside, under the user's own `runner` if there is one.
    /// `command_prefix` is put before the binary and that runner.
    pub fn wrap_test_binaries(
        &self,
        cargo: &mut Process,
        runner: TargetRunner,
        command_prefix: Vec<OsString>,
    ) -> Result<()> {
        std::os::unix::fs::symlink(get_current_exe()?, self.dir.join(RUNNER_NAME))?;
        append_to_search_path(&mut cargo.env, &self.dir);
        cargo.env.set(&runner.variable, [RUNNER_NAME, CLIENT_SUBCOMMAND].join(" "));
        let cargo_runner = CargoRunner {
            variable: runner.variable,
            user_argv: runner.user_runner,
            command_prefix,
        };
        self.configure_client(cargo, Some(cargo_runner))
    }

    pub fn directory(&self) -> &Utf8Path {
        &self.dir
    }

    /// Returns true if cargo has started a test binary through the sandbox client.
    pub fn has_run_test_binary(&self) -> bool {
        self.dir.join(protocol::RUNNER_MARKER_FILE).exists()
    }

    fn configure_client(
        &self,
        process: &mut Process,
        cargo_runner: Option<CargoRunner>,
    ) -> Result<()> {
        let config = ClientConfig {
            sandbox_dir: self.dir.to_string(),
            keep_children: process.keep_children,
            cargo_runner,
        };
        process.env.set(protocol::CLIENT_CONFIG_VARIABLE, serde_json::to_string(&config)?);
        // The server applies the default grace period, which must expire before the client's.
        process.grace_period += process.grace_period / 3;
        Ok(())
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // `wait` first closes the server's stdin, which makes the server exit.
        let _ = self.server.wait();
    }
}

/// Returns the mode in which a server started by `sudo` switches back to the current user.
fn get_current_user_mode() -> Result<PrivilegeMode> {
    #[cfg(target_os = "linux")]
    let groups = nix::unistd::getgroups()?.iter().map(|group| group.as_raw()).collect();
    #[cfg(not(target_os = "linux"))]
    let groups = Vec::new();
    Ok(PrivilegeMode::DropToUser { uid: geteuid().as_raw(), gid: getegid().as_raw(), groups })
}

/// Spawns a server and waits until it accepts clients. If it exits instead, the error has its
/// output.
fn spawn_server(config: &SandboxConfig, use_sudo: bool, env: &Env) -> Result<Child> {
    let mut command = Command::new(get_current_exe()?);
    if use_sudo {
        let sudo = find_program("sudo", "/".into(), env);
        command = Command::new(sudo.context("`sudo` is not on PATH")?);
        command.args(["-n", "--", get_current_exe()?.as_str()]);
    }
    let (reader, writer) = std::io::pipe()?;
    command.args([SERVER_SUBCOMMAND, &serde_json::to_string(config)?]).process_group(0);
    let mut server =
        command.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
    // `command` owns write ends of the pipe, which would prevent EOF.
    drop(command);
    let mut error_lines = Vec::new();
    for line in BufReader::new(reader).lines().map_while(Result::ok) {
        if line == protocol::READY_LINE {
            return Ok(server);
        }
        error_lines.push(line.trim_start_matches("error: ").to_owned());
    }
    let status = server.wait()?;
    bail!("{}", if error_lines.is_empty() { status.to_string() } else { error_lines.join("; ") })
}
