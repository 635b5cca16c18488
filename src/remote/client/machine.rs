//! One host of a run, and the creation of connections to it.

use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Context, Result};

use super::connection::Connection;
use super::connection_state::ConnectionState;
use super::connection_thread::ConnectionThread;
use super::error::RemoteError;
use super::executable::Executable;
use super::session_config::build_session_config;
use crate::checkout::ScratchCheckout;
use crate::config::{Gate, Host};
use crate::digest::Hasher;
use crate::gate::context::RunContext;
use crate::gate::logs::OutputLog;
use crate::model::job::assign_resolvable_variables;
use crate::model::resource::Resource;
use crate::remote::protocol::message::{HostIdentity, Reply, SessionConfig};
use crate::remote::transport::{ConnectionOptions, Transport};
use crate::scheduler::task::{Progress, TaskContext};
use crate::sync::lock;

/// How many gates are submitted to one server at a time, unless `--jobs` is higher. The server
/// queues those for which it has no job slot.
const MAX_CONCURRENT_REQUESTS: usize = 128;
/// How many gates are submitted to a cluster at a time, unless `--jobs` is given.
const DEFAULT_MAX_CLUSTER_JOBS: usize = 32;
/// How long a connection may take to start before a notice names the host that the run waits for.
const WAITING_NOTICE_DELAY: Duration = Duration::from_secs(5);

/// The handles of all connection threads of a run.
pub type ThreadHandles = Arc<Mutex<Vec<JoinHandle<()>>>>;

/// A host on which at least one gate of the run is scheduled.
pub struct Machine {
    pub run: Arc<RunContext>,
    /// The key in `hosts`, or the value of `--remote`.
    pub name: String,
    pub session_config: SessionConfig,
    executable: Arc<Executable>,
    host: Host,
    thread_handles: ThreadHandles,
}

impl Machine {
    /// `gates` are all the gates that may run on the host. Each connection adds its thread to
    /// `thread_handles`.
    pub fn new(
        run: &Arc<RunContext>,
        name: &str,
        host: Host,
        gates: &[&Gate],
        thread_handles: ThreadHandles,
    ) -> Result<Self> {
        Ok(Machine {
            run: run.clone(),
            name: name.to_owned(),
            executable: Arc::new(Executable::open(&run.platform)?),
            session_config: build_session_config(run, name, &host, gates)?,
            host,
            thread_handles,
        })
    }

    /// Returns true if each connection is a separate job, which can run on any node.
    pub fn is_cluster(&self) -> bool {
        matches!(self.host, Host::Slurm(_))
    }

    /// Returns the semaphore that limits the number of gates that are submitted to this host.
    pub fn get_semaphore(&self) -> Resource {
        let options = &self.run.options;
        let permits = match (self.is_cluster(), options.has_explicit_jobs) {
            (true, true) => options.jobs,
            (true, false) => DEFAULT_MAX_CLUSTER_JOBS,
            (false, _) => MAX_CONCURRENT_REQUESTS.max(options.jobs),
        };
        Resource::Semaphore { name: self.name.clone(), permits }
    }

    /// Shows `text` to the user, with secrets masked.
    pub fn send_notice(&self, context: &TaskContext, text: &str) {
        context.send_progress(Progress::Notice(self.run.secrets.mask_text(text)));
    }

    /// Starts a transport, and waits until the server has identified its machine. On a cluster,
    /// `is_exclusive` requests a node that no other job shares.
    pub fn connect(
        &self,
        is_exclusive: bool,
        context: &TaskContext,
    ) -> Result<(Connection, HostIdentity), RemoteError> {
        let connection = self.spawn_connection(is_exclusive)?;
        let mut started_at = Some(Instant::now());
        let mut notify_once_if_slow = || {
            if started_at
                .take_if(|started_at| started_at.elapsed() > WAITING_NOTICE_DELAY)
                .is_some()
            {
                let text = match connection.get_last_log_line().trim() {
                    "" => format!("waiting for {}", self.name),
                    last_line => format!("waiting for {}: {last_line}", self.name),
                };
                self.send_notice(context, &text);
            }
        };
        match connection.wait_for_reply(&context.cancel, &mut notify_once_if_slow)? {
            Reply::Hello(identity) => Ok((connection, identity)),
            _ => Err(RemoteError::unexpected_message()),
        }
    }

    /// Creates both ends of a connection and spawns its thread, without waiting for the transport.
    fn spawn_connection(&self, is_exclusive: bool) -> Result<Connection> {
        let workspace = &self.run.workspace;
        let guest_cache = self.open_guest_cache()?;
        // The lock is held until the push, so that the number in the job name is unique.
        let mut thread_handles = lock(&self.thread_handles);
        let (pid, nanoseconds) = (std::process::id(), UNIX_EPOCH.elapsed()?.subsec_nanos());
        let options = ConnectionOptions {
            working_dir: &workspace.root,
            job_name: format!("gatework-{pid}-{nanoseconds:x}-{}", thread_handles.len()),
            is_exclusive,
            guest_cache_dir: guest_cache
                .as_ref()
                .map_or("", |cache| cache.private_directory().as_str()),
        };
        let mut env = workspace.env.clone();
        assign_resolvable_variables(&mut env, &workspace.config().env);
        let transport = Transport::new(&self.host, options, &env)
            .with_context(|| format!("host {}", self.name))?;

        let log = OutputLog::new(&self.run.logs, &format!("host-{}", self.name));
        let state = Arc::new(ConnectionState::new(log));
        let (outgoing_sender, outgoing_receiver) = mpsc::channel();
        let (reply_sender, reply_receiver) = mpsc::channel();
        let connection = Connection::new(
            state.clone(),
            outgoing_sender,
            reply_receiver,
            transport.slurm_job.clone(),
        );
        let thread = ConnectionThread {
            run: self.run.clone(),
            host_name: self.name.clone(),
            executable: self.executable.clone(),
            read_timeout: self.session_config.read_timeout,
            transport,
            state,
        };
        thread_handles.push(std::thread::Builder::new().spawn(move || {
            thread.run_to_completion(outgoing_receiver, reply_sender);
            // The directory stays locked until the guest has powered off.
            drop(guest_cache);
        })?);
        Ok(connection)
    }

    /// For a virtme-ng host, locks the local directory in which the guest's files persist.
    fn open_guest_cache(&self) -> Result<Option<ScratchCheckout>> {
        let Host::Virtme(_) = self.host else { return Ok(None) };
        let workspace = &self.run.workspace;
        let name_digest = Hasher::default().add_field(&self.name).finish();
        let name = format!("guest-{}", &name_digest.to_hex()[..8]);
        Ok(Some(ScratchCheckout::open(&workspace.root, &name, &workspace.env, &[])?))
    }
}
