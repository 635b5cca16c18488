//! What a traced process can observe about itself, its signals and its children.

use std::os::unix::fs::PermissionsExt;

use super::{assert_same_verdict, assert_traced_input, create_repo, drain_records};

/// Asserts that `script` has the verdict `expected` with and without tracing, and that the traced
/// attempt is not discarded.
#[track_caller]
fn assert_transparent(script: &str, expected: &str) {
    let repo = create_repo("");
    assert_same_verdict(&repo, &format!("script: r#\"record\n{script}\"#"), expected);
    assert_eq!(drain_records(&repo), "traced", "{script}");
}

#[test]
fn exit_codes_and_fatal_signals_are_reported_unchanged() {
    for script in ["exit 3", "exit 126", "kill -SEGV $$", "kill -TRAP $$", "kill -KILL $$"] {
        assert_transparent(script, "failed");
    }
}

#[test]
fn realtime_signals_are_delivered() {
    assert_transparent("kill -RTMIN+3 $$", "failed");
    assert_transparent("trap 'exit 0' RTMIN+3; kill -RTMIN+3 $$; exit 1", "passed");
}

#[test]
fn an_orphan_that_a_realtime_signal_kills_does_not_end_the_run() {
    let script = "pid=$(sleep 600 >/dev/null & echo $!); kill -RTMIN+3 $pid
        while [ -e /proc/$pid ]; do sleep 0.01; done";
    let repo = create_repo("");
    assert_same_verdict(&repo, &format!(r#"script: "{script}""#), "passed").assert_exit_code(0);
}

#[test]
fn sigpipe_ends_a_writer() {
    assert_transparent("yes | true || [ ${PIPESTATUS[0]} = 141 ]", "passed");
}

#[test]
fn a_command_has_no_extra_child() {
    let repo = create_repo("");
    assert_same_verdict(&repo, r#"run: "helper has-no-child", timeout: "1m""#, "passed")
        .assert_not_contains("ran again");
}

#[test]
fn a_child_can_be_reaped_as_soon_as_its_pidfd_is_readable() {
    assert_transparent("helper pidfd", "passed");
}

#[test]
fn a_command_keeps_its_name_parent_group_descriptors_signal_state_and_variables() {
    let repo = create_repo("");
    let script = r#"exec >> ../state
        read -r -a stat < /proc/$$/stat
        echo "$0" "$@" "$PWD" $((stat[4] == $$)) $((stat[5] == PPID)) "$(umask)"
        grep -E 'Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; compgen -e; echo END"#;
    repo.write_script("describe", script).write_script("../bin/describe", script);
    for command in ["./describe 'a b'", "describe"] {
        assert_same_verdict(&repo, &format!(r#"run: "{command}""#), "passed")
            .assert_not_contains("ran again");
        let state = repo.drain_file("../state");
        let (untraced, traced) = state.split_at(state.find("END\n").unwrap() + 4);
        assert_eq!(traced, untraced);
    }
}

#[test]
fn a_program_that_cannot_start_has_the_same_error() {
    let repo = create_repo("");
    repo.write_file("no-shebang", "exit 0\n").write_file("no-interpreter", "#!/missing\n");
    for name in ["no-shebang", "no-interpreter"] {
        std::fs::set_permissions(repo.get_path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }
    for program in ["./no-shebang", "./no-interpreter", "./input", "./missing", "missing"] {
        assert_same_verdict(&repo, &format!(r#"run: "{program}""#), "error");
        repo.run_cli("plan g").assert_contains("traced").assert_not_contains("not traced");
    }
}

#[test]
fn a_gate_that_deletes_the_runner_is_still_cleaned_up_and_passes() {
    let repo = create_repo(r#"setup: "rm -f ../runner", run: "record", cleanup: "record cleanup""#);
    repo.run_command(repo.build_command("cp").args(["../bin/gatework", "../runner"]))
        .assert_exit_code(0);
    let mut command = repo.build_command(repo.get_sibling_path("runner"));
    repo.spawn_wrapped(&mut command, "gate g").wait().assert_verdicts("g=passed");
    assert_eq!(drain_records(&repo), "cleanup=untraced untraced cleanup=untraced");
}

#[test]
fn file_tests_stay_correct_while_background_jobs_end() {
    let script = "i=0; while [ $i -lt 5000 ]; do
        case $i in *0) true & esac
        [ -f input ] || exit 1; i=$((i + 1)); done; wait";
    assert_transparent(&format!("sh -c '{script}'"), "passed");
}

#[test]
fn only_a_handled_signal_interrupts_a_socket_read_or_epoll_wait() {
    let repo = create_repo("");
    assert_same_verdict(&repo, r#"script: "record; helper signals""#, "passed");
    let expected = if cfg!(target_arch = "x86_64") { "traced" } else { "traced untraced" };
    assert_eq!(drain_records(&repo), expected);
}

#[test]
fn a_stream_of_ignored_signals_does_not_postpone_a_timeout_forever() {
    assert_same_verdict(&create_repo(""), r#"run: "helper signal-stream""#, "passed");
}

#[test]
fn a_stopped_job_is_reported_as_stopped_and_continues() {
    let script = "set -m; sh -c 'kill -TSTP $$; exit 7' & pid=$!
        until [[ $(</proc/$pid/stat) == *') T '* ]]; do sleep 0.01; done
        kill -CONT $pid; set +m; while kill -0 $pid; do sleep 0.01; done
        wait $pid || [ $? = 7 ]";
    let repo = create_repo("");
    assert_same_verdict(&repo, &format!(r#"script: "{script}""#), "passed");
}

#[test]
fn a_program_that_one_of_many_threads_executes_is_traced() {
    let repo = create_repo("");
    assert_same_verdict(&repo, r#"run: "helper threads""#, "passed");
    assert_traced_input(&repo, "input", "failed");
}
