//! A template for names, then any text as an audit's JUnit file: a failed audit is never read as a pass.
#![no_main]

use gatework::fuzzing::model::outcome::ProcessExit;
use gatework::fuzzing::mutation::catalogue::spec::BroadAudit;
use gatework::fuzzing::mutation::grading::junit::merge_audit_results;
use gatework::fuzzing::mutation::grading::observed::TestRun;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Some((template, xml)) = text.split_once('\n') else { return };
    let audit = BroadAudit {
        command: Vec::new(),
        report: "report.xml".into(),
        id_template: template.into(),
        target_from_suites: text.len().is_multiple_of(2),
    };
    let named_tests = TestRun { tests: Vec::new(), output: None };
    if let Ok(run) = merge_audit_results(named_tests, &audit, ProcessExit::Code(1), Ok(xml)) {
        assert!(run.tests.iter().any(|test| !test.is_passed()));
    }
});
