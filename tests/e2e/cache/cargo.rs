//! `package:NAME` inputs, cargo's components of the cache key, and stale builds that cargo
//! considers fresh. These tests use the real cargo. A gate has `trace: false` where a trace would mask
//! a defect in the declared inputs.

use super::{
    TRACE_VALUES, assert_failure, assert_hit, assert_miss, populate_cache, run_shell,
    write_package, write_preserving_mtime,
};
use crate::support::Repo;

/// Creates a workspace whose gate `g` has `fields`. `app` depends on `base`, and its test passes if
/// `base::N` is 1. `other` is independent of both.
pub(super) fn create_workspace(fields: &str) -> Repo {
    let repo = Repo::with_gates(&format!(r#""g": ({fields})"#));
    repo.write_file(
        "Cargo.toml",
        "[workspace]\nresolver = \"2\"\nmembers = [\"app\", \"base\", \"other\"]\n",
    );
    write_package(&repo, "app", "app", "[dependencies]\nbase = { path = \"../base\" }\n");
    write_package(&repo, "base", "base", "");
    write_package(&repo, "other", "other", "");
    repo.write_file("app/src/lib.rs", "#[test] fn one() { assert_eq!(base::N, 1) }");
    repo.write_file("base/src/lib.rs", PASSING_SOURCE).write_file(".gitignore", "target\n");
    run_shell(&repo, "cargo generate-lockfile -q --offline");
    repo.commit_all();
    repo
}

const PASSING_SOURCE: &str = "pub const N: u8 = 1;\n";
pub(super) const FAILING_SOURCE: &str = "pub const N: u8 = 2;\n";
const TEST_FIELDS: &str = r#"run: "cargo test -p app", inputs: ["package:app"]"#;
const CHECK_FIELDS: &str = r#"run: "cargo check -p app", trace: false, inputs: ["package:app"]"#;
const NO_BUILD_FIELDS: &str = r#"run: "cargo --version", trace: false, inputs: ["package:app"]"#;

#[test]
fn a_package_input_covers_its_path_dependencies_and_the_lock_file_but_no_other_package() {
    let repo = create_workspace(CHECK_FIELDS);
    populate_cache(&repo);
    assert_hit(repo.write_file("other/src/lib.rs", "// x").write_file("README.md", ""));
    // No module declares this file, so dep-info does not name it.
    assert_miss(repo.write_file("base/src/unused.rs", ""), "file base/src/unused.rs was added");
    assert_miss(
        repo.write_file("Cargo.lock", repo.read_file("Cargo.lock") + "\n"),
        "file Cargo.lock changed",
    );
}

#[test]
fn a_package_input_covers_path_overrides_and_patches() {
    for config in ["paths = ['../fork']", "patch.crates-io.fork.path = '../fork'"] {
        let repo = create_workspace(NO_BUILD_FIELDS);
        write_package(&repo, "../fork", "fork", "");
        populate_cache(repo.write_file(".cargo/config.toml", config));
        assert_miss(
            repo.write_file("../fork/src/lib.rs", FAILING_SOURCE),
            "file ../fork/src/lib.rs changed",
        );
    }
}

#[test]
fn editing_another_members_binary_that_a_test_launches_is_a_miss() {
    for trace in TRACE_VALUES {
        let repo = create_workspace(&format!("{TEST_FIELDS}, trace: {trace}"));
        let test = r#"#[test] fn it() {
            assert!(std::process::Command::new("sh").arg("smoke.sh").status().unwrap().success())
        }"#;
        repo.write_file("other/src/main.rs", "fn main() {}")
            .write_file("app/smoke.sh", "cargo run -q -p other");
        populate_cache(repo.write_file("app/src/lib.rs", test));
        assert_failure(repo.write_file("other/src/main.rs", "fn main() { panic!() }"));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn editing_another_members_binary_that_no_traced_test_launches_is_a_hit() {
    let repo = create_workspace(TEST_FIELDS);
    // Cargo stats every member's `main.rs` to discover its targets, so the edit is in a module.
    repo.write_file("other/src/main.rs", "mod module; fn main() {}");
    populate_cache(repo.write_file("other/src/module.rs", ""));
    assert_hit(repo.write_file("other/src/module.rs", "// x"));
}

#[test]
fn an_unknown_package_is_an_error_with_a_suggestion() {
    let repo = create_workspace(r#"run: "true", inputs: ["package:bsae"]"#);
    repo.run_with_report("gate g")
        .assert_verdicts("g=error")
        .assert_reason("g", "no package `bsae`")
        .assert_reason("g", "`base`");
}

#[test]
fn editing_a_file_outside_the_package_that_include_str_reads_is_a_miss() {
    let repo = create_workspace(CHECK_FIELDS);
    repo.write_file("base/src/lib.rs", r#"pub const T: &str = include_str!("../../my data.txt");"#);
    populate_cache(repo.write_file("my data.txt", "1"));
    assert_miss(repo.write_file("my data.txt", "2"), "file my data.txt changed");
    // The discovered inputs come from the cache entry, not from the build directory.
    run_shell(&repo, "rm -r target/debug");
    assert_hit(&repo);
    assert_miss(repo.write_file("my data.txt", "3"), "file my data.txt changed");
}

#[test]
fn no_pass_is_stored_if_an_included_file_is_edited_or_removed_after_the_build() {
    for edit_script in ["rm data", "echo 'not rust' > data"] {
        let repo = create_workspace(&format!(
            r#"script: "cargo check -p base; {edit_script}", trace: false, inputs: ["package:base"]"#
        ));
        repo.write_file("data", "1")
            .write_file("base/src/lib.rs", r#"pub const N: u8 = include!("../../data");"#);
        repo.run_with_report("gate g")
            .assert_verdicts("g=passed")
            .assert_contains("data changed while the gate was running");
        repo.run_with_report("gate g").assert_verdicts("g=failed");
    }
}

#[test]
fn adding_a_file_outside_the_package_that_a_build_script_watches_is_a_miss() {
    let repo = create_workspace(CHECK_FIELDS);
    repo.write_file(
        "base/build.rs",
        r#"fn main() { println!("cargo:rerun-if-changed=../schemas") }"#,
    );
    populate_cache(repo.write_file("schemas/a", "1"));
    assert_miss(repo.write_file("schemas/b", "1"), "file schemas/b was added");
}

#[test]
fn changing_a_cargo_config_above_the_root_is_a_miss() {
    let repo = create_workspace(NO_BUILD_FIELDS);
    populate_cache(&repo);
    assert_miss(
        repo.write_file("../.cargo/config.toml", "[build]\njobs = 1\n"),
        ".cargo/config.toml) ",
    );
    assert_miss(repo.write_file("../.cargo/config.toml", "[build]\njobs = 2\n"), "config.toml");
}

#[test]
fn a_new_compiler_version_behind_the_same_executable_is_a_miss() {
    let repo = create_workspace(NO_BUILD_FIELDS);
    repo.write_script("../bin/rustc", "cat \"$HOME/version\"")
        .write_file("../home/version", "rustc 1.90.0");
    populate_cache(&repo);
    assert_miss(repo.write_file("../home/version", "rustc 1.91.0"), "the version of rustc changed");
}

/// Asserts that `g` passes, and then fails after `swap_script` has replaced the source with a
/// broken file whose modification time precedes the build.
fn assert_fails_after_swap(fields: &str, swap_script: &str) {
    let repo = create_workspace(fields);
    repo.write_file("../older/lib.rs", FAILING_SOURCE)
        .write_script("../bin/wrapper", "cargo test -p app");
    repo.run_with_report("gate g").assert_verdicts("g=passed");
    run_shell(&repo, swap_script);
    repo.run_with_report("gate g").assert_verdicts("g=failed").assert_contains("left: 2");
}

#[test]
fn an_edit_with_a_restored_mtime_does_not_pass_on_a_stale_binary() {
    let repo = create_workspace(TEST_FIELDS);
    populate_cache(&repo);
    write_preserving_mtime(&repo, "base/src/lib.rs", FAILING_SOURCE);
    let read_mtime = || repo.get_path("base/src/lib.rs").metadata().unwrap().modified().unwrap();
    let before = read_mtime();
    // Plain cargo reuses the stale binary. That run must not make gatework skip the rebuild.
    run_shell(&repo, "cargo test -p app");
    repo.run_with_report("gate g").assert_verdicts("g=failed").assert_contains("left: 2");
    assert_eq!(read_mtime(), before);
}

#[test]
fn a_source_replaced_by_an_older_file_is_rebuilt_even_in_a_gate_without_inputs() {
    assert_fails_after_swap(r#"run: "cargo test -p app""#, "mv ../older/lib.rs base/src/lib.rs");
}

#[test]
fn a_swapped_directory_does_not_pass_on_a_stale_binary() {
    for trace in TRACE_VALUES {
        let fields = format!("{TEST_FIELDS}, trace: {trace}");
        assert_fails_after_swap(&fields, "mv base/src ../newer; mv ../older base/src");
    }
}

#[test]
fn a_source_replaced_by_an_older_file_is_rebuilt_when_a_wrapper_invokes_cargo() {
    for trace in TRACE_VALUES {
        let fields = format!(r#"run: "wrapper", trace: {trace}, inputs: ["**/*.rs"]"#);
        assert_fails_after_swap(&fields, "mv ../older/lib.rs base/src/lib.rs");
    }
}

#[test]
fn setup_neither_builds_stale_binaries_nor_causes_them() {
    let swap_script = "mv ../older/lib.rs base/src/lib.rs";
    assert_fails_after_swap(
        r#"setup: "cargo test -p app > ../result 2>&1 || true", script: "cat ../result; grep -q 'result: ok' ../result""#,
        swap_script,
    );
    assert_fails_after_swap(
        &format!(r#"setup: "if [ -e ../go ]; then {swap_script}; fi", run: "cargo test -p app""#),
        "touch ../go",
    );
}

#[test]
fn an_ordinary_edit_rebuilds_only_what_cargo_would() {
    let repo = create_workspace(r#"run: "cargo check --workspace", inputs: ["package:*"]"#);
    populate_cache(&repo);
    // An editor saves by rename, and creates swap files in other directories.
    run_shell(
        &repo,
        "echo '// x' > app/src/new; mv app/src/new app/src/lib.rs; touch base/src/.swp; rm base/src/.swp",
    );
    repo.run_with_report("gate g -v")
        .assert_contains("Checking app")
        .assert_not_contains("Checking base")
        .assert_not_contains("Checking other");
    repo.run_with_report("gate g -v --no-cache")
        .assert_contains("Finished")
        .assert_not_contains("Checking");
}

#[test]
fn a_checkout_does_not_pass_on_the_binaries_of_another_that_shares_its_build_directory() {
    let mut repo = create_workspace(TEST_FIELDS);
    let shared_target = repo.get_sibling_path("shared-target");
    repo.set_env("CARGO_TARGET_DIR", shared_target).run_git(&["clone", "-q", ".", "../clone"]);
    repo.write_file("../clone/base/src/lib.rs", FAILING_SOURCE);
    repo.run_with_report("gate g").assert_verdicts("g=passed");
    repo.run_with_report("gate g -v --no-cache")
        .assert_verdicts("g=passed")
        .assert_not_contains("Compiling");
    repo.root = repo.get_sibling_path("clone");
    repo.run_with_report("gate g").assert_verdicts("g=failed").assert_contains("left: 2");
}
