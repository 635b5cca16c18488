//! Tests that tracing never changes a verdict, and that it works wherever a gate can run.

mod connections;
mod environments;
mod incomplete;
mod interference;
mod processes;
mod real_interference;
mod real_tools;
mod services;
mod termination;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::{GATEWORK, Repo, RunResult};

const HELPER_SOURCE: &str = include_str!("helper_program.rs");

/// Creates a repository whose gate `g` has `cache: true` and `fields`.
fn create_repo(fields: &str) -> Repo {
    create_repo_from(&format_gates(fields))
}

fn format_gates(fields: &str) -> String {
    format!(r#"(gates: {{ "g": (cache: true, {fields}) }})"#)
}

/// Creates a repository with `gates_ron` and the file `input`, which contains `good`. On `PATH` are
/// `gatework`, `helper` (see `helper_program.rs`) and `record [LABEL]` (see `drain_records`).
fn create_repo_from(gates_ron: &str) -> Repo {
    static HELPER: LazyLock<PathBuf> = LazyLock::new(compile_helper);
    let repo = Repo::new(gates_ron);
    let records_path = repo.get_sibling_path("records");
    let script = format!(
        r#"state=traced; [[ $(</proc/$$/status) != *TracerPid:?0* ]] || state=untraced
        echo "${{1:+$1=}}$state" >> "{}""#,
        records_path.display()
    );
    repo.write_script("../bin/record", &script).write_file(records_path, "");
    for (name, target) in [("bin/helper", HELPER.as_path()), ("bin/gatework", GATEWORK.as_ref())] {
        std::os::unix::fs::symlink(target, repo.get_sibling_path(name)).unwrap();
    }
    repo.write_file("input", "good\n").write_file(".gitignore", "target\nignored*\n");
    repo.write_file("unrelated", "Emptying this file invalidates only an untraced key.\n");
    repo.commit_all();
    repo
}

/// Returns the path of the helper program, and compiles it unless another test process has.
fn compile_helper() -> PathBuf {
    let mut hasher = DefaultHasher::new();
    HELPER_SOURCE.hash(&mut hasher);
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let path = directory.join(format!("trace-helper-{:x}", hasher.finish()));
    if !path.exists() {
        let build_dir = tempfile::tempdir_in(directory).unwrap();
        std::fs::write(build_dir.path().join("helper.rs"), HELPER_SOURCE).unwrap();
        let mut rustc = Command::new("rustc");
        rustc.args(["--edition=2024", "-Cstrip=symbols", "helper.rs"]).current_dir(&build_dir);
        assert!(rustc.status().unwrap().success());
        // Unlike a rename, this never replaces a file that is an input of a running gate.
        let _ = std::fs::hard_link(build_dir.path().join("helper"), &path);
    }
    path
}

/// Returns `traced` or `untraced`, after its label if it has one, for each call of `record` since
/// the last call of this function.
fn drain_records(repo: &Repo) -> String {
    repo.drain_file("../records").split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_verdict(repo: &Repo, expected: &str) -> RunResult {
    repo.run_with_report("gate g").assert_verdicts(&format!("g={expected}"))
}

/// Runs `g` with `fields`, first with `trace: false` and then without it. Asserts that both runs
/// have the verdict `expected` and the same reason, and returns the result of the second.
#[track_caller]
fn assert_same_verdict(repo: &Repo, fields: &str, expected: &str) -> RunResult {
    let [untraced, traced] = ["trace: false,", ""].map(|trace_field| {
        repo.write_file("gates.ron", format_gates(&format!("{trace_field} {fields}")))
            .write_file("../records", "");
        repo.run_with_report("gate g")
    });
    let [untraced, traced] = [untraced.assert_verdicts(&format!("g={expected}")), traced];
    assert_eq!(traced.get_gate("g")["reason"], untraced.get_gate("g")["reason"], "{fields}");
    traced.assert_verdicts(&format!("g={expected}"))
}

/// Asserts that `g` has a pass that is keyed on a trace which includes `file`, and that `g` fails
/// with `failure_verdict` once `good` is replaced in that file.
#[track_caller]
fn assert_traced_input(repo: &Repo, file: &str, failure_verdict: &str) {
    repo.write_file("unrelated", "");
    assert_verdict(repo, "cached");
    repo.write_file(file, repo.read_file(file).replace("good", "evil"));
    assert_verdict(repo, failure_verdict);
}

/// Asserts that `g` is cached under the untraced key, and that `why` and `plan` give `reason`.
#[track_caller]
fn assert_untraced_key(repo: &Repo, reason: &str) {
    assert_verdict(repo, "cached");
    repo.write_file("unrelated", "");
    for command in ["why g", "plan g"] {
        repo.run_cli(command).assert_contains("not traced").assert_contains(reason);
    }
    repo.drain_file("../records");
    assert_verdict(repo, "passed").assert_not_contains("ran again");
    assert!(!drain_records(repo).replace("untraced", "").contains("traced"));
}
