//! Renders the report as JUnit XML, with one test case for each gate.

use super::final_report::FinalReport;
use super::gate_result::{format_gate_label, format_headline, get_reason};
use super::markup::escape_markup;
use super::summary::{format_status, format_totals};
use super::text::Painter;
use crate::model::outcome::Verdict;
use crate::model::report::{GateRecord, Status};

/// The results that JUnit distinguishes.
#[derive(Clone, Copy, PartialEq)]
enum CaseResult {
    Passed,
    Skipped,
    Failure,
    Error,
}

pub fn render_junit(final_report: &FinalReport) -> String {
    let (report, status) = (final_report.report, final_report.get_status());
    let mut cases: String =
        report.gates.iter().map(|gate| render_test_case(gate, final_report)).collect();
    let count_cases =
        |result| report.gates.iter().filter(|gate| classify_gate(gate) == result).count();
    let (mut tests, mut errors) = (report.gates.len(), count_cases(CaseResult::Error));
    let (failures, skipped) = (count_cases(CaseResult::Failure), count_cases(CaseResult::Skipped));
    // JUnit consumers derive the status from the cases, so a failed run needs a failing case.
    if status != Status::Success && failures + errors == 0 {
        (tests, errors) = (tests + 1, 1);
        cases.push_str(&format!(
            "    <testcase name=\"(the run)\" classname=\"gatework\" time=\"0.000\">\
             <error type=\"error\" message=\"{}: {}\">{}</error></testcase>\n",
            format_status(status),
            format_totals(report),
            escape_markup(&final_report.errors.join("\n")),
        ));
    }
    let attributes = format!(
        r#"name="gatework" tests="{tests}" failures="{failures}" errors="{errors}" time="{}""#,
        format_decimal_seconds(report.duration_ms)
    );
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {attributes}>\n  \
         <testsuite {attributes} skipped=\"{skipped}\">\n{cases}  </testsuite>\n</testsuites>\n"
    )
}

fn classify_gate(gate: &GateRecord) -> CaseResult {
    match gate.outcome.verdict {
        Verdict::Passed | Verdict::Cached => CaseResult::Passed,
        Verdict::Skipped => CaseResult::Skipped,
        Verdict::Failed | Verdict::TimedOut => CaseResult::Failure,
        Verdict::Error | Verdict::Blocked | Verdict::Cancelled => CaseResult::Error,
    }
}

fn render_test_case(gate: &GateRecord, final_report: &FinalReport) -> String {
    let (verdict, details) = (gate.outcome.verdict, final_report.format_details(gate));
    let message = escape_markup(get_reason(gate));
    let render_failure = |tag: &str| {
        let details = escape_markup(&details);
        format!(r#"<{tag} type="{verdict}" message="{message}">{details}</{tag}>"#)
    };
    let body = match classify_gate(gate) {
        CaseResult::Passed => {
            let text = format_headline(gate, Painter::NO_COLOR) + &details;
            format!("<system-out>{}</system-out>", escape_markup(&text))
        }
        CaseResult::Skipped => format!(r#"<skipped message="{message}"/>"#),
        CaseResult::Failure => render_failure("failure"),
        CaseResult::Error => render_failure("error"),
    };
    format!(
        "    <testcase name=\"{}\" classname=\"{}\" time=\"{}\">{body}</testcase>\n",
        escape_markup(&format_gate_label(gate)),
        escape_markup(gate.cell_of.as_deref().unwrap_or("gatework")),
        format_decimal_seconds(gate.outcome.duration_ms),
    )
}

fn format_decimal_seconds(milliseconds: u64) -> String {
    format!("{}.{:03}", milliseconds / 1000, milliseconds % 1000)
}
