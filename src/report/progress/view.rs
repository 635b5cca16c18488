//! Shows the running gates: in a footer on a terminal, and otherwise in a periodic status line.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::Result;

use super::screen::Screen;
use super::state::{Progress, ProgressState};
use crate::model::event::Event;
use crate::model::secrets::Secrets;
use crate::model::task::TaskId;
use crate::report::console::ColorChoice;
use crate::report::text::{self, Painter, indent_lines};

const REDRAW_INTERVAL_MS: u64 = 80;
/// A run that finishes sooner never draws a footer.
const FOOTER_DELAY_MS: u64 = 200;
/// Without a terminal, a status line is printed after this long without output.
const STATUS_LINE_INTERVAL_MS: u64 = 30_000;
/// A longer line of streamed output is split, which bounds the memory for each task.
const MAX_LINE_BYTES: usize = 16 << 10;

/// Displays the scheduler's events: progress, notices and streamed output. The caller prints the
/// result of each finished task, with [`ProgressView::print`].
pub struct ProgressView<'a> {
    painter: Painter,
    screen: Screen,
    state: ProgressState,
    secrets: &'a Secrets,
    /// For each task, the streamed output after its last line feed.
    partial_lines: HashMap<TaskId, Vec<u8>>,
    started_at: Instant,
    /// Milliseconds since `started_at`.
    last_flush_ms: u64,
    /// Milliseconds since `started_at`.
    last_print_ms: u64,
}

impl<'a> ProgressView<'a> {
    /// `job_count` is the run's `-j`, which the estimate of the remaining time depends on.
    pub fn new(secrets: &'a Secrets, job_count: usize, color: ColorChoice) -> Self {
        ProgressView {
            painter: Painter { is_enabled: color.is_enabled() },
            screen: Screen::new(),
            state: ProgressState::new(job_count),
            secrets,
            partial_lines: HashMap::new(),
            started_at: Instant::now(),
            last_flush_ms: 0,
            last_print_ms: 0,
        }
    }

    pub fn painter(&self) -> Painter {
        self.painter
    }

    /// Updates the display. It must be called for every event of the run.
    pub fn handle_event(&mut self, event: &Event) {
        let now_ms = self.get_elapsed_ms();
        match event {
            Event::Planned { gates, parent } => self.state.add_tasks(gates, *parent),
            Event::Started(id) => self.state.mark_started(*id, now_ms),
            Event::Output(id, bytes) => self.stream_output(*id, bytes),
            Event::LastLine(id, line) => {
                let text = self.sanitize_and_mask(line);
                self.state
                    .set_last_line(*id, text.trim_end().lines().next_back().unwrap_or_default());
            }
            Event::Finished(id, gate) => {
                if let Some(partial_line) = self.partial_lines.remove(id) {
                    self.print_output(*id, &partial_line);
                }
                self.state.mark_finished(*id, gate.outcome.verdict.is_failure());
            }
            Event::Notice(text) => {
                self.print(&indent_lines("note: ", "      ", &self.sanitize_and_mask(text)))
            }
            Event::Tick => {}
        }
        if now_ms - self.last_flush_ms >= REDRAW_INTERVAL_MS {
            let is_idle = now_ms.saturating_sub(self.last_print_ms) >= STATUS_LINE_INTERVAL_MS;
            if is_idle && self.screen.get_terminal_size().is_none() {
                self.print(&self.secrets.mask_text(&self.state.render_status_line(now_ms)));
            }
            self.flush();
        }
    }

    /// Shows `progress` instead of the progress of the scheduler's tasks.
    pub fn override_progress(&mut self, progress: Progress) {
        self.state.progress_override = Some(progress);
    }

    /// Prints `text`, which consists of whole lines, above the footer at the next redraw.
    pub fn print(&mut self, text: &str) {
        self.last_print_ms = self.get_elapsed_ms();
        self.screen.print(text);
    }

    /// Prints GitHub workflow commands, which [`ProgressView::print`] would escape.
    pub fn print_unescaped(&mut self, text: &str) {
        self.screen.print_unescaped(text);
    }

    /// Writes the buffered text and redraws the footer.
    pub fn flush(&mut self) {
        let now_ms = self.get_elapsed_ms();
        let size = self.screen.get_terminal_size().filter(|_| now_ms >= FOOTER_DELAY_MS);
        let footer = size.map(|size| self.state.render_footer(now_ms, size, self.painter));
        self.screen.flush(footer.unwrap_or_default());
        self.last_flush_ms = now_ms;
    }

    /// Erases the footer. Returns the first write error other than a broken pipe.
    pub fn close(mut self) -> Result<()> {
        self.screen.close()
    }

    /// Removes control sequences and the run's secrets from `text`.
    pub fn sanitize_and_mask(&self, text: &str) -> String {
        text::sanitize_and_mask(text, self.secrets)
    }

    /// Prints the lines that `bytes` completes, and buffers the remainder.
    fn stream_output(&mut self, id: TaskId, bytes: &[u8]) {
        let buffer = self.partial_lines.entry(id).or_default();
        buffer.extend_from_slice(bytes);
        let mut end = memchr::memrchr(b'\n', buffer).map_or(0, |index| index + 1);
        if buffer.len() - end > MAX_LINE_BYTES {
            // Split before the last UTF-8 character, which may be incomplete.
            let is_char_boundary = |index: &usize| buffer[*index] & 0xc0 != 0x80;
            end = (buffer.len() - 4..buffer.len()).rfind(is_char_boundary).unwrap_or(buffer.len());
        }
        let remainder = buffer.split_off(end);
        let lines = std::mem::replace(buffer, remainder);
        self.print_output(id, &lines);
    }

    /// Prints each line of `bytes` with the task's label as a prefix.
    fn print_output(&mut self, id: TaskId, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        let label = self.secrets.mask_text(self.state.get_label(id));
        let prefix = self.painter.paint_dimmed(&format!("[{label}]"));
        let text = self.sanitize_and_mask(&String::from_utf8_lossy(bytes));
        self.print(&text.lines().map(|line| format!("{prefix} {line}\n")).collect::<String>());
    }

    fn get_elapsed_ms(&self) -> u64 {
        self.started_at.elapsed().as_millis() as u64
    }
}
