//! The real cargo-fuzz. Without a sanitizer it needs no nightly.

use super::{create_package, get_executed_count, get_findings, run_shell};

const TARGET: &str = r#"#![no_main]
libfuzzer_sys::fuzz_target!(|data: &[u8]| if data.first() == Some(&b'x') { BODY });"#;

/// All cases share one test, because libFuzzer is slow to compile.
#[test]
#[ignore = "needs cargo-fuzz, a C++ compiler and the crate libfuzzer-sys"]
fn each_target_is_checked_for_crashes_hangs_build_errors_and_its_run_count() {
    let mut repo = create_package(
        r#""fuzz": (matrix: {"TARGET": Each(["crashes", "broken", "fine"])}, run: "cargo fuzz run -D -s none ${TARGET} -- -runs=100000"),
           "jobs": (run: "cargo fuzz run -D -s none -j 2 hangs -- -timeout=1 -max_total_time=6"),
           "nothing": (run: "cargo fuzz run -D -s none fine empty -- -runs=0"),
           "silent": (run: "cargo fuzz run -D -s none fine -- -runs=500 -verbosity=0")"#,
        "",
    );
    // Moves the root, because with several jobs libFuzzer splits its own paths at spaces.
    let root_without_spaces = repo.get_sibling_path("plain");
    std::fs::rename(std::mem::replace(&mut repo.root, root_without_spaces), &repo.root).unwrap();
    let mut manifest = "[package]\nname = 'fuzz'\nedition = '2024'\nmetadata.cargo-fuzz = true\n[dependencies]\nlibfuzzer-sys = '0.4'\n".to_owned();
    for (name, body) in [
        ("crashes", "panic!()"),
        ("broken", "not rust"),
        ("fine", ""),
        ("hangs", "loop { std::thread::park() }"),
    ] {
        manifest += &format!("[[bin]]\nname = '{name}'\npath = '{name}.rs'\n");
        repo.write_file(format!("fuzz/{name}.rs"), TARGET.replace("BODY", body));
    }
    repo.write_file("fuzz/Cargo.toml", manifest);
    std::fs::create_dir(repo.get_path("empty")).unwrap();

    let run = repo
        .run_with_report("gate fuzz jobs nothing silent")
        .assert_exit_code(1)
        .assert_verdicts("fuzz[crashes]=failed fuzz[broken]=failed fuzz[fine]=passed jobs=failed nothing=failed silent=passed")
        .assert_reason("fuzz[crashes]", "the fuzzer found a fault")
        .assert_reason("fuzz[broken]", "the build failed")
        .assert_reason("jobs", "the fuzzer found a fault")
        .assert_reason("nothing", "checked nothing: 0 fuzz runs");
    assert_eq!(
        (get_executed_count(&run, "fuzz[fine]"), get_executed_count(&run, "silent")),
        (Some(100_000), Some(500))
    );
    for (gate, file, message) in [
        ("fuzz[crashes]", "crashes/crash-", "panicked"),
        ("jobs", "hangs/timeout-", "timeout after"),
    ] {
        let (description, command) = &get_findings(&run, gate)[0];
        assert!(
            description.starts_with(&format!("failing input: fuzz/artifacts/{file}")),
            "{description}"
        );
        run_shell(&repo, command).assert_exit_code(1).assert_contains(message);
    }
}
