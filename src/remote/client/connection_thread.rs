//! The thread that owns a transport process. It bootstraps the server, writes requests, dispatches
//! replies, and ensures that the process ends.

use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::connection_state::{ConnectionState, OutgoingMessage, TaskMessage};
use super::executable::Executable;
use crate::files::Manifest;
use crate::gate::context::RunContext;
use crate::model::outcome::{Outcome, ProcessExit};
use crate::process::{CancelLevel, CancellationToken, Process};
use crate::remote::framing::{BUFFER_SIZE, FrameReader, NonBlockingPipe, write_frame};
use crate::remote::protocol::bootstrap;
use crate::remote::protocol::frame::FrameError;
use crate::remote::protocol::message::{GateEvent, Reply, Request, compute_heartbeat_interval};
use crate::remote::transport::Transport;
use crate::sync::lock;

/// How long a transport may take to exit after shutdown: a guest must write its files and power
/// off.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(30);
/// The timeout for a login or a boot, as a multiple of the read timeout.
const STARTUP_TIMEOUT_FACTOR: u32 = 10;
/// How often the idle writer checks whether the connection has ended or a heartbeat is due.
const WRITER_POLL_INTERVAL: Duration = Duration::from_millis(20);
const MAX_PAYLOAD_SIZE: u64 = 16 << 20;
const CLOSED_MESSAGE: &str = "the client closed the connection";

/// The inputs of the thread that serves one `Connection`.
pub struct ConnectionThread {
    pub run: Arc<RunContext>,
    pub host_name: String,
    pub executable: Arc<Executable>,
    pub read_timeout: Duration,
    pub transport: Transport,
    pub state: Arc<ConnectionState>,
}

impl ConnectionThread {
    /// Runs the transport until it has ended. Then records the reason in `state`, and disconnects
    /// `reply_sender` and the tasks' channels.
    pub fn run_to_completion(
        &self,
        outgoing_receiver: Receiver<OutgoingMessage>,
        reply_sender: Sender<Reply>,
    ) {
        let transport_io = TransportIo { thread: self, termination: Arc::default() };
        let termination = &transport_io.termination;
        if let Err(error) = transport_io.run_transport(outgoing_receiver, &reply_sender) {
            let _ = termination.error.set(error);
        }
        // There is no job to cancel if `srun` succeeded or could not be spawned.
        if let Some(job) = &self.transport.slurm_job
            && !matches!(termination.exit.get(), Some(Ok(ProcessExit::Code(0)) | Err(_)))
        {
            let _ = job.cancel();
        }
        let _ = self.state.disconnect_error.set(self.build_disconnect_outcome(termination).into());
        lock(&self.state.task_senders).take();
    }

    /// Closes the transport's log, and returns the outcome for gates that have no result.
    fn build_disconnect_outcome(&self, termination: &Termination) -> Outcome {
        let program = self.transport.argv[0].display();
        let cause = match (termination.error.get(), termination.exit.get()) {
            (_, Some(Err(error))) | (Some(error), _) => format!("{error:#}"),
            (None, Some(Ok(exit))) => format!("`{program}` ended: {exit}"),
            (None, None) => format!("`{program}` ended"),
        };
        let is_established = self.state.is_established.load(SeqCst);
        let prefix = if is_established { "no result from" } else { "cannot start on" };
        let mut log = lock(&self.state.transport_log);
        // A guest kernel prints a stack trace after this line, which pushes it out of the excerpt
        // in the report.
        let cause = log.find_last_match("Kernel panic - ").unwrap_or(cause);
        let mut outcome = Outcome::error(format!("{prefix} {}: {cause}", self.host_name));
        log.close(&mut outcome, &mut |_| {});
        outcome
    }
}

/// Why a connection ends. The supervisor, reader and writer threads share it.
#[derive(Default)]
struct Termination {
    /// How the transport process ended, or the error if it could not be spawned.
    exit: OnceLock<Result<ProcessExit>>,
    /// The first timeout, protocol error or server error.
    error: OnceLock<anyhow::Error>,
}

impl Termination {
    fn has_ended(&self) -> bool {
        self.exit.get().is_some() || self.error.get().is_some()
    }

    /// Records the error in `result`, unless it is a closed pipe, which the transport's exit status
    /// explains better.
    fn record_error(&self, result: Result<()>) {
        let is_closed_pipe = |error: &anyhow::Error| {
            error.downcast_ref::<io::Error>().is_some_and(|error| {
                matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::UnexpectedEof)
            })
        };
        if let Err(error) = result
            && !is_closed_pipe(&error)
        {
            let _ = self.error.set(error);
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Read,
    Write,
}

/// The I/O on the stdin and stdout of a transport process.
struct TransportIo<'a> {
    thread: &'a ConnectionThread,
    termination: Arc<Termination>,
}

impl TransportIo<'_> {
    /// Spawns the transport and exchanges messages with it. Returns when the process has ended.
    fn run_transport(
        &self,
        outgoing_receiver: Receiver<OutgoingMessage>,
        reply_sender: &Sender<Reply>,
    ) -> Result<()> {
        let ((stdin, request_pipe), (reply_pipe, stdout)) = (io::pipe()?, io::pipe()?);
        let reply_pipe = NonBlockingPipe::new(reply_pipe, self.build_abort_check(Direction::Read))?;
        let request_pipe =
            NonBlockingPipe::new(request_pipe, self.build_abort_check(Direction::Write))?;
        let mut reader = FrameReader::new(reply_pipe);
        let mut writer = BufWriter::with_capacity(BUFFER_SIZE, request_pipe);
        let ConnectionThread { run, transport, state, .. } = self.thread;
        let process = Process {
            stdin: Some(stdin.into()),
            stdout: Some(stdout.into()),
            ..Process::new(&transport.argv, &run.workspace.root, &run.workspace.env)
        };
        // The first interrupt must not end the transport, because the server still sends results.
        let token = &CancellationToken::new_shielded();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let result = process.supervise(token, &mut &**state);
                let _ = self.termination.exit.set(result.map(|result| result.exit));
            });
            let result =
                self.bootstrap_server(&mut reader, &mut writer, reply_sender).and_then(|()| {
                    scope.spawn(move || {
                        // The error is recorded before `writer` is dropped, which ends the server.
                        let mut writer = writer;
                        self.termination
                            .record_error(self.write_requests(&mut writer, &outgoing_receiver));
                    });
                    self.dispatch_replies(&mut reader, reply_sender)
                });
            self.termination.record_error(result);
            let started_at = Instant::now();
            while !self.termination.has_ended() && started_at.elapsed() < SHUTDOWN_TIMEOUT {
                std::thread::sleep(Duration::from_millis(1));
            }
            token.cancel(CancelLevel::Terminate);
        });
        Ok(())
    }

    /// Returns the abort check for one of the transport's pipes. It fails when the transport has
    /// ended, the connection was closed, or the timeout for the current phase has expired.
    fn build_abort_check(
        &self,
        direction: Direction,
    ) -> impl Fn(Duration) -> Option<io::Error> + use<> {
        let (state, termination) = (self.thread.state.clone(), self.termination.clone());
        let (read_timeout, may_queue) = (self.thread.read_timeout, self.thread.transport.may_queue);
        move |wait_time| {
            if termination.has_ended() {
                return Some(ErrorKind::BrokenPipe.into());
            }
            let is_established = state.is_established.load(SeqCst);
            if let Some(closed_at) = state.closed_at.get()
                && (!is_established || closed_at.elapsed() > SHUTDOWN_TIMEOUT)
            {
                return Some(io::Error::other(CLOSED_MESSAGE));
            }
            let timeout = match is_established {
                true => (direction == Direction::Read).then_some(read_timeout),
                false => (!may_queue).then(|| read_timeout.saturating_mul(STARTUP_TIMEOUT_FACTOR)),
            };
            let timeout =
                humantime::format_duration(timeout.filter(|timeout| wait_time > *timeout)?);
            let operation = if direction == Direction::Read { "read" } else { "write" };
            Some(io::Error::other(format!("{operation} timed out after {timeout}")))
        }
    }

    /// Sends the bootstrap script to the host's shell, and the executable if the script requests
    /// it. Returns when the server has sent `Reply::Hello`.
    fn bootstrap_server(
        &self,
        reader: &mut FrameReader,
        writer: &mut impl Write,
        reply_sender: &Sender<Reply>,
    ) -> Result<()> {
        let ConnectionThread { executable, transport, state, .. } = self.thread;
        let script = bootstrap::build_script(&executable.description, &transport.exports);
        writer.write_all(script.as_bytes())?;
        loop {
            writer.flush()?;
            match self.read_reply(reader)?.0 {
                Reply::SendRunner => executable.write_to(writer)?,
                hello @ Reply::Hello(_) => {
                    state.is_established.store(true, SeqCst);
                    return reply_sender.send(hello).ok().context(CLOSED_MESSAGE);
                }
                _ => bail!("unexpected protocol message"),
            }
        }
    }

    /// Reads the next reply and its payload. EOF is an error.
    fn read_reply(&self, reader: &mut FrameReader) -> Result<(Reply, Vec<u8>)> {
        let (reply, mut payload) = reader
            .read_frame(&mut |line| self.thread.state.append_to_log(line))?
            .ok_or(io::Error::from(ErrorKind::UnexpectedEof))?;
        ensure!(payload.limit() <= MAX_PAYLOAD_SIZE, FrameError::Malformed);
        let mut bytes = vec![0; payload.limit() as usize];
        payload.read_exact(&mut bytes)?;
        Ok((reply, bytes))
    }

    /// Sends gate events and notices to the waiting tasks, and other replies to `reply_sender`,
    /// until an error or EOF.
    fn dispatch_replies(
        &self,
        reader: &mut FrameReader,
        reply_sender: &Sender<Reply>,
    ) -> Result<()> {
        loop {
            let (reply, payload) = self.read_reply(reader)?;
            let mut guard = lock(&self.thread.state.task_senders);
            let task_senders = guard.as_mut().context("the connection has ended")?;
            let (task_sender, message) = match reply {
                Reply::Heartbeat => continue,
                Reply::Error(message) => bail!(message),
                Reply::Notice(text) => {
                    (task_senders.values().next().cloned(), TaskMessage::Notice(text))
                }
                Reply::GateEvent(id, event @ (GateEvent::Finished(_) | GateEvent::Cells(_))) => {
                    (task_senders.remove(&id), TaskMessage::Event(event, payload))
                }
                Reply::GateEvent(id, event) => {
                    (task_senders.get(&id).cloned(), TaskMessage::Event(event, payload))
                }
                reply => {
                    let _ = reply_sender.send(reply);
                    continue;
                }
            };
            // The channel is bounded, so the send can block.
            drop(guard);
            if let Some(task_sender) = task_sender {
                let _ = task_sender.send(message);
            }
        }
    }

    /// Writes the messages from `outgoing_receiver`, and heartbeats while there are none, until the
    /// channel disconnects or the connection ends.
    fn write_requests(
        &self,
        writer: &mut impl Write,
        outgoing_receiver: &Receiver<OutgoingMessage>,
    ) -> Result<()> {
        let heartbeat_interval = compute_heartbeat_interval(self.thread.read_timeout);
        let mut last_write_at = Instant::now();
        while !self.termination.has_ended() {
            let message = match outgoing_receiver.recv_timeout(WRITER_POLL_INTERVAL) {
                Ok(message) => message,
                Err(RecvTimeoutError::Disconnected) => break,
                Err(_) if last_write_at.elapsed() < heartbeat_interval => continue,
                Err(_) => OutgoingMessage::Request(Request::Heartbeat),
            };
            match message {
                OutgoingMessage::Request(request) => write_frame(writer, &request, 0, io::empty())?,
                OutgoingMessage::Files(manifest) => self.write_files(writer, &manifest)?,
            }
            writer.flush()?;
            last_write_at = Instant::now();
        }
        Ok(())
    }

    /// Writes one frame for each file of `manifest`. Stops early if the run is cancelled.
    fn write_files(&self, writer: &mut impl Write, manifest: &Manifest) -> Result<()> {
        let run = &self.thread.run;
        for entry in manifest.entries.iter().take_while(|_| !run.options.cancel.is_cancelled()) {
            let (length, content) = run.files.open_entry(manifest, entry)?;
            write_frame(writer, &Request::File(entry.clone()), length, content)
                .with_context(|| format!("cannot send {}", entry.path))?;
        }
        Ok(())
    }
}
