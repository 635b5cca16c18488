//! Changes around a cargo workspace that must not lose a pass.

use super::cargo::{FAILING_SOURCE, create_workspace};
use super::{
    TRACE_VALUES, assert_failure, assert_miss, enter_new_worktree, populate_cache, run_shell,
    write_package,
};
use crate::support::Repo;

/// Asserts that formatting, lints, tests and doctests stay cached after a commit, after `cargo clean`
/// and in a second worktree, and that they still notice an edit there.
fn assert_passes_are_reused(build_script: Option<&str>) {
    for trace in TRACE_VALUES {
        let mut repo = Repo::with_gates(&format!(
            r#""fmt": (run: "cargo fmt --check", cache: true, trace: {trace}),
               "clippy": (run: "cargo clippy -- -D warnings", cache: true, trace: {trace}),
               "test": (run: "cargo test", cache: true, trace: {trace})"#
        ));
        let manifest = "[package]\nname = \"app\"\nversion = \"0.1.0\"\nedition = \"2021\"\n";
        let source = "/// ```\n/// assert_eq!(app::N, 1);\n/// ```\npub const N: u8 = 1;\n";
        repo.write_file("Cargo.toml", manifest)
            .write_file("src/lib.rs", source)
            .write_file(".gitignore", "/target\n");
        if let Some(build_script) = build_script {
            repo.write_file("build.rs", build_script);
        }
        run_shell(&repo, "cargo generate-lockfile -q --offline");
        let assert_verdict = |repo: &Repo, verdict: &str| {
            repo.run_with_report("gate fmt clippy test")
                .assert_verdicts(&format!("fmt={verdict} clippy={verdict} test={verdict}"));
        };
        assert_verdict(repo.commit_all(), "passed");
        assert_verdict(repo.commit_all(), "cached");
        run_shell(&repo, "cargo clean -q");
        assert_verdict(&repo, "cached");
        enter_new_worktree(&mut repo, "worktree");
        assert_verdict(&repo, "cached");
        repo.write_file("src/lib.rs", source.replace("= 1;", "= 2;\nfn  unused() {}"))
            .run_with_report("gate fmt clippy test")
            .assert_verdicts("fmt=failed clippy=failed test=failed");
    }
}

#[test]
fn passes_survive_a_commit_and_cargo_clean_and_serve_a_second_worktree() {
    assert_passes_are_reused(None);
}

#[test]
fn passes_are_reused_with_a_build_script_that_depends_on_its_whole_package() {
    assert_passes_are_reused(Some("fn main() {}\n"));
}

#[test]
fn why_reports_git_head_only_when_it_changes_if_a_build_script_watches_it() {
    for trace in TRACE_VALUES {
        let repo =
            create_workspace(&format!(r#"run: "cargo test -p app", cache: true, trace: {trace}"#));
        let build_script = r#"fn main() { println!("cargo:rerun-if-changed=../.git/HEAD") }"#;
        populate_cache(repo.write_file("base/build.rs", build_script));
        repo.run_git(&["switch", "-qc", "other"]);
        assert_miss(&repo, "file .git/HEAD changed");
        repo.write_file("base/src/lib.rs", FAILING_SOURCE)
            .run_cli("why g")
            .assert_contains("file base/src/lib.rs changed")
            .assert_not_contains(".git");
    }
}

#[test]
fn the_first_pass_is_stored_although_cargo_creates_a_target_directory_that_git_does_not_ignore() {
    for trace in TRACE_VALUES {
        for key in ["cache: true", r#"inputs: ["package:nested"]"#] {
            let repo = Repo::with_gates(&format!(
                r#""g": (dir: "nested", run: "cargo test", {key}, trace: {trace})"#
            ));
            write_package(&repo, "nested", "nested", "");
            let test = r#"#[test] fn it() { assert_eq!(include_str!("../../data"), "good") }"#;
            repo.write_file("nested/src/lib.rs", test)
                .write_file("data", "good")
                .write_file(".gitignore", "/target\n");
            run_shell(&repo, "cd nested; cargo generate-lockfile -q --offline");
            populate_cache(repo.commit_all());
            assert_failure(repo.write_file("data", "bad"));
        }
    }
}

/// Cargo creates a target directory under a random name, and then renames it. The cargo of another
/// gate may do so in a directory that this gate lists.
#[test]
#[cfg(target_os = "linux")]
fn the_temporary_target_directory_of_another_cargo_does_not_prevent_caching() {
    use super::barrier::{Barrier, PAUSE_SCRIPT};
    for trace in TRACE_VALUES {
        let repo = super::create_repo(&format!(
            r#"script: "{PAUSE_SCRIPT}; echo src/*; echo >> ../listed; {PAUSE_SCRIPT}", cache: true, trace: {trace}"#
        ));
        let barrier = Barrier::new(&repo);
        let run = repo.spawn_with_report("gate g");
        repo.wait_for_line("../started");
        run_shell(&repo, "mkdir src/targetA1b2C3");
        barrier.release(1);
        repo.wait_for_line("../listed");
        run_shell(&repo, "mv src/targetA1b2C3 ignored-target");
        barrier.release(2);
        run.wait().assert_verdicts("g=passed").assert_not_contains("not cached");
        super::assert_hit(&repo);
    }
}
