//! A model-based test of traced gates: generated scripts, random edits and runs, where the verdicts
//! with the cache must equal those of untraced copies of the gates under `--no-cache`.
//!
//! Each script records all that it observed, so a false hit is detected even when its verdict is
//! correct by chance.

use std::collections::{HashMap, HashSet};
use std::fmt;

use fastrand::Rng;

use super::edits::{Fixture, GATE_NAMES};

/// One in this many steps is a run, on average. The others are edits.
const STEPS_PER_RUN: u8 = 12;

/// All but the first two fields count gates, of which a run has several.
#[derive(Default)]
pub struct Statistics {
    step_count: usize,
    run_count: usize,
    hit_count: usize,
    pass_count: usize,
    failure_count: usize,
    /// The gates that executed although their observation had passed before.
    repeated_pass_count: usize,
}

impl Statistics {
    pub fn merge(self, other: Self) -> Self {
        Statistics {
            step_count: self.step_count + other.step_count,
            run_count: self.run_count + other.run_count,
            hit_count: self.hit_count + other.hit_count,
            pass_count: self.pass_count + other.pass_count,
            failure_count: self.failure_count + other.failure_count,
            repeated_pass_count: self.repeated_pass_count + other.repeated_pass_count,
        }
    }

    /// Asserts that the runs had enough hits, passes and failures to test anything.
    pub fn assert_coverage(&self) {
        let minimum = self.run_count / 4;
        assert!(
            self.hit_count > minimum && self.pass_count > minimum && self.failure_count > 0,
            "too little coverage: {self}"
        );
    }
}

impl fmt::Display for Statistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { step_count, run_count, hit_count, pass_count, failure_count, .. } = self;
        let compute_rate = |total: usize| 100 * hit_count / total.max(1);
        write!(
            f,
            "{step_count} steps, {run_count} runs: {hit_count} cached, {pass_count} passed, \
             {failure_count} failed; the hit rate is {}% of all verdicts, and {}% of those whose \
             observation had passed before",
            compute_rate(hit_count + pass_count + failure_count),
            compute_rate(hit_count + self.repeated_pass_count),
        )
    }
}

struct Model {
    fixture: Fixture,
    /// The script and the observation of every gate that executed and passed.
    passed: HashSet<(String, String)>,
    statistics: Statistics,
}

/// Executes `step_count` random edits and runs in a new repository.
pub fn run_model(seed: u64, step_count: usize) -> Statistics {
    let mut rng = Rng::with_seed(seed);
    let statistics = Statistics { step_count, ..Statistics::default() };
    let mut model = Model { fixture: Fixture::new(rng.fork()), passed: HashSet::new(), statistics };
    for step in 0..step_count {
        match rng.u8(..STEPS_PER_RUN) {
            0 => model.compare_runs(&format!("seed {seed}, step {step}")),
            _ => model.fixture.apply_random_edit(),
        }
    }
    model.statistics
}

impl Model {
    /// Runs gatework with `args`, and returns the verdict of each gate by its name.
    fn collect_verdicts(&self, args: &str) -> HashMap<String, String> {
        let mut command = self.fixture.repo.build_cli_command(args);
        command.envs(self.fixture.setting.map(|value| ("SETTING", value)));
        let output = command.output().unwrap();
        let stdout = str::from_utf8(&output.stdout).unwrap();
        let parse_line = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [verdict @ ("passed" | "cached" | "failed"), gate, ..] => {
                Some((gate.to_owned(), verdict.to_owned()))
            }
            _ => None,
        };
        let verdicts: HashMap<_, _> = stdout.lines().filter_map(parse_line).collect();
        assert_eq!(verdicts.len(), GATE_NAMES.len(), "{output:?}");
        assert!(!stdout.contains("not traced") && !stdout.contains("without tracing"), "{stdout}");
        verdicts
    }

    /// Returns the observation of `gate`, and deletes it, so that it is never mistaken for a later one.
    fn take_observation(&self, gate: &str) -> String {
        let path = self.fixture.base.join("observations").join(gate);
        let observation = self.fixture.repo.read_file(&path);
        std::fs::remove_file(path).unwrap();
        observation
    }

    /// Compares a cached run with a reference run. `context` prefixes assertion messages.
    fn compare_runs(&mut self, context: &str) {
        // Gates run one at a time, because some move an input away temporarily.
        let verdicts = self.collect_verdicts("cached --jobs 1");
        let references = self.collect_verdicts("reference --jobs 1 --no-cache");
        self.statistics.run_count += 1;
        for (gate, script) in GATE_NAMES.into_iter().zip(&self.fixture.scripts) {
            let (verdict, reference) = (verdicts[gate].as_str(), format!("{gate}-reference"));
            let observation = self.take_observation(&reference);
            let details = format!("{context}: {gate} observes {observation}{}", script.text);
            assert_eq!(verdict.replace("cached", "passed"), references[&reference], "{details}");
            if verdict != "cached" {
                assert_eq!(self.take_observation(gate), observation, "not idempotent at {details}");
            }
            let (key, statistics) = ((script.text.clone(), observation), &mut self.statistics);
            match verdict {
                "cached" => {
                    assert!(self.passed.contains(&key), "a false hit at {details}");
                    statistics.hit_count += 1;
                }
                "passed" => {
                    statistics.repeated_pass_count += usize::from(!self.passed.insert(key));
                    statistics.pass_count += 1;
                }
                _ => statistics.failure_count += 1,
            }
        }
    }
}

#[test]
fn the_cache_never_changes_the_verdict_of_a_traced_gate() {
    run_model(1, 500).assert_coverage();
}
