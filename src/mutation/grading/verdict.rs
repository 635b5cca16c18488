//! The sixteen verdicts: their names, which of them pass, and advice for those that fail.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The outcome of one spec. The expected tests are those in its `expect_red`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// Every expected test fails.
    Caught,
    /// Caught under `--broad`, and the other failing targets are all in `hub_targets`.
    Hub,
    /// Caught under `--broad`, and a target that is not in `hub_targets` fails too.
    CaughtBroadly,
    /// The spec sets `equivalent`, and no test newly fails.
    Equivalent,
    /// Not run: the spec sets `unreachable`.
    Unreachable,
    /// Not run: the spec sets `desk_only`.
    DeskOnly,
    /// Not run: `platforms` excludes this operating system.
    SkippedPlatform,
    /// An expected test passes.
    Survived,
    /// Another test newly fails, and either an expected test passes or `only` is set.
    WrongTest,
    /// An expected test fails without `expect_message` in its output.
    RedForAnotherReason,
    /// An expected test did not run.
    NoTestsRan,
    /// The spec sets `equivalent`, but a test newly fails.
    EquivalentCaught,
    /// An edit cannot be applied.
    AnchorMissing,
    /// The build of the mutant failed.
    DidNotCompile,
    /// The build or the tests of the mutant exceeded their timeout.
    TimedOut,
    /// The mutant could not be graded, for example because the baseline fails.
    Error,
}

impl Verdict {
    #[rustfmt::skip]
    pub const ALL: [Verdict; 16] = [
        Self::Caught, Self::Hub, Self::CaughtBroadly, Self::Equivalent, Self::Unreachable, Self::DeskOnly,
        Self::SkippedPlatform, Self::Survived, Self::WrongTest, Self::RedForAnotherReason, Self::NoTestsRan,
        Self::EquivalentCaught, Self::AnchorMissing, Self::DidNotCompile, Self::TimedOut, Self::Error,
    ];

    /// Returns the name used in reports and by `--accept`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Caught => "CAUGHT",
            Self::Hub => "HUB",
            Self::CaughtBroadly => "CAUGHT_BROADLY",
            Self::Equivalent => "EQUIVALENT",
            Self::Unreachable => "UNREACHABLE",
            Self::DeskOnly => "DESK_ONLY",
            Self::SkippedPlatform => "SKIPPED_PLATFORM",
            Self::Survived => "SURVIVED",
            Self::WrongTest => "WRONG_TEST",
            Self::RedForAnotherReason => "RED_FOR_ANOTHER_REASON",
            Self::NoTestsRan => "NO_TESTS_RAN",
            Self::EquivalentCaught => "EQUIVALENT_CAUGHT",
            Self::AnchorMissing => "ANCHOR_MISSING",
            Self::DidNotCompile => "DID_NOT_COMPILE",
            Self::TimedOut => "TIMED_OUT",
            Self::Error => "ERROR",
        }
    }

    pub fn from_name(name: &str) -> Option<Verdict> {
        Self::ALL.into_iter().find(|verdict| verdict.as_str() == name)
    }

    pub fn is_catch(self) -> bool {
        matches!(self, Self::Caught | Self::Hub | Self::CaughtBroadly)
    }

    pub fn is_not_run(self) -> bool {
        matches!(self, Self::Unreachable | Self::DeskOnly | Self::SkippedPlatform)
    }

    /// Returns true if the verdict passes by default. `--accept` can only restrict this set.
    pub fn is_passing(self) -> bool {
        self.is_catch() || self.is_not_run() || self == Self::Equivalent
    }

    /// Returns the suggested fix for a spec with this verdict.
    pub fn get_advice(self) -> &'static str {
        match self {
            Self::Survived => {
                "make the test fail for this mutant; if the mutant changes no behaviour, set `equivalent`"
            }
            Self::WrongTest => {
                "name the tests that do guard this in `expect_red`, or make the edit smaller"
            }
            Self::RedForAnotherReason => {
                "read the failure: correct `expect_message`, or the test fails for another reason"
            }
            Self::NoTestsRan => {
                "correct the name, `target`, `features` or `ignored`; `mutate check` names near matches"
            }
            Self::EquivalentCaught => {
                "the mutant does change behaviour: remove `equivalent` and name the red test"
            }
            Self::AnchorMissing => "the code has moved: make `old` match exactly once",
            Self::DidNotCompile => "change `new` so that the mutated code compiles",
            Self::TimedOut => {
                "make the test fail instead of hang, or raise `timeout_s` or `build_timeout_s`"
            }
            Self::Error => {
                "remove the cause above; a file that git ignores reaches the scratch checkout only through `carry` in gates.ron"
            }
            Self::CaughtBroadly => {
                "make the edit smaller, or record the other targets with `hub` and `hub_targets`"
            }
            Self::Caught
            | Self::Hub
            | Self::Equivalent
            | Self::Unreachable
            | Self::DeskOnly
            | Self::SkippedPlatform => "`--accept` does not list this verdict",
        }
    }
}

impl Serialize for Verdict {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Verdict {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Verdict::from_name(&String::deserialize(deserializer)?)
            .ok_or_else(|| serde::de::Error::custom("unknown verdict name"))
    }
}
