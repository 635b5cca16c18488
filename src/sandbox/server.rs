//! The sandbox server: the process that owns the namespaces and supervises its clients' commands.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};

use anyhow::Result;

use super::protocol::{self, SandboxConfig, SpawnReply, SpawnRequest};
use crate::files::remove_tree;
use crate::model::outcome::ProcessExit;
use crate::process::reaper::{self, DaemonPolicy};
use crate::process::{CancelLevel, CancellationToken, Process};
use crate::text::tail::TailBuffer;

/// The hidden subcommand that runs the sandbox server.
pub const SERVER_SUBCOMMAND: &str = "__sandbox_server";

/// Creates the sandbox that `config_json` describes, and serves clients until EOF on stdin. The
/// reaper then kills every process that remains inside.
///
/// # Safety
/// No other thread may be running.
pub unsafe fn run_server(config_json: &str) -> Result<()> {
    let config: SandboxConfig = serde_json::from_str(config_json)?;
    std::env::set_current_dir(&config.sandbox_dir)?;
    // SAFETY: the caller guarantees that the process is single-threaded.
    unsafe {
        #[cfg(target_os = "linux")]
        super::linux::enter_namespaces(&config)?;
        reaper::fork_worker(DaemonPolicy::Kill)?;
    }
    let listener = UnixListener::bind(protocol::SOCKET_FILE)?;
    // Root may own the socket. Its parent directory restricts access to the invoking user.
    std::fs::set_permissions(protocol::SOCKET_FILE, std::fs::Permissions::from_mode(0o777))?;
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            std::thread::spawn(move || serve_client(client));
        }
    });
    writeln!(io::stdout(), "{}", protocol::READY_LINE)?;
    io::copy(&mut io::stdin(), &mut io::sink())?;
    remove_tree(config.temp_dir.as_ref());
    Ok(())
}

/// Runs the command that `client` requests, and replies with its exit status.
fn serve_client(client: UnixStream) -> Result<()> {
    let [stdin, stdout, stderr] = protocol::receive_streams(&client)?.map(Some);
    let mut reader = BufReader::new(client.try_clone()?);
    let mut line = String::new();
    reader.read_line(&mut line)?;
    let SpawnRequest { argv, dir, env, keep_children } = serde_json::from_str(&line)?;

    // Only the client cancels the command, so that `cleanup` still runs after a signal that was
    // sent to every process, including this server.
    let token = CancellationToken::new_shielded();
    let reader_token = token.clone();
    std::thread::spawn(move || {
        while reader.read_exact(&mut [0]).is_ok() {
            reader_token.cancel(CancelLevel::Terminate);
        }
        reader_token.cancel(CancelLevel::Kill);
    });
    let process = Process::new(&argv, dir.as_str().into(), &env.into_iter().collect());
    let process = Process { stdin, stdout, stderr, keep_children, ..process };
    let reply = match process.supervise(&token, &mut TailBuffer::new(0)) {
        Err(error) => SpawnReply::SpawnFailed(format!("{error:#}")),
        Ok(result) => {
            // Background children run until the sandbox ends.
            std::mem::forget(result.background_children);
            match result.exit {
                ProcessExit::Code(code) => SpawnReply::Exited(code),
                ProcessExit::Signal(name) => SpawnReply::Signaled(name.to_owned()),
                ProcessExit::Stopped(_) => SpawnReply::Signaled("SIGTERM".to_owned()),
            }
        }
    };
    Ok(serde_json::to_writer(&client, &reply)?)
}
