//! Catalogue rows with `runner = 'command'`, and prebuild steps.

use super::{assert_outcomes, create_script_repo, format_script_row, get_entry, run_mutants};

#[test]
fn a_command_catches_a_mutant_only_if_it_ran_a_test_and_exited_normally() {
    let names = ["caught", "crash", "missing", "nothing", "survived"];
    let repo = create_script_repo(&names);
    let test = r#"case "$1=$(cat "$1")" in
        caught=bad) echo "Ran 1 test"; exit 1 ;;
        crash=bad) echo "Ran 1 test"; kill -ABRT $$ ;;
        missing=bad) echo "Ran 1 test"; exit 127 ;;
        nothing=bad) echo "Ran 0 tests"; exit 1 ;;
        *) echo "Ran 2 tests" ;; esac"#;
    repo.write_script("test", test).commit_all();
    assert_outcomes(
        run_mutants(&repo, "--all"),
        "caught=CAUGHT crash=ERROR missing=ERROR nothing=ERROR survived=SURVIVED",
    )
    .assert_exit_code(1);
}

#[test]
fn a_test_name_is_passed_to_the_command_as_one_argument() {
    let repo = create_script_repo(&["a"]);
    let name = "it's $(touch x) *";
    repo.write_script("test", r#"echo "$#:$1" >> "$RUNS"; echo "Ran 1 test"; grep -q good a"#);
    repo.write_file(
        "mutations.toml",
        format_script_row("a", "").replace("['a']", &format!("[{name:?}]")),
    )
    .commit_all();
    assert_outcomes(run_mutants(&repo, "--all"), "a=CAUGHT");
    let runs = repo.read_file("../runs");
    assert!(!runs.is_empty() && runs.lines().all(|line| line == format!("1:{name}")), "{runs}");
}

#[test]
fn a_broad_audit_reads_a_fresh_junit_file() {
    let repo = create_script_repo(&["a", "b", "c"]);
    let audit_script = r#"[ "$(cat c)" = good ] || exit 0
        format_case() { echo "<testcase classname='$2' name='$1'>$(grep -qs bad $3 && echo '<failure/>')</testcase>"; }
        echo "<testsuite>$(format_case a A a; format_case b B b; format_case c C c; format_case other Other 'a b')</testsuite>" > junit.xml"#;
    let fields = "broad_command = ['./audit']\nbroad_report = 'junit.xml'\nbroad_id = '{name}'";
    let hub_fields =
        format!("{fields}\nhub = 'Other guards all of these too'\nhub_targets = ['Other']");
    repo.write_script("audit", audit_script).write_file(
        "mutations.toml",
        [("a", fields), ("b", &hub_fields), ("c", fields)]
            .map(|(id, extra_toml)| format_script_row(id, extra_toml))
            .concat(),
    );
    repo.commit_all();
    assert_outcomes(run_mutants(&repo, "--all --broad"), "a=CAUGHT_BROADLY b=HUB c=ERROR")
        .assert_contains("junit.xml");
    assert_outcomes(run_mutants(&repo, "--only a --only b --broad"), "a=CAUGHT_BROADLY b=HUB")
        .assert_exit_code(0)
        .assert_contains("warning");
    run_mutants(&repo, "--only a --only b --broad --accept CAUGHT,HUB").assert_exit_code(1);
    assert_outcomes(run_mutants(&repo, "--all --accept CAUGHT"), "a=CAUGHT b=CAUGHT c=CAUGHT")
        .assert_exit_code(0);
}

#[test]
fn output_differs_requires_deterministic_baseline_output() {
    let repo = create_script_repo(&["a", "b", "c"]);
    let format_row = |id: &str, script: &str, extra_toml: &str| {
        format!(
            "[[control]]\nid = '{id}'\nguards = 'it'\nfile = '{id}'\nold = 'good'\nnew = 'bad'\ntest_file = 'test'\n\
             runner = 'command'\ncatch_on = 'output_differs'\nexpect_red = []\ncommand = ['sh', '-c', '{script}']\n{extra_toml}\n"
        )
    };
    let rows = [
        format_row("a", "echo pid=$$; cat a", "output_normalize = ['pid=\\d+']"),
        format_row("b", "cat b >&2", ""),
        format_row("c", "echo $$", ""),
    ];
    repo.write_file("mutations.toml", rows.concat());
    assert_outcomes(run_mutants(&repo, "--all"), "a=CAUGHT b=SURVIVED c=ERROR")
        .assert_contains("same output twice");
}

#[test]
fn prebuild_steps_run_on_the_baseline_and_on_each_mutant() {
    let repo = create_script_repo(&["a", "b"]);
    let prebuild = "prebuild = [{ name = 'copy', command = ['sh', '-c', 'cp a generated && grep -q good b'] }]\n";
    repo.write_script("test", "echo 'Ran 1 test'; grep -q good generated");
    repo.write_file("mutations.toml", format!("{prebuild}{}", repo.read_file("mutations.toml")))
        .commit_all();
    assert_outcomes(run_mutants(&repo, "--all"), "a=CAUGHT b=ERROR")
        .assert_contains("the prebuild step `copy` failed");
    assert!(!repo.exists("generated"));
}

#[test]
fn carried_files_are_copied_to_the_checkout_and_secrets_are_masked_in_the_report() {
    let mut repo = create_script_repo(&["a"]);
    repo.set_env("TOKEN", "hunter2-hunter2");
    repo.write_file(
        "gates.ron",
        r#"(secrets: ["TOKEN"], carry: ["deps"], gates: { "x": (run: "true") })"#,
    );
    repo.write_file(".gitignore", "deps\ntarget\n").write_file("deps/count", "Ran 1 test\n");
    repo.write_script("test", "cat deps/count; echo \"token $TOKEN\"; grep -q good a").commit_all();
    let run = assert_outcomes(run_mutants(&repo, "--all"), "a=CAUGHT");
    assert_eq!(get_entry(&run, "a")["failures"]["a"], "Ran 1 test\ntoken ***\n");
    assert!(!run.get_report().to_string().contains("hunter2"));
}
