//! The entry point of a replay: reports the specs that are not run or have a saved verdict, and
//! divides the others among workers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::channel;

use anyhow::{Context, Result};
use camino::Utf8Path;

use super::capture::query_total_memory;
use super::plan::{ReplayPlan, SourceTree};
use super::progress::ReplayUpdate;
use super::verdict_store::VerdictStore;
use super::worker::Worker;
use crate::digest::{Digest, Hasher};
use crate::env::Env;
use crate::gate::context::RunContext;
use crate::git::Repository;
use crate::model::event::Event;
use crate::mutation::catalogue::spec::{Catalogue, MutantSpec, compute_digest};
use crate::mutation::grading::entry::ReportEntry;
use crate::mutation::grading::grade;
use crate::mutation::grading::verdict::Verdict;
use crate::process::{find_program, get_current_exe};
use crate::scheduler::task::TaskNode;

/// The command-line options of a replay.
pub struct ReplaySettings {
    /// Runs every test target of each spec's package, or its `broad_command`.
    pub broad: bool,
    /// Builds every mutant separately, without the shared build.
    pub build_each: bool,
    /// Replays a snapshot of the working tree instead of `HEAD`.
    pub allow_dirty: bool,
    /// The number of scratch checkouts that work in parallel. At least 1.
    pub worker_count: usize,
    /// The limit for one test command, in bytes. By default the workers share half of the memory.
    pub memory_limit: Option<u64>,
}

/// Replays `specs`, which need not be in `catalogue`, and returns one entry per spec, in order.
///
/// A spec that an interrupt or a worker's failure leaves without a verdict gets `ERROR`. `Err`
/// means that no worker was started.
pub fn replay_mutants(
    run: &RunContext,
    catalogue: &Catalogue,
    specs: &[&MutantSpec],
    settings: &ReplaySettings,
    on_update: &mut dyn FnMut(&ReplayUpdate),
) -> Result<Vec<ReportEntry>> {
    let mut entries = BTreeMap::new();
    let mut handle_update = |update: ReplayUpdate| {
        on_update(&update);
        if let ReplayUpdate::Verdict(entry) = update {
            entries.insert(entry.id.clone(), *entry);
        }
    };
    let mut pending_specs = Vec::new();
    for spec in specs {
        match grade::grade_without_running(spec, &run.platform.os) {
            Some(entry) => handle_update(ReplayUpdate::Verdict(Box::new(entry))),
            None => pending_specs.push((*spec).clone()),
        }
    }
    let mut worker_failure = None;
    if !pending_specs.is_empty() {
        let mut plan = create_plan(run, catalogue, settings, &mut handle_update)?;
        if !run.options.no_cache {
            restore_saved_verdicts(&mut plan, &mut pending_specs, &mut handle_update);
        }
        worker_failure =
            run_workers(run, plan, pending_specs, settings.worker_count, &mut handle_update);
    }
    let cause = worker_failure.unwrap_or_else(|| "the run was interrupted".to_owned());
    let take_entry = |spec: &&MutantSpec| {
        entries.remove(&spec.id).unwrap_or_else(|| {
            ReportEntry::new(&spec.id, Verdict::Error, Some(format!("not graded: {cause}")))
        })
    };
    Ok(specs.iter().map(take_entry).collect())
}

/// Selects the source tree, and opens the verdict store with a key that covers every input of a
/// verdict except its spec.
fn create_plan(
    run: &RunContext,
    catalogue: &Catalogue,
    settings: &ReplaySettings,
    on_update: &mut dyn FnMut(ReplayUpdate),
) -> Result<ReplayPlan> {
    let workspace = &run.workspace;
    let carried_paths: Vec<String> =
        workspace.config().carry.iter().map(|path| path.as_str().to_owned()).collect();
    let mut key = Hasher::default();
    let tree = if settings.allow_dirty {
        let manifest = run.files.build_manifest(&carried_paths)?;
        key.add_field(manifest.compute_digest().as_bytes());
        SourceTree::Snapshot(manifest)
    } else {
        const NO_COMMIT: &str =
            "there is no commit to replay; --allow-dirty replays the working tree";
        let repository = Repository::discover(workspace.root.as_std_path())?.context(NO_COMMIT)?;
        let commit = repository.resolve_head()?.context(NO_COMMIT)?;
        key.add_field(
            repository.resolve_revision(&format!("{commit}^{{tree}}"))?.context(NO_COMMIT)?,
        );
        if repository.is_dirty()? {
            let notice =
                "replaying the last commit; --allow-dirty would include your uncommitted changes";
            on_update(ReplayUpdate::Event(Event::Notice(notice.into())));
        }
        SourceTree::Commit(commit)
    };
    let mut env = workspace.env.clone();
    key.add_field(run.cache.compute_environment_digest(&workspace.root, &mut env)?.as_bytes());
    key.add_field(compute_programs_digest(catalogue, &workspace.root, &env)?.as_bytes());
    let options = (&catalogue.prebuild, settings.broad, settings.build_each, settings.memory_limit);
    key.add_field(compute_digest(&options).as_bytes());

    let (total_memory, worker_count) = (query_total_memory(), settings.worker_count as u64);
    Ok(ReplayPlan {
        workspace: workspace.clone(),
        cargo: run.cargo.clone(),
        secrets: run.secrets.clone(),
        tree,
        carried_paths,
        env,
        prebuild_steps: catalogue.prebuild.clone(),
        is_broad: settings.broad,
        use_shared_build: !settings.build_each,
        test_memory_limit: settings.memory_limit.unwrap_or(total_memory / 2 / worker_count),
        build_memory_limit: total_memory / 4 * 3 / worker_count,
        unconfirmed_catches: BTreeMap::new(),
        verdict_store: VerdictStore::open(workspace, key.finish())?,
    })
}

/// Hashes the size and mtime of the gatework executable and of each program that `catalogue` runs.
/// A program with a relative path is skipped, because the digest of the source tree covers it.
fn compute_programs_digest(catalogue: &Catalogue, root: &Utf8Path, env: &Env) -> Result<Digest> {
    let mut file_stats = Vec::new();
    for program in catalogue.list_programs().into_iter().chain([get_current_exe()?.as_str()]) {
        let is_in_tree = program.contains('/') && !program.starts_with('/');
        let metadata = find_program(program, root, env)
            .filter(|_| !is_in_tree)
            .and_then(|path| path.metadata().ok());
        file_stats.push(metadata.map(|metadata| (metadata.len(), metadata.modified().ok())));
    }
    Ok(compute_digest(&file_stats))
}

/// Reports the saved final verdicts and removes their specs from `specs`. A spec with a saved
/// unconfirmed catch stays, and the catch is added to `plan`.
fn restore_saved_verdicts(
    plan: &mut ReplayPlan,
    specs: &mut Vec<MutantSpec>,
    on_update: &mut dyn FnMut(ReplayUpdate),
) {
    specs.retain(|spec| {
        let Some(saved) = plan.verdict_store.load_verdict(spec) else { return true };
        let entry = ReportEntry { cached: true, ..saved.entry };
        if saved.unconfirmed {
            plan.unconfirmed_catches.insert(spec.id.clone(), entry);
        } else {
            on_update(ReplayUpdate::Verdict(Box::new(entry)));
        }
        saved.unconfirmed
    });
}

/// Runs `specs` on at most `worker_count` workers. Returns the reason why a worker stopped early,
/// if one did.
fn run_workers(
    run: &RunContext,
    plan: ReplayPlan,
    mut specs: Vec<MutantSpec>,
    worker_count: usize,
    on_update: &mut dyn FnMut(ReplayUpdate),
) -> Option<String> {
    // Consecutive mutants of the same package and file cause the least recompilation.
    specs.sort_by_cached_key(|spec| {
        (spec.get_cargo_tests().map(|tests| tests.package.clone()), spec.edits[0].file.clone())
    });
    let (plan, (sender, receiver)) = (Arc::new(plan), channel());
    let create_node = |(index, specs): (usize, &[MutantSpec])| {
        let worker =
            Worker { index, specs: specs.to_vec(), plan: plan.clone(), updates: sender.clone() };
        TaskNode::new(format!("mutate[{}]", index + 1), worker)
    };
    let specs_per_worker = specs.len().div_ceil(worker_count).max(1);
    let nodes = specs.chunks(specs_per_worker).enumerate().map(create_node).collect();
    let records = run.run_tasks(nodes, None, &mut |event| {
        receiver.try_iter().for_each(&mut *on_update);
        on_update(ReplayUpdate::Event(event));
    });
    receiver.try_iter().for_each(on_update);
    records.into_iter().find_map(|record| record.outcome.reason)
}
