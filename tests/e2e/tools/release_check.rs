//! `scripts/check-release.sh`, this repository's own check before a release.

use super::MANIFEST;
use crate::support::{Repo, RunResult};

const CHANGELOG: &str = "# Changelog\n\n## Unreleased\n\n## [0.1.0] - 2026-01-01\n\nFirst.\n";

fn create_releasable_repo() -> Repo {
    let repo = super::create_package("", "");
    repo.write_file("CHANGELOG.md", CHANGELOG);
    repo.run_command(repo.build_command("cargo").arg("generate-lockfile")).assert_exit_code(0);
    repo.commit_all();
    repo
}

fn run_release_check(repo: &Repo) -> RunResult {
    repo.run_command(
        repo.build_command("bash")
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/check-release.sh")),
    )
}

#[test]
fn a_version_is_ready_before_its_tag_and_at_it_but_not_after_it() {
    let repo = create_releasable_repo();
    repo.run_git(&["tag", "v0.0.9"]);
    repo.write_file(
        "CHANGELOG.md",
        format!("\u{feff}{}## 0.0.9\n", CHANGELOG).replace('\n', "\r\n"),
    )
    .commit_all();
    run_release_check(&repo).assert_exit_code(0).assert_contains("0.1.0 is ready");
    repo.run_git(&["tag", "-am", "Release", "v0.1.0"]);
    run_release_check(&repo).assert_exit_code(0);
    repo.commit_all();
    run_release_check(&repo).assert_exit_code(1).assert_contains("v0.1.0 is on another commit");
}

#[test]
fn all_version_mismatches_are_reported_in_one_pass() {
    let repo = create_releasable_repo();
    repo.run_git(&["tag", "v0.10.0"]);
    repo.write_file("Cargo.toml", MANIFEST.replace("0.1.0", "0.2.0")).commit_all();
    run_release_check(&repo)
        .assert_exit_code(1)
        .assert_contains("Cargo.lock")
        .assert_contains("CHANGELOG.md starts at 0.1.0")
        .assert_contains("v0.10.0 is later than")
        .assert_contains("no section for v0.10.0");
}

#[test]
fn entries_under_unreleased_fail_the_check() {
    let repo = create_releasable_repo();
    repo.write_file("CHANGELOG.md", CHANGELOG.replace("Unreleased\n", "Unreleased\n- More.\n"))
        .commit_all();
    run_release_check(&repo).assert_exit_code(1).assert_contains("under Unreleased");
}
