//! Runs clap on a command line in which flags may precede the subcommand that declares them.

use std::ffi::OsString;

use anyhow::{Error, Result, anyhow};
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, ArgMatches, Command};

use crate::report::console;
use crate::text::diagnostic::format_suggestion;

/// The result of parsing a valid command line.
pub enum ParseOutcome {
    Matches(ArgMatches),
    /// `--help` was given. Holds the rendered help text.
    Help(String),
}

/// Removes and returns the first word of `args` that is neither a flag nor the value of one.
/// `takes_value` tells whether a flag, such as `-j`, consumes the next word.
pub fn take_subcommand_name(
    args: &mut Vec<OsString>,
    takes_value: impl Fn(&str) -> bool,
) -> Option<String> {
    let mut index = 0;
    loop {
        let word = args.get(index)?.to_string_lossy().into_owned();
        if !word.starts_with('-') {
            args.remove(index);
            return Some(word);
        }
        index += if takes_value(&word) { 2 } else { 1 };
    }
}

/// Finds the declaration of `flag`, such as `-j` or `--jobs`, in `command` or its subcommands.
pub fn find_flag<'a>(command: &'a Command, flag: &str) -> Option<&'a Arg> {
    let is_match = |arg: &&Arg| match flag.strip_prefix("--") {
        Some(long) => arg.get_long() == Some(long),
        None => arg.get_short().is_some_and(|short| flag.chars().eq(['-', short])),
    };
    (command.get_arguments().find(is_match))
        .or_else(|| command.get_subcommands().find_map(|nested| find_flag(nested, flag)))
}

/// True if `command` or one of its subcommands declares `flag` with a value.
pub fn has_value_flag(command: &Command, flag: &str) -> bool {
    find_flag(command, flag).is_some_and(|arg| arg.get_action().takes_values())
}

/// Lists the flags of `command` that `--help` shows, in their long form.
pub fn list_long_flags(command: &Command) -> Vec<String> {
    let visible_args = command.get_arguments().filter(|arg| !arg.is_hide_set());
    visible_args.filter_map(Arg::get_long).map(|long| format!("--{long}")).collect()
}

/// Yields the names of the nested subcommands of `command` that `--help` shows.
pub fn list_subcommands(command: &Command) -> impl Iterator<Item = &str> {
    command.get_subcommands().filter(|nested| !nested.is_hide_set()).map(Command::get_name)
}

/// Parses `args`, which exclude the name of `command`. If `command` has nested subcommands, such
/// as `run` in `mutate run`, their flags may precede their name.
pub fn parse_args(mut command: Command, mut args: Vec<OsString>) -> Result<ParseOutcome> {
    let nested_name = match command.has_subcommands() {
        true => take_subcommand_name(&mut args, |flag| has_value_flag(&command, flag)),
        false => None,
    };
    let words = nested_name.iter().map(OsString::from).chain(args);
    match command.try_get_matches_from_mut(words) {
        Ok(matches) => Ok(ParseOutcome::Matches(matches)),
        Err(error) if error.kind() == ErrorKind::DisplayHelp => {
            Ok(ParseOutcome::Help(error.to_string()))
        }
        Err(error) => {
            let nested = nested_name.and_then(|name| command.find_subcommand(name));
            Err(convert_usage_error(&error, &command, nested))
        }
    }
}

/// Keeps clap's message, with two exceptions. For an unknown flag, clap advises passing it after
/// `--`, which would send it to a gate. For a missing subcommand, clap lists hidden ones too.
fn convert_usage_error(error: &clap::Error, command: &Command, nested: Option<&Command>) -> Error {
    match (error.kind(), error.get(ContextKind::InvalidArg)) {
        (ErrorKind::UnknownArgument, Some(ContextValue::String(flag))) if flag.starts_with('-') => {
            let names = [command].into_iter().chain(nested).map(Command::get_name);
            let path = names.collect::<Vec<_>>().join(" ");
            let known_flags = list_long_flags(nested.unwrap_or(command));
            let hint = format_suggestion(flag, known_flags.iter().map(String::as_str));
            let program = console::get_program_name();
            anyhow!("`{path}` has no flag `{flag}`{hint}\n\nSee `{program} {path} --help`.")
        }
        (ErrorKind::MissingSubcommand, _) => {
            let name = command.get_name();
            let choices = list_subcommands(command).map(|nested| format!("`{name} {nested}`"));
            anyhow!("`{name}` needs a subcommand: {}", choices.collect::<Vec<_>>().join(", "))
        }
        // The caller adds the prefix to every error.
        _ => anyhow!("{}", error.to_string().trim_start_matches("error: ").trim_end()),
    }
}
