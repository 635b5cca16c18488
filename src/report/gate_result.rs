//! Formats the result of one finished gate. Every output format builds on these functions.

use super::text::{
    Painter, VERDICT_WIDTH, format_duration, format_label, indent_lines, sanitize_and_mask,
    sanitize_text,
};
use crate::model::host_label::HostLabel;
use crate::model::outcome::Verdict;
use crate::model::report::GateRecord;
use crate::model::secrets::Secrets;

/// Distinguishes a gate's output lines from gatework's own.
const OUTPUT_PREFIX: &str = "  | ";
/// Further findings of one gate are only counted.
const MAX_FINDINGS: usize = 30;

/// Returns the command line that runs a gate again, with secrets masked, if that is known.
pub type RerunCallback<'a> = &'a dyn Fn(&GateRecord) -> Option<String>;

/// True if `gate` itself failed, as opposed to being blocked or cancelled.
pub fn is_root_failure(gate: &GateRecord) -> bool {
    matches!(gate.outcome.verdict, Verdict::Failed | Verdict::TimedOut | Verdict::Error)
}

/// Returns the rerun command to show for `gate`. Only a root failure has one.
pub fn get_rerun_command(gate: &GateRecord, format_rerun: RerunCallback) -> Option<String> {
    is_root_failure(gate).then(|| format_rerun(gate))?.as_deref().map(sanitize_text)
}

/// Removes control sequences and `secrets` from the outcome of `gate`, and `secrets` from its host.
pub fn sanitize_record(gate: &mut GateRecord, secrets: &Secrets) {
    gate.outcome.iter_texts_mut().for_each(|text| *text = sanitize_and_mask(text, secrets));
    gate.host.iter_mut().map(HostLabel::name_mut).for_each(|host| *host = secrets.mask_text(host));
}

pub fn format_gate_label(gate: &GateRecord) -> String {
    format_label(&gate.name, gate.host.as_ref())
}

/// Returns the reason for the verdict of `gate`, or else the verdict's name.
pub fn get_reason(gate: &GateRecord) -> &str {
    gate.outcome.reason.as_deref().unwrap_or(gate.outcome.verdict.as_str())
}

/// Formats the verdict, label, statistics and reason, such as `failed     test (1.2s): exit 1`.
pub fn format_headline(gate: &GateRecord, painter: Painter) -> String {
    let verdict = gate.outcome.verdict;
    let mut line = painter.paint_verdict(verdict, &format!("{verdict:VERDICT_WIDTH$}"));
    line.push_str(&format!("  {}", format_gate_label(gate)));
    let statistics = format_statistics(gate);
    if !statistics.is_empty() {
        line.push_str(&painter.paint_dimmed(&format!(" ({statistics})")));
    }
    match &gate.outcome.reason {
        Some(reason) => indent_lines(&format!("{line}: "), &" ".repeat(VERDICT_WIDTH + 2), reason),
        None => line + "\n",
    }
}

/// Formats the duration and the test counts of `gate`, omitting those that it lacks.
pub fn format_statistics(gate: &GateRecord) -> String {
    let outcome = &gate.outcome;
    let was_executed = gate.started_ms.is_some() && outcome.verdict != Verdict::Cached;
    let statistics = [
        was_executed.then(|| format_duration(outcome.duration_ms)),
        outcome.executed.map(|count| format!("{count} executed")),
        outcome.inner_skipped.filter(|count| *count > 0).map(|count| format!("{count} skipped")),
    ];
    statistics.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// Marks each line of `output` as coming from a gate.
pub fn indent_output(output: &str) -> String {
    indent_lines(OUTPUT_PREFIX, OUTPUT_PREFIX, output)
}

/// Formats the lines below the headline: the notes, and for a failure also the end of the output,
/// the findings, the log's path and `rerun_command`.
pub fn format_details(gate: &GateRecord, rerun_command: Option<&str>) -> String {
    let outcome = &gate.outcome;
    let mut text = String::new();
    if outcome.verdict.is_failure() {
        if !outcome.tail.trim().is_empty() {
            text.push_str(&indent_output(&outcome.tail));
        }
        for finding in outcome.findings.iter().take(MAX_FINDINGS) {
            text.push_str(&indent_lines("  - ", "    ", &finding.description));
            if let Some(command) = &finding.reproduce {
                text.push_str(&format!("    reproduce: {command}\n"));
            }
        }
        if let Some(omitted_count @ 1..) = outcome.findings.len().checked_sub(MAX_FINDINGS) {
            text.push_str(&format!("  - and {omitted_count} more\n"));
        }
    }
    for note in &outcome.notes {
        text.push_str(&indent_lines("  note: ", "        ", note));
    }
    if let Some(log_path) = outcome.log.as_ref().filter(|_| outcome.verdict.is_failure()) {
        text.push_str(&format!("  log:   {log_path}\n"));
    }
    if let Some(command) = rerun_command {
        text.push_str(&format!("  rerun: {command}\n"));
    }
    text
}
