//! The runner's side of tracing: rewrites commands to run under a tracer, and collects the result.

use std::ffi::OsString;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use camino::Utf8Path;

use super::analysis::event::{Event, Notice};
use super::log::LogDirectory;
use crate::files::temp_dir::TempDir;
use crate::process::{Process, get_current_exe};

/// The hidden subcommand that starts a tracer, and then executes its operands.
const LAUNCH_SUBCOMMAND: &str = "__trace";
/// The hidden subcommand that exits at once, as a command to test the tracer with.
const PROBE_SUBCOMMAND: &str = "__trace_probe";
/// Whether this platform has a tracer. The kernel may still refuse it.
pub const IS_SUPPORTED: bool =
    cfg!(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")));
/// An upper estimate of the time that tracing adds to one intercepted call.
const CALL_OVERHEAD: Duration = Duration::from_micros(100);
/// A timeout is attributed to tracing if that may have taken more than this fraction of the time.
const MAX_OVERHEAD_FRACTION: f64 = 0.1;

/// The traced commands of one gate or service. Dropping it discards their logs.
pub struct TraceSession {
    logs: LogDirectory,
    temp_dir: TempDir,
    /// The number of commands that `wrap_command` has rewritten. Each creates at least one log.
    launch_count: AtomicUsize,
}

impl TraceSession {
    pub fn new() -> Result<Self> {
        let temp_dir = TempDir::new()?;
        let logs = LogDirectory::initialize(temp_dir.as_std_path())
            .with_context(|| format!("cannot create a file in {}", temp_dir.as_str()))?;
        Ok(TraceSession { logs, temp_dir, launch_count: AtomicUsize::new(0) })
    }

    pub fn directory(&self) -> &Utf8Path {
        &self.temp_dir
    }

    /// Returns the words that make the command after them run traced. That command keeps the process
    /// id, parent, descriptors and exit status that it would have had.
    pub fn build_command_prefix(&self) -> Result<Vec<OsString>> {
        Ok(vec![get_current_exe()?.into(), LAUNCH_SUBCOMMAND.into(), self.directory().into()])
    }

    /// Makes `process` run traced, even if its program is missing here: it may exist in a sandbox.
    pub fn wrap_command(&self, process: &mut Process) -> Result<()> {
        let Process { argv, dir, .. } = process;
        // The launcher searches `PATH` itself, but does not know how `dir` was spelt.
        if let Some(name) = argv.first_mut().filter(|name| name.as_encoded_bytes().contains(&b'/'))
        {
            *name = dir.as_std_path().join(&*name).into();
        }
        self.launch_count.fetch_add(1, Ordering::SeqCst);
        argv.splice(0..0, self.build_command_prefix()?);
        Ok(())
    }

    /// Returns true if a command has done something that may fail because it is traced.
    pub fn has_interference(&self) -> bool {
        self.logs.has_interference()
    }

    /// Returns what the commands have done so far.
    pub fn read_trace(&self) -> Trace {
        Trace(self.logs.read_events())
    }

    /// Like `read_trace`, once every command has exited. A command without a log has not reached
    /// its program, for example because this executable was deleted.
    pub fn read_final_trace(&self) -> Trace {
        let mut trace = self.read_trace();
        if self.logs.count_logs() < self.launch_count.load(Ordering::SeqCst) {
            trace.add_notice(Notice::StartFailed);
        }
        trace
    }
}

/// The events of one or more sessions, with their times.
#[derive(Default)]
pub struct Trace(Vec<(u64, Event)>);

impl Trace {
    pub fn append(&mut self, mut other: Trace) {
        self.0.append(&mut other.0);
    }

    pub fn add_notice(&mut self, notice: Notice) {
        self.0.push((0, Event::Notice(notice)));
    }

    /// Returns the first reason why a command may have behaved differently because it was traced.
    pub fn find_interference(&self) -> Option<&str> {
        self.iter_notices().find_map(|notice| match notice {
            Notice::Interference(reason) => Some(reason.as_str()),
            _ => None,
        })
    }

    /// Returns the first reason why the trace may lack events.
    pub fn find_incompleteness(&self) -> Option<&str> {
        self.iter_notices().find_map(|notice| match notice {
            Notice::Incomplete(reason) => Some(reason.as_str()),
            _ => None,
        })
    }

    /// Returns true if a program could not be executed, for a reason that only an untraced attempt
    /// reports.
    pub fn has_start_failure(&self) -> bool {
        self.iter_notices().any(|notice| *notice == Notice::StartFailed)
    }

    pub fn has_killed_tracer(&self) -> bool {
        self.iter_notices().any(|notice| *notice == Notice::TracerKilled)
    }

    /// Returns true if tracing may have taken a significant part of `elapsed`.
    pub fn may_explain_timeout(&self, elapsed: Duration) -> bool {
        let counts = self.iter_notices().map(|notice| match notice {
            Notice::CallCount(count) => *count,
            _ => 0,
        });
        let call_count = u32::try_from(counts.sum::<u64>()).unwrap_or(u32::MAX);
        CALL_OVERHEAD.saturating_mul(call_count) > elapsed.mul_f64(MAX_OVERHEAD_FRACTION)
    }

    /// Returns the events in chronological order.
    pub fn into_events(mut self) -> Vec<Event> {
        self.0.sort_by_key(|(time, _)| *time);
        self.0.into_iter().map(|(_, event)| event).collect()
    }

    fn iter_notices(&self) -> impl Iterator<Item = &Notice> {
        self.0.iter().filter_map(|(_, event)| match event {
            Event::Notice(notice) => Some(notice),
            _ => None,
        })
    }
}

/// Traces a trivial command, and returns the reason if that does not work on this machine.
pub fn find_tracer_error() -> Option<String> {
    run_probe().err().map(|error| format!("{error:#}"))
}

fn run_probe() -> Result<()> {
    ensure!(IS_SUPPORTED, "the tracer needs Linux on x86-64 or AArch64");
    let session = TraceSession::new()?;
    let prefix = session.build_command_prefix()?;
    let status = Command::new(&prefix[0])
        .args(&prefix[1..])
        .args([get_current_exe()?.as_str(), PROBE_SUBCOMMAND])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()
        .context("cannot start the tracer")?;
    let mut has_access = false;
    for event in session.read_trace().into_events() {
        match event {
            Event::Notice(Notice::Incomplete(reason) | Notice::Interference(reason)) => {
                bail!(reason)
            }
            event => has_access |= matches!(event, Event::Access(_)),
        }
    }
    ensure!(status.success() && has_access, "a traced test command ended with {status}");
    Ok(())
}

/// Runs the hidden subcommand `name` and returns its exit code, or `None` if it is not one of the
/// tracer's.
///
/// # Safety
/// No other thread may be running.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub unsafe fn run_internal_command(name: &str, operands: &[OsString]) -> Option<Result<u8>> {
    match name {
        PROBE_SUBCOMMAND => Some(Ok(0)),
        #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
        LAUNCH_SUBCOMMAND => Some(super::linux::launch_command(operands)),
        #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
        // SAFETY: the caller guarantees that the process is single-threaded.
        super::linux::TRACER_SUBCOMMAND => Some(unsafe { super::linux::run_tracer(operands) }),
        _ => None,
    }
}
