//! Changes made while a gate runs. A pass is stored only if none of its inputs changed meanwhile.

use nix::sys::signal::Signal;

use super::barrier::{Barrier, PAUSE_SCRIPT};
use super::{TRACE_VALUES, assert_failure, assert_hit, create_repo, populate_cache, run_shell};
use crate::support::{Repo, wait_until};

/// Asserts that a transient change stores no pass. The gate's command `check` succeeds only between
/// `apply_script` and `revert_script`, which both run while the gate is running.
fn assert_transient_change_is_not_cached(check: &str, apply_script: &str, revert_script: &str) {
    let declared = r#"inputs: ["src/**"]"#;
    let traced_keys = [declared, "cache: true"].map(|key| (true, key));
    let keys = traced_keys.into_iter().chain([(false, declared), (false, "cache: true")]);
    for (trace, key) in keys.filter(|(trace, _)| TRACE_VALUES.contains(trace)) {
        let repo = create_repo(&format!(
            r#"script: "{PAUSE_SCRIPT}; {check}; {PAUSE_SCRIPT}", trace: {trace}, {key}"#
        ));
        let barrier = Barrier::new(repo.write_script("../bin/lint", "exit 1"));
        let run = repo.spawn_with_report("gate g");
        for (pause_count, script) in [(1, apply_script), (2, revert_script)] {
            wait_for_pauses(&repo, pause_count);
            run_shell(&repo, script);
            barrier.release(1);
        }
        run.wait()
            .assert_verdicts("g=passed")
            .assert_contains("changed while the gate was running");
        barrier.release(2);
        assert_failure(&repo);
    }
}

fn wait_for_pauses(repo: &Repo, pause_count: usize) {
    wait_until("the gate to pause", || {
        repo.try_read_file("../started") == Some("\n".repeat(pause_count))
    });
}

#[test]
fn no_pass_is_stored_if_a_file_is_edited_and_restored_during_the_run() {
    assert_transient_change_is_not_cached(
        "grep -q fix src/a.txt",
        "cp -p src/a.txt ../saved; echo fix > src/a.txt",
        "cp -p ../saved src/a.txt",
    );
}

#[test]
fn no_pass_is_stored_if_a_file_is_created_and_removed_during_the_run() {
    assert_transient_change_is_not_cached(
        "test -e src/new/c",
        "mkdir src/new; touch src/new/c",
        "rm -r src/new",
    );
}

#[test]
fn no_pass_is_stored_if_a_directory_is_swapped_and_restored_during_the_run() {
    assert_transient_change_is_not_cached(
        "grep -q fix src/a.txt",
        "mv src ../old; mkdir src; echo fix > src/a.txt",
        "rm -r src; mv ../old src",
    );
}

#[test]
fn no_pass_is_stored_if_a_program_is_replaced_and_restored_during_the_run() {
    assert_transient_change_is_not_cached(
        "lint",
        "cp -p ../bin/lint ../saved; echo true > ../bin/lint",
        "cp -p ../saved ../bin/lint",
    );
}

#[test]
#[cfg(target_os = "linux")]
fn ignored_files_that_a_gate_writes_among_its_inputs_do_not_prevent_caching() {
    for trace in TRACE_VALUES {
        populate_cache(&create_repo(&format!(
            r#"script: "mkdir src/ignored; touch src/ignored/x src/ignored.log", trace: {trace}, inputs: ["**"]"#
        )));
    }
}

#[test]
fn a_gate_may_rewrite_outputs_that_are_among_its_inputs() {
    for trace in TRACE_VALUES {
        populate_cache(&create_repo(&format!(
            r#"script: "echo two > src/b.txt", trace: {trace}, inputs: ["src/**"], outputs: ["src/b.txt"]"#
        )));
    }
}

#[test]
fn the_key_reflects_files_that_an_earlier_gate_wrote() {
    for trace in TRACE_VALUES {
        let repo = Repo::with_gates(&format!(
            r#""read": (run: "cat a.txt", trace: {trace}, inputs: ["*.txt"]),
               "write": (after: ["read"], run: "cp ../source a.txt"),
               "g": (after: ["write"], run: "grep -q good a.txt", trace: {trace}, inputs: ["*.txt"])"#
        ));
        repo.write_file("a.txt", "good")
            .write_file("../source", "good")
            .run_with_report("gate read write g")
            .assert_exit_code(0);
        repo.write_file("../source", "bad")
            .run_with_report("gate read write g")
            .assert_verdicts("read=cached write=passed g=failed");
    }
}

#[test]
fn no_pass_is_stored_for_an_interrupted_gate_that_exits_with_zero() {
    let repo = create_repo(&format!(
        r#"script: "trap 'exit 0' TERM INT; {PAUSE_SCRIPT}", inputs: ["src/**"]"#
    ));
    let barrier = Barrier::new(&repo);
    let run = repo.spawn_with_report("gate g");
    repo.wait_for_line("../started");
    run.send_signal(Signal::SIGTERM);
    run.wait().assert_exit_code(130);
    barrier.release(1);
    populate_cache(&repo);
}

#[test]
fn two_concurrent_runs_store_a_valid_entry() {
    let repo = create_repo(&format!(r#"script: "{PAUSE_SCRIPT}", inputs: ["src/**"]"#));
    let barrier = Barrier::new(&repo);
    let processes = [repo.spawn_with_report("gate g"), repo.spawn_with_report("gate g")];
    wait_for_pauses(&repo, 2);
    barrier.release(2);
    processes
        .into_iter()
        .for_each(|run| drop(run.wait().assert_exit_code(0).assert_not_contains("not cached")));
    assert_hit(&repo);
}
