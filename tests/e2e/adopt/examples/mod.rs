//! Runs the configurations in `docs/examples`, with stubs for every tool except git and bash.

mod emulator;
mod node_cli;
mod service;
#[cfg(target_os = "linux")]
mod vm_manager;

use crate::support::Repo;

/// A stub `cargo` that logs each call, fails if its arguments contain `$FAIL`, and prints the
/// summary line of the real tool.
const CARGO_STUB: &str = r#"
case $1 in metadata | pkgid) exec "$REAL_CARGO" "$@" ;; esac
echo "cargo $*" >> "$CALLS"
[[ -z ${FAIL:-} || $* != *"$FAIL"* ]] || exit 1
case " $* " in
    *" --no-run "* | *" --list "* | *" fuzz build "*) ;;
    " test "*)
        runner=$(env | sed -n 's/^CARGO_TARGET_.*_RUNNER=//p')
        $runner printf 'running 1 test\ntest result: ok. 1 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out\n' ;;
    " nextest "*) echo '     Summary [   0.010s] 2 tests run: 2 passed, 0 skipped' ;;
    " kani "*) echo 'Complete - 3 successfully verified harnesses, 0 failures, 3 total.' ;;
    " fuzz list "*) echo parse; echo decode ;;
    *" fuzz run "*) echo 'Done 400 runs in 60 second(s)' ;;
    " mutants "*) echo '5 mutants tested in 9s: 5 caught' ;;
    " run "*) echo '{}' ;;
    *" --target "*) mkdir -p "target/${*: -1}/release" && cp "$(type -P true)" "target/${*: -1}/release/vmtool" ;;
esac"#;

fn create_example_repo(name: &str) -> Repo {
    let file = format!("{}/docs/examples/{name}/gates.ron", env!("CARGO_MANIFEST_DIR"));
    let mut repo = Repo::new(&std::fs::read_to_string(file).unwrap());
    let calls_path = repo.get_sibling_path("calls");
    repo.set_env("CALLS", calls_path)
        .write_file("../calls", "")
        .write_file(".gitignore", "/target\n/corpus\n/images\n/dist\n");
    repo
}

fn add_cargo_stub(mut repo: Repo, package: &str) -> Repo {
    let package_fields = format!("name = \"{package}\"\nversion = \"1.2.0\"\n");
    repo.set_env("REAL_CARGO", env!("CARGO"))
        .write_file("Cargo.toml", format!("[package]\n{package_fields}edition = \"2021\"\n"))
        .write_file("Cargo.lock", format!("version = 4\n\n[[package]]\n{package_fields}"))
        .write_file("src/lib.rs", "")
        .write_script("../bin/cargo", CARGO_STUB);
    repo
}

/// Writes a stub at `path` that only appends its name and arguments to `$CALLS`.
fn write_recorder(repo: &Repo, path: &str) {
    repo.write_script(path, r#"echo "${0##*/} $*" >> "$CALLS""#);
}

/// Returns the calls that stubs have logged since the last call of this function.
fn drain_calls(repo: &Repo) -> String {
    repo.drain_file("../calls")
}
