//! `cache clear`: removes the cache entries and the scratch checkouts.

use anyhow::Result;
use clap::Command;

use super::registry::CommandSpec;
use crate::model::report::Status;
use crate::report::console;
use crate::workspace::Workspace;
use crate::{cache, checkout};

pub const COMMAND: CommandSpec = CommandSpec {
    name: "cache",
    about: "Manage the cache",
    declare_args: |command| {
        let clear =
            Command::new("clear").about("Remove the cache entries and the scratch checkouts");
        command.subcommand_required(true).subcommand(clear)
    },
    execute: |_, _| clear_cache(),
    needs_reaper: true,
};

fn clear_cache() -> Result<Status> {
    let workspace = Workspace::find()?;
    cache::clear_cache(&workspace)?;
    console::print(&match checkout::remove_checkouts(&workspace.root, &workspace.env)? {
        0 => "Removed the cache entries and the scratch checkouts.\n".to_owned(),
        in_use_count => format!(
            "Removed the cache entries. Scratch checkouts kept because they are in use: {in_use_count}.\n"
        ),
    })?;
    Ok(Status::Success)
}
