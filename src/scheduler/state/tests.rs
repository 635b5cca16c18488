//! Tests the state machine against a reference model, with random graphs and event orders.

use super::*;

const VERDICTS: [Verdict; 7] = [
    Verdict::Passed,
    Verdict::Passed,
    Verdict::Passed,
    Verdict::Cached,
    Verdict::Skipped,
    Verdict::Failed,
    Verdict::TimedOut,
];

#[derive(Default)]
struct ReferenceModel {
    dependencies: Vec<Vec<(TaskId, DependencyKind)>>,
    verdicts: Vec<Option<Verdict>>,
    cells: Vec<(TaskId, TaskId)>,
    preparing: Vec<TaskId>,
    queued: Vec<(TaskId, ResourceRequest)>,
    running: Vec<(TaskId, ResourceRequest)>,
}

impl ReferenceModel {
    fn finish_task(&mut self, schedule: &mut Schedule, id: TaskId, verdict: Verdict) {
        assert_eq!(self.verdicts[id].replace(verdict), None, "one verdict for each gate");
        schedule.finish_task(id, verdict);
    }

    fn get_expected_block_verdict(&self, id: TaskId) -> Option<Verdict> {
        let iter_verdicts = |kinds: &'static [DependencyKind]| {
            let dependencies = self.dependencies[id]
                .iter()
                .map(|(dependency, kind)| (self.verdicts[*dependency], kind));
            dependencies
                .map(|(verdict, kind)| (verdict.expect("dependencies finish first"), kind))
                .filter(|(_, kind)| kinds.contains(kind))
                .map(|(verdict, _)| verdict)
        };
        if iter_verdicts(&[DependencyKind::Needs, DependencyKind::After]).any(Verdict::is_failure) {
            return Some(Verdict::Blocked);
        }
        iter_verdicts(&[DependencyKind::Needs]).find(|verdict| *verdict == Verdict::Skipped)
    }

    fn drain_steps(&mut self, schedule: &mut Schedule) {
        while let Some(step) = schedule.next_step() {
            match step {
                Step::Prepare(id) => {
                    assert_eq!(self.get_expected_block_verdict(id), None);
                    self.preparing.push(id);
                }
                Step::Blocked { id, verdict, .. } => {
                    assert_eq!(self.get_expected_block_verdict(id), Some(verdict));
                    self.finish_task(schedule, id, verdict);
                }
                Step::CellsFinished { id, verdict } => {
                    let cells = self.cells.iter().filter(|(parent, _)| *parent == id);
                    let cells: Vec<_> =
                        cells.map(|(_, cell)| self.verdicts[*cell].unwrap()).collect();
                    assert_eq!(verdict.is_pass(), cells.iter().all(|cell| cell.is_pass()));
                    assert_eq!(verdict.is_failure(), cells.iter().any(|cell| cell.is_failure()));
                    assert_eq!(
                        verdict == Verdict::Cached,
                        cells.iter().all(|cell| *cell == Verdict::Cached)
                    );
                    self.finish_task(schedule, id, verdict);
                }
            }
        }
    }

    fn can_run(&self, request: &ResourceRequest, slot_count: usize) -> bool {
        let iter_local =
            || self.running.iter().map(|(_, held)| held).filter(|held| held.needs_slot);
        let is_held =
            |resource| self.running.iter().any(|(_, held)| held.resources.contains(resource));
        let is_exclusive =
            iter_local().chain([request]).any(|other| other.resources.contains(&Resource::Machine));
        let has_free_slot = iter_local().count() < if is_exclusive { 1 } else { slot_count };
        (has_free_slot || !request.needs_slot) && !request.resources.iter().any(is_held)
    }
}

fn generate_request(rng: &mut fastrand::Rng) -> ResourceRequest {
    let needs_slot = rng.u8(..8) > 0;
    let choices =
        [Resource::Lock("a".into()), Resource::Lock("b".into()), Resource::BuildDir("t".into())];
    let mut resources: Vec<_> = choices.into_iter().filter(|_| rng.u8(..4) == 0).collect();
    resources.extend((needs_slot && rng.u8(..10) == 0).then_some(Resource::Machine));
    ResourceRequest { needs_slot, resources }
}

fn simulate_run(seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut model = ReferenceModel::default();
    for id in 0..rng.usize(1..30) {
        let kinds = [DependencyKind::Needs, DependencyKind::After, DependencyKind::AfterAny];
        let dependencies =
            (0..id).filter_map(|dependency| Some((dependency, *kinds.get(rng.usize(..24))?)));
        model.dependencies.push(dependencies.collect());
        model.verdicts.push(None);
    }
    let make_spec = |dependencies: &Vec<_>| TaskSpec {
        dependencies: dependencies.clone(),
        weight: rng.u64(..50),
    };
    let specs = model.dependencies.iter().map(make_spec).collect();
    let slot_count = rng.usize(1..5);
    let mut schedule = Schedule::new(specs, slot_count);
    loop {
        model.drain_steps(&mut schedule);
        while let Some(id) = schedule.admit_task(&mut |_, _| true) {
            let index = model.queued.iter().position(|(queued, _)| *queued == id).unwrap();
            let (_, request) = model.queued.remove(index);
            assert!(model.can_run(&request, slot_count), "seed {seed}: limits and locks hold");
            model.running.push((id, request));
        }
        assert_eq!(schedule.list_queued_tasks().len(), model.queued.len());
        if model.preparing.is_empty() {
            let has_runnable_task =
                model.queued.iter().any(|(_, request)| model.can_run(request, slot_count));
            assert!(!has_runnable_task, "seed {seed}: no runnable task is left queued");
        }
        let active_count = model.preparing.len() + model.running.len();
        assert_eq!(
            schedule.is_finished(),
            active_count == 0,
            "seed {seed}: the run is finished exactly when no task is active"
        );
        if active_count == 0 {
            break;
        }
        let verdict = VERDICTS[rng.usize(..VERDICTS.len())];
        let chosen_index = rng.usize(..active_count);
        if let Some(index) = chosen_index.checked_sub(model.preparing.len()) {
            if rng.bool() {
                schedule.release_build_dirs(model.running[index].0);
                model.running[index]
                    .1
                    .resources
                    .retain(|resource| !matches!(resource, Resource::BuildDir(_)));
            } else {
                let (id, _) = model.running.remove(index);
                model.finish_task(&mut schedule, id, verdict);
            }
            continue;
        }
        let id = model.preparing.remove(chosen_index);
        match rng.u8(..10) {
            0 => model.finish_task(&mut schedule, id, verdict),
            1 => {
                let weights = vec![1; rng.usize(1..4)];
                for _ in &weights {
                    model.cells.push((id, model.dependencies.len()));
                    model.dependencies.push(Vec::new());
                    model.verdicts.push(None);
                }
                schedule.expand_matrix(id, &weights);
            }
            _ => {
                let request = generate_request(&mut rng);
                model.queued.push((id, request.clone()));
                schedule.enqueue_task(id, request);
            }
        }
    }
    assert!(model.verdicts.iter().all(Option::is_some), "seed {seed}: every gate has a verdict");
}

#[test]
fn order_limits_and_locks_hold_and_every_gate_gets_one_verdict() {
    (0..1500).for_each(simulate_run);
}

fn compute_start_order(specs: Vec<TaskSpec>) -> Vec<TaskId> {
    let mut schedule = Schedule::new(specs, 1);
    let mut order = Vec::new();
    while !schedule.is_finished() {
        while let Some(Step::Prepare(id)) = schedule.next_step() {
            schedule.enqueue_task(id, ResourceRequest::with_slot(Vec::new()));
        }
        let id = schedule.admit_task(&mut |_, _| true).unwrap();
        schedule.finish_task(id, Verdict::Passed);
        order.push(id);
    }
    order
}

fn make_spec(weight: u64, needs: &[TaskId]) -> TaskSpec {
    TaskSpec { dependencies: needs.iter().map(|id| (*id, DependencyKind::Needs)).collect(), weight }
}

#[test]
fn the_longest_remaining_path_goes_first_and_ties_keep_their_order() {
    let specs = vec![
        make_spec(5, &[]),
        make_spec(5, &[]),
        make_spec(1, &[]),
        make_spec(9, &[2]),
        make_spec(7, &[]),
    ];
    assert_eq!(compute_start_order(specs), [2, 3, 4, 0, 1]);
}

#[test]
fn a_higher_priority_task_reserves_a_slot_while_it_is_prepared() {
    let mut schedule =
        Schedule::new(vec![make_spec(1, &[]), make_spec(1, &[]), make_spec(9, &[])], 2);
    (0..2).for_each(|id| schedule.enqueue_task(id, ResourceRequest::with_slot(Vec::new())));
    assert_eq!(schedule.admit_task(&mut |_, _| true), Some(0));
    assert_eq!(schedule.admit_task(&mut |_, _| true), None);
}

#[test]
fn a_released_reservation_frees_the_slot() {
    let mut schedule = Schedule::new(vec![make_spec(1, &[]), make_spec(9, &[])], 1);
    schedule.enqueue_task(0, ResourceRequest::with_slot(Vec::new()));
    schedule.release_reserved_slot(1);
    assert_eq!(schedule.admit_task(&mut |_, _| true), Some(0));
}

#[test]
fn a_task_added_to_a_run_is_prepared_and_awaited() {
    let mut schedule = Schedule::new(Vec::new(), 1);
    schedule.add_task(1);
    assert_eq!((schedule.next_step(), schedule.is_finished()), (Some(Step::Prepare(0)), false));
}

#[test]
fn a_gate_whose_lock_another_process_holds_takes_no_slot() {
    let mut schedule = Schedule::new(vec![make_spec(9, &[]), make_spec(1, &[])], 1);
    (0..2).for_each(|id| schedule.enqueue_task(id, ResourceRequest::with_slot(Vec::new())));
    assert_eq!(schedule.admit_task(&mut |id, _| id != 0), Some(1));
}

#[test]
fn a_cancelled_prerequisite_cancels_and_does_not_block() {
    let mut schedule = Schedule::new(vec![make_spec(1, &[]), make_spec(1, &[0])], 1);
    assert_eq!(schedule.next_step(), Some(Step::Prepare(0)));
    schedule.finish_task(0, Verdict::Cancelled);
    let expected = Step::Blocked { id: 1, dependency: 0, verdict: Verdict::Cancelled };
    assert_eq!(schedule.next_step(), Some(expected));
}
