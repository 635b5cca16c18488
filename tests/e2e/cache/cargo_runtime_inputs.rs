//! Files that cargo's tools and tests read although no dep-info names them. Each test stores a pass,
//! breaks such a file, and expects a failure.

use super::cargo::create_workspace;
use super::{TRACE_VALUES, assert_failure, populate_cache, run_shell};
use crate::support::Repo;

/// Returns the fields for each kind of key that covers the files which git does not ignore.
fn list_key_fields() -> impl Iterator<Item = String> {
    TRACE_VALUES.iter().flat_map(|trace| {
        ["cache: true", r#"inputs: ["package:app"]"#].map(|key| format!("{key}, trace: {trace}"))
    })
}

/// Asserts for each of `key_fields` that `cargo test -p app` is cached after `prepare_repo`, and then
/// fails when `file` gets `content`.
fn assert_test_fails_after_edit(
    key_fields: impl IntoIterator<Item = String>,
    prepare_repo: impl Fn(&Repo) -> &Repo,
    (file, content): (&str, &str),
) {
    for fields in key_fields {
        let repo = create_workspace(&format!(r#"run: "cargo test -p app", {fields}"#));
        populate_cache(prepare_repo(&repo));
        assert_failure(repo.write_file(file, content));
    }
}

/// Makes the test of `app` pass only while `file` has the content `good`.
fn write_fixture_test<'a>(repo: &'a Repo, file: &str) -> &'a Repo {
    let test = format!(
        r#"#[test] fn it() {{ assert_eq!(std::fs::read_to_string("../{file}").unwrap(), "good") }}"#
    );
    repo.write_file("app/src/lib.rs", test).write_file(file, "good")
}

#[test]
fn editing_a_fixture_outside_every_package_is_a_miss_even_if_it_is_rust_source() {
    for file in ["fixtures/case.txt", "fixtures/case.rs"] {
        assert_test_fails_after_edit(
            list_key_fields(),
            |repo| write_fixture_test(repo, file),
            (file, "bad"),
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn editing_an_ignored_file_that_a_test_reads_is_a_miss() {
    assert_test_fails_after_edit(
        ["cache: true".to_owned()],
        |repo| write_fixture_test(repo.write_file(".gitignore", "target\n.env\n"), ".env"),
        (".env", "bad"),
    );
}

#[test]
fn editing_a_readme_that_only_doctests_include_is_a_miss() {
    let source = r#"#[cfg(doctest)] #[doc = include_str!("../../README.md")] struct Readme;"#;
    assert_test_fails_after_edit(
        list_key_fields(),
        |repo| {
            let manifest = repo.read_file("app/Cargo.toml").replace("doctest = false", "");
            repo.write_file("app/Cargo.toml", manifest)
                .write_file("app/src/lib.rs", source)
                .write_file("README.md", "```\nassert!(true);\n```\n")
        },
        ("README.md", "```\nassert!(false);\n```\n"),
    );
}

#[test]
fn editing_the_runner_that_cargos_configuration_names_is_a_miss() {
    assert_test_fails_after_edit(
        list_key_fields(),
        |repo| {
            repo.write_file(".cargo/config.toml", "target.'cfg(unix)'.runner = 'tools/runner'")
                .write_script("tools/runner", r#"exec "$@""#)
        },
        ("tools/runner", "#!/bin/sh\nexit 1\n"),
    );
}

#[test]
fn changing_the_edition_is_a_miss_for_the_formatter() {
    let traced_inputs = cfg!(target_os = "linux").then_some(r#"inputs: ["**/*.rs"]"#);
    for fields in ["cache: true", "cache: true, trace: false"].into_iter().chain(traced_inputs) {
        let repo = create_workspace(&format!(r#"run: "cargo fmt --check -p other", {fields}"#));
        // The 2024 style sorts uppercase names first.
        populate_cache(repo.write_file("other/src/lib.rs", "pub use std::fmt::{format, Debug};\n"));
        let manifest = repo.read_file("other/Cargo.toml").replace("2021", "2024");
        assert_failure(repo.write_file("other/Cargo.toml", manifest));
    }
}

#[test]
fn editing_a_member_that_git_ignores_is_a_miss_for_the_formatter() {
    for trace in TRACE_VALUES {
        let repo = create_workspace(&format!(
            r#"run: "cargo fmt --check -p base", cache: true, trace: {trace}"#
        ));
        run_shell(&repo, "git rm -rq --cached base; echo /base >> .gitignore; git init -q base");
        populate_cache(&repo);
        assert_failure(repo.write_file("base/src/lib.rs", "pub  const N: u8 = 1;\n"));
    }
}
