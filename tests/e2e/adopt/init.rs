//! `init`. A minimal stub crate replaces the gatework library; `real_install` uses the real one.

use crate::support::{Repo, RunResult};

const MANIFEST: &str = "[package]\nname = \"app\"\nedition = \"2021\"\n";
const TEST_SOURCE: &str = "#[test]\nfn it() {}\n";

fn write_stub_library(repo: &Repo, directory: &str) {
    let main = "pub fn main() -> std::process::ExitCode {\n    print!(\"stub library\");\n    0.into()\n}\n";
    repo.write_file(
        format!("{directory}/Cargo.toml"),
        MANIFEST.replace("app", "gatework") + "[workspace]\n",
    )
    .write_file(format!("{directory}/src/lib.rs"), main);
}

fn add_package(repo: &Repo, directory: &str, name: &str, code: &str) {
    repo.write_file(format!("{directory}/Cargo.toml"), MANIFEST.replace("app", name))
        .write_file(format!("{directory}/src/lib.rs"), code);
}

fn create_package_repo() -> Repo {
    let mut repo = Repo::empty();
    repo.set_env("CARGO_NET_OFFLINE", "true");
    write_stub_library(&repo, "../library");
    add_package(&repo, ".", "app", TEST_SOURCE);
    repo.write_file(".gitignore", "/target\n");
    repo
}

fn run_cargo(repo: &Repo, directory: &str, args: &[&str]) -> RunResult {
    repo.run_command(repo.build_command("cargo").current_dir(repo.get_path(directory)).args(args))
}

#[test]
fn a_package_gets_passing_gates_and_an_xtask_that_runs_from_any_directory() {
    let repo = create_package_repo();
    add_package(&repo, "demo/inner", "demo", "");
    repo.write_file("rustfmt.toml", "hard_tabs = true\n").commit_all();
    let mut subdirectory_init = repo.build_cli_command("init --path ../../library");
    let init =
        repo.run_command(subdirectory_init.current_dir(repo.get_path("src"))).assert_exit_code(0);
    init.assert_contains("edited   Cargo.toml\n")
        .assert_contains("created  gates.ron\n")
        .assert_contains("Before you share it");
    let workspace_table = "\n[workspace]\nmembers = [\"xtask\"]\nexclude = [\"demo/inner\"]\n";
    assert_eq!(repo.read_file("Cargo.toml"), MANIFEST.to_owned() + workspace_table);
    run_cargo(&repo, "src", &["xtask"]).assert_exit_code(0).assert_contains("stub library");
    run_cargo(&repo, "demo/inner", &["metadata", "--format-version=1"]).assert_exit_code(0);
    repo.run_with_report("ci")
        .assert_exit_code(0)
        .assert_verdicts("fmt=passed clippy=passed test=passed");
    repo.run_with_report("ci")
        .assert_exit_code(0)
        .assert_verdicts("fmt=cached clippy=cached test=cached");

    repo.commit_all()
        .run_cli("init")
        .assert_exit_code(0)
        .assert_contains("kept     gates.ron")
        .assert_contains("`cargo xtask ci`");
    assert_eq!(repo.run_git(&["status", "--porcelain"]), "");
}

#[test]
fn the_xtask_alias_does_not_update_a_stale_lock_file() {
    let repo = create_package_repo();
    run_cargo(&repo, ".", &["generate-lockfile"]).assert_exit_code(0);
    repo.commit_all()
        .run_cli("init --path ../library")
        .assert_exit_code(0)
        .assert_not_contains("Add `--locked`");
    run_cargo(&repo, ".", &["xtask"]).assert_exit_code(0).assert_contains("stub library");
    let lock = repo.read_file("Cargo.lock");
    repo.write_file(
        "Cargo.toml",
        repo.read_file("Cargo.toml").replace("edition", "version = '2.0.0'\nedition"),
    );
    run_cargo(&repo, ".", &["xtask"]).assert_exit_code(101).assert_contains("--locked");
    assert_eq!(repo.read_file("Cargo.lock"), lock);

    repo.write_file(
        ".cargo/config.toml",
        repo.read_file(".cargo/config.toml").replace("--locked ", ""),
    );
    repo.run_cli("init --path ../library").assert_exit_code(0).assert_contains("Add `--locked`");
}

#[test]
fn a_workspace_keeps_its_formatting_and_gets_a_cached_cell_for_each_package() {
    let repo = create_package_repo();
    let manifest = "\u{feff}# Ours\r\n[workspace]\r\nmembers = [\r\n  \"crates/*\", # all\r\n]\r\n";
    let config = "[alias]\nb = \"build\"  # short\n\n# Leave this.\n[term]\nquiet = false";
    repo.write_file("Cargo.toml", manifest)
        .write_file(".cargo/config", config)
        .write_file("data.txt", "");
    for (name, code) in [("a", TEST_SOURCE), ("b", TEST_SOURCE), ("bare", "\n")] {
        add_package(&repo, &format!("crates/{name}"), name, code);
    }
    repo.commit_all().run_cli("init --path ../library").assert_exit_code(0);
    assert_eq!(
        repo.read_file("Cargo.toml"),
        manifest.replace("all\r\n", "all\r\n  \"xtask\",\r\n")
    );
    let mut lines = repo.read_file(".cargo/config").lines().map(str::to_owned).collect::<Vec<_>>();
    assert!(lines.remove(2).starts_with("xtask = ") && lines.join("\n").starts_with(config));

    let assert_test_verdicts = |code, expected: &str| {
        repo.run_with_report("gate test test-rest")
            .assert_exit_code(code)
            .assert_verdicts(expected);
    };
    assert_test_verdicts(0, "test[a]=passed test[b]=passed test-rest[bare]=passed");
    assert_test_verdicts(0, "test[a]=cached test[b]=cached test-rest[bare]=cached");
    // Each cell runs `cargo test --workspace`, so its key has the sources of every member.
    repo.write_file("crates/b/src/lib.rs", TEST_SOURCE.replace("it", "renamed"));
    assert_test_verdicts(0, "test[a]=passed test[b]=passed test-rest[bare]=passed");

    let untraced_fields = r#""${PKG}", trace: false, inputs: ["package:${PKG}"],"#;
    repo.write_file(
        "gates.ron",
        repo.read_file("gates.ron").replace(r#""${PKG}","#, untraced_fields),
    );
    assert_test_verdicts(0, "test[a]=passed test[b]=passed test-rest[bare]=passed");
    repo.write_file("crates/b/src/lib.rs", TEST_SOURCE);
    assert_test_verdicts(0, "test[a]=cached test[b]=passed test-rest[bare]=cached");
    // An untraced test may read the data. A new package, and a first test, need no edit to the gates.
    repo.write_file("data.txt", "new");
    assert_test_verdicts(0, "test[a]=passed test[b]=passed test-rest[bare]=passed");
    add_package(&repo, "crates/new", "new", TEST_SOURCE);
    repo.write_file("crates/bare/src/lib.rs", "#[test] fn it() { panic!() }");
    assert_test_verdicts(
        1,
        "test[a]=passed test[b]=passed test[new]=passed test-rest[bare]=failed",
    );
}

#[test]
fn detected_tools_become_gates() {
    let repo = create_package_repo();
    add_package(&repo, "fuzz", "app-fuzz", "");
    repo.write_file(
        "fuzz/Cargo.toml",
        repo.read_file("fuzz/Cargo.toml") + "metadata.cargo-fuzz = true\n",
    )
    .write_file("src/proofs.rs", "#[kani::proof]\nfn holds() {}\n")
    .write_file("web/package.json", r#"{"scripts": {"lint": "eslint .", "deploy": "x"}}"#)
    .write_file("web/pnpm-lock.yaml", "")
    .write_file(".github/workflows/ci.yml", "run: cargo test");
    for file in [".config/nextest.toml", "deny.toml", "mutations.toml"] {
        repo.write_file(file, "");
    }
    assert_eq!(
        repo.run_cli("init --no-xtask").assert_exit_code(0).stdout.matches("created").count(),
        1
    );
    let names = repo.run_cli("graph preflight").assert_exit_code(0).stdout.replace('\n', " ");
    assert_eq!(
        names,
        "fmt clippy test doctest web:lint deny catalogue-check fuzz[…] kani catalogue "
    );
    let list = repo
        .run_cli("list")
        .assert_contains("cargo nextest run --workspace")
        .assert_contains("cargo kani -p app");
    list.assert_contains("pnpm run lint")
        .assert_contains("gatework mutate check")
        .assert_not_contains("-D warnings");
}

#[test]
fn a_benchmark_that_needs_nightly_does_not_fail_the_first_run() {
    let repo = create_package_repo();
    repo.write_file("benches/speed.rs", "#![feature(test)]\nextern crate test;\n");
    repo.run_cli("init --no-xtask").assert_exit_code(0);
    repo.run_cli("gate clippy").assert_exit_code(0);
}

#[test]
fn an_existing_xtask_keeps_its_code_and_its_alias() {
    let repo = create_package_repo();
    let (alias, main) =
        ("alias.xtask = 'run -qp xtask --'\n", "fn main() { print!(\"existing xtask\") }");
    repo.write_file("Cargo.toml", MANIFEST.to_owned() + "[workspace]\nmembers = ['tools/xtask']\n")
        .write_file("tools/xtask/Cargo.toml", MANIFEST.replace("app", "xtask"))
        .write_file("tools/xtask/src/main.rs", main)
        .write_file(".cargo/config.toml", alias);
    let init = repo.run_cli("init --path ../library").assert_exit_code(0);
    init.assert_contains("gatework::App::new()")
        .assert_contains("then run `gatework ci`")
        .assert_contains("kept     Cargo.toml");
    assert_eq!(
        [repo.read_file(".cargo/config.toml"), repo.read_file("tools/xtask/src/main.rs")],
        [alias, main]
    );
    assert!(
        repo.read_file("tools/xtask/Cargo.toml").ends_with("{ path = \"../../../library\" }\n")
    );
    run_cargo(&repo, ".", &["xtask"]).assert_exit_code(0).assert_contains("existing xtask");
    assert!(!repo.exists("xtask"));
}

#[test]
fn a_vendored_gatework_is_excluded_from_the_workspace() {
    let repo = create_package_repo();
    write_stub_library(&repo, "vendor/gatework");
    repo.write_file(".cargo/config.toml", "[build]\ntarget = 'thumbv7em-none-eabi'\n");
    let mut init = repo.build_cli_command("init --path");
    repo.run_command(init.arg(repo.get_path("vendor/gatework")))
        .assert_exit_code(0)
        .assert_not_contains("Before you share");
    assert!(repo.read_file("xtask/Cargo.toml").contains("\"../vendor/gatework\""));
    run_cargo(&repo, ".", &["xtask"]).assert_exit_code(0).assert_contains("stub library");
}

#[test]
fn no_xtask_is_added_if_the_alias_is_taken_or_rustc_is_too_old() {
    let (foreign, mut old) = (create_package_repo(), create_package_repo());
    foreign.write_file(".cargo/config.toml", "[alias]\nxtask = 'run -p tools --'");
    old.write_script("../bin/old-rustc", "echo rustc 1.80.1");
    old.set_env("RUSTC", "old-rustc");
    for (repo, reason) in [(foreign, "another crate"), (old, "uses 1.80.1")] {
        repo.run_cli("init")
            .assert_exit_code(0)
            .assert_contains(reason)
            .assert_contains("`gatework ci`");
        assert!(repo.exists("gates.ron") && !repo.exists("xtask"));
    }
}

#[test]
fn an_init_that_fails_changes_nothing() {
    let repo = create_package_repo();
    repo.commit_all();
    for (flags, message) in [
        ("--git file:///no/such/repository", "nothing was changed"),
        ("--path src", "does not hold the Cargo.toml of gatework"),
        ("--path a --git b", "cannot be used with '--git <URL>'"),
        ("--rev abc", "were not provided:\n  --git <URL>"),
        ("--force", "init --help"),
    ] {
        repo.run_cli(&format!("init {flags}")).assert_exit_code(2).assert_contains(message);
        assert_eq!(repo.run_git(&["status", "--porcelain"]), "");
        assert!(!repo.exists("xtask") && !repo.exists(".cargo"));
    }
    repo.write_file(".cargo", "not a directory")
        .commit_all()
        .run_cli("init --path ../library")
        .assert_exit_code(2);
    assert_eq!(repo.run_git(&["status", "--porcelain"]), "");
}

#[test]
fn without_cargo_only_the_gates_are_written_and_only_checks_become_gates() {
    let repo = Repo::empty();
    let scripts =
        r#"{"build": "tsc", "test": "node --test", "lint": "eslint --fix", "start": "x"}"#;
    repo.write_file(
        "package.json",
        format!(r#"{{"scripts": {scripts}, "dependencies": {{"a": "1"}}}}"#),
    )
    .write_script("../bin/npm", r#"echo "$*" >> called"#)
    .write_script("../bin/node", "");
    let init = repo.run_cli("init").assert_exit_code(0);
    assert_eq!(init.stdout, "created  gates.ron\n\nRead gates.ron, then run `gatework ci`.\n");
    repo.run_with_report("ci").assert_exit_code(1).assert_contains("run `npm install`");
    repo.write_file("node_modules/a", "")
        .run_with_report("ci")
        .assert_exit_code(0)
        .assert_verdicts("installed=passed build=passed test=passed");
    assert_eq!(repo.read_file("called"), "run build\nrun test\n");
}

#[test]
fn an_install_reruns_the_node_gates_of_every_package_manager_without_a_tracer() {
    for (program, lock_file, state_file) in [
        ("npm", "package-lock.json", "node_modules/.package-lock.json"),
        ("pnpm", "pnpm-lock.yaml", "node_modules/.pnpm/lock.yaml"),
        ("yarn", "yarn.lock", "node_modules/.yarn-integrity"),
        ("yarn", "yarn.lock", ".pnp.cjs"),
        ("bun", "bun.lock", "node_modules/a/index.js"),
    ] {
        let repo = Repo::empty();
        let manifest = r#"{"scripts": {"build": "x", "test": "x"}, "workspaces": ["member"]}"#;
        repo.write_file("web/package.json", manifest)
            .write_file("web/member/package.json", "{}")
            .write_file(".gitignore", "node_modules\n.pnp.cjs\n")
            .write_file(format!("web/{lock_file}"), "")
            .write_script("../bin/node", "")
            .write_script(&format!("../bin/{program}"), "");
        repo.run_cli("init").assert_exit_code(0);
        let gates = repo.read_file("gates.ron");
        assert!(gates.contains(r#"carry: ["web/node_modules", "#), "{gates}");
        assert!(gates.contains(r#""web/member/node_modules"]"#), "{gates}");
        repo.write_file("gates.ron", gates.replace("cache: true,", "cache: true, trace: false,"));
        for (state, verdict) in [("1", "passed"), ("1", "cached"), ("2", "passed")] {
            repo.write_file(format!("web/{state_file}"), state)
                .run_with_report("ci")
                .assert_exit_code(0)
                .assert_verdicts(&format!(
                    "web:installed={verdict} web:build={verdict} web:test={verdict}"
                ));
        }
    }
}

#[test]
fn a_directory_with_nothing_to_check_gets_a_failing_placeholder_gate() {
    let repo = Repo::empty();
    repo.run_cli("init").assert_exit_code(0);
    repo.run_with_report("ci")
        .assert_exit_code(1)
        .assert_contains("Put your first check in gates.ron");
    repo.write_file("package.json", "{")
        .run_cli("init")
        .assert_exit_code(2)
        .assert_contains("cannot read package.json");
}
