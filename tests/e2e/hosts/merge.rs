//! The `merge` subcommand, on the reports of real runs.

use crate::support::Repo;

/// Creates a repository, and runs its suite as three shards, whose reports are `../1.json` to
/// `../3.json`.
fn create_sharded_reports() -> Repo {
    let repo = Repo::new(
        r#"(suites: { "ci": ["a", "b", "opt"] }, gates: {
            "a": (run: "true"), "b": (script: "test -z ${FAIL:-}"), "opt": (when: Env("OPT"), run: "true"),
        })"#,
    );
    repo.commit_all();
    for index in 1..=3 {
        repo.run_cli(&format!("ci --shard {index}/3 --report ../{index}.json")).assert_exit_code(0);
    }
    repo
}

#[test]
fn merging_all_shards_gives_one_verdict_and_names_gates_that_no_shard_ran() {
    let repo = create_sharded_reports();
    let merged = repo
        .run_with_report("merge ../3.json ../1.json ../2.json --junit ../junit.xml")
        .assert_exit_code(0);
    assert!(merged.get_report()["shard"].is_null() && repo.exists("../junit.xml"));
    merged
        .assert_verdicts("a=passed b=passed opt=skipped")
        .assert_reason("opt", "ran nowhere")
        .assert_contains("ran nowhere");
    for required in ["opt", "ci"] {
        let args = format!("merge ../1.json ../2.json ../3.json --require {required}");
        repo.run_cli(&args)
            .assert_exit_code(1)
            .assert_contains("opt is required, but passed nowhere");
    }
    repo.run_cli("merge ../1.json ../2.json ../3.json --require opz").assert_exit_code(2);
}

#[test]
fn a_failure_in_one_shard_fails_the_merged_report() {
    let mut repo = create_sharded_reports();
    repo.set_env("FAIL", "1").run_cli("ci --shard 2/3 --report ../2.json").assert_exit_code(1);
    repo.run_with_report("merge ../1.json ../2.json ../3.json")
        .assert_exit_code(1)
        .assert_verdicts("a=passed b=failed opt=skipped");
}

#[test]
fn a_missing_shard_or_a_different_tree_is_rejected() {
    let repo = create_sharded_reports();
    repo.run_cli("merge ../1.json ../1.json ../3.json")
        .assert_exit_code(2)
        .assert_contains("a shard is missing: 2/3; these ran nowhere: b");
    repo.write_file("edit", "").run_cli("ci --shard 2/3 --report ../2.json").assert_exit_code(0);
    repo.run_cli("merge ../1.json ../2.json ../3.json")
        .assert_exit_code(2)
        .assert_contains("different trees");
}

#[test]
fn an_invalid_report_is_rejected_with_its_file_name() {
    let repo = Repo::empty();
    repo.write_file("truncated.json", r#"{"format": 1, "#)
        .write_file("new.json", r#"{"format": 2}"#);
    repo.run_cli("merge").assert_exit_code(2).assert_contains("were not provided:\n  <REPORT>");
    repo.run_cli("merge absent.json")
        .assert_exit_code(2)
        .assert_contains("cannot read absent.json");
    repo.run_cli("merge truncated.json")
        .assert_exit_code(2)
        .assert_contains("truncated.json is not a report");
    repo.run_cli("merge new.json").assert_exit_code(2).assert_contains("new.json has format 2");
}

#[test]
fn a_required_gate_must_pass_in_every_cell_and_in_every_shard() {
    let repo = Repo::with_gates(
        r#""cells": (run: "true", matrix: { "V": Each(["sh", "absent"]) }, when: Tool("${V}")),
           "parts": (run: "true", sharded: true, when: Probe("test ${SHARD} = 1/2"))"#,
    );
    repo.commit_all();
    for index in 1..=2 {
        repo.run_cli(&format!("gate cells parts --shard {index}/2 --report ../{index}.json"))
            .assert_exit_code(0);
    }
    let merge_requiring =
        |name: &str| repo.run_cli(&format!("merge ../1.json ../2.json --require {name}"));
    merge_requiring("cells[sh]").assert_exit_code(0);
    merge_requiring("cells")
        .assert_exit_code(1)
        .assert_contains("cells[absent] is required, but passed nowhere");
    merge_requiring("parts")
        .assert_exit_code(1)
        .assert_contains("parts is required, but was skipped in some shard");
}
