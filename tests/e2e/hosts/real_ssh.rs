//! `--remote` and the `Ssh` transport, with a real OpenSSH server and temporary keys.

use std::path::Path;

use nix::sys::signal::Signal;

use super::namespace_fixture::NamespaceFixture;
use super::{
    LONG_RUNNING_GATE, assert_host_verdicts, create_transport_repo, have_gate_processes_exited,
    read_gate_log, wait_for_cleanup,
};
use crate::support::Repo;

const SSH_SETUP_SCRIPT: &str = r#"
mkdir /run/sshd home/.ssh
ssh-keygen -q -t ed25519 -N '' -f host-key
ssh-keygen -q -t ed25519 -N '' -f home/.ssh/id_ed25519
echo "127.0.0.1,127.0.0.2 $(cat host-key.pub)" > home/.ssh/known_hosts
cat > sshd.conf <<END
ListenAddress 127.0.0.1
ListenAddress 127.0.0.2
ListenAddress 127.0.0.3
HostKey $PARENT/host-key
AuthorizedKeysFile .ssh/id_ed25519.pub
StrictModes no
SetEnv "PATH=$PATH" "CARGO_HOME=$CARGO_HOME" "RUSTUP_HOME=$RUSTUP_HOME" CARGO_NET_OFFLINE=true PARENT=$PARENT
END
"#;
const SSHD_SCRIPT: &str = "/usr/sbin/sshd -D -e -f sshd.conf &
until [ -e /run/sshd.pid ]; do kill -0 $!; sleep 0.02; done";

fn start_sshd(gates: &str) -> (Repo, NamespaceFixture) {
    let repo = create_transport_repo(&format!("(gates: {{ {gates} }})"));
    let fixture = NamespaceFixture::start(&repo, &format!("{SSH_SETUP_SCRIPT}{SSHD_SCRIPT}"));
    (repo, fixture)
}

#[test]
#[ignore = "needs sshd and root"]
fn bridge_isolation_passes_on_a_remote_and_a_second_run_sends_and_builds_nothing() {
    let (repo, fixture) = start_sshd("");
    let project = Path::new(env!("CARGO_MANIFEST_DIR"));
    let paths =
        ["Cargo.toml", "Cargo.lock", "gates.ron", "src", "tests", "xtask", "benches", "docs"];
    let paths = paths.map(|path| project.join(path)).into_iter().filter(|path| path.exists());
    repo.run_command(repo.build_command("cp").arg("-r").args(paths).arg(".")).assert_exit_code(0);
    let run_remotely = || {
        fixture
            .spawn_with_report(&repo, "gate bridge-isolation --remote tester@127.0.0.1")
            .wait()
            .assert_exit_code(0)
    };

    let first = run_remotely().assert_not_contains("sent 0 of");
    assert!(read_gate_log(&first, "bridge-isolation").contains("Compiling gatework"));
    let second = run_remotely().assert_contains("sent 0 of");
    assert_host_verdicts(&second, "bridge-isolation@tester@127.0.0.1=passed");
    assert_eq!(second.get_gate("bridge-isolation")["executed"], 1);
    assert!(!read_gate_log(&second, "bridge-isolation").contains("Compiling"));
    assert!(!repo.exists("target/debug"));
    println!("{}{}", first.stdout, second.stdout);
}

#[test]
#[ignore = "needs sshd and root"]
fn each_remote_has_its_own_verdict_and_an_unknown_host_key_is_an_error() {
    let (repo, fixture) =
        start_sshd(r#""a": (script: "[[ $SSH_CONNECTION == *'127.0.0.1 22' ]] || exit 255")"#);
    let run = fixture
        .spawn_with_report(&repo, "gate a --remote 127.0.0.1 --remote 127.0.0.2 --remote 127.0.0.3")
        .wait();
    assert_host_verdicts(&run, "a@127.0.0.1=passed a@127.0.0.2=failed a@127.0.0.3=error");
    println!("{}", run.assert_exit_code(1).assert_contains("Host key verification failed").stdout);
}

#[test]
#[ignore = "needs sshd and root"]
fn an_interrupt_terminates_the_remote_processes_and_runs_their_cleanup() {
    let (repo, fixture) = start_sshd(&format!(r#""a": ({LONG_RUNNING_GATE})"#));
    let run = fixture.spawn_with_report(&repo, "gate a --remote 127.0.0.1");
    repo.wait_for_line("../started");
    run.send_signal(Signal::SIGINT);
    run.wait().assert_exit_code(130).assert_verdicts("a=cancelled");
    assert!(repo.exists("../cleaned") && have_gate_processes_exited(&repo));
}

#[test]
#[ignore = "needs sshd and root"]
fn a_killed_client_is_an_error_and_the_remote_cleans_up() {
    let (repo, fixture) = start_sshd(&format!(r#""a": ({LONG_RUNNING_GATE})"#));
    repo.write_script("../bin/ssh", r#"echo $$ > ../client; exec /usr/bin/ssh "$@""#);
    let run = fixture.spawn_with_report(&repo, "gate a --remote 127.0.0.1");
    repo.wait_for_line("../started");
    repo.run_command(repo.build_command("kill").args(["-KILL", &repo.wait_for_line("../client")]))
        .assert_exit_code(0);
    run.wait()
        .assert_exit_code(1)
        .assert_verdicts("a=error")
        .assert_reason("a", "killed by SIGKILL");
    wait_for_cleanup(&repo);
}

#[test]
#[ignore = "needs sshd and root"]
fn a_network_outage_is_an_error_and_the_remote_cleans_up() {
    let (mut repo, fixture) = start_sshd(&format!(r#""a": ({LONG_RUNNING_GATE})"#));
    let run = fixture.spawn_with_report(
        repo.set_env("GATEWORK_HOST_TIMEOUT", "6s"),
        "gate a --remote 127.0.0.1",
    );
    repo.wait_for_line("../started");
    repo.run_command(fixture.build_command(&repo, "ip").args(["link", "set", "lo", "down"]))
        .assert_exit_code(0);
    run.wait()
        .assert_exit_code(1)
        .assert_verdicts("a=error")
        .assert_reason("a", "read timed out after 6s");
    wait_for_cleanup(&repo);
}

/// Follows the manual's pattern for Firecracker, with sshd instead of the microVM.
#[test]
#[ignore = "needs sshd and root"]
fn a_service_can_be_the_host_of_a_nested_run() {
    let repo = create_transport_repo(&format!(
        r#"(gates: {{
            "outer": (services: ["vm"], run: "'{}' gate inner --on vm"),
            "inner": (run: "printenv SSH_CONNECTION"),
        }},
        services: {{ "vm": (run: "/usr/sbin/sshd -D -e -f ../sshd.conf", ready: Probe("ssh -o BatchMode=yes 127.0.0.1 true")) }},
        hosts: {{ "vm": Ssh("tester@127.0.0.1") }})"#,
        crate::support::GATEWORK
    ));
    let fixture =
        NamespaceFixture::start(&repo, &format!("{SSH_SETUP_SCRIPT}sleep infinity & true"));
    let run = fixture.spawn_with_report(&repo, "gate outer").wait().assert_exit_code(0);
    assert!(read_gate_log(&run, "outer").contains("vm: sent 1 of 1 files"));
}
