//! Finds and signals all descendants of a supervised process, including those that daemonized.
//!
//! A process belongs to the tree if any of these holds: it is in the leader's process group, its
//! parent is in the tree, its environment contains the tree's marker, or it writes to the tree's
//! output pipe. A descendant often fails one of these tests, but rarely all four.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpid, getsid};

use super::table::{self, ProcessInfo};

/// The environment variable whose value identifies the descendants of one supervised process.
pub const JOB_MARKER_VARIABLE: &str = "GATEWORK_JOB";
/// Bounds the retries for a process that SIGKILL cannot end, such as one in uninterruptible sleep.
const MAX_KILL_ATTEMPTS: usize = 400;
const KILL_RETRY_INTERVAL: Duration = Duration::from_millis(5);

/// Generates a unique value for `GATEWORK_JOB`, of the form `PID.NANOSECONDS.COUNTER;`. It is
/// appended to the inherited value, so that an enclosing run also recognises the process.
pub fn generate_marker() -> String {
    static COUNTER: AtomicU64 = AtomicU64::new(0);
    static PREFIX: LazyLock<String> = LazyLock::new(|| {
        let inherited_marker = std::env::var(JOB_MARKER_VARIABLE).unwrap_or_default();
        // The PID alone is not unique across PID namespaces.
        let nanoseconds = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
        format!("{inherited_marker}{}.{nanoseconds:x}", getpid())
    });
    format!("{}.{};", *PREFIX, COUNTER.fetch_add(1, Ordering::Relaxed))
}

/// A supervised process and all of its descendants.
pub struct ProcessTree {
    group_id: Option<Pid>,
    marker: String,
    pipe_inode: Option<u64>,
    /// Whether each process examined so far is in the tree, by PID and start time.
    membership: HashMap<(Pid, u64), bool>,
}

impl ProcessTree {
    /// `leader` leads its own process group, has `marker` in its environment, and writes its
    /// output to the pipe with the inode `pipe_inode`.
    pub fn new(leader: Pid, marker: String, pipe_inode: Option<u64>) -> Self {
        ProcessTree { group_id: Some(leader), marker, pipe_inode, membership: HashMap::new() }
    }

    pub fn is_group_empty(&self) -> bool {
        !signal_group(self.group_id, None)
    }

    /// Stops tracking the process group if it is empty, because the kernel can then reuse its ID
    /// for an unrelated group.
    pub fn untrack_group_if_empty(&mut self) {
        self.group_id = self.group_id.filter(|_| !self.is_group_empty());
    }

    /// Sends SIGKILL to the process group. Returns true if it contained a running process.
    pub fn kill_group(&self) -> bool {
        let has_members =
            table::list_processes().iter().any(|process| Some(process.group_id) == self.group_id);
        signal_group(self.group_id, Some(Signal::SIGKILL)) && has_members
    }

    /// Sends SIGTERM to every member, followed by SIGCONT in case the member is stopped.
    pub fn terminate_all(&mut self) {
        let mut members = self.list_members();
        // Oldest first: a nested run must receive the signal before its gates do, or it would
        // accept the exit codes with which they respond to it.
        members.sort_by_key(|member| member.start_time);
        for member in members {
            let _ = kill(member.pid, Signal::SIGTERM);
            let _ = kill(member.pid, Signal::SIGCONT);
        }
    }

    /// Sends SIGKILL to every member, repeatedly, until the tree is empty.
    pub fn kill_all(&mut self) {
        let group_id = self.group_id;
        kill_until_empty(|| {
            // List before killing: a child is found through its parent only while the parent runs.
            let members = self.list_members();
            signal_group(group_id, Some(Signal::SIGKILL));
            members
        });
    }

    pub fn has_members(&mut self) -> bool {
        !self.list_members().is_empty()
    }

    /// Returns the sum of the members' resident set sizes.
    pub fn measure_resident_bytes(&mut self) -> u64 {
        self.list_members().iter().map(|member| member.resident_bytes).sum()
    }

    fn list_members(&mut self) -> Vec<ProcessInfo> {
        let own_pid = getpid();
        let has_marker_or_pipe = |pid| {
            has_marker(pid, &self.marker)
                || self.pipe_inode.is_some_and(|inode| table::is_writing_to_pipe(pid, inode))
        };
        let members = select_subtrees(table::list_processes(), |process| {
            // Direct children are excluded, because until `exec` they share this process's
            // environment and descriptors.
            Some(process.group_id) == self.group_id
                || (process.pid != own_pid
                    && process.parent_pid != own_pid
                    && *self
                        .membership
                        .entry((process.pid, process.start_time))
                        .or_insert_with(|| has_marker_or_pipe(process.pid)))
        });
        self.membership
            .extend(members.iter().map(|member| ((member.pid, member.start_time), true)));
        members
    }
}

/// Kills the processes that remain after `worker` has exited. Called in the reaper.
///
/// An orphan that has one of the worker's markers is a daemon that a finished gate started
/// deliberately, since the worker kills the other processes of a gate. It is killed only if
/// `include_daemons` is true.
pub fn kill_orphans(worker: Pid, include_daemons: bool) {
    let own_pid = getpid();
    // The worker's part of a marker either follows an enclosing run's part or starts the value.
    let marker_prefixes = [format!(";{worker}."), format!("={worker}.")];
    let is_daemon = |pid| marker_prefixes.iter().any(|prefix| has_marker(pid, prefix));
    kill_until_empty(|| {
        select_subtrees(table::list_processes(), |process| {
            getsid(Some(process.pid)) == Ok(worker)
                || (process.parent_pid == own_pid && (include_daemons || !is_daemon(process.pid)))
        })
    });
}

/// Returns true if `killpg` succeeded. With `signal` `None`, it only tests that the group exists.
fn signal_group(group_id: Option<Pid>, signal: Option<Signal>) -> bool {
    group_id.is_some_and(|group_id| killpg(group_id, signal).is_ok())
}

fn has_marker(pid: Pid, marker: &str) -> bool {
    memchr::memmem::find(&table::read_environment(pid), marker.as_bytes()).is_some()
}

/// Returns the `processes` that satisfy `is_root`, and their descendants.
fn select_subtrees(
    processes: Vec<ProcessInfo>,
    is_root: impl FnMut(&ProcessInfo) -> bool,
) -> Vec<ProcessInfo> {
    let (mut selected, mut remaining): (Vec<_>, Vec<_>) = processes.into_iter().partition(is_root);
    let mut index = 0;
    while let Some(parent_pid) = selected.get(index).map(|process| process.pid) {
        selected.extend(remaining.extract_if(.., |process| process.parent_pid == parent_pid));
        index += 1;
    }
    selected
}

/// Sends SIGKILL to the result of `list_targets` until it has no process that can be signalled.
fn kill_until_empty(mut list_targets: impl FnMut() -> Vec<ProcessInfo>) {
    for _ in 0..MAX_KILL_ATTEMPTS {
        let targets = list_targets();
        if targets.iter().filter(|target| kill(target.pid, Signal::SIGKILL).is_ok()).count() == 0 {
            return;
        }
        std::thread::sleep(KILL_RETRY_INTERVAL);
    }
}
