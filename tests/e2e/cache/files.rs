//! Which changes to declared `inputs` cause a cache miss, and which do not. The gates are not traced,
//! as on macOS, so that no trace can mask a defect.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use super::{assert_hit, assert_miss, populate_cache, run_shell, write_preserving_mtime};
use crate::support::Repo;

fn create_repo(fields: &str) -> Repo {
    super::create_repo(&format!("trace: false, {fields}"))
}

fn create_default_repo() -> Repo {
    create_repo(r#"run: "true", inputs: ["src/**"]"#)
}

fn assert_miss_after(script: &str, reason: &str) {
    let repo = create_default_repo();
    populate_cache(&repo);
    run_shell(&repo, script);
    assert_miss(&repo, reason);
}

fn assert_hit_after(script: &str) {
    let repo = create_default_repo();
    populate_cache(&repo);
    run_shell(&repo, script);
    assert_hit(&repo);
}

#[test]
fn an_edit_that_preserves_size_and_mtime_is_a_miss() {
    let repo = create_default_repo();
    populate_cache(&repo);
    write_preserving_mtime(&repo, "src/a.txt", "ONE\n");
    assert_miss(&repo, "file src/a.txt changed");
}

#[test]
fn an_edit_to_an_assume_unchanged_file_is_a_miss() {
    assert_miss_after(
        "git update-index --assume-unchanged src/a.txt; echo x > src/a.txt",
        "src/a.txt changed",
    );
}

#[test]
fn a_new_untracked_file_is_a_miss() {
    assert_miss_after("mkdir src/new; touch src/new/.empty", "file src/new/.empty was added");
}

#[test]
fn renaming_an_input_file_is_a_miss() {
    assert_miss_after("git mv src/b.txt src/c.txt", "file src/c.txt was added");
}

#[test]
fn swapping_the_contents_of_two_files_is_a_miss() {
    assert_miss_after("cd src; mv a.txt t; mv b.txt a.txt; mv t b.txt", "file src/b.txt changed");
}

#[test]
fn deleting_an_input_file_is_a_miss() {
    assert_miss_after("rm src/a.txt", "file src/a.txt was removed");
}

#[test]
fn clearing_the_executable_bit_is_a_miss() {
    let repo = create_default_repo();
    run_shell(&repo, "chmod +x src/a.txt");
    populate_cache(&repo);
    run_shell(&repo, "chmod -x src/a.txt");
    assert_miss(&repo, "file src/a.txt is no longer executable");
}

#[test]
fn retargeting_a_symlink_is_a_miss_even_if_the_content_is_the_same() {
    let repo = create_default_repo();
    run_shell(&repo, "echo x > one; echo x > two; ln -s ../one src/link");
    populate_cache(&repo);
    run_shell(&repo, "ln -sf ../two src/link");
    assert_miss(&repo, "file src/link changed");
}

#[test]
fn editing_the_target_of_a_symlink_is_a_miss() {
    let repo = create_default_repo();
    run_shell(
        &repo,
        "mkdir ../external; echo 1 | tee ../file ../external/x; ln -s ../../file src/link; ln -s ../../external src/external; ln -s . src/loop",
    );
    populate_cache(&repo);
    repo.write_file("../file", "2");
    assert_miss(&repo, "the target of the link src/link changed");
    repo.write_file("../external/x", "2");
    assert_miss(&repo, "file src/external/x changed");
}

#[test]
fn an_edit_inside_a_submodule_is_a_miss() {
    let repo = create_default_repo();
    run_shell(&repo, "git init -q ../lib; cd ../lib; echo 1 > x; git add x; git commit -qm x");
    repo.run_git(&[
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "add",
        "-q",
        "../lib",
        "src/lib",
    ]);
    populate_cache(&repo);
    repo.write_file("src/lib/x", "2");
    assert_miss(&repo, "file src/lib/x changed");
    repo.write_file("src/lib/untracked", "");
    assert_miss(&repo, "file src/lib/untracked was added");
}

#[test]
fn changing_an_ignored_file_that_inputs_names_literally_is_a_miss() {
    let repo = create_repo(r#"run: "true", inputs: ["src/**", "ignored.env"]"#);
    populate_cache(&repo);
    repo.write_file("ignored.env", "1");
    assert_miss(&repo, "file ignored.env was added");
    repo.write_file("ignored.env", "2");
    assert_miss(&repo, "file ignored.env changed");
}

#[test]
fn a_glob_in_an_ignored_directory_scans_the_disk_even_if_a_file_there_is_tracked() {
    let repo = create_repo(r#"run: "true", inputs: ["ignored/**"]"#);
    repo.write_file("ignored/.gitkeep", "").write_file("ignored/deep/data", "1");
    repo.run_git(&["add", "-f", "ignored/.gitkeep"]);
    populate_cache(&repo);
    repo.write_file("ignored/deep/data", "2");
    assert_miss(&repo, "file ignored/deep/data changed");
}

#[test]
fn a_file_that_is_no_longer_ignored_is_a_miss() {
    let repo = create_default_repo();
    repo.write_file("src/ignored.txt", "");
    populate_cache(&repo);
    repo.write_file(".gitignore", "");
    assert_miss(&repo, "file src/ignored.txt was added");
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "its file system refuses such names")]
fn a_file_with_a_non_utf8_name_is_hashed() {
    let (repo, name) = (create_default_repo(), OsStr::from_bytes(b"src/caf\xe9\n"));
    repo.write_file(name, "1");
    populate_cache(&repo);
    repo.write_file(name, "2");
    assert_miss(&repo, r"file src/caf\xe9\n changed");
}

#[test]
fn changing_only_the_mtime_or_inode_of_an_input_is_a_hit() {
    assert_hit_after("touch src/*; cp src/a.txt copy; mv copy src/a.txt");
}

#[test]
fn committing_or_changing_ignored_or_unmatched_files_is_a_hit() {
    assert_hit_after("echo x | tee other src/ignored.log; git add -A; git commit -qm x");
}

#[test]
fn switching_back_to_a_cached_branch_is_a_hit() {
    let repo = create_default_repo();
    populate_cache(&repo);
    run_shell(&repo, "git switch -qc other; echo x > src/a.txt; git commit -qam x");
    populate_cache(&repo);
    repo.run_git(&["switch", "-q", "main"]);
    assert_hit(&repo);
}

#[test]
fn editing_an_excluded_file_is_a_hit() {
    let repo = create_repo(r#"run: "true", inputs: ["src/**", "!src/b.txt"]"#);
    populate_cache(&repo);
    repo.write_file("src/b.txt", "x");
    assert_hit(&repo);
}

#[test]
fn a_run_from_a_subdirectory_is_a_hit() {
    let repo = create_default_repo();
    populate_cache(&repo);
    let mut command = repo.build_command(crate::support::GATEWORK);
    command.current_dir(repo.get_path("src")).env("PWD", repo.get_path("src"));
    repo.spawn_wrapped(&mut command, "gate g").wait().assert_verdicts("g=cached");
}

#[test]
fn a_wildcard_that_matches_nothing_is_an_error() {
    let repo = create_repo(r#"run: "true", inputs: ["src/**", "scr/*.txt"]"#);
    repo.run_with_report("gate g")
        .assert_exit_code(1)
        .assert_verdicts("g=error")
        .assert_reason("g", "`scr/*.txt` matches no file");
}

#[test]
fn a_gate_whose_only_input_is_misspelt_is_never_cached() {
    let repo = create_repo(r#"run: "true", inputs: ["scr"]"#);
    repo.run_with_report("gate g").assert_contains("none of its inputs exists");
    repo.run_with_report("gate g").assert_verdicts("g=passed");
}

#[test]
fn caching_works_outside_a_git_repository() {
    let repo = Repo::with_gates(r#""g": (run: "true", trace: false, inputs: ["**"])"#);
    repo.write_file("a", "1");
    populate_cache(&repo);
    write_preserving_mtime(&repo, "a", "2");
    assert_miss(&repo, "file a changed");
}

#[test]
fn caching_works_in_a_subdirectory_of_a_git_repository_without_commits() {
    let mut repo = Repo::empty();
    repo.run_git(&["init", "-q"]);
    repo.write_file(
        "sub/gates.ron",
        r#"(gates: { "g": (run: "true", trace: false, inputs: ["**"]) })"#,
    );
    repo.write_file(".gitignore", "*.log\n");
    repo.root.push("sub");
    populate_cache(&repo);
    repo.write_file("../beside", "").write_file("a.log", "");
    assert_hit(&repo);
    repo.write_file("a", "");
    assert_miss(&repo, "file a was added");
}

#[test]
fn a_run_changes_neither_the_git_directory_nor_git_status() {
    let repo = create_default_repo();
    // This makes git's index stale, so that `git status` would rewrite it.
    run_shell(&repo, "touch -t 200001010000 src/*");
    let read_mtimes = || {
        let read_mtime = |name| fs::metadata(repo.get_path(name)).unwrap().modified().unwrap();
        [".git", ".git/index"].map(read_mtime)
    };
    let before = read_mtimes();
    populate_cache(&repo);
    assert_eq!(read_mtimes(), before);
    assert_eq!(repo.run_git(&["status", "--porcelain"]), "");
}

#[test]
fn all_gates_share_one_git_ls_files_call() {
    let gates: String = (0..8)
        .map(|index| format!(r#""g{index}": (run: "true", inputs: ["**", "!{index}"]),"#))
        .collect();
    let repo = Repo::with_gates(&gates);
    repo.commit_all();
    let args = "gate g0 g1 g2 g3 g4 g5 g6 g7";
    repo.run_cli(args).assert_exit_code(0);
    let git_path = run_shell(&repo, "command -v git").stdout;
    repo.write_script(
        "../bin/git",
        &format!("echo $1 >> ../git-calls; exec {} \"$@\"", git_path.trim()),
    );
    repo.run_cli(args).assert_exit_code(0).assert_contains("8 cached");
    assert_eq!(repo.read_file("../git-calls"), "ls-files\n");
}
