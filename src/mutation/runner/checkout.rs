//! The scratch checkout of one worker, and the steps that build and test its current content.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result};

use super::attempt::{Attempt, StepResult};
use super::capture::{CommandResult, CommandRunner, Limits};
use super::packages::load_workspace_layout;
use super::plan::{ReplayPlan, SourceTree};
use super::sources::SourceFiles;
use super::tree_snapshot::TreeSnapshot;
use crate::checkout::ScratchCheckout;
use crate::digest::Digest;
use crate::mutation::catalogue::layout::WorkspaceLayout;
use crate::mutation::catalogue::spec::{
    BroadAudit, CargoTests, CommandTests, MutantSpec, Runner, compute_digest,
};
use crate::mutation::grading::observed::{self, AttemptError, RunResult, TestRun};
use crate::mutation::grading::{entry, invocation, junit};
use crate::scheduler::task::TaskContext;

/// A scratch checkout of `plan.tree`, with the unmutated text of the files that mutants edit.
pub struct MutationCheckout<'p> {
    pub plan: &'p ReplayPlan,
    pub scratch: ScratchCheckout,
    pub sources: SourceFiles,
    pub layout: WorkspaceLayout,
    command_runner: CommandRunner,
    /// The files may differ from `plan.tree` in ways that only a reset undoes.
    is_dirty: bool,
}

/// The `broad_command` runs on one state of the source, by command, report path and timeout.
#[derive(Default)]
pub struct AuditCache(BTreeMap<(Vec<String>, String, Duration), AuditRun>);

struct AuditRun {
    command: CommandResult,
    /// The text of the JUnit report.
    report: io::Result<String>,
}

impl<'p> MutationCheckout<'p> {
    /// Checks out `plan.tree` and reads the files that `specs` edit.
    pub fn open(plan: &'p ReplayPlan, specs: &[MutantSpec], context: &TaskContext) -> Result<Self> {
        let workspace = &plan.workspace;
        let mut scratch =
            ScratchCheckout::open(&workspace.root, "mutate", &workspace.env, &plan.carried_paths)?;
        match &plan.tree {
            SourceTree::Commit(commit) => scratch.check_out_commit(commit)?,
            SourceTree::Snapshot(manifest) => scratch.mirror_manifest(manifest)?,
        }
        let mut env = plan.env.clone();
        scratch.isolate_env(&mut env);
        context.apply_task_env(&mut env);
        // If cargo cannot read the manifests, every build fails too and reports the cause.
        let uses_cargo = specs.iter().any(|spec| spec.get_cargo_tests().is_some());
        let layout = uses_cargo
            .then(|| load_workspace_layout(&plan.cargo, scratch.root(), &env).ok())
            .flatten()
            .unwrap_or_default();
        let command_runner = CommandRunner::new(scratch.root().to_owned(), env, &context.cancel);
        let sources = SourceFiles::load(scratch.root(), specs);
        Ok(MutationCheckout { plan, scratch, sources, layout, command_runner, is_dirty: false })
    }

    pub fn write_file(&self, path: &str, text: &str) -> Result<()> {
        fs::write(self.scratch.root().join(path), text)
            .with_context(|| format!("cannot write {path} in the scratch checkout"))
    }

    /// Writes the unmutated text of `path`. The new mtime makes cargo rebuild it.
    pub fn restore_file(&self, path: &str) -> Result<()> {
        self.write_file(path, self.sources.get_text(path)?)
    }

    /// Excludes the carried directories: they can be very large, and tools write caches in them.
    pub fn snapshot_tree(&self) -> Result<TreeSnapshot> {
        let carried =
            self.plan.carried_paths.iter().map(|path| self.scratch.root().join(path).into());
        TreeSnapshot::scan_tree(self.scratch.top_level(), &Vec::from_iter(carried))
    }

    pub fn mark_dirty(&mut self) {
        self.is_dirty = true;
    }

    /// Resets the files to `plan.tree` if the checkout is dirty. Returns true if it was.
    pub fn reset_if_dirty(&mut self) -> Result<bool> {
        let was_dirty = std::mem::take(&mut self.is_dirty);
        if was_dirty {
            self.scratch.reset_files()?;
        }
        Ok(was_dirty)
    }

    /// Returns `None` if `spec` does not use cargo, and therefore has no build step.
    pub fn make_build_argv(&self, spec: &MutantSpec) -> Option<Vec<String>> {
        spec.get_cargo_tests().map(|tests| invocation::make_build_argv(tests, self.plan.is_broad))
    }

    /// Runs the build `argv`. Returns its result and its complete output.
    pub fn run_build(
        &self,
        argv: &[String],
        timeout: Duration,
    ) -> Result<(StepResult<()>, String)> {
        let command = self.command_runner.run_command(argv, self.get_build_limits(timeout))?;
        let result = command.exit.and_then(observed::check_build_exit);
        Ok((self.make_step_result(result, command.elapsed, &command.output), command.output))
    }

    /// Runs the prebuild steps until one fails. The result has their total duration, and the status
    /// and output of the last one that ran.
    pub fn run_prebuild_steps(&self) -> Result<StepResult<()>> {
        let mut combined = StepResult::default();
        for step in &self.plan.prebuild_steps {
            let command = self
                .command_runner
                .run_command(&step.command, self.get_build_limits(step.timeout))?;
            let result =
                command.exit.and_then(|exit| observed::check_prebuild_exit(&step.name, exit));
            combined =
                self.make_step_result(result, combined.elapsed + command.elapsed, &command.output);
            if combined.result.is_err() {
                break;
            }
        }
        Ok(combined)
    }

    /// Completes `attempt`: runs the prebuild steps if it lacks them, and then the tests of `spec`,
    /// unless an earlier step failed. Removes the files that the tests create, and marks the
    /// checkout dirty if they change anything else.
    pub fn run_tests(
        &mut self,
        spec: &MutantSpec,
        mut attempt: Attempt,
        audit_cache: &mut AuditCache,
    ) -> Result<Attempt> {
        if attempt.find_build_error().is_none() && attempt.prebuild.is_none() {
            attempt.prebuild = Some(self.run_prebuild_steps()?);
        }
        if attempt.find_build_error().is_some() {
            return Ok(attempt);
        }
        let snapshot_before = self.snapshot_tree()?;
        let limits = self.get_test_limits(spec);
        let (result, elapsed, output) = match &spec.runner {
            Runner::Cargo(tests) => {
                let command =
                    self.command_runner.run_command(&self.make_test_argv(spec, tests), limits)?;
                attempt.has_rebuilt = observed::has_compile_step(&command.output);
                let result = command.exit.and_then(|exit| {
                    observed::parse_cargo_run(tests.nextest, exit, &command.output)
                });
                (result, command.elapsed, command.output)
            }
            Runner::Command(tests) => self.run_command_tests(spec, tests, audit_cache)?,
            Runner::Output(comparison) => {
                let command =
                    self.command_runner.run_with_separate_stderr(&comparison.command, limits)?;
                let result = command.exit.and_then(|exit| {
                    observed::parse_comparison_run(comparison, exit, &command.output)
                });
                (result, command.elapsed, command.output + &command.stderr)
            }
        };
        // The snapshot fails if a test created an unreadable directory.
        self.is_dirty |=
            !self.snapshot_tree().is_ok_and(|snapshot| snapshot.remove_new_files(&snapshot_before));
        let mut step = self.make_step_result(result, elapsed, &output);
        for test in step.result.iter_mut().flat_map(|run| &mut run.tests) {
            test.output = self.plan.secrets.mask_text(&test.output);
        }
        Ok(Attempt { test: Some(step), ..attempt })
    }

    /// Returns a key that is equal for specs whose tests give the same results on the same source.
    pub fn compute_test_key(&self, spec: &MutantSpec) -> Digest {
        match &spec.runner {
            Runner::Cargo(tests) => {
                compute_digest(&(self.make_test_argv(spec, tests), spec.timeout))
            }
            Runner::Command(_) | Runner::Output(_) => {
                compute_digest(&(&spec.runner, &spec.expect_red, spec.timeout))
            }
        }
    }

    fn make_test_argv(&self, spec: &MutantSpec, tests: &CargoTests) -> Vec<String> {
        let package_targets = self.layout.get_targets(&tests.package);
        invocation::make_test_argv(tests, &spec.expect_red, package_targets, self.plan.is_broad)
    }

    fn get_build_limits(&self, timeout: Duration) -> Limits {
        Limits { timeout, memory_bytes: Some(self.plan.build_memory_limit) }
    }

    fn get_test_limits(&self, spec: &MutantSpec) -> Limits {
        Limits { timeout: spec.timeout, memory_bytes: Some(self.plan.test_memory_limit) }
    }

    /// Runs `tests.command` once per expected test, and under `--broad` the audit. Returns the
    /// result, the total duration and the concatenated output.
    fn run_command_tests(
        &self,
        spec: &MutantSpec,
        tests: &CommandTests,
        audit_cache: &mut AuditCache,
    ) -> Result<(RunResult, Duration, String)> {
        let limits = self.get_test_limits(spec);
        let (mut expected_run, mut elapsed, mut output) =
            (TestRun::default(), Duration::ZERO, String::new());
        for name in &spec.expect_red {
            let argv = invocation::substitute_test_name(&tests.command, name);
            let command = self.command_runner.run_command(&argv, limits)?;
            elapsed += command.elapsed;
            output += &command.output;
            match command
                .exit
                .and_then(|exit| observed::parse_command_run(tests, name, exit, &command.output))
            {
                Ok(test) => expected_run.tests.push(test),
                Err(error) => return Ok((Err(error), elapsed, output)),
            }
        }
        let Some(audit) = tests.audit.as_ref().filter(|_| self.plan.is_broad) else {
            return Ok((Ok(expected_run), elapsed, output));
        };
        let key = (audit.command.clone(), audit.report.clone(), spec.timeout);
        let AuditRun { command, report } = match audit_cache.0.entry(key) {
            Entry::Occupied(cached) => cached.into_mut(),
            Entry::Vacant(vacant) => vacant.insert(self.run_audit(audit, limits)?),
        };
        let result = command.exit.clone().and_then(|exit| {
            junit::merge_audit_results(expected_run, audit, exit, report.as_deref())
        });
        Ok((result, elapsed + command.elapsed, output + &command.output))
    }

    /// Deletes any stale report, runs `audit.command` and reads the new report. Rejects a report
    /// path with a symbolic link, which could lead out of the checkout.
    fn run_audit(&self, audit: &BroadAudit, limits: Limits) -> Result<AuditRun> {
        let root = self.scratch.root();
        let report_path = root.join(&audit.report);
        if report_path.ancestors().take_while(|path| *path != root).any(|path| path.is_symlink()) {
            let description =
                format!("the path `broad_report` ({}) contains a symbolic link", audit.report);
            let command = CommandResult {
                exit: Err(AttemptError::Other(description)),
                output: String::new(),
                stderr: String::new(),
                elapsed: Duration::ZERO,
            };
            return Ok(AuditRun { command, report: Ok(String::new()) });
        }
        if report_path.exists() {
            fs::remove_file(&report_path)
                .with_context(|| format!("cannot remove the stale report {}", audit.report))?;
        }
        let command = self.command_runner.run_command(&audit.command, limits)?;
        Ok(AuditRun { command, report: fs::read_to_string(&report_path) })
    }

    /// Masks `output` before truncating it: truncating first could leave part of a secret unmasked.
    fn make_step_result<T>(
        &self,
        result: Result<T, AttemptError>,
        elapsed: Duration,
        output: &str,
    ) -> StepResult<T> {
        let output_tail = entry::truncate_to_tail(&self.plan.secrets.mask_text(output));
        StepResult { result, elapsed, output_tail }
    }
}
