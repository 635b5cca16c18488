//! Recognises the files that cargo manages, which are not inputs.
//!
//! When cargo finds an artifact up to date, it has just examined the sources of that artifact, and
//! the trace has those. Keying on the artifact too would lose every pass to `cargo clean`. An
//! artifact that no cargo of the gate has examined remains an input.

use std::collections::{HashMap, HashSet};

use super::history::{CargoAccess, Dependency, PathHistory};
use crate::files::paths::entry::FileKind;
use crate::files::paths::path;

/// Cargo locks at least one of these in each profile directory that it builds in.
const PROFILE_LOCK_FILES: [&[u8]; 3] =
    [b".cargo-lock", b".cargo-build-lock", b".cargo-artifact-lock"];
/// The subdirectories of a profile directory that hold intermediate artifacts.
const INTERMEDIATE_DIRECTORIES: [&[u8]; 4] = [b".fingerprint", b"build", b"deps", b"examples"];
/// The length of the hexadecimal hash in the name of a unit's directory.
const UNIT_HASH_LENGTH: usize = 16;

/// What a path is to cargo.
#[derive(Debug, PartialEq)]
pub(super) enum CargoRole {
    /// Cargo does not manage it.
    Unmanaged,
    /// An intermediate artifact, a lock or a cache.
    State,
    /// A final artifact, such as `target/debug/app`, that the gate built or found up to date.
    Artifact,
}

/// The directories in which the cargo processes of one trace kept their files.
#[derive(Default)]
pub(super) struct CargoDirectories {
    /// Such as `target/debug`.
    profiles: HashSet<Vec<u8>>,
    /// Such as `target`.
    build_roots: HashSet<Vec<u8>>,
    /// The directories of the compilations and build scripts that cargo examined.
    units: HashSet<Vec<u8>>,
    /// The directories that contain `units`.
    unit_parents: HashSet<Vec<u8>>,
    /// The values of `CARGO_HOME`.
    homes: HashSet<Vec<u8>>,
    /// Cargo has read git's files only to list the files of a package, which the trace has too.
    ignores_git: bool,
}

impl CargoDirectories {
    /// Finds the directories by the files that cargo accessed in them. One that contains `root` is
    /// left out, because it holds sources too. `read_file` returns the content of a file.
    pub fn find(
        histories: &HashMap<Vec<u8>, PathHistory>,
        root: &[u8],
        read_file: impl Fn(&[u8]) -> Vec<u8>,
    ) -> Self {
        let cargo_paths = histories
            .iter()
            .filter(|(_, history)| history.cargo_access != CargoAccess::None)
            .map(|(path, _)| &path[..]);
        let mut found = CargoDirectories::default();
        for path in cargo_paths.clone() {
            let (directory, name) = (path::get_parent(path), path::file_name(path));
            if PROFILE_LOCK_FILES.contains(&name) {
                found.profiles.insert(directory.to_vec());
                found.build_roots.insert(path::get_parent(directory).to_vec());
            } else if name == b".rustc_info.json" {
                found.build_roots.insert(directory.to_vec());
            } else if name == b".package-cache" {
                found.homes.insert(directory.to_vec());
            }
        }
        found.profiles.retain(|directory| !path::is_within(root, directory));
        found.build_roots.retain(|directory| !path::is_within(root, directory));
        found.units = cargo_paths
            .clone()
            .filter_map(|path| found.find_unit(path))
            .map(<[u8]>::to_vec)
            .collect();
        found.unit_parents =
            found.units.iter().map(|unit| path::get_parent(unit).to_vec()).collect();
        // A build script without `rerun-if-changed` depends on the files of its package, and cargo asks
        // git for those. Without this exception, every commit would be a miss.
        let mut records = cargo_paths.clone().filter(|path| {
            let name = path::file_name(path);
            (name.starts_with(b"dep-") || matches!(name, b"stdout" | b"output"))
                && strip_innermost(&found.profiles, path).is_some()
        });
        found.ignores_git = cargo_paths.clone().any(|path| {
            is_in_git_directory(path) && histories[path].cargo_access == CargoAccess::Opened
        }) && !records.any(|record| mentions_git_directory(&read_file(record)));
        found
    }

    pub fn classify_path(&self, path: &[u8], history: &PathHistory) -> CargoRole {
        if let Some(relative) = strip_innermost(&self.profiles, path) {
            return self.classify_profile_path(path, relative, history);
        }
        if self.ignores_git && !history.has_other_access && is_in_git_directory(path) {
            return CargoRole::State;
        }
        let is_cargo_path = history.cargo_access != CargoAccess::None;
        let is_directory = history.initial.kind == FileKind::Directory || history.is_written;
        let is_state = if self.profiles.contains(path) || self.build_roots.contains(path) {
            history.dependency != Some(Dependency::Listing)
        } else if let Some(relative) = strip_innermost(&self.build_roots, path) {
            if is_cargo_path && relative.starts_with(b"doc/") {
                return CargoRole::Artifact;
            }
            let is_bookkeeping =
                relative.starts_with(b".") || matches!(relative, b"CACHEDIR.TAG" | b"doc");
            // Tools such as nextest create their directories here again after `cargo clean`.
            let is_recreated = history.has_creation_attempt
                && is_directory
                && history.dependency <= Some(Dependency::Kind);
            (is_cargo_path && is_bookkeeping) || is_recreated
        } else {
            // The lock file determines the content of downloaded packages.
            strip_innermost(&self.homes, path).is_some_and(|relative| {
                let is_cache = path::is_within(relative, b"registry")
                    || path::is_within(relative, b"git")
                    || relative.starts_with(b".package-cache")
                    || relative.starts_with(b".global-cache");
                is_cache && !history.has_other_access
            })
        };
        if is_state { CargoRole::State } else { CargoRole::Unmanaged }
    }

    /// `relative` is `path` without its profile directory.
    fn classify_profile_path(
        &self,
        path: &[u8],
        relative: &[u8],
        history: &PathHistory,
    ) -> CargoRole {
        let is_cargo_path = history.cargo_access != CargoAccess::None;
        let name = relative.strip_prefix(b"examples/").unwrap_or(relative);
        if name.contains(&b'/') {
            let is_intermediate = INTERMEDIATE_DIRECTORIES
                .iter()
                .any(|directory| path::is_within(relative, directory));
            // Elsewhere, cargo only stats a file that a source includes.
            let is_state = (is_cargo_path && is_intermediate)
                || history.cargo_access == CargoAccess::Opened
                || (history.is_written && is_intermediate)
                || relative.starts_with(b"incremental/")
                || (history.dependency == Some(Dependency::Kind)
                    && self.unit_parents.contains(path))
                || self.find_unit(path).is_some_and(|unit| self.units.contains(unit));
            return if is_state { CargoRole::State } else { CargoRole::Unmanaged };
        }
        // Cargo opens each final artifact, to compare it with the intermediate one. It only stats a
        // file that a source includes.
        match history.cargo_access {
            _ if is_cargo_path && history.initial.kind == FileKind::Directory => CargoRole::State,
            CargoAccess::Opened if name.starts_with(b".") || name.ends_with(b".d") => {
                CargoRole::State
            }
            CargoAccess::Opened => CargoRole::Artifact,
            // Before cargo 1.100, the intermediate artifacts of examples are here too.
            CargoAccess::Inspected if name != relative && has_unit_hash(name) => CargoRole::State,
            CargoAccess::Inspected | CargoAccess::None => CargoRole::Unmanaged,
        }
    }

    /// Returns the unit directory that is or contains `path`: `PROFILE/build/PACKAGE/HASH`, or
    /// `PROFILE/build/PACKAGE-HASH` before cargo 1.100.
    fn find_unit<'a>(&self, path: &'a [u8]) -> Option<&'a [u8]> {
        let relative = strip_innermost(&self.profiles, path)?.strip_prefix(b"build/")?;
        let mut prefixes = path::ancestors(relative).chain([relative]).take(2);
        let unit = prefixes.find(|prefix| has_unit_hash(prefix))?;
        Some(&path[..path.len() - relative.len() + unit.len()])
    }
}

fn is_in_git_directory(path: &[u8]) -> bool {
    path.split(|byte| *byte == b'/').any(|name| name == b".git")
}

/// Returns true if `record`, a dep-info file or a build script's output, may name a path in `.git`.
fn mentions_git_directory(record: &[u8]) -> bool {
    memchr::memmem::find_iter(record, ".git")
        .any(|index| !record.get(index + ".git".len()).is_some_and(u8::is_ascii_alphabetic))
}

fn has_unit_hash(path: &[u8]) -> bool {
    path.last_chunk::<UNIT_HASH_LENGTH>().is_some_and(|hash| hash.iter().all(u8::is_ascii_hexdigit))
}

/// Returns `path` relative to its innermost ancestor in `directories`.
fn strip_innermost<'a>(directories: &HashSet<Vec<u8>>, path: &'a [u8]) -> Option<&'a [u8]> {
    if directories.is_empty() {
        return None;
    }
    let ancestor = path::ancestors(path).rfind(|ancestor| directories.contains(*ancestor))?;
    Some(&path[ancestor.len() + 1..])
}
