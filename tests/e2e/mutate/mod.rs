//! Tests of `mutate`, with the real cargo. Each test's crate is a few lines long.

mod check;
mod commands;
mod isolation;
mod prove;
mod real_nextest;
mod safety;
mod schemata;
mod selection;
mod verdicts;

use serde_json::Value;

use crate::support::{Repo, RunResult};

/// Creates a git repository with the package `demo`, its lock file, and `files` as `(path,
/// content)` pairs.
fn create_package(files: &[(&str, &str)]) -> Repo {
    let repo = Repo::empty();
    repo.write_file("Cargo.toml", format_manifest(""))
        .write_file(
            "Cargo.lock",
            "version = 4\n\n[[package]]\nname = \"demo\"\nversion = \"0.0.0\"\n",
        )
        .write_file(".gitignore", "/target\n");
    for (path, text) in files {
        repo.write_file(path, text);
    }
    repo.commit_all();
    repo
}

fn format_manifest(extra_toml: &str) -> String {
    format!(
        "[package]\nname = \"demo\"\nedition = \"2021\"\n[workspace]\n[profile.dev]\ndebug = false\n{extra_toml}"
    )
}

/// Formats a catalogue row that replaces `old` with `new` in `src/lib.rs`, and expects the unit
/// test `test` to fail. `extra_toml` adds or overrides fields.
fn format_row(id: &str, old: &str, new: &str, test: &str, extra_toml: &str) -> String {
    let defaults = format!(
        "id = '{id}'\nguards = 'it'\nfile = 'src/lib.rs'\nold = {old:?}\nnew = {new:?}\ntest_file = 'src/lib.rs'\n\
         runner = 'cargo'\npackage = 'demo'\ntarget = '--lib'\nexpect_red = ['{test}']"
    );
    let is_overridden = |line: &str| {
        extra_toml.lines().any(|other| other.split(" = ").next() == line.split(" = ").next())
    };
    let kept: Vec<_> = defaults.lines().filter(|line| !is_overridden(line)).collect();
    format!("[[control]]\n{}\n{extra_toml}\n", kept.join("\n"))
}

/// Creates a git repository with one file and one catalogue row for each of `names`. The script
/// `./test NAME` passes while the file `NAME` contains `good`, and appends `NAME=CONTENT` to
/// `../runs`.
fn create_script_repo(names: &[&str]) -> Repo {
    let mut repo = Repo::empty();
    repo.set_env("RUNS", repo.get_sibling_path("runs"));
    repo.write_script(
        "test",
        r#"echo "$1=$(cat "$1")" >> "$RUNS"; echo "Ran 1 test"; [ "$(cat "$1")" = good ]"#,
    );
    for name in names {
        repo.write_file(name, "good");
    }
    repo.write_file(
        "mutations.toml",
        String::from_iter(names.iter().map(|name| format_script_row(name, ""))),
    );
    repo.commit_all();
    repo
}

/// Formats a row that mutates the file `name`, and expects `./test NAME` to fail.
fn format_script_row(name: &str, extra_toml: &str) -> String {
    format!(
        "[[control]]\nid = '{name}'\nguards = 'it'\nfile = '{name}'\nold = 'good'\nnew = 'bad'\ntest_file = 'test'\n\
         runner = 'command'\ncommand = ['./test', '{{test}}']\ntest_count_pattern = 'Ran {{count}} test'\n\
         expect_red = ['{name}']\n{extra_toml}\n"
    )
}

/// Runs `mutate run` with `flags` and `--report`.
fn run_mutants(repo: &Repo, flags: &str) -> RunResult {
    repo.run_with_report(&format!("mutate run {flags}"))
}

#[track_caller]
fn get_entries(run: &RunResult) -> &[Value] {
    run.get_report().as_array().expect("the report is not an array")
}

/// Returns the report's entry for the row `id`. Panics if there is none.
#[track_caller]
fn get_entry<'f>(run: &'f RunResult, id: &str) -> &'f Value {
    get_entries(run)
        .iter()
        .find(|entry| entry["id"] == id)
        .unwrap_or_else(|| panic!("{id} is not in the report:\n{}", run.get_output()))
}

/// Asserts the outcome of every entry of the report. `expected` holds `id=OUTCOME` pairs in the
/// report's order, with a `*` after each that used the mutant schemata build.
#[track_caller]
fn assert_outcomes(run: RunResult, expected: &str) -> RunResult {
    let format_entry = |entry: &Value| {
        let suffix = if entry["shared_build"] == true { "*" } else { "" };
        format!("{}={}{suffix}", entry["id"].as_str().unwrap(), entry["outcome"].as_str().unwrap())
    };
    let actual: Vec<_> = get_entries(&run).iter().map(format_entry).collect();
    assert_eq!(
        actual,
        Vec::from_iter(expected.split_whitespace()),
        "{}\n{:#}",
        run.get_output(),
        run.get_report()
    );
    run
}
