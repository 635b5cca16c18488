//! Gate fields that define the process: command, working directory, environment, `setup` and
//! `cleanup`.

use crate::support::{Repo, is_alive};

/// A script that appends each of its arguments, as `<argument>`, to the file `recorded`.
const RECORD_ARGS: &str = r#"printf '<%s>' "$@" >> recorded"#;

#[test]
fn variables_and_arguments_are_not_interpreted_by_a_shell() {
    let mut repo = Repo::with_gates(
        r#""run": (run: "./record ${METACHARS} ${UNSET:-a b} ${ARGS} last"),
           "script": (needs: ["first"], script: "./record \"$METACHARS\" \"$@\""),
           "first": (run: "./record first")"#,
    );
    repo.set_env("METACHARS", "x; $(touch injected) *").write_script("record", RECORD_ARGS);
    repo.run_with_report("gate run -- 'one two' --flag").assert_exit_code(0);
    repo.run_with_report("gate script -- '$HOME'").assert_exit_code(0);
    let recorded_value = "<x; $(touch injected) *>";
    assert_eq!(
        repo.read_file("recorded"),
        format!("{recorded_value}<a b><one two><--flag><last><first>{recorded_value}<$HOME>")
    );
}

#[test]
fn a_command_that_cannot_be_spawned_is_an_error_that_names_the_cause() {
    let repo = Repo::with_gates(
        r#""unset": (run: "echo ${NOPE}"), "program": (run: "no-such-program"),
           "mode": (run: "./not-executable"), "dir": (dir: "missing", run: "true")"#,
    );
    repo.write_file("not-executable", "")
        .run_with_report("gate unset program mode dir")
        .assert_exit_code(1)
        .assert_verdicts("unset=error program=error mode=error dir=error")
        .assert_reason("unset", "NOPE is not set")
        .assert_reason("program", "`no-such-program` is not on PATH")
        .assert_reason("mode", "not executable")
        .assert_reason("dir", "missing does not exist");
}

#[test]
fn a_script_stops_at_its_first_error() {
    let repo = Repo::with_gates(
        r#""command": (script: "false\ntrue"), "pipe": (script: "false | true"), "unset": (script: "echo $NOPE")"#,
    );
    repo.run_with_report("gate command pipe unset")
        .assert_exit_code(1)
        .assert_verdicts("command=failed pipe=failed unset=failed");
}

#[test]
fn dir_env_and_only_env_set_the_working_directory_and_environment() {
    let mut repo = Repo::new(
        r#"(env: { "SHARED": "top", "OWN": "top" }, gates: { "a": (
            dir: "sub", env: { "OWN": "${SHARED}-${HIDDEN}" }, only_env: ["PATH", "TEST_*"], script: "env > gate_env",
        ) })"#,
    );
    repo.set_env("TEST_A", "1")
        .set_env("HIDDEN", "h")
        .write_file("sub/file", "")
        .run_with_report("gate a")
        .assert_exit_code(0);
    let gate_env = repo.read_file("sub/gate_env");
    for line in ["SHARED=top", "OWN=top-h", "TEST_A=1"] {
        assert!(gate_env.lines().any(|actual| actual == line), "{line} is not in {gate_env}");
    }
    assert!(!gate_env.contains("HIDDEN=") && !gate_env.contains("HOME="), "{gate_env}");
}

#[test]
fn each_gate_gets_an_empty_temp_directory_that_is_removed_afterwards() {
    let gate = r#"(script: "[ -z \"$(ls -A \"$GATEWORK_TMP\")\" ]; mkdir \"$GATEWORK_TMP/d\"; touch \"$GATEWORK_TMP/d/f\"; chmod 500 \"$GATEWORK_TMP/d\"")"#;
    let repo = Repo::with_gates(&format!(
        r#""quiet": (run: "true"), "a": {gate}, "b": {gate}, "c": (run: "touch ${{GATEWORK_TMP}}/x")"#
    ));
    repo.run_with_report("gate quiet a b c -j 1").assert_exit_code(0);
    assert_eq!(repo.get_sibling_path("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn top_level_env_can_reference_each_gates_temp_directory() {
    let repo = Repo::new(
        r#"(env: { "TMPDIR": "${GATEWORK_TMP}" }, gates: {
            "a": (when: Env("HOME"), script: "[ -d \"$TMPDIR\" ]; [ \"$TMPDIR\" = \"$GATEWORK_TMP\" ]"),
        })"#,
    );
    repo.run_with_report("gate a").assert_exit_code(0);
}

#[test]
fn setup_exports_variables_and_its_children_run_until_cleanup_ends() {
    let repo = Repo::with_gates(
        r##""a": (
            setup: r#"(while echo tick; do sleep 0.01; done) & echo "CHILD=$!" >> "$GATEWORK_ENV""#,
            run: "kill -0 ${CHILD}",
            cleanup: r#"kill -0 "$CHILD"; echo "$CHILD" > cleaned"#,
        )"##,
    );
    repo.run_with_report("gate a").assert_exit_code(0);
    assert!(!is_alive(&repo.read_file("cleaned")));
}

#[test]
fn cleanup_runs_after_a_failure_a_timeout_or_a_setup_error() {
    let repo = Repo::with_gates(
        r#""fails": (run: "false", cleanup: "touch fails"),
           "hangs": (run: "sleep 600", timeout: "100ms", cleanup: "sleep 0.2; touch hangs"),
           "setup": (setup: "echo X=1 > \"$GATEWORK_ENV\"; exit 3", run: "touch ran", cleanup: "touch setup$X")"#,
    );
    repo.run_with_report("gate fails hangs setup")
        .assert_exit_code(1)
        .assert_verdicts("fails=failed hangs=timed-out setup=error")
        .assert_reason("setup", "setup: exit code 3");
    assert!(
        repo.exists("fails")
            && repo.exists("hangs")
            && repo.exists("setup1")
            && !repo.exists("ran")
    );
}

#[test]
fn a_cleanup_failure_or_timeout_fails_a_passing_gate() {
    let repo = Repo::with_gates(
        r#""fails": (run: "true", cleanup: "exit 4"),
           "hangs": (run: "true", cleanup: "sleep 600", cleanup_timeout: "100ms")"#,
    );
    repo.run_with_report("gate fails hangs")
        .assert_exit_code(1)
        .assert_reason("fails", "cleanup: exit code 4")
        .assert_reason("hangs", "cleanup: timed out");
}

#[test]
fn a_sharded_gate_receives_its_shard() {
    let repo = Repo::with_gates(r#""a": (sharded: true, run: "./record ${SHARD}")"#);
    repo.write_script("record", RECORD_ARGS).run_with_report("gate a").assert_exit_code(0);
    repo.run_with_report("gate a --shard 2/3").assert_exit_code(0);
    assert_eq!(repo.read_file("recorded"), "<1/1><2/3>");
}
