//! The summary at the end of a run: every gate that did not pass, then the overall status.

use super::final_report::FinalReport;
use super::text::{Painter, format_duration};
use super::{gate_result, host_table};
use crate::model::outcome::Verdict;
use crate::model::report::{GateRecord, Report, Status};

/// In ascending severity, so that the most severe results are printed nearest to the prompt.
const VERDICTS_BY_SEVERITY: [Verdict; 8] = [
    Verdict::Passed,
    Verdict::Cached,
    Verdict::Skipped,
    Verdict::Cancelled,
    Verdict::Blocked,
    Verdict::Error,
    Verdict::TimedOut,
    Verdict::Failed,
];

/// Renders the host table, the gates that did not pass, the run's errors, and the totals.
pub fn render_summary(final_report: &FinalReport, painter: Painter) -> String {
    let report = final_report.report;
    let mut text = format!("\n{}", host_table::render_host_table(&report.gates, painter));
    let non_passing_gates = list_non_passing_gates(report);
    if !non_passing_gates.is_empty() {
        text.push_str("Summary\n");
    }
    for gate in non_passing_gates {
        text.push_str(&gate_result::format_headline(gate, painter));
    }
    for error in &final_report.errors {
        text.push_str(&format!("{}: {error}\n", painter.paint_verdict(Verdict::Error, "error")));
    }
    let status = final_report.get_status();
    let status_text = painter.paint_verdict(get_status_color(status), format_status(status));
    text + &format!("{status_text}: {}\n", format_totals(report))
}

/// Lists the gates that neither passed nor were cached, in ascending severity.
pub fn list_non_passing_gates(report: &Report) -> Vec<&GateRecord> {
    let mut gates: Vec<_> =
        report.gates.iter().filter(|gate| !gate.outcome.verdict.is_pass()).collect();
    gates.sort_by_key(|gate| {
        VERDICTS_BY_SEVERITY.iter().position(|verdict| *verdict == gate.outcome.verdict)
    });
    gates
}

/// Returns the word that starts the last line of a run.
pub fn format_status(status: Status) -> &'static str {
    match status {
        Status::Success => "OK",
        Status::Failure | Status::UsageError => "FAILED",
        Status::Interrupted => "INTERRUPTED",
    }
}

/// Returns the verdict in whose colour `status` is shown.
pub fn get_status_color(status: Status) -> Verdict {
    if status == Status::Success { Verdict::Passed } else { Verdict::Failed }
}

/// Formats the count of each verdict and the duration, such as `3 passed, 1 skipped in 4.2s`.
pub fn format_totals(report: &Report) -> String {
    let count_gates =
        |verdict| report.gates.iter().filter(|gate| gate.outcome.verdict == verdict).count();
    let counts: Vec<String> = (VERDICTS_BY_SEVERITY.into_iter())
        .map(|verdict| (count_gates(verdict), verdict))
        .filter(|(count, _)| *count > 0)
        .map(|(count, verdict)| format!("{count} {verdict}"))
        .collect();
    let mut text = if counts.is_empty() { "no gates".to_owned() } else { counts.join(", ") };
    text.push_str(&format!(" in {}", format_duration(report.duration_ms)));
    if let Some(shard) = report.shard {
        text.push_str(&format!(", shard {shard}"));
    }
    if count_gates(Verdict::Skipped) == report.gates.len() {
        text.push_str("; nothing was checked");
        if !report.gates.is_empty() && report.gates.iter().all(|gate| gate.outcome.platform_skip) {
            text.push_str(", as every gate is for another platform");
        }
    }
    text
}
