//! Tests of the per-test results that mutation testing reads from libtest and nextest output.

use crate::parsers::results::SuiteResult;
use crate::parsers::test_support::{
    LIBTEST, LIBTEST_COLOUR, LIBTEST_NOCAPTURE, NEXTEST, NEXTEST_RETRIES, format_libtest_summary,
};
use crate::parsers::{TestCounts, TestStatus, libtest, nextest};

fn format_results(suite: &SuiteResult) -> Vec<String> {
    let mut results: Vec<_> =
        suite.tests.iter().map(|test| format!("{} {:?}", test.name, test.status)).collect();
    results.sort();
    results
}

#[test]
fn libtest_names_every_test_of_every_binary() {
    for output in [LIBTEST, LIBTEST_NOCAPTURE] {
        let suites = libtest::parse_output(output);
        let binaries: Vec<_> = suites
            .iter()
            .map(|suite| {
                suite.binary.as_ref().map(|binary| {
                    (binary.name.as_str(), binary.source_path.as_deref(), binary.is_doctest)
                })
            })
            .collect();
        let doctests = Some(("demo", None, true));
        assert_eq!(
            binaries,
            [
                Some(("demo", Some("src/lib.rs"), false)),
                Some(("demo", Some("src/main.rs"), false)),
                Some(("it", Some("tests/it.rs"), false)),
                doctests,
                doctests
            ]
        );
        assert_eq!(
            format_results(&suites[0]),
            ["t::bad Failed", "t::ign Ignored", "t::liar Passed", "t::ok Passed", "t::sp Failed"]
        );
        assert_eq!(format_results(&suites[4]), ["src/lib.rs - add (line 4) Passed"]);
        assert_eq!(
            suites.iter().map(SuiteResult::has_consistent_counts).collect::<Vec<_>>(),
            [true, true, false, true, true]
        );
        assert_eq!(
            (suites[2].signal.as_deref(), suites[2].rerun_args.as_deref()),
            (Some("SIGABRT"), Some("--test it"))
        );
    }
    assert_eq!(format_results(&libtest::parse_output(LIBTEST)[2]), ["a Passed", "boom Unfinished"]);
}

#[test]
fn a_failed_test_has_its_own_output_and_no_other() {
    for suite in [
        &libtest::parse_output(LIBTEST)[0],
        &libtest::parse_output(LIBTEST_COLOUR)[0],
        &nextest::parse_output(NEXTEST)[0],
        &nextest::parse_output(NEXTEST_RETRIES)[0],
    ] {
        let get_output =
            |name: &str| &suite.tests.iter().find(|test| test.name == name).unwrap().output;
        assert!(
            get_output("t::bad").contains("\n  left: 1\n")
                && !get_output("t::bad").contains("did not panic"),
            "{}",
            get_output("t::bad")
        );
        assert!(
            get_output("t::sp").contains("did not panic")
                && !get_output("t::sp").contains("t::bad"),
            "{}",
            get_output("t::sp")
        );
        assert_eq!(get_output("t::liar"), "");
    }
}

#[test]
fn nextest_names_every_test_once_whatever_it_retries_or_repeats() {
    let expected = [
        "a Passed",
        "boom Signalled(\"SIGABRT\")",
        "t::bad Failed",
        "t::liar Passed",
        "t::ok Passed",
        "t::sp Failed",
    ];
    for output in [NEXTEST, NEXTEST_RETRIES] {
        let [suite] = &nextest::parse_output(output)[..] else {
            panic!("expected exactly one run")
        };
        assert_eq!(
            format_results(suite)
                .into_iter()
                .filter(|result| result != "t::ign Ignored")
                .collect::<Vec<_>>(),
            expected
        );
        assert_eq!(suite.summary, Some(TestCounts { passed: 3, failed: 3, ignored: 1 }));
        assert!(suite.has_consistent_counts());
        assert_eq!(
            suite
                .tests
                .iter()
                .find(|test| test.name == "boom")
                .unwrap()
                .binary
                .as_ref()
                .unwrap()
                .name,
            "demo::it"
        );
    }
}

#[test]
fn a_result_separated_from_its_name_by_output_is_found_without_a_summary() {
    let [suite] = &libtest::parse_output(
        "running 3 tests\ntest a ... hello\nFAILED\ntest b ... partialok\ntest c ... ",
    )[..] else {
        panic!("expected exactly one run")
    };
    assert_eq!(
        suite.tests.iter().map(|test| &test.status).collect::<Vec<_>>(),
        [&TestStatus::Failed, &TestStatus::Passed, &TestStatus::Unfinished]
    );
}

#[test]
fn a_missing_result_line_makes_the_counts_inconsistent() {
    assert!(
        !libtest::parse_output(&format!(
            "running 2 tests\ntest a ... ok\n{}",
            format_libtest_summary(2, 0, 0)
        ))[0]
            .has_consistent_counts()
    );
}

#[test]
fn a_list_gives_each_test_with_its_binary() {
    let output = "     Running tests/a.rs (target/debug/deps/a-0123456789abcdef)\nx::y: test\n   Doc-tests demo\nsrc/lib.rs - (line 1): test\n\n1 test, 0 benchmarks\n";
    let listed: Vec<_> = libtest::parse_test_list(output)
        .into_iter()
        .map(|(binary, name)| format!("{} {name}", binary.unwrap().name))
        .collect();
    assert_eq!(listed, ["a x::y", "demo src/lib.rs - (line 1)"]);
}
