//! Decides whether a push may proceed: the suite `pre-push` must pass on each distinct pushed tree.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Error, Result, ensure};
use camino::Utf8Path;

use super::audit::{Audit, IgnoredInput};
use super::checkout::{VerifiedWorkingTree, open_scratch_checkout};
use super::project::Project;
use super::protocol::parse_ref_updates;
use super::retry::RetryRecord;
use super::targets::{PushTarget, SkippedRef, resolve_targets};
use crate::config::FILE_NAME;
use crate::files::paths::path::TreePath;
use crate::gate::context::{RunContext, RunOptions};
use crate::model::plan::Request;
use crate::model::report::Status;
use crate::run::plan_run;
use crate::workspace::Workspace;

/// The suite that the hook runs.
pub const SUITE_NAME: &str = crate::cache::PUSH_SUITE_NAME;

/// A step of [`PushCheck::check_push`] that the user should see.
pub enum PushEvent<'a> {
    /// The push updates no ref.
    NoUpdates,
    /// The remote ref of this name is deleted.
    RefDeleted(&'a str),
    /// The remote ref of this name will not point to a commit.
    RefNotACommit(&'a str),
    /// The same push passed within the last hour, so nothing runs.
    RetryAccepted,
    /// No ancestor of the target has a `gates.ron`, so it passes.
    NoConfig(&'a PushTarget),
    CheckingWorkingTree(&'a PushTarget),
    /// This file changed during the run in the working tree, whose result is discarded.
    WorkingTreeChanged(TreePath),
    /// The working tree cannot stand for a fresh clone.
    IgnoredInput(IgnoredInput),
    /// Change detection failed, so the result of the run in the working tree is discarded.
    ChangeDetectionFailed(Error),
    CheckingScratchCheckout {
        target: &'a PushTarget,
        root: &'a Utf8Path,
    },
    /// The suite could not be run on the target, which counts as a failure.
    CheckFailed {
        target: &'a PushTarget,
        error: Error,
    },
    /// The push is rejected because these targets did not pass.
    Rejected(&'a [&'a PushTarget]),
    /// The checks passed, and took so long that a retry of this push will skip them.
    RetryRecorded {
        elapsed: Duration,
    },
    /// The checks passed, but that could not be recorded for a retry.
    RetryNotRecorded(Error),
}

/// The settings and callbacks for checking one push.
pub struct PushCheck<'a> {
    pub project: &'a Project,
    /// With `no_cache`, the suite runs even if the same push passed recently.
    pub options: &'a RunOptions,
    /// The request for [`SUITE_NAME`].
    pub request: &'a Request,
    /// Runs `request`, and reports its results.
    pub run_suite: &'a dyn Fn(&Arc<RunContext>) -> Result<Status>,
    pub emit_event: &'a dyn Fn(PushEvent) -> Result<()>,
}

impl PushCheck<'_> {
    /// Returns [`Status::Success`] if the push may proceed. `hook_args` and `hook_input` are the
    /// arguments and the standard input that git passed to the hook.
    pub fn check_push(&self, hook_args: &[String], hook_input: &[u8]) -> Result<Status> {
        let started_at = Instant::now();
        let targets = self.find_targets(hook_input)?;
        if targets.is_empty() {
            return Ok(Status::Success);
        }
        let retry_record = RetryRecord::new(self.project, hook_args, hook_input);
        if !self.options.no_cache && retry_record.is_valid() {
            (self.emit_event)(PushEvent::RetryAccepted)?;
            return Ok(Status::Success);
        }
        let mut failed_targets = Vec::new();
        for target in &targets {
            match self.check_target(target) {
                Ok(Status::Success) => continue,
                Ok(Status::Interrupted) => return Ok(Status::Interrupted),
                Ok(Status::Failure | Status::UsageError) => {}
                Err(error) => (self.emit_event)(PushEvent::CheckFailed { target, error })?,
            }
            failed_targets.push(target);
        }
        if !failed_targets.is_empty() {
            (self.emit_event)(PushEvent::Rejected(&failed_targets))?;
            return Ok(Status::Failure);
        }
        let elapsed = Duration::from_secs(started_at.elapsed().as_secs());
        match retry_record.store_if_slow(elapsed) {
            Ok(false) => {}
            Ok(true) => (self.emit_event)(PushEvent::RetryRecorded { elapsed })?,
            Err(error) => (self.emit_event)(PushEvent::RetryNotRecorded(error))?,
        }
        Ok(Status::Success)
    }

    /// Returns the trees to check, and emits an event for each update that has none.
    fn find_targets(&self, hook_input: &[u8]) -> Result<Vec<PushTarget>> {
        let updates = parse_ref_updates(&String::from_utf8_lossy(hook_input))?;
        if updates.is_empty() {
            (self.emit_event)(PushEvent::NoUpdates)?;
            return Ok(Vec::new());
        }
        let (targets, skipped_refs) = resolve_targets(&self.project.repository, updates)?;
        for skipped_ref in &skipped_refs {
            (self.emit_event)(match skipped_ref {
                SkippedRef::Deleted(name) => PushEvent::RefDeleted(name),
                SkippedRef::NotACommit(name) => PushEvent::RefNotACommit(name),
            })?;
        }
        Ok(targets)
    }

    fn check_target(&self, target: &PushTarget) -> Result<Status> {
        let Some(graph) = self.project.load_graph(&target.commit)? else {
            (self.emit_event)(PushEvent::NoConfig(target))?;
            return Ok(Status::Success);
        };
        ensure!(graph.contains(SUITE_NAME), "its {FILE_NAME} has no suite `{SUITE_NAME}`");
        if let Some(status) = self.check_working_tree(target)? {
            return Ok(status);
        }
        let (_checkout, workspace) =
            open_scratch_checkout(self.project, &target.commit, graph.config())?;
        (self.emit_event)(PushEvent::CheckingScratchCheckout { target, root: &workspace.root })?;
        (self.run_suite)(&self.create_run(workspace)?)
    }

    fn create_run(&self, workspace: Workspace) -> Result<Arc<RunContext>> {
        RunContext::new(workspace, RunOptions { is_push_check: true, ..self.options.clone() })
    }

    /// Runs the suite in the working tree, which avoids a checkout and a second build. Returns
    /// `None` unless that tree equalled `target` for the whole run, and no ignored file took part in a
    /// pass.
    fn check_working_tree(&self, target: &PushTarget) -> Result<Option<Status>> {
        // If the verification or the audit fails, the scratch checkout still gives the correct result.
        let Ok(Some(tree)) = VerifiedWorkingTree::verify(self.project, &target.commit) else {
            return Ok(None);
        };
        let run = self.create_run(Workspace::load(&self.project.root)?)?;
        let Ok(audit) = Audit::start(&run, &tree.files) else { return Ok(None) };
        if let Some(input) = audit.predict_ignored_input(&plan_run(&run, self.request)?) {
            (self.emit_event)(PushEvent::IgnoredInput(input))?;
            return Ok(None);
        }
        (self.emit_event)(PushEvent::CheckingWorkingTree(target))?;
        let status = (self.run_suite)(&run)?;
        if status == Status::Interrupted {
            return Ok(Some(status));
        }
        (self.emit_event)(match tree.find_changed_file() {
            Ok(None) if status != Status::Success => return Ok(Some(status)),
            Ok(None) => match audit.find_ignored_input() {
                Ok(None) => return Ok(Some(status)),
                Ok(Some(input)) => PushEvent::IgnoredInput(input),
                Err(error) => PushEvent::ChangeDetectionFailed(error),
            },
            Ok(Some(path)) => PushEvent::WorkingTreeChanged(path),
            Err(error) => PushEvent::ChangeDetectionFailed(error),
        })?;
        Ok(None)
    }
}
