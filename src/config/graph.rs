//! The dependency graph of gates and suites.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fmt;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::DfsPostOrder;

use super::schema::{Config, Gate};
use super::spanned::SpannedString;
use crate::text::diagnostic::format_suggestion;

/// A gate's index in the `gates` map of `gates.ron`.
pub type GateIndex = usize;

/// The kind of a gate's dependency on another gate, ordered from strongest to weakest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum DependencyKind {
    /// The dependency is added to the run, and must pass.
    Needs,
    /// If the dependency is in the run, it runs first and must not fail.
    After,
    /// If the dependency is in the run, it runs first; its verdict is ignored.
    AfterAny,
}

/// A name that is neither a gate nor a suite.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnknownNameError {
    name: String,
    /// The "did you mean" suffix; empty if no name is similar.
    suggestion: String,
}

impl fmt::Display for UnknownNameError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "no gate or suite is named `{}`{}", self.name, self.suggestion)
    }
}

impl std::error::Error for UnknownNameError {}

/// A configuration with its dependency graph. Gates have the lowest node indices, followed by
/// suites. Edges point from a gate to its dependencies, and from a suite to its members.
#[derive(Debug)]
pub struct Graph {
    config: Config,
    nodes: HashMap<String, NodeIndex>,
    digraph: DiGraph<(), ()>,
}

impl Graph {
    /// Builds the graph. Undefined names get no edge; validation reports them.
    pub fn new(config: Config) -> Self {
        let mut digraph = DiGraph::new();
        let nodes: HashMap<_, _> = (config.gates.iter_names().chain(config.suites.iter_names()))
            .map(|name| (name.to_owned(), digraph.add_node(())))
            .collect();
        let mut add_edges = |from: usize, names: &[SpannedString]| {
            for to in names.iter().filter_map(|name| nodes.get(name.as_str())) {
                digraph.add_edge(NodeIndex::new(from), *to, ());
            }
        };
        for (index, (_, gate)) in config.gates.iter().enumerate() {
            get_dependency_lists(gate).iter().for_each(|(names, _)| add_edges(index, names));
        }
        for (index, (_, members)) in config.suites.iter().enumerate() {
            add_edges(config.gates.len() + index, members);
        }
        Graph { config, nodes, digraph }
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn get_gate(&self, index: GateIndex) -> &Gate {
        &self.config.gates[index].1
    }

    pub fn get_name(&self, index: GateIndex) -> &str {
        self.get_node_name(NodeIndex::new(index))
    }

    /// Returns the index of the gate named `gate`; `None` for a suite or an undefined name.
    pub fn find_gate_index(&self, gate: &str) -> Option<GateIndex> {
        self.nodes
            .get(gate)
            .map(|node| node.index())
            .filter(|index| *index < self.config.gates.len())
    }

    /// Returns true if `name` is a gate or a suite.
    pub fn contains(&self, name: &str) -> bool {
        self.nodes.contains_key(name)
    }

    /// Yields the names of all gates, then of all suites.
    pub fn iter_names(&self) -> impl Iterator<Item = &str> {
        self.config.gates.iter_names().chain(self.config.suites.iter_names())
    }

    /// Returns the gate called `name`, or the gates of the suite called `name` in listed order,
    /// without duplicates.
    pub fn resolve_name(&self, name: &str) -> Result<Vec<GateIndex>, UnknownNameError> {
        let start = self.nodes.get(name).ok_or_else(|| UnknownNameError {
            name: name.to_owned(),
            suggestion: format_suggestion(name, self.iter_names()),
        })?;
        if start.index() < self.config.gates.len() {
            return Ok(vec![start.index()]);
        }
        let mut seen = HashSet::new();
        let gates = self.iter_members(*start).filter(|index| *index < self.config.gates.len());
        Ok(gates.filter(|gate| seen.insert(*gate)).collect())
    }

    /// Returns true if all gates together have more than `limit` dependencies, counting the members
    /// of each suite that they reference.
    pub(super) fn exceeds_dependency_count(&self, limit: usize) -> bool {
        let gates = self.digraph.node_indices().take(self.config.gates.len());
        let targets = gates.flat_map(|gate| self.digraph.neighbors(gate));
        targets.flat_map(|node| self.iter_members(node)).nth(limit).is_some()
    }

    /// Yields `start` and, if it is a suite, each direct or indirect member, once per reference.
    fn iter_members(&self, start: NodeIndex) -> impl Iterator<Item = usize> {
        let (mut expanded_suites, mut stack) = (HashSet::new(), vec![start]);
        std::iter::from_fn(move || {
            let node = stack.pop()?;
            if node.index() >= self.config.gates.len() && expanded_suites.insert(node) {
                // petgraph yields the newest edge first, so the stack restores the listed order.
                stack.extend(self.digraph.neighbors(node));
            }
            Some(node.index())
        })
    }

    /// Returns the direct dependencies of gate `index`, each with its strongest kind.
    pub fn get_dependencies(&self, index: GateIndex) -> Vec<(GateIndex, DependencyKind)> {
        let mut dependencies = Vec::new();
        for (names, kind) in get_dependency_lists(self.get_gate(index)) {
            let gates = names.iter().flat_map(|name| self.resolve_name(name).unwrap_or_default());
            dependencies.extend(gates.map(|gate| (gate, kind)));
        }
        dependencies.sort_unstable();
        dependencies.dedup_by_key(|(gate, _)| *gate);
        dependencies
    }

    /// Returns `roots` and their transitive `needs`. The `needs` of a gate for which `is_boundary`
    /// returns true are not followed.
    pub fn collect_needed_gates(
        &self,
        roots: &[GateIndex],
        is_boundary: &dyn Fn(GateIndex) -> bool,
    ) -> HashSet<GateIndex> {
        let (mut visited, mut stack) = (HashSet::new(), roots.to_vec());
        while let Some(gate) = stack.pop() {
            if visited.insert(gate) && !is_boundary(gate) {
                let dependencies = self.get_dependencies(gate).into_iter();
                stack.extend(
                    dependencies
                        .filter(|(_, kind)| *kind == DependencyKind::Needs)
                        .map(|(gate, _)| gate),
                );
            }
        }
        visited
    }

    /// Returns `roots` in order, each preceded by its transitive dependencies of every kind.
    pub fn sort_topologically(&self, roots: &[GateIndex]) -> Vec<GateIndex> {
        let mut traversal = DfsPostOrder::empty(&self.digraph);
        let mut order = Vec::new();
        for root in roots {
            traversal.move_to(NodeIndex::new(*root));
            order
                .extend(std::iter::from_fn(|| traversal.next(&self.digraph)).map(NodeIndex::index));
        }
        order.retain(|index| *index < self.config.gates.len());
        order
    }

    /// Returns one cycle from each strongly connected component that has any.
    pub(super) fn find_cycles(&self) -> Vec<Vec<&SpannedString>> {
        kosaraju_scc(&self.digraph)
            .into_iter()
            .filter(|component| {
                component.len() > 1 || self.digraph.contains_edge(component[0], component[0])
            })
            .filter_map(|component| self.find_shortest_cycle(&component))
            .map(|cycle| cycle.into_iter().map(|node| self.get_node_name(node)).collect())
            .collect()
    }

    /// Finds the shortest cycle through the first node of `component`, by breadth-first search.
    fn find_shortest_cycle(&self, component: &[NodeIndex]) -> Option<Vec<NodeIndex>> {
        let start = *component.iter().min()?;
        let mut unvisited: HashSet<_> = component.iter().copied().collect();
        let (mut predecessors, mut queue) = (HashMap::new(), VecDeque::from([start]));
        while let Some(node) = queue.pop_front() {
            for next in self.digraph.neighbors(node).filter(|next| unvisited.remove(next)) {
                if next == start {
                    let reverse_path =
                        std::iter::successors(Some(node), |node| predecessors.get(node).copied());
                    let mut cycle: Vec<_> = reverse_path.collect();
                    cycle.reverse();
                    return Some(cycle);
                }
                predecessors.insert(next, node);
                queue.push_back(next);
            }
        }
        None
    }

    fn get_node_name(&self, node: NodeIndex) -> &SpannedString {
        match node.index().checked_sub(self.config.gates.len()) {
            Some(suite) => &self.config.suites[suite].0,
            None => &self.config.gates[node.index()].0,
        }
    }
}

fn get_dependency_lists(gate: &Gate) -> [(&[SpannedString], DependencyKind); 3] {
    [
        (&gate.needs, DependencyKind::Needs),
        (&gate.after, DependencyKind::After),
        (&gate.after_any, DependencyKind::AfterAny),
    ]
}
