//! The reasons for building a mutant separately instead of in the shared build.

use std::fmt;

/// Why a mutant is excluded from the shared build. It is reported as `own_build_reason`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OwnBuildReason {
    // Found by analysing the spec and the source.
    EquivalentMutant,
    SignalIsCatch,
    TestRunsCargo,
    NotRustSource,
    NoPackage,
    RunsDuringBuild,
    UnusedCodeDenied,
    SourceEmbedded,
    OutsideFunctionBody,
    ConstFunction,
    ReturnsImplTrait,
    AttributeMacro,
    CrateRootNotEditable,

    // Found by building the instrumented source.
    SwitchDoesNotCompile,
    FunctionDoesNotCompile,
    MutantDoesNotCompile,
    SharedBuildFailed,

    // Found by timing or running the tests.
    SlowTests,
    CargoRebuilds,
    NotCaught,
    FailsWithSwitchOff,
}

impl fmt::Display for OwnBuildReason {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::EquivalentMutant => "only a catch may come from the shared build",
            Self::SignalIsCatch => {
                "the larger stack frames of the shared build could cause the signal"
            }
            Self::TestRunsCargo => "the test starts a build of its own",
            Self::NotRustSource => "the edited file is not Rust source",
            Self::NoPackage => "the file is in no package of the workspace",
            Self::RunsDuringBuild => "the mutated code runs during the build",
            Self::UnusedCodeDenied => {
                "unused code is denied, so the mutant alone might not compile"
            }
            Self::SourceEmbedded => "the file's text is read during the build",
            Self::OutsideFunctionBody => "the edit is not inside a function's body",
            Self::ConstFunction => "the edit is in a `const fn`",
            Self::ReturnsImplTrait => {
                "the function returns `impl Trait`, whose type the original body would determine"
            }
            Self::AttributeMacro => "an attribute macro may rewrite the function",
            Self::CrateRootNotEditable => "a crate root cannot be edited",
            Self::SwitchDoesNotCompile => "the switch module does not compile in this crate",
            Self::FunctionDoesNotCompile => "the function does not compile with a switch in it",
            Self::MutantDoesNotCompile => "the mutant does not compile in the shared build",
            Self::SharedBuildFailed => "the shared build failed",
            Self::SlowTests => "its tests take longer than a build",
            Self::CargoRebuilds => "cargo rebuilds the package on every run",
            Self::NotCaught => "it was not caught in the shared build",
            Self::FailsWithSwitchOff => {
                "its tests also fail in the shared build with the switch off"
            }
        })
    }
}

impl std::error::Error for OwnBuildReason {}
