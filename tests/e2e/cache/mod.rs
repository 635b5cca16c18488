//! Tests of the cache, the pre-push hook and `--watch`.

#[cfg(target_os = "linux")]
mod accesses;
mod barrier;
mod cargo;
mod cargo_reuse;
mod cargo_runtime_inputs;
mod concurrent_changes;
mod files;
mod hook_ignored_files;
mod hook_install;
mod hook_push;
mod hook_scratch;
mod key;
mod key_kinds;
mod model;
mod prerequisites;
mod programs;
mod real_model;
mod relocation;
mod store;
#[cfg(target_os = "linux")]
mod traced_outputs;
mod variables;
mod watch;

use std::fs::{self, File};

use crate::support::{Repo, RunResult};

/// The values of a gate's field `trace` that select each kind of key that this platform has.
const TRACE_VALUES: &[bool] = if cfg!(target_os = "linux") { &[true, false] } else { &[false] };

/// The default store, relative to the root.
const STORE_DIRECTORY: &str = "../home/.cache/gatework/passes";

/// Creates a git repository with two files in `src` and one gate, `g`, that has `fields`.
fn create_repo(fields: &str) -> Repo {
    let repo = Repo::with_gates(&format!(r#""g": ({fields})"#));
    repo.write_file("src/a.txt", "one\n")
        .write_file("src/b.txt", "two\n")
        .write_file(".gitignore", "ignored*\n");
    repo.commit_all();
    repo
}

/// Creates a repository whose gate `g` always passes and has `src` as its input.
fn create_default_repo() -> Repo {
    create_repo(r#"run: "true", inputs: ["src/**"]"#)
}

/// Runs `g` twice, and asserts that it first executes and passes, and is then cached.
#[track_caller]
fn populate_cache(repo: &Repo) {
    repo.run_with_report("gate g").assert_verdicts("g=passed");
    assert_hit(repo);
}

#[track_caller]
fn assert_hit(repo: &Repo) {
    repo.run_with_report("gate g").assert_exit_code(0).assert_verdicts("g=cached");
}

/// Asserts that `why` reports a miss with `reason`, that `g` executes, and that its pass is stored.
#[track_caller]
fn assert_miss(repo: &Repo, reason: &str) {
    repo.run_cli("why g")
        .assert_exit_code(0)
        .assert_contains("g would run:")
        .assert_contains(reason);
    populate_cache(repo);
}

/// Asserts that `g` executes and fails.
#[track_caller]
fn assert_failure(repo: &Repo) {
    repo.run_with_report("gate g").assert_exit_code(1).assert_verdicts("g=failed");
}

/// Adds a worktree at `../{name}`, and makes it the root.
fn enter_new_worktree(repo: &mut Repo, name: &str) {
    repo.run_git(&["worktree", "add", "-q", "--detach", &format!("../{name}")]);
    repo.root = repo.get_sibling_path(name);
}

/// Runs a bash `script` in the root, and asserts that it succeeds.
#[track_caller]
fn run_shell(repo: &Repo, script: &str) -> RunResult {
    repo.run_command(repo.build_command("bash").args(["-euc", script])).assert_exit_code(0)
}

/// Overwrites `file` with `content`, and restores its modification time.
fn write_preserving_mtime(repo: &Repo, file: &str, content: &str) {
    let mtime = fs::metadata(repo.get_path(file)).unwrap().modified().unwrap();
    repo.write_file(file, content);
    File::open(repo.get_path(file)).unwrap().set_modified(mtime).unwrap();
}

/// Writes an empty library package into `directory`. `extra_toml` is appended to its manifest.
fn write_package(repo: &Repo, directory: &str, name: &str, extra_toml: &str) {
    let manifest = format!(
        "[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2021\"\n[lib]\ndoctest = false\n{extra_toml}"
    );
    repo.write_file(format!("{directory}/Cargo.toml"), manifest)
        .write_file(format!("{directory}/src/lib.rs"), "");
}

/// Commits all files, adds a bare repository as `origin`, and installs the pre-push hook.
fn add_remote_and_hook(repo: Repo) -> Repo {
    repo.commit_all();
    let format =
        format!("--object-format={}", repo.run_git(&["rev-parse", "--show-object-format"]));
    repo.run_git(&["init", "-q", "--bare", &format, "../remote.git"]);
    repo.run_git(&[
        "remote",
        "add",
        "origin",
        repo.get_sibling_path("remote.git").to_str().unwrap(),
    ]);
    repo.run_cli("hook install").assert_exit_code(0);
    repo
}

/// Creates a repository whose `pre-push` suite has one gate, `g`, with the extra `fields`. The gate
/// appends the first line of `state` to `../runs`, and passes if `state` contains `good`.
fn create_hook_repo(fields: &str) -> Repo {
    let mut repo = Repo::new(&format!(
        r#"(suites: {{ "pre-push": ["g"], "ci": ["pre-push"] }},
            gates: {{ "g": (script: "head -1 state >> \"$RUNS\"; grep -q good state", {fields}) }})"#
    ));
    let runs_path = repo.get_sibling_path("runs");
    repo.set_env("RUNS", runs_path).write_file("../runs", "").write_file("state", "good\n");
    repo
}

fn run_git_push(repo: &Repo, args: &str) -> RunResult {
    repo.run_command(
        repo.build_command("git").args(["push", "origin"]).args(args.split_whitespace()),
    )
}

/// Returns the lines that gates have appended to `../runs` since the last call.
fn drain_runs(repo: &Repo) -> Vec<String> {
    repo.drain_file("../runs").lines().map(str::to_owned).collect()
}
