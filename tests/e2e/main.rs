//! End-to-end tests. Each runs the real binary in a temporary repository with a temporary home.

mod adopt;
mod cache;
mod hosts;
mod mutate;
mod runner;
mod support;
mod tools;
#[cfg(target_os = "linux")]
mod trace;
