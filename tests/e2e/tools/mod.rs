//! Tests of tool-specific behaviour: test counts, findings, cargo's build directory, and the
//! variables that cargo injects.

mod build_directory;
mod cargo_test;
mod env_injection;
mod real_fuzz;
mod real_mutants;
mod real_nextest;
mod real_node;
mod release_check;
mod stubs;

use crate::support::{Repo, RunResult};

const MANIFEST: &str = "[package]\nname = \"demo\"\nversion = \"0.1.0\"\nedition = \"2024\"\n";

/// Creates a repository with `gates`, and one package whose `src/lib.rs` is `library`.
fn create_package(gates: &str, library: &str) -> Repo {
    let repo = Repo::with_gates(gates);
    repo.write_file("Cargo.toml", MANIFEST).write_file("src/lib.rs", library);
    repo
}

#[track_caller]
fn get_executed_count(run: &RunResult, gate: &str) -> Option<u64> {
    run.get_gate(gate)["executed"].as_u64()
}

/// Returns the description and the reproduction command of each finding of `gate`.
#[track_caller]
fn get_findings(run: &RunResult, gate: &str) -> Vec<(String, String)> {
    let to_string = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    let findings =
        run.get_gate(gate)["findings"].as_array().expect("the gate has no `findings` array").iter();
    findings
        .map(|finding| (to_string(&finding["what"]), to_string(&finding["reproduce"])))
        .collect()
}

/// Runs `command` in a shell at the root, as a user who copied it from the output would.
fn run_shell(repo: &Repo, command: &str) -> RunResult {
    repo.run_command(repo.build_command("bash").args(["-c", command]))
}
