//! The messages of the remote protocol. The client has the working tree and schedules the gates.
//! The server, on the host, runs each gate that the client requests.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::delta::{TreeDelta, TreeSummary};
use crate::files::paths::entry::FileEntry;
use crate::files::paths::path::TreePath;
use crate::model::outcome::Outcome;
use crate::model::plan::CellFilter;
use crate::model::shard::Shard;

/// Client and server must have the same version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Associates gate events with the request that started the gate.
pub type RequestId = u64;
/// The names and values of environment variables.
type Variables = Vec<(OsString, OsString)>;
/// The variables of a matrix, with the values of one cell.
pub type MatrixCell = Vec<(String, String)>;

/// A message from the client to the server.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Opens the host's checkout. The reply is `TreeSummary`.
    OpenSession(SessionConfig),
    /// Updates the checkout's file list. The reply is `MissingFiles`.
    SyncTree {
        /// The path of the project root in the repository.
        prefix: TreePath,
        delta: TreeDelta,
    },
    /// Replaces the files that match `patterns` with `entries`. The reply is `MissingFiles`.
    SyncOutputs {
        patterns: Vec<String>,
        entries: Vec<FileEntry>,
    },
    /// One missing file. The frame's payload is its content.
    File(FileEntry),
    /// Ends a sequence of `File` messages. The reply is `FilesReceived`.
    EndOfFiles,
    /// Runs a gate or expands its matrix. The replies are `GateEvent`s with the same ID.
    RunGate(RequestId, RunRequest),
    /// Lets the server stop the named service, which no later gate uses.
    ReleaseService(String),
    /// Cancels all gates of the connection.
    Cancel {
        /// Whether to skip the grace period.
        kill: bool,
    },
    Heartbeat,
    Shutdown,
}

/// A message from the server to the client.
#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// Sent by the bootstrap script, which then reads the client's executable from stdin.
    SendRunner,
    /// The server's first message.
    Hello(HostIdentity),
    /// The file list that the checkout received last.
    TreeSummary(TreeSummary),
    /// The files to send, as indices into the list that the request describes.
    MissingFiles(Vec<usize>),
    FilesReceived,
    GateEvent(RequestId, GateEvent),
    /// A line to show to the user.
    Notice(String),
    Heartbeat,
    /// The message of a fatal error. The server exits after sending it.
    Error(String),
}

/// The machine on which a server runs.
#[derive(Clone, Serialize, Deserialize)]
pub struct HostIdentity {
    /// Its Rust target triple.
    pub triple: String,
    pub hostname: String,
}

/// The settings that apply to all gates of a connection.
#[derive(Clone, Serialize, Deserialize)]
pub struct SessionConfig {
    /// Identifies the client's checkout and the host's definition, and is stable across runs.
    pub project_id: String,
    /// Globs for the git-ignored outputs of gates, which the checkout keeps between runs.
    pub keep_patterns: Vec<String>,
    /// The variables that any gate of this connection references. A gate receives only those that
    /// it references itself, and those in `shared_names`.
    pub variables: Variables,
    /// The names that the top-level `env` and the services reference.
    pub shared_names: Vec<OsString>,
    /// Variables that every gate receives and that are not part of cache keys.
    pub unkeyed_variables: Variables,
    /// The maximum number of concurrent gates, or `None` for the host's default.
    pub jobs: Option<usize>,
    pub no_cache: bool,
    /// How long either side waits for data before it treats the connection as lost.
    pub read_timeout: Duration,
}

/// A gate, or one cell of its matrix, to run.
#[derive(Serialize, Deserialize)]
pub struct RunRequest {
    pub gate: String,
    /// Empty for a gate without a matrix, and for a matrix that the server must expand.
    pub cell_values: MatrixCell,
    /// The cells that the command line selects.
    pub cell_filter: CellFilter,
    pub args: Vec<String>,
    pub shard: Shard,
    /// The names of the variables that the gate receives.
    pub variable_names: Vec<OsString>,
    /// The name and fingerprint of each prerequisite.
    pub needs: Vec<(String, Option<String>)>,
}

/// The progress of one request to run a gate. `Cells` or `Finished` is the last event.
#[derive(Serialize, Deserialize)]
pub enum GateEvent {
    Started,
    /// The frame's payload is a chunk of the gate's output.
    Output,
    /// Each cell of a matrix, with its outcome if it is skipped.
    Cells(Vec<(MatrixCell, Option<Outcome>)>),
    Finished(Box<Outcome>),
}

/// Returns how often a side must send a message so that the peer's `read_timeout` does not expire.
pub fn compute_heartbeat_interval(read_timeout: Duration) -> Duration {
    read_timeout / 6
}

/// Returns the Rust target triple for `os` and `arch`, which are named as in `std::env::consts`.
pub fn format_target_triple(os: &str, arch: &str, is_musl: bool) -> String {
    let (arch, abi) = match arch {
        "x86" => ("i686", ""),
        "arm" => ("armv7", "eabihf"),
        "riscv64" => ("riscv64gc", ""),
        other => (other, ""),
    };
    match os {
        "macos" => format!("{arch}-apple-darwin"),
        "linux" => format!("{arch}-unknown-linux-{}{abi}", if is_musl { "musl" } else { "gnu" }),
        other => format!("{arch}-unknown-{other}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn target_triples_match_those_of_rustc() {
        assert_eq!(format_target_triple("macos", "aarch64", false), "aarch64-apple-darwin");
        assert_eq!(format_target_triple("linux", "x86_64", true), "x86_64-unknown-linux-musl");
        assert_eq!(format_target_triple("linux", "arm", false), "armv7-unknown-linux-gnueabihf");
        assert_eq!(format_target_triple("linux", "riscv64", false), "riscv64gc-unknown-linux-gnu");
        assert_eq!(format_target_triple("freebsd", "x86", false), "i686-unknown-freebsd");
    }
}
