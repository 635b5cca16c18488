//! Tests of what a new user encounters: `init`, help, reports, the examples and the manual.

mod commands;
mod examples;
mod init;
mod manual;
mod one_package;
mod real_install;
mod real_terminal;
mod reports;
