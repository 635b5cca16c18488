//! The files that a gate produces: those that its `outputs` cover, or those that it was seen to write.
//! A cache entry is a hit only while they are unchanged.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::context::KeyContext;
use super::lookup::CacheInputs;
use super::patterns::{PatternError, parse_patterns};
use super::store::{CacheEntry, Store, StoredDigest};
use super::traced::ObservedPaths;
use crate::digest::{Digest, Hasher};
use crate::files::paths::entry::{self, FileEntry, FileKind};
use crate::files::paths::globs::Globs;
use crate::files::paths::path;
use crate::files::{Files, Selection, SelectionSource, join_path};
use crate::model::job::Job;
use crate::trace::analysis::history::Dependency;

/// The output files of one gate, at the time when they were read.
#[derive(Clone)]
pub(super) struct Outputs {
    pub globs: Globs,
    selection: Arc<Selection>,
    /// Set in place of `globs` if the outputs are traced.
    traced: Option<ObservedPaths>,
    pub digest: Digest,
}

impl Outputs {
    fn read(files: &Files, globs: &Globs) -> Result<Self> {
        let selection = files.select(globs, SelectionSource::Disk)?;
        Ok(Outputs {
            globs: globs.clone(),
            digest: selection.compute_digest()?,
            selection: Arc::new(selection),
            traced: None,
        })
    }

    fn with_traced_paths(self, traced: Option<ObservedPaths>) -> Self {
        let digest = traced.as_ref().map_or(self.digest, ObservedPaths::compute_digest);
        Outputs { traced, digest, ..self }
    }

    /// Reads the outputs of `job` after it has passed. Fails if a pattern matches no file; for a
    /// wildcard pattern, the error is a [`PatternError`].
    pub fn read_produced(
        context: &KeyContext,
        job: &Job,
        traced: Option<ObservedPaths>,
    ) -> Result<Self> {
        let globs = parse_patterns(&job.outputs, &context.workspace.root);
        let outputs = Outputs::read(&context.files, &globs)?.with_traced_paths(traced);
        let unmatched = outputs.selection.find_unmatched_patterns();
        match unmatched.into_iter().min_by_key(|(_, is_literal)| *is_literal) {
            Some((pattern, false)) => {
                Err(PatternError::UnmatchedOutput(pattern.to_string()).into())
            }
            Some((path, true)) => bail!("its output {path} does not exist"),
            None => Ok(outputs),
        }
    }

    /// Reads the outputs of `job` if they are those of `entry`; otherwise the error describes the
    /// difference. A scratch checkout first copies them from the user's checkout, if those match.
    pub fn read_matching(
        context: &KeyContext,
        job: &Job,
        inputs: &CacheInputs,
        entry: &CacheEntry,
    ) -> Result<Self> {
        let (expected, store) = (entry.outputs_digest, &context.store);
        let scan_set = |StoredDigest(set_id)| {
            ObservedPaths::scan(&context.evaluator, &inputs.anchors, set_id)
                .context("the list of its outputs is no longer stored")
        };
        let traced = entry.traced_outputs.map(scan_set).transpose()?;
        let globs = parse_patterns(&job.outputs, &context.workspace.root);
        let mut outputs = Outputs::read(&context.files, &globs)?.with_traced_paths(traced);
        let may_copy = outputs.digest != expected && !outputs.is_traced();
        if let Some(user_root) = store.user_root().filter(|_| may_copy) {
            let user_outputs = Outputs::read(&Files::new(user_root.as_std_path(), None), &globs)?;
            if user_outputs.digest == expected {
                outputs.replace_files(&context.files, &user_outputs, user_root.as_std_path())?;
                outputs = Outputs::read(&context.files, &globs)?;
            }
        }
        if outputs.digest == expected {
            return Ok(outputs);
        }
        match outputs.describe_first_difference(&job.name, store) {
            Some(difference) => bail!("among its outputs, {difference}"),
            None if outputs.is_traced() => {
                bail!("the files that it wrote differ from the cached pass")
            }
            None => bail!("its outputs ({}) differ from the cached pass", job.outputs.join(", ")),
        }
    }

    /// Describes the first file that differs from the outputs of the latest pass of `job_name`.
    fn describe_first_difference(&self, job_name: &str, store: &Store) -> Option<String> {
        let previous = store.read_file_list(&store.read_latest_pass(job_name)?.output_chunks)?;
        let current = self.read_entries().ok()?;
        entry::describe_differences(&previous, &current).into_iter().next()
    }

    /// Makes these outputs equal to `source`, whose paths are relative to `source_root`. Skips files
    /// that git lists, paths that contain a symlink, and paths outside the checkout.
    fn replace_files(&self, files: &Files, source: &Outputs, source_root: &Path) -> Result<()> {
        let (root, listed_paths) = (files.root(), files.list_paths()?);
        let old_entries = self.selection.read_entries()?;
        let new_entries = source.selection.read_entries()?;
        let is_replaceable = |file: &[u8]| {
            let mut prefixes = path::ancestors(file).chain([file]);
            !path::is_outside(file)
                && !prefixes.any(|prefix| join_path(root, prefix).is_symlink())
                && listed_paths.binary_search_by(|listed| listed[..].cmp(file)).is_err()
        };
        let contains_entry = |entries: &[FileEntry], entry: &FileEntry| {
            entries
                .binary_search_by(|other| other.path.cmp(&entry.path))
                .is_ok_and(|index| entries[index] == *entry)
        };
        for old in &old_entries {
            let path = &old.path.0;
            if old.kind.has_content() && !contains_entry(&new_entries, old) && is_replaceable(path)
            {
                fs::remove_file(join_path(root, path))?;
            }
        }
        for new in &new_entries {
            let path = &new.path.0;
            if contains_entry(&old_entries, new) || path.ends_with(b"/") || !is_replaceable(path) {
                continue;
            }
            let (from, to) = (join_path(source_root, path), join_path(root, path));
            fs::create_dir_all(to.parent().unwrap_or(root))?;
            match new.kind {
                FileKind::File | FileKind::Executable => drop(fs::copy(from, to)?),
                FileKind::Symlink => match fs::read_link(from)? {
                    target if target.is_relative() => std::os::unix::fs::symlink(target, to)?,
                    _ => bail!("its output {} is a link into another checkout", new.path),
                },
                _ => fs::create_dir_all(to)?,
            }
        }
        files.invalidate();
        Ok(())
    }

    pub fn is_traced(&self) -> bool {
        self.traced.is_some()
    }

    /// Returns the files, sorted by path.
    pub fn read_entries(&self) -> Result<Vec<FileEntry>> {
        let Some(traced) = &self.traced else { return self.selection.read_entries() };
        let mut entries = traced.read_entries();
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        entries.dedup_by(|a, b| a.path == b.path);
        Ok(entries)
    }

    /// Returns true if `file`, which is relative to the root, is one of the files or contains one.
    pub fn contains_path(&self, file: &[u8]) -> bool {
        match &self.traced {
            Some(traced) => traced.iter_paths().any(|state| path::is_within(&state.path, file)),
            None => {
                self.globs.covers_path(file)
                    || self.globs.0.iter().any(|rule| path::is_within(rule.glob.base(), file))
            }
        }
    }

    /// Returns the traced outputs whose content is among `inputs`.
    pub fn list_updated_files(&self, inputs: &ObservedPaths) -> Vec<Vec<u8>> {
        let paths: HashSet<_> = self
            .traced
            .iter()
            .flat_map(ObservedPaths::iter_paths)
            .map(|state| &state.path)
            .collect();
        (inputs.iter_paths())
            .filter(|state| state.dependency == Dependency::Content && paths.contains(&state.path))
            .map(|state| state.path.clone())
            .collect()
    }

    /// If the outputs are traced, stores the list of their paths and returns its id.
    pub fn write_traced_set(&self) -> Result<Option<StoredDigest>> {
        let write_set =
            |traced: &ObservedPaths| traced.write_to_store().map(|()| StoredDigest(traced.set_id));
        self.traced.as_ref().map(write_set).transpose()
    }

    /// Returns whether the files on disk still have this digest.
    pub fn are_unchanged(&self, files: &Files) -> bool {
        let current = match &self.traced {
            Some(traced) => traced.rescan().map(|current| current.compute_digest()),
            None => Outputs::read(files, &self.globs).ok().map(|current| current.digest),
        };
        current == Some(self.digest)
    }

    /// Returns the value that represents the gate in the keys of its dependents: a digest of its
    /// `key` and these outputs. Returns `None` if it has neither a key nor `outputs`.
    pub fn compute_fingerprint(&self, key: Option<Digest>) -> Option<String> {
        let key = key.as_ref().map(Digest::as_slice);
        let fingerprint = Hasher::default()
            .add_field(key.unwrap_or_default())
            .add_field(self.digest.as_bytes())
            .finish();
        (key.is_some() || !self.globs.0.is_empty()).then(|| fingerprint.to_string())
    }
}
