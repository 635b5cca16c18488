//! Mutation testing from a catalogue in which each mutant is declared explicitly.
//!
//! A *spec* declares source edits and the tests that must fail for them. The *mutant* is the source
//! with those edits applied. The *baseline* is a run of the same tests on the unmutated source. The
//! mutant is *caught* if its expected tests pass in the baseline and fail under the mutant.
//!
//! `catalogue`, `grading` and `schemata` are pure; `runner` does all the I/O.

pub mod catalogue;
pub mod grading;
pub mod runner;
pub mod schemata;
