//! The tasks' handle to a connection.
//!
//! It only uses channels to the connection thread, so neither sending nor dropping blocks on the
//! transport. That matters because the executor drops tasks while it holds its lock.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::anyhow;

use super::connection_state::{ConnectionState, OutgoingMessage, TaskMessage};
use super::error::RemoteError;
use crate::files::Manifest;
use crate::process::CancellationToken;
use crate::remote::protocol::message::{Reply, Request, RunRequest};
use crate::remote::transport::SlurmJob;
use crate::sync::lock;

/// How long one receive waits, and so how often callers check for cancellation.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Bounds memory use when a gate prints faster than its log is written.
const TASK_CHANNEL_CAPACITY: usize = 16;

/// A connection to a server. Dropping it shuts the server down.
pub struct Connection {
    outgoing_sender: Sender<OutgoingMessage>,
    reply_receiver: Mutex<Receiver<Reply>>,
    next_request_id: AtomicU64,
    slurm_job: Option<SlurmJob>,
    state: Arc<ConnectionState>,
}

impl Connection {
    /// A `ConnectionThread` must own the other ends of both channels, and share `state`.
    pub fn new(
        state: Arc<ConnectionState>,
        outgoing_sender: Sender<OutgoingMessage>,
        reply_receiver: Receiver<Reply>,
        slurm_job: Option<SlurmJob>,
    ) -> Self {
        Connection {
            outgoing_sender,
            reply_receiver: Mutex::new(reply_receiver),
            next_request_id: AtomicU64::new(0),
            slurm_job,
            state,
        }
    }

    /// Queues `request`. If the connection is lost, the next receive reports that.
    pub fn send_request(&self, request: Request) {
        let _ = self.outgoing_sender.send(OutgoingMessage::Request(request));
    }

    /// Queues the content of every file in `manifest`.
    pub fn send_files(&self, manifest: Manifest) {
        let _ = self.outgoing_sender.send(OutgoingMessage::Files(manifest));
    }

    /// Waits for the next reply that is not a gate event or a notice, unless `token` is cancelled.
    /// Calls `on_idle` after each `POLL_INTERVAL` without one.
    pub fn wait_for_reply(
        &self,
        token: &CancellationToken,
        on_idle: &mut dyn FnMut(),
    ) -> Result<Reply, RemoteError> {
        while !token.is_cancelled() {
            match self.poll_channel(&lock(&self.reply_receiver))? {
                Some(reply) => return Ok(reply),
                None => on_idle(),
            }
        }
        Err(RemoteError::cancelled())
    }

    /// Sends `request`, and returns the channel on which its events arrive.
    pub fn start_gate(&self, request: RunRequest) -> Receiver<TaskMessage> {
        let request_id = self.next_request_id.fetch_add(1, Ordering::Relaxed);
        let (sender, receiver) = mpsc::sync_channel(TASK_CHANNEL_CAPACITY);
        if let Some(task_senders) = lock(&self.state.task_senders).as_mut() {
            task_senders.insert(request_id, sender);
        }
        self.send_request(Request::RunGate(request_id, request));
        receiver
    }

    /// Receives from a channel of this connection. Returns `None` if nothing arrives within
    /// `POLL_INTERVAL`, and the reason for the disconnection if the connection has ended.
    pub fn poll_channel<T>(&self, receiver: &Receiver<T>) -> Result<Option<T>, RemoteError> {
        match receiver.recv_timeout(POLL_INTERVAL) {
            Ok(message) => Ok(Some(message)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => match self.state.disconnect_error.get() {
                Some(error) => Err(error.clone()),
                None => Err(anyhow!("the connection thread panicked").into()),
            },
        }
    }

    /// Fails if the connection is a cluster job that is no longer running, because a pass from a
    /// job that is being terminated is not reliable.
    pub fn ensure_job_running(&self) -> anyhow::Result<()> {
        self.slurm_job.as_ref().map_or(Ok(()), SlurmJob::ensure_running)
    }

    /// Returns the last line that the transport printed.
    pub fn get_last_log_line(&self) -> String {
        lock(&self.state.transport_log).get_last_lines(1)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let _ = self.state.closed_at.set(Instant::now());
        self.send_request(Request::Shutdown);
    }
}
