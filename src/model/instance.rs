//! One execution of a gate, before its variables are expanded.

use std::ffi::OsString;
use std::sync::Arc;

use super::shard::Shard;
use crate::config::graph::{GateIndex, Graph};
use crate::config::{Gate, OrderedMap, SpannedString};
use crate::env::Env;
use crate::text::template;

/// A gate or one cell of its matrix, with the parameters of one run.
#[derive(Clone)]
pub struct GateInstance {
    pub graph: Arc<Graph>,
    pub index: GateIndex,
    /// The matrix variables with this cell's values; empty unless this is a cell.
    pub cell_values: Vec<(String, String)>,
    /// The arguments after `--`.
    pub args: Vec<String>,
    pub shard: Shard,
    /// Additional inherited variables for this gate only: those forwarded to a remote host with it,
    /// or `REMOTE_TRIPLE`.
    pub extra_env: Vec<(OsString, OsString)>,
}

impl GateInstance {
    /// Creates an instance of gate `index`, unsharded and without arguments.
    pub fn new(graph: &Arc<Graph>, index: GateIndex) -> Self {
        GateInstance {
            graph: graph.clone(),
            index,
            cell_values: Vec::new(),
            args: Vec::new(),
            shard: Shard::UNSHARDED,
            extra_env: Vec::new(),
        }
    }

    pub fn get_gate(&self) -> &Gate {
        self.graph.get_gate(self.index)
    }

    /// Returns true if this is a matrix gate as a whole, not one of its cells.
    pub fn is_matrix(&self) -> bool {
        self.get_gate().matrix.is_some() && self.cell_values.is_empty()
    }

    /// Returns the gate's name, followed for a cell by its values: `fuzz[parse]`.
    pub fn format_name(&self) -> String {
        let values: Vec<&str> = self.cell_values.iter().map(|(_, value)| value.as_str()).collect();
        match values.is_empty() {
            true => self.graph.get_name(self.index).to_owned(),
            false => format!("{}[{}]", self.graph.get_name(self.index), values.join(",")),
        }
    }

    /// Returns true if the top-level `env`, the gate's `env` or the cell sets the variable `name`.
    pub(super) fn declares_variable(&self, name: &str) -> bool {
        self.graph.config().env.get(name).or(self.get_gate().env.get(name)).is_some()
            || self.cell_values.iter().any(|(variable, _)| variable == name)
    }

    /// Returns `inherited` plus `extra_env`.
    pub(super) fn extend_inherited_env(&self, inherited: &Env) -> Env {
        let mut variables = inherited.clone();
        self.extra_env.iter().for_each(|(name, value)| variables.set(name, value));
        variables
    }

    /// Sets the variables that override the top-level `env` and that the gate's `env` overrides:
    /// the cell's values, `SHARD` and a sandbox's `PATH`.
    pub(super) fn add_instance_variables(&self, variables: &mut Env) {
        self.cell_values.iter().for_each(|(name, value)| variables.set(name, value));
        if self.get_gate().sharded {
            variables.set("SHARD", self.shard.to_string());
        }
        if self.get_gate().is_sandboxed() {
            // An unprivileged user's PATH often lacks the directories of tools such as `ip` and
            // `bridge`.
            let mut path = variables.get("PATH").unwrap_or_default().to_owned();
            path.push(":/usr/local/sbin:/usr/sbin:/sbin");
            variables.set("PATH", path);
        }
    }

    /// Returns the variables for evaluating predicates and matrices. That happens before the gate
    /// starts, so `env` entries that cannot be expanded yet are omitted.
    pub fn build_early_env(&self, inherited: &Env) -> Env {
        let mut variables = self.extend_inherited_env(inherited);
        assign_resolvable_variables(&mut variables, &self.graph.config().env);
        self.add_instance_variables(&mut variables);
        assign_resolvable_variables(&mut variables, &self.get_gate().env);
        variables
    }
}

/// Expands and assigns `entries` in order, ignoring each one that cannot be expanded.
pub fn assign_resolvable_variables(variables: &mut Env, entries: &OrderedMap<SpannedString>) {
    for (name, value) in entries.iter() {
        if let Ok(value) = template::expand_variables(value, &|name| variables.lookup_utf8(name)) {
            variables.set(name.as_str(), value);
        }
    }
}
