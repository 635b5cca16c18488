//! Drives the state machine: runs tasks on thread pools, and turns their progress into events.
//!
//! One mutex guards all state. A worker that finishes a task locks it and admits the next task
//! itself, so no other thread has to wake in between. No worker ever waits for queued work.

use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::config::ExecutorConfig;
use super::durations::DurationHistory;
use super::event_queue::EventQueue;
use super::locks::{HeldLocks, LockAttempt, LockManager};
use super::state::{Schedule, Step, TaskSpec};
use super::task::{Preparation, Progress, TaskContext, TaskNode};
use super::task_table::TaskTable;
use super::workers::{Workers, catch_panic, spawn_dedicated_thread};
use crate::model::event::{Event, ScheduledGate};
use crate::model::outcome::{Outcome, Verdict};
use crate::model::report::GateRecord;
use crate::model::resource::ResourceRequest;
use crate::model::task::TaskId;
use crate::process::{CancelLevel, CancellationToken};
use crate::sync::lock;

/// The interval at which events are reported and locks held by other processes are retried.
const TICK_INTERVAL: Duration = Duration::from_millis(50);
/// Shorter waits for a lock are not reported: a gate's cargo prints `Finished` just before it
/// unlocks the build directory.
const LOCK_NOTICE_DELAY: Duration = Duration::from_millis(500);

/// The mutable state of one call of [`run_tasks`].
struct Executor {
    /// Refers to this executor, for the closures that it gives to workers.
    handle: ExecutorHandle,
    config: ExecutorConfig,
    events: Arc<EventQueue>,
    schedule: Schedule,
    tasks: TaskTable,
    history: DurationHistory,
    locks: LockManager,
    /// A child of the run's token, so that `--fail-fast` cancels only this executor's tasks.
    cancel: CancellationToken,
    workers: Workers,
    started_at: Instant,
    /// The `incoming` channel is still open, so the run continues even if every task has finished.
    expects_incoming: bool,
}

/// A weak reference through which other threads update the executor.
#[derive(Clone)]
struct ExecutorHandle(Weak<Mutex<Executor>>);

impl ExecutorHandle {
    /// Locks the executor, calls `change`, and advances the schedule. Does nothing if the
    /// executor has been dropped.
    fn apply_change(&self, change: impl FnOnce(&mut Executor)) {
        if let Some(executor) = self.0.upgrade() {
            let mut executor = lock(&executor);
            change(&mut executor);
            executor.advance_schedule();
        }
    }
}

/// Runs `nodes`, and returns exactly one record per node or matrix cell, in order of completion.
///
/// `incoming` adds nodes without dependencies while the run is in progress; the run does not end
/// before that channel closes. `on_event` is called on the calling thread.
pub fn run_tasks(
    config: &ExecutorConfig,
    nodes: Vec<TaskNode>,
    incoming: Option<Receiver<TaskNode>>,
    on_event: &mut dyn FnMut(Event),
) -> Vec<GateRecord> {
    let history = DurationHistory::load(&config.workspace);
    let make_spec = |node: &TaskNode| TaskSpec {
        dependencies: node.dependencies.clone(),
        weight: history.compute_weight(&node.name),
    };
    let schedule = Schedule::new(nodes.iter().map(make_spec).collect(), config.jobs);
    let events = Arc::new(EventQueue::default());
    let executor = Arc::new_cyclic(|handle| {
        Mutex::new(Executor {
            handle: ExecutorHandle(handle.clone()),
            config: config.clone(),
            events: events.clone(),
            schedule,
            tasks: TaskTable::default(),
            history,
            locks: LockManager::new(&config.workspace),
            cancel: config.cancel.child_token(),
            workers: Workers::new(config.jobs),
            started_at: Instant::now(),
            expects_incoming: incoming.is_some(),
        })
    });
    lock(&executor).register_tasks(nodes, None);
    if let Some(incoming) = incoming {
        let handle = ExecutorHandle(Arc::downgrade(&executor));
        std::thread::spawn(move || {
            incoming
                .into_iter()
                .for_each(|node| handle.apply_change(|executor| executor.add_incoming_task(node)));
            handle.apply_change(|executor| executor.expects_incoming = false);
        });
    }
    let mut records = Vec::new();
    // The final `advance_schedule` flushes the queue, so the last events are collected without
    // delay in the same iteration.
    let mut is_finished = false;
    while !is_finished {
        is_finished = lock(&executor).advance_schedule();
        for event in events.wait_for_batch(TICK_INTERVAL) {
            if let Event::Finished(_, record) = &event {
                records.push(GateRecord::clone(record));
            }
            on_event(event);
        }
        on_event(Event::Tick);
    }
    lock(&executor).history.save(&config.workspace);
    records
}

impl Executor {
    fn add_incoming_task(&mut self, node: TaskNode) {
        self.schedule.add_task(self.history.compute_weight(&node.name));
        self.register_tasks(vec![node], None);
    }

    /// Adds `nodes` to the task table and announces them. `parent` is the matrix that they are
    /// cells of, if any.
    fn register_tasks(&mut self, nodes: Vec<TaskNode>, parent: Option<TaskId>) {
        let mut gates = Vec::with_capacity(nodes.len());
        for mut node in nodes {
            node.name = self.config.secrets.mask_text(&node.name);
            gates.push(ScheduledGate {
                name: node.name.clone(),
                host: node.host.clone(),
                expected_ms: self.history.get_expected_ms(&node.name),
                dependencies: node.dependencies.iter().map(|(id, _)| *id).collect(),
            });
            self.tasks.push(node, parent);
        }
        self.events.push(Event::Planned { gates, parent });
    }

    /// Handles steps and starts tasks until nothing can proceed without waiting. Returns true if
    /// the run is finished.
    fn advance_schedule(&mut self) -> bool {
        loop {
            if let Some(step) = self.schedule.next_step() {
                self.handle_step(step);
            } else if self.cancel.is_cancelled() {
                let queued = self.schedule.list_queued_tasks();
                if queued.is_empty() {
                    break;
                }
                queued
                    .into_iter()
                    .for_each(|id| self.finish_task(id, self.build_not_started_outcome()));
            } else if !self.admit_task() {
                break;
            }
        }
        self.config.jobserver.reserve_tokens(self.schedule.count_used_slots());
        let is_finished = self.schedule.is_finished() && !self.expects_incoming;
        if is_finished {
            self.events.flush();
        }
        is_finished
    }

    fn handle_step(&mut self, step: Step) {
        match step {
            Step::Prepare(id) | Step::Blocked { id, verdict: Verdict::Cancelled, .. }
                if self.cancel.is_cancelled() =>
            {
                self.finish_task(id, self.build_not_started_outcome());
            }
            Step::Prepare(id) => self.prepare_task(id),
            Step::Blocked { id, dependency, verdict } => {
                self.finish_task(id, self.tasks.build_blocked_outcome(dependency, verdict))
            }
            Step::CellsFinished { id, verdict } => {
                let outcome = self.tasks.build_matrix_outcome(id, verdict);
                if verdict == Verdict::Passed {
                    self.history.record_duration(&self.tasks[id].name, outcome.duration_ms);
                }
                self.tasks[id].outcome = Some(outcome);
                self.schedule.finish_task(id, verdict);
            }
        }
    }

    /// Calls `Task::prepare` inline, on the preparation pool or on a dedicated thread, as the task
    /// requests.
    fn prepare_task(&mut self, id: TaskId) {
        let Some(task) = self.tasks[id].task.take() else { return };
        let (needs, context) = (self.tasks.collect_upstream(id), self.create_context(id));
        if task.can_prepare_inline() {
            return self.handle_preparation(id, catch_panic(|| task.prepare(&needs, &context)));
        }
        let (handle, waits_for_host) = (self.handle.clone(), task.waits_for_host());
        let job = move || {
            let preparation = match context.cancel.is_cancelled() {
                true => Ok(Preparation::Finished(Outcome::new(Verdict::Cancelled))),
                false => catch_panic(|| task.prepare(&needs, &context)),
            };
            drop(context);
            handle.apply_change(|executor| executor.handle_preparation(id, preparation));
        };
        let spawn_result = if waits_for_host {
            self.schedule.release_reserved_slot(id);
            spawn_dedicated_thread(job)
        } else {
            self.workers.spawn_preparation(job)
        };
        if let Err(error) = spawn_result {
            self.finish_task(id, Outcome::error(error));
        }
    }

    fn handle_preparation(&mut self, id: TaskId, preparation: Result<Preparation>) {
        match preparation {
            _ if self.cancel.is_cancelled() => {
                self.finish_task(id, self.build_not_started_outcome())
            }
            Err(error) => self.finish_task(id, Outcome::error(error)),
            Ok(Preparation::Finished(outcome)) => self.finish_task(id, outcome),
            Ok(Preparation::Cells(cells)) if cells.is_empty() => {
                self.finish_task(id, Outcome::error("the matrix is empty"));
            }
            Ok(Preparation::Cells(cells)) => {
                let weights: Vec<_> =
                    cells.iter().map(|cell| self.history.compute_weight(&cell.name)).collect();
                self.schedule.expand_matrix(id, &weights);
                self.register_tasks(cells, Some(id));
            }
            Ok(Preparation::Ready(request, body)) => {
                self.tasks[id].body = Some(body);
                self.schedule.enqueue_task(id, request);
            }
        }
    }

    /// Starts at most one queued task. Returns false if none can start.
    fn admit_task(&mut self) -> bool {
        let mut grant = None;
        let mut try_acquire = |id: TaskId, request: &ResourceRequest| {
            let state = &mut self.tasks[id];
            grant = match self.locks.try_acquire(request) {
                Ok(LockAttempt::Busy(resource)) => {
                    let since = state.lock_wait_started_at.get_or_insert_with(Instant::now);
                    if since.elapsed() > LOCK_NOTICE_DELAY
                        && !std::mem::replace(&mut state.has_reported_lock_wait, true)
                    {
                        let notice = format!("{} waits for {resource}", state.name);
                        self.events.push(Event::Notice(self.config.secrets.mask_text(&notice)));
                    }
                    None
                }
                Ok(LockAttempt::Granted(held_locks)) => Some(Ok((held_locks, request.needs_slot))),
                Err(error) => Some(Err(error)),
            };
            grant.is_some()
        };
        let (Some(id), Some(grant)) = (self.schedule.admit_task(&mut try_acquire), grant) else {
            return false;
        };
        if let Err(error) =
            grant.and_then(|(held_locks, needs_slot)| self.start_task(id, held_locks, needs_slot))
        {
            self.finish_task(id, Outcome::error(error));
        }
        true
    }

    /// Runs the body of task `id` on a worker. `held_locks` are released when it finishes.
    fn start_task(
        &mut self,
        id: TaskId,
        mut held_locks: HeldLocks,
        needs_slot: bool,
    ) -> Result<()> {
        let context = TaskContext {
            held_locks: std::mem::take(&mut held_locks.env_value),
            ..self.create_context(id)
        };
        let (state, handle) = (&mut self.tasks[id], self.handle.clone());
        let body = state
            .body
            .take()
            .ok_or_else(|| anyhow!("task {id} was admitted without a prepared body"))?;
        state.held_locks = Some(held_locks);
        // A remote task sends `Progress::Started` once its host has admitted it.
        if state.host.is_none() {
            self.mark_started(id);
        }
        let job = move || {
            let outcome = catch_panic(|| body(&context)).unwrap_or_else(Outcome::error);
            drop(context);
            handle.apply_change(|executor| executor.finish_task(id, outcome));
        };
        if !needs_slot {
            return spawn_dedicated_thread(job);
        }
        // No other local task is running, so no build holds a token.
        if self.schedule.count_used_slots() == 1 {
            self.config.jobserver.refill_tokens();
        }
        self.workers.spawn_body(job)
    }

    fn mark_started(&mut self, id: TaskId) {
        self.tasks[id].started_at = Some(Instant::now());
        self.events.push(Event::Started(id));
    }

    /// Releases the resources of task `id`, applies `--require` and `--fail-fast`, and reports its
    /// `outcome`.
    fn finish_task(&mut self, id: TaskId, mut outcome: Outcome) {
        let state = &mut self.tasks[id];
        (state.task, state.body, state.held_locks) = (None, None, None);
        if state.is_required {
            outcome = outcome.reject_skip();
        }
        self.config.secrets.mask_outcome(&mut outcome);
        state.record_duration(&mut outcome, &mut self.history);
        if self.config.fail_fast && outcome.verdict.is_failure() {
            self.cancel.cancel(CancelLevel::Terminate);
        }
        self.schedule.finish_task(id, outcome.verdict);
        let record = self.tasks.build_record(id, outcome.clone(), self.started_at);
        self.tasks[id].outcome = Some(outcome);
        self.events.push(Event::Finished(id, Box::new(record)));
        if self.expects_incoming {
            // The sender of `incoming` may be waiting for this event before it sends the next node.
            self.events.flush();
        }
    }

    fn create_context(&self, id: TaskId) -> TaskContext {
        let (handle, events) = (self.handle.clone(), self.events.clone());
        let handle_progress = move |progress| match progress {
            Progress::Started => handle.apply_change(|executor| executor.mark_started(id)),
            Progress::BuildFinished => {
                handle.apply_change(|executor| executor.schedule.release_build_dirs(id))
            }
            Progress::Output(bytes) => events.push(Event::Output(id, bytes)),
            Progress::LastLine(line) => events.push(Event::LastLine(id, line)),
            Progress::Notice(text) => events.push(Event::Notice(text)),
        };
        TaskContext {
            run_env: self.config.run_env.clone(),
            cancel: self.cancel.child_token(),
            held_locks: String::new(),
            progress: Arc::new(handle_progress),
        }
    }

    /// Returns the outcome of a task that was cancelled before it started.
    fn build_not_started_outcome(&self) -> Outcome {
        let cause = match self.config.cancel.is_cancelled() {
            true => "the run was interrupted",
            false => "another gate failed, under --fail-fast",
        };
        Outcome::with_reason(Verdict::Cancelled, format!("not started: {cause}"))
    }
}
