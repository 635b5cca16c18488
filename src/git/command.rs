//! Runs git commands with a fixed environment, and converts the NUL-terminated lists that they read
//! and print.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell};

use super::environment::REPOSITORY_VARIABLES;
use crate::shell::create_shell;

/// The options of [`run_git_with`].
#[derive(Default, Clone, Copy)]
pub(super) struct RunOptions<'a> {
    /// An index file to use instead of the repository's own.
    pub index_file: Option<&'a Path>,
    /// Treats exit code 1 as success, for commands that use it to report "no match" or "files
    /// differ".
    pub allow_exit_code_1: bool,
}

impl RunOptions<'_> {
    pub const ALLOW_EXIT_CODE_1: Self = RunOptions { index_file: None, allow_exit_code_1: true };
}

/// Runs the command from `build_command` in `directory` and returns its stdout.
/// If git fails, the error contains the command and its stderr.
pub(super) fn run_git(
    directory: &Path,
    build_command: impl FnOnce(&Shell) -> Cmd<'_>,
) -> Result<Vec<u8>> {
    run_git_with(directory, RunOptions::default(), build_command)
}

/// Like [`run_git`], with `options`.
pub(super) fn run_git_with(
    directory: &Path,
    options: RunOptions,
    build_command: impl FnOnce(&Shell) -> Cmd<'_>,
) -> Result<Vec<u8>> {
    let shell = create_shell(directory)?;
    // Without optional locks, `git status` does not rewrite the index.
    let mut command = build_command(&shell).env("GIT_OPTIONAL_LOCKS", "0").quiet().ignore_status();
    command = REPOSITORY_VARIABLES.iter().fold(command, |command, name| command.env_remove(name));
    // A push sends the original objects, not their substitutes from `git replace`.
    command = command.env("GIT_NO_REPLACE_OBJECTS", "1");
    if let Some(index_file) = options.index_file {
        command = command.env("GIT_INDEX_FILE", index_file);
    }
    let output = command.output().context("cannot run git")?;
    ensure!(
        output.status.success() || (options.allow_exit_code_1 && output.status.code() == Some(1)),
        "`{command}` failed in {}: {}",
        directory.display(),
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(output.stdout)
}

/// Like [`run_git`], for a command that prints text or exits with code 1 if it finds nothing.
/// Returns stdout without trailing newlines, or `None` if that is empty.
pub(super) fn query_git(
    directory: &Path,
    build_command: impl FnOnce(&Shell) -> Cmd<'_>,
) -> Result<Option<String>> {
    let stdout =
        String::from_utf8(run_git_with(directory, RunOptions::ALLOW_EXIT_CODE_1, build_command)?)?;
    Ok(Some(stdout.trim_end_matches('\n').to_owned()).filter(|text| !text.is_empty()))
}

/// Runs git with arbitrary `args`, so that tests can set up and inspect repositories.
#[cfg(test)]
pub fn run_fixture_command(directory: &Path, args: &[&str]) -> Result<Vec<u8>> {
    run_git(directory, |shell| xshell::cmd!(shell, "git {args...}"))
}

/// Splits a list in the format of git's `-z` option into its non-empty items.
pub fn split_nul_terminated(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == 0).filter(|item| !item.is_empty())
}

/// Concatenates `items`, each followed by a NUL byte.
pub fn join_nul_terminated(items: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<u8> {
    let mut list = Vec::new();
    for item in items {
        list.extend_from_slice(item.as_ref());
        list.push(0);
    }
    list
}
