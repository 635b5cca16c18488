//! `merge REPORT…`: computes one status from the reports of several shards or hosts.

use std::fs::File;
use std::io::Read;

use anyhow::{Context, Result, ensure};
use clap::{ArgMatches, Command};

use super::flags;
use super::registry::CommandSpec;
use crate::model::report::Status;
use crate::report;
use crate::report::merge::{MergedReport, ReportFile, merge_reports};
use crate::workspace::Workspace;

const MAX_REPORT_BYTES: u64 = 256 << 20;

pub const COMMAND: CommandSpec = CommandSpec {
    name: "merge",
    about: "Give one verdict from the reports of shards or hosts",
    declare_args,
    execute: |matches, _| merge_report_files(matches),
    needs_reaper: false,
};

fn declare_args(command: Command) -> Command {
    let files = flags::declare_positionals("files", "REPORT", "Files that `--report` wrote");
    let require = flags::declare_require("Fail unless this gate, or all in this suite, passed");
    command.args([files.required(true), require]).args(flags::declare_output_flags())
}

fn merge_report_files(matches: &ArgMatches) -> Result<Status> {
    let paths = flags::read_strings(matches, "files");
    let files = paths.iter().map(|path| read_report_file(path)).collect::<Result<Vec<_>>>()?;
    let required_gates = resolve_required_gates(flags::read_strings(matches, "require"), &files)?;
    let MergedReport { report, errors } = merge_reports(&files, &required_gates)?;
    Ok(report::publish_merged_report(&report, &errors, &flags::read_output_flags(matches)))
}

fn read_report_file(path: &str) -> Result<ReportFile> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_REPORT_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {path}"))?;
    let limit = MAX_REPORT_BYTES >> 20;
    ensure!(
        bytes.len() as u64 <= MAX_REPORT_BYTES,
        "{path} is larger than the limit of {limit} MiB"
    );
    Ok(ReportFile::parse(path, &bytes)?)
}

/// Expands the suites among `names` to their gates. It loads `gates.ron` only for a name that is
/// in none of `files`, so merging otherwise works outside a repository.
fn resolve_required_gates(names: Vec<String>, files: &[ReportFile]) -> Result<Vec<String>> {
    let is_reported = |name: &String| {
        let mut gates = files.iter().flat_map(|file| &file.report.gates);
        gates.any(|gate| gate.name == *name || gate.cell_of.as_ref() == Some(name))
    };
    let (mut gate_names, unreported): (Vec<_>, Vec<_>) = names.into_iter().partition(is_reported);
    if let Some(first) = unreported.first() {
        let graph = Workspace::find().with_context(|| format!("no report has `{first}`"))?.graph;
        for name in &unreported {
            let indices = graph.resolve_name(name)?;
            gate_names.extend(indices.into_iter().map(|index| graph.get_name(index).to_owned()));
        }
    }
    Ok(gate_names)
}
