//! Mutant schemata, which the manual calls the shared build: many mutants are compiled into one
//! program, and a run-time switch selects the active one.
//!
//! The shared build may only report a catch, and only if a separate build of the mutant would be
//! caught too. In every other case the mutant is built separately, for an `OwnBuildReason`.

#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

mod bodies;
mod build_set;
mod cost;
mod eligibility;
mod hazards;
mod instrument;
mod reason;
mod switch;
#[cfg(test)]
mod tests;

pub use self::build_set::BuildSet;
pub use self::cost::{compute_test_timeout, is_worth_sharing};
pub use self::eligibility::{MutatedBody, SourceAnalysis};
pub use self::instrument::{InstrumentedFile, REBUILD_GUARD, attribute_errors, instrument_sources};
pub use self::reason::OwnBuildReason;
pub use self::switch::{Switch, get_marker_path};
