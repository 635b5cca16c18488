//! Privilege handling for an unprivileged user, with the real `sudo`. These tests start as root,
//! and switch to `nobody` in a private mount namespace with their own sudoers file.

use crate::support::{GATEWORK, Repo, RunResult};

const GATES: &str = r#"
    "net": (namespaces: [Net, Mount, Pid], script: "id -u > inside; ! cat ../private"),
    "root": (root: true, script: "cat ../private > copied; mkdir $GATEWORK_TMP/d; touch $GATEWORK_TMP/d/f"),
    "hangs": (root: true, timeout: "2s", script: "trap '' TERM; echo $$ > pid; sleep 600")"#;

/// An `LD_PRELOAD` library that simulates a host that forbids user namespaces. `sudo` drops it.
const DENY_UNSHARE: &str = r#"
    extern "C" { fn __errno_location() -> *mut i32; }
    #[no_mangle] pub unsafe extern "C" fn unshare(_: i32) -> i32 { *__errno_location() = 1; -1 }"#;

/// Runs gatework with `args` as `nobody`. `may_sudo` grants passwordless sudo, and `allows_userns`
/// permits unprivileged user namespaces.
fn run_as_nobody(repo: &Repo, may_sudo: bool, allows_userns: bool, args: &str) -> RunResult {
    let rule = if may_sudo { "nobody ALL=(ALL) NOPASSWD: ALL\n" } else { "nobody ALL=(ALL) ALL\n" };
    repo.write_file("../sudoers", format!("Defaults !fqdn, !syslog\n{rule}"))
        .write_file("../deny.rs", DENY_UNSHARE);
    let preload = if allows_userns { "" } else { "LD_PRELOAD=$PARENT/libdeny.so" };
    let script = format!(
        r#"PARENT=$(dirname "$PWD"); cp "$0" ../gatework; echo secret > ../private
        rustc --crate-type cdylib ../deny.rs --out-dir ..
        chmod 755 ..; chmod 600 ../private; chmod 440 ../sudoers; chown -R nobody . ../tmp ../home
        mount --bind ../sudoers /etc/sudoers
        exec setpriv --reuid nobody --regid nogroup --clear-groups \
            env PATH=/usr/bin:/bin {preload} ../gatework {args}"#
    );
    repo.run_command(
        repo.build_command("unshare").args(["--mount", "bash", "-ec", &script, GATEWORK]),
    )
}

fn get_owner_uid(repo: &Repo, file: &str) -> u32 {
    std::os::unix::fs::MetadataExt::uid(&repo.get_path(file).metadata().unwrap())
}

#[test]
#[ignore = "needs root and sudo"]
fn namespaces_need_no_sudo_where_the_host_allows_them() {
    let repo = Repo::with_gates(GATES);
    run_as_nobody(&repo, false, true, "gate net").assert_exit_code(0).assert_not_contains("sudo");
    assert_eq!((repo.read_file("inside").as_str(), get_owner_uid(&repo, "inside")), ("0\n", 65534));
}

#[test]
#[ignore = "needs root and sudo"]
fn sudo_creates_only_the_user_namespace_and_its_use_is_reported() {
    let repo = Repo::with_gates(GATES);
    run_as_nobody(&repo, true, false, "gate net")
        .assert_exit_code(0)
        .assert_contains("`sudo -n` created the user namespace");
    assert_eq!((repo.read_file("inside").as_str(), get_owner_uid(&repo, "inside")), ("0\n", 65534));
}

#[test]
#[ignore = "needs root and sudo"]
fn without_user_namespaces_or_sudo_the_error_names_both_causes() {
    let repo = Repo::with_gates(GATES);
    run_as_nobody(&repo, false, false, "gate net root")
        .assert_exit_code(1)
        .assert_contains("cannot create a user namespace")
        .assert_contains("a password is required")
        .assert_contains("the gate needs root");
    assert!(!repo.exists("inside") && !repo.exists("copied"));
}

#[test]
#[ignore = "needs root and sudo"]
fn a_root_gate_runs_as_root_and_is_still_killed_and_cleaned_up() {
    let repo = Repo::with_gates(GATES);
    run_as_nobody(&repo, true, true, "gate root hangs")
        .assert_exit_code(1)
        .assert_contains("timed out after 2s");
    assert_eq!(
        (repo.read_file("copied").as_str(), get_owner_uid(&repo, "copied")),
        ("secret\n", 0)
    );
    assert!(!crate::support::is_alive(&repo.read_file("pid")));
    assert_eq!(repo.get_sibling_path("tmp").read_dir().unwrap().count(), 0);
}
