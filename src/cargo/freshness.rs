//! Prevents cargo from running a binary that was built from other sources. This applies to every
//! gate, cached or not.
//!
//! Cargo rebuilds a unit only if a source has an mtime later than the start of the last build. That
//! misses a file that arrives later with an old mtime: restored, renamed, or inside a directory
//! that was swapped. It also misses that the last build in a shared build directory may have been
//! of another checkout. The fingerprint of such a unit is removed, which makes cargo rebuild it. No
//! source file is modified, and an ordinary edit removes nothing.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};

use super::invocation::CargoInvocation;
use super::layout;
use super::packages::Packages;
use super::paths::make_relative;
use super::shared_build_dir::{Lease, LeaseTable};
use super::staleness::{BuildDirState, StalenessScan};
use super::units::{Unit, read_units};
use crate::files::paths::globs::{Glob, Globs};
use crate::files::state_dir::StateDir;
use crate::files::{Files, SelectionSource, checksummed, join_path, remove_path};
use crate::process::CancellationToken;
use crate::sync::lock;

/// The subdirectory of the state directory that holds each [`BuildDirState`].
const STATE_SUBDIR: &str = "builds";

/// Detects and discards stale units. The gates of one run share one instance.
pub struct StaleBuildGuard {
    root: Utf8PathBuf,
    files: Arc<Files>,
    state_dir: StateDir,
    leases: LeaseTable,
    /// Held from reading a [`BuildDirState`] until it is written back.
    state_lock: Mutex<()>,
}

/// The build directories that one gate uses. Dropping it unlocks those that are shared.
#[derive(Default)]
pub struct BuildDirLocks(Vec<BuildDirUse>);

/// One workspace's use of one build directory.
struct BuildDirUse {
    invocation: CargoInvocation,
    build_dir: Utf8PathBuf,
    /// The name of the profile directory. `None` means every profile.
    profile: Option<String>,
    /// `Some` if the build directory is shared with other checkouts.
    lease: Option<Arc<Lease>>,
}

impl BuildDirUse {
    fn new(invocation: CargoInvocation, profile: Option<String>) -> Self {
        BuildDirUse { build_dir: invocation.find_build_dir(), invocation, profile, lease: None }
    }

    fn compute_sort_key(&self) -> (Utf8PathBuf, Utf8PathBuf, Option<String>) {
        (self.build_dir.clone(), self.invocation.find_workspace_root(), self.profile.clone())
    }
}

impl StaleBuildGuard {
    pub fn new(root: &Utf8Path, files: Arc<Files>) -> Self {
        StaleBuildGuard {
            root: root.to_owned(),
            files,
            state_dir: StateDir::in_root(root),
            leases: LeaseTable::default(),
            state_lock: Mutex::default(),
        }
    }

    /// Finds the build directories of a gate's `invocations`, and blocks until it has locked those
    /// that are shared.
    ///
    /// `fallback` represents cargo commands that were not detected, which may use any profile.
    pub fn lock_build_dirs(
        &self,
        invocations: &[CargoInvocation],
        fallback: Option<CargoInvocation>,
        cancellation: &CancellationToken,
    ) -> Result<BuildDirLocks> {
        let mut uses = Vec::new();
        for invocation @ CargoInvocation { command, .. } in invocations {
            if command.takes_build_lock() && !command.is_xtask() {
                let profile = command.get_profile_directory().to_owned();
                uses.push(BuildDirUse::new(invocation.clone(), Some(profile)));
            }
        }
        if let Some(invocation) = fallback
            && invocation.find_manifest_dir().join("Cargo.toml").is_file()
        {
            uses.push(BuildDirUse::new(invocation, None));
        }
        // A path with an unexpanded shell variable is known only to the script.
        uses.retain(|dir_use| !dir_use.build_dir.as_str().contains('$'));
        uses.sort_by_cached_key(BuildDirUse::compute_sort_key);
        uses.dedup_by_key(|dir_use| dir_use.compute_sort_key());
        for dir_use in &mut uses {
            dir_use.lease =
                self.leases.acquire_lease(&self.root, &dir_use.build_dir, cancellation)?;
        }
        Ok(BuildDirLocks(uses))
    }

    /// Makes cargo rebuild every stale unit in the directories of `locks`. Call it before the build.
    pub fn remove_stale_fingerprints(&self, locks: &BuildDirLocks) -> Result<()> {
        for dir_use in &locks.0 {
            for unit in self.scan_units(dir_use).unwrap_or_default() {
                for entry in layout::iter_entries(&unit.fingerprint_dir) {
                    remove_path(entry.path().as_std_path())
                        .context("cannot discard a stale build")?;
                }
            }
        }
        Ok(())
    }

    /// Records the source directories of the new units, and that this checkout built them. Call it
    /// after the build.
    pub fn record_built_units(&self, locks: &BuildDirLocks) {
        for dir_use in &locks.0 {
            let _ = self.scan_units(dir_use);
        }
    }

    /// Returns the stale units of `dir_use`, and updates the stored [`BuildDirState`].
    ///
    /// Fails if cargo cannot read the workspace. The gate's own cargo then reports that error.
    fn scan_units(&self, dir_use: &BuildDirUse) -> Result<Vec<Unit>> {
        let BuildDirUse { invocation, build_dir, profile, lease } = dir_use;
        let mut profile_dirs = layout::find_profile_dirs(build_dir);
        profile_dirs.retain(|dir| profile.is_none() || dir.file_name() == profile.as_deref());
        if profile_dirs.is_empty() {
            return Ok(Vec::new());
        }
        let packages = Packages::collect(invocation, &|_| true)?;
        let _state_guard = lock(&self.state_lock);
        let mut stale_units = Vec::new();
        for profile_dir in profile_dirs {
            let state_key = format!("{profile_dir}\0{}", packages.workspace_root);
            let state_path = self.state_dir.get_record_path(STATE_SUBDIR, &state_key);
            let previous: BuildDirState = checksummed::read_json(&state_path).unwrap_or_default();
            let mut scan = StalenessScan::new(&previous, build_dir);
            for unit in read_units(&profile_dir, &packages) {
                // Both checks update `scan`, so neither may be skipped.
                let is_foreign =
                    lease.as_ref().is_some_and(|lease| !scan.is_own_unit(&unit, lease));
                let sources = self.list_source_files(&packages, &unit)?;
                if scan.has_replaced_source(&unit, &sources) || is_foreign {
                    stale_units.push(unit);
                }
            }
            let current = scan.into_state();
            if current != previous && self.state_dir.create_subdir(STATE_SUBDIR).is_ok() {
                let _ = checksummed::write_json(&state_path, &current);
            }
        }
        Ok(stale_units)
    }

    /// Returns the sources of `unit`, with each directory replaced by the files in it.
    fn list_source_files(&self, packages: &Packages, unit: &Unit) -> Result<Vec<PathBuf>> {
        let root = &self.root;
        let (dirs, files): (Vec<_>, Vec<_>) =
            unit.sources.iter().flatten().partition(|source| source.is_dir());
        let subtrees = dirs.into_iter().map(|dir| Glob::from_subtree(&make_relative(dir, root)));
        let mut globs = Globs(subtrees.map(Into::into).collect());
        if unit.sources.is_none() {
            globs.0.push(packages.build_package_rule(&unit.package_dir, root));
        }
        let selection = self.files.select(&globs, SelectionSource::Tree)?;
        let selected_files = selection
            .list_stats()
            .into_iter()
            .filter(|(path, _)| !path.ends_with(b"/"))
            .map(|(path, _)| join_path(root.as_std_path(), path));
        Ok(files.into_iter().map(Into::into).chain(selected_files).collect())
    }
}
