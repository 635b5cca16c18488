//! Evaluates the predicates of `when` and `requires` on this host.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use camino::Utf8Path;
use xshell::{Cmd, Shell};

use super::context::RunContext;
use super::kvm::find_kvm_error;
use crate::cargo::{rustc, rustup};
use crate::config::predicate::{EvaluationMode, Predicate, PredicateResult};
use crate::env::Env;
use crate::files::temp_dir::TempDir;
use crate::model::outcome::ProcessExit;
use crate::process::{CancellationToken, Process, find_program};
use crate::shell::{create_shell, extract_argv};
use crate::text::tail::TailBuffer;
use crate::text::template::{self, CommandLine};
use crate::text::version::{self, VersionRequirement};

/// A command that exceeds this timeout gives its gate the verdict `error`, never `skipped`.
const PROBE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_OUTPUT_BYTES: u64 = 16 << 20;

/// Evaluates predicates and runs the short commands that they need, with one gate's variables.
pub struct Prober<'a> {
    pub run: &'a RunContext,
    pub cancel: &'a CancellationToken,
    pub variables: &'a Env,
}

/// The exit status and output of a short command.
pub struct CommandOutput {
    pub exit: ProcessExit,
    pub stdout: String,
    /// Only its last lines.
    pub stderr: String,
}

impl Prober<'_> {
    /// Fails if a leaf of `predicate` cannot be evaluated, as when its command times out.
    pub fn evaluate_predicate(
        &self,
        predicate: &Predicate,
        mode: EvaluationMode,
    ) -> Result<PredicateResult> {
        let result = predicate.evaluate(&|leaf| self.evaluate_leaf(leaf).map(Some), mode)?;
        result.ok_or_else(|| anyhow!("cannot evaluate {predicate:?}"))
    }

    /// Returns the explanation of each of `requires` that is not satisfied.
    pub fn find_unmet_requirements<'p>(
        &self,
        requires: impl Iterator<Item = &'p Predicate>,
    ) -> Result<Vec<String>> {
        let results: Result<Vec<_>> = requires
            .map(|predicate| self.evaluate_predicate(predicate, EvaluationMode::Exhaustive))
            .collect();
        Ok(results?
            .iter()
            .filter(|result| !result.is_satisfied)
            .map(PredicateResult::format_explanation)
            .collect())
    }

    pub fn expand_variables(&self, text: &str) -> Result<String> {
        Ok(template::expand_variables(text, &|name| self.variables.lookup_utf8(name))?)
    }

    /// Splits `command` into an argv, and expands its variables.
    pub fn parse_command(&self, command: &str) -> Result<Vec<String>> {
        Ok(CommandLine::parse(command)?
            .expand_to_argv(&|name| self.variables.lookup_utf8(name), &[])?)
    }

    /// Runs `argv` in the root. Fails if it times out, is cancelled or is killed by a signal.
    pub fn run_command(&self, argv: &[String], timeout: Option<Duration>) -> Result<CommandOutput> {
        let temp_dir = TempDir::new()?;
        let path = temp_dir.join("stdout");
        let mut process = Process::new(argv, self.get_root(), self.variables);
        if let Some(program) = self.find_tool(&argv[0]) {
            process.argv[0] = program.into();
        }
        // A query must not make rustup install a toolchain.
        process.env.set("RUSTUP_AUTO_INSTALL", "0");
        (process.timeout, process.stdout) = (timeout, Some(File::create(&path)?.into()));
        let mut stderr = TailBuffer::new(4 << 10);
        let exit = process.supervise(self.cancel, &mut stderr)?.exit;
        if !matches!(exit, ProcessExit::Code(_)) {
            bail!("`{}`: {exit}", template::quote_words(argv));
        }
        let mut stdout = Vec::new();
        if File::open(&path)?.take(MAX_OUTPUT_BYTES).read_to_end(&mut stdout)? as u64
            == MAX_OUTPUT_BYTES
        {
            bail!(
                "`{}` printed more than {} MiB",
                template::quote_words(argv),
                MAX_OUTPUT_BYTES >> 20
            );
        }
        let stdout = String::from_utf8_lossy(&stdout).into_owned();
        Ok(CommandOutput { exit, stdout, stderr: stderr.get_last_lines(10) })
    }

    fn get_root(&self) -> &Utf8Path {
        &self.run.workspace.root
    }

    fn evaluate_leaf(&self, leaf: &Predicate) -> Result<PredicateResult> {
        let run = self.run;
        let describe_result = |is_satisfied, subject: &str, if_true: &str, if_false: &str| {
            PredicateResult::new(
                is_satisfied,
                format!("{subject} {}", if is_satisfied { if_true } else { if_false }),
            )
        };
        Ok(match leaf {
            Predicate::Tool(name) => self.check_tool(&self.expand_variables(name)?),
            Predicate::Version(tool, bounds) => {
                self.check_version(&self.expand_variables(tool)?, &self.expand_variables(bounds)?)?
            }
            Predicate::Toolchain(name) => {
                let name = self.expand_variables(name)?;
                let is_satisfied =
                    self.read_stdout(|shell| rustup::build_which_command(shell, &name))?.is_some();
                describe_result(
                    is_satisfied,
                    &format!("the toolchain {name}"),
                    "is installed",
                    "is not installed",
                )
                .with_hint(format!("run `rustup toolchain install {name}`"))
            }
            Predicate::Target(triple) => {
                let triple = self.expand_variables(triple)?;
                let library_dir =
                    self.read_stdout(|shell| rustc::build_target_libdir_command(shell, &triple))?;
                let is_satisfied =
                    library_dir.is_some_and(|dir| Utf8Path::new(dir.trim()).is_dir());
                describe_result(
                    is_satisfied,
                    &format!("the target {triple}"),
                    "is installed",
                    "is not installed",
                )
                .with_hint(format!("run `rustup target add {triple}`"))
            }
            Predicate::File(path) => {
                let path = self.expand_variables(path)?;
                describe_result(
                    self.get_root().join(&path).exists(),
                    &path,
                    "exists",
                    "does not exist",
                )
            }
            Predicate::Files(pattern, at_least) => {
                let pattern = self.expand_variables(pattern)?;
                let file_count = run.files.expand_glob_on_disk(&pattern)?.len() as u64;
                let description =
                    format!("{pattern} matches {file_count} files, of {at_least} needed");
                PredicateResult::new(file_count >= *at_least, description)
            }
            Predicate::Kvm => match find_kvm_error() {
                Some(error) => PredicateResult::new(false, format!("KVM is not usable: {error}")),
                None => PredicateResult::new(true, "KVM is usable"),
            },
            Predicate::Probe(command) => {
                let argv = self.parse_command(command)?;
                let tool_result = self.check_tool(&argv[0]);
                if !tool_result.is_satisfied {
                    return Ok(tool_result);
                }
                let is_satisfied = self.run_command(&argv, Some(PROBE_TIMEOUT))?.exit.is_success();
                describe_result(is_satisfied, &format!("`{command}`"), "succeeds", "fails")
            }
            other => other
                .evaluate_statically(&run.platform, Some(self.variables))
                .ok_or_else(|| anyhow!("cannot evaluate {other:?}"))?,
        })
    }

    fn check_tool(&self, name: &str) -> PredicateResult {
        match self.find_tool(name) {
            Some(_) => PredicateResult::new(true, format!("`{name}` is installed")),
            None => PredicateResult::new(false, format!("`{name}` is not on PATH")),
        }
    }

    fn find_tool(&self, name: &str) -> Option<PathBuf> {
        let find_executable = |name: &str| find_program(name, self.get_root(), self.variables);
        // Cargo also finds its subcommands in `$CARGO_HOME/bin`.
        let find_in_cargo_home = || {
            let get_default_home = || Some(format!("{}/.cargo", self.variables.get_str("HOME")?));
            let home = self
                .variables
                .get_str("CARGO_HOME")
                .map(str::to_owned)
                .or_else(get_default_home)?;
            find_executable(&format!("{home}/bin/cargo-{}", name.strip_prefix("cargo-")?))
        };
        find_executable(name).or_else(find_in_cargo_home)
    }

    fn check_version(&self, tool: &str, bounds: &str) -> Result<PredicateResult> {
        let requirement = VersionRequirement::parse(bounds)?;
        if !self.check_tool(tool).is_satisfied {
            return Ok(PredicateResult::new(false, format!("`{tool}` {bounds} is not on PATH")));
        }
        for flag in ["--version", "-V"] {
            let output =
                self.run_command(&[tool.to_owned(), flag.to_owned()], Some(PROBE_TIMEOUT))?;
            let found =
                version::find_version(&output.stdout).or(version::find_version(&output.stderr));
            if let Some(found) = found.filter(|_| output.exit.is_success()) {
                let description = format!("`{tool}` is version {found}, and {bounds} is required");
                return Ok(PredicateResult::new(requirement.is_satisfied_by(found), description));
            }
        }
        bail!("`{tool} --version` shows no version")
    }

    /// The standard output of the command from `build_command`, if its program exists and succeeds.
    fn read_stdout(&self, build_command: impl FnOnce(&Shell) -> Cmd<'_>) -> Result<Option<String>> {
        let argv = extract_argv(build_command(&create_shell(self.get_root())?));
        let argv: Vec<String> =
            argv.iter().map(|argument| argument.display().to_string()).collect();
        if !self.check_tool(&argv[0]).is_satisfied {
            return Ok(None);
        }

        let output = self.run_command(&argv, Some(PROBE_TIMEOUT))?;
        Ok(output.exit.is_success().then_some(output.stdout))
    }
}
