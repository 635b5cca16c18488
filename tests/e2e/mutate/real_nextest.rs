//! The outcome tests of `verdicts`, with the real cargo-nextest as the runner.

use std::sync::LazyLock;

use super::verdicts::{run_catalogue, test_each_verdict};
use super::{assert_outcomes, create_package, format_row, run_mutants};
use crate::support::RunResult;

static NEXTEST_RUN: LazyLock<RunResult> = LazyLock::new(|| run_catalogue("nextest"));

test_each_verdict!(NEXTEST_RUN, #[ignore = "needs cargo-nextest"]);

#[test]
#[ignore = "needs cargo-nextest"]
fn a_nextest_profile_hides_no_result_and_its_timeout_is_not_a_catch() {
    let lib = "const N: u64 = 0;\nfn one() -> u8 { 1 }\n#[test] fn is_one() { assert_eq!(one(), 1); }\n\
               #[test] fn ends() { std::thread::sleep(std::time::Duration::from_secs(N)); }";
    let profile = "[profile.default]\nstatus-level = 'none'\nfailure-output = 'never'\nretries = 2\n\
                   slow-timeout = { period = '3s', terminate-after = 1 }";
    let rows = [
        format_row(
            "one",
            "{ 1 }",
            "{ 2 }",
            "demo::demo::is_one",
            "runner = 'nextest'\nexpect_message = 'left: 2'",
        ),
        format_row("slow", "= 0;", "= 600;", "ends", "runner = 'nextest'\nsignal_is_catch = 'any'"),
    ];
    let repo = create_package(&[
        ("src/lib.rs", lib),
        (".config/nextest.toml", profile),
        ("mutations.toml", &rows.concat()),
    ]);
    repo.run_cli("mutate check").assert_exit_code(0);
    assert_outcomes(run_mutants(&repo, "--all"), "one=CAUGHT* slow=TIMED_OUT");
}
