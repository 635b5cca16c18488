//! `plan NAME…`: prints what would run, be skipped or be cached, and why.

use std::fmt::Write;

use anyhow::{Result, ensure};
use clap::{ArgMatches, Command};
use serde_json::json;

use super::flags;
use super::registry::CommandSpec;
use super::table::compute_name_width;
use crate::cache::summarize_reasons;
use crate::config::graph::Graph;
use crate::gate::context::RunContext;
use crate::gate::dry_run::{DryRun, Prediction, simulate_run};
use crate::model::plan::{self, Request};
use crate::model::report::Status;
use crate::model::shard::Shard;
use crate::report::console;
use crate::report::text::{VERDICT_WIDTH, to_single_line};
use crate::run::plan_run;
use crate::text::template::quote_words;
use crate::workspace::Workspace;

/// GitHub Actions rejects a larger matrix.
const MAX_MATRIX_JOBS: usize = 256;

pub const COMMAND: CommandSpec = CommandSpec {
    name: "plan",
    about: "Show what would run, be skipped or be cached, and why",
    declare_args,
    execute: |matches, _| print_plan(matches),
    needs_reaper: true,
};

#[derive(Clone, Copy)]
enum Format {
    Text,
    GithubMatrix,
}

fn declare_args(command: Command) -> Command {
    const FORMATS: &[(&str, Format)] =
        &[("text", Format::Text), ("github-matrix", Format::GithubMatrix)];
    let format = flags::declare_option("format", "FORMAT", "A table, or the shards as CI jobs")
        .value_parser(flags::create_choice_parser(FORMATS))
        .default_value("text");
    command.arg(format).args(flags::declare_dry_run_args())
}

fn print_plan(matches: &ArgMatches) -> Result<Status> {
    let (request, options) = flags::read_dry_run_args(matches);
    let run = RunContext::new(Workspace::find()?, options)?;
    let text = match flags::read_required(matches, "format") {
        Format::Text => render_table(&run, &simulate_run(&run, &plan_run(&run, &request)?))?,
        Format::GithubMatrix => render_github_matrix(&run.workspace.graph, &request)?,
    };
    console::print(&run.secrets.mask_text(&text))?;
    Ok(Status::Success)
}

/// Renders a row for each gate or cell: what would happen, its name, and the details.
fn render_table(run: &RunContext, dry_runs: &[DryRun]) -> Result<String> {
    let names: Vec<String> =
        dry_runs.iter().map(|dry_run| to_single_line(&dry_run.instance.format_name())).collect();
    let name_width = compute_name_width(names.iter().map(String::as_str));
    let mut text = String::new();
    for (dry_run, name) in dry_runs.iter().zip(&names) {
        let (action, mut details) = describe_prediction(run, &dry_run.prediction);
        let invocations = dry_run.describe_invocations(run);
        details.extend(invocations.map(|label| format!("recognised as {label}")));
        if dry_run.uses_cache() {
            details.push(match run.cache.find_tracing_obstacle(&dry_run.instance) {
                Some(obstacle) => format!("not traced, because {obstacle}"),
                None => "traced".to_owned(),
            });
        }
        let details = to_single_line(&details.join("; "));
        let line = format!("{action:VERDICT_WIDTH$}  {name:name_width$}  {details}");
        writeln!(text, "{}", line.trim_end())?;
    }
    Ok(text)
}

/// Returns the word for the first column, and the command or the reasons.
fn describe_prediction(run: &RunContext, prediction: &Prediction) -> (&'static str, Vec<String>) {
    match prediction {
        Prediction::Finished(outcome) => {
            (outcome.verdict.as_str(), Vec::from_iter(outcome.reason.clone()))
        }
        Prediction::Undecided(reason) => ("undecided", vec![reason.clone()]),
        Prediction::Runnable(runnable) => {
            // Mask first: a quoted secret might not be recognised.
            let argv: Vec<_> =
                runnable.job.argv.iter().map(|arg| run.secrets.mask_text(arg)).collect();
            let is_script = runnable.job.get_gate().script.is_some();
            let command = if is_script { "(script)".to_owned() } else { quote_words(&argv) };
            let reasons = run.cache.list_miss_reasons(&runnable.cache_miss);
            ("run", [command].into_iter().chain(summarize_reasons(&reasons)).collect())
        }
    }
}

/// Renders a GitHub Actions matrix with one job for each shard. The shard count is the N of
/// `--shard`, or else the number of independent gates.
fn render_github_matrix(graph: &Graph, request: &Request) -> Result<String> {
    // The jobs may run on other platforms, so no `when` condition is evaluated here.
    let plan_shard =
        |shard| plan::build_plan(graph, &Request { shard, ..request.clone() }, &|_| None);
    let count = match request.shard {
        Some(shard) => shard.count,
        None => plan::count_independent_gates(graph, &plan_shard(None)?).clamp(1, MAX_MATRIX_JOBS),
    };
    ensure!(count <= MAX_MATRIX_JOBS, "a GitHub matrix takes at most {MAX_MATRIX_JOBS} jobs");
    let mut jobs = Vec::new();
    for shard in (1..=count).map(|index| Shard { index, count }) {
        let plan = plan_shard(Some(shard))?;
        let names: Vec<&str> = plan.gates.iter().map(|gate| graph.get_name(gate.index)).collect();
        let gates = names.join(" ");
        jobs.push(json!({ "shard": shard.to_string(), "index": shard.index, "gates": gates }));
    }
    Ok(format!("{}\n", json!({ "include": jobs })))
}
