//! Only the variables that a gate references are sent to a host, and secrets are never stored.

use super::{create_remote_repo, read_gate_log};

#[test]
fn a_remote_gate_gets_the_variables_that_it_references_and_the_hosts_home() {
    let mut repo = create_remote_repo(
        r#""a": (script: "echo \"$NAMED\" $FROM_FILE $(basename $HOME) $(env | grep -c -e ^UNNAMED= -e ^TEST_A=)"),
           "b": (only_env: ["PATH", "HOME", "TEST_*"], run: "env")"#,
        r#"env: { "FROM_FILE": "<${SHARED}>" }"#,
    );
    repo.set_env("NAMED", "a 'b'\n$c")
        .set_env("SHARED", "s")
        .set_env("UNNAMED", "x")
        .set_env("TEST_A", "1");
    let run = repo.run_with_report("gate a b --on server").assert_exit_code(0);
    assert_eq!(read_gate_log(&run, "a"), "a 'b'\n$c <s> server 0\n");
    let gate_env = read_gate_log(&run, "b");
    assert!(
        gate_env.contains("TEST_A=1")
            && gate_env.contains("/server\n")
            && !gate_env.contains("NAMED"),
        "{gate_env}"
    );
}

#[test]
fn a_secret_is_masked_on_client_and_server_and_is_on_no_command_line() {
    let mut repo = create_remote_repo(
        r#""a": (script: "printf ${TOKEN:0:5}; sleep 0.1; echo ${TOKEN:5} ${#TOKEN}; exit 1")"#,
        r#"secrets: ["TOKEN", "UNUSED"]"#,
    );
    repo.set_env("TOKEN", "hunter2-token").set_env("UNUSED", "never-sent");
    repo.write_script(
        "../bin/ssh",
        r#"echo "$*" > ../ssh-calls; tee ../sent | connect "${@: -2}""#,
    );
    let run = repo
        .run_with_report("gate a -v --remote box")
        .assert_exit_code(1)
        .assert_not_contains("hunter2");
    assert_eq!(read_gate_log(&run, "a"), "*** 13\n");
    assert!(repo.exists("../ssh-calls"));
    // Searches the directories of both client and host. grep exits with 1 if nothing matches.
    repo.run_command(repo.build_command("grep").args([
        "-rl",
        "--exclude=sent",
        "hunter2-token",
        "..",
    ]))
    .assert_exit_code(1);
    let encode = |text: &str| serde_json::to_string(text.as_bytes()).unwrap();
    let sent = repo.read_file("../sent");
    assert!(sent.contains(&encode("hunter2-token")) && !sent.contains(&encode("never-sent")));
}

#[test]
fn ignore_env_withholds_a_variable_of_the_host_from_a_cached_gate() {
    let repo = create_remote_repo(
        r#""cached": (run: "env", inputs: ["gates.ron"]), "uncached": (run: "env")"#,
        r#"ignore_env: ["HOST_*"]"#,
    );
    let run = repo.run_with_report("gate cached uncached --on server").assert_exit_code(0);
    assert!(read_gate_log(&run, "uncached").contains("HOST_NAME=server"));
    let gate_env = read_gate_log(&run, "cached");
    assert!(gate_env.contains("PARENT=") && !gate_env.contains("HOST_NAME="), "{gate_env}");
}
