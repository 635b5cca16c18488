//! `only_package` and `PackagesExcept`, with the real cargo.

use crate::support::Repo;

const GATE: &str = r#""test": (
    matrix: { "PKG": PackagesExcept(["bare"]) },
    run: "cargo test --workspace",
    only_package: "${PKG}",
)"#;

/// Returns Rust statements that append `name` to the file `ran`, followed by the name of any
/// variable that leaks the path of gatework's shims.
fn format_recording_code(name: &str) -> String {
    format!(
        r#"let traces = std::env::vars().filter(|(_, value)| value.contains("gatework-package"));
        let mut file = std::fs::OpenOptions::new().create(true).append(true).open("../ran").unwrap();
        let line = format!("{name}{{}}\n", traces.map(|(name, _)| name).collect::<String>());
        std::io::Write::write_all(&mut file, line.as_bytes()).unwrap();"#
    )
}

fn format_test(name: &str) -> String {
    format!("#[test] fn it() {{ {} }}\n", format_recording_code(name))
}

/// `full` has one test of every kind, `other` has two kinds, and `bare` has none.
fn create_workspace(gates: &str) -> Repo {
    let repo = Repo::with_gates(gates);
    repo.write_file(
        "Cargo.toml",
        "[workspace]\nresolver = '2'\nmembers = ['full', 'other', 'bare']",
    );
    let extra_targets =
        "[[example]]\nname = 'shown'\ntest = true\n[[test]]\nname = 'own'\nharness = false";
    for (name, edition, rest) in
        [("full", 2024, extra_targets), ("other", 2021, ""), ("bare", 2021, "")]
    {
        let manifest = format!("[package]\nname = '{name}'\nedition = '{edition}'\n{rest}");
        repo.write_file(format!("{name}/Cargo.toml"), manifest);
        let doctest =
            format!("/*!\n```\n{}\n```\n*/\n", format_recording_code(&format!("{name}-doc")));
        repo.write_file(
            format!("{name}/src/lib.rs"),
            doctest + &format_test(&format!("{name}-lib")),
        );
    }
    repo.write_file("ran", "")
        .write_file("bare/src/lib.rs", "")
        .write_file("full/src/main.rs", format_test("full-bin") + "fn main() {}")
        .write_file("full/examples/shown.rs", format_test("full-example") + "fn main() {}")
        .write_file("full/tests/outer.rs", format_test("full-integration"))
        .write_file(
            "full/tests/own.rs",
            format!("fn main() {{ {} }}", format_recording_code("full-own")),
        );
    repo
}

/// Returns the sorted names of the tests that ran since the last call.
fn drain_executed_tests(repo: &Repo) -> String {
    let text = repo.drain_file("ran");
    let mut lines: Vec<&str> = text.lines().collect();
    lines.sort_unstable();
    lines.join(" ")
}

#[test]
fn each_cell_runs_all_of_its_package_and_nothing_else_from_one_build() {
    let repo = create_workspace(GATE);
    let run = repo.run_with_report("gate test[full]").assert_exit_code(0);
    assert_eq!(run.get_gate("test[full]")["executed"], 5);
    assert_eq!(
        drain_executed_tests(&repo),
        "full-bin full-doc full-example full-integration full-lib full-own"
    );
    repo.run_with_report("gate test[other] -v")
        .assert_exit_code(0)
        .assert_not_contains("Compiling");
    assert_eq!(drain_executed_tests(&repo), "other-doc other-lib");

    repo.write_file("other/src/lib.rs", "//! ```\n//! panic!()\n//! ```");
    repo.run_with_report("gate test")
        .assert_exit_code(1)
        .assert_verdicts("test[full]=passed test[other]=failed");
}

#[test]
fn the_configured_runner_rustdoc_and_target_are_used_even_if_tmpdir_has_a_space() {
    let mut repo = create_workspace(GATE);
    repo.write_file("Cargo.toml", "[workspace]\nresolver = '2'\nmembers = ['other', 'bare']")
        .write_script("../bin/runner", r#"echo "runner-$1" >> "$RAN"; shift; exec "$@""#)
        .write_script("../bin/documenter", r#"echo rustdoc >> "$RAN"; exec rustdoc "$@""#)
        .write_file(
            ".cargo/config.toml",
            "build = { target = 'host-tuple', rustdoc = 'documenter' }\n\
             target.'cfg(unix)'.runner = ['runner', 'a b']",
        );
    let (file, tmp) = (repo.get_path("ran"), repo.get_sibling_path("tmp/with space"));
    std::fs::create_dir(&tmp).unwrap();
    repo.set_env("RAN", file).set_env("TMPDIR", tmp);
    repo.run_with_report("gate test").assert_exit_code(0).assert_verdicts("test[other]=passed");
    assert_eq!(drain_executed_tests(&repo), "other-doc other-lib runner-a b runner-a b rustdoc");
}

#[test]
fn a_gate_that_would_run_none_of_its_package_does_not_pass() {
    let repo = create_workspace(
        r#""empty": (run: "cargo test --workspace --lib", only_package: "bare"),
        "typo": (run: "cargo test --workspace --lib", only_package: "ful"),
        "excluded": (run: "cargo test --workspace --lib --exclude 'f*l'", only_package: "full"),
        "unselected": (run: "cargo test --lib -p other", only_package: "full"),
        "no-cargo": (run: "true", only_package: "full"),
        "stale": (matrix: { "PKG": PackagesExcept(["gone"]) }, run: "true")"#,
    );
    repo.run_with_report("gate empty typo excluded unselected no-cargo stale")
        .assert_exit_code(1)
        .assert_verdicts(
            "empty=failed typo=error excluded=error unselected=error no-cargo=error stale=error",
        )
        .assert_reason("typo", "`full`")
        .assert_reason("stale", "no package `gone`");
    assert_eq!(drain_executed_tests(&repo), "");
    let scripted = Repo::with_gates(r#""a": (script: "cargo test", only_package: "x")"#);
    scripted
        .run_cli("validate")
        .assert_exit_code(2)
        .assert_contains("cannot be combined with `script`");
}
