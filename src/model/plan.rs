//! Resolves the names on a command line into the ordered gates of a run.

use std::collections::{HashMap, HashSet};
use std::fmt;

use super::outcome::Outcome;
use super::shard::Shard;
use crate::config::graph::{DependencyKind, GateIndex, Graph, UnknownNameError};

/// The selection on the command line. A name is a gate, a suite or one matrix cell, such as
/// `fuzz[parse]`.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub names: Vec<String>,
    /// The arguments after `--`.
    pub args: Vec<String>,
    /// The names from `--skip`.
    pub skip: Vec<String>,
    /// The names from `--require`.
    pub require: Vec<String>,
    pub shard: Option<Shard>,
}

/// The gates of a run in topological order: each comes after its dependencies.
#[derive(Debug, Clone)]
pub struct Plan {
    pub gates: Vec<PlannedGate>,
    /// The names of the requested gates, across all shards.
    pub selected: Vec<String>,
    pub shard: Option<Shard>,
}

/// One gate of a [`Plan`].
#[derive(Debug, Clone, Default)]
pub struct PlannedGate {
    pub index: GateIndex,
    /// Indices into [`Plan::gates`].
    pub dependencies: Vec<(usize, DependencyKind)>,
    /// Set if the gate is already known to be skipped. Gates that only it needs are then omitted
    /// from the plan.
    pub skip_outcome: Option<Outcome>,
    /// Skipping this gate is an error (`--require`).
    pub is_required: bool,
    pub args: Vec<String>,
    /// Empty unless the request names individual cells of this gate.
    pub cells: CellFilter,
}

/// The cells of a matrix that the command line selects, skips or requires, by their full names.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct CellFilter {
    /// If not empty, only these cells run.
    pub only: Vec<String>,
    pub skip: Vec<String>,
    pub require: Vec<String>,
}

/// Why a [`Request`] has no plan.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PlanError {
    UnknownName(UnknownNameError),
    /// Arguments follow `--`, but the request does not name exactly one gate.
    AmbiguousArguments,
    /// This name from `--require` selects no gate of the run.
    RequiredNotSelected(String),
}

impl From<UnknownNameError> for PlanError {
    fn from(error: UnknownNameError) -> Self {
        PlanError::UnknownName(error)
    }
}

impl fmt::Display for PlanError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            PlanError::UnknownName(error) => error.fmt(f),
            PlanError::AmbiguousArguments => {
                f.write_str("arguments after `--` go to one gate; name exactly one, and no suite")
            }
            PlanError::RequiredNotSelected(name) => {
                write!(f, "`{name}` is required, but it is not part of this run")
            }
        }
    }
}

impl std::error::Error for PlanError {}

/// The reason in the outcome of a gate or cell that `--skip` names.
pub const SKIP_FLAG_REASON: &str = "--skip was given";

/// Plans `request`. `find_static_skip` returns the outcome of a gate whose `when` is already known
/// to be false.
pub fn build_plan(
    graph: &Graph,
    request: &Request,
    find_static_skip: &dyn Fn(GateIndex) -> Option<Outcome>,
) -> Result<Plan, PlanError> {
    let named = Selection::new(graph, &request.names)?;
    let skip = Selection::new(graph, &request.skip)?;
    let require = Selection::new(graph, &request.require)?;
    let is_single_gate =
        matches!(&request.names[..], [name] if graph.config().suites.get(name).is_none());
    if !request.args.is_empty() && !is_single_gate {
        return Err(PlanError::AmbiguousArguments);
    }
    let reachable = graph.collect_needed_gates(&named.order, &|_| false);
    check_required_names(graph, &request.require, &reachable)?;

    let find_skip = |index: GateIndex| match skip.whole_gates.contains(&index) {
        true => Some(Outcome::skipped(SKIP_FLAG_REASON, false)),
        false => find_static_skip(index),
    };
    // A required gate is evaluated even if every gate that needs it is skipped.
    let mut requested = named.order.clone();
    requested.extend(require.order.iter().filter(|gate| reachable.contains(gate)));
    let collect_needed =
        |roots: &[GateIndex]| graph.collect_needed_gates(roots, &|gate| find_skip(gate).is_some());
    let gates_of_all_shards = collect_needed(&requested);
    let (roots, included) = match request.shard {
        Some(shard) => {
            let mut roots = select_shard_gates(graph, &requested, shard);
            // A `sharded` gate must run in every shard, whichever shard has the gate that needs it.
            let sorted = graph.sort_topologically(&requested).into_iter();
            roots.extend(sorted.filter(|gate| {
                graph.get_gate(*gate).sharded && gates_of_all_shards.contains(gate)
            }));
            let included = collect_needed(&roots);
            (roots, included)
        }
        None => (requested, gates_of_all_shards.clone()),
    };
    let needed: HashSet<GateIndex> =
        (gates_of_all_shards.iter().flat_map(|gate| graph.get_dependencies(*gate)))
            .filter_map(|(gate, kind)| (kind == DependencyKind::Needs).then_some(gate))
            .collect();

    let mut positions = HashMap::new();
    let mut gates = Vec::new();
    for index in
        graph.sort_topologically(&roots).into_iter().filter(|index| included.contains(index))
    {
        let dependencies = (graph.get_dependencies(index).into_iter())
            .filter_map(|(gate, kind)| Some((*positions.get(&gate)?, kind)))
            .collect();
        let runs_all_cells = named.whole_gates.contains(&index) || needed.contains(&index);
        positions.insert(index, gates.len());
        gates.push(PlannedGate {
            index,
            dependencies,
            skip_outcome: find_skip(index),
            is_required: require.whole_gates.contains(&index),
            args: if named.order == [index] { request.args.clone() } else { Vec::new() },
            cells: CellFilter {
                only: if runs_all_cells { Vec::new() } else { named.get_cells(index) },
                skip: skip.get_cells(index),
                require: require.get_cells(index),
            },
        });
    }
    let selected = named.order.iter().map(|index| graph.get_name(*index).to_owned()).collect();
    Ok(Plan { gates, selected, shard: request.shard })
}

/// Assigns the `requested` gates to shards round-robin, and returns those of `shard`. A needed gate
/// stays with the gate that needs it, and a `sharded` gate belongs to every shard.
fn select_shard_gates(graph: &Graph, requested: &[GateIndex], shard: Shard) -> Vec<GateIndex> {
    let mut assigned = HashSet::new();
    let mut owned = HashSet::new();
    let mut position = 0;
    let requested_set: HashSet<_> = requested.iter().collect();
    for gate in graph
        .sort_topologically(requested)
        .into_iter()
        .rev()
        .filter(|gate| requested_set.contains(gate))
    {
        if graph.get_gate(gate).sharded {
            owned.insert(gate);
        } else if !assigned.contains(&gate) {
            let group = graph.collect_needed_gates(&[gate], &|gate| assigned.contains(&gate));
            if shard.owns_position(position) {
                owned.extend(group.difference(&assigned));
            }
            assigned.extend(group);
            position += 1;
        }
    }
    requested.iter().copied().filter(|gate| owned.contains(gate)).collect()
}

/// Counts the gates that are not `sharded` and that no other gate needs: the maximum number of
/// shards that `plan` can use.
pub fn count_independent_gates(graph: &Graph, plan: &Plan) -> usize {
    let needed: HashSet<usize> = (plan.gates.iter().flat_map(|gate| &gate.dependencies))
        .filter_map(|(position, kind)| (*kind == DependencyKind::Needs).then_some(*position))
        .collect();
    let roots = plan.gates.iter().enumerate().filter(|(position, _)| !needed.contains(position));
    roots.filter(|(_, gate)| !graph.get_gate(gate.index).sharded).count()
}

/// Names resolved to gates.
#[derive(Default)]
struct Selection {
    /// Each gate that is named directly or through a cell, once, in order.
    order: Vec<GateIndex>,
    /// The gates that are named directly or through a suite.
    whole_gates: HashSet<GateIndex>,
    /// The full names of the named cells, by gate.
    cells: HashMap<GateIndex, Vec<String>>,
}

impl Selection {
    fn new(graph: &Graph, names: &[String]) -> Result<Self, PlanError> {
        let mut selection = Selection::default();
        for name in names {
            if let Some(gate) = find_matrix_gate(graph, name) {
                selection.order.push(gate);
                selection.cells.entry(gate).or_default().push(name.clone());
            } else {
                let gates = graph.resolve_name(name)?;
                selection.whole_gates.extend(&gates);
                selection.order.extend(gates);
            }
        }
        let mut seen = HashSet::new();
        selection.order.retain(|gate| seen.insert(*gate));
        Ok(selection)
    }

    fn get_cells(&self, gate: GateIndex) -> Vec<String> {
        self.cells.get(&gate).cloned().unwrap_or_default()
    }
}

/// Checks that each of `names`, from `--require`, selects a gate in `reachable`. Otherwise the
/// requirement would never be enforced.
fn check_required_names(
    graph: &Graph,
    names: &[String],
    reachable: &HashSet<GateIndex>,
) -> Result<(), PlanError> {
    for name in names {
        let gates = Selection::new(graph, std::slice::from_ref(name))?.order;
        if !gates.iter().any(|gate| reachable.contains(gate)) {
            return Err(PlanError::RequiredNotSelected(name.clone()));
        }
    }
    Ok(())
}

/// Returns the matrix gate of the cell `name`, such as `fuzz` for `fuzz[parse]`.
pub fn find_matrix_gate(graph: &Graph, name: &str) -> Option<GateIndex> {
    if graph.contains(name) || !name.ends_with(']') {
        return None;
    }
    name.match_indices('[')
        .filter_map(|(bracket_index, _)| graph.find_gate_index(&name[..bracket_index]))
        .find(|gate| graph.get_gate(*gate).matrix.is_some())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::parse_config;

    const CONFIG: &str = r#"(
        suites: { "ci": ["lint", "test", "vm", "cells", "split"] },
        gates: {
            "vm": (run: "x", needs: ["build"], after: ["test"]),
            "build": (run: "x"),
            "test": (run: "x", after_any: ["lint"]),
            "lint": (run: "x"),
            "cells": (run: "x", matrix: { "V": Each(["a", "b"]) }),
            "split": (run: "x", sharded: true),
            "pack": (run: "x", needs: ["split"]),
        },
    )"#;

    fn make_request(names: &[&str]) -> Request {
        Request { names: names.iter().map(|name| name.to_string()).collect(), ..Request::default() }
    }

    fn plan_names(request: &Request) -> Result<Vec<String>, PlanError> {
        let graph = parse_config(CONFIG.as_bytes()).unwrap();
        let plan = build_plan(&graph, request, &|_| None)?;
        Ok(plan.gates.iter().map(|gate| graph.get_name(gate.index).to_owned()).collect())
    }

    #[test]
    fn needs_adds_gates_to_the_plan_and_after_does_not() {
        assert_eq!(plan_names(&make_request(&["vm"])).unwrap(), ["build", "vm"]);
        assert_eq!(plan_names(&make_request(&["test", "lint"])).unwrap(), ["lint", "test"]);
    }

    #[test]
    fn dependencies_of_a_skipped_gate_are_omitted_unless_required() {
        let mut request = Request { skip: vec!["vm".into()], ..make_request(&["vm"]) };
        assert_eq!(plan_names(&request).unwrap(), ["vm"]);
        request.require.push("build".into());
        assert_eq!(plan_names(&request).unwrap(), ["build", "vm"]);
    }

    #[test]
    fn requiring_a_gate_outside_the_run_is_an_error() {
        let request = Request { require: vec!["lint".into()], ..make_request(&["vm"]) };
        assert!(plan_names(&request).unwrap_err().to_string().contains("not part of this run"));
    }

    #[test]
    fn arguments_need_exactly_one_gate() {
        let make_args_request = |names| Request { args: vec!["x".into()], ..make_request(names) };
        assert!(plan_names(&make_args_request(&["ci"])).is_err());
        assert!(plan_names(&make_args_request(&["vm", "lint"])).is_err());
        assert_eq!(plan_names(&make_args_request(&["cells[a]"])).unwrap(), ["cells"]);
    }

    #[test]
    fn shards_cover_every_gate_once_and_a_sharded_gate_each_time() {
        for count in 1..=7 {
            let mut planned_names: Vec<String> = (1..=count)
                .map(|index| Request {
                    shard: Some(Shard { index, count }),
                    ..make_request(&["ci"])
                })
                .flat_map(|request| plan_names(&request).unwrap())
                .collect();
            assert_eq!(planned_names.extract_if(.., |name| name == "split").count(), count);
            planned_names.sort();
            assert_eq!(planned_names, ["build", "cells", "lint", "test", "vm"]);
        }
    }

    #[test]
    fn a_sharded_gate_that_is_only_needed_runs_in_every_shard_too() {
        let make_shard_request =
            |index| Request { shard: Some(Shard { index, count: 2 }), ..make_request(&["pack"]) };
        assert_eq!(plan_names(&make_shard_request(1)).unwrap(), ["split", "pack"]);
        assert_eq!(plan_names(&make_shard_request(2)).unwrap(), ["split"]);
        assert_eq!(
            plan_names(&Request { skip: vec!["pack".into()], ..make_shard_request(2) }).unwrap(),
            [""; 0]
        );
    }
}
