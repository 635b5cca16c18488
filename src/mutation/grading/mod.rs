//! Builds the test commands of a spec, parses their output, and computes the spec's verdict.

#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod baseline;
pub mod entry;
pub mod grade;
pub mod invocation;
pub mod junit;
pub mod listing;
mod names;
pub mod observed;
#[cfg(test)]
mod tests;
pub mod verdict;
