//! Finds files that the working tree has and that a fresh clone, plus `carry`, would lack.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::Result;

use super::traced::ObservedPaths;
use crate::digest::Digest;
use crate::files::paths::entry::FileKind;
use crate::files::paths::globs::{Globs, replace_variables_with_wildcards};
use crate::files::paths::path::{self, TreePath};
use crate::files::{Files, join_path, list_directory};
use crate::workspace::Workspace;

/// The suite that the pre-push hook runs.
pub const PUSH_SUITE_NAME: &str = "pre-push";

type PathFilter<'a> = Box<dyn Fn(&[u8]) -> bool + 'a>;

/// Tells the ignored files of a repository from its sources. Paths are relative to its top level.
pub struct IgnoredFiles<'a> {
    top_level: &'a Files,
    root: PathBuf,
    is_source: PathFilter<'a>,
    /// The patterns of `carry`, relative to the root.
    carried: Globs,
    /// The chunks of traced paths that have no ignored file.
    clean_chunks: HashSet<Digest>,
}

impl<'a> IgnoredFiles<'a> {
    /// `top_level` has the files of the whole repository that contains `workspace`.
    pub fn new(workspace: &Workspace, top_level: &'a Files) -> Result<Self> {
        let carry: Vec<_> = workspace.config().carry.iter().map(ToString::to_string).collect();
        Ok(IgnoredFiles {
            top_level,
            root: workspace.root.clone().into(),
            is_source: Box::new(top_level.load_source_filter()?),
            carried: Globs::new(&carry),
            clean_chunks: HashSet::new(),
        })
    }

    /// Returns any ignored file, except those in cargo's `target` and the `outputs` of the gates that
    /// the hook runs in `workspace`. A gate that is not traced may have read it.
    pub fn find_any_file(&self, workspace: &Workspace) -> Result<Option<TreePath>> {
        let graph = &workspace.graph;
        let suite = graph.resolve_name(PUSH_SUITE_NAME).unwrap_or_default();
        let parse_outputs = |index| {
            let patterns = graph.get_gate(index).outputs.iter();
            let patterns: Vec<_> =
                patterns.map(|text| replace_variables_with_wildcards(text)).collect();
            Globs::new(&patterns).0
        };
        let gates = graph.collect_needed_gates(&suite, &|_| false);
        let outputs = Globs(gates.into_iter().flat_map(parse_outputs).collect());
        let sources = self.top_level.list_paths()?;
        let directories: BTreeSet<_> =
            sources.iter().flat_map(|file| path::ancestors(file)).collect();
        let mut pending: Vec<_> =
            directories.into_iter().chain([&b""[..]]).map(<[u8]>::to_vec).collect();
        while let Some(directory) = pending.pop() {
            for (name, is_directory) in
                list_directory(&join_path(self.top_level.root(), &directory))?
            {
                let child = path::join(&directory, &name);
                if (self.is_source)(&child) || self.is_target_directory(&child) {
                    continue;
                }
                let in_root = self.make_root_relative(&child);
                let allowed = [&self.carried, &outputs];
                if allowed.iter().any(|globs| globs.covers_path(&in_root)) {
                    continue;
                } else if !is_directory
                    || !allowed.iter().any(|globs| globs.may_match_under(&in_root))
                {
                    return Ok(Some(TreePath(child)));
                }
                pending.push(child);
            }
        }
        Ok(None)
    }

    /// Returns an ignored file among `paths`, or among the names in their listings. `is_output`
    /// receives a path relative to the root, and accepts what the gates of this run produce.
    pub fn find_traced_file(
        &mut self,
        paths: &ObservedPaths,
        is_output: &dyn Fn(&[u8]) -> bool,
    ) -> Option<TreePath> {
        let top_level = self.top_level.root().as_os_str().as_bytes();
        for (id, states) in paths.iter_chunks() {
            if self.clean_chunks.contains(&id) {
                continue;
            }
            for state in states.iter().filter(|state| state.stat.kind != FileKind::Missing) {
                let absolute_path = join_path(&self.root, &state.path);
                let normalized = path::normalize(absolute_path.as_os_str().as_bytes());
                if !path::is_within(&normalized, top_level) {
                    continue;
                }
                let file = path::strip_directory(&normalized, top_level).unwrap_or_default();
                let names = state.is_listing().then(|| list_directory(&absolute_path));
                let children =
                    names.into_iter().flatten().flatten().map(|(name, _)| path::join(file, &name));
                let mut candidates = std::iter::once(file.to_vec()).chain(children);
                if let Some(ignored) = candidates.find(|file| self.is_ignored(file, is_output)) {
                    return Some(TreePath(ignored));
                }
            }
            self.clean_chunks.insert(id);
        }
        None
    }

    fn is_ignored(&self, file: &[u8], is_output: &dyn Fn(&[u8]) -> bool) -> bool {
        if (self.is_source)(file) || file.split(|byte| *byte == b'/').any(|name| name == b".git") {
            return false;
        }
        let in_root = self.make_root_relative(file);
        let is_parent_of_carried =
            self.carried.0.iter().any(|rule| path::is_within(rule.glob.base(), &in_root));
        !(in_root == b"target"
            || is_parent_of_carried
            || self.carried.covers_path(&in_root)
            || is_output(&in_root))
    }

    fn is_target_directory(&self, file: &[u8]) -> bool {
        let manifest = join_path(self.top_level.root(), file).with_file_name("Cargo.toml");
        path::file_name(file) == b"target"
            && (self.make_root_relative(file) == b"target" || manifest.exists())
    }

    fn make_root_relative(&self, file: &[u8]) -> Vec<u8> {
        let absolute_path = join_path(self.top_level.root(), file);
        path::make_relative(absolute_path.as_os_str().as_bytes(), self.root.as_os_str().as_bytes())
    }
}
