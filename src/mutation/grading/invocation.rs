//! The command lines that build, list and run the tests of a spec. In this module `is_broad` is the
//! `--broad` flag.

use super::names;
use crate::mutation::catalogue::spec::{CargoTests, IgnoredTests, TEST_PLACEHOLDER, TestSelection};

/// Returns `template` with its `{test}` argument replaced by `test_name`.
pub fn substitute_test_name(template: &[String], test_name: &str) -> Vec<String> {
    template
        .iter()
        .map(|argument| if argument == TEST_PLACEHOLDER { test_name } else { argument }.to_owned())
        .collect()
}

/// Returns the command that builds `tests`. Specs with equal commands share their baseline build.
pub fn make_build_argv(tests: &CargoTests, is_broad: bool) -> Vec<String> {
    let subcommand: &[&str] =
        if tests.nextest { &["nextest", "run", "--no-run"] } else { &["test", "--no-run"] };
    make_cargo_argv(subcommand, tests, is_broad)
}

/// Like `make_build_argv`, but prints each compile error as one line that starts with its location.
pub fn make_short_build_argv(tests: &CargoTests, is_broad: bool) -> Vec<String> {
    make_cargo_argv(&["test", "--no-run", "--message-format=short"], tests, is_broad)
}

/// Returns the command that lists all tests, or only the ignored ones. It uses `cargo test` for
/// nextest specs too, since the test binaries are the same.
pub fn make_list_argv(tests: &CargoTests, only_ignored: bool) -> Vec<String> {
    let mut argv = make_cargo_argv(&["test"], tests, false);
    if tests.nextest && tests.target.is_empty() {
        // Nextest runs no doctests.
        push_arguments(&mut argv, &["--tests"]);
    }
    push_arguments(&mut argv, &["--", "--list", "--format", "terse"]);
    if only_ignored {
        push_arguments(&mut argv, &["--ignored"]);
    }
    argv
}

/// Returns the command that runs `tests`. `package_targets` are the target names that may qualify a
/// name in `expect_red`.
pub fn make_test_argv(
    tests: &CargoTests,
    expect_red: &[String],
    package_targets: &[String],
    is_broad: bool,
) -> Vec<String> {
    let exact_names: Vec<&str> = match &tests.select {
        TestSelection::Expected => expect_red
            .iter()
            .flat_map(|name| names::list_harness_names(name, &tests.package, package_targets))
            .collect(),
        TestSelection::Tests(names) => names.iter().map(String::as_str).collect(),
        TestSelection::Targets | TestSelection::Filter(_) => Vec::new(),
    };
    let mut argv;
    if tests.nextest {
        argv = make_cargo_argv(&["nextest", "run", "--no-fail-fast"], tests, is_broad);
        // Override the user's nextest profile, which could hide a result or retry a test.
        push_arguments(
            &mut argv,
            &["--retries=0", "--status-level=all", "--final-status-level=none"],
        );
        push_arguments(&mut argv, &["--failure-output=immediate", "--success-output=never", "--"]);
    } else {
        argv = make_cargo_argv(&["test", "--no-fail-fast"], tests, is_broad);
        // Run serially, so that a crash can be attributed to one test.
        push_arguments(&mut argv, &["--", "--test-threads=1"]);
    }
    match tests.ignored {
        IgnoredTests::Skip => {}
        IgnoredTests::Include => push_arguments(&mut argv, &["--include-ignored"]),
        IgnoredTests::Only => push_arguments(&mut argv, &["--ignored"]),
    }
    if let TestSelection::Filter(filter) = &tests.select {
        push_arguments(&mut argv, &[filter]);
    } else if !exact_names.is_empty() {
        push_arguments(&mut argv, &["--exact"]);
        push_arguments(&mut argv, &exact_names);
    }
    argv
}

fn make_cargo_argv(subcommand: &[&str], tests: &CargoTests, is_broad: bool) -> Vec<String> {
    let mut argv = vec!["cargo".to_owned()];
    push_arguments(&mut argv, subcommand);
    push_arguments(&mut argv, &["--locked", "-p", &tests.package]);
    // Without a target selector, cargo already runs every test target and the doctests.
    let has_all_test_targets =
        tests.target.is_empty() || tests.target.iter().any(|flag| flag == "--tests");
    if is_broad && tests.select == TestSelection::Targets && !has_all_test_targets {
        push_arguments(&mut argv, &["--tests"]);
    }
    argv.extend(tests.target.iter().cloned());
    if !tests.features.is_empty() {
        push_arguments(&mut argv, &["--features", &tests.features.join(",")]);
    }
    if tests.no_default_features {
        push_arguments(&mut argv, &["--no-default-features"]);
    }
    if tests.all_features {
        push_arguments(&mut argv, &["--all-features"]);
    }
    argv
}

fn push_arguments(argv: &mut Vec<String>, arguments: &[&str]) {
    argv.extend(arguments.iter().map(|argument| (*argument).to_owned()));
}
