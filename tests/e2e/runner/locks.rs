//! `locks`, `exclusive` and the jobserver, within a run and across runs.

use super::format_wait_loop;
use crate::support::{GATEWORK, Repo, wait_until};

#[test]
fn gates_with_one_lock_never_overlap_and_an_exclusive_gate_runs_alone() {
    let repo = Repo::with_gates(
        r#""locked": (matrix: { "N": Each(["1", "2", "3"]) }, locks: ["x"], script: "mkdir held; ./busy; rmdir held"),
           "free": (matrix: { "N": Each(["1", "2", "3"]) }, run: "./busy"),
           "alone": (exclusive: true, script: "touch alone; sleep 0.1; [ -z \"$(ls | grep ^at-)\" ]; rm alone")"#,
    );
    repo.write_script("busy", "touch at-$$; sleep 0.05; [ ! -e alone ] && rm at-$$");
    repo.run_with_report("gate locked alone free -j 4").assert_exit_code(0);
}

#[test]
fn locks_hold_across_two_runs() {
    for (first, second) in
        [(r#"locks: ["x"]"#, r#"locks: ["x"]"#), ("exclusive: true", ""), ("", "exclusive: true")]
    {
        let wait_loop = format_wait_loop("go");
        let repo = Repo::with_gates(&format!(
            r#""first": (script: "echo > held; {wait_loop}; rm held", {first}), "second": (run: "test ! -e held", {second})"#
        ));
        let holder = repo.spawn_with_report("gate first");
        repo.wait_for_line("held");
        let waiter = repo.spawn_with_report("gate second");
        wait_until("the second run to wait", || waiter.get_output().contains("waits for"));
        repo.write_file("go", "");
        holder.wait().assert_exit_code(0);
        waiter.wait().assert_exit_code(0);
    }
}

#[test]
fn a_nested_run_inherits_the_locks_of_its_parent_gate() {
    let mut repo = Repo::with_gates(
        r#""outer": (run: "${SELF} gate inner", locks: ["x"], exclusive: true),
           "inner": (run: "touch ran", locks: ["x"], exclusive: true)"#,
    );
    repo.set_env("SELF", GATEWORK).run_with_report("gate outer").assert_exit_code(0);
    assert!(repo.exists("ran"));
}

#[test]
fn running_gates_and_their_builds_share_one_jobserver() {
    let repo = Repo::with_gates(&format!(
        r#""count": (run: "./acquire-all"), "other": (script: "touch other; {}")"#,
        format_wait_loop("counted")
    ));
    let acquire_all = r#"fds=${CARGO_MAKEFLAGS##*=}; n=0
        while read -r -n1 -t1 -u "${fds%,*}" _; do n=$((n + 1)); done; echo $n > counted"#;
    repo.write_script("acquire-all", &format!("{}\n{acquire_all}", format_wait_loop("other")));
    repo.run_with_report("gate count other -j 5").assert_exit_code(0);
    assert_eq!(repo.read_file("counted"), "3\n");
}

#[test]
fn jobserver_tokens_that_a_gate_leaked_are_restored() {
    let repo = Repo::with_gates(
        r#""a": (run: "./acquire-two"), "b": (run: "./acquire-two", needs: ["a"])"#,
    );
    repo.write_script(
        "acquire-two",
        r#"fds=${CARGO_MAKEFLAGS##*=}; read -r -N2 -t60 -u "${fds%,*}" _"#,
    );
    repo.run_with_report("gate b -j 3").assert_exit_code(0);
}

#[test]
fn inherited_makeflags_are_not_passed_to_gates() {
    let mut repo = Repo::with_gates(
        r#""a": (script: "[ -z \"${MAKEFLAGS:-}\" ]; [[ $CARGO_MAKEFLAGS != *77* ]]")"#,
    );
    repo.set_env("MAKEFLAGS", "-j8 --jobserver-auth=77,78")
        .set_env("CARGO_MAKEFLAGS", "--jobserver-auth=77,78");
    repo.run_with_report("gate a").assert_exit_code(0);
}
