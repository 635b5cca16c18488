//! Forks the program into a reaper and a worker, so that no gate outlives it, however it exits.
//!
//! The reaper (the parent) keeps the original PID and controlling terminal. The worker does all
//! other work in a new session, so that no gate can open `/dev/tty` and spawning a gate needs no
//! `fork` to call `setsid`. The reaper forwards each interrupt as one byte on a control pipe. EOF
//! on that pipe tells the worker that the reaper was killed.

use std::io::{PipeReader, PipeWriter, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{SigHandler, Signal, signal};
use nix::unistd::{ForkResult, Pid, fork, setsid};

use super::cancel::{CancelLevel, raise_interrupt_level};
use super::signals;
use super::tree::kill_orphans;
use crate::model::report::Status;
use crate::shell::create_shell;

/// Signals that are closer together than this count as one interrupt. A signal often arrives
/// twice, for example when it is sent to a process and then to its group.
const DEBOUNCE_INTERVAL: Duration = Duration::from_millis(50);
/// How long the worker may take to write its report after the second interrupt.
const ABORT_TIMEOUT: Duration = Duration::from_secs(3);

/// What the reaper does with the daemons that gates started, when the worker exits normally.
#[derive(Clone, Copy, PartialEq)]
pub enum DaemonPolicy {
    Keep,
    Kill,
}

/// Forks, and returns only in the worker. The reaper waits for the worker and exits with its
/// status.
///
/// # Safety
/// No other thread may be running.
pub unsafe fn fork_worker(daemon_policy: DaemonPolicy) -> Result<()> {
    // Initializes the template shell while the current directory is known to exist.
    let _ = create_shell("/");
    let (control_reader, control_writer) = std::io::pipe()?;
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true)?;
    // If SIGCHLD were inherited as ignored, the kernel would discard children's exit statuses.
    // SAFETY: the default disposition installs no handler.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
    // SAFETY: the caller guarantees that the process is single-threaded.
    match unsafe { fork() }.context("cannot start the worker process")? {
        ForkResult::Parent { child } => {
            drop(control_reader);
            std::process::exit(run_reaper(child, control_writer, daemon_policy)?)
        }
        ForkResult::Child => {
            drop(control_writer);
            setsid()?;
            signals::install_worker_handlers()?;
            std::thread::spawn(move || read_control_pipe(control_reader));
            Ok(())
        }
    }
}

/// Forwards interrupts to `worker` until it exits, kills its orphans, and returns the exit code.
fn run_reaper(
    worker: Pid,
    mut control_pipe: PipeWriter,
    daemon_policy: DaemonPolicy,
) -> Result<i32> {
    static WAS_INTERRUPTED: AtomicBool = AtomicBool::new(false);
    let mut last_signal_at: Option<Instant> = None;
    signals::set_interrupt_handler(move || {
        WAS_INTERRUPTED.store(true, Ordering::SeqCst);
        let previous = last_signal_at.replace(Instant::now());
        if previous.is_none_or(|previous| previous.elapsed() > DEBOUNCE_INTERVAL) {
            let _ = control_pipe.write_all(b"!");
        }
    })?;
    // Ctrl-Z would suspend only the reaper and leave the gates running.
    // SAFETY: ignoring a signal installs no handler.
    unsafe { signal(Signal::SIGTSTP, SigHandler::SigIgn) }?;
    let exit_code = loop {
        let mut status = 0;
        // nix's `wait` fails for a process that a real-time signal has killed.
        // SAFETY: the kernel writes one `int` to `status`.
        match Errno::result(unsafe { libc::wait(&mut status) }).map(Pid::from_raw) {
            Ok(pid) if pid == worker && libc::WIFEXITED(status) => break libc::WEXITSTATUS(status),
            Ok(pid) if pid == worker => {
                kill_orphans(worker, true);
                return Ok(128 + libc::WTERMSIG(status));
            }
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error).context("cannot wait for the worker process"),
        }
    };
    let was_interrupted = WAS_INTERRUPTED.load(Ordering::SeqCst);
    // A higher exit code means that the worker aborted or panicked, possibly with gates running.
    let exited_abnormally = exit_code > Status::UsageError as i32;
    let kill_daemons = daemon_policy == DaemonPolicy::Kill;
    if was_interrupted || exited_abnormally || kill_daemons {
        kill_orphans(worker, kill_daemons);
    }
    Ok(if was_interrupted { Status::Interrupted as i32 } else { exit_code })
}

/// Runs on a thread of the worker. The first byte terminates the gates, the second aborts the run,
/// and EOF kills the gates.
fn read_control_pipe(mut control_pipe: PipeReader) {
    for level in [CancelLevel::Terminate, CancelLevel::Abort] {
        if control_pipe.read_exact(&mut [0]).is_err() {
            return raise_interrupt_level(CancelLevel::Kill);
        }
        raise_interrupt_level(level);
    }
    std::thread::sleep(ABORT_TIMEOUT);
    std::process::exit(Status::Interrupted as i32);
}
