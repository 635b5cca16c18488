//! `help [TOPIC]` and the general `--help`, which includes the suites of `gates.ron`.

use anyhow::Result;
use clap::Arg;

use super::registry::{CommandSpec, Registry};
use super::{flags, run, table};
use crate::config::FILE_NAME;
use crate::gate::context;
use crate::model::report::Status;
use crate::report::console;
use crate::report::text::{to_single_line, truncate_line};
use crate::workspace::Workspace;

/// The list of a suite's members is truncated to this many columns.
const MAX_MEMBERS_WIDTH: usize = 72;

pub const COMMAND: CommandSpec = CommandSpec {
    name: "help",
    about: "Explain a command, suite or gate",
    declare_args: |command| {
        let topic = Arg::new("topic").value_name(flags::TOPIC_VALUE);
        command.arg(topic.help("The name of a command, suite or gate"))
    },
    execute: |matches, registry| print_help(matches.get_one("topic").map(String::as_str), registry),
    needs_reaper: false,
};

/// Prints the help for the subcommand, suite or gate `topic`, or else the general help.
pub fn print_help(topic: Option<&str>, registry: &Registry) -> Result<Status> {
    let text = match topic {
        None | Some("") => render_overview(registry),
        Some(topic) => render_topic(topic, registry)?,
    };
    console::print(&text)?;
    Ok(Status::Success)
}

fn render_topic(topic: &str, registry: &Registry) -> Result<String> {
    if let Some(command) = registry.find_custom(topic) {
        let program = console::get_program_name();
        return Ok(format!("{}\n\nUsage: {program} {topic} [ARGS]\n", command.about));
    }
    if let Some(spec) = registry.find_builtin(topic) {
        // Nested subcommands are listed without their flags, which their own `--help` shows.
        return Ok(spec.build_command().flatten_help(false).render_help().to_string());
    }
    let workspace = Workspace::find()?;
    Ok(context::collect_secrets(&workspace).mask_text(&render_suite(&workspace, topic, registry)?))
}

fn render_overview(registry: &Registry) -> String {
    let program = console::get_program_name();
    let suites = match Workspace::find() {
        Ok(workspace) => render_suite_table(&workspace),
        Err(_) => format!("\nNo {FILE_NAME} loads here; `{program} validate` says why.\n"),
    };
    let custom_rows = registry.custom.iter().map(|command| (command.name, command.about));
    let builtin_rows = registry.builtin.iter().map(|spec| (format_synopsis(spec), spec.about));
    format!(
        "Runs the checks in {FILE_NAME}.\n\n\
         Usage: {program} SUITE [FLAGS]\n       {program} COMMAND\n{suites}{}{}{}\n\
         Exit status: 0 success, 1 failure, 2 bad usage or a bad file, 130 interrupted\n",
        render_table("This repository's commands", custom_rows.collect()),
        render_table("Commands", builtin_rows.collect()),
        render_run_flags("Flags of a run"),
    )
}

/// Formats the name and the positional arguments of a subcommand, such as `graph [NAME…]`.
fn format_synopsis(spec: &CommandSpec) -> String {
    let format_positional = |arg: &Arg| {
        let value_name = arg.get_value_names().unwrap_or_default().join(" ");
        let ellipsis = if arg.get_num_args().is_some() { "…" } else { "" };
        match (arg.is_last_set(), arg.is_required_set()) {
            (true, _) => format!(" [-- {value_name}]"),
            (false, true) => format!(" {value_name}{ellipsis}"),
            (false, false) => format!(" [{value_name}{ellipsis}]"),
        }
    };
    let command = spec.build_command();
    let positionals = command.get_positionals().filter(|arg| !arg.is_hide_set());
    let positionals: String = positionals.map(format_positional).collect();
    let nested = if command.has_subcommands() { " COMMAND" } else { "" };
    format!("{}{nested}{positionals}", spec.name)
}

fn render_suite_table(workspace: &Workspace) -> String {
    let secrets = context::collect_secrets(workspace);
    let rows = workspace.config().suites.iter().map(|(name, members)| {
        let members: Vec<&str> = members.iter().map(|member| member.as_str()).collect();
        // Mask first: a truncated secret would not be recognised.
        let members = secrets.mask_text(&members.join(", "));
        (secrets.mask_text(name), truncate_line(&members, MAX_MEMBERS_WIDTH))
    });
    render_table("Suites", rows.collect())
}

/// Renders the help for the suite or gate `name`: its gates, and the flags of a run.
fn render_suite(workspace: &Workspace, name: &str, registry: &Registry) -> Result<String> {
    let graph = &workspace.graph;
    let gate_indices =
        graph.resolve_name(name).map_err(|_| registry.create_unknown_name_error(name, graph))?;
    let rows = (gate_indices.iter())
        .map(|index| (graph.get_name(*index), table::describe_gate(graph.get_gate(*index))));
    Ok(format!(
        "Usage: {} {} [FLAGS]\n{}{}",
        console::get_program_name(),
        to_single_line(name),
        render_table("Gates", rows.collect()),
        render_run_flags("Flags"),
    ))
}

fn render_run_flags(title: &str) -> String {
    let mut command = run::COMMAND.build_command().help_template("{options}");
    format!("\n{title}\n{}", command.render_help())
}

/// Renders two aligned columns under `title`. Returns an empty string if there are no rows.
fn render_table(title: &str, rows: Vec<(impl AsRef<str>, impl AsRef<str>)>) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let width = table::compute_name_width(rows.iter().map(|(name, _)| name.as_ref()));
    let lines =
        (rows.iter()).map(|(name, text)| table::format_row(name.as_ref(), text.as_ref(), width));
    format!("\n{title}\n{}", lines.collect::<String>())
}
