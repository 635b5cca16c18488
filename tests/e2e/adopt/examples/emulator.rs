//! `docs/examples/emulator`.

use super::{add_cargo_stub, create_example_repo, drain_calls, write_recorder};
use crate::support::Repo;

fn create_repo() -> Repo {
    let repo = add_cargo_stub(create_example_repo("emulator"), "emulator");
    let corpus_script = "mkdir -p corpus; touch corpus/{1..134}.elf";
    repo.write_file("vendor/isa/Makefile", "")
        .write_file("web/package.json", "{}")
        .write_script("../bin/make", corpus_script)
        .write_script("../bin/podman", corpus_script)
        .write_script("../bin/node", "echo v24.1.0")
        .write_script("../bin/npm", r#"echo "npm $* ${REDIS_URL:-}" >> "$CALLS""#)
        .write_script("../bin/redis-server", "echo Ready to accept connections; exec sleep 999")
        .write_script("guest/build-image.sh", "mkdir -p images; touch images/linux.img")
        .write_script("tests/run-corpus.sh", r#"echo "$(ls corpus | wc -l) programs passed""#)
        .commit_all();
    repo
}

#[test]
fn gates_report_missing_artifacts_and_never_build_them() {
    let repo = create_repo();
    repo.run_with_report("fast").assert_exit_code(0);
    let run =
        repo.run_with_report("ci").assert_exit_code(1).assert_reason("guest", "gate prepare-image");
    run.assert_reason("conformance", "matches 0 files");
    assert!(!repo.exists("corpus") && !repo.exists("images"));

    repo.run_with_report("prepare").assert_exit_code(0);
    let run = repo.run_with_report("ci").assert_exit_code(0);
    assert_eq!(run.get_gate("conformance")["executed"], 134);
    assert_eq!(run.get_report()["commit"], repo.run_git(&["rev-parse", "HEAD"]));
    let calls = drain_calls(&repo);
    assert!(calls.contains("npm run test:relay redis://127.0.0.1:"), "{calls}");
    assert!(calls.contains("--exact network") && !calls.contains("stress"), "{calls}");

    std::fs::remove_file(repo.get_path("corpus/7.elf")).unwrap();
    repo.run_with_report("conformance")
        .assert_exit_code(1)
        .assert_reason("conformance", "gate prepare-corpus");
}

#[test]
fn an_outdated_node_is_an_error_and_the_slow_tests_run_by_name() {
    let repo = create_repo();
    write_recorder(&repo, "../bin/npm");
    repo.write_script("../bin/node", "echo v22.9.0");
    let run = repo.run_with_report("gate browser stress online").assert_exit_code(1);
    run.assert_verdicts("browser=error stress=passed online=passed");
    let calls = drain_calls(&repo);
    assert!(calls.contains("cargo") && !calls.contains("npm"), "{calls}");
}
