//! Parsers for the output of the tools that gates run: libtest, nextest, cargo-mutants, Kani,
//! libFuzzer, Node.js and Bun.
//!
//! [`OutputScanner`] extracts counts and failures from a running gate in bounded memory.
//! [`libtest`] and [`nextest`] also parse a complete output into per-test results.

#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

mod expected;
mod javascript;
mod kani;
mod libfuzzer;
pub mod libtest;
mod lines;
mod mutants;
pub mod nextest;
mod node_reporter;
#[cfg(any(test, kani))]
mod proofs;
mod results;
mod scanner;
#[cfg(test)]
pub mod test_support;
#[cfg(test)]
mod tests;

pub use self::libfuzzer::is_failure_artifact;
pub use self::mutants::MutantResults;
pub use self::node_reporter::add_node_summary_reporter;
pub use self::results::{TestBinary, TestCounts, TestStatus};
pub use self::scanner::{OutputScanner, ParsedOutput};
