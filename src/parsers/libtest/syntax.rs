//! Parsers for the individual lines that libtest and cargo print about a test run.

use crate::parsers::lines::{find_labelled_count, parse_leading_number};
use crate::parsers::results::{TestBinary, TestCounts, TestStatus};

/// Returns N from `running N tests`, or from the equivalent line of `--format json`.
pub fn parse_run_header(line: &str) -> Option<u64> {
    if let Some(rest) =
        line.strip_prefix(r#"{ "type": "suite", "event": "started", "test_count": "#)
    {
        return Some(parse_leading_number(rest)?.0);
    }
    let (count, rest) = parse_leading_number(line.strip_prefix("running ")?)?;
    let rest = rest.strip_prefix(" test")?;
    let rest = rest.strip_prefix('s').unwrap_or(rest);
    (rest.is_empty() || rest.starts_with(" (shuffle seed: ")).then_some(count)
}

/// Parses `test result: ok. 3 passed; …`, or the equivalent line of `--format json`. Benchmarks
/// count as passed.
pub fn parse_summary(line: &str) -> Option<TestCounts> {
    let build_counts = |get_count: &dyn Fn(&str) -> Option<u64>| {
        let passed = get_count("passed")?.saturating_add(get_count("measured").unwrap_or(0));
        Some(TestCounts { passed, failed: get_count("failed")?, ignored: get_count("ignored")? })
    };
    if let Some(fields) = line.strip_prefix(r#"{ "type": "suite", "#) {
        return build_counts(&|label| {
            Some(parse_leading_number(fields.split_once(&format!("\"{label}\": "))?.1)?.0)
        });
    }
    let (_, counts) = line.strip_prefix("test result: ")?.split_once(". ")?;
    build_counts(&|label| find_labelled_count(counts, label))
}

/// Parses `Running tests/cli.rs (target/debug/deps/cli-HASH)`, its `--verbose` form, or
/// `Doc-tests CRATE`.
pub fn parse_test_binary(line: &str) -> Option<TestBinary> {
    if let Some(name) = line.strip_prefix("   Doc-tests ") {
        return Some(TestBinary { name: name.to_owned(), source_path: None, is_doctest: true });
    }
    let rest = line.strip_prefix("     Running ")?;
    let (source, command) = match rest.strip_prefix('`') {
        Some(command) if command.contains("--crate-name") => return None,
        Some(command) => (None, command),
        None => rest
            .split_once(" (")
            .map(|(source, path)| (Some(source.trim_start_matches("unittests ")), path))?,
    };
    let name = command.split(['/', ' ', ')', '`', '\'']).find_map(|part| {
        let (name, hash) = part.rsplit_once('-')?;
        (hash.len() >= 16 && hash.bytes().take(16).all(|byte| byte.is_ascii_hexdigit()))
            .then_some(name)
    })?;
    Some(TestBinary {
        name: name.to_owned(),
        source_path: source.map(str::to_owned),
        is_doctest: false,
    })
}

/// Returns the signal name from `… (signal: 6, SIGABRT: process abort signal)`.
pub fn parse_signal(line: &str) -> Option<String> {
    let (_, rest) = line.rsplit_once("(signal: ")?;
    let name = rest.split_once(", ").map_or(rest, |(_, name)| name);
    name.split([':', ')']).next().map(str::to_owned)
}

/// Parses `test NAME ... RESULT`, which may follow unterminated output of another test.
pub fn parse_result_line(line: &str) -> Option<(&str, TestStatus)> {
    let (left, result) = line.split_once(" ... ")?;
    let status = match result.split([' ', ',']).next() {
        Some("ok" | "bench:") => TestStatus::Passed,
        Some("FAILED") => TestStatus::Failed,
        Some("ignored") => TestStatus::Ignored,
        _ => TestStatus::Unfinished,
    };
    let name = match left.strip_prefix("test ") {
        Some(name) => name,
        None if status == TestStatus::Unfinished => return None,
        None => left.rsplit_once("test ")?.1,
    };
    let modes = [" - should panic", " - compile fail", " - compile"];
    Some((modes.iter().find_map(|mode| name.strip_suffix(mode)).unwrap_or(name).trim_end(), status))
}
