//! Stores the pass of a gate that has run, if nothing in its key changed meanwhile.

use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::discovered_inputs::{DiscoveredInputs, find_discovered_inputs};
use super::explanation;
use super::ignored_files::IgnoredFiles;
use super::inputs::compute_repository_digest;
use super::key::ComponentId;
use super::lookup::{CacheInputs, Observation, build_change_error};
use super::miss::{CacheMiss, Cacheability};
use super::outputs::Outputs;
use super::patterns::PatternError;
use super::run_cache::Cache;
use super::store::CacheEntry;
use super::traced::{GateTrace, TracedRun, analyze_trace};
use super::tracing::remember_obstacle;
use crate::cargo::CargoInvocation;
use crate::digest::Digest;
use crate::files::{self, AllowedChanges};
use crate::model::job::Job;
use crate::model::outcome::{Outcome, Verdict};
use crate::sync::lock;
use crate::trace::analysis::input_set::IncompleteTrace;

/// A gate that has run.
struct FinishedJob<'a> {
    job: &'a Job,
    invocations: &'a [CargoInvocation],
    miss: CacheMiss,
    /// The analysis of its trace, if it has a complete one.
    traced: Option<TracedRun>,
}

impl Cache {
    /// Starts to detect changes to the gate's inputs. Call it just before each attempt.
    pub fn start_change_detection(&self, job: &Job, miss: &mut CacheMiss) {
        if self.context.is_needed(job.instance.index) {
            self.context.store.remove_last_run(&job.name);
        }
        let Cacheability::Cacheable { inputs, bypass_reason, .. } = &miss.cacheability else {
            return;
        };
        if bypass_reason.is_none() {
            miss.variable_reason = explanation::describe_variable_changes(&self.context, inputs);
        }
        // Creating the store's directories later would be detected as a change in the tree.
        let _ = self.context.store.create_directories();
        miss.started_at = files::start_interval();
        match self.context.files.start_change_detector(&inputs.selection) {
            Ok(detector) => miss.change_detector = Some(detector),
            Err(error) => *miss = CacheMiss::from_error(&error),
        }
    }

    /// Replaces the key of `miss` with the one for an untraced run. Call `Files::invalidate` first.
    pub fn disable_tracing(
        &self,
        job: &Job,
        invocations: &[CargoInvocation],
        miss: &mut CacheMiss,
    ) {
        let Some(traced) = miss.get_inputs() else { return };
        let started_at = miss.started_at;
        *miss =
            match CacheInputs::new(&self.context, job, invocations, &traced.prerequisites, false) {
                Ok(inputs) => {
                    let inputs = Arc::new(inputs);
                    self.update_snapshot(&inputs, None, false);
                    let (bypassed_keys, bypass_reason) = (Vec::new(), None);
                    CacheMiss::new(Cacheability::Cacheable { inputs, bypassed_keys, bypass_reason })
                }
                Err(error) => CacheMiss::from_error(&error),
            };
        miss.started_at = started_at;
    }

    /// Makes later runs of `job` untraced, because of `reason`.
    pub fn remember_untraceable(&self, job: &Job, reason: &str) {
        remember_obstacle(
            &self.context.store,
            &job.instance,
            &self.context.secrets.mask_text(reason),
        );
    }

    /// Stores `outcome` if it is a pass, and sets its fingerprint. If the pass cannot be stored, adds
    /// a note to `outcome`; if an `outputs` pattern is invalid, changes its verdict to `error`.
    ///
    /// Call it for every gate that ran, whatever its verdict, after `Files::invalidate`.
    pub fn record_outcome(
        &self,
        job: &Job,
        invocations: &[CargoInvocation],
        miss: CacheMiss,
        trace: Option<GateTrace>,
        outcome: &mut Outcome,
    ) {
        let mut finished = FinishedJob { job, invocations, miss, traced: None };
        if outcome.verdict != Verdict::Passed {
            // Under `--no-cache`, a key can fail although it has an entry. That entry is unreliable.
            if let Cacheability::Cacheable { bypassed_keys, .. } = &finished.miss.cacheability
                && outcome.verdict != Verdict::Cancelled
            {
                bypassed_keys.iter().for_each(|key| self.context.store.remove_record(*key));
            }
        }
        if let Some(trace) = trace.filter(|_| outcome.verdict != Verdict::Cancelled) {
            self.apply_trace(&mut finished, trace, outcome);
        }
        if outcome.verdict != Verdict::Passed {
            return;
        }
        // With an obstacle, the final state of the traced paths may not be what the gate has read.
        let is_traced = finished.traced.as_ref().is_some_and(|traced| traced.obstacle.is_none());
        lock(&self.passes).insert(job.name.clone(), is_traced);
        if !job.get_gate().is_cached() && job.outputs.is_empty() {
            return;
        }
        outcome.reason = outcome.reason.take().or(finished.miss.variable_reason.take());
        let traced_outputs = finished.traced.as_mut().and_then(|traced| traced.outputs.take());
        let result =
            Outputs::read_produced(&self.context, job, traced_outputs).and_then(|outputs| {
                let stored_key = self.store_pass(finished, &outputs, outcome);
                outcome.fingerprint =
                    outputs.compute_fingerprint(stored_key.as_ref().ok().copied().flatten());
                lock(&self.outputs).insert(job.name.clone(), outputs);
                stored_key
            });
        match result {
            Ok(_) => {}
            Err(error) if error.is::<PatternError>() => {
                outcome.record_failure(Verdict::Error, error.to_string());
            }
            Err(error) => outcome.notes.push(format!("not cached: {error:#}")),
        }
    }

    /// Analyzes `trace`. If it is incomplete, switches `finished` to the key of an untraced run.
    fn apply_trace(&self, finished: &mut FinishedJob, trace: GateTrace, outcome: &mut Outcome) {
        let FinishedJob { job, invocations, miss, traced } = finished;
        let Some(inputs) = miss.get_inputs().cloned() else { return };
        match analyze_trace(&self.context, job, &inputs, trace, miss.started_at) {
            Ok(run) => {
                let observation = run.as_ref().map(|run| Observation::Traced(run.inputs.clone()));
                self.update_snapshot(&inputs, observation, outcome.verdict == Verdict::Passed);
                *traced = run;
            }
            Err(IncompleteTrace(reason)) => {
                outcome.notes.push(format!("not traced: {reason}"));
                self.remember_untraceable(job, &reason);
                self.disable_tracing(job, invocations, miss);
            }
        }
    }

    /// Stores a pass and returns its key, or `None` for a gate that is never cached.
    fn store_pass(
        &self,
        finished: FinishedJob,
        outputs: &Outputs,
        outcome: &Outcome,
    ) -> Result<Option<Digest>> {
        let inputs = match &finished.miss.cacheability {
            Cacheability::Cacheable { inputs, .. } => inputs.clone(),
            Cacheability::Uncacheable { reason } => bail!("{reason}"),
            Cacheability::Disabled => return Ok(None),
        };
        let store = &self.context.store;
        let result = self.write_entry(finished, &inputs, outputs, outcome);
        let refusal = result.as_ref().err().map(|error| format!("{error:#}"));
        store.write_refusal(
            &inputs.job_name,
            refusal.map(|text| self.context.secrets.mask_text(&text)),
        );
        result.map(Some)
    }

    /// Fails if anything in the key changed while the gate ran.
    fn write_entry(
        &self,
        FinishedJob { invocations, miss, traced, .. }: FinishedJob,
        inputs: &CacheInputs,
        outputs: &Outputs,
        outcome: &Outcome,
    ) -> Result<Digest> {
        let context = &self.context;
        let inputs = self.verify_inputs(inputs, &miss, outputs)?;
        let observation = if inputs.is_traced {
            let traced = traced.context("it has no trace")?;
            traced.obstacle.map_or(Ok(Observation::Traced(traced.inputs)), Err)?
        } else {
            let paths = find_discovered_inputs(
                &context.workspace.root,
                invocations,
                &inputs.selection,
                inputs.packages.as_deref(),
            )?;
            let discovered = DiscoveredInputs::select(&context.files, paths)?;
            if let Some(path) = discovered.find_change_since(context.files.root(), miss.started_at)
            {
                return Err(build_change_error(path));
            }
            Observation::Discovered(discovered)
        };
        let (base_key, key) = (inputs.compute_base_key(), inputs.resolve_key(observation)?);
        context.store.create_directories()?;
        match &key.observation {
            Observation::Traced(paths) => {
                paths.write_to_store()?;
                context.store.promote_path_set(base_key, paths.set_id)?;
            }
            Observation::Discovered(discovered) => {
                context.store.write_discovered_inputs(base_key, &discovered.paths)?;
            }
        }
        let entry = CacheEntry {
            executed: outcome.executed,
            inner_skipped: outcome.inner_skipped,
            outputs_digest: outputs.digest,
            traced_outputs: outputs.write_traced_set()?,
            may_have_read_ignored_files: !inputs.is_traced && self.has_ignored_files(),
        };
        context.store.write_entry(key.digest, &entry)?;
        if inputs.has_unknown_outputs {
            context.store.write_last_run(&inputs.job_name, key.digest)?;
        }
        explanation::record_latest_pass(&context.store, &inputs, &key, Some(outputs));
        Ok(key.digest)
    }

    /// Fails if a declared input, a tool or a prerequisite's output changed while the gate ran.
    /// Otherwise returns `inputs` updated with the allowed changes: `outputs` and a new `Cargo.lock`.
    fn verify_inputs(
        &self,
        inputs: &CacheInputs,
        miss: &CacheMiss,
        outputs: &Outputs,
    ) -> Result<CacheInputs> {
        let files = &self.context.files;
        let selection = match &miss.change_detector {
            Some(detector) => {
                let allowed = AllowedChanges {
                    outputs: outputs.globs.clone(),
                    new_lock_file: inputs.uses_cargo || inputs.is_traced,
                };
                files
                    .check_unchanged(&inputs.selection, detector, &allowed)?
                    .map_err(build_change_error)?
            }
            // The trace was incomplete, so `inputs` was computed after the gate.
            None => {
                if let Some(path) = files.find_change_since(&inputs.selection, miss.started_at)? {
                    return Err(build_change_error(path));
                }
                let mut tools = inputs.tool_files.iter();
                if let Some((path, _)) =
                    tools.find(|(_, stat)| stat.has_changed_since(miss.started_at))
                {
                    return Err(build_change_error(path.display()));
                }
                if inputs.repository_digest.is_some() {
                    bail!("its trace is incomplete");
                }
                inputs.selection.reselect()?
            }
        };
        if let Some(path) = inputs.iter_changed_tool_files().next() {
            return Err(build_change_error(path.display()));
        }
        if inputs.repository_digest.is_some()
            && compute_repository_digest(files)? != inputs.repository_digest
        {
            return Err(build_change_error(ComponentId::RepositoryFiles));
        }
        for upstream in &inputs.prerequisites {
            let prerequisite_outputs = lock(&self.outputs).get(&upstream.name).cloned();
            // The trace has those of the traced outputs that the gate has read.
            let relevant =
                prerequisite_outputs.filter(|outputs| !(inputs.is_traced && outputs.is_traced()));
            if relevant.is_some_and(|outputs| !outputs.are_unchanged(files)) {
                return Err(build_change_error(format!("an output of {}", upstream.name)));
            }
        }
        inputs.with_selection(selection)
    }

    /// Returns true unless the tree is known to have no file that a fresh clone would lack.
    fn has_ignored_files(&self) -> bool {
        let (workspace, files) = (&self.context.workspace, &self.context.files);
        let find_file = || {
            let top_level = files.find_top_level()?;
            let other_files = (top_level != files.root()).then(|| files.for_top_level(&top_level));
            IgnoredFiles::new(workspace, other_files.as_ref().unwrap_or(files))?
                .find_any_file(workspace)
        };
        // A scratch checkout is such a clone.
        self.context.store.user_root().is_none() && !matches!(find_file(), Ok(None))
    }
}
