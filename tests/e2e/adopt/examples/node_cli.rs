//! `docs/examples/node-cli`.

use super::create_example_repo;
use crate::support::Repo;

/// A stub `npm`. Every script that reads `dist` fails unless a build has finished.
const NPM_STUB: &str = r#"case $* in
    "run typecheck") ;;
    "run build") rm -rf dist; mkdir dist; echo code > dist/cli.js ;;
    *) [ -s dist/cli.js ] && env > "dist/env-${2:-test}-${NODE:-}" ;;
esac"#;

fn create_repo() -> Repo {
    let repo = create_example_repo("node-cli");
    repo.write_script("../bin/npm", NPM_STUB).write_script("../bin/fnm", r#"shift 3; exec "$@""#);
    repo
}

#[test]
fn tests_run_after_the_build_on_two_node_versions_with_a_restricted_environment() {
    let repo = create_repo();
    repo.run_with_report("ci").assert_exit_code(0).assert_verdicts(
        "typecheck[22]=passed typecheck[24]=passed build=passed test[22]=passed test[24]=passed \
         e2e[22]=passed e2e[24]=passed size=passed",
    );
    assert!(repo.read_file("dist/env-test-24").contains("\nCALLS="));
    let gate_env = repo.read_file("dist/env-test:e2e-24");
    assert!(!gate_env.contains("CALLS=") && !gate_env.contains("/home\n"), "{gate_env}");
    assert!(gate_env.contains("/config\n"), "{gate_env}");
}

#[test]
fn a_missing_tool_is_skipped_unless_all_are_missing() {
    let mut repo = create_repo();
    // Restricts `PATH`, so that editors installed on this machine are not found.
    let link_script =
        r#"for tool in bash env rm mkdir cp; do ln -s "$(type -P $tool)" ../bin; done"#;
    repo.run_command(repo.build_command("bash").args(["-c", link_script])).assert_exit_code(0);
    let bin = repo.get_sibling_path("bin");
    repo.set_env("PATH", bin)
        .run_with_report("third-party")
        .assert_exit_code(1)
        .assert_reason("third-party", "install at least one");
    let run = repo.write_script("../bin/hx", "").run_with_report("third-party").assert_exit_code(0);
    let get_verdict = |tool| run.get_gate(&format!("third-party[{tool}]"))["verdict"].clone();
    assert_eq!(["nvim", "emacs", "hx"].map(get_verdict), ["skipped", "skipped", "passed"]);
}
