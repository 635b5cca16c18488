//! Checks the conditions and requirements of gates on this host for `doctor`, without running them.

use std::sync::Arc;

use anyhow::Result;

use super::context::RunContext;
use super::factory::create_tasks;
use super::probe::Prober;
use super::task::GateTask;
use crate::cargo::JobInvocations;
use crate::config::predicate::{EvaluationMode, Predicate};
use crate::config::{Axis, SpannedString};
use crate::files::temp_dir::TempDir;
use crate::model::job::Job;
use crate::model::plan::Plan;
use crate::sandbox::Sandbox;
use crate::scheduler::task::TaskContext;
use crate::text::template::CommandLine;

/// The result of checking one condition or requirement.
#[derive(Clone, Copy, PartialEq)]
pub enum CheckStatus {
    Met,
    /// The gate's `when` is false, so its requirements are not checked.
    Skipped,
    /// It can be evaluated only during a run.
    Unknown,
    Missing,
}

/// The status and explanation of each check of one gate.
type Findings = Vec<(CheckStatus, String)>;

/// Returns the name and the findings of each gate of `plan`.
pub fn check_requirements(run: &Arc<RunContext>, plan: &Plan) -> Vec<(String, Findings)> {
    let context = run.create_detached_context();
    let collect_findings = |task: GateTask| {
        let mut findings = Findings::new();
        if let Err(error) = check_gate(&task, &context, &mut findings) {
            findings.push((CheckStatus::Missing, format!("{error:#}")));
        }
        (task.instance.format_name(), findings)
    };
    create_tasks(run, plan).into_iter().map(collect_findings).collect()
}

fn check_gate(task: &GateTask, context: &TaskContext, findings: &mut Findings) -> Result<()> {
    let (run, gate) = (&task.run, task.instance.get_gate());
    let workspace = &run.workspace;
    if let Some(host) = gate.get_remote_host() {
        findings.push((CheckStatus::Unknown, format!("it is evaluated on the host {host}")));
        return Ok(());
    }
    let mut instance = task.instance.clone();
    let variables = instance.build_early_env(&workspace.env);
    let prober = Prober { run, cancel: &context.cancel, variables: &variables };
    if let Some(when) = gate.when.as_ref().filter(|when| task.should_evaluate(when)) {
        let result = prober.evaluate_predicate(when, EvaluationMode::ShortCircuit)?;
        findings.push((
            if result.is_satisfied { CheckStatus::Met } else { CheckStatus::Skipped },
            result.format_explanation(),
        ));
        if !result.is_satisfied {
            return Ok(());
        }
    }
    let (mut requirements, per_cell): (Vec<_>, Vec<_>) =
        gate.requires.iter().cloned().partition(|predicate| task.should_evaluate(predicate));
    if !per_cell.is_empty() {
        findings
            .push((CheckStatus::Unknown, "some requirements depend on the matrix cell".to_owned()));
    }
    let services = gate.services.iter().filter_map(|name| workspace.config().services.get(name));
    let axis_commands =
        gate.matrix.iter().flat_map(|axes| axes.iter()).filter_map(|(_, axis)| match axis {
            Axis::Lines(command) => Some(command),
            _ => None,
        });
    let commands = gate.run.iter().chain(services.filter_map(|service| service.run.as_ref()));
    requirements.extend(commands.chain(axis_commands).filter_map(find_required_tool));
    requirements.extend(
        [&gate.script, &gate.setup, &gate.cleanup]
            .iter()
            .any(|script| script.is_some())
            .then(|| Predicate::Tool("bash".into())),
    );

    // A placeholder for each matrix variable is enough to detect cargo commands.
    instance.cell_values = gate
        .matrix
        .iter()
        .flat_map(|axes| axes.iter_names())
        .map(|name| (name.to_owned(), "_".to_owned()))
        .collect();
    match Job::new(&instance, &workspace.root, &workspace.env) {
        Ok(job) => {
            requirements.extend(JobInvocations::detect(&run.cargo, &job).infer_requirements())
        }
        Err(error) => findings.push((CheckStatus::Missing, error.to_string())),
    }
    for predicate in &requirements {
        let result = prober.evaluate_predicate(predicate, EvaluationMode::Exhaustive)?;
        let finding = (
            if result.is_satisfied { CheckStatus::Met } else { CheckStatus::Missing },
            result.format_explanation(),
        );
        if !findings.contains(&finding) {
            findings.push(finding);
        }
    }
    if gate.is_cached() {
        findings.push((CheckStatus::Met, run.cache.describe_key(&task.instance)));
    }
    if gate.is_sandboxed() {
        let mut sandbox = Sandbox::open(gate, &TempDir::new()?, &variables)?;
        let default_note =
            if gate.root { "root is available" } else { "namespaces work without root" };
        findings.push((
            CheckStatus::Met,
            sandbox.sudo_note.take().unwrap_or_else(|| default_note.to_owned()),
        ));
    }
    Ok(())
}

/// A `Tool` predicate for the program of `command`. `None` for a path, which a prerequisite may build.
fn find_required_tool(command: &SpannedString) -> Option<Predicate> {
    let argv = CommandLine::parse(command)
        .ok()?
        .expand_to_argv(&|_| Ok(Some("/".to_owned())), &[])
        .ok()?;
    (!argv[0].contains('/')).then(|| Predicate::Tool(argv[0].as_str().into()))
}
