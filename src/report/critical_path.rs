//! Rebuilds the dependency graph from a report, and finds its critical path: the dependency chain
//! with the longest total duration, which no number of jobs can shorten.

use std::collections::HashMap;

use petgraph::algo::toposort;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::model::report::GateRecord;

/// A gate on one host.
pub struct Node<'a> {
    pub name: &'a str,
    /// One record, or one for each cell of a matrix. Never empty.
    pub records: Vec<&'a GateRecord>,
    /// The indices of the nodes that this one waited for.
    pub dependencies: Vec<usize>,
    /// The number of nodes in the longest dependency chain before this one.
    pub depth: usize,
}

impl<'a> Node<'a> {
    pub fn find_slowest_record(&self) -> &'a GateRecord {
        let slowest = self.records.iter().max_by_key(|gate| gate.outcome.duration_ms);
        slowest.unwrap_or(&self.records[0])
    }
}

/// The dependency graph of a finished run.
pub struct RunGraph<'a> {
    pub nodes: Vec<Node<'a>>,
    /// Indices into `nodes`, in execution order. Empty if the graph has a cycle.
    pub critical_path: Vec<usize>,
}

impl<'a> RunGraph<'a> {
    pub fn from_records(gates: &'a [GateRecord]) -> Self {
        let mut nodes = group_records(gates);
        let mut finish_times = vec![0u64; nodes.len()];
        let find_last_dependency = |finish_times: &[u64], node: &Node| {
            node.dependencies.iter().copied().max_by_key(|index| finish_times[*index])
        };
        for index in sort_topologically(&nodes) {
            let node = &nodes[index];
            let start_time =
                find_last_dependency(&finish_times, node).map_or(0, |last| finish_times[last]);
            let duration = node.find_slowest_record().outcome.duration_ms;
            finish_times[index] = start_time.saturating_add(duration);
            let depths = node.dependencies.iter().map(|dependency| nodes[*dependency].depth + 1);
            nodes[index].depth = depths.max().unwrap_or(0);
        }
        let last_index = (0..nodes.len())
            .filter(|index| finish_times[*index] > 0)
            .max_by_key(|index| finish_times[*index]);
        let mut critical_path: Vec<_> = std::iter::successors(last_index, |index| {
            find_last_dependency(&finish_times, &nodes[*index])
        })
        .collect();
        critical_path.retain(|index| nodes[*index].find_slowest_record().started_ms.is_some());
        critical_path.reverse();
        RunGraph { nodes, critical_path }
    }

    /// Yields the slowest record of each node on the critical path, in execution order.
    pub fn iter_critical_records(&self) -> impl Iterator<Item = &'a GateRecord> {
        self.critical_path.iter().map(|index| self.nodes[*index].find_slowest_record())
    }
}

/// Creates one node for each gate and host. A dependency resolves to the same host if possible.
fn group_records(gates: &[GateRecord]) -> Vec<Node<'_>> {
    let mut nodes: Vec<Node> = Vec::new();
    let (mut by_name_and_host, mut by_name) = (HashMap::new(), HashMap::new());
    for gate in gates {
        let name = gate.cell_of.as_deref().unwrap_or(&gate.name);
        let index = *by_name_and_host.entry((name, &gate.host)).or_insert(nodes.len());
        if index == nodes.len() {
            by_name.insert(name, index);
            nodes.push(Node { name, records: Vec::new(), dependencies: Vec::new(), depth: 0 });
        }
        nodes[index].records.push(gate);
    }
    for node in &mut nodes {
        let gate = node.records[0];
        let find_node =
            |name| by_name_and_host.get(&(name, &gate.host)).or(by_name.get(name)).copied();
        node.dependencies = gate.after.iter().filter_map(|name| find_node(name.as_str())).collect();
    }
    nodes
}

/// Returns the indices of `nodes` with dependencies first, or none if there is a cycle.
fn sort_topologically(nodes: &[Node]) -> Vec<usize> {
    let mut graph = DiGraph::<(), ()>::new();
    for _ in nodes {
        graph.add_node(());
    }
    for (target, node) in nodes.iter().enumerate() {
        let edges = node.dependencies.iter().map(|source| (*source as u32, target as u32));
        graph.extend_with_edges(edges);
    }
    toposort(&graph, None).unwrap_or_default().into_iter().map(NodeIndex::index).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::outcome::{Outcome, Verdict};

    fn create_record(name: &str, duration_ms: u64, after: &[&str]) -> GateRecord {
        let outcome = Outcome { duration_ms, ..Outcome::new(Verdict::Passed) };
        let mut json = serde_json::to_value(outcome).unwrap();
        json["name"] = name.into();
        json["cell_of"] = name.split_once('[').map(|(matrix, _)| matrix).into();
        json["started_ms"] = 0.into();
        json["after"] = after.into();
        serde_json::from_value(json).unwrap()
    }

    fn list_critical_names(gates: &[GateRecord]) -> Vec<&str> {
        RunGraph::from_records(gates).iter_critical_records().map(|gate| &*gate.name).collect()
    }

    #[test]
    fn the_critical_path_is_the_longest_chain_and_takes_the_slowest_cell() {
        let gates = [
            create_record("pack", 1, &["lint", "test"]),
            create_record("independent", 11, &[]),
            create_record("lint", 9, &[]),
            create_record("test[a]", 2, &["build"]),
            create_record("test[b]", 6, &["build"]),
            create_record("build", 5, &[]),
        ];
        assert_eq!(list_critical_names(&gates), ["build", "test[b]", "pack"]);
    }

    #[test]
    fn a_report_with_a_cycle_has_no_critical_path() {
        let gates = [create_record("a", 1, &["b"]), create_record("b", 1, &["a"])];
        assert!(list_critical_names(&gates).is_empty());
    }
}
