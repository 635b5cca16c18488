//! The policy of `--watch`: which changes cancel a gate, which start a new run, and which are
//! attributed to gates.
//!
//! A write by a gate is indistinguishable from an edit by the user. To avoid an endless loop, a
//! series of stale runs first disables cancellation, and then attributes the changed files to the
//! gates.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;

use super::running_gates::RunningGates;
use super::scanner::{ChangeScanner, ScanRate};
use crate::config::FILE_NAME;
use crate::config::graph::GateIndex;
use crate::files::paths::globs::{Globs, replace_variables_with_wildcards};
use crate::files::paths::path::TreePath;
use crate::files::{Changes, FileStat};
use crate::gate::context::RunContext;
use crate::model::plan::Request;
use crate::process::{CancelLevel, get_interrupt_level};
use crate::run::plan_run;

/// After this many consecutive stale runs, edits no longer cancel gates.
const MAX_CANCELLABLE_RUNS: u32 = 3;
/// In the last of this many consecutive stale runs, the changed files are attributed to the gates.
const MAX_STALE_RUNS: u32 = 5;
/// The maximum number of scans to wait for a burst of edits, such as `git checkout`, to end.
const MAX_DEBOUNCE_SCANS: usize = 20;

/// The state that persists between runs.
pub struct Watcher {
    /// The number of consecutive runs during which a relevant file changed.
    stale_run_count: u32,
    /// The files attributed to gates. Changes to them are ignored during a run.
    gate_written_paths: BTreeSet<TreePath>,
    /// The destinations of gatework's own reports and output. Changes to them are always ignored.
    report_paths: Vec<PathBuf>,
}

/// One run, and the wait for the next edit after it.
pub struct WatchRound<'a> {
    watcher: &'a mut Watcher,
    run: Arc<RunContext>,
    scanner: ChangeScanner,
    running_gates: Arc<RunningGates>,
    planned_gates: Vec<GateIndex>,
    /// The `outputs` of `planned_gates`.
    outputs: Globs,
    /// The changes since the start of the round that were already evaluated.
    handled_changes: Changes,
}

/// Whether files that affect a run changed while it was in progress.
pub enum PostRunChanges {
    Unchanged,
    /// These files were edited, so the run must be repeated.
    Stale(Vec<TreePath>),
    /// These files changed after repeated stale runs, so they are attributed to gates and ignored
    /// in later runs.
    WrittenByGate(Vec<TreePath>),
}

impl Watcher {
    /// Changes to `report_paths`, and to the files that stdout and stderr are redirected to, are
    /// ignored.
    pub fn new(report_paths: impl Iterator<Item = PathBuf>) -> Watcher {
        let report_paths =
            report_paths.chain(["/dev/stdout", "/dev/stderr"].map(PathBuf::from)).collect();
        Watcher { stale_run_count: 0, gate_written_paths: BTreeSet::new(), report_paths }
    }

    /// Records the state of the tree before `request` runs, and registers an observer of gates with
    /// `run`.
    pub fn start_round(
        &mut self,
        run: &Arc<RunContext>,
        request: &Request,
    ) -> Result<WatchRound<'_>> {
        // If planning fails, the round has no gates and waits for an edit of `gates.ron`.
        let gates = plan_run(run, request).into_iter().flat_map(|plan| plan.gates);
        let planned_gates: Vec<_> = gates.map(|gate| gate.index).collect();
        let output_patterns: Vec<_> = planned_gates
            .iter()
            .flat_map(|&index| &run.workspace.graph.get_gate(index).outputs)
            .map(|pattern| replace_variables_with_wildcards(pattern))
            .collect();
        let running_gates = Arc::<RunningGates>::default();
        run.set_observer(running_gates.clone());
        Ok(WatchRound {
            watcher: self,
            run: run.clone(),
            scanner: ChangeScanner::new(run)?,
            running_gates,
            planned_gates,
            outputs: Globs::new(&output_patterns),
            handled_changes: Changes::new(),
        })
    }
}

impl WatchRound<'_> {
    /// Calls `run_gates`, while a second thread cancels the gates whose inputs are edited.
    pub fn supervise_run<T>(&mut self, run_gates: impl FnOnce() -> T) -> T {
        let is_finished = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let poll_thread =
                scope.spawn(|| self.poll_changes(&|| is_finished.load(Ordering::SeqCst)));
            // The scope joins `poll_thread`, so it must be stopped after a panic too.
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(run_gates));
            is_finished.store(true, Ordering::SeqCst);
            poll_thread.thread().unpark();
            result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn poll_changes(&mut self, is_finished: &dyn Fn() -> bool) {
        let (mut previous_edits, mut snapshot_count) = (Changes::new(), 0);
        while !is_finished() && self.watcher.stale_run_count < MAX_CANCELLABLE_RUNS {
            let mut edits = self.scan_changes().unwrap_or_default();
            edits.retain(|path, _| !self.is_written_by_gate(path));
            // Wait for two equal scans: while writes continue, the writer may be a gate, such as a
            // formatter.
            if !edits.is_empty() && edits == previous_edits {
                self.cancel_stale_gates(&edits);
            }
            // A gate whose cache key was computed since the scan may have inputs that are not
            // watched yet.
            let cache = &self.run.cache;
            let has_new_snapshot = || cache.get_input_snapshots().len() != snapshot_count;
            let rate = if edits.is_empty() { ScanRate::Idle } else { ScanRate::Debounce };
            self.scanner.wait_for_next_scan(rate, &|| is_finished() || has_new_snapshot());
            (previous_edits, snapshot_count) = (edits, cache.get_input_snapshots().len());
        }
    }

    /// Cancels the whole run if `edits` include `gates.ron`. Otherwise cancels each running gate
    /// that has a changed input or no known inputs.
    fn cancel_stale_gates(&self, edits: &Changes) {
        if edits.contains_key(&FILE_NAME.into()) {
            return self.run.options.cancel.cancel(CancelLevel::Terminate);
        }
        // A gate's cache lookup precedes its start, so reading the tokens first cannot miss a
        // gate's snapshot.
        let tokens = self.running_gates.get_tokens();
        let snapshots = self.run.cache.get_input_snapshots();
        for (name, token) in &tokens {
            let snapshot = snapshots.get(name).filter(|snapshot| snapshot.has_known_inputs());
            let is_stale = snapshot.is_none_or(|snapshot| {
                snapshot.find_changes().keys().any(|path| !self.is_written_by_gate(path))
            });
            if is_stale {
                token.cancel(CancelLevel::Terminate);
            }
        }
    }

    /// Like [`ChangeScanner::scan_changes`], without the report files, which are identified by
    /// inode.
    fn scan_changes(&mut self) -> Option<Changes> {
        let mut changes = self.scanner.scan_changes()?;
        let report_inodes: Vec<_> = self
            .watcher
            .report_paths
            .iter()
            .map(|path| FileStat::from_path_following_links(path).inode)
            .collect();
        // A missing file has the inode 0.
        changes.retain(|_, stat| stat.inode == 0 || !report_inodes.contains(&stat.inode));
        Some(changes)
    }

    /// Scans until the result equals the previous one, at most `MAX_DEBOUNCE_SCANS` times, and
    /// returns it.
    fn scan_until_stable(&mut self) -> Changes {
        let mut previous = self.handled_changes.clone();
        for _ in 0..MAX_DEBOUNCE_SCANS {
            match self.scan_changes() {
                Some(current) if current == previous => break,
                current => previous = current.unwrap_or(previous),
            }
            self.scanner.wait_for_next_scan(ScanRate::Debounce, &is_interrupted);
        }
        previous
    }

    fn is_written_by_gate(&self, path: &TreePath) -> bool {
        self.outputs.covers_path(&path.0) || self.watcher.gate_written_paths.contains(path)
    }

    /// Returns those of `paths` that can affect the result of a run.
    fn filter_relevant<'p>(&self, paths: impl Iterator<Item = &'p TreePath>) -> Vec<TreePath> {
        let graph = &self.run.workspace.graph;
        let snapshots = self.run.cache.get_input_snapshots();
        // A predicate or a matrix may read any file. A matrix gate has no snapshot under its own
        // name, only its cells do.
        let has_unknown_inputs = self.planned_gates.iter().any(|&index| {
            let gate = graph.get_gate(index);
            gate.when.is_some()
                || !gate.requires.is_empty()
                || !snapshots.contains_key(graph.get_name(index))
        });
        let is_relevant = |path: &&TreePath| {
            has_unknown_inputs
                || path.0 == FILE_NAME.as_bytes()
                || self.outputs.covers_path(&path.0)
                || snapshots.values().any(|snapshot| snapshot.may_depend_on(path))
        };
        paths.filter(is_relevant).cloned().collect()
    }

    /// Determines whether the finished run is stale. An edit of `gates.ron` always makes it so.
    pub fn classify_changes(&mut self) -> PostRunChanges {
        self.handled_changes = self.scan_until_stable();
        let edits = self.filter_relevant(
            self.handled_changes.keys().filter(|path| !self.is_written_by_gate(path)),
        );
        self.watcher.stale_run_count += 1;
        if !edits.is_empty()
            && (self.watcher.stale_run_count < MAX_STALE_RUNS || edits.contains(&FILE_NAME.into()))
        {
            return PostRunChanges::Stale(edits);
        }
        self.watcher.stale_run_count = 0;
        self.watcher.gate_written_paths.extend(edits.iter().cloned());
        if edits.is_empty() {
            PostRunChanges::Unchanged
        } else {
            PostRunChanges::WrittenByGate(edits)
        }
    }

    /// Blocks until files that can affect a run are edited, and returns their paths. Returns `None`
    /// on an interrupt.
    pub fn wait_for_edit(&mut self) -> Option<Vec<TreePath>> {
        while !is_interrupted() {
            let current = self.scan_until_stable();
            let is_unhandled =
                |path: &&TreePath| current.get(path) != self.handled_changes.get(path);
            let paths: BTreeSet<_> =
                current.keys().chain(self.handled_changes.keys()).filter(is_unhandled).collect();
            let edits = self.filter_relevant(paths.into_iter());
            if !edits.is_empty() {
                // No gate is running, so these edits are the user's.
                edits.iter().for_each(|path| _ = self.watcher.gate_written_paths.remove(path));
                return Some(edits);
            }
            self.handled_changes = current;
            self.scanner.wait_for_next_scan(ScanRate::Idle, &is_interrupted);
        }
        None
    }
}

fn is_interrupted() -> bool {
    get_interrupt_level().is_some()
}
