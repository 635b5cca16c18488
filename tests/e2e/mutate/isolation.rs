//! Isolation between test runs: state that one run leaves behind must not fail another.

use super::schemata::assert_outcome_in_both_modes;
use super::{assert_outcomes, create_package, format_row, get_entry, run_mutants};
use crate::support::Repo;

/// Creates a package whose test creates the file at the Rust expression `path_expr`, and fails if
/// it exists.
fn create_stateful_package(path_expr: &str) -> Repo {
    let lib = format!(
        "pub fn unused() -> u8 {{ 41 }}\n#[test] fn once() {{ std::fs::File::create_new({path_expr}).unwrap(); }}"
    );
    create_package(&[
        ("src/lib.rs", &lib),
        ("mutations.toml", &format_row("it", "41", "42", "once", "")),
    ])
}

#[test]
fn files_that_a_test_creates_in_the_checkout_are_removed_between_runs() {
    assert_outcome_in_both_modes(&create_stateful_package("\"marker\""), "SURVIVED", "not caught");
}

#[test]
fn a_failure_caused_by_state_outside_the_checkout_is_not_a_catch() {
    let repo = create_stateful_package("std::env::temp_dir().join(\"marker\")");
    let schemata_run = assert_outcomes(run_mutants(&repo, "--all"), "it=ERROR")
        .assert_contains("leave state behind");
    assert!(
        get_entry(&schemata_run, "it")["own_build_reason"].as_str().unwrap().contains("switch off")
    );
    std::fs::remove_file(repo.get_sibling_path("tmp/marker")).unwrap();
    assert_outcomes(run_mutants(&repo, "--all --build-each"), "it=ERROR")
        .assert_contains("leave state behind");
}

#[test]
fn a_golden_file_that_one_mutant_rewrites_does_not_catch_the_next() {
    let lib = r#"
        fn render() -> &'static str { "old" }
        pub fn unused() -> u8 { 41 }
        #[test] fn unrelated() {}
        #[test] fn golden() {
            let found = std::fs::read_to_string("golden").unwrap();
            std::fs::write("golden", render()).unwrap();
            assert_eq!(found, render());
        }"#;
    let rows = [
        format_row("a", "\"old\"", "\"new\"", "unrelated", ""),
        format_row("b", "41", "42", "golden", ""),
        format_row("c", "\"old\"", "\"new\"", "golden", ""),
    ];
    let repo = create_package(&[
        ("src/lib.rs", lib),
        ("golden", "old"),
        ("mutations.toml", &rows.concat()),
    ]);
    assert_outcomes(run_mutants(&repo, "--all"), "a=WRONG_TEST b=SURVIVED c=CAUGHT*");
}

#[test]
fn a_binary_built_from_an_earlier_mutant_does_not_catch_a_later_one() {
    let launch_test = "#[test] fn starts() { assert!(std::process::Command::new(\"target/debug/demo\").status().unwrap().success()); }";
    let rows = [
        format_row(
            "a",
            "exit(0)",
            "exit(1)",
            "starts",
            "file = 'src/bin/demo.rs'\ntarget = '--bins --test it'",
        ),
        // This row runs later, and its build does not produce the binary.
        format_row("b", "41", "42", "starts", ""),
    ];
    let repo = create_package(&[
        ("src/lib.rs", &format!("pub const UNUSED: u8 = 41;\n{launch_test}")),
        ("src/bin/demo.rs", "fn main() { std::process::exit(0) }"),
        ("tests/it.rs", launch_test),
        ("mutations.toml", &rows.concat()),
    ]);
    assert_outcomes(run_mutants(&repo, "--all --build-each"), "a=CAUGHT b=SURVIVED");
}
