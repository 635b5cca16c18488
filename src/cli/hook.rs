//! `hook install`, `hook uninstall`, `hook status`, and `hook run`, which the hook script calls.

use std::io::{self, IsTerminal, Read};

use anyhow::{Context, Result, ensure};
use clap::{ArgMatches, Command};

use super::registry::CommandSpec;
use super::{flags, run};
use crate::config::FILE_NAME;
use crate::hook::{
    HookScript, IgnoredInput, InstallState, Project, PushCheck, PushEvent, SUITE_NAME,
};
use crate::model::report::Status;
use crate::process::{find_program, get_current_exe};
use crate::report::console;
use crate::report::text::to_single_line;
use crate::text::template::quote_words;
use crate::workspace::{self, Workspace};

pub const COMMAND: CommandSpec = CommandSpec {
    name: "hook",
    about: "Manage the git pre-push hook, which runs the suite `pre-push`",
    declare_args,
    execute: |matches, _| execute_hook(matches),
    needs_reaper: true,
};

fn declare_args(command: Command) -> Command {
    let run = Command::new("run")
        .about("Check the commits that git lists on standard input")
        .arg(flags::declare_positionals("git-args", "ARGS", "The remote's name and URL, from git"))
        .args(flags::declare_run_flags())
        .hide(true);
    command.subcommand_required(true).subcommands([
        Command::new("install").about("Install it, keeping any existing hook"),
        Command::new("uninstall").about("Remove it, and restore the previous hook"),
        Command::new("status").about("Show whether it is installed"),
        run,
    ])
}

fn execute_hook(matches: &ArgMatches) -> Result<Status> {
    let message = match flags::read_subcommand(matches) {
        ("run", matches) => return check_push(matches),
        ("install", _) => install_hook(&locate_script()?)?,
        ("uninstall", _) => uninstall_hook(&locate_script()?)?,
        _ => describe_state(&locate_script()?)?,
    };
    print_line(&message)?;
    Ok(Status::Success)
}

fn locate_script() -> Result<HookScript> {
    let current_dir = workspace::get_current_dir()?;
    let root = workspace::find_ancestor_with_file(&current_dir, FILE_NAME).unwrap_or(&current_dir);
    HookScript::locate(&Project::open(root)?, format_program(&Workspace::without_gates(root))?)
}

/// Returns the shell words with which the script starts this program: those that the user typed,
/// or this executable's path if `PATH` does not resolve `gatework` to it.
fn format_program(workspace: &Workspace) -> Result<String> {
    let (name, current_exe) = (console::get_program_name(), get_current_exe()?);
    let is_on_path = find_program(name, &workspace.root, &workspace.env)
        .is_some_and(|path| path.canonicalize().ok() == current_exe.canonicalize().ok());
    Ok(if name != "gatework" || is_on_path { name.to_owned() } else { quote_words(&[current_exe]) })
}

fn has_hook_suite() -> Result<bool> {
    Ok(Workspace::find()?.graph.contains(SUITE_NAME))
}

/// Installs `script`, and returns the message to print.
fn install_hook(script: &HookScript) -> Result<String> {
    ensure!(has_hook_suite()?, "{FILE_NAME} has no suite `{SUITE_NAME}` for the hook to run");
    script.install()?;
    let (path, suffix) = (script.path.display(), describe_previous_hook(script));
    Ok(format!("Installed {path}. It runs the suite `{SUITE_NAME}` on what you push{suffix}."))
}

/// Uninstalls `script`, and returns the message to print.
fn uninstall_hook(script: &HookScript) -> Result<String> {
    let (path, has_previous_hook) = (script.path.display(), script.has_previous_hook());
    Ok(match (script.uninstall()?, has_previous_hook) {
        (false, _) => "The hook is not installed, so nothing was changed.".to_owned(),
        (true, false) => format!("Removed {path}."),
        (true, true) => format!("Removed the hook, and restored the previous one at {path}."),
    })
}

fn describe_state(script: &HookScript) -> Result<String> {
    let path = script.path.display();
    let hint = format!("run `{} hook install`", console::get_program_name());
    Ok(match script.read_state() {
        InstallState::Absent => format!("The hook is not installed: {hint}."),
        InstallState::Foreign => format!(
            "The hook is not installed, and {path} is a different hook: {hint}, which keeps it."
        ),
        InstallState::NotExecutable => {
            format!("Git does not run {path}, as it is not executable: {hint}.")
        }
        InstallState::Outdated => format!(
            "The hook is installed at {path}, but for another root or program, or was edited: \
             {hint} to replace it."
        ),
        InstallState::Installed if !has_hook_suite()? => format!(
            "The hook is installed at {path}, but {FILE_NAME} has no suite `{SUITE_NAME}`, \
             so it refuses pushes."
        ),
        InstallState::Installed => {
            let suffix = describe_previous_hook(script);
            format!("The hook is installed at {path}. It runs the suite `{SUITE_NAME}`{suffix}.")
        }
    })
}

/// Returns a clause that continues "It runs the suite", or an empty string.
fn describe_previous_hook(script: &HookScript) -> String {
    match script.has_previous_hook() {
        true => format!(", and then the previous hook, {}", script.previous_hook_path.display()),
        false => String::new(),
    }
}

/// Runs `hook run`. The script has changed to the workspace root.
fn check_push(matches: &ArgMatches) -> Result<Status> {
    let mut run_args = flags::read_run_flags(matches);
    run_args.request.names.push(SUITE_NAME.to_owned());
    let project = Project::open(&workspace::get_current_dir()?)?;
    ensure!(
        !io::stdin().is_terminal(),
        "`hook run` reads the pushed refs from git on standard input, which is a terminal"
    );
    let mut hook_input = Vec::new();
    io::stdin().read_to_end(&mut hook_input).context("cannot read the pushed refs")?;
    let push_check = PushCheck {
        project: &project,
        options: &run_args.options,
        request: &run_args.request,
        run_suite: &|run| run::run_and_report(run, &run_args),
        emit_event: &print_push_event,
    };
    push_check.check_push(&flags::read_strings(matches, "git-args"), &hook_input)
}

fn print_push_event(event: PushEvent) -> Result<()> {
    const NOTHING_TO_CHECK: &str = "so there is nothing to check";
    let message = match event {
        PushEvent::NoUpdates => format!("nothing new is pushed, {NOTHING_TO_CHECK}"),
        PushEvent::RefDeleted(name) => format!("{name} is deleted, {NOTHING_TO_CHECK}"),
        PushEvent::RefNotACommit(name) => format!("{name} is not a commit, {NOTHING_TO_CHECK}"),
        PushEvent::NoConfig(target) => {
            format!("{target} never had a {FILE_NAME}, {NOTHING_TO_CHECK}")
        }
        PushEvent::RetryAccepted => "this very push passed its checks within the last hour".into(),
        PushEvent::CheckingWorkingTree(target) => format!("checking {target} in place"),
        PushEvent::WorkingTreeChanged(path) => {
            format!("{path} changed during that check, so it does not count")
        }
        PushEvent::IgnoredInput(IgnoredInput { gate, path, is_observed: true }) => {
            format!("{gate} read {path}, which is not in the commit, so that check does not count")
        }
        PushEvent::IgnoredInput(IgnoredInput { gate, path, is_observed: false }) => {
            format!(
                "{gate} is not traced in full, and could read {path}, which is not in the commit"
            )
        }
        PushEvent::ChangeDetectionFailed(error) => format!("that check does not count: {error:#}"),
        PushEvent::CheckingScratchCheckout { target, root } => {
            format!("checking {target} in the scratch checkout {root}")
        }
        PushEvent::Rejected(targets) => {
            let targets = targets.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ");
            format!("refused, as {targets} did not pass. `git push --no-verify` skips the checks")
        }
        PushEvent::RetryRecorded { elapsed } => format!(
            "the checks took {}. If the server has closed the connection, push again: \
             they will not be repeated",
            humantime::format_duration(elapsed)
        ),
        PushEvent::CheckFailed { target, error } => {
            console::print_error(&format!("error: cannot check {target}: {error:#}"));
            return Ok(());
        }
        PushEvent::RetryNotRecorded(error) => {
            console::print_error(&format!(
                "pre-push: cannot record this push for a retry: {error:#}"
            ));
            return Ok(());
        }
    };
    print_line(&format!("pre-push: {message}"))
}

fn print_line(line: &str) -> Result<()> {
    console::print(&format!("{}\n", to_single_line(line)))
}
