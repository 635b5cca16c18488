//! Displays a replay: progress, a line for each verdict, advice for each failing row, and totals.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use anyhow::Result;

use super::arguments::ReplayArgs;
use crate::gate::context::RunContext;
use crate::model::outcome::Verdict as GateVerdict;
use crate::model::report::Status;
use crate::mutation::catalogue::spec::Catalogue;
use crate::mutation::grading::entry::ReportEntry;
use crate::mutation::grading::verdict::Verdict;
use crate::mutation::runner::ReplayUpdate;
use crate::report::text::{format_duration, indent_lines, sanitize_text, to_single_line};
use crate::report::{Progress, ProgressCounts, ProgressView, console, format_status};
use crate::text::plural::format_count;

/// How many lines of test or build output are shown for a failing row.
const MAX_EXCERPT_LINES: usize = 12;

/// The catalogue file, for the locations and the rerun commands of its rows.
pub struct CatalogueSource<'a> {
    pub name: &'a str,
    pub text: &'a str,
    /// The result of parsing `text`.
    pub catalogue: &'a Catalogue,
    /// The value of `--catalogue`.
    pub path_arg: Option<&'a str>,
}

impl CatalogueSource<'_> {
    /// Formats the location of the row `id` as `FILE:LINE`.
    fn format_location(&self, id: &str) -> Option<String> {
        let offset = self.catalogue.offsets.get(id)?.id;
        Some(format!("{}:{}", self.name, self.text[..offset].matches('\n').count() + 1))
    }
}

/// Consumes the updates of one replay, and then its report entries.
pub struct ReplayView<'a> {
    progress: ProgressView<'a>,
    args: &'a ReplayArgs,
    started_at: Instant,
    row_count: usize,
    /// Includes rows whose verdict is not confirmed yet.
    replayed_ids: BTreeSet<String>,
    failed_count: usize,
    /// The estimated finish time of each worker, by index. `None` if it has no estimate.
    finish_times: BTreeMap<usize, Option<Instant>>,
}

impl<'a> ReplayView<'a> {
    pub fn new(run: &'a RunContext, args: &'a ReplayArgs, row_count: usize) -> Self {
        ReplayView {
            progress: ProgressView::new(&run.secrets, run.options.jobs, args.color),
            args,
            started_at: Instant::now(),
            row_count,
            replayed_ids: BTreeSet::new(),
            failed_count: 0,
            finish_times: BTreeMap::new(),
        }
    }

    pub fn handle_update(&mut self, update: &ReplayUpdate) {
        match update {
            ReplayUpdate::Remaining { worker_index, estimate } => {
                let finish_time = estimate.map(|remaining| Instant::now() + remaining);
                self.finish_times.insert(*worker_index, finish_time);
            }
            ReplayUpdate::Unconfirmed(id) => {
                self.replayed_ids.insert(id.clone());
            }
            ReplayUpdate::Verdict(entry) => {
                self.replayed_ids.insert(entry.id.clone());
                self.failed_count += usize::from(!self.args.is_accepted(entry.outcome));
                self.progress.print(&self.render_verdict_line(entry));
            }
            ReplayUpdate::Event(event) => {
                self.progress.override_progress(self.compute_progress());
                self.progress.handle_event(event);
            }
        }
    }

    /// Prints the summary. `source` is `None` if the rows are not in the catalogue file.
    pub fn finish(
        mut self,
        entries: &[ReportEntry],
        is_interrupted: bool,
        source: Option<&CatalogueSource>,
    ) -> Result<()> {
        let mut text = String::new();
        for entry in entries {
            let needs_advice =
                !self.args.is_accepted(entry.outcome) || entry.outcome == Verdict::CaughtBroadly;
            // After an interrupt, the rows that never started are only counted.
            if needs_advice && (!is_interrupted || self.replayed_ids.contains(&entry.id)) {
                text += &self.render_advice(entry, source);
            }
        }
        text += &self.render_baseline_failures(entries);
        text += "\n";
        for verdict in Verdict::ALL {
            if let count @ 1.. = entries.iter().filter(|entry| entry.outcome == verdict).count() {
                text += &format!("{count:>6}  {}\n", self.paint_verdict(verdict));
            }
        }
        text += &self.render_totals(entries, is_interrupted);
        self.progress.print(&text);
        self.progress.close()
    }

    /// The remaining time is known only if every worker has an estimate.
    fn compute_progress(&self) -> Progress {
        let finish_times: Option<Vec<Instant>> = self.finish_times.values().copied().collect();
        let remaining_ms = (finish_times.and_then(|times| times.into_iter().max()))
            .map(|time| time.saturating_duration_since(Instant::now()).as_millis() as u64);
        let counts = ProgressCounts {
            finished: self.replayed_ids.len(),
            failed: self.failed_count,
            total: self.row_count,
        };
        Progress { counts, remaining_ms }
    }

    fn render_verdict_line(&self, entry: &ReportEntry) -> String {
        let mut line = format!("{}: {}", entry.id, self.paint_verdict(entry.outcome));
        if entry.cached {
            line += " (saved)";
        } else if entry.build_ms > 0 || entry.test_ms > 0 {
            let elapsed = format_duration(entry.build_ms + entry.prebuild_ms + entry.test_ms);
            let build_kind = if entry.shared_build { ", shared build" } else { "" };
            line += &format!(" ({elapsed}{build_kind})");
        }
        if let Some(reason) = &entry.reason {
            line += &format!(": {}", to_single_line(&self.progress.sanitize_and_mask(reason)));
        }
        line + "\n"
    }

    /// Renders the verdict, location, reason, output excerpt, fix and rerun command of one row.
    fn render_advice(&self, entry: &ReportEntry, source: Option<&CatalogueSource>) -> String {
        let prefix = if self.args.is_accepted(entry.outcome) { "warning: " } else { "" };
        let mut text = format!("\n{prefix}{}  {}", self.paint_verdict(entry.outcome), entry.id);
        if let Some(location) = source.and_then(|source| source.format_location(&entry.id)) {
            text += &format!("  {}", to_single_line(&location));
        }
        text += "\n";
        if let Some(reason) = &entry.reason {
            text +=
                &indent_lines("  why:   ", "         ", &self.progress.sanitize_and_mask(reason));
        }
        let excerpt = self.progress.sanitize_and_mask(&extract_excerpt(entry));
        if !excerpt.trim().is_empty() {
            text += &indent_lines("  | ", "  | ", &excerpt);
        }
        text += &format!("  fix:   {}\n", entry.outcome.get_advice());
        if let Some(source) = source {
            let mut words = vec!["mutate", "run", "--only", &entry.id, "--allow-dirty"];
            words.extend(self.args.settings.broad.then_some("--broad"));
            words.extend(source.path_arg.iter().flat_map(|path| ["--catalogue", path]));
            let rerun_args = to_single_line(&shlex::try_join(words).unwrap_or_default());
            text += &format!("  rerun: {} {rerun_args}\n", console::get_program_name());
        }
        text
    }

    /// Lists the tests that already fail on the unmodified source, if there are any.
    fn render_baseline_failures(&self, entries: &[ReportEntry]) -> String {
        let test_names: BTreeSet<_> = (entries.iter().flat_map(|entry| &entry.baseline_red))
            .flat_map(|(target, names)| names.iter().map(move |name| format!("{target}::{name}")))
            .collect();
        if test_names.is_empty() {
            return String::new();
        }
        let list = self.progress.sanitize_and_mask(&Vec::from_iter(test_names).join("\n"));
        indent_lines("\nthese tests fail without any mutant:\n  ", "  ", &list)
    }

    /// Renders the last line, such as `OK: 3 of 3 rows caught in 4.2s`.
    fn render_totals(&self, entries: &[ReportEntry], is_interrupted: bool) -> String {
        let count_entries = |predicate: &dyn Fn(&ReportEntry) -> bool| {
            entries.iter().filter(|entry| predicate(entry)).count()
        };
        let failed_count = count_entries(&|entry| !self.args.is_accepted(entry.outcome));
        let (status, color) = match (is_interrupted, failed_count) {
            (true, _) => (Status::Interrupted, GateVerdict::Cancelled),
            (false, 0) => (Status::Success, GateVerdict::Passed),
            (false, _) => (Status::Failure, GateVerdict::Failed),
        };
        let status = self.progress.painter().paint_verdict(color, format_status(status));
        if entries.is_empty() {
            return format!("{status}: no row is selected, so nothing was replayed\n");
        }
        let caught_count = count_entries(&|entry| entry.outcome.is_catch());
        let mut totals = format!("{caught_count} of {} caught", format_count(entries.len(), "row"));
        for (count, label) in [
            (failed_count, "did not pass"),
            (count_entries(&|entry| entry.outcome.is_not_run()), "not replayed"),
            (count_entries(&|entry| entry.shared_build && !entry.cached), "from the shared build"),
            (count_entries(&|entry| entry.cached), "saved earlier"),
        ] {
            totals.extend((count > 0).then(|| format!(", {count} {label}")));
        }
        let elapsed = format_duration(self.started_at.elapsed().as_millis() as u64);
        format!("{status}: {totals} in {elapsed}\n")
    }

    /// Returns the name of `verdict`, in the colour of the equivalent verdict of a gate.
    fn paint_verdict(&self, verdict: Verdict) -> String {
        let color = match verdict {
            _ if !self.args.is_accepted(verdict) => GateVerdict::Failed,
            Verdict::Caught | Verdict::Hub => GateVerdict::Passed,
            _ => GateVerdict::Skipped,
        };
        self.progress.painter().paint_verdict(color, verdict.as_str())
    }
}

/// Returns the lines of output that explain the verdict of a failing row, if any do.
fn extract_excerpt(entry: &ReportEntry) -> String {
    let take_first_lines =
        |text: &str| Vec::from_iter(text.trim().lines().take(MAX_EXCERPT_LINES)).join("\n");
    match entry.outcome {
        Verdict::WrongTest | Verdict::RedForAnotherReason | Verdict::EquivalentCaught => {
            let output = entry.red.iter().find_map(|name| entry.failures.get(name));
            take_first_lines(output.map_or("", String::as_str))
        }
        Verdict::DidNotCompile => {
            take_first_lines(&entry.build_tail[entry.build_tail.find("\nerror").unwrap_or(0)..])
        }
        Verdict::Error | Verdict::TimedOut => {
            let tails = [&entry.test_tail, &entry.prebuild_tail, &entry.build_tail];
            let tail = tails.into_iter().find(|tail| !tail.is_empty()).map_or("", String::as_str);
            let lines: Vec<_> = tail.trim().lines().collect();
            lines[lines.len().saturating_sub(MAX_EXCERPT_LINES)..].join("\n")
        }
        _ => String::new(),
    }
}

/// Renders the result of replaying a surviving mutant against every test of its package.
pub fn render_package_result(entry: &ReportEntry) -> String {
    match entry.outcome {
        _ if !entry.red.is_empty() => {
            let test_names = sanitize_text(&entry.red.join("\n"));
            indent_lines("these tests do catch it:\n  ", "  ", &test_names)
        }
        Verdict::Survived => "no test of the package catches it\n".to_owned(),
        verdict => format!("that replay is inconclusive: its verdict is {}\n", verdict.as_str()),
    }
}

/// Renders the result of a successful `mutate check`. `unverified_ids` are the rows whose test
/// names could not be listed.
pub fn render_check_result(row_count: usize, unverified_ids: &[String]) -> String {
    let summary =
        format!("OK: checked the fields and anchors of {}", format_count(row_count, "row"));
    if unverified_ids.is_empty() {
        return format!("{summary}, and their test names\n");
    }
    let note =
        format!("note: test names cannot be looked up here for {}", unverified_ids.join(", "));
    format!("{note}\n{summary}, and the test names of {}\n", row_count - unverified_ids.len())
}
