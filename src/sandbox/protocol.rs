//! The messages and file names that the runner, the sandbox server and its clients share.

use std::ffi::OsString;
use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use anyhow::{Result, anyhow};
use nix::fcntl::{F_SETFD, FdFlag, fcntl};
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use serde::{Deserialize, Serialize};

use crate::config::Namespace;

/// The line that the server prints on stdout when it accepts clients.
pub const READY_LINE: &str = "ready";
/// The environment variable that holds a [`ClientConfig`] as JSON.
pub const CLIENT_CONFIG_VARIABLE: &str = "GATEWORK_SANDBOX";
/// The server's socket, relative to the sandbox directory. Client and server change into that
/// directory, because the length of a socket path is limited.
pub const SOCKET_FILE: &str = "socket";
/// The file that a client creates in the sandbox directory when cargo starts it as a target runner.
pub const RUNNER_MARKER_FILE: &str = "runner-was-used";

/// The server's configuration, passed as a JSON argument.
#[derive(Serialize, Deserialize)]
pub struct SandboxConfig {
    pub namespaces: Vec<Namespace>,
    pub privilege_mode: PrivilegeMode,
    pub sandbox_dir: String,
    /// The gate's temporary directory, which the server deletes when it exits.
    pub temp_dir: String,
}

/// How the server obtains the privileges to create namespaces.
#[derive(Serialize, Deserialize)]
pub enum PrivilegeMode {
    /// The server starts as root and remains root.
    Root,
    /// The server creates a user namespace in which its own user has the UID 0.
    Rootless,
    /// The server starts as root only to create a user namespace in which `uid` is mapped to 0.
    DropToUser { uid: u32, gid: u32, groups: Vec<u32> },
}

/// A client's configuration.
#[derive(Serialize, Deserialize)]
pub struct ClientConfig {
    pub sandbox_dir: String,
    pub keep_children: bool,
    /// Present if cargo starts the client as its target runner.
    pub cargo_runner: Option<CargoRunner>,
}

/// The target runner setting that the client replaces, and restores inside the sandbox.
#[derive(Serialize, Deserialize)]
pub struct CargoRunner {
    /// The name of the variable `CARGO_TARGET_<TRIPLE>_RUNNER`.
    pub variable: String,
    /// The user's own runner command. Empty if there is none.
    pub user_argv: Vec<String>,
    /// The words to put before that command, such as those that start a tracer.
    pub command_prefix: Vec<OsString>,
}

/// A command to run. The client sends it as one line of JSON, after its three standard streams.
/// Any later byte terminates the command, and EOF kills it.
#[derive(Serialize, Deserialize)]
pub struct SpawnRequest {
    pub argv: Vec<OsString>,
    pub dir: String,
    pub env: Vec<(OsString, OsString)>,
    pub keep_children: bool,
}

/// The server's reply when the command has ended.
#[derive(Serialize, Deserialize)]
pub enum SpawnReply {
    /// The exit code.
    Exited(i32),
    /// The name of the fatal signal.
    Signaled(String),
    /// The error message.
    SpawnFailed(String),
}

/// Sends this process's stdin, stdout and stderr over `socket`, with `SCM_RIGHTS`.
pub fn send_streams(socket: &UnixStream) -> Result<()> {
    let streams = [ControlMessage::ScmRights(&[0, 1, 2])];
    sendmsg::<()>(socket.as_raw_fd(), &[IoSlice::new(b"\0")], &streams, MsgFlags::empty(), None)?;
    Ok(())
}

/// Receives the descriptors of [`send_streams`], and marks them close-on-exec.
pub fn receive_streams(socket: &UnixStream) -> Result<[OwnedFd; 3]> {
    #[cfg(target_os = "linux")]
    let flags = MsgFlags::MSG_CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = MsgFlags::empty();
    let (mut byte, mut control_buffer) = ([0], nix::cmsg_space!([RawFd; 3]));
    let mut buffers = [IoSliceMut::new(&mut byte)];
    let message =
        recvmsg::<()>(socket.as_raw_fd(), &mut buffers, Some(&mut control_buffer), flags)?;
    let mut streams = Vec::new();
    for control in message.cmsgs()? {
        if let ControlMessageOwned::ScmRights(fds) = control {
            // SAFETY: `recvmsg` created these descriptors, so they have no other owner.
            streams.extend(fds.into_iter().map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }));
        }
    }
    streams.iter().try_for_each(|fd| fcntl(fd, F_SETFD(FdFlag::FD_CLOEXEC)).map(drop))?;
    streams.try_into().map_err(|_| anyhow!("the client did not send its three standard streams"))
}
