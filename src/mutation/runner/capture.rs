//! Runs one command of a spec with limits on time, memory and output, and captures its output.

use std::fs::{self, File};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use camino::Utf8PathBuf;
use nix::libc;

use crate::env::Env;
use crate::files::temp_dir::TempDir;
use crate::model::outcome::ProcessExit;
use crate::mutation::grading::observed::AttemptError;
use crate::process::{CancelLevel, CancellationToken, OutputListener, Process};

/// Keeps a mutant that prints in an infinite loop from exhausting the memory or the disk.
const MAX_OUTPUT_BYTES: usize = 64 << 20;

/// Runs commands in one directory and environment.
pub struct CommandRunner {
    directory: Utf8PathBuf,
    env: Env,
    cancel: CancellationToken,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub timeout: Duration,
    pub memory_bytes: Option<u64>,
}

pub struct CommandResult {
    /// `Err` if the command could not be started or exceeded `MAX_OUTPUT_BYTES`.
    pub exit: Result<ProcessExit, AttemptError>,
    /// Stdout, interleaved with stderr unless that was captured separately.
    pub output: String,
    /// Empty unless stderr was captured separately.
    pub stderr: String,
    pub elapsed: Duration,
}

impl CommandRunner {
    pub fn new(directory: Utf8PathBuf, mut env: Env, cancel: &CancellationToken) -> Self {
        // Test results are parsed from the output, so the user's settings must not change its
        // format.
        env.set("CARGO_TERM_COLOR", "never");
        env.set("CARGO_TERM_QUIET", "false");
        env.set("CARGO_TERM_VERBOSE", "false");
        env.remove("RUST_TEST_NOCAPTURE");
        CommandRunner { directory, env, cancel: cancel.clone() }
    }

    /// Runs `argv` to completion. Returns `Err` only if the whole run is cancelled.
    pub fn run_command(&self, argv: &[String], limits: Limits) -> Result<CommandResult> {
        self.supervise_process(Process::new(argv, &self.directory, &self.env), limits, None)
    }

    /// Like `run_command`, but captures stderr separately, in a temporary file.
    pub fn run_with_separate_stderr(
        &self,
        argv: &[String],
        limits: Limits,
    ) -> Result<CommandResult> {
        let temp_dir = TempDir::new()?;
        let stderr_path = temp_dir.join("stderr");
        let stderr_file = File::create(&stderr_path)?;
        let process = Process {
            stderr: Some(stderr_file.try_clone()?.into()),
            ..Process::new(argv, &self.directory, &self.env)
        };
        let result = self.supervise_process(process, limits, Some(stderr_file))?;
        let stderr = if result.exit.is_ok() { fs::read(stderr_path)? } else { Vec::new() };
        Ok(CommandResult { stderr: String::from_utf8_lossy(&stderr).into_owned(), ..result })
    }

    fn supervise_process(
        &self,
        process: Process,
        limits: Limits,
        stderr_file: Option<File>,
    ) -> Result<CommandResult> {
        let (started_at, cancel) = (Instant::now(), self.cancel.child_token());
        let mut collector = OutputCollector { bytes: Vec::new(), stderr_file, cancel: &cancel };
        let process =
            Process { timeout: Some(limits.timeout), memory_limit: limits.memory_bytes, ..process };
        let termination = process.supervise(&cancel, &mut collector);
        ensure!(!self.cancel.is_cancelled(), "the run was interrupted");
        let exit = match termination {
            _ if cancel.is_cancelled() => Err(AttemptError::Other(format!(
                "the command printed more than {} MiB",
                MAX_OUTPUT_BYTES >> 20
            ))),
            Ok(termination) => Ok(termination.exit),
            Err(error) => Err(AttemptError::Other(format!("{error:#}"))),
        };
        let output = String::from_utf8_lossy(&collector.bytes).into_owned();
        Ok(CommandResult { exit, output, stderr: String::new(), elapsed: started_at.elapsed() })
    }
}

/// Buffers the output, and kills the process when it or `stderr_file` exceeds `MAX_OUTPUT_BYTES`.
struct OutputCollector<'c> {
    bytes: Vec<u8>,
    stderr_file: Option<File>,
    cancel: &'c CancellationToken,
}

impl OutputListener for OutputCollector<'_> {
    fn on_output(&mut self, bytes: &[u8]) {
        if self.bytes.len() < MAX_OUTPUT_BYTES {
            self.bytes.extend_from_slice(bytes);
        } else {
            self.cancel.cancel(CancelLevel::Kill);
        }
    }

    fn on_tick(&mut self) {
        if self
            .stderr_file
            .iter()
            .flat_map(File::metadata)
            .any(|metadata| metadata.len() > MAX_OUTPUT_BYTES as u64)
        {
            self.cancel.cancel(CancelLevel::Kill);
        }
    }
}

/// Returns the physical memory in bytes, or the cgroup's memory limit if that is lower.
pub fn query_total_memory() -> u64 {
    // SAFETY: `sysconf` takes no pointer, and returns -1 for an unsupported name.
    let [page_count, page_size] =
        [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    let physical_bytes =
        u64::try_from(page_count).unwrap_or(u64::MAX).saturating_mul(page_size.unsigned_abs());
    let limit_paths = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    limit_paths
        .iter()
        .filter_map(|path| fs::read_to_string(path).ok()?.trim().parse().ok())
        .fold(physical_bytes, u64::min)
}
