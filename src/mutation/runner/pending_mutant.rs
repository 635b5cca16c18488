//! A spec that has passed its baseline and has no verdict yet.

use std::rc::Rc;

use super::attempt::Attempt;
use crate::mutation::catalogue::anchor::Mutant;
use crate::mutation::catalogue::spec::MutantSpec;
use crate::mutation::grading::entry::{BaselineCost, ReportEntry};
use crate::mutation::grading::grade;
use crate::mutation::grading::observed::TestRun;
use crate::mutation::schemata::OwnBuildReason;

/// A spec whose edits apply and whose expected tests pass on the unmutated source.
pub struct PendingMutant<'s> {
    pub spec: &'s MutantSpec,
    pub baseline: Rc<Attempt>,
    pub baseline_cost: BaselineCost,
    /// Set when the mutant is excluded from the shared build.
    pub own_build_reason: Option<OwnBuildReason>,
}

impl PendingMutant<'_> {
    pub fn get_baseline_run(&self) -> &TestRun {
        static EMPTY_RUN: TestRun = TestRun { tests: Vec::new(), output: None };
        self.baseline.test.iter().flat_map(|test| &test.result).next().unwrap_or(&EMPTY_RUN)
    }

    /// Grades `attempt`, which tested `mutant`, against the baseline. `is_broad` is `--broad`.
    pub fn grade_attempt(&self, mutant: &Mutant, attempt: &Attempt, is_broad: bool) -> ReportEntry {
        let mut entry = grade::grade_mutant(
            self.spec,
            self.get_baseline_run(),
            &attempt.to_run_result(),
            is_broad,
        );
        attempt.record_steps(&mut entry);
        entry.baseline_cost = self.baseline_cost.clone();
        entry.line_endings = mutant.matched_crlf.then(|| "crlf".to_owned());
        entry.own_build_reason = self.own_build_reason.map(|reason| reason.to_string());
        entry
    }
}
