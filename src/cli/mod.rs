//! The command line: argument parsing, dispatch, and one module for each subcommand.

pub mod app;
mod cache;
mod completions;
mod dispatch;
mod doctor;
mod environment;
mod flags;
mod graph;
mod help;
mod hook;
mod init;
mod list;
mod merge;
mod mutate;
mod parser;
mod plan;
mod registry;
mod rerun;
mod run;
mod table;
mod watch;
mod why;
