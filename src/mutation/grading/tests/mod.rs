//! Unit tests of grading.

mod runners;
mod verdicts;
