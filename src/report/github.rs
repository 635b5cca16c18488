//! Output for GitHub Actions: log groups, annotations and the step summary.

use std::fs::OpenOptions;
use std::io::Write;

use anyhow::{Context, Result};

use super::console::escape_workflow_commands;
use super::final_report::FinalReport;
use super::gate_result::{format_gate_label, format_statistics, get_reason, is_root_failure};
use super::markup::escape_markup;
use super::summary::{format_status, format_totals, list_non_passing_gates};
use crate::model::outcome::Verdict;

/// GitHub discards a step summary that exceeds 1 MiB.
const MAX_SUMMARY_BYTES: usize = 900 << 10;
/// Escaping turns one byte into at most this many, as in `&quot;`.
const MAX_ESCAPE_FACTOR: usize = 6;

/// Renders the workflow commands that show `body` collapsed under `title`.
pub fn render_group(title: &str, body: &str) -> String {
    let title = escape_command_data(title.trim_end());
    format!("::group::{title}\n{}::endgroup::\n", escape_workflow_commands(body))
}

/// Renders an error annotation for each root failure and each error of the run, and a notice for
/// each skipped gate.
pub fn render_annotations(final_report: &FinalReport) -> String {
    let report = final_report.report;
    let mut text = String::new();
    let mut add_annotation = |level: &str, title: &str, message: &str| {
        let title = escape_command_data(title).replace(':', "%3A").replace(',', "%2C");
        let message = escape_command_data(message.trim_end());
        text.push_str(&format!("::{level} title={title}::{message}\n"));
    };
    for gate in list_non_passing_gates(report).into_iter().rev() {
        let title = format!("{} ({})", format_gate_label(gate), gate.outcome.verdict);
        if is_root_failure(gate) {
            let message = format!("{}\n{}", get_reason(gate), final_report.format_details(gate));
            add_annotation("error", &title, &message);
        } else if gate.outcome.verdict == Verdict::Skipped {
            add_annotation("notice", &title, get_reason(gate));
        }
    }
    for error in &final_report.errors {
        add_annotation("error", "gatework", error);
    }
    if report.has_checked_nothing() && !report.gates.iter().any(is_root_failure) {
        add_annotation("error", "gatework", &format_totals(report));
    }
    text
}

/// Percent-encodes the characters that would end a workflow command.
fn escape_command_data(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

/// Appends the results to the file `$GITHUB_STEP_SUMMARY`, if that variable is set.
pub fn append_step_summary(final_report: &FinalReport) -> Result<()> {
    let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()) else {
        return Ok(());
    };
    (OpenOptions::new().create(true).append(true).open(&path))
        .and_then(|mut file| file.write_all(render_step_summary(final_report).as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Renders HTML, because in Markdown untrusted text could become a link, an image or a mention.
fn render_step_summary(final_report: &FinalReport) -> String {
    let report = final_report.report;
    let status = format_status(final_report.get_status());
    let mut html = format!("<h3>{status}: {}</h3>\n", format_totals(report));
    for error in &final_report.errors {
        html.push_str(&format!("<p>{}</p>\n", render_code(error)));
    }
    html.push_str(
        "<table>\n<tr><th>Gate</th><th>Verdict</th><th>Statistics</th><th>Reason</th></tr>\n",
    );
    let passing_gates = report.gates.iter().filter(|gate| gate.outcome.verdict.is_pass());
    let gates = list_non_passing_gates(report).into_iter().rev().chain(passing_gates);
    for (index, gate) in gates.enumerate() {
        let mut reason = gate.outcome.reason.as_deref().map(render_code).unwrap_or_default();
        let details = final_report.format_details(gate);
        // Details may use only the first half of the limit, which leaves space for later rows.
        let max_length = html.len() + MAX_ESCAPE_FACTOR * details.len();
        if !details.is_empty() && max_length < MAX_SUMMARY_BYTES / 2 {
            let details = escape_markup(&details);
            reason += &format!("<details><summary>Details</summary><pre>{details}</pre></details>");
        }
        let (name, verdict) = (render_code(&format_gate_label(gate)), gate.outcome.verdict);
        let statistics = format_statistics(gate);
        let row = format!(
            "<tr><td>{name}</td><td>{verdict}</td><td>{statistics}</td><td>{reason}</td></tr>\n"
        );
        if html.len() + row.len() > MAX_SUMMARY_BYTES {
            html.push_str(&format!("<tr><td>and {} more</td></tr>\n", report.gates.len() - index));
            break;
        }
        html.push_str(&row);
    }
    html + "</table>\n\n"
}

fn render_code(text: &str) -> String {
    format!("<code>{}</code>", escape_markup(text))
}
