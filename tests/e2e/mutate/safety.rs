//! A mutant, a kill or an interrupt must not damage the user's files or exhaust the machine.

use nix::sys::signal::Signal;

use super::{
    assert_outcomes, create_package, create_script_repo, format_row, get_entry, run_mutants,
};
use crate::support::{is_alive, wait_until};

#[test]
fn sigkill_leaves_the_working_tree_unchanged_and_the_next_run_resumes() {
    let lib = r#"
        fn a() -> u8 { 1 }
        fn b() -> u8 { 2 }
        #[test] fn ta() { assert_eq!(a(), 1); }
        #[test] fn tb() {
            let hold = std::env::temp_dir().join("hold");
            if b() != 2 && hold.exists() {
                std::fs::write(hold.with_file_name("pid"), format!("{}\n", std::process::id())).unwrap();
                loop { std::thread::park(); }
            }
            assert_eq!(b(), 2);
        }"#;
    let rows =
        [format_row("a", "{ 1 }", "{ 9 }", "ta", ""), format_row("b", "{ 2 }", "{ 9 }", "tb", "")];
    let repo = create_package(&[("src/lib.rs", lib), ("mutations.toml", &rows.concat())]);
    let read_mtimes = || {
        ["src/lib.rs", "Cargo.lock"]
            .map(|file| repo.get_path(file).metadata().unwrap().modified().unwrap())
    };
    let before = read_mtimes();
    for (flags, expected) in
        [("--all", "a=CAUGHT* b=CAUGHT*"), ("--all --build-each", "a=CAUGHT b=CAUGHT")]
    {
        repo.write_file("../tmp/hold", "").write_file("../tmp/pid", "");
        let running = repo.spawn_with_report(&format!("mutate run {flags}"));
        let pid = repo.wait_for_line("../tmp/pid");
        running.send_signal(Signal::SIGKILL);
        running.wait();
        wait_until("the test to exit", || !is_alive(&pid));
        assert_eq!(
            (repo.run_git(&["status", "--porcelain"]).as_str(), read_mtimes()),
            ("", before)
        );
        assert!(!repo.exists("target/debug"));

        std::fs::remove_file(repo.get_sibling_path("tmp/hold")).unwrap();
        let resumed = assert_outcomes(run_mutants(&repo, flags), expected).assert_exit_code(0);
        assert_eq!(["a", "b"].map(|id| &get_entry(&resumed, id)["cached"]), [true, false]);
    }
}

#[test]
fn an_interrupt_reports_the_rows_that_it_aborted() {
    let repo = create_script_repo(&["a"]);
    repo.write_script("test", r#"echo "Ran 1 test"; grep -q good a || { trap 'exit 1' TERM; echo $$ >> "$RUNS"; sleep 600 & wait; }"#).commit_all();
    let running = repo.spawn_with_report("mutate run --all");
    repo.wait_for_line("../runs");
    running.send_signal(Signal::SIGINT);
    assert_outcomes(running.wait(), "a=ERROR").assert_exit_code(130).assert_contains("INTERRUPTED");
}

#[test]
fn a_mutant_that_exceeds_the_memory_or_output_limit_is_stopped_and_is_not_a_catch() {
    let repo = create_script_repo(&["allocates", "prints"]);
    let test = r#"echo "Ran 1 test"; case "$1=$(cat "$1")" in
        allocates=bad) x=$(head -c 100000000 /dev/zero | tr '\0' x); sleep 600 ;;
        prints=bad) yes ;; esac"#;
    repo.write_script("test", test);
    repo.write_file(
        "mutations.toml",
        repo.read_file("mutations.toml").replace("guards", "signal_is_catch = 'any'\nguards"),
    )
    .commit_all();
    assert_outcomes(run_mutants(&repo, "--all --memory-limit 64"), "allocates=ERROR prints=ERROR")
        .assert_contains("more than 64 MiB of memory")
        .assert_contains("printed more than 64 MiB");
}

#[test]
fn a_mutant_is_not_written_through_a_symlink_out_of_the_checkout() {
    let repo = create_script_repo(&["direct", "indirect"]);
    repo.write_file("../user-data/file", "good");
    std::fs::remove_file(repo.get_path("direct")).unwrap();
    std::os::unix::fs::symlink(repo.get_sibling_path("user-data/file"), repo.get_path("direct"))
        .unwrap();
    std::os::unix::fs::symlink(repo.get_sibling_path("user-data"), repo.get_path("out")).unwrap();
    repo.write_file(
        "mutations.toml",
        repo.read_file("mutations.toml").replace("file = 'indirect'", "file = 'out/file'"),
    )
    .commit_all();
    assert_outcomes(run_mutants(&repo, "--all"), "direct=ANCHOR_MISSING indirect=ANCHOR_MISSING")
        .assert_contains("not a regular file")
        .assert_contains("outside the repository");
    assert_eq!(repo.read_file("../user-data/file"), "good");
}

#[test]
fn a_hanging_build_is_stopped_by_the_build_timeout() {
    let repo = create_package(&[
        ("src/lib.rs", "const A: u8 = 1;"),
        ("mutations.toml", &format_row("it", "= 1", "= 2", "t", "build_timeout_s = 2")),
    ]);
    // Stubs cargo, because a real baseline build might exceed the 2-second timeout.
    repo.write_script(
        "../bin/cargo",
        "case \"$*\" in *--no-run*) grep -q '= 1' src/lib.rs || sleep 600 ;; esac",
    );
    let run = assert_outcomes(run_mutants(&repo, "--all"), "it=TIMED_OUT");
    assert_eq!(get_entry(&run, "it")["timed_out_phase"], "build");
}
