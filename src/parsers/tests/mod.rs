//! Tests of the parsers on recorded tool output.

mod scanner;
mod test_results;
