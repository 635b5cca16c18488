//! Tracks which tasks are waiting, running or finished, and renders that as a footer or a status
//! line. Every point in time is in milliseconds since the start of the run.

use std::ops::Range;

use unicode_width::UnicodeWidthStr;

use super::screen::TerminalSize;
use crate::model::event::ScheduledGate;
use crate::model::task::TaskId;
use crate::report::text::{Painter, format_label, format_seconds, pad_to_width, truncate_line};

/// Further running tasks are only counted.
const MAX_LISTED_TASKS: usize = 12;
const BAR_WIDTH: usize = 20;
/// The width of the elapsed time that starts a footer row, with the spaces after it.
const TIME_WIDTH: usize = 8;
/// A label may use half of the terminal's width, or this many columns if that is more.
const MIN_LABEL_LIMIT: usize = 24;

enum TaskStatus {
    Waiting,
    Running {
        started_ms: u64,
        last_line: String,
    },
    Finished {
        has_failed: bool,
    },
    /// A matrix that was replaced by the tasks `cells`.
    Expanded {
        cells: Range<TaskId>,
    },
}

struct Task {
    label: String,
    /// The duration in earlier runs.
    expected_ms: Option<u64>,
    dependencies: Vec<TaskId>,
    status: TaskStatus,
}

/// The fields are in sort order: the task that started first comes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RunningTask<'a> {
    started_ms: u64,
    label: &'a str,
    last_line: &'a str,
}

impl RunningTask<'_> {
    fn format_elapsed(&self, now_ms: u64) -> String {
        format_seconds(now_ms.saturating_sub(self.started_ms) / 1000)
    }
}

#[derive(Clone, Copy, Default)]
pub struct ProgressCounts {
    pub finished: usize,
    /// How many of the finished items did not pass.
    pub failed: usize,
    pub total: usize,
}

/// The progress of a whole run, counted in tasks or in other items such as catalogue rows.
#[derive(Clone, Copy)]
pub struct Progress {
    pub counts: ProgressCounts,
    /// The estimated time until the run finishes.
    pub remaining_ms: Option<u64>,
}

impl Progress {
    /// Formats it as `1/3 done, 1 not passed, about 25s left`.
    fn format_summary(&self) -> String {
        let ProgressCounts { finished, failed, total } = self.counts;
        let mut text = format!("{finished}/{total} done");
        if failed > 0 {
            text.push_str(&format!(", {failed} not passed"));
        }
        if let Some(remaining_ms @ 1..) = self.remaining_ms {
            text.push_str(&format!(", about {} left", format_seconds(remaining_ms.div_ceil(1000))));
        }
        text
    }
}

/// The status and the expected duration of every task of a run.
pub struct ProgressState {
    /// Indexed by [`TaskId`].
    tasks: Vec<Task>,
    job_count: usize,
    /// Shown instead of the progress of `tasks`.
    pub progress_override: Option<Progress>,
}

impl ProgressState {
    pub fn new(job_count: usize) -> Self {
        ProgressState { tasks: Vec::new(), job_count: job_count.max(1), progress_override: None }
    }

    /// Adds `gates` with consecutive ids. If they are the cells of a matrix, `parent` is its task.
    pub fn add_tasks(&mut self, gates: &[ScheduledGate], parent: Option<TaskId>) {
        let first_id = self.tasks.len();
        self.tasks.extend(gates.iter().map(|gate| Task {
            label: format_label(&gate.name, gate.host.as_ref()),
            expected_ms: gate.expected_ms,
            dependencies: gate.dependencies.clone(),
            status: TaskStatus::Waiting,
        }));
        if let Some(parent) = parent {
            self.tasks[parent].status = TaskStatus::Expanded { cells: first_id..self.tasks.len() };
        }
    }

    pub fn mark_started(&mut self, id: TaskId, now_ms: u64) {
        self.tasks[id].status =
            TaskStatus::Running { started_ms: now_ms, last_line: String::new() };
    }

    /// Sets the line of output that the footer shows for a running task.
    pub fn set_last_line(&mut self, id: TaskId, line: &str) {
        if let TaskStatus::Running { last_line, .. } = &mut self.tasks[id].status {
            *last_line = line.trim().replace('\t', " ");
        }
    }

    pub fn mark_finished(&mut self, id: TaskId, has_failed: bool) {
        self.tasks[id].status = TaskStatus::Finished { has_failed };
    }

    pub fn get_label(&self, id: TaskId) -> &str {
        &self.tasks[id].label
    }

    /// Renders the running tasks and the progress as one line, for output that is not a terminal.
    pub fn render_status_line(&self, now_ms: u64) -> String {
        let running = self.list_running_tasks();
        let mut labels: Vec<String> = (running.iter().take(MAX_LISTED_TASKS))
            .map(|task| format!("{} ({})", task.label, task.format_elapsed(now_ms)))
            .collect();
        if running.len() > MAX_LISTED_TASKS {
            labels.push(format!("{} more", running.len() - MAX_LISTED_TASKS));
        }
        let progress = self.compute_progress(now_ms).format_summary();
        match labels.is_empty() {
            true => format!("still waiting; {progress}\n"),
            false => format!("still running: {}; {progress}\n", labels.join(", ")),
        }
    }

    /// Renders a row for each running task, and a progress bar. The result has fewer rows and
    /// columns than `size`, so it neither wraps nor scrolls off the screen.
    pub fn render_footer(&self, now_ms: u64, size: TerminalSize, painter: Painter) -> Vec<String> {
        let width = size.columns - 1;
        let running = self.list_running_tasks();
        let max_rows = size.rows.saturating_sub(2).min(MAX_LISTED_TASKS);
        let listed_count =
            if running.len() > max_rows { max_rows.saturating_sub(1) } else { running.len() };
        let (listed, omitted) = running.split_at(listed_count);
        let label_width = (listed.iter().map(|task| task.label.width()).max().unwrap_or(0))
            .min(width.saturating_sub(TIME_WIDTH))
            .min((width / 2).max(MIN_LABEL_LIMIT));
        let mut lines = Vec::new();
        for task in listed {
            let label = pad_to_width(&truncate_line(task.label, label_width), label_width);
            let prefix =
                truncate_line(&format!("{:>6}  {label}", task.format_elapsed(now_ms)), width);
            let output_width = width.saturating_sub(prefix.width());
            let output = truncate_line(format!("  {}", task.last_line).trim_end(), output_width);
            lines.push(painter.paint_running(&prefix) + &painter.paint_dimmed(&output));
        }
        if !omitted.is_empty() && max_rows > 0 {
            lines.push(truncate_line(
                &format!("{:TIME_WIDTH$}and {} more", "", omitted.len()),
                width,
            ));
        }
        lines.push(self.render_progress_bar(now_ms, width));
        lines
    }

    /// Omits the bar, and keeps the text, if both do not fit in `max_width` columns.
    fn render_progress_bar(&self, now_ms: u64, max_width: usize) -> String {
        let progress = self.compute_progress(now_ms);
        let text = format!("{}, {}", format_seconds(now_ms / 1000), progress.format_summary());
        let filled_width = BAR_WIDTH * progress.counts.finished / progress.counts.total.max(1);
        let line = format!("[{:BAR_WIDTH$}] {text}", "=".repeat(filled_width));
        if line.len() <= max_width { line } else { truncate_line(&text, max_width) }
    }

    /// Lists the running tasks in order of start time.
    fn list_running_tasks(&self) -> Vec<RunningTask<'_>> {
        let mut running: Vec<_> = (self.tasks.iter())
            .filter_map(|task| match &task.status {
                TaskStatus::Running { started_ms, last_line } => {
                    Some(RunningTask { started_ms: *started_ms, label: &task.label, last_line })
                }
                _ => None,
            })
            .collect();
        running.sort_unstable();
        running
    }

    /// Yields every task except expanded matrices, which their cells represent.
    fn iter_leaf_tasks(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter().filter(|task| !matches!(task.status, TaskStatus::Expanded { .. }))
    }

    fn compute_progress(&self, now_ms: u64) -> Progress {
        if let Some(progress) = self.progress_override {
            return progress;
        }
        let mut counts = ProgressCounts::default();
        for task in self.iter_leaf_tasks() {
            counts.total += 1;
            if let TaskStatus::Finished { has_failed } = task.status {
                counts.finished += 1;
                counts.failed += usize::from(has_failed);
            }
        }
        Progress { counts, remaining_ms: self.estimate_remaining_ms(now_ms) }
    }

    /// Returns the greater of the longest remaining dependency chain, and the total remaining work
    /// divided by `job_count`. A task without a recorded duration is assumed to take the average.
    /// Returns `None` if more than half of the tasks have no recorded duration.
    fn estimate_remaining_ms(&self, now_ms: u64) -> Option<u64> {
        let durations: Vec<u64> =
            self.iter_leaf_tasks().filter_map(|task| task.expected_ms).collect();
        if durations.len() * 2 < self.iter_leaf_tasks().count() {
            return None;
        }
        let average_ms = durations.iter().sum::<u64>().checked_div(durations.len() as u64)?;
        let estimate_task = |task: &Task| {
            let expected_ms = task.expected_ms.unwrap_or(average_ms);
            match task.status {
                TaskStatus::Waiting => expected_ms,
                TaskStatus::Running { started_ms, .. } => {
                    expected_ms.saturating_sub(now_ms.saturating_sub(started_ms))
                }
                TaskStatus::Finished { .. } | TaskStatus::Expanded { .. } => 0,
            }
        };
        // For each task, the time from now until it finishes, given unlimited jobs.
        let mut finish_times: Vec<u64> = Vec::with_capacity(self.tasks.len());
        for task in &self.tasks {
            let duration = match &task.status {
                TaskStatus::Expanded { cells } => {
                    self.tasks[cells.clone()].iter().map(estimate_task).max().unwrap_or(0)
                }
                _ => estimate_task(task),
            };
            let start_time = task.dependencies.iter().filter_map(|id| finish_times.get(*id)).max();
            finish_times.push(start_time.unwrap_or(&0) + duration);
        }
        let work_per_job =
            self.tasks.iter().map(estimate_task).sum::<u64>() / self.job_count as u64;
        Some(finish_times.into_iter().fold(work_per_job, u64::max))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_gate(name: &str, seconds: Option<u64>, dependencies: &[TaskId]) -> ScheduledGate {
        let expected_ms = seconds.map(|seconds| seconds * 1000);
        let dependencies = dependencies.to_vec();
        ScheduledGate { name: name.into(), host: None, expected_ms, dependencies }
    }

    #[test]
    fn the_estimate_follows_the_longest_chain_through_a_matrix() {
        let mut state = ProgressState::new(8);
        let gates = [create_gate("test", Some(50), &[]), create_gate("pack", Some(5), &[0])];
        let cells = [create_gate("test[a]", Some(20), &[]), create_gate("test[b]", Some(30), &[])];
        state.add_tasks(&gates, None);
        state.add_tasks(&cells, Some(0));
        state.mark_started(3, 0);
        state.mark_finished(2, true);
        assert_eq!(
            state.render_status_line(10_000),
            "still running: test[b] (10s); 1/3 done, 1 not passed, about 25s left\n"
        );
    }

    #[test]
    fn a_low_job_count_raises_the_estimate_and_a_first_run_has_none() {
        let estimate_run = |seconds| {
            let mut state = ProgressState::new(2);
            state.add_tasks(&vec![create_gate("a", seconds, &[]); 6], None);
            state.estimate_remaining_ms(0)
        };
        assert_eq!((estimate_run(Some(10)), estimate_run(None)), (Some(30_000), None));
    }

    #[test]
    fn the_footer_fits_a_terminal_of_any_size() {
        let mut state = ProgressState::new(4);
        state.add_tasks(&vec![create_gate(&"名前".repeat(20), Some(9), &[]); 20], None);
        for id in 0..15 {
            state.mark_started(id, 0);
            state.set_last_line(id, &"語\tx".repeat(99));
        }
        for columns in 1..130 {
            for rows in [2, 3, 5, 50] {
                let footer =
                    state.render_footer(4000, TerminalSize { columns, rows }, Painter::NO_COLOR);
                assert!(footer.len() < rows && footer.iter().all(|line| line.width() < columns));
            }
        }
    }
}
