//! `init`: sets up a repository, and lists the files that it wrote.

use std::fmt::Write;

use anyhow::Result;
use clap::{ArgMatches, Command};

use super::flags;
use super::registry::CommandSpec;
use crate::init::{self, FileAction, SourceOption};
use crate::model::report::Status;
use crate::report::console;
use crate::report::text::{indent_lines, sanitize_text, to_single_line};
use crate::workspace;

pub const COMMAND: CommandSpec = CommandSpec {
    name: "init",
    about: "Write gates.ron, the xtask crate and its alias",
    declare_args,
    execute: |matches, _| initialize_repository(read_source(matches)),
    needs_reaper: false,
};

fn declare_args(command: Command) -> Command {
    command.args([
        flags::declare_option("git", "URL", "Take gatework from this git repository"),
        flags::declare_option("rev", "COMMIT", "With --git: at this commit").requires("git"),
        flags::declare_option("path", "DIR", "Take gatework from this directory")
            .conflicts_with_all(["git", "rev"]),
        flags::declare_switch("no-xtask", "Write gates.ron alone, for the installed program")
            .conflicts_with_all(["git", "rev", "path"]),
    ])
}

fn initialize_repository(source: Option<SourceOption>) -> Result<Status> {
    let current_dir = workspace::get_current_dir()?;
    let summary = init::initialize_project(&current_dir, source)?;

    let mut text = String::new();
    if summary.root != current_dir {
        writeln!(text, "In {}:", to_single_line(summary.root.as_str()))?;
    }
    for (action, path) in &summary.files {
        let verb = match action {
            FileAction::Created => "created",
            FileAction::Edited => "edited",
            FileAction::Kept => "kept",
        };
        writeln!(text, "{verb:7}  {}", to_single_line(path.as_str()))?;
    }
    for note in &summary.notes {
        write!(text, "\n{}", indent_lines("note: ", "      ", &sanitize_text(note)))?;
    }
    let program = if summary.uses_xtask { "cargo xtask" } else { "gatework" };
    writeln!(text, "\nRead gates.ron, then run `{program} ci`.")?;
    console::print(&text)?;
    Ok(Status::Success)
}

/// Reads the source of the xtask's dependency on gatework. Returns `None` for `--no-xtask`.
fn read_source(matches: &ArgMatches) -> Option<SourceOption> {
    if matches.get_flag("no-xtask") {
        return None;
    }
    Some(match (matches.get_one::<String>("path"), flags::read_value(matches, "git")) {
        (Some(path), _) => SourceOption::Path(path.into()),
        (None, Some(url)) => SourceOption::Git { url, rev: flags::read_value(matches, "rev") },
        (None, None) => SourceOption::BuildOrigin,
    })
}
