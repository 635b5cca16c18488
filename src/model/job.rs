//! A gate with its variables expanded: the command, working directory and environment that it runs
//! with.

use camino::{Utf8Path, Utf8PathBuf};

pub use super::instance::{GateInstance, assign_resolvable_variables};
use super::shard::Shard;
use super::variables::remove_noise_variables;
use crate::config::{Gate, OrderedMap, SpannedString};
use crate::env::{self, Env, LookupError};
use crate::text::template::{self, CommandLine, TemplateError};

/// Holds the path of each gate's own temporary directory.
pub const TMP_VARIABLE: &str = "GATEWORK_TMP";

/// Whether the gate's `setup` script has run.
#[derive(Clone, Copy, PartialEq)]
pub enum SetupPhase {
    BeforeSetup,
    AfterSetup,
}

/// A [`GateInstance`] with its variables expanded.
#[derive(Clone)]
pub struct Job {
    pub instance: GateInstance,
    pub name: String,
    /// The program and its arguments; for a `script`, the bash command that runs it.
    pub argv: Vec<String>,
    /// The working directory.
    pub dir: Utf8PathBuf,
    /// The environment of the gate's processes, without the variables that the runner adds when it
    /// spawns them.
    pub env: Env,
    /// The variables that `${VAR}` expands from: `env` before `only_env` and the removal of
    /// noise variables filter it.
    pub variables: Env,
    pub only_package: Option<String>,
    pub locks: Vec<String>,
    pub inputs: Option<Vec<String>>,
    pub outputs: Vec<String>,
}

impl Job {
    /// Expands the gate before it starts. A reference to a variable that exists only at run time
    /// stays as the literal `${NAME}`.
    pub fn new(
        instance: &GateInstance,
        root: &Utf8Path,
        inherited: &Env,
    ) -> Result<Job, TemplateError> {
        Job::with_runtime_env(instance, root, inherited, &Env::default(), SetupPhase::BeforeSetup)
    }

    /// Expands the gate with `runtime_env`, the run-time variables that exist so far: the temporary
    /// directory, and the exports of services and `setup`. They override all other variables.
    pub fn with_runtime_env(
        instance: &GateInstance,
        root: &Utf8Path,
        inherited: &Env,
        runtime_env: &Env,
        phase: SetupPhase,
    ) -> Result<Job, TemplateError> {
        let (gate, config) = (instance.get_gate(), instance.graph.config());
        let is_service_variable = |name: &str| {
            let mut services = gate.services.iter().filter_map(|name| config.services.get(name));
            services.any(|service| service.env.get(name).is_some())
        };
        let is_pending = |name: &str| {
            runtime_env.get(name).is_none() && (name == TMP_VARIABLE || is_service_variable(name))
        };
        let mut variables = instance.extend_inherited_env(inherited);
        let apply_runtime_env = |variables: &mut Env| {
            runtime_env.iter().for_each(|(name, value)| variables.set(name, value));
        };
        apply_runtime_env(&mut variables);
        assign_variables(&mut variables, &config.env, &is_pending)?;
        instance.add_instance_variables(&mut variables);
        apply_runtime_env(&mut variables);
        assign_variables(&mut variables, &gate.env, &is_pending)?;
        apply_runtime_env(&mut variables);

        let lookup = |name: &str| look_up_variable(&variables, name, &is_pending);
        let expand_all = |texts: &[SpannedString]| -> Result<Vec<String>, TemplateError> {
            texts.iter().map(|text| template::expand_variables(text, &lookup)).collect()
        };
        let name = instance.format_name();
        // Before `setup` has run, it may still export a variable that the command references.
        let look_up_or_defer = |name: &str| match lookup(name)? {
            None if phase == SetupPhase::BeforeSetup && gate.setup.is_some() => {
                Ok(Some(format_placeholder(name)))
            }
            value => Ok(value),
        };
        let argv = build_argv(
            gate.run.as_ref(),
            gate.script.as_ref(),
            &name,
            &instance.args,
            &look_up_or_defer,
        )?;

        let mut env = variables.clone();
        if let Some(patterns) = &gate.only_env {
            let is_declared = |name: &str| {
                instance.declares_variable(name)
                    || runtime_env.get(name).is_some()
                    || (gate.sharded && name == "SHARD")
            };
            env.retain(|name| {
                patterns.iter().any(|pattern| env::matches_pattern(pattern, name))
                    || name.to_str().is_some_and(is_declared)
            });
        }
        if gate.is_cached() {
            remove_noise_variables(&mut env, instance, inherited);
            apply_runtime_env(&mut env);
        }
        Ok(Job {
            instance: instance.clone(),
            name,
            argv,
            dir: resolve_working_directory(root, gate.dir.as_ref(), &lookup)?,
            only_package: expand_all(gate.only_package.as_slice())?.pop(),
            locks: expand_all(&gate.locks)?,
            inputs: gate.inputs.as_deref().map(expand_all).transpose()?,
            outputs: expand_all(&gate.outputs)?,
            env,
            variables,
        })
    }

    pub fn get_gate(&self) -> &Gate {
        self.instance.get_gate()
    }
}

/// Returns the argv that runs `script` if it is given, or else `run`, with `args` as its arguments.
pub fn build_argv(
    run: Option<&SpannedString>,
    script: Option<&SpannedString>,
    name: &str,
    args: &[String],
    lookup: template::VariableLookup,
) -> Result<Vec<String>, TemplateError> {
    match script {
        Some(script) => Ok([build_bash_argv(script, name).as_slice(), args].concat()),
        None => {
            CommandLine::parse(run.map_or("", SpannedString::as_str))?.expand_to_argv(lookup, args)
        }
    }
}

/// Returns the argv that runs `script` in bash's strict mode. `name` becomes `$0`, which bash
/// prints in its error messages.
pub fn build_bash_argv(script: &str, name: &str) -> Vec<String> {
    ["bash", "-euo", "pipefail", "-c", "--", script, name].map(str::to_owned).into()
}

/// Returns `dir`, expanded and joined to `root`, or `root` if `dir` is `None`.
pub fn resolve_working_directory(
    root: &Utf8Path,
    dir: Option<&SpannedString>,
    lookup: template::VariableLookup,
) -> Result<Utf8PathBuf, TemplateError> {
    dir.map_or_else(
        || Ok(root.to_owned()),
        |dir| Ok(root.join(template::expand_variables(dir, lookup)?)),
    )
}

/// Expands and assigns `entries` in order, so that each can reference earlier ones. A variable for
/// which `is_pending` returns true stays as `${NAME}`.
pub fn assign_variables(
    variables: &mut Env,
    entries: &OrderedMap<SpannedString>,
    is_pending: &dyn Fn(&str) -> bool,
) -> Result<(), TemplateError> {
    for (name, value) in entries.iter() {
        let value = template::expand_variables(value, &|name| {
            look_up_variable(variables, name, is_pending)
        })?;
        variables.set(name.as_str(), value);
    }
    Ok(())
}

/// Resolves `${name}`. An unset `SHARD` defaults to `1/1`.
fn look_up_variable(
    variables: &Env,
    name: &str,
    is_pending: &dyn Fn(&str) -> bool,
) -> Result<Option<String>, LookupError> {
    if is_pending(name) {
        return Ok(Some(format_placeholder(name)));
    }
    let value = variables.lookup_utf8(name)?;
    Ok(value.or_else(|| (name == "SHARD").then(|| Shard::UNSHARDED.to_string())))
}

fn format_placeholder(name: &str) -> String {
    format!("${{{name}}}")
}
