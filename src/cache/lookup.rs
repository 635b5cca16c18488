//! Computes the two keys of a cache lookup.
//!
//! Some inputs are known only after a gate has run: the paths in its trace or, without one, those in
//! cargo's dep-info. A lookup therefore has two steps. The *base key* covers everything that is known
//! in advance, and maps to the lists of paths that earlier passes found. The *resolved key* adds the
//! current state of one such list, and maps to the cache entry.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Error, Result, anyhow, ensure};

use super::context::KeyContext;
use super::discovered_inputs::DiscoveredInputs;
use super::inputs::{DeclaredInputs, select_inputs};
use super::key::{Anchors, ComponentId, KeyComponents};
use super::store::StoredObservation;
use super::toolchain::add_tool_components;
use super::traced::ObservedPaths;
use crate::cargo::{CargoInvocation, Packages};
use crate::digest::{Digest, Hasher};
use crate::files::paths::entry::FileEntry;
use crate::files::{FileStat, Selection};
use crate::model::job::Job;
use crate::model::task::Upstream;

/// Everything that a gate's verdict depends on and that is known before the gate runs.
#[derive(Clone)]
pub(super) struct CacheInputs {
    pub job_name: String,
    /// The key is completed by a trace, and not by dep-info.
    pub is_traced: bool,
    /// What the gate writes counts as its outputs: it declares none, and another gate needs it.
    pub traces_outputs: bool,
    /// Another gate needs this one, whose outputs are neither declared nor traced. The files that it
    /// writes are those of its last run in this checkout, so no other pass can be reused.
    pub has_unknown_outputs: bool,
    /// Everything except the input files.
    pub components: KeyComponents,
    /// The files that `inputs` covers or, without a trace, that the gate may read.
    pub selection: Arc<Selection>,
    selection_digest: Digest,
    /// The packages that `selection` covers, if it covers any as such.
    pub packages: Option<Arc<Packages>>,
    /// Covers the files above the root, if the gate may read any file of the repository.
    pub repository_digest: Option<String>,
    pub anchors: Arc<Anchors>,
    pub prerequisites: Vec<Upstream>,
    pub uses_cargo: bool,
    /// The programs and configuration files in `components`, with their metadata when hashed.
    pub tool_files: Vec<(PathBuf, FileStat)>,
}

/// The inputs that a run of the gate revealed, with their current state.
#[derive(Clone)]
pub(super) enum Observation {
    Traced(ObservedPaths),
    Discovered(DiscoveredInputs),
}

/// The key under which a cache entry is stored.
#[derive(Clone)]
pub(super) struct ResolvedKey {
    pub digest: Digest,
    /// Covers the declared and the observed files, and no component.
    pub files_digest: Digest,
    pub observation: Observation,
}

impl CacheInputs {
    /// Any error other than a `PatternError` only means that this run of `job` cannot be cached.
    pub fn new(
        context: &KeyContext,
        job: &Job,
        invocations: &[CargoInvocation],
        prerequisites: &[Upstream],
        is_traced: bool,
    ) -> Result<Self> {
        ensure!(job.instance.args.is_empty(), "it was given arguments");
        let DeclaredInputs { selection, packages, repository_digest } =
            select_inputs(context, job, invocations, is_traced)?;
        let mut components = KeyComponents::from_job(job, &context.roots);
        for Upstream { name, fingerprint } in prerequisites {
            let fingerprint = fingerprint.as_ref().with_context(|| {
                format!("it needs {name}, which is not cached and has no `outputs`")
            })?;
            components.insert(ComponentId::Prerequisite(name.clone()), fingerprint);
        }
        if let Some(digest) = &repository_digest {
            components.insert(ComponentId::RepositoryFiles, digest);
        }
        let has_undeclared_outputs =
            job.outputs.is_empty() && context.is_needed(job.instance.index);
        let traces_outputs = is_traced && has_undeclared_outputs;
        components.insert(ComponentId::Tracing, [is_traced, traces_outputs].map(u8::from));
        let has_packages = packages.is_some();
        let tools = add_tool_components(
            context,
            job,
            invocations,
            has_packages,
            is_traced,
            &mut components,
        )?;
        Ok(CacheInputs {
            job_name: job.name.clone(),
            is_traced,
            traces_outputs,
            has_unknown_outputs: has_undeclared_outputs && !is_traced,
            components,
            selection_digest: selection.compute_digest()?,
            selection: Arc::new(selection),
            packages: packages.map(Arc::new),
            repository_digest,
            anchors: Arc::new(context.path_resolver.collect_anchors(job)),
            prerequisites: prerequisites.to_vec(),
            uses_cargo: tools.uses_cargo,
            tool_files: tools.files,
        })
    }

    /// Returns a copy whose input files are `selection`.
    pub fn with_selection(&self, selection: Selection) -> Result<Self> {
        Ok(CacheInputs {
            selection_digest: selection.compute_digest()?,
            selection: Arc::new(selection),
            ..self.clone()
        })
    }

    /// Hashes the components and the declared input files, but not the observed inputs.
    pub fn compute_base_key(&self) -> Digest {
        Hasher::default()
            .add_field(self.components.compute_key().as_bytes())
            .add_field(self.selection_digest.as_bytes())
            .finish()
    }

    /// Iterates over the keys under which a pass may be stored, the most recently used first. Each
    /// reads the state of its files only when it is reached.
    pub fn iter_candidate_keys<'a>(
        &'a self,
        context: &'a KeyContext,
    ) -> Box<dyn Iterator<Item = Result<ResolvedKey>> + 'a> {
        let base_key = self.compute_base_key();
        if !self.is_traced {
            let paths = context.store.read_discovered_inputs(base_key);
            let discovered = DiscoveredInputs::select(&context.files, paths);
            let key = discovered.and_then(|found| self.resolve_key(Observation::Discovered(found)));
            return Box::new(std::iter::once(key));
        }
        let scan_set = |set_id| ObservedPaths::scan(&context.evaluator, &self.anchors, set_id);
        let observed = context.store.iter_path_sets(base_key).filter_map(scan_set);
        Box::new(observed.map(|paths| self.resolve_key(Observation::Traced(paths))))
    }

    /// Combines the base key with the current state of `observation`.
    pub fn resolve_key(&self, observation: Observation) -> Result<ResolvedKey> {
        let observed_digest = match &observation {
            Observation::Traced(paths) => paths.compute_digest(),
            Observation::Discovered(discovered) => discovered.compute_digest()?,
        };
        let files_digest = Hasher::default()
            .add_field(self.selection_digest.as_bytes())
            .add_field(observed_digest.as_bytes())
            .finish();
        let digest = Hasher::default()
            .add_field(self.components.compute_key().as_bytes())
            .add_field(files_digest.as_bytes())
            .finish();
        Ok(ResolvedKey { digest, files_digest, observation })
    }

    /// Returns every declared and observed input file, sorted by path.
    pub fn read_entries(&self, observation: &Observation) -> Result<Vec<FileEntry>> {
        let mut entries = self.selection.read_entries()?;
        entries.extend(match observation {
            Observation::Traced(paths) => paths.read_entries(),
            Observation::Discovered(discovered) => discovered.selection.read_entries()?,
        });
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        entries.dedup_by(|a, b| a.path == b.path);
        Ok(entries)
    }

    /// Iterates over the programs and configuration files whose metadata has changed since they
    /// were hashed.
    pub fn iter_changed_tool_files(&self) -> impl Iterator<Item = &Path> {
        self.tool_files
            .iter()
            .filter(|(path, stat)| FileStat::from_path_following_links(path) != *stat)
            .map(|(path, _)| path.as_path())
    }
}

impl Observation {
    pub fn to_stored(&self) -> StoredObservation {
        match self {
            Self::Traced(paths) => StoredObservation::Traced(paths.set_id),
            Self::Discovered(discovered) => StoredObservation::Discovered(discovered.paths.clone()),
        }
    }

    /// Reads the current state of `stored`. Returns `None` if that is impossible.
    pub fn load(
        context: &KeyContext,
        inputs: &CacheInputs,
        stored: StoredObservation,
    ) -> Option<Self> {
        match stored {
            StoredObservation::Traced(set_id) => {
                ObservedPaths::scan(&context.evaluator, &inputs.anchors, set_id).map(Self::Traced)
            }
            StoredObservation::Discovered(paths) => {
                DiscoveredInputs::select(&context.files, paths).ok().map(Self::Discovered)
            }
        }
    }
}

pub(super) fn build_change_error(subject: impl std::fmt::Display) -> Error {
    anyhow!("{subject} changed while the gate was running")
}
