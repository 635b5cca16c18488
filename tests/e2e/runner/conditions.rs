//! The predicates of `when` and `requires`.

use crate::support::Repo;

#[test]
fn every_predicate_can_be_true_and_false() {
    let (os, arch) = match (cfg!(target_os = "linux"), cfg!(target_arch = "x86_64")) {
        (true, true) => ("Os(Linux)", "Arch(X86_64)"),
        (true, false) => ("Os(Linux)", "Arch(Aarch64)"),
        (false, true) => ("Os(Macos)", "Arch(X86_64)"),
        (false, false) => ("Os(Macos)", "Arch(Aarch64)"),
    };
    let mut repo = Repo::empty();
    let rustc = repo
        .run_command(repo.build_command("rustc").args(["--print", "host-tuple"]))
        .assert_exit_code(0);
    let target = format!("Target({:?})", rustc.stdout.trim());
    let predicate_pairs = [
        (os, "Os(Windows)"),
        (arch, "All([Arch(X86_64), Arch(Aarch64)])"),
        (r#"Env("SET")"#, r#"Env("EMPTY")"#),
        (r#"Tool("tool")"#, r#"Tool("no-such-tool")"#),
        (r#"Version("tool", ">=24")"#, r#"Version("tool", ">=24.2")"#),
        (r#"Toolchain("known")"#, r#"Toolchain("unknown")"#),
        (&target, r#"Target("sparc64-unknown-netbsd")"#),
        (r#"File("data/1.elf")"#, r#"File("data/3.elf")"#),
        (r#"Files("data/*.elf", 2)"#, r#"Files("data/*.elf", 3)"#),
        ("Any([Kvm, Not(Kvm)])", "All([Kvm, Not(Kvm)])"),
        (r#"Probe("test ${SET} = 1")"#, r#"Probe("false")"#),
        (r#"Not(Probe("no-such-tool"))"#, r#"Hint(Not(Env("SET")), "unset it")"#),
    ];
    let (mut gates, mut names, mut verdicts) = (String::new(), String::new(), String::new());
    for (index, (true_predicate, false_predicate)) in predicate_pairs.iter().enumerate() {
        gates += &format!(
            r#""yes{index}": (run: "true", when: {true_predicate}), "no{index}": (run: "true", when: {false_predicate}),"#
        );
        names += &format!(" yes{index} no{index}");
        verdicts += &format!(" yes{index}=passed no{index}=skipped");
    }
    repo.set_env("SET", "1")
        .set_env("EMPTY", "")
        .write_file("gates.ron", format!("(gates: {{ {gates} }})"));
    repo.write_file("data/1.elf", "")
        .write_file("data/2.elf", "")
        .write_file(".gitignore", "data")
        .commit_all();
    repo.write_script("../bin/tool", "echo tool v24.1.0")
        .write_script("../bin/rustup", "[ $3 = known ]");
    repo.run_with_report(&format!("gate {names}")).assert_exit_code(0).assert_verdicts(&verdicts);
}

#[test]
fn all_unmet_requirements_are_reported_with_their_hints() {
    let repo = Repo::with_gates(
        r#""a": (run: "touch ran ${TOKEN}", requires: [
            Hint(All([Tool("no-ip"), Tool("no-bridge")]), "install iproute2"), Env("TOKEN"),
        ])"#,
    );
    let reason =
        "`no-ip` is not on PATH; `no-bridge` is not on PATH (install iproute2); TOKEN is not set";
    repo.run_with_report("gate a")
        .assert_exit_code(1)
        .assert_verdicts("a=error")
        .assert_reason("a", reason);
    assert!(!repo.exists("ran"));
}

#[test]
fn a_prerequisite_can_satisfy_when_and_requires() {
    let repo = Repo::with_gates(
        r#""make": (run: "touch made"), "use": (run: "true", needs: ["make"], when: File("made"), requires: [File("made")])"#,
    );
    repo.run_with_report("gate use").assert_exit_code(0).assert_verdicts("make=passed use=passed");
}

#[test]
fn a_probe_that_is_killed_is_an_error_and_not_a_skip() {
    let repo = Repo::with_gates(r#""a": (run: "true", when: Probe("./crash"))"#);
    repo.write_script("crash", "kill -KILL $$")
        .run_with_report("gate a")
        .assert_exit_code(1)
        .assert_verdicts("a=error")
        .assert_reason("a", "SIGKILL");
}
