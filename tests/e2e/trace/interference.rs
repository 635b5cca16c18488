//! Gates that behave differently when traced, and therefore run again without a tracer.

use super::{assert_traced_input, assert_untraced_key, assert_verdict, create_repo, drain_records};

#[test]
fn ptrace_in_any_step_discards_the_attempt_after_cleanup_and_is_remembered() {
    for (step, discarded_attempt) in [
        ("setup", "setup=traced cleanup=untraced"),
        ("script", "setup=traced script=traced cleanup=untraced"),
        ("cleanup", "setup=traced script=traced cleanup=traced cleanup=untraced"),
    ] {
        let fields = ["setup", "script", "cleanup"].map(|name| {
            format!(
                r#"{name}: "record {name}; {}","#,
                if name == step { "helper ptrace" } else { "" }
            )
        });
        let repo = create_repo(&fields.concat());
        assert_verdict(&repo, "passed")
            .assert_contains("it ran again without tracing, because it calls ptrace");
        let expected =
            format!("{discarded_attempt} setup=untraced script=untraced cleanup=untraced");
        assert_eq!(drain_records(&repo), expected);
        assert_untraced_key(&repo, "it calls ptrace");
    }
}

#[test]
fn a_pass_that_tracing_caused_is_discarded() {
    assert_verdict(&create_repo(r#"script: "! helper ptrace""#), "failed");
}

#[test]
fn an_attempt_that_waits_for_a_failed_call_is_terminated() {
    assert_verdict(&create_repo(r#"script: "helper ptrace || sleep 600""#), "passed");
}

#[test]
fn a_daemon_of_a_discarded_attempt_is_killed() {
    let repo = create_repo(
        r#"script: "exec 9>> ../lock; flock -w 60 9; set -m; helper ptrace || { sleep 600 & }""#,
    );
    assert_verdict(&repo, "passed").assert_contains("ran again");
}

#[test]
fn a_gate_is_traced_again_after_an_edit_or_after_the_cache_is_cleared() {
    let repo =
        create_repo(r#"script: "record; [ ! -e ignored ] || helper ptrace; grep good input""#);
    repo.write_file("ignored", "");
    assert_verdict(&repo, "passed");
    repo.write_file("gates.ron", repo.read_file("gates.ron").replace("grep", "grep -q"));
    assert_verdict(&repo, "passed");
    assert_eq!(drain_records(&repo), "traced untraced traced untraced");
    std::fs::remove_file(repo.get_path("ignored")).unwrap();
    repo.run_cli("cache clear").assert_exit_code(0);
    assert_verdict(&repo, "passed");
    assert_traced_input(&repo, "input", "failed");
}

#[test]
fn a_nested_gatework_traces_its_own_gate() {
    let repo = create_repo(r#"script: "cd ../inner; gatework --no-cache gate g""#);
    repo.write_file("../inner/gates.ron", r#"(gates: { "g": (cache: true, run: "record") })"#);
    assert_verdict(&repo, "passed").assert_contains("because it calls ptrace");
    assert!(drain_records(&repo).ends_with("traced"));
    assert_verdict(&repo, "cached");
}

#[test]
fn the_strict_mode_of_seccomp_works() {
    let repo = create_repo(r#"run: "helper strict-seccomp""#);
    // A container's own filter rules strict mode out too.
    let is_available =
        repo.run_command(repo.build_command("helper").arg("strict-seccomp")).exit_code == Some(0);
    assert_verdict(&repo, if is_available { "passed" } else { "failed" })
        .assert_contains("strict mode");
}

#[test]
fn a_gate_that_deletes_its_trace_runs_again_because_an_interference_would_be_lost() {
    let repo = create_repo(
        r#"script: "record; rm -rf $TMPDIR/*; mkdir $GATEWORK_TMP; ! helper ptrace || grep good input""#,
    );
    assert_verdict(&repo, "passed").assert_contains("part of its trace was lost");
    assert_eq!(drain_records(&repo), "traced untraced");
    assert_untraced_key(&repo, "part of its trace was lost");
}

#[test]
fn a_gate_that_opens_the_fuse_device_runs_again_untraced() {
    let repo = create_repo(r#"script: "true < /dev/fuse || true""#);
    assert_verdict(&repo, "passed")
        .assert_contains("it ran again without tracing, because it serves a FUSE file system");
}
