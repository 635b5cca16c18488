//! Decides whether a gate's step passed, from its exit status, its parsed output and its `expect`.

#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

mod context;
mod counts;
mod empty_run;
mod evaluate;
mod findings;
#[cfg(any(test, kani))]
mod proofs;
#[cfg(test)]
mod tests;

pub use self::context::VerdictContext;
pub use self::evaluate::{evaluate_failed_build, evaluate_step};
