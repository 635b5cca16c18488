//! Describes the subcommands. Parsing, help and completion all derive from these descriptions.

use anyhow::{Error, Result, anyhow};
use clap::{ArgMatches, Command};

use crate::config::graph::Graph;
use crate::model::report::Status;
use crate::report::console;
use crate::text::diagnostic::format_suggestion;

/// A built-in subcommand.
pub struct CommandSpec {
    pub name: &'static str,
    /// The one-line description in `--help`.
    pub about: &'static str,
    /// Adds the subcommand's arguments. It is called only on demand, to keep start-up fast.
    pub declare_args: fn(Command) -> Command,
    /// Runs the subcommand. `Err` means that no gate ran, and gives exit status 2.
    pub execute: fn(&ArgMatches, &Registry) -> Result<Status>,
    /// True if it starts processes that the reaper must clean up when this process is killed.
    pub needs_reaper: bool,
}

impl CommandSpec {
    pub fn build_command(&self) -> Command {
        (self.declare_args)(create_command(self.name).about(self.about))
    }
}

/// A subcommand that an xtask added with [`crate::App::command`].
pub struct CustomCommand {
    pub name: &'static str,
    /// The one-line description in `--help`.
    pub about: &'static str,
}

/// Every subcommand of this program, other than suites and gates.
pub struct Registry<'a> {
    /// In the order of `--help`.
    pub builtin: &'a [CommandSpec],
    pub custom: &'a [CustomCommand],
}

impl Registry<'_> {
    pub fn find_builtin(&self, name: &str) -> Option<&CommandSpec> {
        self.builtin.iter().find(|spec| spec.name == name)
    }

    pub fn find_custom(&self, name: &str) -> Option<&CustomCommand> {
        self.custom.iter().find(|command| command.name == name)
    }

    pub fn iter_names(&self) -> impl Iterator<Item = &str> {
        let custom_names = self.custom.iter().map(|command| command.name);
        self.builtin.iter().map(|spec| spec.name).chain(custom_names)
    }

    /// Creates the error for a `name` that is neither a subcommand nor defined in `graph`.
    pub fn create_unknown_name_error(&self, name: &str, graph: &Graph) -> Error {
        let hint = format_suggestion(name, graph.iter_names().chain(self.iter_names()));
        anyhow!("no command or suite is named `{name}`{hint}")
    }
}

/// Creates a parser, without arguments yet, for the words that follow the subcommand `name`.
/// If a single-valued flag is repeated, its last value counts.
pub fn create_command(name: &str) -> Command {
    Command::new(name.to_owned())
        .bin_name(format!("{} {name}", console::get_program_name()))
        .no_binary_name(true)
        .args_override_self(true)
        .disable_help_subcommand(true)
}
