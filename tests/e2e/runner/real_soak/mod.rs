//! A seeded soak test: random gate graphs under signals, concurrent runs and corrupted state.
//! `SOAK_ROUNDS` sets the number of rounds, and `SOAK_SEED` the seed of the first.

mod fixture;

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use fastrand::Rng;
use nix::sys::signal::Signal;

use self::fixture::{Behavior, SoakFixture};
use crate::support::{GATEWORK, RunResult, RunningProcess, wait_until};

const THREAD_COUNT: usize = 4;

#[test]
#[ignore = "slow: run `cargo xtask gate soak`"]
fn injected_faults_cause_no_wrong_verdict_and_leak_no_process_file_or_mount() {
    let read_setting =
        |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (first_seed, round_count) = (read_setting("SOAK_SEED", 0), read_setting("SOAK_ROUNDS", 40));
    let next_seed = AtomicU64::new(first_seed);
    let generate_seeds = || std::iter::repeat_with(|| next_seed.fetch_add(1, Ordering::SeqCst));
    let run_rounds = || {
        let seeds = generate_seeds().take_while(|seed| *seed < first_seed + round_count);
        let spawn_round = |seed: u64| {
            std::thread::Builder::new().name(format!("seed {seed}")).spawn(move || run_round(seed))
        };
        seeds.filter(|seed| spawn_round(*seed).unwrap().join().is_err()).collect::<Vec<_>>()
    };
    let failed_seeds: Vec<u64> = std::thread::scope(|scope| {
        let threads = [(); THREAD_COUNT].map(|()| scope.spawn(run_rounds));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!(failed_seeds, [0; 0], "these seeds violated an invariant");
    println!("{round_count} rounds without a violation");
}

fn run_round(seed: u64) {
    let rng = &mut Rng::with_seed(seed);
    let fixture = SoakFixture::new(rng);
    for injects_faults in [false, true, true, false].into_iter().skip(rng.usize(..3)) {
        fixture.edit_inputs(rng);
        fixture.clear_events();
        // Excludes the state directory, whose `.gitignore` may have been corrupted.
        let status_args = ["status", "--porcelain", "--ignored", "--", ":!target"];
        let snapshot_tree =
            || fixture.repo.run_git(&status_args) + &fixture.repo.run_git(&["diff", "HEAD"]);
        let before = snapshot_tree();
        let runs = if injects_faults {
            run_with_faults(&fixture, rng)
        } else {
            vec![run_without_faults(&fixture)]
        };
        if runs.iter().any(|run| run.exit_code.is_none()) {
            wait_until("the orphaned worker to exit", || fixture.list_processes().is_empty());
        }
        assert_verdicts_match_events(&fixture, &runs);
        assert_eq!(fixture.list_processes(), [""; 0]);
        assert_eq!(fixture.repo.get_sibling_path("tmp").read_dir().unwrap().count(), 0);
        let mounts = std::fs::read_to_string("/proc/self/mountinfo").unwrap();
        assert!(!mounts.contains(fixture.repo.root.parent().unwrap().to_str().unwrap()));
        assert!(
            !fixture.repo.get_sibling_path("events/overlap").exists(),
            "two gates held one lock"
        );
        assert!(
            !fixture.repo.get_sibling_path("events/no-service").exists(),
            "a gate ran without its service"
        );
        assert_eq!(snapshot_tree(), before);
    }
}

/// Runs all gates without fault injection, and asserts the exact verdicts, whatever state earlier
/// runs left.
fn run_without_faults(fixture: &SoakFixture) -> RunResult {
    let run = fixture.repo.run_with_report("all");
    let get_verdict =
        |index: usize| run.get_gate(&fixture.gates[index].name)["verdict"].as_str().unwrap();
    for (index, gate) in fixture.gates.iter().enumerate() {
        let expected: &[&str] = match gate.behavior {
            _ if gate.needs.iter().any(|need| !is_pass(get_verdict(*need))) => &["blocked"],
            _ if fixture.would_succeed(gate) => &["passed", "cached"],
            Behavior::Hang | Behavior::TrapTerm => &["timed-out"],
            _ => &["failed"],
        };
        assert!(
            expected.contains(&get_verdict(index)),
            "{}: expected one of {expected:?}\n{}",
            gate.name,
            run.get_output()
        );
    }
    // Passes must have been stored, or the soak would not exercise the cache.
    let plan = fixture.repo.run_cli("plan all").assert_exit_code(0);
    for (index, gate) in fixture.gates.iter().enumerate() {
        if gate.behavior == Behavior::ReadInput
            && gate.needs.is_empty()
            && is_pass(get_verdict(index))
        {
            let line = format!("{:9}  {}", "cached", gate.name);
            assert!(plan.stdout.contains(&line), "{}{}", run.get_output(), plan.get_output());
        }
    }
    run
}

/// Runs all gates under a random mix of corrupted state, a read-only or full disk, a concurrent run
/// and a signal.
fn run_with_faults(fixture: &SoakFixture, rng: &mut Rng) -> Vec<RunResult> {
    let repo = &fixture.repo;
    let args = format!("all -j {}{}", rng.usize(1..5), ["", " --fail-fast", " -v"][rng.usize(..3)]);
    if rng.u8(..3) == 0 {
        corrupt_files(&repo.get_path("target/gatework"), rng);
    }
    let runs = match rng.u8(..8) {
        0 => vec![spawn_with_faulty_disk(fixture, "mount -o remount,ro,bind $state", &args)],
        1 => {
            let free_kib = 4 * rng.u8(..6);
            let fill = format!(
                "head -c {free_kib}K /dev/zero > $state/reserved; ! cat /dev/zero > $state/fill; rm $state/reserved"
            );
            vec![spawn_with_faulty_disk(fixture, &fill, &args)]
        }
        2..=4 => vec![repo.spawn_with_report(&args), repo.spawn_with_report(&args)],
        _ => vec![repo.spawn_with_report(&args)],
    };
    let signals = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGKILL];
    if let Some(signal) = signals.get(rng.usize(..4)) {
        // This sleep is not synchronization: the time of the signal is a random input.
        std::thread::sleep(Duration::from_millis(1 << rng.u8(..9)).mul_f64(1.0 + rng.f64()));
        runs[0].send_signal(*signal);
    }
    runs.into_iter().map(RunningProcess::wait).collect()
}

/// Starts a run in a private mount namespace, with the state directory on a small tmpfs. The shell
/// command `fault_script` runs first. File permissions could not inject these faults, because they
/// do not restrict root.
fn spawn_with_faulty_disk(fixture: &SoakFixture, fault_script: &str, args: &str) -> RunningProcess {
    let script = format!(
        r#"state=target/gatework; mkdir -p $state ../disk; mount -t tmpfs -o size=2m none ../disk
           tar -C $state --exclude=logs -c . | tar -C ../disk -x; mount --bind ../disk $state
           {fault_script}; exec "$0" "$@""#
    );
    let mut unshare = fixture.repo.build_command("unshare");
    fixture.repo.spawn_wrapped(unshare.args(["-rm", "sh", "-ec", &script, GATEWORK]), args)
}

/// Randomly deletes, truncates or overwrites `path`, or each file under it.
fn corrupt_files(path: &Path, rng: &mut Rng) {
    if let Ok(entries) = path.read_dir() {
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        return paths.iter().for_each(|path| corrupt_files(path, rng));
    }
    let Ok(mut bytes) = std::fs::read(path) else { return };
    let offset = rng.usize(..=bytes.len());
    match rng.u8(..5) {
        0 => return std::fs::remove_file(path).unwrap(),
        1 => bytes.truncate(offset),
        2 => bytes.iter_mut().skip(offset).take(1).for_each(|byte| *byte ^= 1 << rng.u8(..8)),
        3 => rng.fill(&mut bytes[offset..]),
        _ => {}
    }
    std::fs::write(path, bytes).unwrap();
}

/// Asserts that the reports of `runs` agree with the events that the gates recorded.
fn assert_verdicts_match_events(fixture: &SoakFixture, runs: &[RunResult]) {
    let context: String = runs
        .iter()
        .map(|run| format!("{:?} {:.2000}\n", run.exit_code, run.get_output()))
        .collect();
    let (reported, unreported): (Vec<_>, Vec<_>) =
        runs.iter().partition(|run| run.report.is_some());
    // A report may be missing only after a signal, which can arrive before the run has started.
    assert!(unreported.iter().all(|run| matches!(run.exit_code, None | Some(130))), "{context}");
    for run in &reported {
        let gates = run.get_gates();
        assert_eq!(gates.len(), fixture.gates.len(), "{context}");
        let all_pass = gates.iter().all(|gate| is_pass(gate["verdict"].as_str().unwrap()));
        assert!(
            matches!(run.exit_code, None | Some(130))
                || run.exit_code == Some(i32::from(!all_pass)),
            "{context}"
        );
    }
    for gate in &fixture.gates {
        let count_verdicts = |verdicts: &[&str]| {
            let get_verdict =
                |run: &RunResult| run.get_gate(&gate.name)["verdict"].as_str().unwrap().to_owned();
            reported.iter().filter(|run| verdicts.contains(&get_verdict(run).as_str())).count()
        };
        let (started, succeeded) =
            (fixture.count_events(gate, "started"), fixture.count_events(gate, "succeeded"));
        let needs_succeed =
            gate.needs.iter().all(|need| fixture.would_succeed(&fixture.gates[*need]));
        let invariants = [
            (
                "is reported as passed, but did not succeed",
                count_verdicts(&["passed"]) <= succeeded,
            ),
            ("is reported as failed, but did not start", count_verdicts(&["failed"]) <= started),
            (
                "is reported as failed, but should succeed",
                count_verdicts(&["failed", "timed-out"]) == 0 || !fixture.would_succeed(gate),
            ),
            (
                "is a false cache hit",
                count_verdicts(&["cached"]) == 0
                    || (gate.behavior == Behavior::ReadInput && fixture.would_succeed(gate)),
            ),
            (
                "started, but is reported as blocked or cached",
                started <= runs.len() - count_verdicts(&["blocked", "cached"]),
            ),
            (
                "ran after a prerequisite failed",
                needs_succeed || started + count_verdicts(&["cached"]) == 0,
            ),
            (
                "was not cleaned up",
                !gate.has_cleanup || fixture.count_events(gate, "cleaned") >= started,
            ),
        ];
        for (violation, is_satisfied) in invariants {
            assert!(
                is_satisfied,
                "{} {violation}\n{context}\n{}",
                gate.name,
                fixture.repo.read_file("gates.ron")
            );
        }
    }
}

fn is_pass(verdict: &str) -> bool {
    matches!(verdict, "passed" | "cached")
}
