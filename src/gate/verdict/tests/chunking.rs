//! Tests that outcomes do not depend on chunk sizes, line endings or the scanner's memory limits.

use super::support::evaluate_gate;
use crate::cargo::syntax::script::CommandForm;
use crate::config::Expect;
use crate::gate::verdict::{VerdictContext, evaluate_step};
use crate::model::outcome::ProcessExit;
use crate::parsers::OutputScanner;
use crate::parsers::test_support::{
    BUN, FUZZ_CRASH, KANI, LIBTEST, LIBTEST_COLOUR, LIBTEST_NOCAPTURE, LIBTEST_QUIET, NEXTEST,
    NEXTEST_NOCAPTURE, NEXTEST_RETRIES, NODE_SPEC, NODE_TAP, format_libtest_run, parse_expect,
};

fn evaluate_in_chunks(
    expect: &Expect,
    output: &[u8],
    mut next_chunk_size: impl FnMut() -> usize,
) -> String {
    let (mut scanner, mut rest) = (OutputScanner::new(expect), output);
    while !rest.is_empty() {
        scanner.scan_chunk(rest.split_off(..next_chunk_size().min(rest.len())).unwrap());
    }
    let context = VerdictContext {
        gate_name: "gate",
        expect: &Expect::default(),
        has_extra_args: false,
        form: CommandForm::Other,
        commands: &[],
        runs_every_command: true,
        expects_summary: &|_| true,
        shell_prefix: Some(String::new()),
    };
    let parsed = scanner.finish();
    let expect_matches = (parsed.pattern_count, parsed.is_expected_output_missing);
    format!("{expect_matches:?} {:?}", evaluate_step(ProcessExit::Code(0), parsed, &context))
}

/// With one-byte chunks every line is checked individually; with large chunks the prefilter selects
/// the lines.
#[test]
fn the_outcome_does_not_depend_on_chunk_sizes_or_line_endings() {
    let mutants = "Found 3 mutants to test\nMISSED   a.rs:1:1: x in 0s build + 0s test\nTIMEOUT  a.rs:2:1: y\n3 mutants tested in 1s: 1 missed, 1 caught, 1 timeouts\n";
    let unusual_labels = "    Starting 2 tests across 1 binary\n  TRY 1 FAIL [ 0.1s] p a\nTRY 2 TMPASS [ 0.1s] p a\nSIGN [ 0.1s] p b\n     Summary [ 0.2s] 2 tests run: 1 passed, 1 failed\n";
    let samples = [
        LIBTEST,
        LIBTEST_QUIET,
        LIBTEST_NOCAPTURE,
        LIBTEST_COLOUR,
        unusual_labels,
        NEXTEST,
        NEXTEST_RETRIES,
        NEXTEST_NOCAPTURE,
        NODE_TAP,
        NODE_SPEC,
        BUN,
        FUZZ_CRASH,
        KANI,
        mutants,
        "Found 3 mutants to test\nERROR cargo test failed in an unmutated tree, so no mutants were tested\n",
        "10%\rrunning 1 test\ntest result: ok. 7 passed; 0 failed; 0 ignored\n",
        "     Summary [ 0.2s] 1 test run: 1 passed\n--- STDERR: p a\ntest result: ok. 7 passed; 0 failed; 0 ignored\n",
    ];
    let expect = parse_expect(r#"count: "{count} passed", output: "FAILED. 2 passed""#);
    let mut random = fastrand::Rng::with_seed(3);
    for sample in samples {
        let output = format!("{}\n{sample}", "padding ".repeat(1000));
        let unchunked = evaluate_in_chunks(&expect, output.as_bytes(), || usize::MAX);
        assert_eq!(unchunked, evaluate_in_chunks(&expect, output.as_bytes(), || 1));
        assert_eq!(
            unchunked,
            evaluate_in_chunks(&expect, output.as_bytes(), || random.usize(1..300))
        );
        assert_eq!(
            unchunked,
            evaluate_in_chunks(&expect, output.replace('\n', "\r\n").as_bytes(), || 999)
        );
    }
}

#[test]
fn runs_beyond_the_memory_limit_are_still_counted() {
    assert_eq!(
        evaluate_gate("make", "", 0, &format_libtest_run(2, 0, 0).repeat(5000)).executed,
        Some(10_000)
    );
    let nextest = "    Starting 2 tests across 1 binary\n     Summary [   0.1s] 2 tests run: 2 passed, 0 skipped\n";
    assert_eq!(evaluate_gate("make", "", 0, &nextest.repeat(50)).executed, Some(100));
}
