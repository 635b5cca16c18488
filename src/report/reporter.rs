//! Reports one run of gates: a result for each gate as it finishes, and the summary at the end.

use super::gate_result::{self, RerunCallback};
use super::progress::ProgressView;
use super::publish::{Presentation, publish_report};
use super::{console, github};
use crate::model::event::Event;
use crate::model::report::{GateRecord, Report, Status};
use crate::model::secrets::Secrets;

/// Consumes the events of one run, and then its report.
pub struct Reporter<'a> {
    presentation: &'a Presentation,
    secrets: &'a Secrets,
    format_rerun: RerunCallback<'a>,
    progress: ProgressView<'a>,
}

impl<'a> Reporter<'a> {
    /// `job_count` is the run's `-j`, which the estimate of the remaining time depends on.
    pub fn new(
        presentation: &'a Presentation,
        secrets: &'a Secrets,
        job_count: usize,
        format_rerun: RerunCallback<'a>,
    ) -> Self {
        let progress = ProgressView::new(secrets, job_count, presentation.color);
        Reporter { presentation, secrets, format_rerun, progress }
    }

    pub fn handle_event(&mut self, event: Event) {
        self.progress.handle_event(&event);
        let Event::Finished(_, mut gate) = event else { return };
        let rerun_command = gate_result::get_rerun_command(&gate, self.format_rerun);
        gate_result::sanitize_record(&mut gate, self.secrets);
        if console::is_github_actions() && !self.presentation.verbose {
            self.print_log_group(&gate);
        }
        self.progress.print(&gate_result::format_headline(&gate, self.progress.painter()));
        self.progress.print(&gate_result::format_details(&gate, rerun_command.as_deref()));
        if gate_result::is_root_failure(&gate) {
            self.progress.flush();
        }
    }

    /// Writes the report files, prints the summary, and returns the exit status. That is a failure
    /// if any output could not be written.
    pub fn finish(self, report: &Report) -> Status {
        let errors = Vec::from_iter(self.progress.close().err().map(|error| format!("{error:#}")));
        publish_report(report, &errors, self.presentation, self.secrets, self.format_rerun)
    }

    /// Prints the whole log of `gate` as a collapsed group, since a GitHub runner's files are
    /// deleted after the job.
    fn print_log_group(&mut self, gate: &GateRecord) {
        let log_path = gate.outcome.log.as_ref().filter(|_| gate.started_ms.is_some());
        let bytes = log_path.and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
        let output = self.progress.sanitize_and_mask(&String::from_utf8_lossy(&bytes));
        if !output.trim().is_empty() {
            let title = format!("Output of {}", gate_result::format_gate_label(gate));
            let group = github::render_group(&title, &gate_result::indent_output(&output));
            self.progress.print_unescaped(&group);
        }
    }
}
