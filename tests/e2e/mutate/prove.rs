//! `mutate prove`.

use super::{assert_outcomes, create_package, create_script_repo, run_mutants};

#[test]
fn a_row_is_appended_only_if_it_is_caught_in_the_working_tree() {
    let repo = create_package(&[("src/lib.rs", "")]);
    repo.write_file(
        "src/lib.rs",
        "fn f(n: i8) -> bool { n > -1 }\n#[test] fn t() { assert!(f(0)); }",
    );
    let run_prove = |id: &str, new: &str| {
        repo.run_with_report(&format!(
            "mutate prove --id {id} --guards 'zero \"counts\"' --file src/lib.rs --old -1 --new {new} --test-file src/lib.rs \
             --package demo --target=--lib --expect-red t --only"
        ))
    };
    assert_outcomes(run_prove("weak", "-2"), "weak=SURVIVED")
        .assert_exit_code(1)
        .assert_contains("mutations.toml is unchanged");
    assert!(!repo.exists("mutations.toml"));

    let comment = "# Why these rows exist.\r\n";
    repo.write_file("mutations.toml", comment);
    assert_outcomes(run_prove("zero", "0"), "zero=CAUGHT")
        .assert_exit_code(0)
        .assert_contains("added `zero`");
    let appended_row = "\n[[control]]\nid = \"zero\"\nguards = 'zero \"counts\"'\nfile = \"src/lib.rs\"\nold = \"-1\"\nnew = \"0\"\n\
                 test_file = \"src/lib.rs\"\nrunner = \"cargo\"\npackage = \"demo\"\ntarget = \"--lib\"\nexpect_red = [\"t\"]\nonly = true\n";
    assert_eq!(
        repo.read_file("mutations.toml"),
        comment.to_owned() + &appended_row.replace('\n', "\r\n")
    );
    run_prove("zero", "0").assert_exit_code(2).assert_contains("the same id");
    run_prove("Bad", "0").assert_exit_code(2).assert_contains("an id may contain only");
}

#[test]
fn a_surviving_mutant_is_run_against_all_tests_of_the_package() {
    let repo = create_package(&[
        ("src/lib.rs", "pub fn f() -> u8 { 41 }\n#[test] fn unit() {}"),
        ("tests/integration.rs", "#[test] fn integration() { assert_eq!(demo::f(), 41); }"),
    ]);
    let fields = "--id it --guards it --file src/lib.rs --old 41 --new 42 --test-file src/lib.rs";
    repo.run_cli(&format!("mutate prove {fields} --package demo --target=--lib --expect-red unit"))
        .assert_exit_code(1)
        .assert_contains("these tests do catch it:\n  integration\n");
}

#[test]
fn the_command_flag_consumes_all_remaining_arguments() {
    let repo = create_script_repo(&["a"]);
    let fields =
        "--id again --guards it --file a --old good --new worse --test-file test --expect-red a";
    let command = "--test-count-pattern 'Ran {count} test' --command bash -e test {test} --only";
    repo.run_cli(&format!("mutate prove {fields} --platform haiku {command}"))
        .assert_exit_code(1)
        .assert_contains("unchanged");
    repo.run_cli(&format!("mutate prove {fields} {command}")).assert_exit_code(0);
    assert!(
        repo.read_file("mutations.toml")
            .contains(r#"command = ["bash", "-e", "test", "{test}", "--only"]"#)
    );
    assert_outcomes(run_mutants(&repo, "--all"), "a=CAUGHT again=CAUGHT");
}
