//! The data model of `mutations.toml`. A spec is one `[[control]]` table, which the manual and the
//! messages call a row.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{self, Hash};
use std::time::Duration;

use regex_lite::Regex;

use crate::digest::{Digest, Hasher};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
pub const DEFAULT_BUILD_TIMEOUT: Duration = Duration::from_secs(1800);

/// The argument of `command` and `list_command` that is replaced by a test name.
pub const TEST_PLACEHOLDER: &str = "{test}";

/// Cargo's target selectors that take no value.
pub const TARGET_GROUP_FLAGS: [&str; 6] =
    ["--lib", "--tests", "--bins", "--examples", "--benches", "--all-targets"];
/// Cargo's target selectors that take a target name.
pub const NAMED_TARGET_FLAGS: [&str; 4] = ["--test", "--bin", "--example", "--bench"];

/// The valid tables of one catalogue file.
#[derive(Debug, Default)]
pub struct Catalogue {
    pub prebuild: Vec<PrebuildStep>,
    /// Sorted by id.
    pub specs: Vec<MutantSpec>,
    /// By spec id. Stored separately, so that moving a spec within the file does not change it.
    pub offsets: BTreeMap<String, SpecOffsets>,
}

impl Catalogue {
    /// Returns the programs other than cargo that replaying the catalogue may start.
    pub fn list_programs(&self) -> BTreeSet<&str> {
        let mut names: BTreeSet<&str> =
            self.prebuild.iter().map(|step| step.command[0].as_str()).collect();
        for spec in &self.specs {
            match &spec.runner {
                Runner::Cargo(tests) => names.extend(tests.nextest.then_some("cargo-nextest")),
                Runner::Command(tests) => {
                    names.insert(&tests.command[0]);
                    names.extend(tests.audit.iter().map(|audit| audit.command[0].as_str()));
                }
                Runner::Output(comparison) => names.extend([comparison.command[0].as_str()]),
            }
        }
        names
    }
}

/// The byte offsets of a spec's values in the catalogue text, for diagnostics.
#[derive(Debug, Default)]
pub struct SpecOffsets {
    pub id: usize,
    pub test_file: usize,
    pub expect_red: usize,
    /// The offset of each edit's `old`.
    pub anchors: Vec<usize>,
}

/// A `[[prebuild]]` table: a command that runs before the builds and tests of every spec.
#[derive(Debug, Clone, PartialEq, Hash)]
pub struct PrebuildStep {
    pub name: String,
    pub command: Vec<String>,
    pub timeout: Duration,
}

/// The edits that produce one mutant, and the tests that must fail for it.
#[derive(Debug, Clone, PartialEq, Hash)]
pub struct MutantSpec {
    pub id: String,
    /// A description of the behaviour that the tests protect.
    pub guards: String,
    /// The file that defines the expected tests.
    pub test_file: String,
    /// Never empty.
    pub edits: Vec<Edit>,
    pub scope: Option<Scope>,
    pub runner: Runner,
    /// The names of the tests that must fail: the expected tests.
    pub expect_red: Vec<String>,
    /// Must occur in the output of each expected test that fails.
    pub expect_message: Option<ExpectedMessage>,
    /// No test outside `expect_red` may newly fail.
    pub only: bool,
    /// If set, a test that a signal kills counts as failed. Contains the author's justification.
    pub signal_is_catch: Option<String>,
    pub expected_outcome: ExpectedOutcome,
    /// The `target_os` values on which the spec runs. Empty means all.
    pub platforms: Vec<String>,
    /// The timeout of one test command.
    pub timeout: Duration,
    pub build_timeout: Duration,
}

impl MutantSpec {
    pub fn get_cargo_tests(&self) -> Option<&CargoTests> {
        match &self.runner {
            Runner::Cargo(tests) => Some(tests),
            Runner::Command(_) | Runner::Output(_) => None,
        }
    }

    /// Returns a copy that runs every test of the package, or `None` if this spec already does so
    /// or does not use cargo.
    pub fn widen_to_package(&self) -> Option<MutantSpec> {
        let tests = self.get_cargo_tests()?;
        let all_tests =
            CargoTests { target: Vec::new(), select: TestSelection::Targets, ..tests.clone() };
        (all_tests != *tests)
            .then(|| MutantSpec { runner: Runner::Cargo(all_tests), ..self.clone() })
    }

    /// Returns true if `--broad` runs tests beyond this spec's own selection.
    pub fn can_widen(&self) -> bool {
        match &self.runner {
            Runner::Cargo(tests) => tests.select == TestSelection::Targets,
            Runner::Command(tests) => tests.audit.is_some(),
            Runner::Output(_) => false,
        }
    }
}

/// Replaces the single occurrence of `old` in `file` with `new`.
#[derive(Debug, Clone, PartialEq, Hash)]
pub struct Edit {
    pub file: String,
    pub old: String,
    pub new: String,
}

/// Restricts the search for each edit's `old` to a range of the file.
#[derive(Debug, Clone, PartialEq, Hash)]
pub struct Scope {
    /// The range starts after the single occurrence of this text.
    pub after: String,
    /// The range ends at the next occurrence of this text, or at the end of the file if `None`.
    pub before: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Hash)]
pub enum Runner {
    /// `runner = "cargo"` or `runner = "nextest"`.
    Cargo(CargoTests),
    /// `runner = "command"`: runs once per expected test.
    Command(CommandTests),
    /// `runner = "command"` with `catch_on = "output_differs"`.
    Output(OutputComparison),
}

/// The tests of one package, run by `cargo test` or, if `nextest`, by `cargo nextest run`.
#[derive(Debug, Clone, PartialEq, Hash)]
pub struct CargoTests {
    pub nextest: bool,
    pub package: String,
    /// Cargo's target selector arguments, such as `["--test", "contract"]`.
    pub target: Vec<String>,
    pub features: Vec<String>,
    pub no_default_features: bool,
    pub all_features: bool,
    pub ignored: IgnoredTests,
    pub select: TestSelection,
}

/// Whether `#[ignore]`d tests run.
#[derive(Debug, Clone, Copy, PartialEq, Hash)]
pub enum IgnoredTests {
    Skip,
    Include,
    Only,
}

/// Which tests of the selected targets run.
#[derive(Debug, Clone, PartialEq, Hash)]
pub enum TestSelection {
    /// All of them.
    Targets,
    /// Those in `expect_red`.
    Expected,
    /// Those whose name contains this substring.
    Filter(String),
    /// Those with exactly these names.
    Tests(Vec<String>),
}

/// Tests that a custom command runs, one process per test name.
#[derive(Debug, Clone, PartialEq, Hash)]
pub struct CommandTests {
    /// Runs one test. Contains `TEST_PLACEHOLDER`.
    pub command: Vec<String>,
    /// Matches the number of executed tests in the output of `command`.
    pub count_pattern: String,
    /// Prints the tests that match `TEST_PLACEHOLDER` as a JSON list, for `mutate check`.
    pub list_command: Option<Vec<String>>,
    pub audit: Option<BroadAudit>,
}

/// A command that runs every test and writes a JUnit report, for `--broad`.
#[derive(Debug, Clone, PartialEq, Hash)]
pub struct BroadAudit {
    pub command: Vec<String>,
    /// The path of the report.
    pub report: String,
    /// `broad_id`: builds a test name from the attributes of a JUnit test case.
    pub id_template: String,
    /// A test case's target is the path of its enclosing suites instead of its `classname`.
    pub target_from_suites: bool,
}

/// Returns true if `template` contains `{name}`, and no braces outside the known placeholders.
pub fn is_valid_id_template(template: &str) -> bool {
    const PLACEHOLDERS: [&str; 4] = ["{name}", "{classname}", "{file}", "{suite}"];
    let literal_text = PLACEHOLDERS
        .iter()
        .fold(template.to_owned(), |text, placeholder| text.replace(placeholder, " "));
    template.contains("{name}") && !literal_text.contains(['{', '}'])
}

/// A command whose stdout is compared between the baseline and the mutant.
#[derive(Debug, Clone, PartialEq, Hash)]
pub struct OutputComparison {
    pub command: Vec<String>,
    /// `output_normalize`: matches are removed before the comparison.
    pub ignored_patterns: Vec<Pattern>,
}

/// The outcome that the spec's author declares for the mutant.
#[derive(Debug, Clone, PartialEq, Hash)]
pub enum ExpectedOutcome {
    /// The expected tests fail.
    Caught,
    /// The expected tests fail, and under `--broad` tests in `targets` may fail too.
    Hub { reason: String, targets: Vec<String> },
    /// The mutant does not change behaviour, so no test may fail. `guard` is `equivalent_guard`.
    Equivalent { reason: String, guard: String },
    /// No test can reach the mutated code, for the given reason. The spec is not run.
    Unreachable(String),
    /// The mutant is verified manually, for the given reason. The spec is not run.
    DeskOnly(String),
}

#[derive(Debug, Clone, PartialEq, Hash)]
pub enum ExpectedMessage {
    Substring(String),
    Pattern(Pattern),
}

impl ExpectedMessage {
    pub fn is_in(&self, output: &str) -> bool {
        match self {
            ExpectedMessage::Substring(text) => output.contains(text),
            ExpectedMessage::Pattern(pattern) => pattern.0.is_match(output),
        }
    }
}

/// A regular expression that is compared and hashed by its source text.
#[derive(Debug, Clone)]
pub struct Pattern(pub Regex);

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl Hash for Pattern {
    fn hash<H: hash::Hasher>(&self, state: &mut H) {
        self.0.as_str().hash(state);
    }
}

/// Returns a collision-resistant digest of a spec, or of parts of one. It is stable only for one
/// build of gatework, because it depends on the `Hash` implementations.
pub fn compute_digest(value: &impl Hash) -> Digest {
    struct HashWriter(Hasher);

    impl hash::Hasher for HashWriter {
        fn write(&mut self, bytes: &[u8]) {
            self.0.add_field(bytes);
        }

        fn finish(&self) -> u64 {
            let digest = self.0.finish();
            u64::from_le_bytes(std::array::from_fn(|index| digest.as_bytes()[index]))
        }
    }

    let mut writer = HashWriter(Hasher::default());
    value.hash(&mut writer);
    writer.0.finish()
}
