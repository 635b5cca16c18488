//! Sample tool output and helpers for the tests of the parsers and of their callers.

use crate::config::Expect;

pub const LIBTEST: &str = include_str!("samples/libtest.txt");
pub const LIBTEST_QUIET: &str = include_str!("samples/libtest-quiet.txt");
pub const LIBTEST_NOCAPTURE: &str = include_str!("samples/libtest-nocapture.txt");
pub const LIBTEST_COLOUR: &str = include_str!("samples/libtest-colour.txt");
pub const NEXTEST: &str = include_str!("samples/nextest.txt");
pub const NEXTEST_RETRIES: &str = include_str!("samples/nextest-retries.txt");
pub const NEXTEST_NOCAPTURE: &str = include_str!("samples/nextest-nocapture.txt");
pub const NODE_TAP: &str = include_str!("samples/node-tap.txt");
pub const NODE_SPEC: &str = include_str!("samples/node-spec.txt");
pub const BUN: &str = include_str!("samples/bun.txt");
pub const FUZZ_CRASH: &str = include_str!("samples/fuzz-crash.txt");
pub const KANI: &str = include_str!("samples/kani.txt");

/// Splits `line` as a shell would.
pub fn split_words(line: &str) -> Vec<String> {
    shlex::split(line).unwrap()
}

/// Parses the `fields` of an `expect`, written as in `gates.ron`.
pub fn parse_expect(fields: &str) -> Expect {
    ron::from_str(&format!("#![enable(implicit_some)] ({fields})")).unwrap()
}

/// Formats the header and the summary of a libtest run.
pub fn format_libtest_run(passed: u64, failed: u64, ignored: u64) -> String {
    format!(
        "\nrunning {} tests\n{}",
        passed + failed + ignored,
        format_libtest_summary(passed, failed, ignored)
    )
}

pub fn format_libtest_summary(passed: u64, failed: u64, ignored: u64) -> String {
    let status = if failed == 0 { "ok" } else { "FAILED" };
    format!(
        "\ntest result: {status}. {passed} passed; {failed} failed; {ignored} ignored; 0 measured; 9 filtered out; finished in 0.00s\n"
    )
}

/// Formats the line with which cargo announces the integration test `name`.
pub fn format_running_line(name: &str) -> String {
    format!("     Running tests/{name}.rs (target/debug/deps/{name}-0123456789abcdef)\n")
}
