//! Tests of the scanner's memory limits and of its tracking of cargo's build lock.

use crate::config::Expect;
use crate::parsers::OutputScanner;
use crate::parsers::test_support::{format_libtest_run, parse_expect};

#[test]
fn a_count_is_found_after_a_very_long_line_of_invalid_utf8() {
    let mut scanner = OutputScanner::new(&parse_expect(r#"count: "Ran {count} test""#));
    (0..20).for_each(|_| scanner.scan_chunk(&[0xff; 50_000]));
    scanner.scan_chunk(b"Ran 7 tests");
    assert_eq!(scanner.finish().pattern_count, Some(7));
}

#[test]
fn the_number_of_stored_runs_is_bounded() {
    let mut scanner = OutputScanner::new(&Expect::default());
    scanner.scan_chunk(format_libtest_run(2, 0, 0).repeat(5000).as_bytes());
    assert!(scanner.finish().libtest.len() < 5000);
}

#[test]
fn waiting_for_the_lock_ends_with_any_further_output() {
    let mut scanner = OutputScanner::new(&Expect::default());
    let waiting = "\x1b[1m    Blocking\x1b[0m waiting for file lock on build directory\n";
    for (text, is_waiting) in [
        ("x\n".repeat(9000).as_str(), false),
        (waiting, true),
        ("   Comp", false),
        ("iling\n", false),
        (&format!("a\n{waiting}b\n"), false),
    ] {
        scanner.scan_chunk(text.as_bytes());
        assert_eq!(scanner.is_waiting_for_lock(), is_waiting, "{text:.80}");
    }
}

#[test]
fn the_build_is_finished_after_the_last_build_or_once_tests_run() {
    let finished = "    Finished `test` profile [unoptimized] target(s) in 0.1s\n";
    for (build_count, output, is_finished) in [
        (1, "   Compiling a\n", false),
        (1, finished, true),
        (1, "\nrunning 2 tests\n", true),
        (1, "    Starting 2 tests across 1 binary\n", true),
        (2, &format!("{finished}\nrunning 2 tests\n"), false),
        (2, &finished.repeat(2), true),
    ] {
        let mut scanner = OutputScanner::with_build_count(&Expect::default(), build_count);
        scanner.scan_chunk(output.as_bytes());
        assert_eq!(scanner.is_build_finished(), is_finished, "{build_count} {output}");
    }
}
