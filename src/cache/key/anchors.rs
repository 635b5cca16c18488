//! Stores a traced path so that another checkout or shell looks at the file that it would access.
//!
//! A trace shows absolute paths, but not how they were derived. `/work/shared/data` may have been
//! spelt out, or be `../shared/data` and so differ for another checkout. Where both are possible,
//! both are stored, and both must match.

use std::collections::HashSet;

use super::path_set::StoredPath;
use crate::digest::{Digest, Hasher};
use crate::files::paths::path::{self, TreePath};
use crate::trace::analysis::history::Dependency;

/// The variables that hold a path and whose values are not in the key, such as `TMPDIR`, each with
/// its resolved value. Sorted by name.
#[derive(Default)]
pub struct Anchors(pub Vec<(String, Vec<u8>)>);

impl Anchors {
    /// Returns the path that `stored` stands for: absolute, or relative to the root. Returns `None`
    /// if its variable holds no path.
    pub fn locate_path(&self, stored: StoredPath) -> Option<Vec<u8>> {
        let Some(variable) = stored.variable else { return Some(stored.path.0) };
        let (_, directory) = self.0.iter().find(|(name, _)| *name == variable)?;
        Some(path::normalize(&path::join(directory, &stored.path.0)))
    }

    pub fn compute_digest(&self) -> Digest {
        let mut hasher = Hasher::default();
        self.0.iter().for_each(|(name, value)| _ = hasher.add_field(name).add_field(value));
        hasher.finish()
    }
}

/// Converts the absolute paths of one trace. All its paths are resolved.
pub struct PathRelocator<'a> {
    pub root: &'a [u8],
    pub anchors: &'a Anchors,
    /// The paths that the base key finds by itself: those in variables, such as `CARGO_HOME`, and
    /// cargo's configuration files.
    pub keyed_paths: &'a [Vec<u8>],
    pub home: Option<&'a [u8]>,
    /// The directories outside the root that contain an existing input. Beside a scratch checkout they
    /// are symlinks, so their own type is not compared there.
    pub implied_directories: HashSet<&'a [u8]>,
}

impl<'a> PathRelocator<'a> {
    /// Marks the ancestors of `path` as implied. An output implies nothing, because it also matches
    /// while it is missing.
    pub fn add_existing_input(&mut self, path: &'a [u8], dependency: Dependency) {
        if !dependency.is_output() && !path::is_within(path, self.root) {
            self.implied_directories.extend(path::ancestors(path));
        }
    }

    /// Appends to `stored` each form of `path`.
    pub fn relocate_path(&self, path: &[u8], dependency: Dependency, stored: &mut Vec<StoredPath>) {
        let mut add_path = |variable: Option<&String>, path: &[u8]| {
            let path = TreePath::from(if path.is_empty() { b"." } else { path });
            stored.push(StoredPath { variable: variable.cloned(), path, dependency });
        };
        let base = match path::is_within(path, self.root) {
            true => Some(self.root),
            false => self.find_keyed_path(path),
        };
        for (name, directory) in &self.anchors.0 {
            if path::is_within(path, directory) && directory.len() >= base.map_or(0, <[u8]>::len) {
                add_path(Some(name), path::strip_directory(path, directory).unwrap_or_default());
            }
        }
        if base == Some(self.root) {
            return add_path(None, path::strip_directory(path, self.root).unwrap_or_default());
        }
        add_path(None, path);
        let is_implied = dependency == Dependency::Kind && self.implied_directories.contains(path);
        if base.is_none() && !is_implied && self.is_near_root(path) {
            add_path(None, &path::make_relative(path, self.root));
        }
    }

    /// Returns `path` or its innermost ancestor that stays where it is when the checkout moves: one of
    /// `keyed_paths`, or a hidden entry of the home directory.
    fn find_keyed_path<'p>(&self, path: &'p [u8]) -> Option<&'p [u8]> {
        let is_keyed = |directory: &&[u8]| {
            let is_hidden_in_home = Some(path::get_parent(directory)) == self.home
                && path::file_name(directory).starts_with(b".");
            (is_hidden_in_home || self.keyed_paths.iter().any(|keyed| keyed == directory))
                && !path::is_within(self.root, directory)
        };
        path::ancestors(path).chain([path]).rfind(is_keyed)
    }

    /// Returns true if `path` shares an ancestor other than `/` with the root, or may be its sibling.
    fn is_near_root(&self, path: &[u8]) -> bool {
        path::ancestors(self.root).next().is_none_or(|outermost| path::is_within(path, outermost))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_anchors(temp_directory: &str) -> Anchors {
        Anchors(vec![
            ("CARGO_TARGET_DIR".into(), b"/home/u/work/repo/target".to_vec()),
            ("TMPDIR".into(), temp_directory.into()),
        ])
    }

    fn relocate_path(root: &str, path: &str) -> Vec<StoredPath> {
        let relocator = PathRelocator {
            root: root.as_bytes(),
            anchors: &build_anchors("/tmp"),
            keyed_paths: &[b"/home/u".to_vec(), b"/home/u/sdk".to_vec(), b"/tmp/t/bin".to_vec()],
            home: Some(b"/home/u"),
            implied_directories: HashSet::new(),
        };
        let mut stored = Vec::new();
        relocator.relocate_path(path.as_bytes(), Dependency::Content, &mut stored);
        stored
    }

    #[test]
    fn a_path_is_stored_in_each_form_that_it_may_have_been_derived_from() {
        const ROOT: &str = "/home/u/work/repo";
        for (root, path, expected) in [
            (ROOT, ROOT, "."),
            (ROOT, "/home/u/work/repo/src/a", "src/a"),
            (ROOT, "/home/u/work/repo/target/x", "$CARGO_TARGET_DIR/x target/x"),
            (ROOT, "/home/u/work/repo2/a", "/home/u/work/repo2/a ../repo2/a"),
            (ROOT, "/home/u/.cargo/bin/cargo", "/home/u/.cargo/bin/cargo"),
            (ROOT, "/home/u/sdk/cc", "/home/u/sdk/cc"),
            (ROOT, "/usr/lib/libc.so", "/usr/lib/libc.so"),
            (ROOT, "/tmp/data", "$TMPDIR/data /tmp/data"),
            ("/repo", "/sibling/a", "/sibling/a ../sibling/a"),
            ("/tmp/t/repo", "/tmp/t/repo/a", "a"),
            ("/tmp/t/repo", "/tmp/t/bin/lint", "/tmp/t/bin/lint"),
            ("/home/u/.cache/tree", "/home/u/.cache/a", "/home/u/.cache/a ../a"),
        ] {
            let format_path = |stored: &StoredPath| match &stored.variable {
                Some(variable) => format!("${variable}/{}", stored.path),
                None => stored.path.to_string(),
            };
            let forms: Vec<_> = relocate_path(root, path).iter().map(format_path).collect();
            assert_eq!(forms.join(" "), expected);
        }
    }

    #[test]
    fn a_directory_keeps_its_relative_form_unless_it_contains_an_existing_input() {
        for (input, dependency, expected_count) in [
            ("/work/out/data", Dependency::Content, 1),
            ("/work/out/log", Dependency::FileOutput, 2),
            ("/work/out/reports", Dependency::DirectoryOutput, 2),
        ] {
            let mut relocator = PathRelocator {
                root: b"/work/repo",
                anchors: &Anchors::default(),
                keyed_paths: &[],
                home: None,
                implied_directories: HashSet::new(),
            };
            relocator.add_existing_input(input.as_bytes(), dependency);
            let mut stored = Vec::new();
            relocator.relocate_path(b"/work/out", Dependency::Kind, &mut stored);
            assert_eq!(stored.len(), expected_count, "{input}");
        }
    }

    #[test]
    fn an_anchored_path_follows_its_variable() {
        let anchored = relocate_path("/work/repo", "/tmp/data").remove(0);
        assert_eq!(build_anchors("/other").locate_path(anchored.clone()).unwrap(), b"/other/data");
        assert_eq!(Anchors::default().locate_path(anchored), None);
        assert_ne!(build_anchors("/a").compute_digest(), build_anchors("/b").compute_digest());
    }
}
