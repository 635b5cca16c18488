//! `doctor [NAME…]`: checks each gate's requirements on this host, and prints install hints.

use std::fmt::Write;

use anyhow::Result;
use clap::ArgMatches;

use super::flags;
use super::registry::CommandSpec;
use crate::gate::context::{RunContext, RunOptions};
use crate::gate::doctor::{CheckStatus, check_requirements};
use crate::model::report::Status;
use crate::report::console;
use crate::report::text::to_single_line;
use crate::run::plan_run;
use crate::workspace::Workspace;

pub const COMMAND: CommandSpec = CommandSpec {
    name: "doctor",
    about: "Check every requirement on this host, and give install hints",
    declare_args: |command| command.arg(flags::declare_names()).args(flags::declare_filter_flags()),
    execute: |matches, _| print_requirements(matches),
    needs_reaper: true,
};

/// Returns [`Status::Failure`] if any requirement is missing.
fn print_requirements(matches: &ArgMatches) -> Result<Status> {
    let run = RunContext::new(Workspace::find()?, RunOptions::default())?;
    let request = flags::read_selection(matches, run.workspace.config());
    let mut text = String::new();
    let mut missing_count = 0;
    for (name, checks) in check_requirements(&run, &plan_run(&run, &request)?) {
        writeln!(text, "{}", to_single_line(&name))?;
        for (status, description) in checks {
            let label = match status {
                CheckStatus::Met => "ok",
                CheckStatus::Skipped => "skipped",
                CheckStatus::Unknown => "unknown",
                CheckStatus::Missing => "missing",
            };
            missing_count += usize::from(status == CheckStatus::Missing);
            writeln!(text, "  {label:7}  {}", to_single_line(&description))?;
        }
    }
    match missing_count {
        0 => writeln!(text, "\nNothing is missing.")?,
        count => writeln!(text, "\nMissing: {count}")?,
    }
    console::print(&run.secrets.mask_text(&text))?;
    Ok(if missing_count == 0 { Status::Success } else { Status::Failure })
}
