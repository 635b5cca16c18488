//! Variables that `cargo run` and rustup inject must not be passed to a gate.

use std::collections::BTreeSet;

use super::create_package;
use crate::support::{GATEWORK, Repo};

/// Creates a package whose `xtask` execs the binary under test, which therefore inherits every
/// variable that cargo exported.
fn create_xtask_package(gates: &str) -> Repo {
    let repo = create_package(gates, "");
    let main = format!(
        "use std::os::unix::process::CommandExt;
        fn main() {{ panic!(\"{{}}\", std::process::Command::new({GATEWORK:?}).args(std::env::args().skip(1)).exec()) }}"
    );
    repo.write_file("src/main.rs", main)
        .write_file("build.rs", "fn main() { println!(\"cargo::rustc-env=FROM_BUILD=1\") }");
    repo.write_file(
        ".cargo/config.toml",
        "[alias]\nxtask = 'run -q --'\n[env]\nPLAIN = 'x'\nUSER_VAR = 'configured'\nRELATIVE = { value = 'here', relative = true }\n",
    );
    repo
}

const DUMP_ENV_GATE: &str = r#""show": (script: "env > gate-env")"#;

/// Returns the environment that `DUMP_ENV_GATE` recorded, without the variables that differ in
/// every run. Removes the file, so that a later call cannot read a stale one.
fn take_gate_env(repo: &Repo) -> BTreeSet<String> {
    let is_stable = |line: &&str| !line.starts_with("GATEWORK_") && !line.contains("FLAGS=");
    let dump = repo.read_file("gate-env");
    std::fs::remove_file(repo.get_path("gate-env")).unwrap();
    dump.lines().filter(is_stable).map(str::to_owned).collect()
}

#[test]
fn a_gate_sees_the_same_variables_under_cargo_xtask_and_the_installed_binary() {
    let mut repo = create_xtask_package(DUMP_ENV_GATE);
    // rustup would add this directory to `PATH` if it were missing.
    let cargo_bin = repo
        .run_command(repo.build_command("bash").args(["-c", "printf %s \"$CARGO_HOME/bin:$PATH\""]))
        .stdout;
    repo.set_env("PATH", cargo_bin);
    for user_variables in [
        &[][..],
        &[("USER_VAR", "user"), ("LD_LIBRARY_PATH", "/my/lib"), ("SSL_CERT_FILE", "/dev/null")],
    ] {
        for (name, value) in user_variables {
            repo.set_env(name, value);
        }
        repo.run_cli("gate show").assert_exit_code(0);
        let installed = take_gate_env(&repo);
        repo.run_command(repo.build_command("cargo").args(["xtask", "gate", "show"]))
            .assert_exit_code(0);
        assert_eq!(take_gate_env(&repo), installed);
        assert!(
            user_variables
                .iter()
                .all(|(name, value)| installed.contains(&format!("{name}={value}")))
        );
    }
}

#[test]
fn rustup_toolchain_is_kept_only_if_the_user_selected_it() {
    let repo = Repo::with_gates(DUMP_ENV_GATE);
    for (source, is_kept) in [
        (None, true),
        (Some("cli"), true),
        (Some("env"), true),
        (Some("default"), false),
        (Some("toolchain-file"), false),
        (Some("path-override"), false),
    ] {
        let mut command = repo.build_cli_command("gate show");
        command
            .env("RUSTUP_TOOLCHAIN", "chosen")
            .envs(source.map(|source| ("RUSTUP_TOOLCHAIN_SOURCE", source)));
        repo.run_command(&mut command).assert_exit_code(0);
        assert_eq!(take_gate_env(&repo).contains("RUSTUP_TOOLCHAIN=chosen"), is_kept, "{source:?}");
    }
}

#[test]
fn cargo_home_and_rustup_home_are_removed_if_they_have_their_default_values() {
    let mut repo = Repo::with_gates(DUMP_ENV_GATE);
    let home = repo.get_sibling_path("home");
    repo.set_env("CARGO_HOME", home.join(".cargo"))
        .set_env("RUSTUP_HOME", "/elsewhere")
        .run_cli("gate show")
        .assert_exit_code(0);
    assert_eq!(
        take_gate_env(&repo).iter().filter(|line| line.contains("_HOME=")).collect::<Vec<_>>(),
        ["RUSTUP_HOME=/elsewhere"]
    );
}

#[test]
fn alternating_a_gate_and_the_plain_command_rebuilds_nothing() {
    let repo = create_xtask_package(r#""build": (run: "cargo build", dir: "inner")"#);
    let watched = [
        "CARGO_MANIFEST_DIR",
        "CARGO_PKG_NAME",
        "OUT_DIR",
        "LD_LIBRARY_PATH",
        "SSL_CERT_FILE",
        "SSL_CERT_DIR",
        "FROM_BUILD",
        "RUST_RECURSION_COUNT",
    ];
    repo.write_file("inner/Cargo.toml", super::MANIFEST).write_file("inner/src/lib.rs", "");
    repo.write_file("inner/build.rs", format!("fn main() {{ for name in {watched:?} {{ println!(\"cargo::rerun-if-env-changed={{name}}\") }} }}"));
    let run_cargo_build = || {
        repo.run_command(
            repo.build_command("cargo").arg("build").current_dir(repo.get_path("inner")),
        )
        .assert_exit_code(0)
    };
    run_cargo_build().assert_contains("Compiling");
    repo.run_command(repo.build_command("cargo").args(["xtask", "gate", "build", "-v"]))
        .assert_exit_code(0)
        .assert_contains("Finished")
        .assert_not_contains("Compiling");
    run_cargo_build().assert_not_contains("Compiling");
}

#[test]
fn a_toolchain_file_in_the_gates_directory_takes_precedence() {
    let repo = create_xtask_package(
        r#""inner": (run: "rustc", dir: "inner", expect: (output: "the inner toolchain"))"#,
    );
    repo.write_script("../toolchain/bin/rustc", "echo the inner toolchain")
        .write_file("../toolchain/lib/empty", "");
    repo.write_file(
        "inner/rust-toolchain.toml",
        format!("[toolchain]\npath = {:?}\n", repo.get_sibling_path("toolchain")),
    );
    repo.run_command(repo.build_command("cargo").args(["xtask", "gate", "inner"]))
        .assert_exit_code(0);
}
