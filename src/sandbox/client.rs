//! The sandbox client: a process outside the sandbox that is the proxy for one process inside it.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, bail};
use nix::sys::signal::{SigHandler, Signal, raise, signal};

use super::protocol::{self, CargoRunner, ClientConfig, SpawnReply, SpawnRequest};
use crate::env::{self, Env};
use crate::process::{JOB_MARKER_VARIABLE, set_interrupt_handler};
use crate::workspace;

/// The hidden subcommand that runs the sandbox client.
pub const CLIENT_SUBCOMMAND: &str = "__sandbox_client";

/// Makes the server run `argv` with this process's standard streams, working directory and
/// environment. Returns the command's exit code, or raises the signal that killed it.
pub fn run_client(mut argv: Vec<OsString>) -> Result<i32> {
    let config: ClientConfig =
        serde_json::from_str(&std::env::var(protocol::CLIENT_CONFIG_VARIABLE)?)?;
    let dir = workspace::get_current_dir()?.into_string();
    std::env::set_current_dir(&config.sandbox_dir).context("cannot open the sandbox directory")?;
    let mut env: Env = std::env::vars_os().collect();
    // The jobserver's descriptors are not passed to the server, so its variable would be invalid.
    for name in [protocol::CLIENT_CONFIG_VARIABLE, JOB_MARKER_VARIABLE, env::JOBSERVER_VARIABLE] {
        env.remove(name);
    }
    if let Some(CargoRunner { variable, user_argv, command_prefix }) = config.cargo_runner {
        std::fs::write(protocol::RUNNER_MARKER_FILE, "")?;
        match user_argv.is_empty() {
            true => env.remove(variable),
            false => env.set(variable, user_argv.join(" ")),
        }
        argv.splice(
            0..0,
            command_prefix.into_iter().chain(user_argv.into_iter().map(OsString::from)),
        );
    }
    let env = env.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    let request = SpawnRequest { argv, dir, env, keep_children: config.keep_children };

    let mut socket = UnixStream::connect(protocol::SOCKET_FILE)
        .context("cannot connect to the sandbox server")?;
    protocol::send_streams(&socket)?;
    socket.write_all((serde_json::to_string(&request)? + "\n").as_bytes())?;
    let mut interrupt_socket = socket.try_clone()?;
    set_interrupt_handler(move || drop(interrupt_socket.write_all(b"!")))?;
    let mut replies = serde_json::Deserializer::from_reader(socket).into_iter();
    match replies.next().context("the sandbox server closed the connection without a reply")?? {
        SpawnReply::Exited(code) => Ok(code),
        SpawnReply::SpawnFailed(message) => bail!(message),
        SpawnReply::Signaled(name) => {
            let fatal_signal = name.parse().unwrap_or(Signal::SIGKILL);
            // SAFETY: the default disposition installs no handler.
            let _ = unsafe { signal(fatal_signal, SigHandler::SigDfl) };
            raise(fatal_signal)?;
            Ok(128 + fatal_signal as i32)
        }
    }
}
