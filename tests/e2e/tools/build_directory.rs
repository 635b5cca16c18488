//! Scheduling of gates that share cargo's build directory: which run concurrently, and which wait.

use std::fs::{self, File};

use super::{MANIFEST, create_package};
use crate::support::Repo;

/// A test that creates the file `$STARTED`, blocks until `go` exists, and then asserts that the
/// package's binary prints `$EXPECTED`.
const BLOCKING_TEST: &str = r#"
#[test] fn blocking() {
    std::fs::write(std::env::var("STARTED").unwrap(), "yes\n").unwrap();
    while !std::path::Path::new("go").exists() { std::thread::sleep(std::time::Duration::from_millis(5)) }
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_demo")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), std::env::var("EXPECTED").unwrap());
}"#;

fn create_binary_package(gates: &str) -> Repo {
    let repo = create_package(gates, "");
    repo.write_file("Cargo.toml", format!("{MANIFEST}[features]\nother = []\n"))
        .write_file("tests/blocking.rs", BLOCKING_TEST);
    repo.write_file("src/main.rs", r#"fn main() { print!("{}", option_env!("BUILD_VAR").unwrap_or(if cfg!(feature = "other") { "other" } else { "plain" })) }"#);
    repo
}

#[test]
fn tests_of_the_same_build_overlap_each_other_and_a_check() {
    let repo = create_binary_package(
        r#""a": (run: "cargo test --test blocking", env: {"STARTED": "a", "EXPECTED": "plain"}),
           "b": (script: "cargo test -q --test blocking", env: {"STARTED": "b", "EXPECTED": "plain"}),
           "started": (script: "until [ -e a ] && [ -e b ]; do sleep 0.01; done"),
           "check": (needs: ["started"], run: "cargo check --features other"),
           "go": (needs: ["check"], run: "touch go")"#,
    );
    repo.run_with_report("gate a b go -j 3").assert_exit_code(0);
}

/// Creates a package in which a gate with the fields `other` competes with a blocked test. The gate
/// `go` releases the test. It follows gates that are admitted after `other` could have been, and
/// that wait for cargo's lock.
fn create_contention_package(other: &str) -> Repo {
    create_binary_package(&format!(
        r#""test": (run: "cargo test --test blocking", env: {{"STARTED": "a", "EXPECTED": "plain"}}),
           "started": (script: "until [ -e a ]; do sleep 0.01; done"),
           "other": (needs: ["started"], {other}),
           "check": (needs: ["started"], run: "cargo check"),
           "again": (needs: ["check"], run: "cargo check --tests"),
           "go": (needs: ["again"], run: "touch go")"#
    ))
}

#[test]
fn a_build_that_would_replace_a_launched_program_waits_for_the_tests() {
    for other in [
        r#"run: "cargo build --features other""#,
        r#"run: "cargo test --test blocking --no-run", env: {"BUILD_VAR": "other"}"#,
        r#"script: "cd src; BUILD_VAR=other cargo build""#,
        r#"run: "scripts/build.sh""#,
    ] {
        let repo = create_contention_package(other);
        repo.write_script("scripts/build.sh", "cargo build -F other");
        repo.run_with_report("gate test other go -j 4").assert_exit_code(0);
        repo.run_command(&mut repo.build_command(repo.get_path("target/debug/demo")))
            .assert_contains("other");
    }
}

/// Makes the binary print `DEP_VAR`, which only a dependency outside the workspace reads.
fn add_env_reading_dependency(repo: &Repo, through_build_script: bool) {
    repo.write_file("Cargo.toml", format!("{MANIFEST}[dependencies]\ndep.path = '../dep'\n"))
        .write_file("src/main.rs", r#"fn main() { print!("{}", dep::WORD.unwrap_or("plain")) }"#)
        .write_file("../dep/Cargo.toml", MANIFEST.replace("demo", "dep"))
        .write_file(
            "../dep/src/lib.rs",
            r#"pub const WORD: Option<&str> = option_env!("DEP_VAR");"#,
        );
    if through_build_script {
        repo.write_file(
            "../dep/src/lib.rs",
            r#"pub const WORD: Option<&str> = option_env!("FROM_BUILD_SCRIPT");"#,
        );
        repo.write_file(
            "../dep/build.rs",
            r#"fn main() {
                println!("cargo::rerun-if-env-changed=DEP_VAR");
                std::env::var("DEP_VAR").iter().for_each(|word| println!("cargo::rustc-env=FROM_BUILD_SCRIPT={word}"));
            }"#,
        );
    }
}

#[test]
fn a_build_waits_for_the_tests_if_it_changes_a_variable_that_only_a_dependency_reads() {
    let build = r#"run: "cargo test --test blocking --no-run""#;
    for (env_field, through_build_script) in [
        (r#"env: {"DEP_VAR": "other"}"#, true),
        (r#"env: {"DEP_VAR": "other"}"#, false),
        (r#"setup: "echo DEP_VAR=other >> $GATEWORK_ENV""#, false),
    ] {
        let repo = create_contention_package(&format!("{build}, {env_field}"));
        add_env_reading_dependency(&repo, through_build_script);
        repo.run_with_report("gate test other go -j 4").assert_exit_code(0);
        repo.run_command(&mut repo.build_command(repo.get_path("target/debug/demo")))
            .assert_contains("other");
    }
}

/// Both gates are planned before any build has recorded the variable. Each test waits up to 3
/// seconds for the other gate to start, which must not happen.
#[test]
fn gates_in_a_first_build_do_not_run_each_others_binary() {
    let repo = create_binary_package(
        r#""a": (run: "cargo test --test blocking", env: {"EXPECTED": "plain"}),
           "b": (run: "cargo test --test blocking", env: {"EXPECTED": "other", "DEP_VAR": "other"})"#,
    );
    add_env_reading_dependency(&repo, false);
    repo.write_file(
        "tests/blocking.rs",
        r#"#[test] fn blocking() {
            let expected = std::env::var("EXPECTED").unwrap();
            std::fs::write(&expected, "").unwrap();
            let both = || ["plain", "other"].iter().all(|file| std::fs::exists(file).unwrap());
            (0..300).take_while(|_| !both()).for_each(|_| std::thread::sleep(std::time::Duration::from_millis(10)));
            let output = std::process::Command::new(env!("CARGO_BIN_EXE_demo")).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stdout), expected);
        }"#,
    );
    repo.run_with_report("gate a b -j 2").assert_exit_code(0);
}

#[test]
fn a_gate_that_waits_for_a_build_uses_no_job_slot() {
    let repo = create_package(
        r#""a": (run: "cargo build"), "b": (run: "cargo check"),
           "started": (script: "until [ -e building ]; do sleep 0.01; done"),
           "go": (needs: ["started"], run: "touch go")"#,
        "",
    );
    repo.write_file(
        "build.rs",
        r#"fn main() {
            std::fs::write("building", "").unwrap();
            while !std::path::Path::new("go").exists() { std::thread::sleep(std::time::Duration::from_millis(5)) }
        }"#,
    );
    repo.run_with_report("gate a b go -j 2").assert_exit_code(0);
}

/// The scheduler itself delays `direct`. It cannot detect that `hidden` invokes cargo, so that gate
/// blocks on cargo's file lock.
#[test]
fn waiting_for_an_external_build_lock_does_not_count_against_the_timeout() {
    let repo = create_package(
        r#""direct": (run: "cargo check", timeout: "8s"),
           "hidden": (script: "eval 'cargo check'", timeout: "8s"),
           "clock": (run: "sleep 600", timeout: "9s"),
           "late": (after_any: ["clock"], script: "echo > late")"#,
        "",
    );
    repo.run_command(repo.build_command("cargo").arg("check")).assert_exit_code(0);
    let build_lock = File::open(repo.get_path("target/debug/.cargo-lock")).unwrap();
    build_lock.lock().unwrap();
    let running = repo.spawn_with_report("gate direct hidden clock late -j 2 -v");
    repo.wait_for_line("late");
    build_lock.unlock().unwrap();
    let run = running.wait().assert_contains("waiting for file lock");
    run.assert_verdicts("direct=passed hidden=passed clock=timed-out late=passed");
}

/// The stub cargo exits only after `second` has run, so the executor must admit that gate while the
/// query is pending.
#[test]
fn a_pending_cargo_metadata_query_blocks_no_other_gate() {
    for query in [r#"run: "./build.sh""#, r#"run: "${TOOL} build", env: {"TOOL": "cargo"}"#] {
        let repo = create_package(
            &format!(
                r#""query": ({query}),
                   "first": (script: "until [ -e queried ]; do sleep 0.01; done"),
                   "second": (needs: ["first"], run: "touch released")"#
            ),
            "",
        );
        repo.write_script("build.sh", "cargo build").write_script(
            "../bin/cargo",
            "touch queried; until [ -e released ] || ((SECONDS > 60)); do sleep 0.01; done\n[ -e released ] || touch timed-out",
        );
        repo.run_with_report("gate query second -j 2").assert_exit_code(0);
        assert!(!repo.exists("timed-out"), "{query}");
    }
}

#[test]
fn the_packages_axis_lists_the_workspace_members() {
    let repo = Repo::with_gates(
        r#""test": (matrix: {"PKG": Packages}, run: "cargo test --lib -p ${PKG}")"#,
    );
    repo.write_file("Cargo.toml", "[workspace]\nmembers = [\"crates/*\"]\nresolver = \"3\"\n");
    for (name, library) in [("full", "#[test] fn one() {}"), ("empty", "")] {
        repo.write_file(format!("crates/{name}/Cargo.toml"), MANIFEST.replace("demo", name))
            .write_file(format!("crates/{name}/src/lib.rs"), library);
    }
    repo.run_with_report("gate test")
        .assert_exit_code(1)
        .assert_verdicts("test[empty]=failed test[full]=passed");
    fs::write(repo.get_path("Cargo.toml"), "not toml").unwrap();
    repo.run_with_report("gate test")
        .assert_verdicts("test=error")
        .assert_reason("test", "cargo metadata");
}

#[test]
fn a_package_that_a_prerequisite_adds_gets_its_cell() {
    let repo = Repo::with_gates(
        r#""before": (matrix: {"PKG": Packages}, run: "true"),
           "generate": (needs: ["before"], run: "mv new crates/"),
           "test": (needs: ["generate"], matrix: {"PKG": Packages}, run: "test ${PKG} = old")"#,
    );
    repo.write_file("Cargo.toml", "[workspace]\nmembers = [\"crates/*\"]\nresolver = \"3\"\n");
    for (directory, name) in [("crates/old", "old"), ("new", "new")] {
        repo.write_file(format!("{directory}/Cargo.toml"), MANIFEST.replace("demo", name))
            .write_file(format!("{directory}/src/lib.rs"), "");
    }
    repo.run_with_report("gate test")
        .assert_verdicts("before[old]=passed generate=passed test[old]=passed test[new]=failed");
}
