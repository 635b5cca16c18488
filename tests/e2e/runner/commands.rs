//! Subcommands that run no gate, usage errors, and the JSON report.

use crate::support::Repo;

const GATES_RON: &str = r#"(suites: { "ci": ["build", "test", "off"] }, gates: {
    "build": (about: "Builds it", run: "touch 'was built'"),
    "test": (needs: ["build"], requires: [Hint(Tool("no-such-tool"), "get it")], run: "true"),
    "off": (when: Os(Windows), run: "true"),
})"#;

#[test]
fn list_plan_and_validate_describe_gates_without_running_them() {
    let repo = Repo::new(GATES_RON);
    let expected_list = "Suites\n  ci     build, test, off\n\nGates\n  build  Builds it\n  test   true\n  off    true\n";
    assert_eq!(repo.run_cli("list").assert_exit_code(0).stdout, expected_list);
    let expected_plan = format!(
        "run        build  touch 'was built'\nundecided  test   build must run first\n\
         skipped    off    needs Windows, and this host is {}\n",
        std::env::consts::OS
    );
    assert_eq!(repo.run_cli("plan ci").assert_exit_code(0).stdout, expected_plan);
    assert_eq!(
        repo.run_cli("validate").assert_exit_code(0).stdout,
        "gates.ron is valid: 3 gates, 1 suite\n"
    );
    assert!(!repo.exists("was built") && !repo.exists("target"));
}

#[test]
fn doctor_lists_requirements_with_their_hints() {
    let repo = Repo::new(GATES_RON);
    repo.run_cli("doctor")
        .assert_exit_code(1)
        .assert_contains("missing  `no-such-tool` is not on PATH (get it)")
        .assert_contains("skipped");
    repo.run_cli("doctor build")
        .assert_exit_code(0)
        .assert_contains("ok       `touch` is installed");
}

#[test]
fn a_github_matrix_has_one_job_for_each_shard() {
    let repo = Repo::new(GATES_RON);
    let matrix = repo.run_cli("plan ci --format github-matrix").assert_exit_code(0).stdout;
    let matrix: serde_json::Value = serde_json::from_str(&matrix).unwrap();
    let expected = serde_json::json!({ "include": [
        { "shard": "1/2", "index": 1, "gates": "off" },
        { "shard": "2/2", "index": 2, "gates": "build test" },
    ] });
    assert_eq!(matrix, expected);
}

#[test]
fn a_usage_error_exits_2_and_runs_nothing() {
    let repo = Repo::new(GATES_RON);
    for (args, message) in [
        ("gate biuld", "did you mean `build`?"),
        ("lsit", "did you mean `list`?"),
        ("ci --failfast", "did you mean `--fail-fast`?"),
        ("ci --skip tset", "did you mean `test`?"),
        ("ci -j 0", "-j takes a number"),
        ("ci --shard 3/2", "a shard is I/N"),
        ("ci -- x", "go to one gate"),
        ("gate", "were not provided:\n  <NAME>"),
    ] {
        repo.run_cli(args).assert_exit_code(2).assert_contains(message);
    }
    assert!(!repo.exists("was built"));
}

#[test]
fn each_subcommand_rejects_flags_that_it_does_not_declare() {
    let repo = Repo::new(GATES_RON);
    for (args, subcommand, flag) in [
        ("list --junit x", "list", "--junit"),
        ("--junit x list", "list", "--junit"),
        ("validate -v", "validate", "-v"),
        ("plan ci --junit x", "plan", "--junit"),
        ("graph --no-cache", "graph", "--no-cache"),
        ("why build --fail-fast", "why", "--fail-fast"),
        ("doctor --watch", "doctor", "--watch"),
        ("merge r.json --skip a", "merge", "--skip"),
        ("cache clear --html x", "cache clear", "--html"),
        ("hook install --report x", "hook install", "--report"),
        ("hook run --watch", "hook run", "--watch"),
        ("mutate check --all", "mutate check", "--all"),
        ("init --jobs 2", "init", "--jobs"),
        ("completions bash --color never", "completions", "--color"),
        ("help --shard 1/2", "help", "--shard"),
        ("gate build --format dot", "gate", "--format"),
        ("ci --format dot", "ci", "--format"),
    ] {
        let run = repo.run_cli(args).assert_exit_code(2);
        let expected = format!("`{subcommand}` has no flag `{flag}`");
        assert!(run.stderr.contains(&expected), "{args}: {}", run.stderr);
        let entries = repo.root.read_dir().unwrap().map(|entry| entry.unwrap().file_name());
        assert_eq!(Vec::from_iter(entries), ["gates.ron"], "`{args}` wrote a file");
    }
}

#[test]
fn the_report_records_the_commit_host_duration_and_log() {
    let repo = Repo::with_gates(r#""a": (script: "echo hello; exit 3")"#);
    let run = repo.commit_all().run_with_report("gate a").assert_exit_code(1);
    assert_eq!(run.get_report()["format"], 1);
    assert_eq!(run.get_report()["commit"], repo.run_git(&["rev-parse", "HEAD"]));
    assert_eq!(run.get_report()["dirty"], false);
    assert_eq!(run.get_report()["host"]["os"], std::env::consts::OS);
    assert!(run.get_gate("a")["duration_ms"].is_u64() && run.get_gate("a")["executed"].is_null());
    assert_eq!(repo.read_file(run.get_gate("a")["log"].as_str().unwrap()), "hello\n");
    assert_eq!(repo.run_git(&["status", "--porcelain"]), "");
    assert_eq!(repo.write_file("new", "").run_with_report("gate a").get_report()["dirty"], true);
}
