//! Runs queries: short, read-only cargo and rustc commands, in the environment of a gate.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, bail};
use camino::{Utf8Path, Utf8PathBuf};
use xshell::{Cmd, Shell};

use crate::env::Env;
use crate::process::find_program;
use crate::shell::create_shell;

/// Everything that determines the output of a query, for memoization.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct QueryKey<Q> {
    query: Q,
    dir: Utf8PathBuf,
    /// Only the variables that select or configure the toolchain.
    variables: BTreeMap<OsString, OsString>,
}

impl<Q> QueryKey<Q> {
    pub fn new(query: Q, dir: &Utf8Path, env: &Env) -> Self {
        let affects_toolchain = |name: &str| {
            matches!(name, "PATH" | "HOME") || name.starts_with("CARGO") || name.starts_with("RUST")
        };
        let variables = env
            .iter()
            .filter(|(name, _)| name.to_str().is_some_and(affects_toolchain))
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect();
        QueryKey { query, dir: dir.to_owned(), variables }
    }
}

/// Runs a query in `dir`, with no variables but those of `env`, and returns its standard output.
///
/// `build_command` receives the path at which `program` was found on the `PATH` of `env`.
pub(super) fn run_query(
    program: &str,
    dir: &Utf8Path,
    env: &Env,
    build_command: impl for<'a> FnOnce(&'a Shell, &Path) -> Cmd<'a>,
) -> Result<String> {
    let path =
        find_program(program, dir, env).with_context(|| format!("`{program}` is not on PATH"))?;
    let shell = create_shell(dir)?;
    let command = build_command(&shell, &path).env_clear().envs(env.iter());
    // A query must not make rustup download a toolchain.
    let command = command.env("RUSTUP_AUTO_INSTALL", "0").ignore_status();
    let output = command.output()?;
    if !output.status.success() {
        let command_line = command.to_string().replacen(&*path.to_string_lossy(), program, 1);
        bail!("`{command_line}` failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
