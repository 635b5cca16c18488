//! Parsers for cargo's command lines, configuration and dep-info files.

#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

mod build_info;
pub mod command;
pub mod config;
pub mod dep_info;
mod rewrite;
pub mod script;
#[cfg(test)]
mod tests;
