//! The hook's verdict is never greener than a run in a fresh clone, which has no ignored file except
//! those of `carry`.

use super::{TRACE_VALUES, add_remote_and_hook, run_git_push, run_shell, write_package};
use crate::support::Repo;

/// The fields of an uncached gate, and of a cached one with and without a trace.
const KEY_FIELDS: [&str; 3] = ["cache: false", "cache: true", "cache: true, trace: false"];

/// Creates a repository whose `pre-push` suite is the gate `g`, and whose only ignored file is
/// `ignored.env`. `top_level_fields` is empty or ends with a comma.
fn create_push_repo(top_level_fields: &str, gates: &str) -> Repo {
    let repo = Repo::new(&format!(
        r#"({top_level_fields} suites: {{ "pre-push": ["g"] }}, gates: {{ {gates} }})"#
    ));
    repo.write_file(".gitignore", "ignored*\ntarget\n").write_file("ignored.env", "");
    add_remote_and_hook(repo)
}

/// Asserts that the push is rejected by a run in the scratch checkout, because of `file`.
#[track_caller]
fn assert_rejected(repo: &Repo, file: &str) {
    run_git_push(repo, "main")
        .assert_exit_code(1)
        .assert_contains(&format!("{file}, which is not in the commit"))
        .assert_contains("scratch checkout")
        .assert_contains("1 failed");
}

#[track_caller]
fn assert_accepted_in_place(repo: &Repo) {
    run_git_push(repo, "main")
        .assert_exit_code(0)
        .assert_contains("in place")
        .assert_not_contains("scratch checkout");
}

#[test]
fn a_gate_that_reads_an_ignored_file_passes_neither_in_place_nor_through_the_cache() {
    for fields in KEY_FIELDS {
        for has_earlier_pass in [false, true] {
            let repo = create_push_repo("", &format!(r#""g": (run: "cat ignored.env", {fields})"#));
            if has_earlier_pass {
                repo.run_cli("pre-push").assert_exit_code(0);
            }
            assert_rejected(&repo, "ignored.env");
        }
    }
}

#[test]
fn a_pass_that_read_an_ignored_file_is_not_reused_after_the_removal_of_that_file() {
    for fields in KEY_FIELDS {
        let repo = create_push_repo("", &format!(r#""g": (run: "cat ignored.env", {fields})"#));
        repo.run_cli("pre-push").assert_exit_code(0);
        run_shell(&repo, "rm ignored.env");
        run_git_push(&repo, "main").assert_exit_code(1).assert_contains("1 failed");
    }
}

#[test]
fn a_gate_that_reads_and_removes_an_ignored_file_is_checked_without_it() {
    for fields in KEY_FIELDS {
        let gate = format!(r#""g": (script: "cat ignored.env; rm ignored.env", {fields})"#);
        assert_rejected(&create_push_repo("", &gate), "ignored.env");
    }
}

#[test]
fn a_commit_that_lacks_an_ignored_module_is_rejected() {
    for fields in KEY_FIELDS {
        let repo = create_push_repo("", &format!(r#""g": (run: "cargo check", {fields})"#));
        write_package(&repo, ".", "app", "");
        repo.write_file("src/lib.rs", "mod ignored;").write_file("src/ignored.rs", "");
        run_shell(&repo, "rm ignored.env; cargo generate-lockfile -q --offline");
        repo.commit_all().run_cli("pre-push").assert_exit_code(0);
        assert_rejected(&repo, "src/ignored.rs");
    }
}

#[test]
fn an_ignored_name_in_a_listing_and_an_empty_directory_are_not_in_the_commit() {
    for fields in KEY_FIELDS {
        let gate = format!(r#""g": (script: "echo * | grep ignored", {fields})"#);
        assert_rejected(&create_push_repo("", &gate), "ignored.env");
        let repo = create_push_repo("", &format!(r#""g": (run: "test -d empty", {fields})"#));
        run_shell(&repo, "rm ignored.env; mkdir empty");
        assert_rejected(&repo, "empty");
    }
}

#[test]
fn a_predicate_does_not_see_an_ignored_file() {
    let gate = r#""g": (run: "false", when: Not(File("ignored.env")), cache: true)"#;
    assert_rejected(&create_push_repo("", gate), "ignored.env");
}

#[test]
#[cfg(target_os = "linux")]
fn an_ignored_file_that_no_traced_gate_reads_does_not_prevent_a_check_in_place() {
    assert_accepted_in_place(&create_push_repo("", r#""g": (run: "cat gates.ron", cache: true)"#));
}

#[test]
fn a_carried_file_may_be_read_in_place() {
    for fields in KEY_FIELDS {
        let gate = format!(r#""g": (run: "cat ignored.env ignored/deep/data", {fields})"#);
        let repo = create_push_repo(r#"carry: ["ignored.env", "ignored/deep"],"#, &gate);
        assert_accepted_in_place(repo.write_file("ignored/deep/data", ""));
    }
}

/// Creates a repository whose only ignored file, `ignored/made`, was written by the gate `make`.
fn create_output_repo(make_fields: &str, g_fields: &str) -> Repo {
    let repo = create_push_repo(
        "",
        &format!(
            r#""make": (script: "mkdir -p ignored; echo > ignored/made", {make_fields}),
               "g": (run: "cat ignored/made", {g_fields})"#
        ),
    );
    run_shell(&repo, "rm ignored.env");
    repo.run_cli("gate make").assert_exit_code(0);
    repo.run_cli("gate g").assert_exit_code(0);
    repo
}

#[test]
fn an_output_of_a_needed_gate_may_be_read_in_place() {
    let needs = r#"needs: ["make"]"#;
    for fields in KEY_FIELDS {
        let make_fields = format!(r#"outputs: ["ignored/made"], {fields}"#);
        assert_accepted_in_place(&create_output_repo(&make_fields, &format!("{needs}, {fields}")));
    }
    if TRACE_VALUES.contains(&true) {
        let g_fields = format!("{needs}, cache: true");
        assert_accepted_in_place(&create_output_repo("cache: true", &g_fields));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn an_ignored_file_that_a_needed_gate_only_updates_is_not_in_the_commit() {
    for update in
        ["echo >> ignored.env", "read -r line < ignored.env || true; echo $line > ignored.env"]
    {
        let repo = create_push_repo(
            "",
            &format!(
                r#""make": (script: "{update}", cache: true),
                   "g": (needs: ["make"], run: "grep -q KEY ignored.env", cache: true)"#
            ),
        );
        repo.write_file("ignored.env", "KEY=x\n");
        assert_rejected(&repo, "ignored.env");
    }
}

#[test]
fn an_output_of_a_gate_that_the_hook_does_not_run_is_not_in_the_commit() {
    for fields in KEY_FIELDS {
        let repo = create_output_repo(r#"outputs: ["ignored/made"]"#, fields);
        run_git_push(&repo, "main").assert_exit_code(1).assert_contains("No such file");
    }
}

#[test]
fn an_ignored_file_above_a_root_that_is_a_subdirectory_is_not_in_the_commit() {
    for fields in KEY_FIELDS {
        let mut repo =
            create_push_repo("", &format!(r#""g": (run: "cat ../ignored.env", {fields})"#));
        run_shell(&repo, "mkdir sub; git mv gates.ron sub; git commit -qm x");
        repo.root.push("sub");
        repo.run_cli("hook install").assert_exit_code(0);
        repo.run_cli("pre-push").assert_exit_code(0);
        assert_rejected(&repo, "ignored.env");
    }
}

#[test]
fn an_ignored_file_in_a_submodule_is_not_in_the_commit() {
    for fields in KEY_FIELDS {
        let repo = create_push_repo("", &format!(r#""g": (run: "cat lib/local", {fields})"#));
        run_shell(
            &repo,
            "rm ignored.env; git init -q ../lib; echo local > ../lib/.gitignore
             git -C ../lib add .; git -C ../lib commit -qm x
             git -c protocol.file.allow=always submodule add -q ../lib lib; touch lib/local",
        );
        repo.commit_all().run_cli("pre-push").assert_exit_code(0);
        assert_rejected(&repo, "lib/local");
    }
}
