//! Sends the output of a running task to its log, the progress view and an output scanner.

use anyhow::Result;

use super::context::RunContext;
use super::logs::OutputLog;
use crate::cargo::JobInvocations;
use crate::model::outcome::Outcome;
use crate::parsers::OutputScanner;
use crate::process::{CancellationToken, OutputListener, Process, ProcessResult};
use crate::scheduler::task::{Progress, TaskContext};

/// Receives the output of all the processes of one gate.
pub struct OutputSink<'a> {
    context: &'a TaskContext,
    pub log: OutputLog,
    /// All output is also sent to the executor as progress.
    is_streamed: bool,
    /// Output has arrived since the last line was sent to the progress view.
    has_new_output: bool,
    /// A process exited while members of its group were still running.
    had_background_children: bool,
}

impl<'a> OutputSink<'a> {
    /// `name` becomes part of the name of the log file.
    pub fn new(run: &RunContext, context: &'a TaskContext, name: &str) -> Self {
        let log = OutputLog::new(&run.logs, name);
        OutputSink {
            context,
            log,
            is_streamed: run.options.stream_output,
            has_new_output: false,
            had_background_children: false,
        }
    }

    /// Runs `process` to its end, and logs its output.
    pub fn run_process(
        &mut self,
        process: Process,
        cancel: &CancellationToken,
    ) -> Result<ProcessResult> {
        let result = process.supervise(cancel, self)?;
        self.had_background_children |= result.killed_group_members;
        Ok(result)
    }

    /// Like `run_process`, and also passes the output to `scanner`. `last_build` is set if `process`
    /// contains the gate's last build: the build directory is then released as soon as the output
    /// shows that the build has finished.
    pub fn run_and_scan_process(
        &mut self,
        process: Process,
        scanner: OutputScanner,
        last_build: Option<&JobInvocations>,
    ) -> Result<(ProcessResult, OutputScanner)> {
        let cancel = &self.context.cancel;
        let mut scanning = ScanningSink { sink: self, scanner, last_build };
        let result = process.supervise(cancel, &mut scanning)?;
        let scanner = scanning.scanner;
        self.had_background_children |= result.killed_group_members;
        Ok((result, scanner))
    }

    /// Completes the log, and adds its path, its last lines and any notes to `outcome`.
    pub fn close(mut self, outcome: &mut Outcome) {
        if self.had_background_children {
            outcome.notes.push("it left processes running, which were killed".to_owned());
        }
        self.log.close(outcome, &mut |masked| stream_chunk(self.context, self.is_streamed, masked));
    }
}

impl OutputListener for OutputSink<'_> {
    fn on_output(&mut self, bytes: &[u8]) {
        self.log
            .write_chunk(bytes, &mut |masked| stream_chunk(self.context, self.is_streamed, masked));
        self.has_new_output = true;
    }

    fn on_tick(&mut self) {
        if std::mem::take(&mut self.has_new_output) {
            self.context.send_progress(Progress::LastLine(self.log.get_last_lines(1)));
        }
    }
}

fn stream_chunk(context: &TaskContext, is_streamed: bool, masked: &[u8]) {
    if is_streamed && !masked.is_empty() {
        context.send_progress(Progress::Output(masked.to_vec()));
    }
}

/// An `OutputSink` that also passes output to a scanner.
struct ScanningSink<'t, 'a> {
    sink: &'t mut OutputSink<'a>,
    scanner: OutputScanner,
    last_build: Option<&'t JobInvocations>,
}

impl OutputListener for ScanningSink<'_, '_> {
    fn on_output(&mut self, bytes: &[u8]) {
        self.sink.on_output(bytes);
        self.scanner.scan_chunk(bytes);
        let finished_build = self.last_build.take_if(|_| self.scanner.is_build_finished());
        if finished_build.is_some_and(JobInvocations::can_release_build_lock) {
            self.sink.context.send_progress(Progress::BuildFinished);
        }
    }

    fn is_queued(&self) -> bool {
        // After the build, a wait for cargo's lock comes from a test. It may be a deadlock, so it
        // must count against the timeout.
        self.scanner.is_waiting_for_lock() && !self.scanner.is_build_finished()
    }

    fn on_tick(&mut self) {
        self.sink.on_tick();
    }
}
