//! Helpers for xshell, with which gatework builds the commands of the tools that it calls itself.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell};

use crate::sync::lock;

/// Returns a shell whose commands run in `dir`, an absolute path, with this process's environment.
///
/// `Shell::new` fails if the current directory does not exist, and a gate may delete it. So the
/// first call creates a template and every call clones it. `fork_worker` makes that first call
/// before any gate runs.
pub fn create_shell(dir: impl AsRef<Path>) -> Result<Shell> {
    static TEMPLATE: LazyLock<Option<Mutex<Shell>>> =
        LazyLock::new(|| Shell::new().ok().map(Mutex::new));
    let shell = lock(TEMPLATE.as_ref().context("cannot read the current directory")?).clone();
    shell.change_dir(dir);
    Ok(shell)
}

/// The program and arguments of `command`, for a process that needs the supervisor's timeout or
/// cancellation. The directory and environment of `command` are dropped.
pub fn extract_argv(command: Cmd) -> Vec<OsString> {
    let command = Command::from(command);
    [command.get_program()].into_iter().chain(command.get_args()).map(Into::into).collect()
}
