//! The programs that a gate runs are in its key: all of them with a trace, and without one those that
//! its commands name and those on `PATH`.

use super::{TRACE_VALUES, assert_failure, assert_miss, create_repo, populate_cache};
use crate::support::Repo;

fn create_program_repo(fields: &str, trace: bool) -> Repo {
    create_repo(&format!(r#"{fields}, trace: {trace}, inputs: ["src/**"]"#))
}

/// Asserts that replacing `lint` with a program of the same size is a miss for a gate with `fields`.
fn assert_miss_after_upgrade(fields: &str) {
    for &trace in TRACE_VALUES {
        let repo = create_program_repo(fields, trace);
        populate_cache(repo.write_script("../bin/lint", "echo 1.0"));
        let reason = if trace { "bin/lint changed" } else { "program lint changed" };
        assert_miss(repo.write_script("../bin/lint", "echo 2.0"), reason);
    }
}

#[test]
fn upgrading_the_program_on_path_is_a_miss() {
    assert_miss_after_upgrade(r#"run: "lint""#);
}

#[test]
fn upgrading_a_program_that_an_inline_script_or_setup_invokes_is_a_miss() {
    assert_miss_after_upgrade(r#"script: "echo a | xargs lint""#);
    assert_miss_after_upgrade(r#"run: "bash -c 'env lint'""#);
    assert_miss_after_upgrade(r#"setup: "lint", run: "true""#);
}

#[test]
fn a_repository_script_and_the_programs_it_invokes_are_in_the_key_without_being_inputs() {
    for &trace in TRACE_VALUES {
        let repo = create_program_repo(r#"run: "./check.sh""#, trace);
        populate_cache(repo.write_script("check.sh", "lint").write_script("../bin/lint", "true"));
        assert_miss(repo.write_script("check.sh", "lint --all"), "check.sh changed");
        assert_failure(repo.write_script("../bin/lint", "false"));
    }
}

#[test]
fn shadowing_a_program_on_path_is_a_miss() {
    for &trace in TRACE_VALUES {
        let repo = create_program_repo(r#"run: "basename x""#, trace);
        populate_cache(&repo);
        assert_failure(repo.write_script("../bin/basename", "false"));
    }
}

#[test]
fn selecting_another_version_behind_a_shim_is_a_miss() {
    for &trace in TRACE_VALUES {
        let repo = create_program_repo(r#"run: "lint""#, trace);
        repo.write_script("../bin/lint", "cat .tool-versions");
        populate_cache(repo.write_file(".tool-versions", "lint 1"));
        assert_miss(repo.write_file(".tool-versions", "lint 2"), ".tool-versions");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn upgrading_a_program_behind_a_wrapper_script_is_a_miss() {
    let repo = create_program_repo(r#"run: "lint""#, true);
    repo.write_script("../bin/lint", "exec ../opt/real").write_script("../opt/real", "echo 1");
    populate_cache(&repo);
    assert_miss(repo.write_script("../opt/real", "echo 2"), "opt/real changed");
}

#[test]
#[cfg(target_os = "linux")]
fn upgrading_a_package_is_a_miss_although_its_launcher_is_unchanged() {
    let repo = create_program_repo(r#"run: "../modules/.bin/lint""#, true);
    repo.write_script("../modules/lint/cli", r#". "$(dirname "$(realpath "$0")")/library""#);
    super::run_shell(&repo, "mkdir ../modules/.bin; ln -s ../lint/cli ../modules/.bin/lint");
    populate_cache(repo.write_file("../modules/lint/library", "echo 1"));
    assert_miss(repo.write_file("../modules/lint/library", "echo 2"), "lint/library changed");
}

#[test]
#[cfg(target_os = "linux")]
fn upgrading_the_interpreter_of_a_script_is_a_miss() {
    let repo = create_program_repo(r#"run: "./check""#, true);
    // `true` opens neither script, so only the kernel reads their `#!` lines.
    let write_script = |file: &str, interpreter: &str| {
        super::run_shell(&repo, &format!(r##"echo "#!{interpreter}" > {file}; chmod +x {file}"##));
    };
    write_script("check", "../interpreter");
    write_script("../interpreter", "$(type -P true)");
    populate_cache(&repo);
    write_script("../interpreter", "$(type -P false)");
    assert_failure(&repo);
}
