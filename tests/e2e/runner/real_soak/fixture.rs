//! A random graph of gates, with the expected behaviour of each and a record of what it did.

use fastrand::Rng;

use crate::support::Repo;

/// The script of every gate, called as `gate.sh NAME BEHAVIOR LOCK`. It appends one byte to
/// `../events/NAME.started` first, and one to `../events/NAME.succeeded` last.
const GATE_SCRIPT: &str = r#"
name=$1; echo >> ../events/$name.started
if [ "$3" = locked ]; then exec 9>> ../events/lock; flock -n 9 || echo >> ../events/overlap; fi
[ -z "${SERVER:-}" ] || [ -e "$SERVER/up" ] || echo >> ../events/no-service
case $2 in
    Fail) exit 3 ;;
    Crash) kill -SEGV $$ ;;
    Hang) set -m; (sleep 600 >/dev/null 2>&1 9>&- &); sleep 600 9>&- ;;
    TrapTerm) trap 'exit 0' TERM; sleep 600 9>&- & wait ;;
    LargeOutput) head -c 7000000 /dev/zero ;;
    Fork) sleep 600 9>&- & ;;
    Mount) mkdir "$GATEWORK_TMP/tree" && mount --rbind . "$GATEWORK_TMP/tree" || exit 1 ;;
    ReadInput) grep -q good "$name.txt" || exit 1 ;;
esac
echo >> ../events/$name.succeeded"#;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Behavior {
    Pass,
    Fail,
    Crash,
    Hang,
    /// Hangs, and exits with code 0 on SIGTERM.
    TrapTerm,
    LargeOutput,
    Fork,
    /// Leaves the working tree bind-mounted in its temp directory.
    Mount,
    /// Passes if its input file contains `good`. It is the only cacheable behaviour.
    ReadInput,
}

pub struct Gate {
    pub name: String,
    pub behavior: Behavior,
    /// Indices into `SoakFixture::gates`.
    pub needs: Vec<usize>,
    pub has_cleanup: bool,
}

pub struct SoakFixture {
    pub repo: Repo,
    pub gates: Vec<Gate>,
}

impl SoakFixture {
    pub fn new(rng: &mut Rng) -> Self {
        use Behavior::{Crash, Fail, Fork, Hang, LargeOutput, Mount, Pass, ReadInput, TrapTerm};
        let behaviors = [
            Pass,
            Pass,
            Pass,
            ReadInput,
            ReadInput,
            ReadInput,
            ReadInput,
            Fail,
            Crash,
            Hang,
            TrapTerm,
            LargeOutput,
            Fork,
            Mount,
        ];
        let (mut gates, mut gate_entries) = (Vec::new(), String::new());
        for index in 0..rng.usize(2..8) {
            let (name, behavior) = (format!("g{index}"), behaviors[rng.usize(..behaviors.len())]);
            let needs: Vec<usize> = (0..index).filter(|_| rng.u8(..5) == 0).collect();
            let [has_lock, has_namespaces, has_service, has_setup, has_cleanup, is_exclusive] =
                [4, 4, 5, 5, 3, 12].map(|denominator| rng.u8(..denominator) == 0);
            let cleanup = format!(r#"cleanup: "echo >> ../events/{name}.cleaned","#);
            let inputs = format!(r#"inputs: ["{name}.txt", "gate.sh"],"#);
            let fields = [
                (has_lock, r#"locks: ["x"],"#),
                (
                    has_namespaces || behavior == Mount,
                    if behavior == Mount || rng.bool() {
                        "namespaces: [Net, Mount, Pid],"
                    } else {
                        "namespaces: [Net],"
                    },
                ),
                (has_service, r#"services: ["db"],"#),
                // The duration of `setup` would count against the short timeouts.
                (has_setup && !matches!(behavior, Hang | TrapTerm), r#"setup: "sleep 600 &","#),
                (has_cleanup, &cleanup),
                (is_exclusive, "exclusive: true,"),
                (behavior == ReadInput, &inputs),
                (matches!(behavior, Hang | TrapTerm), r#"timeout: "100ms","#),
            ];
            let fields: String = fields
                .iter()
                .filter(|(is_enabled, _)| *is_enabled)
                .map(|(_, field)| *field)
                .collect();
            let dependency_names: Vec<String> =
                needs.iter().map(|index| format!("g{index}")).collect();
            let lock = if has_lock { "locked" } else { "free" };
            gate_entries += &format!(
                r#""{name}": (run: "./gate.sh {name} {behavior:?} {lock}", needs: {dependency_names:?}, {fields}),"#
            );
            gates.push(Gate { name, behavior, needs, has_cleanup });
        }
        let names: Vec<&str> = gates.iter().map(|gate| gate.name.as_str()).collect();
        let repo = Repo::new(&format!(
            r#"(suites: {{ "all": {names:?} }}, gates: {{ {gate_entries} }},
                services: {{ "db": (
                    script: "touch $SERVER/up; echo up; sleep 600",
                    ready: Log("up"),
                    env: {{ "SERVER": "${{GATEWORK_TMP}}" }},
                ) }})"#
        ));
        repo.write_script("gate.sh", GATE_SCRIPT);
        let fixture = SoakFixture { repo, gates };
        fixture.edit_inputs(rng);
        fixture.repo.commit_all();
        fixture
    }

    /// Rewrites each gate's input file. Both contents have the same size, so only hashing or a
    /// timestamp can detect the change.
    pub fn edit_inputs(&self, rng: &mut Rng) {
        for gate in &self.gates {
            self.repo.write_file(
                format!("{}.txt", gate.name),
                if rng.u8(..4) > 0 { "good" } else { "fail" },
            );
        }
    }

    pub fn would_succeed(&self, gate: &Gate) -> bool {
        match gate.behavior {
            Behavior::Pass | Behavior::LargeOutput | Behavior::Fork | Behavior::Mount => true,
            Behavior::ReadInput => self.repo.read_file(format!("{}.txt", gate.name)) == "good",
            Behavior::Fail | Behavior::Crash | Behavior::Hang | Behavior::TrapTerm => false,
        }
    }

    pub fn clear_events(&self) {
        let _ = std::fs::remove_dir_all(self.repo.get_sibling_path("events"));
        std::fs::create_dir(self.repo.get_sibling_path("events")).unwrap();
    }

    /// Returns how many times `gate` recorded `event`. Its file is created at the first occurrence.
    pub fn count_events(&self, gate: &Gate, event: &str) -> usize {
        assert!(self.repo.exists("../events"), "the events directory does not exist");
        let events = self.repo.try_read_file(format!("../events/{}.{event}", gate.name));
        events.map_or(0, |events| events.len())
    }

    /// Lists the processes, in any namespace, whose working directory or `HOME` is in this fixture.
    pub fn list_processes(&self) -> Vec<String> {
        let parent = self.repo.root.parent().unwrap();
        let home = format!("HOME={}", parent.join("home").display());
        let processes = std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
        // A process may exit during the scan, or belong to another user.
        let try_read = |path: std::path::PathBuf| {
            std::fs::read(path).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        };
        processes
            .filter(|process| {
                process.join("cwd").read_link().is_ok_and(|cwd| cwd.starts_with(parent))
                    || try_read(process.join("environ"))
                        .is_some_and(|environ| environ.contains(&home))
            })
            .map(|process| {
                format!("{}: {:?}", process.display(), try_read(process.join("cmdline")))
            })
            .collect()
    }
}
