//! Real programs that conflict with a tracer, or that outlive their gate.

use std::net::TcpListener;

use super::{assert_same_verdict, assert_untraced_key, assert_verdict, create_repo, drain_records};
use crate::support::{GATEWORK, Repo};

/// Creates a repository with `ignored`, a C program that leaks memory if it has an argument.
fn create_c_repo(compiler_flag: &str) -> Repo {
    let repo = create_repo("");
    let source = "#include <stdlib.h>
        int main(int argc, char **argv) { while (--argc) malloc(9); return 0; }";
    repo.write_file("main.c", source);
    let mut gcc = repo.build_command("gcc");
    repo.run_command(gcc.args([compiler_flag, "-o", "ignored", "main.c"])).assert_exit_code(0);
    repo
}

#[test]
#[ignore = "needs gcc with AddressSanitizer"]
fn address_sanitizer_passes_a_correct_program_and_finds_a_leak() {
    let repo = create_c_repo("-fsanitize=address");
    assert_same_verdict(&repo, r#"run: "./ignored""#, "passed");
    assert_untraced_key(&repo, "as sanitizers do");
    assert_same_verdict(&repo, r#"run: "./ignored a b c d""#, "failed")
        .assert_contains("detected memory leaks");
}

#[test]
#[ignore = "needs gcc and gdb"]
fn gdb_stops_at_a_breakpoint() {
    let repo = create_c_repo("-g");
    let fields = r#"run: "gdb -batch -nx -ex 'break main' -ex run -ex 'print argc' ./ignored",
        expect: (output: "= 1")"#;
    assert_same_verdict(&repo, fields, "passed");
    assert_untraced_key(&repo, "it calls ptrace");
}

#[test]
#[ignore = "needs root and sudo"]
fn an_unprivileged_user_is_traced_and_can_use_sudo() {
    let repo = Repo::with_gates(
        r#""sudo": (cache: true, script: "[ $(sudo -n id -u) = 0 ]"),
           "negated": (cache: true, script: "! sudo -n true"),
           "plain": (cache: true, run: "grep good input"),
           "net": (cache: true, namespaces: [Net, Mount, Pid], run: "grep good input"),
           "root": (cache: true, root: true, run: "grep good input")"#,
    );
    repo.write_file("input", "good")
        .write_file("../sudoers", "Defaults !fqdn, !syslog\nnobody ALL=(ALL) NOPASSWD: ALL\n");
    let script = r#"[ -e ../gatework ] || { cp "$0" ../gatework; chown -R nobody ..; chown root ../sudoers; }
        chmod 440 ../sudoers; mount --bind ../sudoers /etc/sudoers
        exec setpriv --reuid nobody --regid nogroup --clear-groups env PATH=/usr/bin:/bin ../gatework "$@""#;
    let run_as_nobody = |args| {
        let mut command = repo.build_command("unshare");
        repo.spawn_wrapped(command.args(["--mount", "bash", "-ec", script, GATEWORK]), args).wait()
    };
    run_as_nobody("gate sudo negated plain net root")
        .assert_verdicts("sudo=passed negated=failed plain=passed net=passed root=passed")
        .assert_contains("it runs the privileged program sudo");
    repo.write_file("unrelated", "");
    run_as_nobody("gate plain net root").assert_verdicts("plain=cached net=cached root=cached");
    repo.write_file("input", "evil");
    run_as_nobody("gate plain net root").assert_verdicts("plain=failed net=failed root=failed");
}

/// Stops the sccache server of a repository when it is dropped.
struct SccacheGuard<'a>(&'a Repo);

impl Drop for SccacheGuard<'_> {
    fn drop(&mut self) {
        let _ = self.0.build_command("sccache").arg("--stop-server").output();
    }
}

#[test]
#[ignore = "needs gcc and sccache"]
fn an_sccache_server_that_a_gate_starts_keeps_working() {
    let mut repo = create_repo(r#"script: "record; sccache gcc -c main.c -o ignored.o""#);
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    repo.set_env("SCCACHE_SERVER_PORT", port.to_string()).write_file("main.c", "int value;\n");
    let _guard = SccacheGuard(&repo);
    assert_verdict(&repo, "passed");
    assert_eq!(drain_records(&repo), "traced");

    let run_sccache = |args: &str| {
        repo.run_command(repo.build_command("sccache").args(args.split(' '))).assert_exit_code(0)
    };
    run_sccache("gcc -c main.c -o ignored.o");
    run_sccache("--show-stats --stats-format json").assert_contains(r#""compile_requests":2,"#);
    repo.write_file("main.c", "invalid\n");
    assert_verdict(&repo, "failed");
}
