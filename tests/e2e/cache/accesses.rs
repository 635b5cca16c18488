//! What the key of a traced gate holds for each kind of access.

use super::{assert_failure, assert_hit, assert_miss, create_repo, populate_cache, run_shell};
use crate::support::Repo;

/// Runs `setup_script`, and then stores a pass of a gate with `cache: true` and `script`.
#[track_caller]
fn create_cached_repo(setup_script: &str, script: &str) -> Repo {
    let repo = create_repo(&format!(r##"cache: true, script: r#"{script}"#"##));
    run_shell(&repo, setup_script);
    populate_cache(&repo);
    repo
}

#[track_caller]
fn assert_hit_after(repo: &Repo, script: &str) {
    run_shell(repo, script);
    assert_hit(repo);
}

#[track_caller]
fn assert_miss_after(repo: &Repo, script: &str, reason: &str) {
    run_shell(repo, script);
    assert_miss(repo, reason);
}

#[test]
fn a_file_that_is_read_is_keyed_on_its_content_wherever_it_is() {
    for file in ["src/a.txt", "ignored.env", "../outside", "../home/.config", "../tmp/shared"] {
        let repo = create_cached_repo(&format!("echo 1 > {file}"), &format!("cat {file}"));
        assert_hit_after(&repo, &format!("echo x > src/b.txt; touch src/new {file}"));
        let reason = format!("{} changed", file.trim_start_matches("../"));
        assert_miss_after(&repo, &format!("echo 2 > {file}"), &reason);
    }
}

#[test]
fn a_file_that_is_only_inspected_is_keyed_on_its_content_and_execute_bit() {
    let repo = create_cached_repo("", "test -f src/a.txt");
    assert_miss_after(&repo, "echo ONE > src/a.txt", "file src/a.txt changed");
    assert_miss_after(&repo, "chmod +x src/a.txt", "src/a.txt");
    assert_hit_after(&repo, "chmod o-r src/a.txt");
}

#[test]
fn a_read_by_setup_cleanup_or_a_background_descendant_is_keyed() {
    for fields in [
        r#"setup: "cat src/a.txt", run: "true""#,
        r#"cleanup: "cat src/a.txt", run: "true""#,
        r#"script: "(cd src; sh -c 'cat a.txt') & wait""#,
    ] {
        let repo = create_repo(&format!("cache: true, {fields}"));
        populate_cache(&repo);
        assert_miss(repo.write_file("src/a.txt", "x"), "file src/a.txt changed");
    }
}

#[test]
fn a_path_that_does_not_exist_is_keyed_on_its_absence() {
    for file in ["src/new", "ignored/deep/new", "../outside"] {
        let repo = create_cached_repo("", &format!("test ! -e {file}"));
        assert_hit(repo.write_file("src/unrelated", ""));
        assert_failure(repo.write_file(file, ""));
    }
}

#[test]
fn a_listing_is_keyed_on_its_names_and_their_types_and_not_on_the_subtree() {
    let repo = create_cached_repo("mkdir src/sub", "echo src/*");
    assert_hit_after(&repo, "echo x > src/a.txt; touch src/sub/new");
    assert_miss_after(&repo, "touch src/ignored.log", "src/ignored.log was added");
    assert_miss_after(&repo, "rm src/b.txt", "src/b.txt was removed");
    assert_miss_after(&repo, "rm src/a.txt; mkdir src/a.txt", "src/a.txt");
}

#[test]
fn each_symlink_on_the_way_to_a_file_is_keyed_on_its_target() {
    let setup_script = "cp -r src copy; ln -s src inner; ln -s inner outer; ln -s outer/a.txt link";
    let repo = create_cached_repo(setup_script, "cat link");
    assert_miss_after(&repo, "ln -sfn copy inner", "file inner changed");
    assert_miss_after(&repo, "ln -sfn src outer", "file outer changed");
    assert_miss_after(&repo, "ln -sfn copy/a.txt link", "file link changed");
    assert_miss_after(&repo, "echo x > copy/a.txt", "file copy/a.txt changed");
}

#[test]
fn an_ignored_file_that_is_read_and_written_is_keyed_on_its_final_content() {
    let repo = create_cached_repo("echo 1 > ignored", "cat ignored; echo 2 > ignored");
    assert_miss_after(&repo, "echo 3 > ignored", "file ignored changed");
}

#[test]
fn no_pass_is_stored_for_a_gate_that_modifies_or_removes_a_source_that_it_read() {
    for command in ["echo x > src/a.txt", "rm src/a.txt", "mv src moved"] {
        let repo = create_repo(&format!(r#"cache: true, script: "grep one src/a.txt; {command}""#));
        repo.run_with_report("gate g").assert_verdicts("g=passed").assert_contains("not cached");
        repo.run_cli("why g").assert_contains("its latest pass was not stored");
        assert_failure(&repo);
    }
}

#[test]
fn files_that_are_only_written_or_created_before_being_read_are_not_keyed() {
    let repo =
        create_cached_repo("", "echo 1 > ignored.log; echo 1 > ignored.new; cat ignored.new");
    assert_hit_after(&repo, "echo 2 | tee ignored.log ignored.new");
    assert_hit_after(&repo, "rm ignored.log ignored.new");
}

#[test]
fn kernel_files_and_the_gates_own_temporary_files_are_not_keyed() {
    let script = r#"cat /proc/uptime; ls /sys; head -c 1 /dev/urandom > "$GATEWORK_TMP/x"
        cat "$GATEWORK_TMP/x" "$(mktemp)" > /dev/null"#;
    let listing = create_cached_repo("", script).run_cli("why g --inputs").stdout;
    let paths: Vec<_> = listing.lines().filter_map(|line| line.split_whitespace().nth(1)).collect();
    assert!(paths.iter().any(|path| path.ends_with("/mktemp")), "{listing}");
    let is_volatile = |path: &&str| {
        ["/proc/", "/sys/", "/dev/"].iter().any(|prefix| path.starts_with(prefix))
            || path.contains("/tmp/tmp.")
            || path.ends_with("/x")
    };
    assert!(!paths.iter().any(is_volatile), "{listing}");
}

#[test]
fn why_lists_each_input_with_what_is_keyed_of_it() {
    let script = "cat link; echo src/*; test ! -e missing";
    let repo = create_repo(&format!(r#"script: "{script}", inputs: [".gitignore"]"#));
    run_shell(&repo, "ln -s src/a.txt link");
    populate_cache(&repo);
    let expected_lines = [
        "selected  .gitignore",
        "read      src/a.txt",
        "listed    src",
        "link      link",
        "absent    missing",
    ];
    for summary in ["g is cached", "g would run"] {
        let result = repo.run_cli("why g --inputs").assert_contains(summary);
        let result = result.assert_not_contains("src/b.txt");
        for line in expected_lines {
            assert!(result.stdout.contains(&format!("  {line}\n")), "{line}:\n{}", result.stdout);
        }
        repo.write_file("src/a.txt", "x");
    }
}

#[test]
fn switching_between_branches_on_which_the_gate_reads_other_files_is_a_hit() {
    let repo = create_cached_repo("", "cat src/*");
    run_shell(&repo, "git switch -qc other; git mv src/a.txt src/c.txt; git commit -qm x");
    populate_cache(&repo);
    assert_hit_after(&repo, "git switch -q main");
    assert_hit_after(&repo, "git switch -q other");
}
