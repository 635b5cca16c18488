//! Services, with shell scripts as the servers.

use nix::sys::signal::Signal;

use super::format_wait_loop;
use crate::support::{Repo, is_alive, wait_until};

fn create_service_repo(service: &str, gates: &str) -> Repo {
    Repo::new(&format!(r#"(services: {{ "db": ({service}) }}, gates: {{ {gates} }})"#))
}

const SERVER: &str = r#"script: "echo $$ >> pids; printf 'up and '; sleep 0.05; touch ready; echo running; sleep 600",
    ready: Log("up and running"), env: { "URL": "db://${PORT}" }"#;

#[test]
fn one_instance_serves_all_dependents_uses_no_job_slot_and_stops_after_the_last() {
    let repo = create_service_repo(
        SERVER,
        r#""before": (run: "test ! -e pids"),
           "a": (services: ["db"], after: ["before"], script: "test -e ready; echo $URL > a"),
           "b": (services: ["db"], needs: ["a"], run: "grep -qx ${URL} a"),
           "off": (services: ["db"], when: Env("NO"), run: "true"),
           "then": (after: ["b"], script: "! kill -0 $(cat pids)")"#,
    );
    repo.run_with_report("gate before b off then -j 1").assert_exit_code(0);
    assert_eq!(repo.read_file("pids").lines().count(), 1);
    assert!(repo.read_file("a").trim().strip_prefix("db://").unwrap().parse::<u16>().is_ok());
}

#[test]
fn a_service_that_exits_or_is_never_ready_is_an_error_that_shows_its_log() {
    let dependent_gate = r#""a": (services: ["db"], script: "touch ran; sleep 600")"#;
    let exits_early =
        create_service_repo(r#"script: "echo bad config; exit 3", ready: Port"#, dependent_gate);
    exits_early
        .run_with_report("gate a")
        .assert_exit_code(1)
        .assert_verdicts("a=error")
        .assert_reason("a", "exit code 3")
        .assert_contains("bad config");
    let never_ready = create_service_repo(
        r#"script: "echo loading dataset; sleep 600", ready: Probe("false"), ready_timeout: "2s""#,
        dependent_gate,
    );
    never_ready
        .run_with_report("gate a")
        .assert_exit_code(1)
        .assert_verdicts("a=error")
        .assert_reason("a", "not ready after 2s")
        .assert_contains("loading dataset");
    assert!(!exits_early.exists("ran") && !never_ready.exists("ran"));
    let exits_late = create_service_repo(
        &format!(r#"script: "{}; echo crashed", ready: Probe("true")"#, format_wait_loop("ran")),
        dependent_gate,
    );
    exits_late
        .run_with_report("gate a")
        .assert_exit_code(1)
        .assert_verdicts("a=error")
        .assert_reason("a", "ended while it was needed")
        .assert_contains("crashed");
}

#[test]
fn a_service_is_stopped_when_the_runner_is_terminated_or_killed() {
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let repo = create_service_repo(
            SERVER,
            r#""a": (services: ["db"], script: "echo > started; sleep 600")"#,
        );
        let run = repo.spawn_with_report("gate a");
        repo.wait_for_line("started");
        run.send_signal(signal);
        run.wait();
        wait_until("the service to exit", || !is_alive(&repo.read_file("pids")));
    }
}

#[test]
fn cancelling_a_gate_during_service_startup_does_not_fail_the_service_for_the_next_gate() {
    let repo = Repo::new(&format!(
        r#"(services: {{
                "short-lived": (script: "{}", ready: Probe("true")),
                "slow": (script: "if [ -e tried ]; then echo up; fi; touch tried; sleep 600", ready: Log("up"), ready_timeout: "1h"),
            }},
            gates: {{
                "a": (services: ["short-lived", "slow"], run: "true"),
                "b": (services: ["slow"], after_any: ["a"], run: "true"),
            }})"#,
        format_wait_loop("tried")
    ));
    repo.run_with_report("gate a b").assert_exit_code(1).assert_verdicts("a=error b=passed");
}
