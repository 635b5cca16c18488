//! Log files for the output of gates and services, with secrets masked and a size limit.

use std::fs::{self, File};
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, anyhow};
use camino::Utf8PathBuf;

use crate::env::Env;
use crate::model::outcome::Outcome;
use crate::model::secrets::{MaskedStream, Secrets};
use crate::text::tail::TailBuffer;
use crate::workspace::Workspace;

/// A log keeps this many bytes from the start of the output, and `TAIL_BYTES` from its end.
const HEAD_BYTES: usize = 4 << 20;
const TAIL_BYTES: usize = 1 << 20;
const MAX_STORED_RUNS: usize = 10;
/// The number of trailing output lines in the outcome of a failed gate.
const FAILURE_TAIL_LINES: usize = 40;

/// The log directory of one run. It is created with the first log file.
pub struct LogDirectory {
    workspace: Workspace,
    secrets: Secrets,
    /// The path, and a shared lock that keeps other runs from removing the directory.
    dir: OnceLock<Result<(Utf8PathBuf, File)>>,
    empty_log_path: OnceLock<Option<Utf8PathBuf>>,
    file_count: AtomicU64,
}

impl LogDirectory {
    pub fn new(workspace: Workspace, secrets: Secrets) -> Self {
        LogDirectory {
            workspace,
            secrets,
            dir: OnceLock::new(),
            empty_log_path: OnceLock::new(),
            file_count: AtomicU64::new(0),
        }
    }

    fn create_file(&self, name: &str) -> Result<(Utf8PathBuf, File)> {
        let dir = self.dir.get_or_init(|| create_run_dir(&self.workspace));
        let (dir, _) = dir.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        let sanitize_char = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
        let name: String = name.chars().take(80).map(sanitize_char).collect();
        let path =
            dir.join(format!("{}-{name}.log", self.file_count.fetch_add(1, Ordering::Relaxed)));
        // A gate may have removed the directory with `cargo clean`.
        let file = File::create(&path).or_else(|_| {
            self.workspace.create_state_subdir("logs")?;
            fs::create_dir_all(dir)?;
            File::create(&path).with_context(|| format!("cannot create {path}"))
        })?;
        Ok((path, file))
    }

    /// The path of an empty file, which all gates without output share.
    fn get_empty_log_path(&self) -> Option<Utf8PathBuf> {
        self.empty_log_path.get_or_init(|| Some(self.create_file("no-output").ok()?.0)).clone()
    }
}

/// Creates and locks this run's directory, and removes the oldest unlocked ones.
fn create_run_dir(workspace: &Workspace) -> Result<(Utf8PathBuf, File)> {
    let logs_dir = workspace.create_state_subdir("logs")?;
    let mut runs: Vec<_> = fs::read_dir(&logs_dir)?.flatten().map(|entry| entry.path()).collect();
    runs.sort();
    for old_dir in runs.iter().rev().skip(MAX_STORED_RUNS - 1) {
        if File::open(old_dir).is_ok_and(|dir| dir.try_lock().is_ok()) {
            let _ = fs::remove_dir_all(old_dir);
        }
    }
    let dir =
        logs_dir.join(format!("{}-{}", UNIX_EPOCH.elapsed()?.as_millis(), std::process::id()));
    fs::create_dir_all(&dir).with_context(|| format!("cannot create {dir}"))?;
    let lock = File::open(&dir)?;
    let _ = lock.try_lock_shared();
    Ok((dir, lock))
}

/// The log of one gate or service. Its file is created with the first output.
pub struct OutputLog {
    logs: Arc<LogDirectory>,
    name: String,
    secrets: Secrets,
    stream: MaskedStream,
    file: Option<Result<(Utf8PathBuf, File)>>,
    /// The size of all masked output so far.
    total_bytes: usize,
    tail: TailBuffer,
}

impl OutputLog {
    pub fn new(logs: &Arc<LogDirectory>, name: &str) -> Self {
        OutputLog {
            logs: logs.clone(),
            name: name.to_owned(),
            secrets: logs.secrets.clone(),
            stream: MaskedStream::default(),
            file: None,
            total_bytes: 0,
            tail: TailBuffer::new(TAIL_BYTES),
        }
    }

    /// Also masks, in later output, the values that the variables in `secrets` have in `env`.
    pub fn add_secrets_from_env(&mut self, env: &Env) {
        self.secrets.add_from_env(&self.logs.workspace.config().secrets, env);
    }

    /// Masks and stores `bytes`, and passes the masked bytes to `on_masked`.
    pub fn write_chunk(&mut self, bytes: &[u8], on_masked: &mut dyn FnMut(&[u8])) {
        let bytes = self.stream.mask_chunk(&self.secrets, bytes);
        self.store_masked(&bytes);
        on_masked(&bytes);
    }

    pub fn get_last_lines(&self, count: usize) -> String {
        self.tail.get_last_lines(count)
    }

    /// The output from the last occurrence of `marker` on.
    pub fn find_last_match(&self, marker: &str) -> Option<String> {
        self.tail.find_last_match(marker)
    }

    /// Completes the file, and sets its path in `outcome`, with the last lines if that is a failure.
    /// `on_masked` gets the bytes that the masker still held.
    pub fn close(&mut self, outcome: &mut Outcome, on_masked: &mut dyn FnMut(&[u8])) {
        let rest = self.stream.finish(&self.secrets);
        self.store_masked(&rest);
        on_masked(&rest);
        let bytes_after_head = self.total_bytes.saturating_sub(HEAD_BYTES);
        if let Some(omitted_bytes @ 1..) = bytes_after_head.checked_sub(TAIL_BYTES) {
            self.append_to_file(format!("\n[{omitted_bytes} bytes omitted]\n").as_bytes());
        }
        self.append_to_file(&self.tail.get_last_bytes(bytes_after_head));
        outcome.log = match &self.file {
            None => self.logs.get_empty_log_path().map(Into::into),
            Some(Ok((path, _))) => Some(path.to_string()),
            Some(Err(error)) => {
                outcome.notes.push(format!("cannot store the log: {error:#}"));
                None
            }
        };
        if outcome.verdict.is_failure() && outcome.tail.is_empty() {
            outcome.tail = self.get_last_lines(FAILURE_TAIL_LINES);
        }
        self.secrets.mask_outcome(outcome);
    }

    fn store_masked(&mut self, bytes: &[u8]) {
        self.append_to_file(&bytes[..bytes.len().min(HEAD_BYTES.saturating_sub(self.total_bytes))]);
        self.total_bytes += bytes.len();
        self.tail.push(bytes);
    }

    fn append_to_file(&mut self, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        let create_file = || self.logs.create_file(&self.secrets.mask_text(&self.name));
        let file = self.file.get_or_insert_with(create_file);
        if let Ok((path, writer)) = file
            && let Err(error) = writer.write_all(bytes)
        {
            *file = Err(anyhow!("cannot write {path}: {error}"));
        }
    }
}
