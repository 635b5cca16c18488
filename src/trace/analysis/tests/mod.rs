//! Tests of the analysis, on files that exist only in memory.

mod cargo_state;
mod connections;
mod events;
mod reads;
mod resolver;
mod support;
mod writes;
