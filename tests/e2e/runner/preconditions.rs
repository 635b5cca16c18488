//! Checks that are made before a gate runs.

use crate::support::Repo;

#[test]
fn version_and_probe_predicates_find_a_tool_in_cargo_home() {
    let mut repo = Repo::with_gates(
        r#""a": (requires: [Version("cargo-stub", ">=2"), Probe("cargo-stub")], run: "true")"#,
    );
    let cargo_home = repo.get_sibling_path("cargo");
    repo.set_env("CARGO_HOME", cargo_home)
        .write_script("../cargo/bin/cargo-stub", "echo cargo-stub 2.1.0");
    repo.run_with_report("gate a").assert_exit_code(0);
}

#[test]
fn plan_predicts_the_error_of_a_required_cell_that_is_skipped() {
    let repo =
        Repo::with_gates(r#""a": (matrix: { "N": Each(["1"]) }, when: File("${N}"), run: "true")"#);
    repo.run_cli("plan a --require a[1]").assert_contains("required, but skipped");
}
