//! Spawns one process with duct, and enforces its timeout, memory limit and cancellation.

use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::cancel::{CancelLevel, CancellationToken, get_interrupt_level};
use super::listener::OutputListener;
use super::pipe::OutputPipe;
use super::program::find_program;
use super::signals;
use super::tree::{JOB_MARKER_VARIABLE, ProcessTree, generate_marker};
use crate::env::Env;
use crate::model::outcome::{ProcessExit, StopReason};

/// How often the timeout and the cancellation token are checked while a process is silent.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const DEFAULT_GRACE_PERIOD: Duration = Duration::from_secs(3);
/// How long the other members of a process group may keep running after its leader has exited,
/// for example a `tee` that is still writing.
const GROUP_EXIT_TIMEOUT: Duration = Duration::from_millis(250);

/// A command to run under supervision, and its limits.
pub struct Process {
    pub argv: Vec<OsString>,
    /// The working directory.
    pub dir: Utf8PathBuf,
    /// The complete environment: nothing is inherited.
    pub env: Env,
    /// The maximum running time, excluding the time for which the listener reports it as queued.
    pub timeout: Option<Duration>,
    /// The delay between SIGTERM and SIGKILL.
    pub grace_period: Duration,
    /// The maximum total resident set size of the process and its descendants, in bytes.
    pub memory_limit: Option<u64>,
    /// Whether descendants keep running after the process exits, until the result's
    /// `BackgroundChildren` is dropped.
    pub keep_children: bool,
    /// Defaults to `/dev/null`.
    pub stdin: Option<OwnedFd>,
    /// Defaults to the listener.
    pub stdout: Option<OwnedFd>,
    /// Defaults to the listener.
    pub stderr: Option<OwnedFd>,
}

/// How a supervised process ended.
pub struct ProcessResult {
    pub exit: ProcessExit,
    /// Whether other processes remained in its process group after it exited, and were killed.
    pub killed_group_members: bool,
    /// Present if `keep_children` was set and the supervisor did not stop the process.
    pub background_children: Option<BackgroundChildren>,
}

impl ProcessResult {
    fn new(exit: ProcessExit) -> Self {
        ProcessResult { exit, killed_group_members: false, background_children: None }
    }
}

/// The descendants of a process that ran with `keep_children`. Dropping this terminates them.
pub struct BackgroundChildren(ProcessTree);

impl Drop for BackgroundChildren {
    fn drop(&mut self) {
        let mut sleep = || std::thread::sleep(POLL_INTERVAL / 10);
        stop_tree(
            &mut self.0,
            DEFAULT_GRACE_PERIOD,
            &CancellationToken::new_shielded(),
            &mut sleep,
        );
    }
}

impl Process {
    /// Creates a command with no timeout and no memory limit.
    pub fn new(argv: &[impl Into<OsString> + Clone], dir: &Utf8Path, env: &Env) -> Self {
        Process {
            argv: argv.iter().cloned().map(Into::into).collect(),
            dir: dir.to_owned(),
            env: env.clone(),
            timeout: None,
            grace_period: DEFAULT_GRACE_PERIOD,
            memory_limit: None,
            keep_children: false,
            stdin: None,
            stdout: None,
            stderr: None,
        }
    }

    /// Runs the process until it exits, exceeds a limit or `token` is cancelled, and forwards its
    /// output to `listener`. Returns `Err` only if the process could not be spawned.
    pub fn supervise(
        mut self,
        token: &CancellationToken,
        listener: &mut dyn OutputListener,
    ) -> Result<ProcessResult> {
        if token.is_cancelled() {
            return Ok(ProcessResult::new(ProcessExit::Stopped(StopReason::Cancelled)));
        }
        let (handle, mut tree, mut pipe) = self.spawn()?;
        let stop_reason = match self.wait_for_exit(&handle, &mut tree, &mut pipe, token, listener) {
            Ok(status) if self.keep_children => {
                pipe.forward_buffered_output(listener);
                pipe.discard_future_output();
                tree.untrack_group_if_empty();
                let background_children = Some(BackgroundChildren(tree));
                return Ok(ProcessResult {
                    background_children,
                    ..ProcessResult::new(convert_status(status))
                });
            }
            Ok(status) => {
                let killed_group_members = kill_remaining_group_members(&tree, &mut pipe, listener);
                pipe.forward_buffered_output(listener);
                let result = ProcessResult::new(convert_status(status));
                return Ok(ProcessResult { killed_group_members, ..result });
            }
            Err(stop_reason) => stop_reason,
        };
        pipe.close_pidfd();
        let is_out_of_memory = matches!(stop_reason, StopReason::OutOfMemory(_));
        let grace_period = if is_out_of_memory { Duration::ZERO } else { self.grace_period };
        stop_tree(&mut tree, grace_period, token, &mut || {
            let started_at = Instant::now();
            while started_at.elapsed() < POLL_INTERVAL / 5 {
                pipe.forward_output(POLL_INTERVAL, listener);
            }
        });
        pipe.forward_buffered_output(listener);
        Ok(ProcessResult::new(ProcessExit::Stopped(stop_reason)))
    }

    fn spawn(&mut self) -> Result<(duct::Handle, ProcessTree, OutputPipe)> {
        let (name, args) = self.argv.split_first().context("the command is empty")?;
        let dir = self.dir.clone();
        let program = find_program(name, &dir, &self.env)
            .ok_or_else(|| diagnose_missing_program(name, &dir))?;
        let (reader, writer) = std::io::pipe()?;
        let marker = generate_marker();
        let mut env = std::mem::take(&mut self.env);
        env.set(JOB_MARKER_VARIABLE, &marker);
        let resolve_stream = |redirection: Option<OwnedFd>| {
            redirection.map_or_else(|| writer.try_clone().map(OwnedFd::from), Ok)
        };
        let command = duct::cmd(&program, args)
            .unchecked()
            .stdout_file(resolve_stream(self.stdout.take())?)
            .stderr_file(resolve_stream(self.stderr.take())?)
            // The environment is set here because duct would copy every variable twice more. None
            // of these options needs `fork`, so std uses the much faster `posix_spawn`.
            .before_spawn(move |command| {
                command.envs(env.iter()).current_dir(&dir).process_group(0);
                Ok(())
            })
            .full_env([("", ""); 0]);
        let command = match self.stdin.take() {
            Some(stdin) => command.stdin_file(stdin),
            None => command.stdin_null(),
        };
        let handle = command.start().with_context(|| match self.dir.is_dir() {
            true => format!("cannot start {}", program.display()),
            false => format!("the directory {} does not exist", self.dir),
        })?;
        let pids = handle.pids();
        ensure!(pids.len() == 1, "expected one process, but duct started {}", pids.len());
        let leader = Pid::from_raw(pids[0] as i32);
        let pipe_inode = nix::sys::stat::fstat(&reader).ok().map(|stat| stat.st_ino);
        let tree = ProcessTree::new(leader, marker, pipe_inode);
        Ok((handle, tree, OutputPipe::new(reader, writer, leader)))
    }

    /// Forwards output until the process exits (`Ok`) or must be stopped (`Err`, with the reason).
    fn wait_for_exit(
        &self,
        handle: &duct::Handle,
        tree: &mut ProcessTree,
        pipe: &mut OutputPipe,
        token: &CancellationToken,
        listener: &mut dyn OutputListener,
    ) -> Result<ExitStatus, StopReason> {
        let mut running_time = Duration::ZERO;
        let (mut last_poll_at, mut last_tick_at) = (Instant::now(), Instant::now());
        loop {
            let was_queued = listener.is_queued();
            if pipe.forward_output(POLL_INTERVAL, listener)
                && let Some(output) = handle.try_wait().map_err(|_| StopReason::Cancelled)?
            {
                // The sender of an interrupt may also have signalled the process, whose exit
                // status is then a response to that signal and not a result.
                signals::process_pending_interrupts();
                let is_unreliable = output.status.success() || get_interrupt_level().is_some();
                return match is_unreliable && token.is_cancelled() {
                    true => Err(StopReason::Cancelled),
                    false => Ok(output.status),
                };
            }
            let previous_poll_at = std::mem::replace(&mut last_poll_at, Instant::now());
            if !was_queued {
                running_time += last_poll_at - previous_poll_at;
            }
            if token.is_cancelled() {
                return Err(StopReason::Cancelled);
            }
            if let Some(timeout) = self.timeout.filter(|timeout| running_time >= *timeout) {
                return Err(StopReason::TimedOut(timeout));
            }
            if last_poll_at - last_tick_at >= 2 * POLL_INTERVAL {
                last_tick_at = last_poll_at;
                listener.on_tick();
                if let Some(limit) = self.memory_limit
                    && tree.measure_resident_bytes() > limit
                {
                    return Err(StopReason::OutOfMemory(limit));
                }
            }
        }
    }
}

/// Returns the reason why `find_program` did not resolve `name` from `dir`.
fn diagnose_missing_program(name: &OsStr, dir: &Utf8Path) -> Error {
    let name = name.to_string_lossy();
    if !dir.is_dir() {
        anyhow!("the directory {dir} does not exist")
    } else if !name.contains('/') {
        anyhow!("`{name}` is not on PATH")
    } else if dir.join(&*name).exists() {
        anyhow!("`{name}` is not executable")
    } else {
        anyhow!("`{name}` does not exist in {dir}")
    }
}

/// Sends SIGTERM to `tree`, then SIGKILL after `grace_period` or as soon as `token` reaches `Kill`.
/// `wait_briefly` is called between checks.
fn stop_tree(
    tree: &mut ProcessTree,
    grace_period: Duration,
    token: &CancellationToken,
    wait_briefly: &mut dyn FnMut(),
) {
    let started_at = Instant::now();
    let is_in_grace_period =
        || started_at.elapsed() < grace_period && token.get_level() < Some(CancelLevel::Kill);
    if is_in_grace_period() {
        tree.terminate_all();
    }
    while is_in_grace_period() && tree.has_members() {
        wait_briefly();
    }
    tree.kill_all();
}

/// Kills the processes that are still in the group `GROUP_EXIT_TIMEOUT` after its leader exited,
/// and returns true if there were any. A daemon has left the group, so it keeps running.
fn kill_remaining_group_members(
    tree: &ProcessTree,
    pipe: &mut OutputPipe,
    listener: &mut dyn OutputListener,
) -> bool {
    let started_at = Instant::now();
    while !tree.is_group_empty() {
        if started_at.elapsed() > GROUP_EXIT_TIMEOUT {
            return tree.kill_group();
        }
        pipe.close_pidfd();
        pipe.forward_output(POLL_INTERVAL, listener);
    }
    false
}

fn convert_status(status: ExitStatus) -> ProcessExit {
    match (status.code(), status.signal().map(Signal::try_from)) {
        (Some(code), _) => ProcessExit::Code(code),
        (None, Some(Ok(signal))) => ProcessExit::Signal(signal.as_str()),
        (None, _) => ProcessExit::Signal("a real-time signal"),
    }
}
