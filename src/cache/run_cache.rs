//! The cache of one run, and its lookups. `recording` has the methods for a gate that runs.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use camino::Utf8Path;

use super::context::KeyContext;
use super::explanation;
use super::input_snapshot::{InputKind, InputSnapshot};
use super::lookup::{CacheInputs, Observation, ResolvedKey};
use super::miss::{CacheMiss, Cacheability};
use super::outputs::Outputs;
use super::patterns::PatternError;
use super::store::{CacheEntry, Store};
use super::toolchain;
use super::tracing::{self, TracingObstacle};
use crate::cargo::{Cargo, CargoInvocation};
use crate::config::predicate::Platform;
use crate::digest::Digest;
use crate::env::Env;
use crate::files::Files;
use crate::files::paths::path::TreePath;
use crate::model::job::{GateInstance, Job};
use crate::model::outcome::{Outcome, Verdict};
use crate::model::secrets::Secrets;
use crate::model::task::Upstream;
use crate::sync::lock;
use crate::workspace::Workspace;

const UNKNOWN_OUTPUTS_REASON: &str = "another gate needs it, and without `outputs` or a trace only \
    its last run in this checkout can be reused";

#[derive(Clone, Copy)]
pub struct CacheOptions {
    /// `--no-cache`: every lookup is a miss.
    pub no_cache: bool,
    /// The run stands for one in a fresh clone, so it reuses no untraced pass that may have read an
    /// ignored file.
    pub is_push_check: bool,
}

/// The cache of one run, shared by all threads.
///
/// For each gate, call [`Self::look_up_job`]. On a miss, call [`Self::start_change_detection`], run the
/// gate, and call [`Self::record_outcome`].
pub struct Cache {
    pub(super) context: KeyContext,
    options: CacheOptions,
    /// The outputs of the gates that have passed or hit, by job name.
    pub(super) outputs: Mutex<HashMap<String, Outputs>>,
    /// [`Self::flush_to_disk`] records each of these as the latest pass of its gate.
    hits: Mutex<Vec<(Arc<CacheInputs>, ResolvedKey)>>,
    /// By job name.
    input_snapshots: Mutex<HashMap<String, Arc<InputSnapshot>>>,
    /// The gates that have passed or hit on this machine, and whether a trace shows all that each
    /// has read.
    pub(super) passes: Mutex<BTreeMap<String, bool>>,
}

/// The result of [`Cache::look_up_job`].
pub enum CacheLookup {
    /// An outcome with the verdict `cached`, the stored test counts and the gate's fingerprint.
    Hit(Outcome),
    Miss(CacheMiss),
}

impl Cache {
    pub fn new(
        workspace: &Workspace,
        platform: Platform,
        secrets: Secrets,
        cargo: Cargo,
        files: Arc<Files>,
        options: CacheOptions,
    ) -> Self {
        Cache {
            context: KeyContext::new(workspace, platform, secrets, cargo, files),
            options,
            outputs: Mutex::default(),
            hits: Mutex::default(),
            input_snapshots: Mutex::default(),
            passes: Mutex::default(),
        }
    }

    /// Looks up `job`, whose cargo commands are `invocations` and whose `prerequisites` have passed.
    ///
    /// Writes nothing to the store, so `plan` can call it too. Fails only if a pattern in the gate's
    /// `inputs` is invalid.
    pub fn look_up_job(
        &self,
        job: &Job,
        invocations: &[CargoInvocation],
        prerequisites: &[Upstream],
    ) -> Result<CacheLookup> {
        if !job.get_gate().is_cached() {
            return Ok(CacheLookup::Miss(CacheMiss::new(Cacheability::Disabled)));
        }
        let find_entry = |is_traced| {
            CacheInputs::new(&self.context, job, invocations, prerequisites, is_traced)
                .and_then(|inputs| self.find_entry(job, Arc::new(inputs)))
                .or_else(|error| match error.is::<PatternError>() {
                    true => Err(error),
                    false => Ok(CacheLookup::Miss(CacheMiss::from_error(&error))),
                })
        };
        if tracing::may_be_traced(&job.instance) {
            let lookup = find_entry(true)?;
            let needs_trace = matches!(&lookup, CacheLookup::Miss(miss) if miss.needs_trace());
            if !needs_trace || self.find_tracing_obstacle(&job.instance).is_none() {
                return Ok(lookup);
            }
        }
        find_entry(false)
    }

    /// Returns why a run of the cached gate `instance` would not be traced.
    pub fn find_tracing_obstacle(&self, instance: &GateInstance) -> Option<TracingObstacle> {
        tracing::find_obstacle(&self.context.store, instance)
    }

    /// Says what a run of the cached gate `instance` would be keyed on.
    pub fn describe_key(&self, instance: &GateInstance) -> String {
        match (self.find_tracing_obstacle(instance), instance.get_gate().inputs.is_some()) {
            (None, false) => "traced: keyed on what it reads".to_owned(),
            (None, true) => "traced: keyed on `inputs` and on what it reads".to_owned(),
            (Some(obstacle), false) => format!(
                "not traced, because {obstacle}: keyed on every file that git does not ignore"
            ),
            (Some(obstacle), true) => format!("not traced, because {obstacle}: keyed on `inputs`"),
        }
    }

    fn find_entry(&self, job: &Job, inputs: Arc<CacheInputs>) -> Result<CacheLookup> {
        let CacheOptions { no_cache, is_push_check } = self.options;
        let mut bypass_reason = no_cache.then(|| "--no-cache was given".to_owned());
        let (mut bypassed_keys, mut latest_observation) = (Vec::new(), None);
        for key in inputs.iter_candidate_keys(&self.context) {
            let key = key?;
            latest_observation.get_or_insert_with(|| key.observation.clone());
            let Some(entry) = self.context.store.read_entry(key.digest) else { continue };
            bypassed_keys.push(key.digest);
            if no_cache || (is_push_check && entry.may_have_read_ignored_files) {
                continue;
            }
            if inputs.has_unknown_outputs && !self.context.store.is_last_run(&job.name, key.digest)
            {
                bypass_reason = Some(UNKNOWN_OUTPUTS_REASON.to_owned());
                continue;
            }
            match Outputs::read_matching(&self.context, job, &inputs, &entry) {
                Ok(outputs) => {
                    return Ok(CacheLookup::Hit(self.record_hit(&inputs, key, &entry, outputs)));
                }
                Err(error) => _ = bypass_reason.get_or_insert_with(|| format!("{error:#}")),
            }
        }
        self.update_snapshot(&inputs, latest_observation, false);
        let cacheability = Cacheability::Cacheable { inputs, bypassed_keys, bypass_reason };
        Ok(CacheLookup::Miss(CacheMiss::new(cacheability)))
    }

    /// Records a hit in memory, and returns its outcome.
    fn record_hit(
        &self,
        inputs: &Arc<CacheInputs>,
        key: ResolvedKey,
        entry: &CacheEntry,
        outputs: Outputs,
    ) -> Outcome {
        let fingerprint = outputs.compute_fingerprint(Some(key.digest));
        self.update_snapshot(inputs, Some(key.observation.clone()), true);
        lock(&self.outputs).insert(inputs.job_name.clone(), outputs);
        lock(&self.passes).insert(inputs.job_name.clone(), inputs.is_traced);
        lock(&self.hits).push((inputs.clone(), key));
        Outcome {
            executed: entry.executed,
            inner_skipped: entry.inner_skipped,
            fingerprint,
            ..Outcome::new(Verdict::Cached)
        }
    }

    pub(super) fn update_snapshot(
        &self,
        inputs: &Arc<CacheInputs>,
        observation: Option<Observation>,
        is_confirmed: bool,
    ) {
        let snapshot =
            InputSnapshot::new(self.context.files.root(), inputs, observation, is_confirmed);
        lock(&self.input_snapshots).insert(inputs.job_name.clone(), Arc::new(snapshot));
    }

    /// Returns every reason why the gate of `miss` must run. There is none if it is never cached.
    pub fn list_miss_reasons(&self, miss: &CacheMiss) -> Vec<String> {
        match &miss.cacheability {
            Cacheability::Disabled => Vec::new(),
            Cacheability::Uncacheable { reason } => vec![format!("not cached: {reason}")],
            Cacheability::Cacheable { bypass_reason: Some(reason), .. } => vec![reason.clone()],
            Cacheability::Cacheable { inputs, .. } => {
                explanation::describe_differences(&self.context, inputs)
            }
        }
    }

    /// Makes this run's hits the latest passes of their gates, saves the indexes, and evicts old
    /// records. Call it once at the end of a run, but not after `plan`.
    pub fn flush_to_disk(&self) {
        let KeyContext { store, files, evaluator, .. } = &self.context;
        for (inputs, key) in std::mem::take(&mut *lock(&self.hits)) {
            if store.touch_latest_pass(&inputs.job_name, key.digest) {
                continue;
            }
            if let Observation::Traced(paths) = &key.observation {
                let _ = store.promote_path_set(inputs.compute_base_key(), paths.set_id);
            }
            let outputs = lock(&self.outputs);
            explanation::record_latest_pass(store, &inputs, &key, outputs.get(&inputs.job_name));
        }
        let has_changes = files.has_unsaved_changes() || evaluator.has_unsaved_changes();
        if has_changes && store.create_local_directories().is_ok() {
            files.save_index();
            evaluator.save_memo();
        }
        store.evict_old_records();
    }

    /// Returns the input snapshot of each gate that has a key, by job name.
    pub fn get_input_snapshots(&self) -> HashMap<String, Arc<InputSnapshot>> {
        lock(&self.input_snapshots).clone()
    }

    /// Returns the inputs of the gate `job_name` after its lookup. If that missed, the traced ones are
    /// those of its latest pass.
    pub fn list_inputs(&self, job_name: &str) -> Vec<(InputKind, TreePath)> {
        let Some(snapshot) = lock(&self.input_snapshots).get(job_name).cloned() else {
            return Vec::new();
        };
        let load_latest_pass = || {
            let latest = self.context.store.read_latest_pass(job_name)?;
            Observation::load(&self.context, snapshot.get_inputs(), latest.observation)
        };
        let latest = snapshot.get_confirmed_trace().is_none().then(load_latest_pass).flatten();
        match latest {
            Some(latest) => InputSnapshot::new(
                self.context.files.root(),
                snapshot.get_inputs(),
                Some(latest),
                false,
            )
            .list_inputs(),
            None => snapshot.list_inputs(),
        }
    }

    /// Returns the name of each gate that has passed or hit on this machine, with its snapshot if
    /// that has a trace of all that the gate has read.
    pub fn list_passes(&self) -> Vec<(String, Option<Arc<InputSnapshot>>)> {
        let snapshots = self.get_input_snapshots();
        let attach_snapshot = |(name, is_traced): (&String, &bool)| {
            (name.clone(), snapshots.get(name).filter(|_| *is_traced).cloned())
        };
        lock(&self.passes).iter().map(attach_snapshot).collect()
    }

    /// Returns a predicate that accepts a path, relative to the root, if a gate that has passed or hit
    /// produces it or a file under it. It rejects a traced output that is also an input of its gate,
    /// because a fresh clone would lack the earlier content.
    pub fn create_output_filter(&self) -> impl Fn(&[u8]) -> bool {
        let (snapshots, outputs) = (self.get_input_snapshots(), lock(&self.outputs).clone());
        let list_updated_files = |(name, outputs): (&String, &Outputs)| {
            Some(outputs.list_updated_files(snapshots.get(name)?.get_confirmed_trace()?))
        };
        let updated_files: HashSet<_> =
            outputs.iter().filter_map(list_updated_files).flatten().collect();
        move |path| {
            !updated_files.contains(path)
                && outputs.values().any(|outputs| outputs.contains_path(path))
        }
    }

    /// Removes the noise variables from `env`, and returns a digest of everything except the tree
    /// that a check in `dir` depends on.
    pub fn compute_environment_digest(&self, dir: &Utf8Path, env: &mut Env) -> Result<Digest> {
        toolchain::compute_environment_digest(&self.context, dir, env)
    }
}

/// Removes every cache entry in the store of `workspace`, and its stored file digests.
pub fn clear_cache(workspace: &Workspace) -> Result<()> {
    Store::new(workspace).clear()
}
