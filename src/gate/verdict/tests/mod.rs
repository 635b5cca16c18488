//! Tests that go from a command and its output to a verdict.

mod chunking;
mod empty_runs;
mod other_tools;
mod support;
mod test_runners;
mod verdicts;
