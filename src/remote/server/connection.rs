//! The server's side of the protocol: the handshake, the transfer of the working tree, and then the
//! request loop.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::checkout::ServerCheckout;
use super::reply_writer::ReplyWriter;
use super::requests::{EventForwarder, GateSubmitter};
use crate::gate::context::{self, RunContext, RunOptions};
use crate::process::{CancelLevel, CancellationToken, get_interrupt_level};
use crate::remote::framing::{FrameReader, NonBlockingPipe};
use crate::remote::protocol::bootstrap::VERSION_ARGUMENT;
use crate::remote::protocol::message::{
    HostIdentity, Reply, Request, SessionConfig, VERSION, compute_heartbeat_interval,
    format_target_triple,
};
use crate::workspace::Workspace;

/// How long a write may block after the request loop has ended. Output that the client does not
/// read must not prevent the gates from being stopped.
const SHUTDOWN_WRITE_TIMEOUT: Duration = Duration::from_secs(1);

/// Serves one client on stdin and stdout, or only prints the version if `args` requests that.
/// It must be called in the worker process, so that the reaper kills any remaining processes.
pub fn run_server(args: Vec<OsString>) -> Result<()> {
    if args == [VERSION_ARGUMENT] {
        return Ok(writeln!(io::stdout(), "{VERSION}")?);
    }
    let mut connection = ClientConnection::from_standard_streams()?;
    if let Err(error) = connection.serve_connection() {
        connection.writer.send_reply(&Reply::Error(format!("{error:#}")));
    }
    Ok(())
}

struct ClientConnection {
    reader: FrameReader,
    writer: ReplyWriter,
    /// Unset, so that reads do not time out, until the client has sent its `SessionConfig`.
    read_timeout: Arc<OnceLock<Duration>>,
    /// Cancelled when the request loop has ended.
    shutdown_token: CancellationToken,
}

impl ClientConnection {
    fn from_standard_streams() -> Result<Self> {
        let read_timeout = Arc::<OnceLock<Duration>>::default();
        let stdin = NonBlockingPipe::new(io::stdin().as_fd().try_clone_to_owned()?, {
            let read_timeout = read_timeout.clone();
            move |wait_time| {
                if get_interrupt_level().is_some() {
                    return Some(io::Error::other("the server was interrupted"));
                }
                let timeout = read_timeout.get().filter(|timeout| wait_time > **timeout)?;
                let timeout = humantime::format_duration(*timeout);
                Some(io::Error::other(format!("the server's read timed out after {timeout}")))
            }
        })?;
        let shutdown_token = CancellationToken::new_shielded();
        let stdout = NonBlockingPipe::new(io::stdout().as_fd().try_clone_to_owned()?, {
            let shutdown_token = shutdown_token.clone();
            move |wait_time| {
                (shutdown_token.is_cancelled() && wait_time > SHUTDOWN_WRITE_TIMEOUT)
                    .then(|| io::ErrorKind::BrokenPipe.into())
            }
        })?;
        let (reader, writer) = (FrameReader::new(stdin), ReplyWriter::new(stdout));
        Ok(ClientConnection { reader, writer, read_timeout, shutdown_token })
    }

    /// Returns `Ok` when the client ends the connection, which it may do in any phase.
    fn serve_connection(&mut self) -> Result<()> {
        let identity = get_host_identity();
        self.writer.send_reply(&Reply::Hello(identity.clone()));
        let Some(config) = self.receive_session_config()? else { return Ok(()) };
        self.start_heartbeats(config.read_timeout);

        let mut checkout = ServerCheckout::open(&config, &identity.triple)?;
        let Some(workspace) = self.receive_tree(&mut checkout)? else { return Ok(()) };
        let run = create_run_context(&config, workspace)?;
        self.writer.send_reply(&Reply::FilesReceived);
        self.run_requested_gates(&config, &checkout, &run)
    }

    /// Returns `None` if the client ends the connection instead of opening a session.
    fn receive_session_config(&mut self) -> Result<Option<SessionConfig>> {
        loop {
            match self.reader.read_frame(&mut |_| {})? {
                Some((Request::OpenSession(config), _)) => return Ok(Some(config)),
                Some((Request::Heartbeat, _)) => {}
                _ => return Ok(None),
            }
        }
    }

    /// Enables `read_timeout`, and spawns a thread that sends heartbeats until the process exits.
    fn start_heartbeats(&self, read_timeout: Duration) {
        let _ = self.read_timeout.set(read_timeout);
        let writer = self.writer.clone();
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(compute_heartbeat_interval(read_timeout));
                writer.send_reply(&Reply::Heartbeat);
            }
        });
    }

    /// Synchronizes `checkout` with the client's working tree, and loads its workspace. Returns
    /// `None` if the client ends the connection during the transfer.
    fn receive_tree(&mut self, checkout: &mut ServerCheckout) -> Result<Option<Workspace>> {
        self.writer.send_reply(&Reply::TreeSummary(checkout.summarize_tree()));
        loop {
            match self.reader.read_frame(&mut |_| {})? {
                Some((Request::SyncTree { prefix, delta }, _)) => {
                    let missing_indices = checkout.begin_tree_sync(prefix, delta)?;
                    self.writer.send_reply(&Reply::MissingFiles(missing_indices));
                }
                Some((Request::File(entry), mut payload)) => {
                    checkout.receive_file(&entry, &mut payload)?
                }
                Some((Request::EndOfFiles, _)) => return checkout.finish_tree_sync().map(Some),
                Some((Request::Heartbeat, _)) => {}
                _ => return Ok(None),
            }
        }
    }

    /// Runs the executor on this thread and the request loop on another, until both have ended.
    fn run_requested_gates(
        &mut self,
        config: &SessionConfig,
        checkout: &ServerCheckout,
        run: &Arc<RunContext>,
    ) -> Result<()> {
        let (node_sender, node_receiver) = mpsc::channel();
        let forwarder = EventForwarder::new(self.writer.clone());
        let submitter = GateSubmitter::new(run, config, &forwarder, node_sender);
        std::thread::scope(|scope| {
            let request_thread = scope.spawn(|| {
                let result = self.handle_requests(submitter, checkout, run);
                // However the loop ended, the client no longer waits for the running gates.
                self.shutdown_token.cancel(CancelLevel::Terminate);
                run.options.cancel.cancel(CancelLevel::Terminate);
                result
            });
            run.run_tasks(Vec::new(), Some(node_receiver), &mut |event| {
                forwarder.forward_event(event)
            });
            run.cache.flush_to_disk();
            request_thread.join().ok().context("the server's request thread panicked")?
        })
    }

    /// Handles requests until `Shutdown` or EOF. It owns `submitter`, because dropping that tells
    /// the executor that no more tasks will arrive.
    fn handle_requests(
        &mut self,
        mut submitter: GateSubmitter,
        checkout: &ServerCheckout,
        run: &RunContext,
    ) -> Result<()> {
        while let Some((request, mut payload)) = self.reader.read_frame(&mut |_| {})? {
            match request {
                Request::RunGate(request_id, request) => {
                    submitter.submit_gate(request_id, request)?
                }
                Request::ReleaseService(service_name) => submitter.release_service(&service_name),
                Request::SyncOutputs { patterns, entries } => {
                    let missing_indices =
                        checkout.begin_output_sync(&run.files, &patterns, &entries)?;
                    self.writer.send_reply(&Reply::MissingFiles(missing_indices));
                }
                Request::File(entry) => checkout.receive_file(&entry, &mut payload)?,
                Request::EndOfFiles => {
                    run.files.invalidate();
                    self.writer.send_reply(&Reply::FilesReceived);
                }
                Request::Cancel { kill } => {
                    let level = if kill { CancelLevel::Kill } else { CancelLevel::Terminate };
                    run.options.cancel.cancel(level);
                }
                Request::Heartbeat => {}
                Request::Shutdown => break,
                Request::OpenSession(_) | Request::SyncTree { .. } => {
                    bail!("unexpected protocol message: the session is already open")
                }
            }
        }
        Ok(())
    }
}

fn get_host_identity() -> HostIdentity {
    let platform = context::get_host_platform();
    HostIdentity {
        triple: format_target_triple(&platform.os, &platform.arch, cfg!(target_env = "musl")),
        hostname: nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned(),
    }
}

/// Creates the context of the server's run, with the shared variables of `config` in its
/// environment.
fn create_run_context(config: &SessionConfig, mut workspace: Workspace) -> Result<Arc<RunContext>> {
    // The logs on the host must also mask a secret that only one gate receives.
    let mut workspace_with_all_variables = workspace.clone();
    for (name, value) in &config.variables {
        workspace_with_all_variables.env.set(name, value);
        if config.shared_names.contains(name) {
            workspace.env.set(name, value);
        }
    }
    let secrets = context::collect_secrets(&workspace_with_all_variables);
    let defaults = RunOptions::default();
    let options = RunOptions {
        jobs: config.jobs.unwrap_or(defaults.jobs),
        no_cache: config.no_cache,
        stream_output: true,
        unkeyed_env: config.unkeyed_variables.iter().cloned().collect(),
        ..defaults
    };
    RunContext::with_secrets(workspace, options, secrets)
}
