//! Assignment of gates to hosts, and equivalence of local and remote execution.

use super::{assert_host_verdicts, create_remote_repo, read_gate_log};

#[test]
fn a_gate_with_on_runs_on_that_host_with_its_prerequisites_and_others_run_locally() {
    let repo = create_remote_repo(
        r#""build": (script: "echo $HOST_NAME > built"),
           "test": (on: "server", needs: ["build"], run: "cat built", expect: (output: "server")),
           "lint": (after: ["test"], script: "test ! -e built")"#,
        "",
    );
    assert_host_verdicts(
        &repo.run_with_report("gate test lint").assert_exit_code(0),
        "build@server=passed test@server=passed lint@client=passed",
    );
    assert_eq!(repo.read_file("../connections"), "server\n");
}

#[test]
fn the_on_flag_applies_to_every_gate_without_an_on_field() {
    let repo = create_remote_repo(
        r#""a": (script: "test $HOST_NAME = server"), "b": (on: "local", run: "touch ran-locally")"#,
        "",
    );
    assert_host_verdicts(
        &repo.run_with_report("gate a b --on server").assert_exit_code(0),
        "a@server=passed b@client=passed",
    );
    assert!(repo.exists("ran-locally"));
    assert_host_verdicts(
        &repo.run_with_report("gate b --on local").assert_exit_code(0),
        "b@client=passed",
    );
    repo.run_cli("gate a --on servre")
        .assert_exit_code(2)
        .assert_contains("no host is named `servre`")
        .assert_contains("server");
    repo.run_cli("plan a --on servre").assert_exit_code(2);
}

#[test]
fn each_remote_runs_every_gate_and_a_failure_on_one_blocks_nothing_on_the_other() {
    let repo = create_remote_repo(
        r#""first": (script: "test $HOST_NAME = me@one"), "second": (after: ["first"], run: "true")"#,
        "",
    );
    let run =
        repo.run_with_report("gate first second --remote me@one --remote two").assert_exit_code(1);
    assert_host_verdicts(
        &run,
        "first@me@one=passed second@me@one=passed first@two=failed second@two=blocked",
    );
    run.assert_contains("gate first --remote two");
}

#[test]
fn conditions_are_evaluated_on_the_host_and_the_skip_flag_opens_no_connection() {
    let repo = create_remote_repo(
        r#""met": (on: "server", when: Env("HOST_NAME"), run: "true"),
           "never": (on: "server", when: Not(Env("HOST_NAME")), run: "true"),
           "unmet": (on: "server", requires: [Hint(Tool("no-such-tool"), "get it")], run: "true")"#,
        "",
    );
    repo.run_with_report("gate met --skip met").assert_exit_code(1).assert_verdicts("met=skipped");
    assert!(!repo.exists("../connections"));
    repo.run_with_report("gate met never unmet")
        .assert_verdicts("met=passed never=skipped unmet=error")
        .assert_reason("unmet", "get it");
    repo.run_with_report("gate met never --require never")
        .assert_exit_code(1)
        .assert_verdicts("met=passed never=error");
}

#[test]
fn a_matrix_is_expanded_on_the_host_and_single_cells_can_be_selected() {
    let repo = create_remote_repo(
        r#""m": (on: "server", matrix: { "V": Lines("printenv HOST_NAME"), "N": Each(["1", "2", "3"]) }, script: "test $N != 3"),
           "empty": (on: "server", matrix: { "V": Lines("true") }, run: "true")"#,
        "",
    );
    let run = repo.run_with_report("gate m empty --skip m[server,2]").assert_exit_code(1);
    assert_host_verdicts(
        &run,
        "m[server,1]@server=passed m[server,2]@server=skipped m[server,3]@server=failed empty@server=error",
    );
    repo.run_with_report("gate m[server,1]")
        .assert_exit_code(0)
        .assert_verdicts("m[server,1]=passed");
}

#[test]
fn output_counts_arguments_and_the_shard_are_preserved_across_the_connection() {
    let repo = create_remote_repo(
        r#""a": (on: "server", sharded: true, expect: (count: "{count} ran"),
                 script: "echo \"7 ran <$1> $SHARD\"; printf '\\xff\\0\\n@gatework 0 {\\nfinal line'; exit 3")"#,
        "",
    );
    let run = repo
        .run_with_report("gate a -v --shard 2/2 -- 'x; $y'")
        .assert_exit_code(1)
        .assert_contains("7 ran <x; $y> 2/2");
    assert_eq!(run.get_gate("a")["executed"], 7);
    let log = std::fs::read(run.get_gate("a")["log"].as_str().unwrap()).unwrap();
    assert_eq!(log, b"7 ran <x; $y> 2/2\n\xff\0\n@gatework 0 {\nfinal line");
    run.assert_reason("a", "exit code 3");
}

#[test]
fn large_remote_output_is_truncated_and_keeps_its_tail() {
    let repo = create_remote_repo(
        r#""a": (on: "server", script: "head -c 30000000 /dev/zero; echo the end")"#,
        "",
    );
    let log = read_gate_log(&repo.run_with_report("gate a").assert_exit_code(0), "a");
    assert!(log.len() < 6 << 20 && log.ends_with("the end\n"));
}

#[test]
fn gates_on_one_host_run_concurrently_unless_they_share_a_lock() {
    let format_barrier_gate = |name, other| {
        format!(r#""{name}": (script: "touch {name}; until [ -e {other} ]; do sleep 0.01; done")"#)
    };
    let locked_gate = r#""locked": (matrix: { "N": Each(["1", "2", "3"]) }, locks: ["l"], script: "mkdir in; sleep 0.05; rmdir in")"#;
    let repo = create_remote_repo(
        &format!(
            "{}, {}, {locked_gate}",
            format_barrier_gate("a", "b"),
            format_barrier_gate("b", "a")
        ),
        "",
    );
    repo.run_with_report("gate a b locked --on server -j 4").assert_exit_code(0);
}

#[test]
fn a_service_starts_once_on_the_host_and_stops_after_its_last_dependent() {
    let repo = create_remote_repo(
        r#""a": (services: ["s"], run: "true"),
           "b": (services: ["s"], needs: ["a"], script: "kill -0 $(cat pids); test $WHERE = server"),
           "c": (needs: ["b"], script: "while kill -0 $(cat pids); do sleep 0.01; done; test $(wc -l < pids) = 1")"#,
        r#"services: { "s": (script: "echo $$ >> pids; echo up; exec sleep 600", ready: Log("up"), env: { "WHERE": "${HOST_NAME}" }) }"#,
    );
    repo.run_with_report("gate c --on server").assert_exit_code(0);
    assert!(!repo.exists("pids"));
}

#[cfg(target_os = "linux")]
#[test]
fn namespaces_are_created_on_the_host() {
    let repo = create_remote_repo(
        r#""a": (on: "server", namespaces: [Net, Uts], script: "echo $HOST_NAME $(uname -n) $(ip -o link | grep -c UP)", expect: (output: "server localhost 1"))"#,
        "",
    );
    repo.run_with_report("gate a").assert_exit_code(0);
}

#[test]
fn a_pass_is_cached_only_for_the_host_that_ran_it() {
    let repo = create_remote_repo(
        r#""a": (inputs: ["data"], only_env: ["PATH"], run: "grep good data")"#,
        "",
    );
    repo.write_file("data", "good");
    repo.run_with_report("gate a --on server").assert_verdicts("a=passed");
    repo.run_with_report("gate a --on server").assert_verdicts("a=cached");
    repo.run_with_report("gate a --on server --no-cache").assert_verdicts("a=passed");
    repo.run_with_report("gate a --remote server").assert_verdicts("a=passed");
    repo.run_with_report("gate a").assert_verdicts("a=passed");
    repo.write_file("data", "fail");
    repo.run_with_report("gate a --on server").assert_verdicts("a=failed");
}
