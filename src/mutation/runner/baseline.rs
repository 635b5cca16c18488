//! Builds and tests the unmutated source for a group of specs, running each distinct command once.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use anyhow::Result;

use super::attempt::{Attempt, StepResult};
use super::checkout::{AuditCache, MutationCheckout};
use super::progress::ProgressTracker;
use crate::digest::Digest;
use crate::mutation::catalogue::spec::MutantSpec;
use crate::mutation::grading::entry::BaselineCost;
use crate::mutation::schemata::BuildSet;

/// Caches the results of commands on the unmutated source. An instance must not be used again after
/// a mutant has been applied to the checkout.
pub struct BaselineRunner {
    required_builds: BuildSet,
    prebuild: Option<StepResult<()>>,
    /// By command.
    builds: BTreeMap<Vec<String>, StepResult<()>>,
    /// By `MutationCheckout::compute_test_key`.
    attempts: HashMap<Digest, Rc<Attempt>>,
    audit_cache: AuditCache,
    cost: BaselineCost,
}

impl BaselineRunner {
    /// `specs` are the specs that will be passed to `run_build` and `run_tests`.
    pub fn new(checkout: &MutationCheckout, specs: &[&MutantSpec]) -> Self {
        let required_builds = specs
            .iter()
            .filter_map(|spec| Some((checkout.make_build_argv(spec)?, spec.build_timeout)));
        BaselineRunner {
            required_builds: required_builds.collect(),
            prebuild: None,
            builds: BTreeMap::new(),
            attempts: HashMap::new(),
            audit_cache: AuditCache::default(),
            cost: BaselineCost::default(),
        }
    }

    /// Returns the time spent since the previous call.
    pub fn take_cost(&mut self) -> BaselineCost {
        std::mem::take(&mut self.cost)
    }

    /// Builds and runs the tests of `spec`, unless an equal run is cached. `status` is the progress
    /// text while they run.
    pub fn run_tests(
        &mut self,
        checkout: &mut MutationCheckout,
        spec: &MutantSpec,
        progress: &mut ProgressTracker,
        status: &str,
    ) -> Result<Rc<Attempt>> {
        let key = checkout.compute_test_key(spec);
        if let Some(attempt) = self.attempts.get(&key) {
            return Ok(attempt.clone());
        }
        let build_attempt = self.run_build(checkout, spec, progress)?;
        progress.report_status(format!("{}: {status}", spec.id));
        let attempt = Rc::new(checkout.run_tests(spec, build_attempt, &mut self.audit_cache)?);
        self.cost.baseline_test_ms += attempt.get_test_duration().as_millis() as u64;
        progress.record_durations(&Attempt { test: attempt.test.clone(), ..Attempt::default() });
        self.attempts.insert(key, attempt.clone());
        Ok(attempt)
    }

    /// Runs the prebuild steps and the build of `spec`, unless they are cached. Resetting a dirty
    /// checkout invalidates both.
    pub fn run_build(
        &mut self,
        checkout: &mut MutationCheckout,
        spec: &MutantSpec,
        progress: &mut ProgressTracker,
    ) -> Result<Attempt> {
        if checkout.reset_if_dirty()? {
            (self.prebuild, self.builds) = Default::default();
        }
        if self.prebuild.is_none() {
            progress.report_status("running the prebuild steps");
            let step = checkout.run_prebuild_steps()?;
            self.cost.baseline_prebuild_ms += step.elapsed.as_millis() as u64;
            self.cost.baseline_prebuild_tail = step.output_tail.clone();
            self.prebuild = Some(step);
        }
        let mut attempt = Attempt { prebuild: self.prebuild.clone(), ..Attempt::default() };
        let Some(argv) =
            checkout.make_build_argv(spec).filter(|_| attempt.find_build_error().is_none())
        else {
            return Ok(attempt);
        };
        // The merged build only saves time. The result for `spec` is that of its own command.
        let merged_build = self.required_builds.merge_compatible(&argv);
        let own_build = (argv.clone(), self.required_builds.get_timeout(&argv));
        for (argv, timeout) in [merged_build, own_build] {
            if let Entry::Vacant(vacant) = self.builds.entry(argv) {
                progress.report_status(format!(
                    "building the unmutated source: {}",
                    vacant.key().join(" ")
                ));
                let (step, _) = checkout.run_build(vacant.key(), timeout)?;
                self.cost.baseline_build_ms += step.elapsed.as_millis() as u64;
                vacant.insert(step);
            }
        }
        attempt.build = self.builds.get(&argv).cloned();
        Ok(attempt)
    }
}
