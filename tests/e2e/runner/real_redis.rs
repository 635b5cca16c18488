//! Services, tested with a real Redis server.

use crate::support::Repo;

fn create_redis_repo(gates: &str) -> Repo {
    Repo::new(&format!(
        r#"(gates: {{ {gates} }}, services: {{ "redis": (
            run: "redis-server --bind 127.0.0.1 --port ${{PORT}} --save ''",
            ready: Port,
            env: {{ "REDIS_URL": "redis://127.0.0.1:${{PORT}}" }},
        ) }})"#
    ))
}

#[test]
#[ignore = "needs Redis"]
fn gates_share_one_redis_and_a_namespaced_gate_has_its_own() {
    let repo = create_redis_repo(
        r#""set": (services: ["redis"], script: "redis-cli -u $REDIS_URL set key value; echo $REDIS_URL > url"),
           "inside": (services: ["redis"], needs: ["set"], when: Os(Linux), namespaces: [Net, Pid],
                      run: "redis-cli -u ${REDIS_URL} --no-raw get key", expect: (output: "(nil)")),
           "get": (services: ["redis"], after: ["inside"], run: "redis-cli -u ${REDIS_URL} get key", expect: (output: "value"))"#,
    );
    repo.run_with_report("gate inside get set").assert_exit_code(0);
    repo.run_command(repo.build_command("redis-cli").args([
        "-u",
        repo.read_file("url").trim(),
        "ping",
    ]))
    .assert_exit_code(1);
}

#[test]
#[ignore = "needs Redis"]
fn a_redis_that_exits_early_is_an_error_that_shows_its_log() {
    let repo = create_redis_repo(
        r#""a": (services: ["redis"], script: "redis-cli -u $REDIS_URL shutdown; sleep 600")"#,
    );
    repo.run_with_report("gate a")
        .assert_exit_code(1)
        .assert_verdicts("a=error")
        .assert_contains("bye bye");
}
