//! What `cache`, `inputs` and `trace` make a gate's key, and how `doctor`, `plan` and `why` report it.

use super::{assert_hit, assert_miss, create_repo, populate_cache};
use crate::support::Repo;

/// Stores a pass of a gate with `fields` that reads `src/a.txt` and `ignored.env`.
fn create_cached_repo(fields: &str) -> Repo {
    let repo = create_repo(&format!(r#"run: "cat src/a.txt ignored.env", {fields}"#));
    populate_cache(repo.write_file("ignored.env", "1"));
    repo
}

/// Asserts that `doctor` and `why` print `tracing` and `key`, and that `plan` prints `tracing`.
#[track_caller]
fn assert_description(repo: &Repo, tracing: &str, key: &str) {
    repo.run_cli("doctor g").assert_contains(&format!("  {tracing}: keyed on {key}\n"));
    repo.run_cli("why g").assert_contains(&format!("It is {tracing}: keyed on {key}.\n"));
    repo.run_cli("plan g").assert_contains(&format!("  {tracing}\n"));
}

const NOT_TRACED: &str = "not traced, because it has `trace: false`";

#[test]
#[cfg(target_os = "linux")]
fn cache_true_is_keyed_on_what_the_gate_reads() {
    let repo = create_cached_repo("cache: true");
    assert_description(&repo, "traced", "what it reads");
    assert_hit(repo.write_file("src/b.txt", "x"));
    assert_miss(repo.write_file("ignored.env", "2"), "file ignored.env changed");
}

#[test]
#[cfg(target_os = "linux")]
fn inputs_are_completed_by_what_the_gate_reads() {
    let repo = create_cached_repo(r#"inputs: ["src/b.txt"]"#);
    assert_description(&repo, "traced", "`inputs` and on what it reads");
    assert_hit(repo.write_file("unread", ""));
    assert_miss(repo.write_file("src/a.txt", "x"), "file src/a.txt changed");
    assert_miss(repo.write_file("src/b.txt", "x"), "file src/b.txt changed");
}

#[test]
fn cache_true_without_a_trace_is_keyed_on_every_file_that_git_does_not_ignore() {
    let repo = create_cached_repo("cache: true, trace: false");
    assert_description(&repo, NOT_TRACED, "every file that git does not ignore");
    assert_hit(repo.write_file("ignored.log", ""));
    assert_miss(repo.write_file("src/b.txt", "x"), "file src/b.txt changed");
    assert_miss(repo.write_file("untracked", ""), "file untracked was added");
}

#[test]
fn cache_true_without_a_trace_covers_the_repository_above_the_root() {
    let mut repo = Repo::empty();
    let gates_ron = r#"(gates: { "g": (run: "grep good ../state", cache: true, trace: false) })"#;
    repo.write_file("sub/gates.ron", gates_ron).write_file("state", "good").commit_all();
    repo.root.push("sub");
    populate_cache(&repo);
    super::assert_failure(repo.write_file("../state", "bad"));
}

#[test]
fn inputs_without_a_trace_are_the_only_files_in_the_key() {
    let repo = create_cached_repo(r#"inputs: ["src/b.txt"], trace: false"#);
    assert_description(&repo, NOT_TRACED, "`inputs`");
    assert_hit(repo.write_file("src/a.txt", "x"));
    assert_miss(repo.write_file("src/b.txt", "x"), "file src/b.txt changed");
}

#[test]
fn a_gate_with_cache_false_or_with_neither_field_always_runs() {
    for (fields, reason) in [
        ("", "it has neither `cache: true` nor `inputs`"),
        ("cache: false", "it has `cache: false`"),
    ] {
        let repo = create_repo(&format!(r#"run: "true", {fields}"#));
        for _ in 0..2 {
            repo.run_with_report("gate g").assert_verdicts("g=passed");
        }
        repo.run_cli("why g").assert_contains(&format!("g always runs: {reason}"));
        for command in ["doctor g", "plan g", "why g"] {
            repo.run_cli(command).assert_exit_code(0).assert_not_contains("traced");
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn only_a_cached_gate_without_trace_false_has_a_tracer() {
    for (fields, is_traced) in [
        ("cache: true", true),
        (r#"inputs: ["src/**"]"#, true),
        ("cache: true, trace: false", false),
        ("cache: false", false),
        ("", false),
    ] {
        let repo = create_repo(&format!(r#"run: "grep TracerPid /proc/self/status", {fields}"#));
        let output = repo.run_cli("gate g -v").assert_contains("TracerPid:").get_output();
        let mut words = output.split_whitespace().skip_while(|word| !word.ends_with("TracerPid:"));
        assert_eq!(words.nth(1) != Some("0"), is_traced, "{fields}: {output}");
    }
}
