//! Traced services, shared and in a sandbox.

use super::termination::BUSY_WHILE_TRACED;
use super::{
    assert_traced_input, assert_untraced_key, assert_verdict, create_repo_from, drain_records,
};
use crate::support::Repo;

const SANDBOX_FIELDS: [&str; 2] = ["", "namespaces: [Net],"];
const FETCH_SCRIPT: &str = r#"script: "helper fetch $DB_PORT | grep good""#;

/// Creates a repository whose service `db` runs the script `server`, which has `first_line` and then
/// serves the file `input`. The gate `g` uses it.
fn create_service_repo(first_line: &str, service_fields: &str, gate_fields: &str) -> Repo {
    let repo = create_repo_from(&format!(
        r#"(services: {{ "db": (run: "./server", env: {{ "DB_PORT": "${{PORT}}" }}, {service_fields}) }},
            gates: {{ "g": (cache: true, services: ["db"], {gate_fields}) }})"#
    ));
    let script = format!("set -e; record db\n{first_line}\nexec helper serve $PORT input");
    repo.write_script("server", &script);
    repo
}

#[test]
fn a_services_script_and_the_files_that_it_reads_are_inputs_of_its_gates() {
    for sandbox in SANDBOX_FIELDS {
        for (file, failure_verdict) in [("input", "failed"), ("server", "error")] {
            let fields = format!("{sandbox} {FETCH_SCRIPT}");
            let repo = create_service_repo("grep -q go.d <<< good", "ready: Port", &fields);
            assert_verdict(&repo, "passed");
            assert_traced_input(&repo, file, failure_verdict);
        }
    }
}

#[test]
fn what_a_readiness_probe_reads_is_an_input() {
    let fields = r#"ready: Probe("./probe"), ready_timeout: "1m""#;
    let repo = create_service_repo("", fields, FETCH_SCRIPT);
    repo.write_script("probe", "source ignored; helper fetch $PORT").write_file("ignored", "");
    assert_verdict(&repo, "passed");
    assert_verdict(&repo, "cached");
    repo.write_file("ignored", "true");
    assert_verdict(&repo, "passed");
}

#[test]
fn a_program_of_a_service_that_cannot_start_is_reported() {
    let repo = create_service_repo("", r#"ready: Probe("./missing")"#, FETCH_SCRIPT);
    assert_verdict(&repo, "error").assert_reason("g", "`./missing` does not exist");
    std::fs::remove_file(repo.get_path("server")).unwrap();
    repo.write_file(
        "gates.ron",
        repo.read_file("gates.ron").replace(r#"Probe("./missing")"#, "Port"),
    );
    assert_verdict(&repo, "error").assert_reason("g", "`./server` does not exist");
}

#[test]
fn a_service_that_calls_ptrace_at_startup_is_restarted_untraced() {
    for sandbox in SANDBOX_FIELDS {
        let fields = format!("{sandbox} {FETCH_SCRIPT}");
        let repo = create_service_repo("helper ptrace", "ready: Port", &fields);
        assert_verdict(&repo, "passed");
        assert_eq!(drain_records(&repo), "db=traced db=untraced");
        assert_untraced_key(&repo, "its service db cannot be traced, as it calls ptrace");
    }
}

#[test]
fn a_service_that_calls_ptrace_later_is_restarted_and_its_gate_runs_again() {
    let first_line = "rm -f ../request ../reply
        (until [ -e ../request ]; do sleep 0.01; done; helper ptrace; touch ../reply) &";
    for sandbox in SANDBOX_FIELDS {
        let script = "touch ../request; until [ -e ../reply ]; do sleep 0.01; done";
        let fields = format!(r#"{sandbox} script: "{script}""#);
        let repo = create_service_repo(first_line, "ready: Port", &fields);
        assert_verdict(&repo, "passed");
        assert_eq!(drain_records(&repo), "db=traced db=untraced");
        assert_untraced_key(&repo, "its service db cannot be traced, as it calls ptrace");
    }
}

#[test]
fn a_service_that_tracing_may_have_delayed_is_restarted_untraced() {
    let fields = r#"ready: Port, ready_timeout: "3s""#;
    let repo = create_service_repo(BUSY_WHILE_TRACED, fields, FETCH_SCRIPT);
    assert_verdict(&repo, "passed").assert_contains("it exceeds `ready_timeout`");
}
