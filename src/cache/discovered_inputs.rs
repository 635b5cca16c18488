//! The inputs of an untraced gate that are known only after its build, from cargo's dep-info files.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};

use crate::cargo::layout::find_profile_dirs;
use crate::cargo::units::{Unit, read_units};
use crate::cargo::{CargoInvocation, Packages, normalize_path};
use crate::digest::{Digest, Hasher};
use crate::files::paths::entry::FileKind;
use crate::files::paths::globs::{Glob, Globs};
use crate::files::paths::path::{self, TreePath};
use crate::files::{FileStat, Files, Selection, SelectionSource, join_path};

/// A list of paths from dep-info, with the files that it covers now.
#[derive(Clone)]
pub(super) struct DiscoveredInputs {
    /// The path of a directory ends in `/`.
    pub paths: Vec<TreePath>,
    pub selection: Arc<Selection>,
}

impl DiscoveredInputs {
    pub fn select(files: &Files, paths: Vec<TreePath>) -> Result<Self> {
        let selection = files.select(&build_globs(&paths), SelectionSource::Tree)?;
        Ok(DiscoveredInputs { paths, selection: Arc::new(selection) })
    }

    pub fn compute_digest(&self) -> Result<Digest> {
        Ok(Hasher::default()
            .add_field(build_globs(&self.paths).compute_digest().as_bytes())
            .add_field(self.selection.compute_digest()?.as_bytes())
            .finish())
    }

    /// Returns an input that may have been written or removed since `time`, in Unix nanoseconds. The
    /// change detector cannot cover these inputs, which are unknown when it starts.
    pub fn find_change_since(&self, root: &Path, time: i64) -> Option<TreePath> {
        let is_recent = |stat: FileStat| stat.has_changed_since(time);
        let files = self.selection.list_stats();
        if let Some((path, _)) = files.iter().find(|(_, stat)| is_recent(*stat)) {
            return Some((*path).into());
        }
        // Removing a file changes only the ctime of its nearest remaining ancestor.
        let is_nearest_ancestor_recent = |path: &Path| {
            let mut stats = path.ancestors().map(FileStat::from_path_following_links);
            stats.find(|stat| stat.kind != FileKind::Missing).is_some_and(is_recent)
        };
        let may_have_removal = |input: &&TreePath| {
            let subdirs: BTreeSet<_> = files
                .iter()
                .filter(|_| input.0.ends_with(b"/"))
                .flat_map(|(file, _)| path::ancestors(file))
                .filter(|dir| dir.starts_with(&input.0))
                .collect();
            subdirs
                .into_iter()
                .chain([&input.0[..]])
                .any(|path| is_nearest_ancestor_recent(&join_path(root, path)))
        };
        self.paths.iter().find(may_have_removal).cloned()
    }
}

fn build_globs(paths: &[TreePath]) -> Globs {
    let build_glob = |path: &TreePath| match path.0.strip_suffix(b"/") {
        Some(dir) => Glob::from_subtree(dir),
        None => Glob::from_literal_path(&path.0),
    };
    Globs(paths.iter().map(|path| build_glob(path).into()).collect())
}

/// Returns the paths that the builds of `packages` read, and that `selection` does not already have.
pub(super) fn find_discovered_inputs(
    root: &Utf8Path,
    invocations: &[CargoInvocation],
    selection: &Selection,
    packages: Option<&Packages>,
) -> Result<Vec<TreePath>> {
    let Some(packages) = packages else { return Ok(Vec::new()) };
    let sources = collect_sources(invocations, packages)?;
    let declared = selection.list_stats();
    let mut discovered = BTreeSet::new();
    for source in sources {
        let path = convert_to_key_path(&source, root, packages);
        if declared.binary_search_by_key(&&path[..], |(path, _)| path).is_err() {
            discovered.insert(TreePath(path));
        }
    }
    Ok(discovered.into_iter().collect())
}

/// Returns the sources of every built unit of `packages`.
fn collect_sources(
    invocations: &[CargoInvocation],
    packages: &Packages,
) -> Result<BTreeSet<Utf8PathBuf>> {
    let mut builds = invocations.iter().filter(|invocation| invocation.command.takes_build_lock());
    let build_dirs: BTreeSet<_> =
        builds.clone().chain([&packages.invocation]).map(CargoInvocation::find_build_dir).collect();
    let profile_dirs: Vec<_> = build_dirs.iter().flat_map(|dir| find_profile_dirs(dir)).collect();
    let units: Vec<Unit> = profile_dirs.iter().flat_map(|dir| read_units(dir, packages)).collect();
    let expects_units = builds.any(|invocation| {
        matches!(
            invocation.command.subcommand(),
            "build" | "check" | "clippy" | "nextest" | "run" | "test"
        )
    });
    ensure!(
        !units.is_empty() || !expects_units,
        "cargo's build directory has no dep-info files for its packages"
    );
    let mut sources: BTreeSet<_> =
        units.into_iter().filter_map(|unit| unit.sources).flatten().collect();
    // The files that a build script generates are determined by the paths that it watches.
    sources.retain(|source| !profile_dirs.iter().any(|dir| source.starts_with(dir.join("build"))));
    Ok(sources)
}

/// Returns the path under which `source` appears in a key. It is relative to `root` if `source`
/// moves with the checkout, and absolute otherwise.
fn convert_to_key_path(source: &Utf8Path, root: &Utf8Path, packages: &Packages) -> Vec<u8> {
    let (normalized, canonical) = (normalize_path(source), source.canonicalize_utf8().ok());
    // Lexical normalization yields another file if `..` follows a symlink.
    let resolved = if normalized.canonicalize_utf8().ok() == canonical {
        normalized
    } else {
        canonical.unwrap_or(normalized)
    };
    let moves_with_checkout = [root, &packages.workspace_root]
        .into_iter()
        .chain(packages.names_by_dir.keys().map(Utf8PathBuf::as_path))
        .any(|dir| source.starts_with(dir));
    let mut key_path = if moves_with_checkout {
        path::make_relative(resolved.as_str().as_bytes(), root.as_str().as_bytes())
    } else {
        resolved.into_string().into_bytes()
    };
    if join_path(root.as_std_path(), &key_path).is_dir() {
        key_path.push(b'/');
    }
    key_path
}
