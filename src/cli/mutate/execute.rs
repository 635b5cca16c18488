//! Executes the subcommands of `mutate`. A row of the catalogue is one [`MutantSpec`].

use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::arguments::{Action, MutateArgs, ReplayArgs, SelectionArgs};
use super::view::{self, CatalogueSource, ReplayView};
use crate::files::atomic_write::write_atomically;
use crate::gate::context::{RunContext, RunOptions};
use crate::model::report::Status;
use crate::mutation::catalogue::append::{FieldValue, render_table};
use crate::mutation::catalogue::parse_catalogue;
use crate::mutation::catalogue::select::Selection;
use crate::mutation::catalogue::spec::{Catalogue, MutantSpec};
use crate::mutation::grading::entry::ReportEntry;
use crate::mutation::grading::verdict::Verdict;
use crate::mutation::runner::{self, CatalogueFile, SourceFiles};
use crate::process::{self, CancelLevel};
use crate::report::console;
use crate::text::diagnostic::{Diagnostics, format_suggestion};

/// Runs `args.action`. After an interrupt, returns [`Status::Interrupted`] even on an error.
pub fn execute_mutate(args: &MutateArgs) -> Result<Status> {
    let workspace = runner::find_workspace()?;
    let path_arg = args.catalogue.as_deref();
    let file = CatalogueFile::locate(&workspace.root, path_arg)?;
    let mut options = RunOptions::default();
    if let Action::Run(_, replay_args) | Action::Prove(_, replay_args) = &args.action {
        options.jobs = options.jobs.max(replay_args.settings.worker_count);
        options.no_cache = replay_args.no_cache;
    }
    let run = RunContext::new(workspace, options)?;
    let result = match &args.action {
        Action::Check { is_strict } => check_catalogue(&run, &file, *is_strict),
        Action::Run(selection, replay_args) => {
            replay_selection(&run, &file, path_arg, selection, replay_args)
        }
        Action::Prove(fields, replay_args) => prove_row(&run, &file, fields, replay_args),
    };
    if run.options.cancel.is_cancelled() { Ok(Status::Interrupted) } else { result }
}

/// Runs `mutate check`.
fn check_catalogue(run: &Arc<RunContext>, file: &CatalogueFile, is_strict: bool) -> Result<Status> {
    let (text, catalogue, mut diagnostics) = file.read_catalogue()?;
    let findings = runner::check_catalogue(run, &catalogue, is_strict)?;
    diagnostics.extend(findings.diagnostics);
    ensure!(diagnostics.is_empty(), Diagnostics::new(&file.name, &text, diagnostics));
    console::print(&view::render_check_result(catalogue.specs.len(), &findings.unverified_ids))?;
    Ok(Status::Success)
}

/// Runs `mutate run`. `path_arg` is the value of `--catalogue`.
fn replay_selection(
    run: &Arc<RunContext>,
    file: &CatalogueFile,
    path_arg: Option<&str>,
    selection: &SelectionArgs,
    args: &ReplayArgs,
) -> Result<Status> {
    let (text, catalogue, diagnostics) = file.read_catalogue()?;
    ensure!(diagnostics.is_empty(), Diagnostics::new(&file.name, &text, diagnostics));
    if let Some(id) = selection.only.iter().find(|id| !catalogue.offsets.contains_key(*id)) {
        let hint = format_suggestion(id, catalogue.offsets.keys().map(String::as_str));
        bail!("{} has no row `{id}`{hint}", file.name);
    }
    let find_changes =
        |base| runner::find_changes(&run.workspace.root, file, base, args.settings.allow_dirty);
    let changes = selection.diff_base.as_deref().map(find_changes).transpose()?;
    let specs = Selection { only: selection.only.clone(), changes, shard: selection.shard }
        .select_specs(&catalogue);
    if selection.list_only {
        console::print(&String::from_iter(specs.iter().map(|spec| format!("{}\n", spec.id))))?;
        return Ok(Status::Success);
    }
    let source = CatalogueSource { name: &file.name, text: &text, catalogue: &catalogue, path_arg };
    let (_, status) = replay_and_report(run, &catalogue, &specs, args, Some(&source))?;
    Ok(status)
}

/// Runs `mutate prove`: replays the row that `fields` describe, and appends it if it is caught.
fn prove_row(
    run: &Arc<RunContext>,
    file: &CatalogueFile,
    fields: &[(&'static str, FieldValue)],
    args: &ReplayArgs,
) -> Result<Status> {
    let table = render_table(fields);
    let (single_row_catalogue, diagnostics) = parse_catalogue(&table);
    ensure!(diagnostics.is_empty(), Diagnostics::new("the new row", &table, diagnostics));
    let (_, catalogue) = file.parse_with_table(&table)?;
    let (spec, root) = (&single_row_catalogue.specs[0], &run.workspace.root);
    let test_file = &spec.test_file;
    ensure!(root.join(test_file).is_file(), "--test-file: there is no file {test_file}");

    let (entries, status) = replay_and_report(run, &catalogue, &[spec], args, None)?;
    let verdict = entries[0].outcome;
    // A desk-only row is accepted without a replay, but its anchor must still match.
    let is_desk_only = verdict == Verdict::DeskOnly;
    if is_desk_only && let Err(error) = SourceFiles::load(root, [spec]).apply_edits(spec) {
        bail!("{}", error.cause);
    }
    if status != Status::Success || !(verdict.is_catch() || is_desk_only) {
        if verdict == Verdict::Survived {
            replay_against_package(run, &catalogue, spec, args)?;
        }
        console::print(&format!("{} is unchanged\n", file.name))?;
        return Ok(status.max(Status::Failure));
    }
    file.append_table(&table)?;
    console::print(&format!("added `{}` to {}\n", spec.id, file.name))?;
    Ok(Status::Success)
}

/// Replays the surviving mutant `spec` against every test of its package, if it has one, and
/// prints which tests catch it.
fn replay_against_package(
    run: &Arc<RunContext>,
    catalogue: &Catalogue,
    spec: &MutantSpec,
    args: &ReplayArgs,
) -> Result<()> {
    let Some(package_spec) = spec.widen_to_package() else { return Ok(()) };
    console::print("running all the tests of the package against the mutant\n")?;
    let entries =
        runner::replay_mutants(run, catalogue, &[&package_spec], &args.settings, &mut |_| {})?;
    console::print(&view::render_package_result(&entries[0]))
}

/// Replays `specs`, prints their verdicts, and writes the report file. `source` is `None` if the
/// rows are not in the catalogue file.
fn replay_and_report(
    run: &Arc<RunContext>,
    catalogue: &Catalogue,
    specs: &[&MutantSpec],
    args: &ReplayArgs,
    source: Option<&CatalogueSource>,
) -> Result<(Vec<ReportEntry>, Status)> {
    let mut view = ReplayView::new(run, args, specs.len());
    let entries = runner::replay_mutants(run, catalogue, specs, &args.settings, &mut |update| {
        view.handle_update(update)
    })?;
    if process::get_interrupt_level() == Some(CancelLevel::Kill) {
        // The caller was killed. A late report could overwrite that of a newer run.
        return Ok((entries, Status::Interrupted));
    }
    let is_interrupted = run.options.cancel.is_cancelled();
    let print_result = view.finish(&entries, is_interrupted, source);
    let write_result = args.report.as_ref().map_or(Ok(()), |path| {
        let path = run.workspace.root.as_std_path().join(path);
        write_atomically(path, serde_json::to_vec_pretty(&entries)?)
    });

    let mut is_success = entries.iter().all(|entry| args.is_accepted(entry.outcome));
    for error in [print_result, write_result].into_iter().filter_map(Result::err) {
        console::print_error(&format!("error: {error:#}"));
        is_success = false;
    }
    let status = match (is_interrupted, is_success) {
        (true, _) => Status::Interrupted,
        (false, true) => Status::Success,
        (false, false) => Status::Failure,
    };
    Ok((entries, status))
}
