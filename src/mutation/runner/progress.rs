//! Tracks the progress of one worker: saves and publishes its verdicts, and estimates the
//! remaining time.

use std::collections::BTreeMap;
use std::sync::mpsc::Sender;
use std::time::Duration;

use super::attempt::Attempt;
use super::verdict_store::{SavedVerdict, VerdictStore};
use crate::model::event::Event;
use crate::mutation::catalogue::spec::MutantSpec;
use crate::mutation::grading::entry::ReportEntry;
use crate::scheduler::task::{Progress, TaskContext};

/// A progress notification for the caller of `replay_mutants`.
pub enum ReplayUpdate {
    /// An event from the executor, whose tasks are the workers.
    Event(Event),
    /// The remaining time of one worker. `estimate` is `None` until enough steps have been timed.
    Remaining {
        worker_index: usize,
        estimate: Option<Duration>,
    },
    /// The mutant with this id was caught. Its verdict follows after the confirmation run.
    Unconfirmed(String),
    Verdict(Box<ReportEntry>),
}

/// The steps that one spec is still expected to need.
struct RemainingWork {
    build_count: u32,
    test_run_count: u32,
}

#[derive(Default)]
struct MeanDuration {
    total: Duration,
    sample_count: u32,
}

impl MeanDuration {
    fn add_sample(&mut self, elapsed: Duration) {
        self.total += elapsed;
        self.sample_count += 1;
    }

    /// Estimates the duration of `step_count` steps. Returns `None` if that needs a sample and
    /// there is none.
    fn estimate_total(&self, step_count: u32) -> Option<Duration> {
        if step_count == 0 {
            return Some(Duration::ZERO);
        }
        Some(self.total.checked_div(self.sample_count)? * step_count)
    }
}

pub struct ProgressTracker<'p> {
    context: &'p TaskContext,
    worker_index: usize,
    updates: Sender<ReplayUpdate>,
    /// `None` after a write to the store has failed.
    verdict_store: Option<&'p VerdictStore>,
    /// By id, for each spec without a verdict.
    remaining_work: BTreeMap<String, RemainingWork>,
    shared_build_duration: Option<Duration>,
    mean_build: MeanDuration,
    mean_test_run: MeanDuration,
}

impl<'p> ProgressTracker<'p> {
    pub fn new(
        context: &'p TaskContext,
        worker_index: usize,
        updates: Sender<ReplayUpdate>,
        verdict_store: &'p VerdictStore,
    ) -> Self {
        ProgressTracker {
            context,
            worker_index,
            updates,
            verdict_store: Some(verdict_store),
            remaining_work: BTreeMap::new(),
            shared_build_duration: None,
            mean_build: MeanDuration::default(),
            mean_test_run: MeanDuration::default(),
        }
    }

    /// Expects three test runs for `spec`: the baseline, the mutant and the confirmation. Without
    /// `use_shared_build`, a cargo spec also needs one build.
    pub fn register_spec(&mut self, spec: &MutantSpec, use_shared_build: bool) {
        let build_count = u32::from(!use_shared_build && spec.get_cargo_tests().is_some());
        self.set_remaining_work(spec, RemainingWork { build_count, test_run_count: 3 });
    }

    /// Expects a separate build for `spec`, followed by the mutant's run and the confirmation run.
    pub fn expect_own_build(&mut self, spec: &MutantSpec) {
        self.set_remaining_work(spec, RemainingWork { build_count: 1, test_run_count: 2 });
    }

    pub fn record_baseline_finished(&mut self, spec: &MutantSpec) {
        if let Some(work) = self.remaining_work.get_mut(&spec.id) {
            work.test_run_count = work.test_run_count.saturating_sub(1);
        }
    }

    /// Adds the steps of `attempt` to the means. The prebuild steps count as part of the test run.
    pub fn record_durations(&mut self, attempt: &Attempt) {
        if let Some(build) = &attempt.build {
            self.mean_build.add_sample(build.elapsed);
        }
        if let Some(test) = &attempt.test {
            let prebuild_duration =
                attempt.prebuild.as_ref().map_or(Duration::ZERO, |step| step.elapsed);
            self.mean_test_run.add_sample(prebuild_duration + test.elapsed);
        }
    }

    /// `elapsed` is the estimate for a separate build until one has been timed.
    pub fn record_shared_build_duration(&mut self, elapsed: Duration) {
        self.shared_build_duration = Some(elapsed);
    }

    /// Sets the worker's status line, and publishes a new estimate of the remaining time.
    pub fn report_status(&self, status: impl Into<String>) {
        let estimate = self.estimate_remaining_time();
        self.send_update(ReplayUpdate::Remaining { worker_index: self.worker_index, estimate });
        self.context.send_progress(Progress::LastLine(status.into()));
    }

    /// Saves `entry`, so that after a kill the next run only has to confirm it.
    pub fn report_unconfirmed_catch(&mut self, spec: &MutantSpec, entry: &ReportEntry) {
        self.set_remaining_work(spec, RemainingWork { build_count: 0, test_run_count: 1 });
        self.save_verdict(spec, &SavedVerdict { entry: entry.clone(), unconfirmed: true });
        self.send_update(ReplayUpdate::Unconfirmed(spec.id.clone()));
    }

    /// Saves and publishes the final `entry` of `spec`.
    pub fn report_verdict(&mut self, spec: &MutantSpec, entry: ReportEntry) {
        self.remaining_work.remove(&spec.id);
        let saved = SavedVerdict { entry, unconfirmed: false };
        self.save_verdict(spec, &saved);
        self.send_update(ReplayUpdate::Verdict(Box::new(saved.entry)));
    }

    fn set_remaining_work(&mut self, spec: &MutantSpec, work: RemainingWork) {
        self.remaining_work.insert(spec.id.clone(), work);
    }

    fn estimate_remaining_time(&self) -> Option<Duration> {
        let build_count = self.remaining_work.values().map(|work| work.build_count).sum();
        let test_run_count = self.remaining_work.values().map(|work| work.test_run_count).sum();
        let build_time = self
            .mean_build
            .estimate_total(build_count)
            .or(self.shared_build_duration.map(|elapsed| elapsed * build_count))?;
        Some(build_time + self.mean_test_run.estimate_total(test_run_count)?)
    }

    /// A write error does not affect the verdict. It is reported once, and disables saving.
    fn save_verdict(&mut self, spec: &MutantSpec, saved: &SavedVerdict) {
        if let Some(Err(error)) = self.verdict_store.map(|store| store.save_verdict(spec, saved)) {
            self.verdict_store = None;
            self.context.send_progress(Progress::Notice(format!(
                "verdicts are not being saved: {error:#}"
            )));
        }
    }

    fn send_update(&self, update: ReplayUpdate) {
        // Sending cannot fail: the receiver outlives every worker.
        let _ = self.updates.send(update);
    }
}
