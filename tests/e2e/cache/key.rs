//! The components of a cache key other than input files, programs and variables.

use super::{assert_hit, assert_miss, create_default_repo, create_repo, populate_cache, run_shell};
use crate::support::Repo;

#[test]
fn editing_the_gate_definition_is_a_miss() {
    let repo = create_default_repo();
    populate_cache(&repo);
    repo.write_file("gates.ron", repo.read_file("gates.ron").replace("\"true\"", "\"true x\""));
    assert_miss(&repo, "field `run` changed");
    repo.write_file(
        "gates.ron",
        repo.read_file("gates.ron").replace("run:", "timeout: \"9m\", run:"),
    );
    assert_miss(&repo, "field `timeout` changed");
}

#[test]
fn adding_a_comment_or_another_gate_to_gates_ron_is_a_hit() {
    let repo = create_default_repo();
    populate_cache(&repo);
    let replacement = "// A comment.\n\"other\": (run: \"false\"),\n\"g\":";
    repo.write_file("gates.ron", repo.read_file("gates.ron").replace("\"g\":", replacement));
    assert_hit(&repo);
}

#[test]
fn editing_a_service_definition_is_a_miss() {
    let format_config = |word: &str| {
        format!(
            r#"(gates: {{ "g": (run: "true", services: ["s"], inputs: ["a"]) }},
                services: {{ "s": (script: "echo up {word}; sleep 600", ready: Log("up")) }})"#
        )
    };
    let repo = Repo::new(&format_config("one"));
    populate_cache(repo.write_file("a", ""));
    assert_miss(repo.write_file("gates.ron", format_config("two")), "service s changed");
}

#[test]
fn each_cell_and_each_shard_has_its_own_cache_entry() {
    let repo =
        create_repo(r#"matrix: { "F": Each(["a", "b"]) }, run: "true", inputs: ["src/${F}.txt"]"#);
    repo.run_with_report("gate g").assert_verdicts("g[a]=passed g[b]=passed");
    repo.write_file("src/b.txt", "x")
        .run_with_report("gate g")
        .assert_verdicts("g[a]=cached g[b]=passed");
    let repo = create_repo(r#"sharded: true, run: "true", inputs: ["src/**"]"#);
    repo.run_with_report("gate g --shard 1/2").assert_verdicts("g=passed");
    repo.run_with_report("gate g --shard 2/2").assert_verdicts("g=passed");
    repo.run_with_report("gate g --shard 1/2").assert_verdicts("g=cached");
}

/// Creates a repository where `g` needs `make`, which has the extra `fields`, and runs both once.
fn create_prerequisite_repo(fields: &str) -> Repo {
    let repo = Repo::with_gates(&format!(
        r#""make": (script: "cp ../source made", {fields}), "g": (needs: ["make"], run: "true", inputs: ["a"])"#
    ));
    repo.write_file("a", "").write_file("b", "").write_file("../source", "1").commit_all();
    repo.run_with_report("gate g").assert_verdicts("make=passed g=passed");
    repo
}

#[test]
fn a_changed_output_of_a_prerequisite_is_a_miss() {
    let repo = create_prerequisite_repo(r#"outputs: ["made"]"#);
    repo.run_with_report("gate g").assert_verdicts("make=passed g=cached");
    repo.write_file("../source", "2")
        .run_with_report("gate g")
        .assert_verdicts("make=passed g=passed");
}

#[test]
fn a_changed_key_of_a_prerequisite_is_a_miss() {
    let repo = create_prerequisite_repo(r#"inputs: ["b"]"#);
    repo.run_with_report("gate g").assert_verdicts("make=cached g=cached");
    repo.write_file("b", "2").run_cli("why g").assert_contains("g is undecided");
    repo.run_with_report("gate make").assert_verdicts("make=passed");
    repo.run_cli("why g").assert_contains("prerequisite make changed");
    repo.run_with_report("gate g").assert_verdicts("make=cached g=passed");
}

#[test]
fn a_gate_that_needs_one_with_neither_inputs_nor_outputs_is_not_cached() {
    create_prerequisite_repo("")
        .run_with_report("gate g")
        .assert_verdicts("make=passed g=passed")
        .assert_contains("it needs make");
}

#[test]
fn a_deleted_or_modified_output_is_a_miss_whether_or_not_git_ignores_it() {
    for directory in ["ignored", "out"] {
        let repo = create_repo(&format!(
            r#"script: "mkdir -p {directory}; cp src/* {directory}", inputs: ["src/**"], outputs: ["{directory}/*.txt"]"#
        ));
        populate_cache(&repo);
        run_shell(&repo, &format!("rm {directory}/a.txt"));
        assert_miss(&repo, &format!("file {directory}/a.txt was removed"));
        repo.write_file(format!("{directory}/b.txt"), "x");
        assert_miss(&repo, &format!("file {directory}/b.txt changed"));
    }
}

#[test]
fn a_run_with_arguments_neither_reads_nor_writes_the_cache() {
    let repo = create_default_repo();
    repo.run_with_report("gate g -- x").assert_verdicts("g=passed");
    populate_cache(&repo);
    repo.run_with_report("gate g -- x").assert_verdicts("g=passed");
}

#[test]
fn a_hit_keeps_the_executed_count_and_still_checks_requirements() {
    let repo = create_repo(
        r#"run: "echo Ran 7 tests", expect: (count: "Ran {count} test"), requires: [File("ignored")], inputs: ["src/**"]"#,
    );
    populate_cache(repo.write_file("ignored", ""));
    assert_eq!(repo.run_with_report("gate g").get_gate("g")["executed"], 7);
    run_shell(&repo, "rm ignored");
    repo.run_with_report("gate g").assert_verdicts("g=error");
}
