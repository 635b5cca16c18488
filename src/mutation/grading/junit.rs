//! Parses the JUnit report that a spec's `broad_command` writes under `--broad`.

use std::collections::BTreeSet;
use std::io;

use anyhow::{Context, Result, ensure};
use roxmltree::{Document, Node};

use super::observed::{self, AttemptError, RunResult, TestCase, TestRun, TestStatus};
use crate::model::outcome::ProcessExit;
use crate::mutation::catalogue::spec::BroadAudit;

/// Returns all tests in the audit's report. The tests in `expected_run`, which ran individually,
/// keep the status and output of those runs.
///
/// `exit` is the exit of `broad_command`. `xml` is the report's text, or the error from reading it.
pub fn merge_audit_results(
    expected_run: TestRun,
    audit: &BroadAudit,
    exit: ProcessExit,
    xml: Result<&str, &io::Error>,
) -> RunResult {
    let to_error = |cause: String| AttemptError::Other(format!("{}: {cause}", audit.report));
    let status = observed::classify_exit(exit)?;
    let xml = xml.map_err(|error| to_error(error.to_string()))?;
    let mut tests = parse_test_cases(audit, xml).map_err(|error| to_error(error.to_string()))?;
    match status {
        TestStatus::Signalled(signal) => {
            return Err(AttemptError::Other(format!("`broad_command` was killed by {signal}")));
        }
        TestStatus::Failed if tests.iter().all(TestCase::is_passed) => {
            return Err(to_error("no test failed, although `broad_command` did".into()));
        }
        TestStatus::Failed | TestStatus::Passed => {}
    }
    for expected in expected_run.tests {
        let reported =
            tests.iter_mut().find(|test| test.name == expected.name).ok_or_else(|| {
                to_error(format!("`broad_id` gives no executed test the name `{}`", expected.name))
            })?;
        if expected.is_passed() && !reported.is_passed() {
            return Err(to_error(format!(
                "`{}` fails here, and passes when run alone",
                expected.name
            )));
        }
        (reported.status, reported.output) = (expected.status, expected.output);
    }
    Ok(TestRun { tests, output: None })
}

/// Returns the executed test cases in `xml`. Fails if there is none, or if two get the same name.
fn parse_test_cases(audit: &BroadAudit, xml: &str) -> Result<Vec<TestCase>> {
    let document = Document::parse(xml)?;
    ensure!(
        matches!(document.root_element().tag_name().name(), "testsuites" | "testsuite"),
        "the root element is not JUnit's `testsuites` or `testsuite`"
    );
    let (mut tests, mut seen_names) = (Vec::new(), BTreeSet::new());
    for case in document.descendants().filter(|node| node.has_tag_name("testcase")) {
        let failures: Vec<_> = case
            .children()
            .filter(|child| child.has_tag_name("failure") || child.has_tag_name("error"))
            .collect();
        if failures.is_empty() && case.children().any(|child| child.has_tag_name("skipped")) {
            continue;
        }
        let name = expand_template(&audit.id_template, case)?;
        ensure!(seen_names.insert(name.clone()), "`broad_id` gives two tests the name `{name}`");
        let target_placeholder = if audit.target_from_suites { "{suite}" } else { "{classname}" };
        let target = resolve_placeholder(target_placeholder, case)
            .filter(|target| !target.is_empty())
            .or_else(|| resolve_placeholder("{file}", case))
            .unwrap_or_default();
        let messages: Vec<_> = failures
            .iter()
            .flat_map(|node| [node.attribute("message"), node.text()])
            .flatten()
            .collect();
        let status = if failures.is_empty() { TestStatus::Passed } else { TestStatus::Failed };
        tests.push(TestCase { target, name, status, output: messages.join("\n") });
    }
    ensure!(!tests.is_empty(), "the report contains no executed test");
    Ok(tests)
}

/// Expands `template` in one pass, so that a value that contains a placeholder is not expanded.
fn expand_template(template: &str, case: Node) -> Result<String> {
    let mut id = String::new();
    for segment in template.split_inclusive('}') {
        let (literal, placeholder) = segment.split_at(segment.find('{').unwrap_or(segment.len()));
        id += literal;
        if !placeholder.is_empty() {
            id += &resolve_placeholder(placeholder, case)
                .with_context(|| format!("a test has no value for `{placeholder}`"))?;
        }
    }
    Ok(id)
}

fn resolve_placeholder(placeholder: &str, case: Node) -> Option<String> {
    match placeholder {
        "{name}" => case.attribute("name").map(str::to_owned),
        "{classname}" => Some(case.attribute("classname").unwrap_or_default().to_owned()),
        "{file}" => case.ancestors().find_map(|node| node.attribute("file")).map(str::to_owned),
        _ => format_suite_path(case),
    }
}

/// Joins the names of the suites that enclose `case`, outermost first.
fn format_suite_path(case: Node) -> Option<String> {
    let mut suites: Vec<_> =
        case.ancestors().filter(|node| node.has_tag_name("testsuite")).collect();
    suites.reverse();
    // The outermost suite with a `file` attribute represents the file, not a group of tests in it.
    if let Some(file_index) = suites.iter().position(|suite| suite.has_attribute("file")) {
        suites.remove(file_index);
    }
    let names: Option<Vec<_>> = suites.iter().map(|suite| suite.attribute("name")).collect();
    Some(names?.join(" > "))
}
