//! The tracer process: waits for its tracees to stop, and resumes them as if they had not.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};

use anyhow::{Context, Result, bail, ensure};
use nix::errno::Errno;
use nix::libc::{self, c_int};
use nix::unistd::{ForkResult, dup2_stdout, fork, setsid};

use super::observer::Observer;
use super::recorder::Recorder;
use super::tracee::{Resumption, Tracee};
use crate::trace::analysis::event::Notice;
use crate::trace::log::LogDirectory;
use crate::trace::log::writer::LogWriter;

/// The hidden subcommand that runs a tracer.
pub const TRACER_SUBCOMMAND: &str = "__tracer";
/// The tracer's whole output if it has attached. Any other output is an error message.
pub const ATTACHED_REPLY: &str = "attached";
/// The signal of a system call's exit stop, under `PTRACE_O_TRACESYSGOOD`.
const CALL_EXIT_SIGNAL: c_int = libc::SIGTRAP | 0x80;
const PTRACE_EVENT_STOP: c_int = 128;
/// A restarted call begins its timeout again, so a steady stream of signals would block it forever.
const MAX_RESTARTS_PER_THREAD: u32 = 50;
/// The tracer collects the status of every stopped thread once in this many waits.
const WAITS_PER_DRAIN: u64 = 16;

/// `operands` are the log directory and the id of the process to trace. Forks, so that the tracer is
/// not a child of that process, and traces it until it and all its descendants have exited.
///
/// # Safety
/// No other thread may be running.
pub unsafe fn run_tracer(operands: &[OsString]) -> Result<u8> {
    let [directory, pid] = operands else { bail!("expected a log directory and a process id") };
    let leader = Tracee(pid.to_string_lossy().parse()?);
    // SAFETY: the caller guarantees that the process is single-threaded.
    if let ForkResult::Parent { .. } = unsafe { fork() }? {
        return Ok(0);
    }
    isolate_process()?;
    let null_device = File::options().write(true).open("/dev/null")?;
    let result = LogWriter::create(&LogDirectory(directory.into()))
        .context("cannot create the tracer's log")
        .and_then(|log| attach_process(leader).map(|()| log));
    let reply =
        result.as_ref().map_or_else(|error| format!("{error:#}"), |_| ATTACHED_REPLY.into());
    // The launcher continues when the pipe closes. If it was killed, there is nothing to tell it.
    let _ = io::stdout().write_all(reply.as_bytes()).and_then(|()| io::stdout().flush());
    dup2_stdout(null_device)?;
    trace_descendants(leader, Observer::new(Recorder::new(result?)));
    Ok(0)
}

fn attach_process(leader: Tracee) -> Result<()> {
    // Otherwise `/proc/PID/cwd` would be that of another process.
    let own_entry = std::fs::read_link("/proc/self").unwrap_or_default();
    ensure!(own_entry == std::process::id().to_string(), "/proc belongs to another PID namespace");
    leader.attach().context("the kernel refuses ptrace")
}

/// Makes sure that only `SIGKILL` ends this process before its tracees, and that it keeps none of
/// their pipes open.
fn isolate_process() -> Result<()> {
    setsid()?;
    nix::sys::signal::SigSet::all().thread_block()?;
    // The kernel sends this for each stop. Ignored, it costs nothing, and `waitpid` still reports
    // tracees.
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
    let names = std::fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.file_name());
    let descriptors: Vec<c_int> = names.filter_map(|name| name.to_str()?.parse().ok()).collect();
    for fd in descriptors.into_iter().filter(|fd| *fd > libc::STDERR_FILENO) {
        // SAFETY: this process has opened no descriptor that is still in use.
        unsafe { libc::close(fd) };
    }
    Ok(())
}

/// The wait statuses of the tracees. `waitpid` prefers the newest thread, so busy threads would
/// starve an older one if the others were not drained regularly.
#[derive(Default)]
struct StatusQueue {
    pending: VecDeque<(Tracee, c_int)>,
    wait_count: u64,
}

impl StatusQueue {
    /// Returns `None` when no tracee remains.
    fn wait_for_status(&mut self) -> Option<(Tracee, c_int)> {
        if self.pending.is_empty() {
            self.pending.push_back(wait_for_tracee(0)?);
            self.wait_count += 1;
            if self.wait_count.is_multiple_of(WAITS_PER_DRAIN) {
                self.pending.extend(std::iter::from_fn(|| wait_for_tracee(libc::WNOHANG)));
            }
        }
        self.pending.pop_front()
    }
}

/// nix's `waitpid` fails for a real-time signal.
fn wait_for_tracee(flags: c_int) -> Option<(Tracee, c_int)> {
    loop {
        let mut status = 0;
        // SAFETY: the kernel writes one `int` to `status`.
        match Errno::result(unsafe { libc::waitpid(-1, &mut status, libc::__WALL | flags) }) {
            Ok(id @ 1..) => return Some((Tracee(id), status)),
            Err(Errno::EINTR) => {}
            _ => return None,
        }
    }
}

fn trace_descendants(leader: Tracee, mut observer: Observer) {
    let mut restart_counts = HashMap::new();
    let mut statuses = StatusQueue::default();
    while let Some((tracee, status)) = statuses.wait_for_status() {
        if status >> 16 == libc::PTRACE_EVENT_EXIT {
            // A traced zombie's pidfd is readable before its parent can reap it, and tokio panics
            // in between. The thread makes no further system call, so it needs no tracer.
            tracee.resume(Resumption::Detach);
        } else if libc::WIFSTOPPED(status) {
            tracee.resume(handle_stop(tracee, status, &mut observer, &mut restart_counts));
            continue;
        }
        observer.remove_thread(tracee);
        restart_counts.remove(&tracee);
        // The attempt will be discarded, so none of its processes may remain. Exiting kills them.
        if tracee == leader && observer.recorder.has_interference() {
            break;
        }
    }
    observer.recorder.finish();
}

fn handle_stop(
    tracee: Tracee,
    status: c_int,
    observer: &mut Observer,
    restart_counts: &mut HashMap<Tracee, u32>,
) -> Resumption {
    match (status >> 16, libc::WSTOPSIG(status)) {
        (libc::PTRACE_EVENT_SECCOMP, _) => return observer.observe_call_entry(tracee),
        (libc::PTRACE_EVENT_EXEC, _) => observer.observe_new_program(tracee),
        (PTRACE_EVENT_STOP, libc::SIGSTOP | libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU) => {
            // `ps` and `/proc` show the state of a stopped tracee as `t`, not as `T`.
            record_interference(observer, "a signal stops one of its processes");
            return Resumption::Listen;
        }
        // A new thread, or a SIGCONT, which wakes every thread of a traced process.
        (PTRACE_EVENT_STOP, _) if tracee.is_interrupted() => {
            hide_interruption(tracee, observer, restart_counts);
        }
        (0, CALL_EXIT_SIGNAL) => observer.observe_call_exit(tracee),
        (0, signal) => {
            if tracee.is_interrupted() && tracee.ignores_signal(signal) {
                hide_interruption(tracee, observer, restart_counts);
            }
            return Resumption::DeliverSignal(signal);
        }
        _ => {}
    }
    Resumption::Continue
}

/// A signal that a process ignores still wakes it while it is traced, and calls such as `epoll_wait`
/// or a socket read with a timeout then fail with `EINTR`. This restarts such a call.
fn hide_interruption(
    tracee: Tracee,
    observer: &mut Observer,
    restart_counts: &mut HashMap<Tracee, u32>,
) {
    let restart_count = restart_counts.entry(tracee).or_default();
    *restart_count = restart_count.saturating_add(1);
    if !tracee.restart_call() || *restart_count > MAX_RESTARTS_PER_THREAD {
        record_interference(observer, "ignored signals interrupt its system calls");
    }
}

fn record_interference(observer: &mut Observer, reason: &str) {
    observer.recorder.record_notice(Notice::Interference(reason.to_owned()));
}
