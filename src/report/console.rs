//! Writes to standard output and standard error. Unlike `println!`, it does not panic on a closed
//! pipe or a full disk, and it escapes text that GitHub Actions would run as a workflow command.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Context, Result};

use super::text::sanitize_text;
use crate::model::job::TMP_VARIABLE;

/// Writes `text`, which consists of whole lines, to standard output.
pub fn print(text: &str) -> Result<()> {
    print_unescaped(&escape_workflow_commands(text))
}

/// Writes `text` to standard output without escaping workflow commands. A broken pipe, as in
/// `gatework list | head`, is not an error.
pub fn print_unescaped(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Writes `text` and a line feed to standard error, without terminal control sequences.
pub fn print_error(text: &str) {
    let _ = writeln!(io::stderr(), "{}", escape_workflow_commands(&sanitize_text(text)));
}

/// True if GitHub Actions parses the output of this process. It is false for a gatework that runs
/// inside a gate, whose output goes to that gate's log.
pub fn is_github_actions() -> bool {
    static IS_GITHUB_ACTIONS: LazyLock<bool> = LazyLock::new(|| {
        std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
            && std::env::var_os(TMP_VARIABLE).is_none()
    });
    *IS_GITHUB_ACTIONS
}

/// On GitHub Actions, changes the lines of `text` that the runner would execute as workflow
/// commands: those that start with `::` after any indentation, or contain `##[` anywhere.
pub fn escape_workflow_commands(text: &str) -> Cow<'_, str> {
    if !is_github_actions() {
        return text.into();
    }
    let escape_line = |line: &str| {
        let prefix = if line.trim_start().starts_with("::") { "|" } else { "" };
        format!("{prefix}{}", line.replace("##[", "## ["))
    };
    text.split_inclusive('\n').map(escape_line).collect()
}

/// Returns `cargo xtask` or `gatework`, whichever the user invoked, for commands in messages.
pub fn get_program_name() -> &'static str {
    let path = std::env::args_os().next().map(PathBuf::from).unwrap_or_default();
    if path.file_name().is_some_and(|name| name == "xtask") { "cargo xtask" } else { "gatework" }
}

/// The value of `--color`.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum ColorChoice {
    #[default]
    Auto,
    Always,
    Never,
}

impl ColorChoice {
    /// True if standard output should be coloured.
    pub fn is_enabled(self) -> bool {
        match self {
            ColorChoice::Always => true,
            ColorChoice::Never => false,
            ColorChoice::Auto => {
                io::stdout().is_terminal()
                    && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
                    && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
            }
        }
    }
}
