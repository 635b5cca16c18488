//! Ends a run: writes the requested report files, and prints the summary.

use std::path::PathBuf;

use anyhow::Result;

use super::console::{self, ColorChoice};
use super::final_report::FinalReport;
use super::gate_result::{RerunCallback, sanitize_record};
use super::progress::Screen;
use super::text::{Painter, sanitize_and_mask};
use super::{github, html, junit, summary};
use crate::files::atomic_write::write_atomically;
use crate::model::report::{Report, Status};
use crate::model::secrets::Secrets;

/// How the results of a run are displayed, and which report files are written.
pub struct Presentation {
    pub color: ColorChoice,
    /// The output of every gate is streamed.
    pub verbose: bool,
    pub json_path: Option<PathBuf>,
    pub junit_path: Option<PathBuf>,
    pub html_path: Option<PathBuf>,
}

impl Presentation {
    pub fn iter_report_paths(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.json_path, &self.junit_path, &self.html_path].into_iter().flatten()
    }
}

/// Publishes the result of `merge`, whose inputs are already masked. Each of `errors`, such as a
/// required gate that never passed, is shown and fails the run.
pub fn publish_merged_report(
    report: &Report,
    errors: &[String],
    presentation: &Presentation,
) -> Status {
    publish_report(report, errors, presentation, &Secrets::default(), &|_| None)
}

/// Writes the report files, prints the summary, and returns the exit status. That is a failure if
/// there are `errors`, or if any output cannot be written.
pub fn publish_report(
    report: &Report,
    errors: &[String],
    presentation: &Presentation,
    secrets: &Secrets,
    format_rerun: RerunCallback,
) -> Status {
    let mut report = report.clone();
    report.gates.iter_mut().for_each(|gate| sanitize_record(gate, secrets));
    report.selected.iter_mut().for_each(|name| *name = secrets.mask_text(name));
    let errors = errors.iter().map(|error| sanitize_and_mask(error, secrets)).collect();
    let mut final_report = FinalReport { report: &report, errors, format_rerun };

    for error in write_report_files(&final_report, presentation) {
        final_report.errors.push(sanitize_and_mask(&format!("{error:#}"), secrets));
    }
    match print_summary(&final_report, presentation.color) {
        Ok(()) => final_report.get_status(),
        Err(error) => {
            console::print_error(&format!("error: {error:#}"));
            final_report.get_status().max(Status::Failure)
        }
    }
}

/// Attempts every file, and returns the errors.
fn write_report_files(
    final_report: &FinalReport,
    presentation: &Presentation,
) -> Vec<anyhow::Error> {
    let write_json = |path| write_atomically(path, serde_json::to_vec_pretty(final_report.report)?);
    let write_junit = |path| write_atomically(path, junit::render_junit(final_report));
    let write_html = |path| write_atomically(path, html::render_page(final_report));
    let results = [
        presentation.json_path.as_ref().map(write_json),
        presentation.junit_path.as_ref().map(write_junit),
        presentation.html_path.as_ref().map(write_html),
        console::is_github_actions().then(|| github::append_step_summary(final_report)),
    ];
    results.into_iter().flatten().filter_map(Result::err).collect()
}

fn print_summary(final_report: &FinalReport, color: ColorChoice) -> Result<()> {
    let mut screen = Screen::new();
    if console::is_github_actions() {
        screen.print_unescaped(&github::render_annotations(final_report));
    }
    screen
        .print(&summary::render_summary(final_report, Painter { is_enabled: color.is_enabled() }));
    screen.close()
}
