//! `mutate check`, `mutate run` and `mutate prove`: the command line of mutation testing.

mod arguments;
mod execute;
mod row_flags;
mod view;

use super::registry::CommandSpec;

pub const COMMAND: CommandSpec = CommandSpec {
    name: "mutate",
    about: "Check or replay the mutation catalogue",
    declare_args: arguments::declare_args,
    execute: |matches, _| execute::execute_mutate(&arguments::read_args(matches)?),
    needs_reaper: true,
};
