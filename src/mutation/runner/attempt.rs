//! The results of building and testing one state of a checkout.

use std::time::Duration;

use crate::mutation::grading::entry::ReportEntry;
use crate::mutation::grading::observed::{AttemptError, RunResult, TestRun};

/// The result of one step, with the evidence for the report.
#[derive(Clone)]
pub struct StepResult<T> {
    pub result: Result<T, AttemptError>,
    pub elapsed: Duration,
    /// The end of the step's output, with secrets masked.
    pub output_tail: String,
}

impl Default for StepResult<()> {
    /// The result of running no command.
    fn default() -> Self {
        StepResult { result: Ok(()), elapsed: Duration::ZERO, output_tail: String::new() }
    }
}

/// The steps that ran for one spec. The tests do not run if the build or a prebuild step failed.
#[derive(Clone, Default)]
pub struct Attempt {
    pub build: Option<StepResult<()>>,
    pub prebuild: Option<StepResult<()>>,
    pub test: Option<StepResult<TestRun>>,
    /// Cargo compiled a crate during the test step, although the build should have been up to date.
    pub has_rebuilt: bool,
}

impl Attempt {
    /// Returns the error of the build, or else that of the prebuild steps.
    pub fn find_build_error(&self) -> Option<&AttemptError> {
        self.build.iter().chain(&self.prebuild).find_map(|step| step.result.as_ref().err())
    }

    pub fn to_run_result(&self) -> RunResult {
        match (self.find_build_error(), &self.test) {
            (Some(error), _) => Err(error.clone()),
            (None, Some(test)) => test.result.clone(),
            (None, None) => Err(AttemptError::Other("the tests were not run".into())),
        }
    }

    pub fn get_test_duration(&self) -> Duration {
        self.test.as_ref().map_or(Duration::ZERO, |step| step.elapsed)
    }

    /// Copies the duration and output tail of each step to `entry`.
    pub fn record_steps(&self, entry: &mut ReportEntry) {
        fn summarize_step<T>(step: Option<&StepResult<T>>) -> (u64, String) {
            step.map(|step| (step.elapsed.as_millis() as u64, step.output_tail.clone()))
                .unwrap_or_default()
        }
        (entry.build_ms, entry.build_tail) = summarize_step(self.build.as_ref());
        (entry.prebuild_ms, entry.prebuild_tail) = summarize_step(self.prebuild.as_ref());
        (entry.test_ms, entry.test_tail) = summarize_step(self.test.as_ref());
    }
}
