//! Which rows run, on which tree, and when a cached outcome is reused.

use super::{assert_outcomes, create_script_repo, format_script_row, get_entry, run_mutants};

#[test]
fn diff_selects_only_changed_rows_and_reports_an_empty_selection() {
    let repo = create_script_repo(&["a", "b", "c"]);
    assert_outcomes(run_mutants(&repo, "--diff HEAD"), "")
        .assert_exit_code(0)
        .assert_contains("no row is selected");
    repo.write_file("a", "good\n")
        .write_file("mutations.toml", repo.read_file("mutations.toml") + "timeout_s = 99\n")
        .commit_all();
    assert_outcomes(run_mutants(&repo, "--diff HEAD~"), "a=CAUGHT c=CAUGHT").assert_exit_code(0);
    repo.write_file("b", "good\n");
    assert_eq!(repo.run_cli("mutate run --diff HEAD --list").assert_exit_code(0).stdout, "");
    assert_eq!(
        repo.run_cli("mutate run --diff HEAD --list --allow-dirty").assert_exit_code(0).stdout,
        "b\n"
    );
    repo.run_cli("mutate run --diff nowhere")
        .assert_exit_code(2)
        .assert_contains("`nowhere` is not a commit");
}

#[test]
fn shards_and_workers_partition_the_rows() {
    let repo = create_script_repo(&["c", "b", "a"]);
    assert_outcomes(run_mutants(&repo, "--all --shard 1/2 -j 2"), "a=CAUGHT c=CAUGHT");
    assert_outcomes(run_mutants(&repo, "--all --shard 2/2"), "b=CAUGHT");
    assert_outcomes(run_mutants(&repo, "--all --shard 4/4"), "")
        .assert_exit_code(0)
        .assert_contains("no row is selected");
}

#[test]
fn usage_errors_name_their_cause() {
    let repo = create_script_repo(&["alpha"]);
    for (arguments, message) in [
        ("", "mutate check"),
        ("explore", "no `explore`"),
        ("run", "--all|--diff <BASE>|--only <ID>"),
        ("run --all --diff HEAD", "cannot be used with '--diff <BASE>'"),
        ("run --only alpah", "did you mean `alpha`?"),
        ("run --all --shard 0/2", "I from 1 to N"),
        ("run --all --accept SURVIVED", "only narrows"),
        ("run --all --narrow", "no flag `--narrow`"),
        ("check --all", "no flag `--all`"),
        ("--catalogue none.toml check", "there is no"),
    ] {
        repo.run_cli(&format!("mutate {arguments}")).assert_exit_code(2).assert_contains(message);
    }
    repo.write_file("mutations.toml", "# nothing yet\n")
        .run_cli("mutate run --all")
        .assert_exit_code(2)
        .assert_contains("no `[[control]]` row");
    repo.write_file("mutations.d/a.toml", "")
        .run_cli("mutate check")
        .assert_exit_code(2)
        .assert_contains("`mutations.d/`");
    repo.run_cli("mutate --help").assert_exit_code(0).assert_contains("--build-each");
}

#[test]
fn the_commit_is_mutated_unless_allow_dirty_selects_the_working_tree() {
    let repo = create_script_repo(&["a"]);
    repo.write_script("test", "echo 'Ran 1 test'");
    assert_outcomes(run_mutants(&repo, "--all"), "a=CAUGHT")
        .assert_contains("--allow-dirty would include");
    assert_outcomes(run_mutants(&repo, "--all --allow-dirty"), "a=SURVIVED");
    std::fs::remove_dir_all(repo.get_path(".git")).unwrap();
    run_mutants(&repo, "--all").assert_exit_code(2).assert_contains("no commit");
    assert_outcomes(run_mutants(&repo, "--all --allow-dirty --no-cache"), "a=SURVIVED");
}

#[test]
fn the_root_may_be_between_the_git_top_level_and_the_working_directory() {
    let repo = create_script_repo(&[]);
    repo.write_script("inner/test", "echo 'Ran 1 test'; grep -q good a")
        .write_file("inner/a", "good")
        .write_file("inner/deep/x", "");
    repo.write_file("inner/mutations.toml", format_script_row("a", "")).commit_all();
    repo.write_file("inner/a", "good!").commit_all();
    let mut command = repo.build_cli_command("mutate run --diff HEAD~ --report out.json");
    repo.run_command(command.current_dir(repo.get_path("inner/deep")))
        .assert_exit_code(0)
        .assert_contains("a: CAUGHT");
    assert!(repo.exists("inner/out.json"));
}

#[test]
fn a_cached_outcome_is_reused_until_one_of_its_inputs_changes() {
    let mut repo = create_script_repo(&["a"]);
    let is_cached = |repo: &_, flags: &str| {
        get_entry(&run_mutants(repo, &format!("--all {flags}")).assert_exit_code(0), "a")["cached"]
            == true
    };
    assert!(!is_cached(&repo, ""));
    let runs = repo.read_file("../runs");
    assert!(is_cached(&repo, ""));
    assert_eq!(repo.read_file("../runs"), runs);
    for flags in ["--no-cache", "--broad", "--build-each"] {
        assert!(!is_cached(&repo, flags), "{flags}");
    }
    repo.write_file("mutations.toml", format_script_row("a", "timeout_s = 99"));
    assert!(!is_cached(&repo, ""), "cached although the row changed");
    repo.write_file("unrelated", "").commit_all();
    assert!(!is_cached(&repo, ""), "cached although the tree changed");
    repo.set_env("MODE", "other");
    assert!(!is_cached(&repo, ""), "cached although a variable changed");
    assert!(!is_cached(&repo, "--allow-dirty") && is_cached(&repo, "--allow-dirty"));
    repo.write_file("untracked", "");
    assert!(!is_cached(&repo, "--allow-dirty"), "cached although an untracked file was added");
}
