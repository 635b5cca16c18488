//! Test counts and findings, with the real `cargo test`.

use super::{MANIFEST, create_package, get_executed_count, get_findings, run_shell};

const LIBRARY: &str = r#"
/// ```
/// assert_eq!(demo::two(), 2);
/// ```
pub fn two() -> u8 { 2 }
#[test] fn plain() {}
#[test] fn prints_fake_summary() {
    println!("\nrunning 9 tests\n\ntest result: ok. 9 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.00s");
}
#[test] #[ignore] fn slow() {}
"#;

#[test]
fn tests_are_counted_however_the_command_is_written() {
    let repo = create_package(
        r#""plain": (run: "cargo test", expect: (exactly: 3)),
           "quiet": (run: "cargo test -q --lib"),
           "colour": (run: "cargo test --lib --color always -- --color always", env: {"TERM": "xterm"}),
           "verbose": (run: "cargo test --lib -- --nocapture --test-threads 1"),
           "doc": (run: "cargo test --doc"),
           "alias": (run: "cargo unit plain"),
           "script": (script: "cargo unit\ncargo unit plain")"#,
        LIBRARY,
    );
    repo.write_file(".cargo/config.toml", "[alias]\nunit = \"t --lib\"\n");
    let run = repo
        .run_with_report("gate plain quiet colour verbose doc alias script")
        .assert_exit_code(0);
    let counts = ["plain", "quiet", "colour", "verbose", "doc", "alias", "script"]
        .map(|gate| get_executed_count(&run, gate).unwrap());
    assert_eq!(counts, [3, 2, 2, 2, 1, 1, 3]);
    repo.run_cli("plan alias").assert_exit_code(0).assert_contains("cargo test");
    // With extra arguments, any count above zero is accepted.
    assert_eq!(
        get_executed_count(
            &repo.run_with_report("gate plain -- --lib plain").assert_exit_code(0),
            "plain"
        ),
        Some(1)
    );
    repo.run_with_report("gate plain -- --lib nothing").assert_exit_code(1);
}

#[test]
fn a_run_that_checked_nothing_fails_and_one_that_only_builds_or_lists_does_not() {
    let repo = create_package(
        r#""filter": (run: "cargo test --lib no_such_test"),
           "ignored": (run: "cargo test --lib slow"),
           "hidden": (script: "cargo test --lib >/dev/null 2>&1"),
           "wrapped": (run: "env A=1 cargo test --lib no_such_test"),
           "file": (run: "scripts/test"),
           "allowed": (run: "cargo test --lib no_such_test", expect: (at_least: 0)),
           "built": (run: "cargo test --no-run"),
           "listed": (script: "cargo test --lib -- --list # cargo test")"#,
        LIBRARY,
    );
    repo.write_script("scripts/test", "cargo test --lib no_such_test");
    repo.run_with_report("gate filter ignored hidden wrapped file allowed built listed")
        .assert_verdicts("filter=failed ignored=failed hidden=failed wrapped=failed file=failed allowed=passed built=passed listed=passed")
        .assert_reason("filter", "checked nothing: 0 tests")
        .assert_reason("ignored", "(1 skipped)")
        .assert_reason("hidden", "`cargo test` printed no count");
}

#[test]
fn one_empty_test_invocation_fails_a_script_even_if_its_others_ran_tests() {
    let repo = create_package(
        r#""typo": (script: "cargo test --lib plain\ncargo test --lib typo"),
           "forged": (script: "echo 'test result: ok. 5 passed; 0 failed; 0 ignored'; cargo test --lib typo"),
           "nested": (script: "bash -c 'command cargo test --lib >/dev/null'"),
           "stated": (script: "cargo test --lib plain; cargo test --lib typo", expect: (exactly: 1))"#,
        LIBRARY,
    );
    repo.run_with_report("gate typo forged nested stated")
        .assert_verdicts("typo=failed forged=failed nested=failed stated=passed")
        .assert_reason("typo", "one of its calls checked nothing")
        .assert_reason("forged", "one of its calls checked nothing")
        .assert_reason("nested", "printed no count");
}

/// Before edition 2024, rustdoc reports a doctest as passed whenever the target runner exits with
/// 0.
#[test]
fn a_target_runner_that_starts_no_test_does_not_pass_on_doctests() {
    let repo = create_package(
        r#""plain": (run: "cargo test"), "quiet": (run: "cargo test -q"), "script": (script: "cargo test | cat")"#,
        LIBRARY,
    );
    let format_runner_config = |name| format!("[target.'cfg(all())']\nrunner = '{name}'\n");
    repo.write_file("Cargo.toml", MANIFEST.replace("2024", "2021"))
        .write_file(".cargo/config.toml", format_runner_config("true"));
    let mut run = repo.run_with_report("gate plain quiet script");
    for gate in ["plain", "quiet", "script"] {
        run = run.assert_reason(gate, "the test binary `src/lib.rs` printed no result");
    }
    repo.write_file(".cargo/config.toml", format_runner_config("env"))
        .run_with_report("gate quiet script")
        .assert_exit_code(0);
}

#[test]
fn each_failing_test_comes_with_a_command_that_runs_it_alone() {
    let repo = crate::support::Repo::with_gates(
        r#""test": (run: "cargo test --no-fail-fast", dir: "the crate", env: {"FAIL": "a b"})"#,
    );
    repo.write_file("the crate/Cargo.toml", MANIFEST)
        .write_file("the crate/src/lib.rs", "/// ```\n/// panic!();\n/// ```\npub fn f() {}\n#[test] fn bad_too_not() {}")
        .write_file("the crate/tests/it.rs", "#[test] fn bad() { assert!(std::env::var(\"FAIL\").is_err()) }\n#[test] fn bad_not() {}");
    let run = repo
        .run_with_report("gate test")
        .assert_exit_code(1)
        .assert_reason("test", "2 tests failed")
        .assert_contains("--test it -- --exact bad");
    let findings = get_findings(&run, "test");
    assert_eq!(
        findings.iter().map(|(description, _)| description).collect::<Vec<_>>(),
        ["test bad failed", "test src/lib.rs - f (line 1) failed"]
    );
    for (_, command) in findings {
        run_shell(&repo, &command).assert_exit_code(101).assert_contains("0 passed; 1 failed");
    }
}

#[test]
fn a_build_error_is_distinguished_from_a_test_failure() {
    let repo = create_package(
        r#""run": (run: "cargo test"), "script": (script: "cargo test")"#,
        "not rust",
    );
    let run = repo
        .run_with_report("gate run script")
        .assert_verdicts("run=failed script=failed")
        .assert_reason("run", "the build failed")
        .assert_reason("script", "the build failed");
    assert_eq!((get_executed_count(&run, "run"), get_findings(&run, "run")), (None, Vec::new()));
}

#[test]
fn a_test_that_calls_exit_zero_does_not_hide_the_remaining_tests() {
    let library = "#[test] fn a() { std::process::exit(0) }\n#[test] fn b() { panic!() }";
    let repo = create_package(r#""test": (run: "cargo test -- --test-threads 1")"#, library);
    repo.write_file("tests/other.rs", "#[test] fn fine() {}");
    repo.run_with_report("gate test")
        .assert_exit_code(1)
        .assert_reason("test", "ended before its summary");
}

#[test]
fn a_custom_harness_is_counted_by_its_summary_or_by_a_pattern() {
    let repo = create_package(
        r#""both": (run: "cargo test --tests"),
           "alone": (run: "cargo test --test own"),
           "pattern": (run: "cargo test --test own", expect: (count: "{count} cases passed", exactly: 4))"#,
        "#[test] fn unit() {}",
    );
    repo.write_file("Cargo.toml", format!("{MANIFEST}[[test]]\nname = \"own\"\nharness = false\n"));
    repo.write_file("tests/own.rs", "fn main() { println!(\"4 cases passed\") }");
    repo.run_with_report("gate both alone pattern")
        .assert_verdicts("both=passed alone=failed pattern=passed")
        .assert_reason("alone", "expect: (count:");
}

#[test]
fn a_missing_toolchain_is_named_and_not_installed() {
    let repo = create_package(r#""test": (run: "cargo +1.2.3 test")"#, "");
    repo.run_with_report("gate test")
        .assert_verdicts("test=error")
        .assert_reason("test", "rustup toolchain install 1.2.3");
}

#[test]
fn output_of_any_size_is_counted() {
    let repo = crate::support::Repo::with_gates(
        r#""verbose": (script: "head -c 20000000 <(yes); head -c 20000000 /dev/zero; echo ' 12 done'", expect: (count: "{count} done", output: "12 done"))"#,
    );
    assert_eq!(
        get_executed_count(&repo.run_with_report("gate verbose").assert_exit_code(0), "verbose"),
        Some(12)
    );
}
