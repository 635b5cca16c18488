//! Assigns the gates of a plan to the machines on which they run. One gate can run on several.

use std::collections::{BTreeSet, HashSet};

use petgraph::unionfind::UnionFind;

use crate::config::graph::{DependencyKind, Graph};
use crate::config::{Gate, LOCAL_HOST};
use crate::model::plan::Plan;

/// Where a gate runs. The caller defines the host indices.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Location {
    /// On the host with this index.
    Host(usize),
    /// Locally, as a prerequisite of gates on the host with this index, which receives its outputs.
    LocalFor(usize),
    Local,
}

/// One run of a gate at one location.
#[derive(Debug)]
pub struct Assignment {
    /// The index of the gate in `Plan::gates`.
    pub plan_index: usize,
    pub location: Location,
    /// The indices of the earlier assignments for which this one waits.
    pub dependencies: Vec<(usize, DependencyKind)>,
}

/// Returns the assignments for `plan`, in its order, with those of one gate adjacent.
///
/// Gates without `on` run at each of `targets`. `find_host_index` maps a host's name to its index.
pub fn assign_gates(
    graph: &Graph,
    plan: &Plan,
    targets: &[Location],
    find_host_index: &dyn Fn(&str) -> usize,
) -> Vec<Assignment> {
    let locations = compute_locations(graph, plan, targets, find_host_index);
    let get_gate = |plan_index: usize| graph.get_gate(plan.gates[plan_index].index);
    let is_on_target =
        |plan_index, location| get_gate(plan_index).on.is_none() && targets.contains(&location);
    let mut assignments: Vec<Assignment> = Vec::new();
    // For each gate of the plan, the index of its first assignment.
    let mut first_indices = Vec::new();
    for (plan_index, planned_gate) in plan.gates.iter().enumerate() {
        first_indices.push(assignments.len());
        for &location in &locations[plan_index] {
            let mut dependencies = Vec::new();
            for &(dependency, kind) in &planned_gate.dependencies {
                let must_wait_for = |other: Location| match kind {
                    DependencyKind::Needs => {
                        other
                            == locate_prerequisite(get_gate(dependency), location, find_host_index)
                    }
                    // A failure on one target does not block gates on the other targets.
                    _ => {
                        other == location
                            || !(is_on_target(plan_index, location)
                                && is_on_target(dependency, other))
                    }
                };
                let candidates = (first_indices[dependency]..).zip(&locations[dependency]);
                dependencies.extend(
                    candidates
                        .filter(|(_, other)| must_wait_for(**other))
                        .map(|(index, _)| (index, kind)),
                );
            }
            // Local runs of one gate write the same outputs, so they run sequentially.
            if assignments.last().is_some_and(|previous| {
                previous.plan_index == plan_index
                    && matches!(previous.location, Location::LocalFor(_))
            }) {
                dependencies.push((assignments.len() - 1, DependencyKind::AfterAny));
            }
            assignments.push(Assignment { plan_index, location, dependencies });
        }
    }
    assignments
}

/// Returns the locations of each gate of `plan`, by propagating them from dependents to their
/// prerequisites.
fn compute_locations(
    graph: &Graph,
    plan: &Plan,
    targets: &[Location],
    find_host_index: &dyn Fn(&str) -> usize,
) -> Vec<BTreeSet<Location>> {
    let selected_names: HashSet<&str> = plan.selected.iter().map(String::as_str).collect();
    let mut locations = vec![BTreeSet::new(); plan.gates.len()];
    for (plan_index, planned_gate) in plan.gates.iter().enumerate().rev() {
        let gate = graph.get_gate(planned_gate.index);
        // A gate that no other gate needs runs at its default locations. So does a selected gate
        // without `on`, in addition to where it is needed.
        if locations[plan_index].is_empty()
            || (gate.on.is_none() && selected_names.contains(graph.get_name(planned_gate.index)))
        {
            locations[plan_index].extend(targets.iter().map(|target| match gate.on.as_deref() {
                Some(LOCAL_HOST) => Location::Local,
                _ => locate_prerequisite(gate, *target, find_host_index),
            }));
        }
        if planned_gate.skip_outcome.is_some() {
            continue;
        }
        for prerequisite_index in iter_prerequisites(&planned_gate.dependencies) {
            let prerequisite = graph.get_gate(plan.gates[prerequisite_index].index);
            let required_locations: Vec<_> = locations[plan_index]
                .iter()
                .map(|location| locate_prerequisite(prerequisite, *location, find_host_index))
                .collect();
            locations[prerequisite_index].extend(required_locations);
        }
    }
    locations
}

/// Returns where `prerequisite` runs when a gate at `dependent_location` needs it.
fn locate_prerequisite(
    prerequisite: &Gate,
    dependent_location: Location,
    find_host_index: &dyn Fn(&str) -> usize,
) -> Location {
    match (prerequisite.on.as_deref(), dependent_location) {
        (Some(LOCAL_HOST), Location::Host(host_index)) => Location::LocalFor(host_index),
        (None, Location::LocalFor(_)) => Location::Local,
        (Some(LOCAL_HOST) | None, _) => dependent_location,
        (Some(host_name), _) => Location::Host(find_host_index(host_name)),
    }
}

/// Iterates over the indices of those `dependencies` that are `needs` and not only an ordering.
fn iter_prerequisites(dependencies: &[(usize, DependencyKind)]) -> impl Iterator<Item = usize> {
    dependencies.iter().filter(|(_, kind)| *kind == DependencyKind::Needs).map(|(index, _)| *index)
}

/// Returns a job ID for each of `assignments`. On a cluster, those with equal IDs share one job.
///
/// A gate shares a job with its prerequisites on the same host, because they share files. That job
/// also includes every other gate on the host for which it waits: if it held a node while those
/// queued for one, the run could deadlock.
pub fn group_cluster_jobs(assignments: &[Assignment]) -> Vec<usize> {
    let mut jobs = UnionFind::new(assignments.len());
    let locations: BTreeSet<_> = assignments.iter().map(|assignment| assignment.location).collect();
    for host in locations.into_iter().filter(|location| matches!(location, Location::Host(_))) {
        // For each assignment, whether it is on `host` or transitively waits for one that is.
        let mut depends_on_host = Vec::new();
        for Assignment { location, dependencies, .. } in assignments {
            depends_on_host.push(
                *location == host || dependencies.iter().any(|(index, _)| depends_on_host[*index]),
            );
        }
        // For each assignment, one on `host` whose job holds a node while it waits for this one.
        let mut waiters = vec![None; assignments.len()];
        for (index, Assignment { location, dependencies, .. }) in
            assignments.iter().enumerate().rev()
        {
            let has_prerequisite_on_host =
                iter_prerequisites(dependencies).any(|other| assignments[other].location == host);
            if *location == host && (waiters[index].is_some() || has_prerequisite_on_host) {
                jobs.union(*waiters[index].get_or_insert(index), index);
            }
            let Some(waiter) = waiters[index] else { continue };
            for (dependency, _) in dependencies.iter().filter(|(other, _)| depends_on_host[*other])
            {
                jobs.union(*waiters[*dependency].get_or_insert(waiter), waiter);
            }
        }
    }
    jobs.into_labeling()
}

/// Returns the indices of the local assignments whose outputs `assignments[consumer_index]` must
/// receive on its host.
pub fn find_artifact_producers(
    assignments: &[Assignment],
    consumer_index: usize,
) -> BTreeSet<usize> {
    let (mut producers, mut stack) = (BTreeSet::new(), vec![consumer_index]);
    while let Some(index) = stack.pop() {
        let local_prerequisites = iter_prerequisites(&assignments[index].dependencies)
            .filter(|other| matches!(assignments[*other].location, Location::LocalFor(_)));
        stack.extend(local_prerequisites.filter(|other| producers.insert(*other)));
    }
    producers
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::parse_config;
    use crate::model::plan::{Request, build_plan};

    const TWO_HOSTS: [Location; 2] = [Location::Host(0), Location::Host(1)];

    /// Assigns the gates in `names`. Returns the assignments, each as `name@location` followed by
    /// `<index` for each dependency, and their job IDs. The host `vm` has the index 9.
    fn compute_placement(gates: &str, names: &str, targets: &[Location]) -> (String, Vec<usize>) {
        let gates = gates.replace(": (", ": (run: \"x\", ");
        let source = format!(r#"(hosts: {{"vm": Lima("vm")}}, gates: {{ {gates} }})"#);
        let graph = parse_config(source.as_bytes()).unwrap();
        let request =
            Request { names: names.split(' ').map(Into::into).collect(), ..Request::default() };
        let plan = build_plan(&graph, &request, &|_| None).unwrap();
        let assignments = assign_gates(&graph, &plan, targets, &|_| 9);
        let format_assignment = |Assignment { plan_index, location, dependencies }: &Assignment| {
            let suffix: String =
                dependencies.iter().map(|(index, _)| format!("<{index}")).collect();
            format!("{}@{location:?}{suffix}", graph.get_name(plan.gates[*plan_index].index))
        };
        let descriptions: Vec<_> = assignments.iter().map(format_assignment).collect();
        (descriptions.join(" "), group_cluster_jobs(&assignments))
    }

    #[test]
    fn prerequisite_runs_with_its_dependent_and_also_on_the_targets_if_selected() {
        let gates = r#""build": (), "test": (needs: ["build"], on: "vm")"#;
        assert_eq!(
            compute_placement(gates, "test", &[Location::Local]).0,
            "build@Host(9) test@Host(9)<0"
        );
        assert_eq!(
            compute_placement(gates, "build test", &[Location::Local]).0,
            "build@Host(9) build@Local test@Host(9)<0"
        );
        assert_eq!(compute_placement(gates, "test", &TWO_HOSTS).0, "build@Host(9) test@Host(9)<0");
    }

    #[test]
    fn targets_do_not_wait_for_each_other_but_a_pinned_gate_waits_for_all() {
        let gates = r#""a": (), "b": (after: ["a"]), "c": (after: ["b"], on: "local")"#;
        assert_eq!(
            compute_placement(gates, "a b c", &TWO_HOSTS).0,
            "a@Host(0) a@Host(1) b@Host(0)<0 b@Host(1)<1 c@Local<2<3"
        );
    }

    #[test]
    fn local_prerequisite_runs_once_per_host_sequentially() {
        let gates =
            r#""gen": (), "cross": (on: "local", needs: ["gen"]), "vm": (needs: ["cross"])"#;
        assert_eq!(
            compute_placement(gates, "cross vm", &TWO_HOSTS).0,
            "gen@Local cross@LocalFor(0)<0 cross@LocalFor(1)<0<1 vm@Host(0)<1 vm@Host(1)<2"
        );
    }

    #[test]
    fn job_with_several_gates_never_waits_for_another_job() {
        let gates = r#""a": (), "b": (on: "local", after: ["a"]), "c": (),
            "d": (needs: ["c"], after: ["b"]), "e": (), "f": (), "g": (needs: ["f"], after: ["b"])"#;
        let (assignments, job_ids) = compute_placement(gates, "a b d e g", &[Location::Host(0)]);
        let get_job_id = |name: &str| {
            job_ids[assignments.split(' ').position(|text| text.starts_with(name)).unwrap()]
        };
        assert!(["c", "d", "f", "g"].iter().all(|name| get_job_id(name) == get_job_id("a")));
        assert_ne!(get_job_id("e"), get_job_id("a"));
    }

    #[test]
    fn ordering_or_a_shared_local_prerequisite_does_not_merge_jobs() {
        let gates = r#""x": (on: "local"), "a": (needs: ["x"]), "b": (needs: ["x"], after: ["a"])"#;
        assert_eq!(compute_placement(gates, "a b", &[Location::Host(0)]).1, [0, 1, 2]);
    }
}
