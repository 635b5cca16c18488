//! Times several commands in alternation, and prints their medians side by side.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::libc;

#[derive(Clone, Copy)]
struct Measurement {
    elapsed: Duration,
    /// The peak resident set size of the largest single process.
    peak_megabytes: f64,
}

struct Candidate<'a> {
    label: String,
    command: Command,
    /// Runs before each measurement, and is not timed.
    prepare: Box<dyn FnMut() + 'a>,
}

/// A set of commands to time. Ratios are relative to the first candidate that is installed.
pub struct Comparison<'a> {
    title: String,
    round_count: usize,
    has_warm_up: bool,
    candidates: Vec<Candidate<'a>>,
}

impl<'a> Comparison<'a> {
    /// Creates a comparison of `round_count` timed rounds, after one warm-up round.
    pub fn new(title: impl Into<String>, round_count: usize) -> Self {
        Comparison { title: title.into(), round_count, has_warm_up: true, candidates: Vec::new() }
    }

    /// Creates a comparison of one timed round, without a warm-up.
    pub fn cold(title: impl Into<String>) -> Self {
        Comparison { has_warm_up: false, ..Comparison::new(title, 1) }
    }

    pub fn add_candidate(self, label: &str, command: Command) -> Self {
        self.add_prepared_candidate(label, command, || {})
    }

    pub fn add_prepared_candidate(
        mut self,
        label: &str,
        command: Command,
        prepare: impl FnMut() + 'a,
    ) -> Self {
        self.candidates.push(Candidate {
            label: label.to_owned(),
            command,
            prepare: Box::new(prepare),
        });
        self
    }

    /// Times all candidates, and prints the median of each, or that it is not installed.
    pub fn run(mut self) {
        let mut samples = vec![Vec::new(); self.candidates.len()];
        for round in usize::from(!self.has_warm_up)..=self.round_count {
            for (candidate, samples) in self.candidates.iter_mut().zip(&mut samples) {
                (candidate.prepare)();
                samples.extend(measure_command(&mut candidate.command).filter(|_| round > 0));
            }
        }
        let compute_median = |mut samples: Vec<Measurement>| {
            samples.sort_by_key(|measurement| measurement.elapsed);
            samples.get(samples.len() / 2).copied()
        };
        let medians: Vec<_> = samples.into_iter().map(compute_median).collect();
        println!("\n{}", self.title);
        let baseline_seconds = medians
            .iter()
            .flatten()
            .next()
            .map_or(1.0, |measurement| measurement.elapsed.as_secs_f64());
        for (Candidate { label, .. }, median) in self.candidates.iter().zip(&medians) {
            match median
                .map(|measurement| (measurement.elapsed.as_secs_f64(), measurement.peak_megabytes))
            {
                Some((elapsed, memory)) => {
                    println!(
                        "  {label:34}{:10.1} ms{:9.2}x{memory:8.0} MB",
                        elapsed * 1e3,
                        elapsed / baseline_seconds
                    );
                }
                None => println!("  {label:34}not installed"),
            }
        }
    }
}

/// Builds the command `line` as a user's shell would run it, without the variables that `cargo
/// bench` adds.
pub fn build_command(dir: &Path, line: &str) -> Command {
    let words = shlex::split(line).unwrap();
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).current_dir(dir).stdin(Stdio::null());
    let injected_prefixes = [
        "CARGO_PKG",
        "CARGO_MANIFEST",
        "CARGO_BIN",
        "RUSTUP_TOOLCHAIN",
        "RUST_RECURSION",
        "LD_LIBRARY",
    ];
    for (name, _) in std::env::vars()
        .filter(|(name, _)| injected_prefixes.iter().any(|prefix| name.starts_with(prefix)))
    {
        command.env_remove(name);
    }
    command.env_remove("CARGO");
    command
}

/// Runs the setup command `line`, and panics unless it succeeds.
pub fn run_setup(dir: &Path, line: &str) {
    measure_command(&mut build_command(dir, line))
        .unwrap_or_else(|| panic!("`{line}` is not installed"));
}

/// Runs `command`, and returns `None` if it cannot be spawned. Output goes to a file, so that no
/// candidate blocks on a terminal.
fn measure_command(command: &mut Command) -> Option<Measurement> {
    let output = tempfile::NamedTempFile::new().unwrap();
    command
        .stdout(output.as_file().try_clone().unwrap())
        .stderr(output.as_file().try_clone().unwrap());
    // On Linux a child's peak RSS starts at its parent's, so reset this process's peak.
    let _ = std::fs::write("/proc/self/clear_refs", "5");
    let started_at = Instant::now();
    let pid = command.spawn().ok()?.id() as i32;
    let mut status = 0;
    // SAFETY: zeroes are a valid rusage, and both pointers outlive the call.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(pid, &mut status, 0, &mut usage);
        usage
    };
    let elapsed = started_at.elapsed();
    assert!(
        status == 0,
        "{command:?} failed:\n{}",
        std::fs::read_to_string(output.path()).unwrap()
    );
    let rss_units_per_megabyte = if cfg!(target_os = "macos") { 1e6 } else { 1e3 };
    Some(Measurement { elapsed, peak_megabytes: usage.ru_maxrss as f64 / rss_units_per_megabyte })
}
