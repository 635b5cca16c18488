//! The types that `gates.ron` deserializes into. Their field and variant names are the file format,
//! which `docs/gates-ron.md` specifies.

use serde::{Deserialize, Serialize};

use super::predicate::Predicate;
use super::spanned::{OrderedMap, SpannedString, Timeout};

/// The name of the configuration file in the workspace root.
pub const FILE_NAME: &str = "gates.ron";
/// The value of a gate's `on` that selects the local machine.
pub const LOCAL_HOST: &str = "local";

/// The built-in subcommands. No gate or suite may have one of these names.
pub const SUBCOMMAND_NAMES: &[&str] = &[
    "cache",
    "completions",
    "doctor",
    "gate",
    "graph",
    "help",
    "hook",
    "init",
    "list",
    "merge",
    "mutate",
    "plan",
    "validate",
    "why",
];

/// The top level of `gates.ron`.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub gates: OrderedMap<Gate>,
    /// Named lists of gates and other suites.
    #[serde(default)]
    pub suites: OrderedMap<Vec<SpannedString>>,
    /// Variables for every gate and service, assigned in order.
    #[serde(default)]
    pub env: OrderedMap<SpannedString>,
    /// Globs of the inherited variables that a cached gate does not get unless it names them.
    #[serde(default)]
    pub ignore_env: Vec<SpannedString>,
    /// Names of the variables whose values are masked in all output.
    #[serde(default)]
    pub secrets: Vec<SpannedString>,
    /// Git-ignored paths that other checkouts of the workspace also need.
    #[serde(default)]
    pub carry: Vec<SpannedString>,
    #[serde(default)]
    pub services: OrderedMap<Service>,
    #[serde(default)]
    pub hosts: OrderedMap<Host>,
}

/// One check: a command, and the conditions under which it runs and passes.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Gate {
    /// A description for listings.
    pub about: Option<SpannedString>,
    /// A command that runs without a shell. Exactly one of `run` and `script` is set.
    pub run: Option<SpannedString>,
    /// A bash script.
    pub script: Option<SpannedString>,
    /// The working directory, relative to the workspace root.
    pub dir: Option<SpannedString>,
    pub env: OrderedMap<SpannedString>,
    /// Globs of the inherited variables to keep; `None` applies no filter.
    pub only_env: Option<Vec<SpannedString>>,
    /// Gates that are added to the run, and must pass first.
    pub needs: Vec<SpannedString>,
    /// Gates that run first if they are selected; their failure blocks this gate.
    pub after: Vec<SpannedString>,
    /// Gates that run first if they are selected, with any verdict.
    pub after_any: Vec<SpannedString>,
    /// The gate is skipped if this is false.
    pub when: Option<Predicate>,
    /// The gate's verdict is `error` if any of these is false.
    pub requires: Vec<Predicate>,
    pub timeout: Option<Timeout>,
    /// The timeout for the build that precedes a recognised cargo command.
    pub build_timeout: Option<Timeout>,
    /// Names of mutexes that the gate holds while it runs.
    pub locks: Vec<SpannedString>,
    /// No other gate runs on the machine at the same time.
    pub exclusive: bool,
    /// The gate runs in every shard, and splits its own work by `${SHARD}`.
    pub sharded: bool,
    /// Variables and their values; the gate runs once for each combination, called a cell.
    pub matrix: Option<OrderedMap<Axis>>,
    /// Builds the whole workspace, but runs only the tests of this package.
    pub only_package: Option<SpannedString>,
    pub expect: Expect,
    pub namespaces: Vec<Namespace>,
    /// Runs the gate's processes as root.
    pub root: bool,
    /// A bash script that runs before the command, and may export variables to it.
    pub setup: Option<SpannedString>,
    /// A bash script that runs after the command, whatever its result.
    pub cleanup: Option<SpannedString>,
    pub cleanup_timeout: Option<Timeout>,
    /// Names of the services that must be ready before the gate starts.
    pub services: Vec<SpannedString>,
    /// Whether passes are cached. `None` means that they are if `inputs` is set.
    pub cache: Option<bool>,
    /// `Some(false)` caches the gate without observing what it reads.
    pub trace: Option<bool>,
    /// Patterns of files that the gate depends on, in addition to those that it is seen to read.
    pub inputs: Option<Vec<SpannedString>>,
    /// Patterns of the files that the gate produces.
    pub outputs: Vec<SpannedString>,
    /// The name of the host that runs the gate.
    pub on: Option<SpannedString>,
}

impl Gate {
    /// Returns true if the gate's passes are stored and reused.
    pub fn is_cached(&self) -> bool {
        self.cache.unwrap_or(self.inputs.is_some())
    }

    /// Returns true if a sandbox server starts the gate's processes, in namespaces or as root.
    pub fn is_sandboxed(&self) -> bool {
        self.root || !self.namespaces.is_empty()
    }

    /// Returns the host named by `on`, or `None` if the gate runs locally.
    pub fn get_remote_host(&self) -> Option<&str> {
        self.on.as_deref().filter(|host| *host != LOCAL_HOST)
    }
}

/// The source of the values of one matrix variable.
#[derive(Debug, Clone, Deserialize)]
pub enum Axis {
    /// The listed values.
    Each(Vec<SpannedString>),
    /// The lines that this command prints.
    Lines(SpannedString),
    /// The paths that match this pattern.
    Glob(SpannedString),
    /// The names of the workspace's packages.
    Packages,
    /// The names of the workspace's packages, without the listed ones.
    PackagesExcept(Vec<SpannedString>),
}

/// Conditions on a gate's output that must hold in addition to exit code 0.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Expect {
    /// The minimum number of executed tests, proofs, fuzz runs or mutants.
    pub at_least: Option<u64>,
    /// The exact number of them.
    pub exactly: Option<u64>,
    /// A pattern with `{count}` that extracts that number from an unrecognised tool's output.
    pub count: Option<SpannedString>,
    /// Text that the output must contain.
    pub output: Option<SpannedString>,
    /// Mutants that time out under cargo-mutants do not fail the gate.
    pub allow_timeouts: bool,
}

/// A kind of Linux namespace.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Namespace {
    Net,
    Mount,
    Uts,
    Pid,
    Ipc,
}

/// A background process, such as a database, that gates depend on.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Service {
    pub run: Option<SpannedString>,
    pub script: Option<SpannedString>,
    pub dir: Option<SpannedString>,
    pub ready: Ready,
    pub ready_timeout: Option<Timeout>,
    #[serde(default)]
    pub env: OrderedMap<SpannedString>,
}

/// The readiness check of a service.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Ready {
    /// `${PORT}` accepts a TCP connection.
    Port,
    /// The service prints this text.
    Log(SpannedString),
    /// This command succeeds.
    Probe(SpannedString),
}

/// The transport to a machine that runs gates.
#[derive(Debug, Clone, Deserialize)]
pub enum Host {
    /// An ssh destination.
    Ssh(SpannedString),
    /// The name of a Lima instance.
    Lima(SpannedString),
    /// Arguments for virtme-ng.
    Virtme(Vec<SpannedString>),
    /// Arguments for `srun`.
    Slurm(Vec<SpannedString>),
    /// A command prefix that runs its remaining arguments on the machine.
    Via(Vec<SpannedString>),
}
