//! Tracing in namespaces, as root, behind `only_package`, and on a host.

use super::{
    assert_same_verdict, assert_traced_input, assert_verdict, create_repo, create_repo_from,
    drain_records,
};
use crate::support::Repo;

const ALL_NAMESPACES: &str = "namespaces: [Net, Mount, Uts, Pid, Ipc]";

/// Writes a package whose test passes if the file `input` contains `good`.
pub(super) fn write_package(repo: &Repo) {
    let library = r#"#[test] fn input_is_good() {
        assert!(std::fs::read_to_string("input").unwrap().contains("good"));
    }"#;
    repo.write_file("Cargo.toml", "[package]\nname = 'demo'\nedition = '2024'\n")
        .write_file("src/lib.rs", library);
    repo.run_command(repo.build_command("cargo").arg("generate-lockfile")).assert_exit_code(0);
}

#[test]
fn every_step_is_traced_in_namespaces() {
    for namespaces in ["namespaces: [Net]", ALL_NAMESPACES] {
        let repo = create_repo(&format!(
            r#"{namespaces}, setup: "record; sleep 600 &", script: "record; grep good input", cleanup: "record""#
        ));
        assert_verdict(&repo, "passed");
        assert_eq!(drain_records(&repo), "traced traced traced");
        assert_traced_input(&repo, "input", "failed");
    }
}

#[test]
fn named_network_namespaces_under_run_keep_the_trace_complete() {
    let repo = create_repo(&format!(
        r#"{ALL_NAMESPACES}, script: "mkdir /run/netns; touch /run/netns/a
            mount --bind /run/netns /run/netns; mount --make-shared /run/netns
            unshare --net mount --bind /proc/self/ns/net /run/netns/a
            nsenter --net=/run/netns/a grep good input; umount /run/netns/a""#
    ));
    assert_verdict(&repo, "passed");
    assert_traced_input(&repo, "input", "failed");
}

#[test]
fn a_program_that_exists_only_in_the_namespaces_is_traced() {
    let repo = create_repo(&format!(
        r#"{ALL_NAMESPACES}, setup: "cp $(command -v helper) $GATEWORK_TMP; ln -s $GATEWORK_TMP/helper /run/check",
            run: "/run/check check-input""#
    ));
    assert_verdict(&repo, "passed");
    assert_traced_input(&repo, "input", "failed");
}

#[test]
fn exit_statuses_timeouts_and_interference_propagate_out_of_the_namespaces() {
    let repo = create_repo("");
    for (fields, expected) in [
        (r#"script: "exit 7""#, "failed"),
        (r#"script: "kill -ABRT $$""#, "failed"),
        (r#"script: "sleep 600", timeout: "1s""#, "timed-out"),
        (r#"run: "helper ptrace""#, "passed"),
        (r#"run: "./missing""#, "failed"),
    ] {
        assert_same_verdict(&repo, &format!("{ALL_NAMESPACES}, {fields}"), expected);
    }
}

#[test]
fn tests_that_cargo_starts_in_namespaces_are_traced() {
    let repo = create_repo(&format!(r#"{ALL_NAMESPACES}, run: "cargo test --offline""#));
    write_package(&repo);
    assert_verdict(&repo, "passed");
    assert_traced_input(&repo, "input", "failed");
}

#[test]
fn tests_behind_only_package_are_traced() {
    let repo = create_repo(r#"run: "cargo test --offline --workspace", only_package: "demo""#);
    write_package(&repo);
    assert_verdict(&repo, "passed");
    assert_traced_input(&repo, "input", "failed");
}

#[test]
fn a_root_gate_is_traced() {
    let repo = create_repo(r#"root: true, script: "grep good input""#);
    // A user namespace makes any caller root.
    let assert_verdict_as_root = |expected: &str| {
        let mut command = repo.build_command("unshare");
        repo.spawn_wrapped(command.args(["-r", "gatework"]), "gate g")
            .wait()
            .assert_verdicts(expected);
    };
    assert_verdict_as_root("g=passed");
    repo.write_file("unrelated", "");
    assert_verdict_as_root("g=cached");
    repo.write_file("input", "evil");
    assert_verdict_as_root("g=failed");
}

#[test]
fn a_gate_on_a_host_is_traced_there() {
    let repo = create_repo_from(
        r#"(hosts: { "server": Via(["connect"]) },
            gates: { "g": (cache: true, on: "server", script: "record; grep good input") })"#,
    );
    repo.write_script(
        "../bin/connect",
        r#"mkdir -p ../server; cd ../server; exec env -i PATH="$PATH" HOME="$PWD" TMPDIR="$TMPDIR" "$@""#,
    );
    assert_eq!(assert_verdict(&repo, "passed").get_gate("g")["host"], "server");
    assert_eq!(drain_records(&repo), "traced");
    assert_traced_input(&repo, "input", "failed");
}
