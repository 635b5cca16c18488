//! The counts and findings of cargo-mutants, Kani and libFuzzer.

use super::support::{assert_fails, assert_passes, evaluate_gate};
use crate::parsers::test_support::{FUZZ_CRASH, KANI, format_libtest_run, split_words};

#[test]
fn a_timeout_hides_no_missed_mutant_and_passes_only_where_allowed() {
    let format_output = |list: &str| {
        format!(
            "Found 3 mutants to test\n{}TIMEOUT  a.rs:2:1: replace f -> u8 with 0 in 0s build + 9s test\n3 mutants tested in 9s: {list}\n",
            format_libtest_run(0, 1, 0)
        )
    };
    let timed_out = format_output("2 caught, 1 timeouts");
    let findings = assert_fails(
        evaluate_gate("cargo mutants -D x.diff -- --lib", "", 3, &timed_out),
        3,
        "1 mutant timed out",
    );
    let rerun =
        findings[0].strip_prefix("mutant timed out: a.rs:2:1: replace f -> u8 with 0: ").unwrap();
    assert_eq!(
        split_words(rerun),
        split_words(r"cargo mutants --re '^a\.rs:2:1: replace f \-> u8 with 0' -- --lib")
    );
    let evaluate_allowing_timeouts =
        |line, code, output: &str| evaluate_gate(line, "allow_timeouts: true", code, output);
    assert_eq!(
        evaluate_allowing_timeouts("cargo mutants", 3, &timed_out).notes,
        ["1 mutant timed out, which `allow_timeouts` accepts"]
    );
    assert_passes(evaluate_allowing_timeouts("cargo mutants", 3, &timed_out), 3);
    assert_passes(evaluate_allowing_timeouts("cargo build; cargo mutants;", 3, &timed_out), 3);
    assert_fails(
        evaluate_allowing_timeouts("cargo mutants; true", 3, &timed_out),
        3,
        "exit code 3",
    );
    assert_fails(
        evaluate_allowing_timeouts("cargo mutants; cargo mutants;", 3, &timed_out),
        3,
        "exit code 3",
    );
    assert_fails(evaluate_allowing_timeouts("cargo mutants", 1, &timed_out), 3, "exit code 1");
    assert_fails(
        evaluate_allowing_timeouts("cargo mutants", 3, &format_output("3 caught")),
        3,
        "exit code 3",
    );
    assert!(
        evaluate_allowing_timeouts("cargo mutants", 0, &format_output("3 caught")).notes.is_empty()
    );
    assert!(
        assert_fails(
            evaluate_allowing_timeouts(
                "cargo mutants",
                3,
                &format_output("1 missed, 1 caught, 1 timeouts")
            ),
            3,
            "1 mutant survived"
        )
        .is_empty()
    );
    let failed_baseline = "Found 3 mutants to test\nERROR cargo test failed in an unmutated tree, so no mutants were tested\n";
    assert_fails(
        evaluate_gate("cargo mutants", "", 4, failed_baseline),
        0,
        "the code does not build or pass its tests before any mutation",
    );
}

#[test]
fn kani_fails_for_a_refuted_harness_and_for_an_unmet_cover() {
    let findings = assert_fails(
        evaluate_gate("cargo kani -p a --harness proofs", "", 1, KANI),
        3,
        "1 proof failed",
    );
    assert_eq!(
        findings,
        [
            "harness proofs::adds was refuted: cargo kani -p a --exact --harness proofs::adds",
            "harness proofs::reaches has a cover that is never met: cargo kani -p a --exact --harness proofs::reaches"
        ]
    );
    let verified = KANI.replace("1 failures", "0 failures").replace("Verification failed", "");
    assert_fails(evaluate_gate("cargo kani", "", 0, &verified), 2, "1 proof left a cover unmet");
    assert_passes(
        evaluate_gate("cargo kani", "", 0, &verified.replace("1 of 2 cover", "2 of 2 cover")),
        2,
    );
}

#[test]
fn fuzzing_fails_for_a_crash_and_for_a_timeout_that_libfuzzer_ignored() {
    let findings = assert_fails(
        evaluate_gate("cargo fuzz run -j2 -D a seeds -- -timeout=1 -runs=9", "", 1, FUZZ_CRASH),
        0,
        "the fuzzer found a fault: deadly signal",
    );
    let (input, rerun) =
        findings[0].strip_prefix("failing input: ").unwrap().split_once(": ").unwrap();
    assert!(input.starts_with("/demo/fuzz/artifacts/fuzz_target_1/crash-"));
    assert_eq!(
        split_words(rerun),
        split_words(&format!("cargo fuzz run -D a {input} -- -timeout=1"))
    );
    let format_job_line = |failure_counts: &str| {
        format!(
            "#900: cov: 1 ft: 1 corp: 1 exec/s: 9 oom/timeout/crash: {failure_counts} time: 2s job: 1\n"
        )
    };
    assert_fails(
        evaluate_gate("cargo fuzz run a", "", 0, &format_job_line("0/1/0")),
        900,
        "the fuzzer found a fault",
    );
    assert_fails(
        evaluate_gate("make", "", 0, "Test unit written to ./leak-1\n"),
        None,
        "the fuzzer found a fault",
    );
    assert_fails(
        evaluate_gate(
            "make",
            "",
            0,
            &format!("{}SUMMARY: AddressSanitizer: overflow\n", format_job_line("0/0/0")),
        ),
        900,
        "the fuzzer found a fault: AddressSanitizer",
    );
    assert_passes(
        evaluate_gate(
            "cargo fuzz run a",
            "",
            0,
            &format!("{}Test unit written to ./slow-unit-1\n", format_job_line("0/0/0")),
        ),
        900,
    );
    assert_passes(evaluate_gate("make", "", 0, "SUMMARY: AddressSanitizer: expected\n"), None);
    let start = "INFO: Loaded 1 modules   (441 inline 8-bit counters)\n";
    assert_passes(
        evaluate_gate(
            "make",
            "",
            0,
            &format!(
                "{start}Done 2 runs in 0 second(s)\n{start}Executed a in 0 ms\nExecuted b in 1 ms\n"
            ),
        ),
        4,
    );
}
