//! The process of a service: starting it, waiting until it is ready, and stopping it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::port::{CONNECT_SUBCOMMAND, allocate_port, is_port_open};
use crate::cache::GateTrace;
use crate::config::Ready;
use crate::env::Env;
use crate::files::temp_dir::TempDir;
use crate::gate::context::RunContext;
use crate::gate::logs::OutputLog;
use crate::model::job::{self, TMP_VARIABLE};
use crate::model::outcome::{Outcome, Verdict};
use crate::process::{CancelLevel, CancellationToken, OutputListener, Process, get_current_exe};
use crate::sandbox::Sandbox;
use crate::scheduler::task::TaskContext;
use crate::sync::lock;
use crate::text::tail::TailBuffer;
use crate::trace::{Trace, TraceSession};

const DEFAULT_READY_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A service that has become ready. Dropping it stops the process and waits for it.
pub struct RunningService {
    /// The expanded `env` of the service, which its gates get too.
    pub exports: Env,
    state: Arc<ServiceState>,
    cancel: CancellationToken,
    supervisor: Mutex<Option<JoinHandle<()>>>,
    port: u16,
    temp_dir: TempDir,
}

/// Why a service did not become ready.
pub enum StartError {
    /// The gate that was starting it was cancelled.
    Cancelled,
    /// It cannot be traced, for this reason.
    Interference(String),
    /// It exited or exceeded its `ready_timeout`. The outcome has its log.
    NotReady(Box<Outcome>),
    Other(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for StartError {
    fn from(error: E) -> Self {
        StartError::Other(error.into())
    }
}

/// The state that the supervising thread shares with the gates.
#[derive(Default)]
struct ServiceState {
    /// `None` if the service is not traced.
    trace_session: Option<TraceSession>,
    /// The process was stopped because tracing interfered with it, for this reason.
    interference: OnceLock<String>,
    /// The output has contained the text of `Ready::Log`.
    has_logged_ready: AtomicBool,
    /// Set when the process has exited: an error outcome with its log.
    exit_error: OnceLock<Outcome>,
    /// The tokens to cancel if the process exits.
    dependent_gates: Mutex<Vec<CancellationToken>>,
}

impl RunningService {
    /// Starts the service `name`, inside `sandbox` if there is one, and waits until it is ready.
    pub fn start(
        name: &str,
        run: &RunContext,
        context: &TaskContext,
        sandbox: Option<&Sandbox>,
        is_traced: bool,
    ) -> Result<Self, StartError> {
        let workspace = &run.workspace;
        let config = workspace.config();
        let service = config.services.get(name).context("it is not defined")?;
        let (temp_dir, port) = (TempDir::new()?, allocate_port()?);
        let mut env = workspace.env.clone();
        env.set(TMP_VARIABLE, temp_dir.as_str());
        job::assign_variables(&mut env, &config.env, &|_| false)?;
        env.set("PORT", port.to_string());
        job::assign_variables(&mut env, &service.env, &|_| false)?;
        let lookup = |name: &str| env.lookup_utf8(name);
        let dir = job::resolve_working_directory(&workspace.root, service.dir.as_ref(), &lookup)?;
        let trace_session = is_traced.then(TraceSession::new).transpose()?;
        let state = Arc::new(ServiceState { trace_session, ..ServiceState::default() });
        let create_process = |argv: &[String], session: Option<&TraceSession>| -> Result<Process> {
            let mut process = Process::new(argv, &dir, &env);
            context.apply_task_env(&mut process.env);
            session.map(|session| session.wrap_command(&mut process)).transpose()?;
            sandbox.map(|sandbox| sandbox.wrap_command(&mut process)).transpose()?;
            Ok(process)
        };

        let argv =
            job::build_argv(service.run.as_ref(), service.script.as_ref(), name, &[], &lookup)?;
        let process = create_process(&argv, state.trace_session.as_ref())?;
        let cancel = CancellationToken::new_shielded();
        let mut log = OutputLog::new(&run.logs, &format!("service-{name}"));
        log.add_secrets_from_env(&env);
        let ready_text = match &service.ready {
            Ready::Log(text) => Some(text.to_string()),
            Ready::Port | Ready::Probe(_) => None,
        };
        let output = ServiceOutput {
            log,
            ready_text,
            recent_output: Vec::new(),
            state: state.clone(),
            cancel: cancel.clone(),
        };
        let label = format!("service {name}");
        let running = RunningService {
            exports: service
                .env
                .iter_names()
                .filter_map(|name| Some((name, env.get(name)?)))
                .collect(),
            state,
            cancel,
            supervisor: Mutex::new(Some(std::thread::spawn(move || {
                output.supervise_process(process, &label)
            }))),
            port,
            temp_dir,
        };

        let timeout = service.ready_timeout.map_or(DEFAULT_READY_TIMEOUT, |timeout| timeout.0);
        let started_at = Instant::now();
        let run_probe = |argv: &[String], session| -> Result<bool> {
            let timeout = Some(timeout.saturating_sub(started_at.elapsed()));
            let probe = Process { timeout, ..create_process(argv, session)? };
            Ok(probe.supervise(&context.cancel, &mut TailBuffer::new(0))?.exit.is_success())
        };
        while started_at.elapsed() < timeout && running.state.exit_error.get().is_none() {
            if context.cancel.is_cancelled() {
                return Err(StartError::Cancelled);
            }
            let is_ready = match &service.ready {
                Ready::Log(_) => running.state.has_logged_ready.load(Ordering::SeqCst),
                Ready::Probe(command) => {
                    let argv = job::build_argv(Some(command), None, name, &[], &lookup)?;
                    let result = run_probe(&argv, running.state.trace_session.as_ref());
                    if !matches!(result, Ok(true))
                        && running.state.record_interference(TraceSession::read_trace)
                    {
                        break;
                    }
                    result?
                }
                Ready::Port if sandbox.is_none() => is_port_open(port),
                Ready::Port => {
                    let program = get_current_exe()?.to_string();
                    run_probe(&[program, CONNECT_SUBCOMMAND.into(), port.to_string()], None)?
                }
            };
            if is_ready {
                return Ok(running);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        let is_slowed_down = |session: &TraceSession| {
            running.get_exit_error().is_none() && session.read_trace().may_explain_timeout(timeout)
        };
        let interference = running.find_interference().or_else(|| {
            let session = running.state.trace_session.as_ref();
            session.is_some_and(is_slowed_down).then(|| "it exceeds `ready_timeout`".to_owned())
        });
        Err(match interference {
            Some(reason) => StartError::Interference(reason),
            None => StartError::NotReady(running.stop_unready(name, timeout).into()),
        })
    }

    /// Stops a service that exited or exceeded `timeout`, and returns the outcome for its gates.
    fn stop_unready(self, name: &str, timeout: Duration) -> Outcome {
        let state = self.state.clone();
        let has_exited = state.exit_error.get().is_some();
        drop(self);
        let mut outcome =
            state.exit_error.get().cloned().unwrap_or_else(|| Outcome::new(Verdict::Error));
        if !has_exited {
            let timeout = humantime::format_duration(timeout);
            outcome.reason = Some(format!("service {name} was not ready after {timeout}"));
        }
        outcome
    }

    /// Registers `token`, which is cancelled if the process exits before this value is dropped.
    pub fn cancel_on_exit(&self, token: &CancellationToken) {
        lock(&self.state.dependent_gates).push(token.clone());
    }

    /// An error outcome with the service's log, if the process has exited.
    pub fn get_exit_error(&self) -> Option<Outcome> {
        self.state.exit_error.get().cloned()
    }

    /// Returns why the service may not behave as it would without its tracer.
    pub fn find_interference(&self) -> Option<String> {
        let session = self.state.trace_session.as_ref()?;
        if session.has_interference() {
            self.state.record_interference(TraceSession::read_trace);
        }
        self.state.interference.get().cloned()
    }

    /// Adds what the service has done so far to `gate_trace`.
    pub fn extend_trace(&self, gate_trace: &mut GateTrace) {
        let Some(session) = &self.state.trace_session else { return };
        gate_trace.trace.append(session.read_trace());
        gate_trace
            .runner_paths
            .extend([session.directory(), &self.temp_dir].map(ToOwned::to_owned));
        gate_trace.service_ports.push(self.port);
    }

    pub fn is_traced(&self) -> bool {
        self.state.trace_session.is_some()
    }

    /// Stops the process and waits for it. The gates that still use it are cancelled.
    pub fn stop(&self) {
        self.cancel.cancel(CancelLevel::Terminate);
        lock(&self.supervisor).take().map(JoinHandle::join);
    }
}

impl ServiceState {
    /// Sets `interference` if the trace from `read_trace` shows any. Returns true if it is set.
    fn record_interference(&self, read_trace: fn(&TraceSession) -> Trace) -> bool {
        if let Some(trace) = self.trace_session.as_ref().map(read_trace) {
            let has_failed = trace.has_start_failure() || trace.has_killed_tracer();
            if let Some(reason) =
                trace.find_interference().or(has_failed.then_some("it does not run under a tracer"))
            {
                let _ = self.interference.set(reason.to_owned());
            }
        }
        self.interference.get().is_some()
    }
}

impl Drop for RunningService {
    fn drop(&mut self) {
        lock(&self.state.dependent_gates).clear();
        self.stop();
    }
}

/// Logs the output of a service, and searches it for the text of `Ready::Log`.
struct ServiceOutput {
    log: OutputLog,
    /// `None` once it has been found.
    ready_text: Option<String>,
    /// Enough of the latest output to find `ready_text` across two chunks.
    recent_output: Vec<u8>,
    state: Arc<ServiceState>,
    /// Stops the process.
    cancel: CancellationToken,
}

impl ServiceOutput {
    /// Runs `process` until it exits or is cancelled, and then cancels the dependent gates.
    fn supervise_process(mut self, mut process: Process, label: &str) {
        // This also tracks, and later kills, a server that moves itself to the background.
        process.keep_children = true;
        let mut outcome = match process.supervise(&self.cancel.clone(), &mut self) {
            Ok(result) => {
                Outcome::error(format!("{label} ended while it was needed: {}", result.exit))
            }
            Err(error) => Outcome::error(format!("{label}: {error:#}")),
        };
        self.log.close(&mut outcome, &mut |_| {});
        if !self.cancel.is_cancelled() {
            self.state.record_interference(TraceSession::read_final_trace);
        }
        let _ = self.state.exit_error.set(outcome);
        let dependent_gates = lock(&self.state.dependent_gates);
        dependent_gates.iter().for_each(|token| token.cancel(CancelLevel::Terminate));
    }
}

impl OutputListener for ServiceOutput {
    fn on_tick(&mut self) {
        let has_interference =
            self.state.trace_session.as_ref().is_some_and(TraceSession::has_interference);
        if has_interference && self.state.record_interference(TraceSession::read_trace) {
            self.cancel.cancel(CancelLevel::Terminate);
        }
    }

    fn on_output(&mut self, bytes: &[u8]) {
        self.log.write_chunk(bytes, &mut |_| {});
        let Some(ready_text) = &self.ready_text else { return };
        self.recent_output.extend_from_slice(bytes);
        if memchr::memmem::find(&self.recent_output, ready_text.as_bytes()).is_some() {
            self.state.has_logged_ready.store(true, Ordering::SeqCst);
            self.ready_text = None;
        } else {
            self.recent_output.drain(..self.recent_output.len().saturating_sub(ready_text.len()));
        }
    }
}
