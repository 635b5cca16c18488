//! `why NAME…`: names the file, variable, tool or field that makes a gate run again.

use std::fmt::Write;

use anyhow::Result;
use clap::ArgMatches;

use super::flags;
use super::registry::CommandSpec;
use crate::cache::InputKind;
use crate::files::paths::path::TreePath;
use crate::gate::context::RunContext;
use crate::gate::dry_run::{Prediction, simulate_run};
use crate::model::outcome::Verdict;
use crate::model::report::Status;
use crate::report::console;
use crate::report::text::to_single_line;
use crate::run::plan_run;
use crate::workspace::Workspace;

/// Further reasons for one gate are only counted, unless `-v` is given.
const MAX_REASONS: usize = 20;

pub const COMMAND: CommandSpec = CommandSpec {
    name: "why",
    about: "Show what makes a cached gate run again",
    declare_args: |command| {
        command
            .arg(flags::declare_switch("inputs", "List the files that the gate is keyed on"))
            .arg(flags::declare_verbose("Show every reason"))
            .args(flags::declare_dry_run_args())
    },
    execute: |matches, _| print_reasons(matches),
    needs_reaper: true,
};

fn print_reasons(matches: &ArgMatches) -> Result<Status> {
    let (request, options) = flags::read_dry_run_args(matches);
    let run = RunContext::new(Workspace::find()?, options)?;
    let max_reasons = if matches.get_flag("verbose") { usize::MAX } else { MAX_REASONS };
    let mut text = String::new();
    for dry_run in simulate_run(&run, &plan_run(&run, &request)?) {
        let name = dry_run.instance.format_name();
        let key_description =
            dry_run.uses_cache().then(|| run.cache.describe_key(&dry_run.instance));
        let (summary, reasons) = explain_prediction(&run, dry_run.prediction);
        writeln!(text, "{} {summary}", to_single_line(&name))?;
        for reason in reasons.iter().take(max_reasons) {
            writeln!(text, "  {}", to_single_line(reason))?;
        }
        if reasons.len() > max_reasons {
            writeln!(text, "  and {} more; -v shows all", reasons.len() - max_reasons)?;
        }
        let Some(key_description) = key_description else { continue };
        writeln!(text, "  It is {}.", to_single_line(&key_description))?;
        if matches.get_flag("inputs") {
            render_inputs(&mut text, &run.cache.list_inputs(&name))?;
        }
    }
    console::print(&run.secrets.mask_text(&text))?;
    Ok(Status::Success)
}

/// Appends a line for each input: what is keyed, and the path.
fn render_inputs(text: &mut String, inputs: &[(InputKind, TreePath)]) -> std::fmt::Result {
    if inputs.is_empty() {
        return writeln!(text, "  No input is known before it has passed.");
    }
    inputs.iter().try_for_each(|(kind, path)| {
        let label = match kind {
            InputKind::Declared => "selected",
            InputKind::Content => "read",
            InputKind::Listing => "listed",
            InputKind::Symlink => "link",
            InputKind::Present => "exists",
            InputKind::Absent => "absent",
        };
        writeln!(text, "  {label:8}  {path}")
    })
}

/// Returns the phrase that follows the gate's name, and the reasons to list below it.
fn explain_prediction(run: &RunContext, prediction: Prediction) -> (String, Vec<String>) {
    match prediction {
        Prediction::Finished(outcome) if outcome.verdict == Verdict::Cached => {
            ("is cached: its key matches an earlier pass".to_owned(), Vec::new())
        }
        Prediction::Finished(outcome) => {
            (format!("would not run ({}):", outcome.verdict), Vec::from_iter(outcome.reason))
        }
        Prediction::Undecided(reason) => ("is undecided:".to_owned(), vec![reason]),
        Prediction::Runnable(runnable) if runnable.job.get_gate().cache == Some(false) => {
            ("always runs: it has `cache: false`".to_owned(), Vec::new())
        }
        Prediction::Runnable(runnable) if !runnable.job.get_gate().is_cached() => {
            ("always runs: it has neither `cache: true` nor `inputs`".to_owned(), Vec::new())
        }
        Prediction::Runnable(runnable) => {
            ("would run:".to_owned(), run.cache.list_miss_reasons(&runnable.cache_miss))
        }
    }
}
