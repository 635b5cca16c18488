//! The cache store: what it records, where, and how it handles corrupt or missing entries.

use super::{
    STORE_DIRECTORY, assert_hit, create_default_repo, create_repo, populate_cache, run_shell,
};
use crate::support::Repo;

/// Creates a repository in which each pass of `g` stores exactly one record.
fn create_untraced_repo() -> Repo {
    create_repo(r#"run: "true", trace: false, inputs: ["src/**"]"#)
}

#[test]
fn a_failure_is_not_stored_and_a_failure_under_no_cache_invalidates_the_entry() {
    let repo = create_repo(r#"run: "test -e ../flag", trace: false, inputs: ["src/**"]"#);
    repo.run_with_report("gate g").assert_verdicts("g=failed");
    repo.run_with_report("gate g").assert_verdicts("g=failed");
    populate_cache(repo.write_file("../flag", ""));
    repo.run_with_report("gate g --no-cache").assert_verdicts("g=passed");
    run_shell(&repo, "rm ../flag");
    repo.run_with_report("gate g --no-cache").assert_verdicts("g=failed");
    repo.run_with_report("gate g").assert_verdicts("g=failed");
}

#[test]
fn a_corrupt_or_truncated_entry_is_a_miss() {
    let repo = create_default_repo();
    populate_cache(&repo);
    for corrupt_script in [
        ": > $f",
        "head -c 90 $f > ../half; cp ../half $f",
        "LC_ALL=C tr n N < $f > ../other; cp ../other $f",
    ] {
        run_shell(
            &repo,
            &format!(
                "for f in {STORE_DIRECTORY}/* target/gatework/{{index,latest,lists}}/*; do {corrupt_script}; done"
            ),
        );
        populate_cache(&repo);
    }
}

#[test]
fn an_entry_stored_under_another_key_is_a_miss() {
    let repo = create_untraced_repo();
    populate_cache(&repo);
    run_shell(&repo, &format!("mv {STORE_DIRECTORY}/* ../first; echo x > src/a.txt"));
    populate_cache(&repo);
    run_shell(&repo, &format!("cp ../first {STORE_DIRECTORY}/*"));
    populate_cache(&repo);
}

#[test]
fn plan_and_why_write_no_state() {
    let repo = create_default_repo();
    repo.run_cli("plan g").assert_exit_code(0);
    repo.run_cli("why g").assert_exit_code(0).assert_contains("no pass is on record");
    assert!(!repo.exists("target") && !repo.exists(STORE_DIRECTORY));
    populate_cache(&repo);
    let snapshot_state =
        || run_shell(&repo, "find target ~/.cache -type f -exec cksum {} + | sort").stdout;
    let before = snapshot_state();
    assert!(before.contains(".cache/gatework/passes/"), "{before}");
    repo.run_cli("why g").assert_contains("g is cached");
    repo.write_file("src/a.txt", "x").run_cli("plan g").assert_contains("src/a.txt changed");
    assert_eq!(snapshot_state(), before);
}

#[test]
fn clones_at_different_paths_share_entries_through_the_cache_directory() {
    let mut repo = create_repo(r#"run: "true", dir: "src", inputs: ["src/**"]"#);
    let cache_dir = repo.get_sibling_path("shared");
    populate_cache(repo.set_env("GATEWORK_CACHE_DIR", cache_dir));
    repo.run_git(&["clone", "-q", ".", "../deeper/clone"]);
    repo.root = repo.get_sibling_path("deeper/clone");
    assert_hit(&repo);
    populate_cache(repo.write_file("src/a.txt", "x"));
}

#[test]
fn cache_clear_removes_entries_and_keeps_other_files_in_a_shared_directory() {
    let mut repo = create_default_repo();
    let cache_dir = repo.get_sibling_path("shared");
    populate_cache(
        repo.set_env("GATEWORK_CACHE_DIR", cache_dir)
            .write_file("../shared/passes/notes", "user data"),
    );
    repo.run_cli("cache clear").assert_exit_code(0);
    populate_cache(&repo);
    assert_eq!(repo.read_file("../shared/passes/notes"), "user data");
    repo.run_cli("cache purge").assert_exit_code(2);
}

#[test]
fn an_unwritable_store_disables_caching_without_failing_the_gate() {
    let mut repo = create_default_repo();
    let file = repo.get_sibling_path("file");
    repo.set_env("GATEWORK_CACHE_DIR", file).write_file("../file", "");
    repo.run_with_report("gate g")
        .assert_exit_code(0)
        .assert_verdicts("g=passed")
        .assert_contains("not cached: cannot write");
}

#[test]
fn expired_entries_are_removed_by_a_later_run() {
    let repo = create_untraced_repo();
    populate_cache(&repo);
    run_shell(&repo, &format!("touch -c -t 200001010000 {STORE_DIRECTORY}/*; echo x > src/a.txt"));
    populate_cache(&repo);
    assert_eq!(run_shell(&repo, &format!("ls {STORE_DIRECTORY}")).stdout.lines().count(), 1);
}

/// Subtracts `hour_count` hours from the creation time of every entry, and updates its checksum.
fn backdate_entries(repo: &Repo, hour_count: i64) {
    for record in std::fs::read_dir(repo.get_path(STORE_DIRECTORY)).unwrap() {
        let path = record.unwrap().path();
        let text = repo.read_file(&path);
        let Some((prefix, rest)) = text.split_once(r#""created_at":"#) else { continue };
        let (created_at, suffix) = rest.lines().next().unwrap().split_once(',').unwrap();
        let created_at = created_at.parse::<i64>().unwrap() - hour_count * 3_600_000_000_000;
        let content = format!(r#"{prefix}"created_at":{created_at},{suffix}"#);
        repo.write_file(path, format!("{content}\n{}\n", blake3::hash(content.as_bytes())));
    }
}

#[test]
fn an_entry_expires_seven_days_after_its_run_and_a_hit_does_not_renew_it() {
    let repo = create_default_repo();
    populate_cache(&repo);
    backdate_entries(&repo, 7 * 24 - 1);
    assert_hit(&repo);
    backdate_entries(&repo, 2);
    super::assert_miss(&repo, "has expired");
}

#[test]
fn the_store_is_in_the_users_cache_directory_and_survives_the_removal_of_target() {
    let mut repo = create_default_repo();
    let cache_home = repo.get_sibling_path("xdg");
    populate_cache(repo.set_env("XDG_CACHE_HOME", cache_home));
    assert!(!repo.exists(STORE_DIRECTORY));
    run_shell(&repo, "rm -r target");
    assert_hit(&repo);
    run_shell(&repo, "rm -r ../xdg/gatework/passes");
    populate_cache(&repo);
}
