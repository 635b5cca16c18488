//! `list` and `validate`, which only read `gates.ron`.

use anyhow::Result;

use super::registry::CommandSpec;
use super::table::{compute_name_width, describe_gate, format_row};
use crate::config::FILE_NAME;
use crate::gate::context;
use crate::model::report::Status;
use crate::report::console;
use crate::text::plural::format_count;
use crate::workspace::Workspace;

pub const LIST_COMMAND: CommandSpec = CommandSpec {
    name: "list",
    about: "Show the suites and gates",
    declare_args: |command| command,
    execute: |_, _| print_list(),
    needs_reaper: false,
};

pub const VALIDATE_COMMAND: CommandSpec = CommandSpec {
    name: "validate",
    about: "Check gates.ron",
    declare_args: |command| command,
    execute: |_, _| validate_config(),
    needs_reaper: false,
};

fn print_list() -> Result<Status> {
    let workspace = Workspace::find()?;
    let config = workspace.config();
    let name_width = compute_name_width(workspace.graph.iter_names());
    let mut text = String::new();
    if !config.suites.is_empty() {
        text += "Suites\n";
        for (name, members) in config.suites.iter() {
            let members: Vec<&str> = members.iter().map(|member| member.as_str()).collect();
            text += &format_row(name, &members.join(", "), name_width);
        }
        text += "\n";
    }
    text += "Gates\n";
    for (name, gate) in config.gates.iter() {
        text += &format_row(name, describe_gate(gate), name_width);
    }
    console::print(&context::collect_secrets(&workspace).mask_text(&text))?;
    Ok(Status::Success)
}

fn validate_config() -> Result<Status> {
    let workspace = Workspace::find()?;
    let gates = format_count(workspace.config().gates.len(), "gate");
    let suites = format_count(workspace.config().suites.len(), "suite");
    console::print(&format!("{FILE_NAME} is valid: {gates}, {suites}\n"))?;
    Ok(Status::Success)
}
