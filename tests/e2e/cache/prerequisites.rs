//! Cached gates that other gates need.

use crate::support::Repo;

#[test]
fn an_untraced_prerequisite_without_outputs_reuses_only_its_last_run() {
    let repo = Repo::new(
        r#"(gates: {
            "build": (script: "cp source dist; test ! -e .fail", cache: true, trace: false),
            "test": (needs: ["build"], run: "grep -q good dist"),
        })"#,
    );
    repo.write_file(".gitignore", "dist\ntarget\n.fail\n").commit_all();
    let assert_run = |source, verdicts| {
        repo.write_file("source", source).run_with_report("gate test").assert_verdicts(verdicts);
    };
    assert_run("bad", "build=passed test=failed");
    assert_run("good", "build=passed test=passed");
    assert_run("good", "build=cached test=passed");
    assert_run("bad", "build=passed test=failed");
    repo.write_file(".fail", "");
    assert_run("good, but failing", "build=failed test=blocked");
    std::fs::remove_file(repo.get_path(".fail")).unwrap();
    assert_run("bad", "build=passed test=failed");
}
