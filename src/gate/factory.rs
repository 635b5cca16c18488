//! Creates the tasks for the gates of a plan.

use std::sync::Arc;

use super::context::RunContext;
use super::matrix::CellCounter;
use super::services::SharedServices;
use super::task::GateTask;
use crate::model::job::GateInstance;
use crate::model::plan::{CellFilter, Plan, PlannedGate};
use crate::model::shard::Shard;
use crate::scheduler::task::TaskNode;

/// Creates the gate tasks of one run, which share service instances and the limit on cells.
pub struct TaskFactory {
    run: Arc<RunContext>,
    shared_services: SharedServices,
    cell_counter: Arc<CellCounter>,
}

impl TaskFactory {
    pub fn new(run: &Arc<RunContext>) -> Self {
        TaskFactory {
            run: run.clone(),
            shared_services: SharedServices::default(),
            cell_counter: Arc::default(),
        }
    }

    /// Creates the task for `instance`. If it is a matrix, `cell_filter` selects its cells.
    pub fn create_task(&mut self, instance: GateInstance, cell_filter: CellFilter) -> GateTask {
        GateTask {
            run: self.run.clone(),
            cell_counter: self.cell_counter.clone(),
            services: self.shared_services.acquire_handles(instance.get_gate()),
            skip_outcome: None,
            instance,
            cell_filter,
        }
    }

    /// Lets the service `name` stop when the existing tasks that use it have finished.
    pub fn release_service(&mut self, name: &str) {
        self.shared_services.release_service(name);
    }
}

/// Creates a local task for each gate of `plan`, in the same order.
pub fn create_tasks(run: &Arc<RunContext>, plan: &Plan) -> Vec<GateTask> {
    let mut factory = TaskFactory::new(run);
    let create_task = |planned: &PlannedGate| {
        let instance = GateInstance {
            args: planned.args.clone(),
            shard: plan.shard.unwrap_or(Shard::UNSHARDED),
            ..GateInstance::new(&run.workspace.graph, planned.index)
        };
        GateTask {
            skip_outcome: planned.skip_outcome.clone(),
            ..factory.create_task(instance, planned.cells.clone())
        }
    };
    plan.gates.iter().map(create_task).collect()
}

/// Creates the executor's nodes for a `plan` that runs only on this machine.
pub fn create_nodes(run: &Arc<RunContext>, plan: &Plan) -> Vec<TaskNode> {
    let create_node = |(task, planned): (GateTask, &PlannedGate)| TaskNode {
        dependencies: planned.dependencies.clone(),
        is_required: planned.is_required,
        ..TaskNode::new(task.instance.format_name(), task)
    };
    create_tasks(run, plan).into_iter().zip(&plan.gates).map(create_node).collect()
}
