//! `--watch`: runs the gates again after every edit, until an interrupt.

use std::sync::Arc;

use anyhow::Result;
use camino::Utf8Path;

use super::flags::RunArgs;
use crate::config::FILE_NAME;
use crate::files::FileStat;
use crate::files::paths::path::TreePath;
use crate::gate::context::{RunContext, RunOptions};
use crate::model::report::Status;
use crate::process::get_interrupt_level;
use crate::report::console;
use crate::report::text::to_single_line;
use crate::watch::{PostRunChanges, Watcher};
use crate::workspace::Workspace;

/// Calls `run_gates` in a loop, reloading `gates.ron` from `root` each time. An error ends the
/// loop only in the first run; a later one is printed, so that another edit can fix it.
pub fn watch_and_run(
    root: &Utf8Path,
    run_args: &RunArgs,
    run_gates: impl Fn(&Arc<RunContext>) -> Result<Status>,
) -> Result<Status> {
    let mut watcher = Watcher::new(run_args.presentation.iter_report_paths().cloned());
    let stat_config = || FileStat::from_path_following_links(root.join(FILE_NAME).as_std_path());
    let mut is_first_run = true;
    loop {
        let config_stat = stat_config();
        let load_result = Workspace::load(root);
        let workspace =
            load_result.as_ref().map_or_else(|_| Workspace::without_gates(root), Clone::clone);
        let cancel = run_args.options.cancel.child_token();
        let run = RunContext::new(workspace, RunOptions { cancel, ..run_args.options.clone() })?;
        let mut round = watcher.start_round(&run, &run_args.request)?;
        // The watcher cannot see an edit of `gates.ron` between loading it and starting the round.
        if stat_config() != config_stat {
            continue;
        }
        match load_result.and_then(|_| round.supervise_run(|| run_gates(&run))) {
            Err(error) if is_first_run => return Err(error),
            Err(error) => console::print_error(&format!("error: {error:#}")),
            Ok(_) => is_first_run = false,
        }
        if get_interrupt_level().is_some() {
            return Ok(Status::Interrupted);
        }
        let format_paths = |paths: &[TreePath]| run.secrets.mask_text(&summarize_paths(paths));
        let edited_paths = match round.classify_changes() {
            PostRunChanges::Stale(paths) => Some(paths),
            changes => {
                if let PostRunChanges::WrittenByGate(paths) = changes {
                    console::print(&format!(
                        "\n{} changed during the run yet again, so the result above may be stale. \
                         If a gate writes it, ignore it in git or list it in `outputs`.\n",
                        format_paths(&paths)
                    ))?;
                }
                console::print("\nWatching for edits. Ctrl-C ends this.\n")?;
                round.wait_for_edit()
            }
        };
        let Some(paths) = edited_paths else { return Ok(Status::Interrupted) };
        console::print(&format!("\n{} changed: running again.\n", format_paths(&paths)))?;
    }
}

/// Formats the first of `paths` and the count of the others, on one line.
fn summarize_paths(paths: &[TreePath]) -> String {
    to_single_line(&match paths {
        [] => String::new(),
        [path] => path.to_string(),
        [first, others @ ..] => format!("{first} and {} more", others.len()),
    })
}
