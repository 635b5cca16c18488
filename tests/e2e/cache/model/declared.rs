//! A model-based test of gates with `inputs` and `outputs`: random edits and runs in one
//! repository, where the verdicts with the cache must equal those of `--no-cache`.
//!
//! Each gate records all the inputs that it observed, so a false hit is detected even when its
//! verdict is correct by chance.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use fastrand::Rng;

use crate::cache::write_preserving_mtime;
use crate::support::Repo;

const GATES_RON: &str = r#"(
    suites: { "all": ["tree", "text", "named", "use"] },
    gates: {
        "tree": (run: "bash observe.sh tree 'a/*' 'a/sub/*'", inputs: ["a/**"]),
        "text": (run: "bash observe.sh text 'b/*.txt' 'a/sub/*.txt'", inputs: ["**/*.txt", "!a/*.txt"]),
        "named": (run: "bash observe.sh named ignored/x.txt b/y", inputs: ["ignored/x.txt", "b/y", ".gitignore"]),
        "make": (script: "read -r x < b/x.txt || true; echo ${x:-} > made", inputs: ["b/*"], outputs: ["made"]),
        "use": (needs: ["make"], run: "bash observe.sh use made", only_env: ["PATH"], inputs: [".gitignore"]),
    },
)"#;

/// The script of the gates. It records the state of its inputs in `../observed-GATE` without
/// spawning a process, and fails for about a third of all states.
const OBSERVE_SCRIPT: &str = r#"gate=$1; shift; observed="${SETTING-unset}"
for file in $@; do
    [ -f "$file" ] || continue
    read -r content < "$file"
    observed="$observed $file=$content"
    [ -x "$file" ] && observed="$observed,x"
    [ -L "$file" ] && observed="$observed,link"
done
echo "$observed" > "../observed-$gate"
ones=${observed//[^1x]/}
[ $((${#ones} % 3)) != 2 ]
"#;

const FILES: [&str; 9] = [
    "a/x.txt",
    "a/y",
    "a/sub/x.txt",
    "a/sub/y",
    "b/x.txt",
    "b/y",
    "b/z.txt",
    "ignored/x.txt",
    "other",
];

#[derive(Default, Debug)]
pub struct RunCounts {
    run_count: usize,
    hit_count: usize,
    pass_count: usize,
    failure_count: usize,
}

struct Model {
    repo: Repo,
    rng: Rng,
    setting: Option<&'static str>,
    /// The gate name and observed inputs of every run that executed and passed.
    passed: HashSet<(String, String)>,
    counts: RunCounts,
}

/// Executes `step_count` random edits and runs, and asserts that they covered hits, passes and
/// failures.
pub fn run_model(seed: u64, step_count: usize) -> RunCounts {
    let repo = Repo::new(GATES_RON);
    repo.write_file("observe.sh", OBSERVE_SCRIPT).write_file(".gitignore", "/ignored\n/made\n");
    for file in
        FILES.iter().chain(&["a/constant", "b/constant.txt", "a/sub/constant", "b/sub/constant"])
    {
        repo.write_file(file, "0\n");
    }
    repo.commit_all();
    let mut model = Model {
        repo,
        rng: Rng::with_seed(seed),
        setting: None,
        passed: HashSet::new(),
        counts: RunCounts::default(),
    };
    for step in 0..step_count {
        if model.rng.u8(..3) == 0 {
            model.compare_runs(&format!("seed {seed}, step {step}"))
        } else {
            model.apply_random_edit()
        }
    }
    let RunCounts { run_count, hit_count, pass_count, failure_count } = model.counts;
    assert!(
        hit_count > run_count && pass_count > run_count / 4 && failure_count > 0,
        "seed {seed} has too little coverage: {:?}",
        model.counts
    );
    model.counts
}

impl Model {
    /// Applies one random edit. One that is impossible, such as renaming a deleted file, is a
    /// no-op.
    fn apply_random_edit(&mut self) {
        let (repo, rng) = (&self.repo, &mut self.rng);
        let [name, other_name] = [(); 2].map(|()| FILES[rng.usize(..FILES.len())]);
        let (file, other) = (repo.get_path(name), repo.get_path(other_name));
        let content = ["0\n", "1\n"][rng.usize(..2)];
        let run_git = |args: &[&str]| repo.build_command("git").args(args).output().map(drop);
        let _ = match rng.u8(..20) {
            0..=2 => fs::write(&file, content),
            3..=6 if file.is_file() => {
                write_preserving_mtime(repo, name, content);
                Ok(())
            }
            3..=7 => fs::remove_file(&file).or_else(|_| fs::write(&file, content)),
            8 | 9 => fs::rename(&file, other),
            10 | 11 => {
                fs::set_permissions(&file, Permissions::from_mode([0o644, 0o755][rng.usize(..2)]))
            }
            12 => File::open(&file).and_then(|file| file.set_modified(std::time::UNIX_EPOCH)),
            13 => fs::remove_file(&file).and_then(|()| symlink(other, &file)),
            14 => [("a/sub", "spare"), ("b/sub", "a/sub"), ("spare", "b/sub")]
                .iter()
                .try_for_each(|(from, to)| fs::rename(repo.get_path(from), repo.get_path(to))),
            15 => fs::remove_file(repo.get_path("made"))
                .or_else(|_| fs::write(repo.get_path("made"), content)),
            16 => {
                self.setting = [None, Some(""), Some("1")][rng.usize(..3)];
                Ok(())
            }
            17 => run_git(&[["add", "-A"], ["reset", "-q"]][rng.usize(..2)]),
            _ => run_git(&["reset", "-q", "--hard"]),
        };
    }

    /// Runs all gates, and returns each one's verdict and last observed inputs. The reference run
    /// has `--no-cache` and a separate cache directory.
    fn collect_verdicts(&self, is_reference: bool) -> BTreeMap<String, (String, String)> {
        let mut command =
            self.repo.build_cli_command(if is_reference { "all --no-cache" } else { "all" });
        command.envs(self.setting.map(|value| ("SETTING", value)));
        command.envs(is_reference.then_some(("GATEWORK_CACHE_DIR", "../reference")));
        let output = String::from_utf8(command.output().unwrap().stdout).unwrap();
        let mut verdicts = BTreeMap::new();
        for words in output.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()) {
            if let [verdict @ ("passed" | "cached" | "failed"), gate, ..] = words[..] {
                // `make` does not run `observe.sh`: its output is a copy of what it read.
                let record =
                    if gate == "make" { "made".to_owned() } else { format!("../observed-{gate}") };
                verdicts.insert(gate.to_owned(), (verdict.to_owned(), self.repo.read_file(record)));
            }
        }
        assert_eq!(verdicts.len(), 5, "{output}");
        verdicts
    }

    /// Compares a cached run with a reference run. `context` prefixes assertion messages.
    fn compare_runs(&mut self, context: &str) {
        let cached = self.collect_verdicts(false);
        let made = self.repo.read_file("made");
        let reference = self.collect_verdicts(true);
        assert_eq!(made, self.repo.read_file("made"), "{context}: a stale output");
        self.counts.run_count += 1;
        for ((gate, (verdict, _)), (expected, observed)) in
            cached.into_iter().zip(reference.into_values())
        {
            assert_eq!(
                verdict.replace("cached", "passed"),
                expected,
                "{context}: {gate} observed {observed}"
            );
            let observation = (gate, observed);
            match verdict.as_str() {
                "cached" => {
                    assert!(
                        self.passed.contains(&observation),
                        "{context}: a false hit for {observation:?}"
                    );
                    self.counts.hit_count += 1;
                }
                "passed" => {
                    self.passed.insert(observation);
                    self.counts.pass_count += 1;
                }
                _ => self.counts.failure_count += 1,
            }
        }
    }
}

#[test]
fn the_cache_never_changes_a_verdict() {
    run_model(1, 150);
}
