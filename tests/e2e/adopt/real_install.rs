//! Installs gatework outside this checkout and adopts it in other repositories, with real cargo.

use std::path::Path;
use std::process::Command;

use crate::support::{Repo, RunResult};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

const CUSTOM_XTASK_MAIN: &str = r#"fn main() -> std::process::ExitCode {
    gatework::App::new()
        .command("count", "Parse a number", |args| {
            let number: u8 = args[0].to_string_lossy().parse()?;
            println!("got {number}");
            Ok(())
        })
        .run()
}
"#;

/// Runs `script` in this checkout, with the caller's cargo configuration. `$1` is
/// `output_directory`.
fn run_in_checkout(output_directory: &Path, script: &str) {
    let mut bash = Command::new("bash");
    let status = bash.current_dir(ROOT).args(["-euo", "pipefail", "-c", script, "bash"]);
    assert!(status.arg(output_directory).status().unwrap().success(), "{script}");
}

/// Creates a git repository with one package and a private `CARGO_HOME`, which takes crates from a
/// vendor directory.
fn create_adopter_repo() -> Repo {
    let mut repo = Repo::empty();
    let (home, target) = (repo.get_sibling_path("home/.cargo"), repo.get_sibling_path("target"));
    let path = format!("{}/bin:{}", home.display(), std::env::var("PATH").unwrap());
    repo.set_env("PATH", path).set_env("CARGO_HOME", home).set_env("CARGO_TARGET_DIR", target);
    let sources = "source.crates-io.replace-with = 'here'\nsource.here.directory = '../crates'\n";
    repo.write_file("../home/.cargo/config.toml", sources)
        .write_file("Cargo.toml", "[package]\nname = \"app\"\nedition = \"2021\"\n")
        .write_file("src/lib.rs", "#[test]\nfn it() {}\n")
        .write_file(".gitignore", "/target\n")
        .commit_all();
    run_in_checkout(&repo.get_sibling_path(""), r#"cargo vendor --quiet --locked "$1/crates""#);
    repo
}

fn run_shell(repo: &Repo, line: &str) -> RunResult {
    repo.run_command(repo.build_command("bash").args(["-ec", line]))
}

/// Installs gatework from `source` onto `PATH`. It uses the xtask profile, so that the dependencies
/// are compiled only once.
fn install_gatework(repo: &Repo, source: &str) {
    let profile = format!("--config '{ROOT}/.cargo/config.toml' --profile xtask");
    run_shell(repo, &format!("cargo install --locked --force {profile} {source}"))
        .assert_exit_code(0);
}

#[test]
#[ignore = "compiles gatework three times"]
fn gatework_installed_from_a_package_or_a_git_url_can_initialize_a_repository() {
    let repo = create_adopter_repo();
    let parent = repo.get_sibling_path("");
    run_in_checkout(
        &parent,
        r#"cargo package --quiet --locked --no-verify --allow-dirty --target-dir "$1/packed"
        mkdir "$1/unpacked" "$1/origin"
        tar -xf "$1"/packed/package/gatework-*.crate -C "$1/unpacked" --strip-components 1
        git ls-files -z --cached --others --exclude-standard | tar -c --null -T - | tar -x -C "$1/origin""#,
    );

    install_gatework(&repo, "--path ../unpacked");
    run_shell(&repo, "gatework init").assert_exit_code(0).assert_contains("/unpacked");
    run_shell(&repo, "gatework ci").assert_exit_code(0).assert_contains("OK: 3 passed");
    run_shell(&repo, "git reset -q --hard; git clean -qfdx; rm -r ../unpacked").assert_exit_code(0);
    run_shell(&repo, "gatework init")
        .assert_exit_code(2)
        .assert_contains("give --git URL, --path DIR or --no-xtask");

    let commit_script =
        "cd ../origin; git init -q; git add -A; git commit -qm All; git rev-parse HEAD";
    let rev = run_shell(&repo, commit_script).assert_exit_code(0).stdout;
    let url = format!("file://{}", repo.get_sibling_path("origin").display());
    install_gatework(&repo, &format!("--git '{url}' gatework"));
    run_shell(&repo, "gatework init").assert_exit_code(0);
    let dependency = format!("gatework = {{ git = \"{url}\", rev = \"{}\" }}\n", rev.trim());
    assert!(repo.read_file("xtask/Cargo.toml").ends_with(&dependency));
    run_shell(&repo, "gatework ci").assert_exit_code(0).assert_contains("OK: 3 passed");
    run_shell(&repo, "cd src; cargo xtask ci").assert_exit_code(0).assert_contains("OK: 3 cached");

    repo.write_file("xtask/src/main.rs", CUSTOM_XTASK_MAIN).write_file("src/lib.rs", "\n");
    run_shell(&repo, "cargo xtask count 7").assert_exit_code(0).assert_contains("got 7");
    run_shell(&repo, "cargo xtask count x")
        .assert_exit_code(1)
        .assert_contains("error: invalid digit");
    run_shell(&repo, "cargo xtask --help")
        .assert_exit_code(0)
        .assert_contains("count  Parse a number");
    run_shell(&repo, "cargo xtask ci")
        .assert_exit_code(1)
        .assert_contains("rerun: cargo xtask gate test");
}
