//! The input of the renderers for the summary, JUnit, HTML and GitHub.

use super::gate_result::{self, RerunCallback};
use crate::model::report::{GateRecord, Report, Status};

/// A finished run's report, already sanitized and masked.
pub struct FinalReport<'a> {
    pub report: &'a Report,
    /// Errors that belong to no gate, such as a report file that could not be written.
    /// Any of them fails the run.
    pub errors: Vec<String>,
    pub format_rerun: RerunCallback<'a>,
}

impl FinalReport<'_> {
    pub fn get_status(&self) -> Status {
        let error_status = if self.errors.is_empty() { Status::Success } else { Status::Failure };
        self.report.get_status().max(error_status)
    }

    /// Formats the lines below the headline of `gate`, including its rerun command.
    pub fn format_details(&self, gate: &GateRecord) -> String {
        let rerun_command = gate_result::get_rerun_command(gate, self.format_rerun);
        gate_result::format_details(gate, rerun_command.as_deref())
    }
}
