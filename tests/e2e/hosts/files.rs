//! Which files are transferred to a host, and what the host keeps between runs.

use std::fs;
use std::os::unix::fs::symlink;

use super::{create_remote_repo, read_gate_log};

#[test]
fn the_working_tree_and_carried_files_are_transferred_and_ignored_files_are_not() {
    let repo = create_remote_repo(
        r#""a": (on: "server", script: "cat edited untracked link corpus/x; ./tool; git ls-files -- edited; test ! -e private -a ! -e deleted -a -L link; echo > corpus/x")"#,
        r#"carry: ["corpus"]"#,
    );
    repo.write_file(".gitignore", "private\ncorpus\n")
        .write_file("edited", "old ")
        .write_file("deleted", "");
    repo.write_script("tool", "echo tool").commit_all();
    repo.write_file("edited", "new ")
        .write_file("untracked", "fresh ")
        .write_file("private", "")
        .write_file("corpus/x", "carried ");
    fs::remove_file(repo.get_path("deleted")).unwrap();
    symlink("edited", repo.get_path("link")).unwrap();
    assert_eq!(
        read_gate_log(&repo.run_with_report("gate a").assert_exit_code(0), "a"),
        "new fresh new carried tool\nedited\n"
    );
    assert_eq!(repo.read_file("corpus/x"), "carried ");
}

#[test]
fn a_second_run_sends_only_changed_files_and_reuses_the_build_directory() {
    let repo = create_remote_repo(
        r#""a": (on: "server", script: "ls -i same; ls | grep -v target; cat other; mkdir -p target; echo run >> target/runs; cat target/runs")"#,
        "",
    );
    repo.write_file("same", "1")
        .write_file("other", "one\n")
        .write_file("gone", "")
        .write_file("Cargo.toml", "");
    let first = read_gate_log(
        &repo.run_with_report("gate a").assert_exit_code(0).assert_contains("sent 5 of 5 files"),
        "a",
    );
    let second = read_gate_log(
        &repo.run_with_report("gate a").assert_exit_code(0).assert_contains("sent 0 of 5 files"),
        "a",
    );
    assert_eq!(second, format!("{first}run\n"));

    repo.write_file("other", "two\n");
    fs::remove_file(repo.get_path("gone")).unwrap();
    let third = read_gate_log(
        &repo.run_with_report("gate a").assert_exit_code(0).assert_contains("sent 1 of 4 files"),
        "a",
    );
    assert_eq!(third, format!("{second}run\n").replace("gone\n", "").replace("one\n", "two\n"));
    assert_eq!(
        fs::read_dir(repo.get_sibling_path("server/.cache/gatework/runners")).unwrap().count(),
        1
    );
}

#[test]
fn changes_that_a_gate_made_to_the_remote_checkout_are_reverted() {
    let repo = create_remote_repo(
        r#""a": (on: "server", script: "test $(cat data) = good -a ! -e stray -a -e dir/x; git ls-files --error-unmatch data
                 cp -p data stray; echo fail > data; touch -r stray data; rm -r dir; git rm -q --cached -f data")"#,
        "",
    );
    repo.write_file("data", "good\n").write_file("dir/x", "");
    repo.run_with_report("gate a").assert_exit_code(0);
    repo.run_with_report("gate a").assert_exit_code(0).assert_contains("sent 2 of 3 files");
}

#[test]
fn the_whole_git_repository_is_transferred_when_the_root_is_a_subdirectory() {
    let repo = create_remote_repo(
        r#""a": (on: "server", run: "cat '../a b/é%20'", expect: (output: "above"))"#,
        "",
    );
    repo.write_file("sub/gates.ron", repo.read_file("gates.ron"))
        .write_file("a b/é%20", "above")
        .commit_all();
    repo.run_command(repo.build_cli_command("gate a").current_dir(repo.get_path("sub")))
        .assert_exit_code(0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_name_with_invalid_utf8_and_a_newline_is_transferred() {
    use std::os::unix::ffi::OsStrExt;
    let repo = create_remote_repo(
        r#""a": (on: "server", script: "cat $'\\xff\\nx'", expect: (output: "content"))"#,
        "",
    );
    repo.write_file(std::ffi::OsStr::from_bytes(b"\xff\nx"), "content");
    repo.run_with_report("gate a").assert_exit_code(0);
}

#[test]
fn two_concurrent_runs_get_separate_checkouts() {
    let repo = create_remote_repo(
        r#""a": (on: "server", script: "cat data >> $PARENT/observed; until [ $(wc -l < $PARENT/observed) = 2 ]; do sleep 0.01; done; cat data")"#,
        "",
    );
    let first = repo.write_file("data", "one\n").spawn_with_report("gate a");
    repo.wait_for_line("../observed");
    let second = repo.write_file("data", "two\n").run_with_report("gate a").assert_exit_code(0);
    assert_eq!(
        [read_gate_log(&first.wait().assert_exit_code(0), "a"), read_gate_log(&second, "a")],
        ["one\n", "two\n"]
    );
}
