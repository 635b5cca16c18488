//! The task that replays a subset of the specs sequentially, in one scratch checkout.
//!
//! 1. The tests of every spec run on the unmutated source, as the baseline.
//! 2. The eligible mutants are tested in the shared build.
//! 3. Each remaining mutant is built and tested separately. Its catch counts only after a
//!    confirmation run, in which the expected tests pass again on the unmutated source.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use anyhow::Result;

use super::attempt::Attempt;
use super::baseline::BaselineRunner;
use super::checkout::{AuditCache, MutationCheckout};
use super::pending_mutant::PendingMutant;
use super::plan::ReplayPlan;
use super::progress::{ProgressTracker, ReplayUpdate};
use super::shared_build::test_in_shared_build;
use crate::model::outcome::{self, Outcome};
use crate::model::resource::ResourceRequest;
use crate::model::task::Upstream;
use crate::mutation::catalogue::spec::{MutantSpec, Runner};
use crate::mutation::grading::baseline;
use crate::mutation::grading::entry::ReportEntry;
use crate::mutation::grading::verdict::Verdict;
use crate::scheduler::task::{Preparation, Task, TaskContext};

pub struct Worker {
    /// Zero-based.
    pub index: usize,
    pub specs: Vec<MutantSpec>,
    pub plan: Arc<ReplayPlan>,
    /// Receives the verdicts. The task's own outcome only says whether the worker completed.
    pub updates: Sender<ReplayUpdate>,
}

impl Task for Worker {
    fn prepare(self: Box<Self>, _: &[Upstream], _: &TaskContext) -> Result<Preparation> {
        let run_worker = move |context: &TaskContext| {
            let mut progress =
                ProgressTracker::new(context, self.index, self.updates, &self.plan.verdict_store);
            progress.report_status("preparing a scratch checkout");
            let mut checkout = MutationCheckout::open(&self.plan, &self.specs, context)?;
            replay_specs(&mut checkout, &self.specs, &mut progress)?;
            Ok(Outcome::new(outcome::Verdict::Passed))
        };
        Ok(Preparation::Ready(ResourceRequest::with_slot(Vec::new()), Box::new(run_worker)))
    }

    fn can_prepare_inline(&self) -> bool {
        true
    }
}

/// A mutant that was caught in a separate build, and its entry if the catch is confirmed.
type UnconfirmedCatch<'s> = (PendingMutant<'s>, ReportEntry);

fn replay_specs<'p>(
    checkout: &mut MutationCheckout<'p>,
    specs: &[MutantSpec],
    progress: &mut ProgressTracker<'p>,
) -> Result<()> {
    let mut applicable_specs = Vec::new();
    for spec in specs {
        match checkout.sources.apply_edits(spec) {
            Ok(_) => applicable_specs.push(spec),
            Err(error) => {
                let entry =
                    ReportEntry::new(&spec.id, Verdict::AnchorMissing, Some(error.to_string()));
                progress.report_verdict(spec, entry);
            }
        }
    }
    for spec in &applicable_specs {
        progress.register_spec(spec, checkout.plan.use_shared_build);
    }

    let (mut mutants, mut resumed_catches) = (Vec::new(), Vec::new());
    for pending in run_baselines(checkout, &applicable_specs, progress)? {
        match checkout.plan.unconfirmed_catches.get(&pending.spec.id) {
            Some(entry) => resumed_catches.push((pending, entry.clone())),
            None => mutants.push(pending),
        }
    }
    confirm_catches(checkout, resumed_catches, progress)?;
    if checkout.plan.use_shared_build {
        mutants = test_in_shared_build(checkout, mutants, progress)?;
    }

    let mut groups_by_build_argv = BTreeMap::<_, Vec<_>>::new();
    for pending in mutants {
        groups_by_build_argv
            .entry(checkout.make_build_argv(pending.spec))
            .or_default()
            .push(pending);
    }
    while let Some((_, group)) = groups_by_build_argv.pop_first() {
        let first_spec = group[0].spec;
        let catches = test_group_separately(checkout, group, progress)?;
        // The tests of a later group may run a binary that their own build does not produce. That
        // binary must not contain a mutant, so each group ends with a build of the unmutated
        // source: in `confirm_catches`, or here if there is nothing to confirm.
        if catches.is_empty() && !groups_by_build_argv.is_empty() {
            BaselineRunner::new(checkout, &[first_spec])
                .run_build(checkout, first_spec, progress)?;
        }
        confirm_catches(checkout, catches, progress)?;
    }
    Ok(())
}

/// Runs the baseline of each spec. Reports `ERROR` for those whose baseline is invalid, and returns
/// the others.
fn run_baselines<'s>(
    checkout: &mut MutationCheckout,
    specs: &[&'s MutantSpec],
    progress: &mut ProgressTracker,
) -> Result<Vec<PendingMutant<'s>>> {
    let mut baseline_runner = BaselineRunner::new(checkout, specs);
    let mut mutants = Vec::new();
    for spec in specs {
        let status = "running its tests on the unmutated source";
        let attempt = baseline_runner.run_tests(checkout, spec, progress, status)?;
        let baseline_cost = baseline_runner.take_cost();
        progress.record_baseline_finished(spec);
        let result = attempt.to_run_result();
        let mut error_entry = baseline::validate_baseline(spec, &result).err();
        // Nondeterministic output would count as a catch, so it must be equal in two baseline runs.
        if let (None, Ok(first_run), Runner::Output(_)) = (&error_entry, &result, &spec.runner) {
            let build_attempt = baseline_runner.run_build(checkout, spec, progress)?;
            let rerun = checkout.run_tests(spec, build_attempt, &mut AuditCache::default())?;
            error_entry =
                baseline::find_regression(spec, first_run, &rerun.to_run_result()).map(|cause| {
                    let reason = format!(
                        "the unmutated source does not give the same output twice: {cause}"
                    );
                    Box::new(ReportEntry::new(&spec.id, Verdict::Error, Some(reason)))
                });
        }
        match error_entry {
            Some(mut entry) => {
                attempt.record_steps(&mut entry);
                progress.report_verdict(spec, ReportEntry { baseline_cost, ..*entry });
            }
            None => mutants.push(PendingMutant {
                spec,
                baseline: attempt,
                baseline_cost,
                own_build_reason: None,
            }),
        }
    }
    Ok(mutants)
}

/// Tests each mutant of `group` in a separate build. Returns the catches, and reports the verdicts
/// of the other mutants.
fn test_group_separately<'s>(
    checkout: &mut MutationCheckout,
    group: Vec<PendingMutant<'s>>,
    progress: &mut ProgressTracker,
) -> Result<Vec<UnconfirmedCatch<'s>>> {
    let mut catches = Vec::new();
    for pending in group {
        let entry = test_mutant_separately(checkout, &pending, progress)?;
        if entry.outcome.is_catch() {
            progress.report_unconfirmed_catch(pending.spec, &entry);
            catches.push((pending, entry));
        } else {
            progress.report_verdict(pending.spec, entry);
        }
    }
    Ok(catches)
}

/// Applies one mutant, builds and tests it, and reverts it.
fn test_mutant_separately(
    checkout: &mut MutationCheckout,
    pending: &PendingMutant,
    progress: &mut ProgressTracker,
) -> Result<ReportEntry> {
    let spec = pending.spec;
    progress.report_status(format!("{}: building and testing its mutant separately", spec.id));
    // Always reset, to remove the files that the prebuild steps generated from the unmutated
    // source.
    checkout.mark_dirty();
    checkout.reset_if_dirty()?;
    let mutant = checkout.sources.apply_edits(spec)?;
    mutant.files.iter().try_for_each(|file| checkout.write_file(&file.path, &file.text))?;
    // The prebuild steps run first, because they may generate inputs of the build.
    let prebuild = Some(checkout.run_prebuild_steps()?);
    let build =
        checkout.make_build_argv(spec).map(|argv| checkout.run_build(&argv, spec.build_timeout));
    let build = build.transpose()?.map(|(step, _)| step);
    let build_attempt = Attempt { build, prebuild, ..Attempt::default() };
    let attempt = checkout.run_tests(spec, build_attempt, &mut AuditCache::default())?;
    mutant.files.iter().try_for_each(|file| checkout.restore_file(&file.path))?;
    checkout.mark_dirty();
    progress.record_durations(&attempt);
    Ok(pending.grade_attempt(&mutant, &attempt, checkout.plan.is_broad))
}

/// Reruns the tests of `catches` on the unmutated source, and reports the final verdicts. A test
/// that failed because of state from an earlier run fails here too, which makes the verdict
/// `ERROR`.
fn confirm_catches(
    checkout: &mut MutationCheckout,
    catches: Vec<UnconfirmedCatch>,
    progress: &mut ProgressTracker,
) -> Result<()> {
    let specs: Vec<_> = catches.iter().map(|(pending, _)| pending.spec).collect();
    let mut baseline_runner = BaselineRunner::new(checkout, &specs);
    for (pending, mut entry) in catches {
        let spec = pending.spec;
        let rerun = baseline_runner.run_tests(
            checkout,
            spec,
            progress,
            "rerunning its tests without the mutant",
        )?;
        if let Some(cause) = baseline::find_expected_test_regression(
            spec,
            pending.get_baseline_run(),
            &rerun.to_run_result(),
        ) {
            entry.outcome = Verdict::Error;
            entry.reason = Some(format!(
                "with the mutant reverted, {cause}: the tests are flaky, or leave state behind"
            ));
            rerun.record_steps(&mut entry);
        }
        progress.report_verdict(spec, entry);
    }
    Ok(())
}
