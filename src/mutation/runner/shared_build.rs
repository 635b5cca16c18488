//! Compiles many mutants in one build, and runs the tests of each with its switch on and then off.
//! `crate::mutation::schemata` generates the source and decides which mutants are eligible.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anyhow::Result;

use super::attempt::{Attempt, StepResult};
use super::checkout::{AuditCache, MutationCheckout};
use super::instrumented_files::InstrumentedFiles;
use super::pending_mutant::PendingMutant;
use super::progress::ProgressTracker;
use crate::mutation::catalogue::anchor::MutatedFile;
use crate::mutation::catalogue::spec::MutantSpec;
use crate::mutation::grading::entry::ReportEntry;
use crate::mutation::grading::{baseline, invocation};
use crate::mutation::schemata::{
    self, BuildSet, MutatedBody, OwnBuildReason, SourceAnalysis, Switch,
};

/// Tests the eligible `mutants` in shared builds, and reports the verdict of each one that is
/// caught. Returns the others, which need a separate build.
pub fn test_in_shared_build<'p, 's>(
    checkout: &mut MutationCheckout<'p>,
    mutants: Vec<PendingMutant<'s>>,
    progress: &mut ProgressTracker<'p>,
) -> Result<Vec<PendingMutant<'s>>> {
    let files = InstrumentedFiles::new(checkout);
    let mut shared_build = SharedBuild { checkout, progress, files, excluded: Vec::new() };
    let eligible = shared_build.select_eligible(mutants)?;
    // After this many failed builds, further attempts would cost more than separate builds.
    let mut remaining_failures = 6 + eligible.len() / 4;
    let mut batches = vec![eligible];
    while let Some(mut batch) = batches.pop() {
        if batch.is_empty() || remaining_failures == 0 {
            for member in batch {
                shared_build.exclude_mutant(member.pending, OwnBuildReason::SharedBuildFailed);
            }
            continue;
        }
        match shared_build.build_batch(&batch)? {
            BatchBuild::Succeeded(build) => shared_build.test_batch(batch, &build)?,
            BatchBuild::Failed(attributed_errors) => {
                remaining_failures -= 1;
                batches.extend(shared_build.reduce_batch(&mut batch, &attributed_errors));
                batches.push(batch);
            }
        }
        shared_build.files.restore_sources(shared_build.checkout)?;
    }
    Ok(shared_build.excluded)
}

/// A mutant that is eligible for the shared build.
struct BatchMember<'s> {
    switch: Switch,
    pending: PendingMutant<'s>,
    bodies: Vec<MutatedBody>,
}

enum BatchBuild {
    Succeeded(StepResult<()>),
    /// Contains the mutants to which the compile errors are attributed. May be empty.
    Failed(BTreeMap<Switch, OwnBuildReason>),
}

struct SharedBuild<'a, 'p, 's> {
    checkout: &'a mut MutationCheckout<'p>,
    progress: &'a mut ProgressTracker<'p>,
    files: InstrumentedFiles,
    /// The mutants that must be tested separately.
    excluded: Vec<PendingMutant<'s>>,
}

impl<'s> SharedBuild<'_, '_, 's> {
    fn exclude_mutant(&mut self, pending: PendingMutant<'s>, reason: OwnBuildReason) {
        self.progress.expect_own_build(pending.spec);
        self.excluded.push(PendingMutant { own_build_reason: Some(reason), ..pending });
    }

    /// Returns the eligible `mutants`, and adds the others to `self.excluded`.
    fn select_eligible(&mut self, mutants: Vec<PendingMutant<'s>>) -> Result<Vec<BatchMember<'s>>> {
        let (cargo_mutants, command_mutants): (Vec<_>, Vec<_>) =
            mutants.into_iter().partition(|pending| pending.spec.get_cargo_tests().is_some());
        self.excluded.extend(command_mutants);
        if cargo_mutants.is_empty() {
            return Ok(Vec::new());
        }
        self.checkout.reset_if_dirty()?;
        // The switch module is appended to the crate roots, so they need the same checks against
        // symbolic links as the edited files.
        for crate_root in
            self.checkout.layout.packages.iter().flat_map(|package| &package.crate_roots)
        {
            self.checkout.sources.add_file(self.checkout.scratch.root(), crate_root);
        }
        let extracted_bodies = extract_mutated_bodies(self.checkout, &cargo_mutants)?;
        let mut members = Vec::new();
        for (pending, bodies) in cargo_mutants.into_iter().zip(extracted_bodies) {
            match bodies {
                Ok(bodies) => members.push(BatchMember {
                    switch: Switch::from_spec(pending.spec),
                    pending,
                    bodies,
                }),
                Err(reason) => self.exclude_mutant(pending, reason),
            }
        }
        Ok(members)
    }

    /// Instruments the source for `batch`, then runs the prebuild steps and the builds of its
    /// specs.
    fn build_batch(&mut self, batch: &[BatchMember]) -> Result<BatchBuild> {
        self.progress
            .report_status(format!("building {} mutants in one shared build", batch.len()));
        let checkout = &*self.checkout;
        let mutants =
            Vec::from_iter(batch.iter().map(|member| (member.switch, &member.bodies[..])));
        let files = self.files.write_instrumented_sources(checkout, &mutants)?;

        // The prebuild steps run on the instrumented source, because what they compile needs the
        // switch too. Their failure is handled after the builds, whose errors can be attributed.
        let prebuild = checkout.run_prebuild_steps()?;
        let builds = BuildSet::from_iter(batch.iter().filter_map(|member| {
            let spec = member.pending.spec;
            let argv =
                invocation::make_short_build_argv(spec.get_cargo_tests()?, checkout.plan.is_broad);
            Some((argv, spec.build_timeout))
        }));
        let mut combined = StepResult::default();
        for (argv, timeout) in builds.merge_all() {
            let (step, output) = checkout.run_build(&argv, timeout)?;
            if step.result.is_err() {
                return Ok(BatchBuild::Failed(schemata::attribute_errors(
                    &files,
                    &output,
                    &checkout.layout,
                )));
            }
            combined = StepResult { elapsed: combined.elapsed + step.elapsed, ..step };
        }
        if prebuild.result.is_err() {
            return Ok(BatchBuild::Failed(BTreeMap::new()));
        }
        self.progress.record_shared_build_duration(combined.elapsed);
        Ok(BatchBuild::Succeeded(combined))
    }

    /// Shrinks a `batch` that failed to build, by excluding the mutants in `attributed_errors`.
    ///
    /// If there are none, splits off the second half and returns it as a new batch. A batch of one
    /// or two mutants is excluded entirely instead.
    fn reduce_batch(
        &mut self,
        batch: &mut Vec<BatchMember<'s>>,
        attributed_errors: &BTreeMap<Switch, OwnBuildReason>,
    ) -> Option<Vec<BatchMember<'s>>> {
        if attributed_errors.is_empty() && batch.len() > 2 {
            return Some(batch.split_off(batch.len() / 2));
        }
        let is_excluded = |member: &mut BatchMember| {
            attributed_errors.is_empty() || attributed_errors.contains_key(&member.switch)
        };
        for member in batch.extract_if(.., is_excluded) {
            let reason = attributed_errors.get(&member.switch).copied();
            self.exclude_mutant(
                member.pending,
                reason.unwrap_or(OwnBuildReason::SharedBuildFailed),
            );
        }
        None
    }

    /// Tests each member of `batch`, and either reports its catch or excludes it. `build` is the
    /// successful build of the batch.
    fn test_batch(&mut self, batch: Vec<BatchMember<'s>>, build: &StepResult<()>) -> Result<()> {
        self.files.write_unmutated_sources(self.checkout)?;
        let build_share =
            StepResult { elapsed: build.elapsed / batch.len() as u32, ..build.clone() };
        // After cargo has rebuilt once, the binaries may no longer contain the mutants.
        let mut has_rebuilt = false;
        for BatchMember { switch, pending, bodies } in batch {
            let result =
                if bodies.iter().any(|body| self.files.has_run_during_build(self.checkout, body)) {
                    Err(OwnBuildReason::RunsDuringBuild)
                } else if has_rebuilt {
                    Err(OwnBuildReason::CargoRebuilds)
                } else if !schemata::is_worth_sharing(
                    pending.spec,
                    pending.baseline.get_test_duration(),
                    build.elapsed,
                ) {
                    Err(OwnBuildReason::SlowTests)
                } else {
                    self.test_mutant(switch, &pending, &build_share)?
                };
            match result {
                Ok(entry) => self
                    .progress
                    .report_verdict(pending.spec, ReportEntry { shared_build: true, ..entry }),
                Err(reason) => {
                    has_rebuilt |= reason == OwnBuildReason::CargoRebuilds;
                    self.exclude_mutant(pending, reason);
                }
            }
        }
        Ok(())
    }

    /// Returns the mutant's entry if it is caught with its `switch` on, and the tests reproduce the
    /// baseline with the switch off. `build_share` is the build step for the entry.
    fn test_mutant(
        &mut self,
        switch: Switch,
        pending: &PendingMutant,
        build_share: &StepResult<()>,
    ) -> Result<Result<ReportEntry, OwnBuildReason>> {
        let spec = pending.spec;
        self.progress.report_status(format!("{}: running its tests in the shared build", spec.id));
        let mutant = self.checkout.sources.apply_edits(spec)?;
        let mut mutant_attempt = self.run_tests(switch, &mutant.files, pending)?;
        if mutant_attempt.has_rebuilt {
            return Ok(Err(OwnBuildReason::CargoRebuilds));
        }
        mutant_attempt.build = Some(build_share.clone());
        let entry = pending.grade_attempt(&mutant, &mutant_attempt, self.checkout.plan.is_broad);
        if !entry.outcome.is_catch() {
            return Ok(Err(OwnBuildReason::NotCaught));
        }
        let rerun = self.run_tests(Switch::OFF, &[], pending)?;
        Ok(
            match baseline::find_regression(
                spec,
                pending.get_baseline_run(),
                &rerun.to_run_result(),
            ) {
                _ if rerun.has_rebuilt => Err(OwnBuildReason::CargoRebuilds),
                Some(_) => Err(OwnBuildReason::FailsWithSwitchOff),
                None => Ok(entry),
            },
        )
    }

    /// Runs the tests of `pending` with the given `switch`, while `mutated_files` are on disk.
    fn run_tests(
        &mut self,
        switch: Switch,
        mutated_files: &[MutatedFile],
        pending: &PendingMutant,
    ) -> Result<Attempt> {
        self.files.set_switch(switch)?;
        let timeout =
            schemata::compute_test_timeout(pending.spec, pending.baseline.get_test_duration());
        let spec = MutantSpec { timeout, ..pending.spec.clone() };
        let attempt =
            self.files.with_mutated_sources(self.checkout, mutated_files, |checkout| {
                checkout.run_tests(&spec, Attempt::default(), &mut AuditCache::default())
            })?;
        self.progress.record_durations(&attempt);
        Ok(attempt)
    }
}

/// Analyses every Rust file in `checkout`. Returns, for each of `mutants`, its mutated bodies or
/// the reason why it is not eligible.
fn extract_mutated_bodies(
    checkout: &MutationCheckout,
    mutants: &[PendingMutant],
) -> Result<Vec<Result<Vec<MutatedBody>, OwnBuildReason>>> {
    let MutationCheckout { scratch, sources, layout, .. } = checkout;
    let edits = mutants.iter().flat_map(|pending| &pending.spec.edits);
    let edited_paths: BTreeSet<_> = edits.map(|edit| edit.file.as_str()).collect();
    let mut analysis = SourceAnalysis::new(layout);
    for file in checkout
        .snapshot_tree()?
        .iter_files()
        .filter(|file| file.extension() == Some("rs".as_ref()))
    {
        let relative_path = file.strip_prefix(scratch.root()).ok().and_then(|path| path.to_str());
        if let (Some(path), Ok(text)) = (relative_path, fs::read_to_string(file)) {
            analysis.add_file(path, &text, edited_paths.contains(path));
        }
    }
    let has_editable_crate_roots = |body: &MutatedBody| {
        let package = layout.find_owner(&body.file);
        package.is_some_and(|package| {
            package.crate_roots.iter().all(|root| sources.get_text(root).is_ok())
        })
    };
    let extract_bodies = |pending: &PendingMutant| {
        let mutant = sources.apply_edits(pending.spec)?;
        Ok(analysis.extract_bodies(pending.spec, &mutant).and_then(|bodies| {
            let is_editable = bodies.iter().all(has_editable_crate_roots);
            is_editable.then_some(bodies).ok_or(OwnBuildReason::CrateRootNotEditable)
        }))
    };
    mutants.iter().map(extract_bodies).collect()
}
