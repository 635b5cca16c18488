//! `mutate check`.

use super::{create_package, create_script_repo, format_row, format_script_row};

const LIBRARY: &str = "pub fn f() -> u8 { 41 }\nmod tests { #[test] fn works() {} #[test] #[ignore] fn expensive() {} }\n#[test] fn duplicate() {}";

#[test]
fn all_field_anchor_and_test_name_errors_are_reported_in_one_pass() {
    let valid_rows = [
        format_row("plain", "41", "42", "tests::works", ""),
        format_row("qualified", "41", "42", "it::duplicate", "target = '--tests'"),
        format_row("slow", "41", "42", "tests::expensive", "ignored = 'include'"),
        format_row("elsewhere", "41", "42", "only_there", "platforms = ['haiku']"),
    ];
    let repo = create_package(&[
        ("src/lib.rs", LIBRARY),
        ("tests/it.rs", "#[test] fn duplicate() {}"),
        ("mutations.toml", &valid_rows.concat()),
    ]);
    repo.run_cli("mutate check")
        .assert_exit_code(0)
        .assert_contains("4 rows, and the test names of 3")
        .assert_contains("looked up here for elsewhere");

    let invalid_rows = [
        format_row("anchor", "40", "42", "tests::works", "test_file = 'tests/gone.rs'"),
        format_row("field", "41", "42", "tests::works", "onyl = true"),
        format_row("ignored", "41", "42", "tests::expensive", ""),
        format_row("moved", "41", "42", "works", ""),
        format_row("target", "41", "42", "duplicate", "target = '--test gone'"),
        format_row("twice", "41", "42", "duplicate", "target = '--tests'"),
    ];
    let run = repo
        .write_file("mutations.toml", invalid_rows.concat())
        .run_cli("mutate check")
        .assert_exit_code(2);
    for message in [
        "row `anchor`: `old` is not in src/lib.rs\n --> mutations.toml:5:7",
        "row `anchor`: there is no file tests/gone.rs",
        "row `field`: unknown key `onyl`; did you mean `only`?",
        "row `ignored`: `tests::expensive` is `#[ignore]`d",
        "row `moved`: the row's targets have no test `works`; did you mean `tests::works`?",
        "no test target named `gone`",
        "row `twice`: `duplicate` could mean `demo::duplicate` or `it::duplicate`",
    ] {
        assert!(run.stderr.contains(message), "{message:?} is not in:\n{}", run.stderr);
    }
    assert_eq!(repo.read_file("src/lib.rs"), LIBRARY);
}

#[test]
fn test_names_of_a_command_row_are_resolved_through_its_list_command() {
    let repo = create_script_repo(&["a", "b"]);
    repo.run_cli("mutate check").assert_exit_code(0).assert_contains("looked up here for a, b");
    repo.run_cli("mutate check --strict")
        .assert_exit_code(2)
        .assert_contains("needs a `list_command`");
    repo.write_script("list", r#"echo noise >&2; [ "$1" = a ] && echo '["a"]' || echo '[]'"#);
    repo.write_file(
        "mutations.toml",
        ["a", "b"].map(|id| format_script_row(id, "list_command = ['./list', '{test}']")).concat(),
    );
    repo.run_cli("mutate check")
        .assert_exit_code(2)
        .assert_contains("finds no test for `b`")
        .assert_not_contains("row `a`");
    assert!(!repo.exists("../runs"), "`mutate check` ran a test");
}
