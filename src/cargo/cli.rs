//! The cargo commands that gatework runs for its own purposes, as opposed to those of gates.

use std::process::Output;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use xshell::cmd;

use super::metadata::Metadata;
use super::query::run_query;
use super::syntax::command::CargoCommand;
use crate::env::Env;
use crate::shell::create_shell;

/// A `cargo metadata --no-deps` command.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct MetadataQuery {
    program: String,
    /// The `+TOOLCHAIN` and `--config` arguments.
    global_args: Vec<String>,
    manifest_path: Utf8PathBuf,
}

impl MetadataQuery {
    /// Creates the query that uses the same cargo, toolchain and `--config` values as `command`.
    pub fn new(command: &CargoCommand, manifest_path: Utf8PathBuf) -> Self {
        let program = Some(command.program()).filter(|program| program.ends_with("/cargo"));
        let toolchain = command.toolchain().map(|name| format!("+{name}"));
        let overrides =
            command.get_config_overrides().into_iter().map(|value| format!("--config={value}"));
        MetadataQuery {
            program: program.unwrap_or("cargo").to_owned(),
            global_args: toolchain.into_iter().chain(overrides).collect(),
            manifest_path,
        }
    }

    pub fn run(&self, dir: &Utf8Path, env: &Env) -> Result<Metadata> {
        let MetadataQuery { program, global_args, manifest_path } = self;
        let json = run_query(program, dir, env, |shell, cargo| {
            cmd!(
                shell,
                "{cargo} {global_args...} metadata --no-deps --format-version=1 --manifest-path {manifest_path}"
            )
        })?;
        Metadata::parse(&json)
    }
}

/// Runs `cargo update --workspace` in `dir`, with the environment of this process.
///
/// The caller checks the exit status. Cargo writes its messages to `stderr`.
pub fn update_lock_file(dir: &Utf8Path) -> Result<Output> {
    let shell = create_shell(dir)?;
    Ok(cmd!(shell, "cargo update --workspace --color=never").ignore_status().output()?)
}
