//! The rustc commands that gatework runs to identify a compiler and its targets.

use anyhow::Result;
use camino::Utf8Path;
use xshell::{Cmd, Shell, cmd};

use super::query::run_query;
use crate::env::Env;

/// A read-only rustc command, whose output is memoized for one run.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum RustcQuery {
    /// The verbose version, which includes the host triple.
    Version,
    /// The `cfg` values of a target, one per line.
    TargetCfg { triple: String },
}

impl RustcQuery {
    /// Runs the query with the compiler `program` and returns its standard output.
    pub fn run(&self, program: &str, dir: &Utf8Path, env: &Env) -> Result<String> {
        run_query(program, dir, env, |shell, rustc| match self {
            Self::Version => cmd!(shell, "{rustc} -vV"),
            Self::TargetCfg { triple } => cmd!(shell, "{rustc} --print cfg --target {triple}"),
        })
    }
}

/// Builds the command that prints the directory of the standard library for `triple`.
pub fn build_target_libdir_command<'a>(shell: &'a Shell, triple: &str) -> Cmd<'a> {
    cmd!(shell, "rustc --print target-libdir --target {triple}")
}
