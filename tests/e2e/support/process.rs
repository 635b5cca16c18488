//! Child processes of a test, and assertions on their exit code, output and JSON report.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use super::polling::wait_until;

/// A child process whose stdout and stderr are redirected to files. Dropping it kills the child.
pub struct RunningProcess {
    child: Child,
    stdout_path: PathBuf,
    stderr_path: PathBuf,
    /// The value of `--report`, if the command has that flag.
    report_path: Option<PathBuf>,
}

impl RunningProcess {
    pub(super) fn spawn(
        command: &mut Command,
        stdout_path: PathBuf,
        stderr_path: PathBuf,
        report_path: Option<PathBuf>,
    ) -> Self {
        command.stdout(File::create(&stdout_path).unwrap());
        command.stderr(File::create(&stderr_path).unwrap());
        RunningProcess { child: command.spawn().unwrap(), stdout_path, stderr_path, report_path }
    }

    pub fn send_signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    /// Returns the stdout written so far, followed by the stderr.
    pub fn get_output(&self) -> String {
        read_text(&self.stdout_path) + &read_text(&self.stderr_path)
    }

    /// Waits for the process to exit, and collects its output and report.
    pub fn wait(mut self) -> RunResult {
        wait_until("the command to exit", || self.child.try_wait().unwrap().is_some());
        let report = self.report_path.as_deref().and_then(try_read_text);
        RunResult {
            exit_code: self.child.wait().unwrap().code(),
            stdout: read_text(&self.stdout_path),
            stderr: read_text(&self.stderr_path),
            report: report.map(|json| serde_json::from_str(&json).unwrap()),
        }
    }
}

impl Drop for RunningProcess {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The result of a process that has exited. Each `assert_*` method returns `self`, for chaining.
#[derive(Debug)]
pub struct RunResult {
    /// `None` if a signal terminated the process.
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// `None` if the process wrote no JSON report. Assertions use `get_report`, which then panics.
    pub report: Option<Value>,
}

impl RunResult {
    /// Returns stdout followed by stderr.
    pub fn get_output(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// Returns the JSON report. Panics if there is none.
    #[track_caller]
    pub fn get_report(&self) -> &Value {
        let Some(report) = &self.report else {
            panic!("no report was written; the output is:\n{}", self.get_output())
        };
        report
    }

    /// Returns the entries of all gates in the report.
    #[track_caller]
    pub fn get_gates(&self) -> &[Value] {
        self.get_report()["gates"].as_array().expect("the report has no `gates` array")
    }

    /// Returns the report's entry for the gate `name`. Panics if there is none.
    #[track_caller]
    pub fn get_gate(&self, name: &str) -> &Value {
        let Some(gate) = self.get_gates().iter().find(|gate| gate["name"] == name) else {
            panic!("gate {name} is not in {}\n{}", self.get_report(), self.get_output())
        };
        gate
    }

    #[track_caller]
    pub fn assert_exit_code(self, expected: i32) -> Self {
        assert_eq!(self.exit_code, Some(expected), "{}", self.get_output());
        self
    }

    /// Asserts that stdout or stderr contains `text`.
    #[track_caller]
    pub fn assert_contains(self, text: &str) -> Self {
        let output = self.get_output();
        assert!(output.contains(text), "{text:?} is not in:\n{output}");
        self
    }

    /// Asserts that neither stdout nor stderr contains `text`. Empty output fails too, because the
    /// assertion would be vacuous.
    #[track_caller]
    pub fn assert_not_contains(self, text: &str) -> Self {
        let output = self.get_output();
        assert!(!output.is_empty(), "there is no output in which to search for {text:?}");
        assert!(!output.contains(text), "{text:?} is in:\n{output}");
        self
    }

    /// Asserts the verdict of every gate in the report. `expected` holds whitespace-separated
    /// `name=verdict` pairs in any order.
    #[track_caller]
    pub fn assert_verdicts(self, expected: &str) -> Self {
        let format_gate = |gate: &Value| {
            format!("{}={}", gate["name"].as_str().unwrap(), gate["verdict"].as_str().unwrap())
        };
        let mut actual: Vec<_> = self.get_gates().iter().map(format_gate).collect();
        let mut expected: Vec<_> = expected.split_whitespace().collect();
        actual.sort();
        expected.sort_unstable();
        assert_eq!(actual, expected, "{}", self.get_output());
        self
    }

    /// Asserts that the `reason` in the report's entry for `gate` contains `text`.
    #[track_caller]
    pub fn assert_reason(self, gate: &str, text: &str) -> Self {
        let reason = &self.get_gate(gate)["reason"];
        let is_match = reason.as_str().is_some_and(|reason| reason.contains(text));
        assert!(is_match, "{text:?} is not in {reason}\n{}", self.get_output());
        self
    }
}

/// Returns true if a process with the id `pid` exists and is not a zombie.
pub fn is_alive(pid: &str) -> bool {
    let pid = Pid::from_raw(pid.trim().parse().unwrap());
    // macOS has no `/proc`, and the process may exit at any moment.
    let is_zombie =
        || fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "));
    kill(pid, None).is_ok() && !is_zombie()
}

/// Reads `path` as lossy UTF-8. Panics with the path if it is missing or unreadable.
#[track_caller]
pub(super) fn read_text(path: &Path) -> String {
    let Some(text) = try_read_text(path) else { panic!("{} does not exist", path.display()) };
    text
}

/// Like `read_text`, but returns `None` if `path` does not exist.
#[track_caller]
pub(super) fn try_read_text(path: &Path) -> Option<String> {
    match fs::read(path) {
        Ok(bytes) => Some(String::from_utf8_lossy(&bytes).into_owned()),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => panic!("cannot read {}: {error}", path.display()),
    }
}
