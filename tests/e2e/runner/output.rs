//! Gate output: large volumes, invalid UTF-8, closed pipes, full disks and secret masking.

use crate::support::{GATEWORK, Repo};

#[test]
fn large_output_keeps_its_head_and_tail_in_a_size_limited_log() {
    let repo = Repo::with_gates(
        r#""a": (script: "echo first; head -c 60000000 /dev/zero | tr '\\0' '\\377'; echo; echo final line; false")"#,
    );
    let run = repo.run_with_report("gate a").assert_exit_code(1).assert_contains("final line");
    let log = std::fs::read(run.get_gate("a")["log"].as_str().unwrap()).unwrap();
    assert!(log.len() < 6 << 20 && run.get_output().len() < 64 << 10);
    assert!(log.starts_with(b"first\n") && log.ends_with(b"final line\n"));
    assert!(String::from_utf8_lossy(&log).contains("bytes omitted]"));
}

#[test]
fn a_closed_pipe_or_a_full_disk_never_turns_a_failure_into_success() {
    let repo = Repo::with_gates(r#""a": (script: "seq 100000; false"), "b": (run: "true")"#);
    let run_shell = |line: &str| {
        repo.run_command(repo.build_command("bash").args(["-o", "pipefail", "-c", line, GATEWORK]))
    };
    run_shell("\"$0\" gate a b -v | head -1").assert_exit_code(1).assert_not_contains("panicked");
    if cfg!(target_os = "linux") {
        // stdout is discarded here, so the captured output may be empty.
        let run = run_shell("\"$0\" gate a b > /dev/full").assert_exit_code(1);
        assert!(!run.stderr.contains("panicked"), "{}", run.stderr);
        assert_ne!(
            run_shell("\"$0\" gate b --report /dev/full").assert_contains("/dev/full").exit_code,
            Some(0)
        );
    }
}

#[test]
fn an_unwritable_state_directory_changes_no_verdict() {
    let repo = Repo::with_gates(r#""a": (script: "echo out; false"), "b": (run: "echo fine")"#);
    repo.write_file("target", "a file where the directory should be");
    repo.run_with_report("gate a b")
        .assert_exit_code(1)
        .assert_verdicts("a=failed b=passed")
        .assert_contains("out")
        .assert_contains("cannot store the log");
}

#[test]
fn a_secret_is_masked_in_output_logs_plans_and_reports() {
    let mut repo = Repo::new(
        r##"(secrets: ["TOKEN", "MADE"], gates: {
            "split": (script: r#"printf %s "${TOKEN:0:4}"; sleep 0.1; echo "${TOKEN:4}"; false"#),
            "argument": (run: "ls ${TOKEN}"),
            "program": (run: "${TOKEN}"),
            "exported": (setup: r#"echo MADE=made-$((6*7))-up > "$GATEWORK_ENV""#, script: "echo $MADE; false"),
            "finding": (
                setup: r#"echo MADE=made-$((6*7))-up > "$GATEWORK_ENV""#,
                script: r#"printf 'running 1 test\ntest %s ... FAILED\n\nfailures:\n    %s\n\ntest result: FAILED. 0 passed; 1 failed; 0 ignored\n' $MADE $MADE; false"#,
            ),
        })"##,
    );
    repo.set_env("TOKEN", "hunter2-horse");
    let run =
        repo.run_with_report("gate split argument program exported finding -v").assert_exit_code(1);
    let run = run.assert_contains("test *** failed");
    let plan = repo.run_cli("plan argument").assert_contains("***");
    let stored = repo
        .run_command(repo.build_command("grep").args(["-r", "", "target"]))
        .assert_exit_code(0)
        .assert_contains("***");
    for text in
        [run.get_output(), run.get_report().to_string(), plan.get_output(), stored.get_output()]
    {
        assert!(!text.contains("hunter2") && !text.contains("made-42-up"), "{text}");
    }
}

#[test]
fn only_the_logs_of_recent_runs_are_kept() {
    let repo = Repo::with_gates(r#""a": (run: "echo hello")"#);
    (0..13).for_each(|_| drop(repo.run_cli("gate a").assert_exit_code(0)));
    assert_eq!(repo.get_path("target/gatework/logs").read_dir().unwrap().count(), 10);
}

#[test]
fn neither_ansi_escapes_nor_quoting_leak_a_secret() {
    let mut repo = Repo::new(
        r##"(secrets: ["TOKEN", "METACHARS"], gates: {
            "colour": (script: r#"printf '%s\e[31m%s\e[m\n' "${TOKEN:0:8}" "${TOKEN:8}"; false"#),
            "regex": (script: r#"echo "✖ $TOKEN (1ms)"; false"#),
            "shell": (env: { "COPY": "${METACHARS}" }, script: "echo '✖ a (1ms)'; false"),
            "clean": (script: "echo '✖ b (1ms)'; false"),
        })"##,
    );
    repo.set_env("TOKEN", "hunter2-horse").set_env("METACHARS", r"hunter3\a^b");
    let run = repo
        .run_with_report("gate colour regex shell clean")
        .assert_exit_code(1)
        .assert_contains("--test-name-pattern b");
    let stored = repo
        .run_command(repo.build_command("grep").args(["-r", "", "target"]))
        .assert_exit_code(0)
        .assert_contains("***");
    for text in [run.get_output(), run.get_report().to_string(), stored.get_output()] {
        assert!(!text.contains("hunter"), "{text}");
    }
}

#[test]
fn no_subcommand_prints_an_unescaped_github_workflow_command() {
    let mut repo = Repo::with_gates(r#""::error::a ##[b]": (run: "true")"#);
    repo.set_env("GITHUB_ACTIONS", "true");
    for args in ["list", "graph", "doctor", "gate '##[c]'"] {
        let output =
            repo.run_cli(args).assert_contains("## [").assert_not_contains("##[").get_output();
        assert!(!output.lines().any(|line| line.trim_start().starts_with("::")), "{output}");
    }
}
