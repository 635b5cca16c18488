//! The state and channel messages that a `Connection` shares with its `ConnectionThread`.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::SyncSender;
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use super::error::RemoteError;
use crate::files::Manifest;
use crate::gate::logs::OutputLog;
use crate::process::OutputListener;
use crate::remote::protocol::message::{GateEvent, Request, RequestId};
use crate::sync::lock;

/// An item for the connection thread to write to the transport.
pub enum OutgoingMessage {
    Request(Request),
    /// Sends one `Request::File` for each entry of the manifest.
    Files(Manifest),
}

/// An item from the server for a task that waits for a gate.
pub enum TaskMessage {
    /// An event of that gate, and the payload of its frame.
    Event(GateEvent, Vec<u8>),
    /// A line to show to the user. It goes to any one of the waiting tasks.
    Notice(String),
}

pub struct ConnectionState {
    /// The channel to the task of each unfinished request, or `None` after the connection has
    /// ended.
    pub task_senders: Mutex<Option<HashMap<RequestId, SyncSender<TaskMessage>>>>,
    /// The transport's stderr, and the lines of its stdout that are not frames.
    pub transport_log: Mutex<OutputLog>,
    /// Whether the server has sent `Reply::Hello`.
    pub is_established: AtomicBool,
    /// When the `Connection` was dropped.
    pub closed_at: OnceLock<Instant>,
    /// Why the connection ended. It is set before the channels disconnect.
    pub disconnect_error: OnceLock<RemoteError>,
}

impl ConnectionState {
    pub fn new(transport_log: OutputLog) -> Self {
        ConnectionState {
            task_senders: Mutex::new(Some(HashMap::new())),
            transport_log: Mutex::new(transport_log),
            is_established: AtomicBool::new(false),
            closed_at: OnceLock::new(),
            disconnect_error: OnceLock::new(),
        }
    }

    pub fn append_to_log(&self, bytes: &[u8]) {
        lock(&self.transport_log).write_chunk(bytes, &mut |_| {});
    }
}

impl OutputListener for &ConnectionState {
    fn on_output(&mut self, bytes: &[u8]) {
        self.append_to_log(bytes);
    }
}
