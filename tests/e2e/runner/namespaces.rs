//! Gates that run in their own Linux namespaces.

use nix::sys::signal::Signal;

use crate::support::{GATEWORK, Repo, wait_until};

const ALL_NAMESPACES: &str = "namespaces: [Net, Mount, Uts, Pid, Ipc]";

/// Returns true if a process of the test is still in `namespace`, the output of `readlink
/// /proc/self/ns/net`.
fn has_processes(namespace: &str) -> bool {
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    let mut links = processes.filter_map(|process| {
        // The kernel reuses the inode number of a destroyed namespace, so also require that the
        // process's working directory holds this test's `namespace` file.
        let is_test_process = process.path().join("cwd/namespace").metadata().is_ok();
        let recorded = std::fs::read_to_string(process.path().join("cwd/namespace")).ok();
        (is_test_process && recorded?.trim() == namespace)
            .then(|| process.path().join("ns/net").read_link().ok())?
    });
    links.any(|link| link.as_os_str() == namespace)
}

#[test]
fn a_gate_gets_only_the_namespaces_that_it_lists() {
    for (variant, kind) in
        [("Net", "net"), ("Mount", "mnt"), ("Uts", "uts"), ("Pid", "pid"), ("Ipc", "ipc")]
    {
        let repo = Repo::with_gates(&format!(
            r#""a": (namespaces: [{variant}], script: "readlink /proc/self/ns/* > observed")"#
        ));
        repo.run_with_report("gate a").assert_exit_code(0);
        for other in ["net", "uts", "pid", "ipc", kind] {
            let outer_namespace = std::fs::read_link(format!("/proc/self/ns/{other}")).unwrap();
            assert_eq!(
                repo.read_file("observed").contains(outer_namespace.to_str().unwrap()),
                other != kind,
                "{variant}: {other}"
            );
        }
    }
}

#[test]
fn setup_command_and_cleanup_share_initialized_namespaces() {
    let repo = Repo::with_gates(&format!(
        r##""a": ({ALL_NAMESPACES},
            setup: r#"echo made > /run/from-setup; sleep 600 & echo "CHILD=$!" > "$GATEWORK_ENV""#,
            script: r#"[ "$(uname -n) $(id -u)" = "localhost 0" ]; grep -q 127.0.0.1 /proc/net/fib_trie; kill -0 $CHILD"#,
            cleanup: "cp /run/from-setup observed",
        )"##
    ));
    repo.run_with_report("gate a").assert_exit_code(0);
    assert_eq!(repo.read_file("observed"), "made\n");
    assert!(!std::path::Path::new("/run/from-setup").exists());
}

#[test]
fn exit_code_signal_and_output_propagate_out_of_the_namespaces() {
    let repo = Repo::with_gates(&format!(
        r#""code": ({ALL_NAMESPACES}, script: "echo inner output; exit 7"), "signal": ({ALL_NAMESPACES}, script: "kill -ABRT $$")"#
    ));
    repo.run_with_report("gate code signal")
        .assert_exit_code(1)
        .assert_reason("code", "exit code 7")
        .assert_reason("signal", "SIGABRT")
        .assert_contains("inner output");
}

#[test]
fn no_process_or_temp_file_remains_after_success_failure_timeout_interrupt_or_kill() {
    for namespaces in [ALL_NAMESPACES, "namespaces: [Net]"] {
        for (last_command, timeout, signal, exit_code) in [
            ("true", "1h", None, Some(0)),
            ("false", "1h", None, Some(1)),
            ("sleep 600", "2s", None, Some(1)),
            ("sleep 600", "1h", Some(Signal::SIGINT), Some(130)),
            ("sleep 600", "1h", Some(Signal::SIGKILL), None),
        ] {
            let repo = Repo::with_gates(&format!(
                r#""a": ({namespaces}, timeout: "{timeout}", cleanup: "touch cleaned", script: "
                    set -m; (env -i sleep 600 >/dev/null 2>&1 &)
                    readlink /proc/self/ns/net > namespace; {last_command}")"#
            ));
            let run = repo.spawn_with_report("gate a");
            let namespace = repo.wait_for_line("namespace");
            if let Some(signal) = signal {
                assert!(has_processes(&namespace));
                run.send_signal(signal);
            }
            assert_eq!(run.wait().exit_code, exit_code);
            let is_temp_dir_empty =
                || repo.get_sibling_path("tmp").read_dir().unwrap().count() == 0;
            if exit_code.is_none() {
                wait_until("the orphaned worker to remove its temp directory", is_temp_dir_empty);
            }
            assert!(
                is_temp_dir_empty() && repo.exists("cleaned") && !has_processes(&namespace),
                "{last_command}"
            );
        }
    }
}

#[test]
fn cargo_builds_outside_the_namespace_and_tests_run_inside_through_the_configured_runner() {
    let repo = Repo::with_gates(
        r#""a": (namespaces: [Net], run: "cargo test --offline", expect: (exactly: 2)),
           "none": (namespaces: [Net], run: "cargo test --offline no_such_test")"#,
    );
    let format_namespace_write = |file| {
        format!(
            r#"std::fs::write("{file}", std::fs::read_link("/proc/self/ns/net").unwrap().to_str().unwrap()).unwrap();"#
        )
    };
    repo.write_file("Cargo.toml", "[package]\nname = \"x\"\nedition = \"2021\"\n")
        .write_file(
            "build.rs",
            format!(
                "fn main() {{ println!(\"cargo::rerun-if-changed=build.rs\"); {} }}",
                format_namespace_write("built")
            ),
        )
        .write_file(
            "src/lib.rs",
            format!(
                "//! ```\n//! {}\n//! ```\n#[test] fn t() {{ {} }}",
                format_namespace_write("doc"),
                format_namespace_write("unit")
            ),
        )
        .write_file(
            ".cargo/config.toml",
            "[target.'cfg(unix)']\nrunner = [\"./own runner\", \"an argument\"]\n",
        )
        .write_script("own runner", r#"echo "$1" > chained; shift; exec "$@""#);
    repo.run_with_report("gate a none").assert_exit_code(1).assert_verdicts("a=passed none=failed");
    let outer_namespace = std::fs::read_link("/proc/self/ns/net").unwrap().display().to_string();
    assert_eq!(repo.read_file("built"), outer_namespace);
    assert!(
        repo.read_file("unit").starts_with("net:") && repo.read_file("unit") != outer_namespace
    );
    assert_eq!(repo.read_file("doc"), repo.read_file("unit"));
    assert_eq!(repo.read_file("chained"), "an argument\n");
}

#[test]
fn removing_the_temp_directory_does_not_delete_files_mounted_into_it() {
    let mounts = "mkdir -p $GATEWORK_TMP/a/b; mount --rbind data $GATEWORK_TMP/a/b
                  touch $GATEWORK_TMP/f; mount --bind data/file $GATEWORK_TMP/f";
    let repo = Repo::with_gates(&format!(
        r#""inside": (namespaces: [Mount], script: "{mounts}"),
           "whole": (namespaces: [Mount], script: "mount --rbind data $GATEWORK_TMP"),
           "outside": (script: "{mounts}")"#
    ));
    repo.write_file("data/file", "user data").write_file("data/below/.keep", "");
    // The outer mount namespace simulates a host whose mounts have shared propagation.
    let script = r#"mount -t tmpfs none data/below; touch data/below/mounted
        "$0" gate inside whole outside; test -e data/below/mounted"#;
    let unshare_args = ["-rm", "sh", "-ec", &format!("mount --make-rshared /; {script}"), GATEWORK];
    repo.run_command(repo.build_command("unshare").args(unshare_args)).assert_exit_code(0);
    assert_eq!(repo.read_file("data/file"), "user data");
    assert_eq!(repo.get_sibling_path("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn cleanup_runs_even_if_the_sandbox_server_was_signalled() {
    let repo = Repo::with_gates(
        r#""a": (namespaces: [Net], script: "kill -TERM $PPID; echo > started; sleep 600", cleanup: "touch cleaned")"#,
    );
    let run = repo.spawn_with_report("gate a");
    repo.wait_for_line("started");
    run.send_signal(Signal::SIGTERM);
    run.wait().assert_exit_code(130).assert_verdicts("a=cancelled");
    assert!(repo.exists("cleaned"));
}

#[test]
fn namespaces_are_created_even_if_the_executable_was_replaced_at_startup() {
    let repo = Repo::with_gates(r#""a": (namespaces: [Net], run: "true")"#);
    let script = r#"cp "$0" ../copy; exec 3< ../copy; rm ../copy; ln -s "$0" ../copy; /proc/self/fd/3 gate a"#;
    repo.run_command(repo.build_command("bash").args(["-ec", script, GATEWORK]))
        .assert_exit_code(0);
}
