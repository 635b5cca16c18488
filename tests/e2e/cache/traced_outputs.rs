//! What a traced gate without `outputs` writes counts as its outputs if another gate needs it.

use super::cargo::create_workspace;
use super::{assert_failure, populate_cache, run_shell};
use crate::support::Repo;

fn create_generator_repo() -> Repo {
    let repo = Repo::with_gates(
        r#""make": (script: "mkdir -p ignored; cat source > ignored/made", cache: true),
           "g": (needs: ["make"], run: "grep good ignored/made", cache: true)"#,
    );
    repo.write_file("source", "good").write_file(".gitignore", "ignored\n").commit_all();
    repo.run_with_report("gate g").assert_verdicts("make=passed g=passed");
    repo.run_with_report("gate g").assert_verdicts("make=cached g=cached");
    repo
}

#[test]
fn a_needed_gate_runs_again_if_a_file_that_it_wrote_is_modified_or_removed() {
    let repo = create_generator_repo();
    for script in ["echo bad > ignored/made", "rm ignored/made", "rm -r ignored"] {
        run_shell(&repo, script);
        repo.run_cli("why make").assert_contains("make would run");
        let result = repo.run_with_report("gate g").assert_exit_code(0);
        assert_eq!(result.get_gate("make")["verdict"], "passed", "{script}");
    }
}

#[test]
fn a_new_output_of_a_needed_gate_reaches_its_dependent() {
    create_generator_repo()
        .write_file("source", "bad")
        .run_with_report("gate g")
        .assert_verdicts("make=passed g=failed");
}

#[test]
fn a_needed_cargo_build_runs_again_after_cargo_clean() {
    let repo = create_workspace("");
    let gates_ron = r#"(gates: { "build": (run: "cargo build -p other", cache: true),
        "g": (needs: ["build"], run: "target/debug/other") })"#;
    repo.write_file("gates.ron", gates_ron).write_file("other/src/main.rs", "fn main() {}");
    repo.run_with_report("gate g").assert_verdicts("build=passed g=passed");
    repo.run_with_report("gate g").assert_verdicts("build=cached g=passed");
    run_shell(&repo, "cargo clean -q");
    repo.run_with_report("gate g").assert_verdicts("build=passed g=passed");
}

#[test]
fn an_artifact_that_the_gate_did_not_build_is_an_input() {
    let repo =
        create_workspace(r#"script: "cargo check -p base; target/debug/other", cache: true"#);
    let build_program = |source| {
        run_shell(repo.write_file("other/src/module.rs", source), "cargo build -q -p other");
    };
    repo.write_file("other/src/main.rs", "mod module; fn main() { module::run() }");
    build_program("pub fn run() {}");
    populate_cache(&repo);
    build_program("pub fn run() { panic!() }");
    assert_failure(&repo);
}
