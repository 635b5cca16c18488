//! The `Virtme` transport, with a real QEMU guest under software emulation.

use super::read_gate_log;
use crate::support::Repo;

/// The directory in which `scripts/install-host-tools.sh` installs the guest's kernel and tools.
const TOOLS_DIR: &str = "/opt/gatework-host-tools";

fn create_guest_repo(gates: &str) -> Repo {
    let mut repo = Repo::new(&format!(
        r#"(gates: {{ {gates} }}, hosts: {{ "guest": Virtme([
            "--run", "{TOOLS_DIR}/qemu/vmlinuz", "--busybox", "{TOOLS_DIR}/busybox", "--disable-kvm", "--force-9p", "--cpus", "1",
            "--append", "gatework.disposable=1",
        ]) }})"#
    ));
    repo.set_env(
        "PATH",
        format!("{TOOLS_DIR}/bin:{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap()),
    );
    repo
}

#[test]
#[ignore = "needs QEMU and virtme-ng"]
fn gates_run_on_the_guest_kernel_and_a_failure_there_is_reported() {
    let repo = create_guest_repo(
        r#""kernel": (on: "guest", root: true, namespaces: [Net], run: "uname -r"),
           "broken": (on: "guest", script: "echo guest failure; exit 3")"#,
    );
    let run = repo
        .run_with_report("gate kernel broken")
        .assert_exit_code(1)
        .assert_verdicts("kernel=passed broken=failed");
    let image = std::fs::read_link(format!("{TOOLS_DIR}/qemu/vmlinuz")).unwrap();
    let release = read_gate_log(&run, "kernel");
    assert_eq!(image.to_str().unwrap(), format!("boot/vmlinuz-{}", release.trim()));
    println!(
        "{}{release}",
        run.assert_reason("broken", "exit code 3").assert_contains("guest failure").stdout
    );
    // The guest's checkout persists on this machine's disk for the next boot.
    repo.run_command(repo.build_command("find").args(["../home/.cache", "-name", "gates.ron"]))
        .assert_contains("/tree/gates.ron");
}

#[test]
#[ignore = "needs QEMU and virtme-ng"]
fn a_guest_kernel_panic_is_an_error_that_shows_the_panic_message() {
    // Only the guest's kernel has this argument, so the script cannot crash the test machine.
    let repo = create_guest_repo(
        r#""a": (on: "guest", script: "grep -q gatework.disposable=1 /proc/cmdline && echo c > /proc/sysrq-trigger")"#,
    );
    let run = repo
        .run_with_report("gate a")
        .assert_exit_code(1)
        .assert_verdicts("a=error")
        .assert_reason("a", "no result from guest");
    println!("{}", run.assert_contains("Kernel panic").stdout);
}
