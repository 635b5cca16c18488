//! Gate selection, execution order, and propagation of verdicts along dependencies.

use super::format_wait_loop;
use crate::support::Repo;

#[test]
fn each_dependency_kind_propagates_failures_and_skips_as_documented() {
    let mut gates = r#""bad": (run: "false"), "off": (run: "true", when: Env("NO")),"#.to_owned();
    let mut names = "bad off".to_owned();
    for dependency_kind in ["needs", "after", "after_any"] {
        for dependency in ["bad", "off"] {
            gates += &format!(
                r#""{dependency_kind}-{dependency}": (run: "true", {dependency_kind}: ["{dependency}"]),"#
            );
            names += &format!(" {dependency_kind}-{dependency}");
        }
    }
    Repo::with_gates(&gates)
        .run_with_report(&format!("gate {names}"))
        .assert_exit_code(1)
        .assert_verdicts(
            "bad=failed off=skipped needs-bad=blocked needs-off=skipped after-bad=blocked \
         after-off=passed after_any-bad=passed after_any-off=passed",
        );
}

#[test]
fn suites_nest_and_a_shared_prerequisite_runs_once_and_first() {
    let repo = Repo::new(
        r#"(suites: { "all": ["inner", "b"], "inner": ["a"] }, gates: {
            "a": (script: "echo a >> log", needs: ["base"]),
            "b": (script: "echo b >> log", needs: ["base"], after: ["inner"]),
            "base": (script: "echo base >> log"),
            "other": (run: "false"),
        })"#,
    );
    repo.run_with_report("all -j 4")
        .assert_exit_code(0)
        .assert_verdicts("a=passed b=passed base=passed");
    assert_eq!(repo.read_file("log"), "base\na\nb\n");
}

#[test]
fn independent_gates_run_concurrently() {
    let (wait_for_a, wait_for_b) = (format_wait_loop("a"), format_wait_loop("b"));
    let repo = Repo::with_gates(&format!(
        r#""a": (script: "touch a; {wait_for_b}"), "b": (script: "touch b; {wait_for_a}")"#
    ));
    repo.run_with_report("gate a b -j 2").assert_exit_code(0);
}

#[test]
fn a_run_continues_after_a_failure_unless_fail_fast_is_set() {
    let wait_for_start = format_wait_loop("started");
    let repo = Repo::with_gates(&format!(
        r#""bad": (script: "{wait_for_start}; false"), "long": (script: "touch started; sleep 600"), "late": (run: "true")"#
    ));
    repo.run_with_report("gate bad long late -j 2 --fail-fast")
        .assert_exit_code(1)
        .assert_verdicts("bad=failed long=cancelled late=cancelled");
    repo.run_with_report("gate bad late -j 1")
        .assert_exit_code(1)
        .assert_verdicts("bad=failed late=passed");
}

#[test]
fn the_gate_with_the_longest_recorded_duration_starts_first() {
    let repo =
        Repo::with_gates(r#""a": (script: "echo a >> log"), "b": (script: "echo b >> log")"#);
    repo.write_file("target/gatework/durations.json", r#"{"a": 10, "b": 90000}"#);
    repo.run_with_report("gate a b -j 1").assert_exit_code(0);
    assert_eq!(repo.read_file("log"), "b\na\n");
    // The run replaces the seeded duration with the measured one.
    let durations = repo.read_file("target/gatework/durations.json");
    let durations: serde_json::Value = serde_json::from_str(&durations).unwrap();
    assert!(durations["b"].as_u64().is_some_and(|millis| millis < 90_000), "{durations}");
}

#[test]
fn time_spent_queued_does_not_count_against_a_timeout() {
    let repo = Repo::with_gates(
        r#""first": (run: "sleep 3", locks: ["x"]), "second": (run: "true", locks: ["x"], timeout: "2500ms")"#,
    );
    repo.run_with_report("gate first second").assert_exit_code(0);
}

#[test]
fn a_skip_fails_the_run_if_the_gate_is_required_or_nothing_else_ran() {
    let repo = Repo::new(
        r#"(suites: { "ci": ["ok", "off"] }, gates: {
            "ok": (run: "true"), "off": (run: "true", when: Env("NO"), needs: ["ok"]),
            "windows": (run: "true", when: Os(Windows)), "then": (run: "true", needs: ["windows"]),
        })"#,
    );
    repo.run_with_report("ci")
        .assert_exit_code(0)
        .assert_verdicts("ok=passed off=skipped")
        .assert_contains("NO is not set");
    repo.run_with_report("ci --require ci")
        .assert_exit_code(1)
        .assert_verdicts("ok=passed off=error");
    repo.run_with_report("ci --skip ok")
        .assert_exit_code(1)
        .assert_verdicts("ok=skipped off=skipped");
    repo.run_with_report("gate off").assert_exit_code(1).assert_verdicts("off=skipped");
    repo.run_with_report("gate then")
        .assert_exit_code(0)
        .assert_verdicts("windows=skipped then=skipped");
    repo.run_with_report("gate then --require windows")
        .assert_exit_code(1)
        .assert_verdicts("windows=error then=blocked");
}
