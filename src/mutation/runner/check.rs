//! `mutate check`: validates the anchors and test names of each spec against the working tree,
//! without applying a mutant to it.

use std::collections::BTreeMap;
use std::fmt::Display;

use anyhow::{Result, bail};

use super::capture::{CommandResult, CommandRunner, Limits};
use super::sources::SourceFiles;
use crate::gate::context::RunContext;
use crate::model::secrets::Secrets;
use crate::mutation::catalogue::spec::{Catalogue, CommandTests, MutantSpec, Runner};
use crate::mutation::grading::listing::{self, TestListing};
use crate::mutation::grading::{grade, invocation};
use crate::text::diagnostic::Diagnostic;
use crate::text::tail::TailBuffer;

/// The limits on the output that a diagnostic quotes from a failed command.
const MAX_QUOTED_BYTES: usize = 4096;
const MAX_QUOTED_LINES: usize = 15;

/// The result of `check_catalogue`.
#[derive(Default)]
pub struct CheckReport {
    pub diagnostics: Vec<Diagnostic>,
    /// The specs whose test names were not checked: they do not run on this machine, or they have
    /// no command that lists tests.
    pub unverified_ids: Vec<String>,
}

/// Checks every spec of `catalogue`. Runs the prebuild steps and builds the tests to list them.
/// With `is_strict`, a command spec without `list_command` is an error.
pub fn check_catalogue(
    run: &RunContext,
    catalogue: &Catalogue,
    is_strict: bool,
) -> Result<CheckReport> {
    let (root, task_context) = (&run.workspace.root, run.create_detached_context());
    let mut env = run.workspace.env.clone();
    task_context.apply_task_env(&mut env);
    let mut checker = Checker {
        catalogue,
        secrets: &run.secrets,
        command_runner: CommandRunner::new(root.clone(), env, &task_context.cancel),
        report: CheckReport::default(),
    };

    let sources = SourceFiles::load(root, &catalogue.specs);
    let (mut cargo_specs_by_argv, mut command_specs) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for spec in &catalogue.specs {
        let offsets = &catalogue.offsets[&spec.id];
        if let Err(error) = sources.apply_edits(spec) {
            checker.report_error(spec, offsets.anchors[error.edit_index], error);
        }
        if !root.join(&spec.test_file).is_file() {
            checker.report_error(
                spec,
                offsets.test_file,
                format!("there is no file {}", spec.test_file),
            );
        }
        match &spec.runner {
            _ if grade::grade_without_running(spec, &run.platform.os).is_some() => {
                checker.report.unverified_ids.push(spec.id.clone())
            }
            Runner::Cargo(tests) => cargo_specs_by_argv
                .entry(invocation::make_list_argv(tests, false))
                .or_default()
                .push(spec),
            Runner::Command(CommandTests { list_command: Some(list_command), .. }) => {
                command_specs.push((spec, list_command))
            }
            _ if is_strict => checker.report_error(
                spec,
                offsets.id,
                "--strict needs a `list_command` on every command row",
            ),
            _ => checker.report.unverified_ids.push(spec.id.clone()),
        }
    }
    if (cargo_specs_by_argv.is_empty() && command_specs.is_empty())
        || !checker.run_prebuild_steps()?
    {
        return Ok(checker.report);
    }
    for specs in cargo_specs_by_argv.values() {
        checker.check_cargo_test_names(specs)?;
    }
    for (spec, list_command) in command_specs {
        checker.check_command_test_names(spec, list_command)?;
    }
    Ok(checker.report)
}

struct Checker<'a> {
    catalogue: &'a Catalogue,
    secrets: &'a Secrets,
    command_runner: CommandRunner,
    report: CheckReport,
}

impl Checker<'_> {
    /// Adds a diagnostic for `spec` at the byte `offset` in the catalogue text.
    fn report_error(&mut self, spec: &MutantSpec, offset: usize, error: impl Display) {
        let message = format!("row `{}`: {error}", spec.id);
        self.report.diagnostics.push(Diagnostic::new(Some(offset), message));
    }

    /// Returns true if every step succeeded. Otherwise reports the step that failed.
    fn run_prebuild_steps(&mut self) -> Result<bool> {
        for step in &self.catalogue.prebuild {
            let limits = Limits { timeout: step.timeout, memory_bytes: None };
            let command = self.command_runner.run_command(&step.command, limits)?;
            if let Err(error) =
                self.require_success(&format!("the prebuild step `{}`", step.name), command)
            {
                self.report.diagnostics.push(Diagnostic::new(None, error.to_string()));
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Lists the tests once for `specs`, which is not empty and has one common list command.
    fn check_cargo_test_names(&mut self, specs: &[&MutantSpec]) -> Result<()> {
        let first_spec = specs[0];
        let Some(tests) = first_spec.get_cargo_tests() else { return Ok(()) };
        let timeout = specs.iter().map(|spec| spec.build_timeout).max().unwrap_or_default();
        let (mut all_tests, mut ignored_tests) = (Vec::new(), Vec::new());
        for (listed_tests, only_ignored) in [(&mut all_tests, false), (&mut ignored_tests, true)] {
            let argv = invocation::make_list_argv(tests, only_ignored);
            let command =
                self.command_runner.run_command(&argv, Limits { timeout, memory_bytes: None })?;
            match self.require_success(&format!("`{}`", argv.join(" ")), command) {
                Ok(output) => *listed_tests = listing::parse_test_list(&output),
                Err(error) => {
                    self.report_error(first_spec, self.catalogue.offsets[&first_spec.id].id, error);
                    return Ok(());
                }
            }
        }
        let mut listing = TestListing::new(&all_tests, &ignored_tests);
        for spec in specs {
            let Some(tests) = spec.get_cargo_tests() else { continue };
            for error in listing.check_test_names(spec, tests) {
                self.report_error(spec, self.catalogue.offsets[&spec.id].expect_red, error);
            }
        }
        Ok(())
    }

    /// Runs `list_command` once per expected test of `spec`.
    fn check_command_test_names(
        &mut self,
        spec: &MutantSpec,
        list_command: &[String],
    ) -> Result<()> {
        for name in &spec.expect_red {
            let argv = invocation::substitute_test_name(list_command, name);
            let limits = Limits { timeout: spec.timeout, memory_bytes: None };
            let command = self.command_runner.run_with_separate_stderr(&argv, limits)?;
            let stdout = self.require_success("`list_command`", command);
            if let Err(error) =
                stdout.and_then(|stdout| listing::check_command_listing(name, &stdout))
            {
                self.report_error(spec, self.catalogue.offsets[&spec.id].expect_red, error);
            }
        }
        Ok(())
    }

    /// Returns the output of `command` if it succeeded. The error starts with `description`, and
    /// quotes the last lines of the output.
    fn require_success(&self, description: &str, command: CommandResult) -> Result<String> {
        let cause = match command.exit {
            Ok(exit) if exit.is_success() => return Ok(command.output),
            Ok(exit) => exit.to_string(),
            Err(error) => error.to_string(),
        };
        let mut tail = TailBuffer::new(MAX_QUOTED_BYTES);
        tail.push(self.secrets.mask_text(&(command.output + &command.stderr)).as_bytes());
        let quoted_lines = tail.get_last_lines(MAX_QUOTED_LINES);
        let quotation: String = quoted_lines.lines().flat_map(|line| ["\n    ", line]).collect();
        bail!("{description} failed: {cause}{quotation}")
    }
}
