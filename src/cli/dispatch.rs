//! Selects the subcommand, prepares the process for it, and runs it.

use std::ffi::OsString;

use anyhow::{Context, Result};

use super::environment::restore_environment;
use super::parser::{self, ParseOutcome};
use super::registry::{CommandSpec, CustomCommand, Registry};
use super::{
    cache, completions, doctor, graph, help, hook, init, list, merge, mutate, plan, run, why,
};
use crate::cargo::only_package;
use crate::gate::services;
use crate::model::report::Status;
use crate::process::reaper::{self, DaemonPolicy};
use crate::remote;
use crate::report::console;
use crate::sandbox;
use crate::trace;

/// In the order of `--help`.
const BUILTIN_COMMANDS: &[CommandSpec] = &[
    run::COMMAND,
    list::LIST_COMMAND,
    plan::COMMAND,
    graph::COMMAND,
    why::COMMAND,
    doctor::COMMAND,
    list::VALIDATE_COMMAND,
    hook::COMMAND,
    mutate::COMMAND,
    merge::COMMAND,
    cache::COMMAND,
    init::COMMAND,
    completions::COMMAND,
    help::COMMAND,
];

/// Runs the command line `args`, which excludes the program name, and returns the exit code.
/// `Err` means that no gate ran. The caller must not have started a thread.
pub fn run_command_line(args: Vec<OsString>, custom_commands: &[CustomCommand]) -> Result<u8> {
    if let Some(exit_code) = run_internal_command(&args)? {
        return Ok(exit_code);
    }
    // SAFETY: no thread has been started.
    unsafe { restore_environment() };
    let registry = Registry { builtin: BUILTIN_COMMANDS, custom: custom_commands };
    run_user_command(args, &registry).map(|status| status as u8)
}

/// Runs a hidden subcommand, which gatework itself starts and which bypasses clap.
/// Returns `None` if `args` names none.
fn run_internal_command(args: &[OsString]) -> Result<Option<u8>> {
    if let Some(result) = only_package::run_shim(args) {
        return result.map(|()| Some(0));
    }
    let Some((name, operands)) = args.split_first() else { return Ok(None) };
    let get_operand = || {
        operands
            .first()
            .and_then(|arg| arg.to_str())
            .context("the internal subcommand needs a UTF-8 argument")
    };
    let exit_code = match name.to_str() {
        Some(sandbox::SERVER_SUBCOMMAND) => {
            // SAFETY: no thread has been started.
            unsafe { sandbox::run_server(get_operand()?) }.map(|()| 0)?
        }
        Some(sandbox::CLIENT_SUBCOMMAND) => sandbox::run_client(operands.to_vec())? as u8,
        Some(services::CONNECT_SUBCOMMAND) => {
            u8::from(!services::is_port_open(get_operand()?.parse()?))
        }
        Some(remote::SERVER_SUBCOMMAND) => {
            // SAFETY: no thread has been started.
            unsafe { restore_environment() };
            start_reaper()?;
            remote::run_server(operands.to_vec()).map(|()| 0)?
        }
        // SAFETY: no thread has been started.
        Some(name) => return unsafe { trace::run_internal_command(name, operands) }.transpose(),
        None => return Ok(None),
    };
    Ok(Some(exit_code))
}

fn run_user_command(mut args: Vec<OsString>, registry: &Registry) -> Result<Status> {
    let takes_value = |flag: &str| {
        registry.builtin.iter().any(|spec| parser::has_value_flag(&spec.build_command(), flag))
    };
    let Some(name) = parser::take_subcommand_name(&mut args, takes_value) else {
        return run_without_subcommand(&args, registry);
    };
    // Any other name is a suite or a gate, which `gates.ron` may or may not define.
    let spec = registry.find_builtin(&name);
    let command = spec.map_or_else(|| run::build_suite_command(&name), CommandSpec::build_command);
    let matches = match (parser::parse_args(command, args)?, spec) {
        (ParseOutcome::Matches(matches), _) => matches,
        (ParseOutcome::Help(text), Some(_)) => {
            return console::print(&text).map(|()| Status::Success);
        }
        (ParseOutcome::Help(_), None) => return help::print_help(Some(&name), registry),
    };
    if spec.is_none_or(|spec| spec.needs_reaper) {
        start_reaper()?;
    }
    match spec {
        Some(spec) => (spec.execute)(&matches, registry),
        None => run::execute_suite(&name, &matches, registry),
    }
}

/// Prints the version or the general help. The latter is a usage error unless it was requested.
fn run_without_subcommand(args: &[OsString], registry: &Registry) -> Result<Status> {
    let has_flag = |short: &str, long: &str| args.iter().any(|arg| arg == short || arg == long);
    if has_flag("-V", "--version") {
        console::print(concat!("gatework ", env!("CARGO_PKG_VERSION"), "\n"))?;
        return Ok(Status::Success);
    }
    help::print_help(None, registry)?;
    Ok(if has_flag("-h", "--help") { Status::Success } else { Status::UsageError })
}

/// Forks, and returns in the child. The parent becomes the reaper: if either process is killed,
/// the other one terminates the gates.
fn start_reaper() -> Result<()> {
    // SAFETY: this module calls it before any subcommand can start a thread.
    unsafe { reaper::fork_worker(DaemonPolicy::Keep) }?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use clap::ArgMatches;

    use super::*;
    use crate::cli::flags;
    use crate::config::SUBCOMMAND_NAMES;

    const REGISTRY: Registry = Registry { builtin: BUILTIN_COMMANDS, custom: &[] };

    fn parse_line(name: &str, line: &str) -> Result<ArgMatches> {
        let command = REGISTRY.find_builtin(name).unwrap().build_command();
        match parser::parse_args(command, line.split_whitespace().map(Into::into).collect())? {
            ParseOutcome::Matches(matches) => Ok(matches),
            ParseOutcome::Help(_) => panic!("`{name} {line}` requests help"),
        }
    }

    fn assert_args_have_help(command: &clap::Command) {
        for arg in command.get_arguments().filter(|arg| !arg.is_hide_set()) {
            assert!(arg.get_help().is_some(), "{} {}", command.get_name(), arg.get_id());
        }
        command.get_subcommands().for_each(assert_args_have_help);
    }

    #[test]
    fn every_subcommand_has_a_reserved_name_and_every_argument_has_help() {
        let mut names: Vec<_> = REGISTRY.iter_names().collect();
        names.sort_unstable();
        assert_eq!(names, SUBCOMMAND_NAMES);
        for command in BUILTIN_COMMANDS.iter().map(CommandSpec::build_command) {
            assert_args_have_help(&command);
            command.debug_assert();
        }
    }

    #[test]
    fn flags_may_repeat_and_may_appear_between_names() {
        let line = "-j2 a --skip x -v b -j 4 --skip=y -v -- -v -- c";
        let matches = parse_line("gate", line).unwrap();
        let mut run_args = flags::read_run_flags(&matches);
        flags::read_names_and_args(&matches, &mut run_args.request);
        assert_eq!(run_args.request.names, ["a", "b"]);
        assert_eq!(run_args.request.skip, ["x", "y"]);
        assert_eq!(run_args.request.args, ["-v", "--", "c"]);
        assert_eq!((run_args.options.jobs, run_args.presentation.verbose), (4, true));
    }

    #[test]
    fn flags_may_precede_a_nested_subcommand() {
        let matches = parse_line("mutate", "--only check run").unwrap();
        assert_eq!(
            flags::read_strings(matches.subcommand_matches("run").unwrap(), "only"),
            ["check"]
        );
        assert!(parse_line("hook", "-j 2 run -- origin -url").is_ok());
    }

    #[test]
    fn a_row_id_may_start_with_a_hyphen() {
        let matches = parse_line("mutate", "run --only -a --list").unwrap();
        let (_, matches) = flags::read_subcommand(&matches);
        assert_eq!(flags::read_strings(matches, "only"), ["-a"]);
        assert!(matches.get_flag("list"));
    }

    #[test]
    fn a_missing_nested_subcommand_lists_the_visible_ones() {
        assert_eq!(
            parse_line("hook", "").unwrap_err().to_string(),
            "`hook` needs a subcommand: `hook install`, `hook uninstall`, `hook status`"
        );
    }

    #[test]
    fn a_flag_of_another_subcommand_is_refused() {
        for (name, line, expected) in [
            ("list", "--junit x", "`list` has no flag `--junit`"),
            ("gate", "a --format dot", "`gate` has no flag `--format`"),
            ("hook", "-j 2 install", "`hook install` has no flag `-j`"),
        ] {
            let message = parse_line(name, line).unwrap_err().to_string();
            assert!(message.starts_with(expected), "{message}");
        }
    }
}
