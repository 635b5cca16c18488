//! Resolves the paths in a gate's variables, which differ between shells for the same directories.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use super::key::Anchors;
use super::programs::hash_file_sizes;
use crate::digest::{Digest, Hasher};
use crate::env::Env;
use crate::files::paths::path;
use crate::files::{Files, join_path};
use crate::model::job::Job;
use crate::model::variables::is_keyed_by_presence;
use crate::sync::lock;
use crate::trace::resolve_steps;

/// The variables that set cargo's target directory, in order of precedence.
const TARGET_DIR_VARIABLES: [&str; 2] = ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"];

pub(super) struct Resolution {
    /// Absolute, without symlinks. It need not exist.
    pub path: Vec<u8>,
    /// The directories and symlinks on the way.
    pub steps: Vec<Vec<u8>>,
    is_directory: bool,
    /// The result of `hash_file_sizes`.
    programs_digest: OnceLock<Digest>,
}

/// Memoizes its results until a gate has run, since most gates have the same variables.
pub(super) struct PathResolver {
    files: Arc<Files>,
    /// The results, and the generation of `files` in which they are valid.
    memo: Mutex<(u64, HashMap<PathBuf, Arc<Resolution>>)>,
}

impl PathResolver {
    pub fn new(files: Arc<Files>) -> Self {
        PathResolver { files, memo: Mutex::default() }
    }

    /// `path` must be absolute.
    pub fn resolve_path(&self, path: &Path) -> Arc<Resolution> {
        let (generation, resolutions) = &mut *lock(&self.memo);
        if std::mem::replace(generation, self.files.get_generation()) != *generation {
            resolutions.clear();
        }
        if let Some(resolution) = resolutions.get(path) {
            return resolution.clone();
        }
        let (resolved, steps) = resolve_steps(path);
        let resolution = Resolution {
            path: resolved,
            steps,
            is_directory: path.is_dir(),
            programs_digest: OnceLock::new(),
        };
        resolutions.entry(path.to_owned()).or_insert(Arc::new(resolution)).clone()
    }

    /// Returns the entries of the `PATH` of `env` with symlinks resolved, without duplicates and
    /// missing directories. A relative entry stays as it is, since it depends on a working directory.
    pub fn normalize_search_path(&self, env: &Env) -> Option<Vec<Vec<u8>>> {
        let mut directories = Vec::new();
        for entry in std::env::split_paths(env.get("PATH")?) {
            let directory = match entry.is_absolute().then(|| self.resolve_path(&entry)) {
                Some(resolution) if resolution.is_directory => resolution.path.clone(),
                Some(_) => continue,
                None => path::join(b".", entry.as_os_str().as_bytes()),
            };
            if !directories.contains(&directory) {
                directories.push(directory);
            }
        }
        Some(directories)
    }

    /// Hashes the names and sizes of the programs on the `PATH` of `job`. That stands for those that an
    /// untraced gate starts indirectly. Times would differ between the machines of a CI.
    pub fn hash_installed_programs(&self, job: &Job) -> Digest {
        let mut hasher = Hasher::default();
        for entry in self.normalize_search_path(&job.env).unwrap_or_default() {
            let directory = join_path(job.dir.as_std_path(), &entry);
            let resolution = self.resolve_path(&directory);
            let digest = resolution.programs_digest.get_or_init(|| hash_file_sizes(&directory));
            hasher.add_field(digest.as_bytes());
        }
        hasher.finish()
    }

    pub fn collect_anchors(&self, job: &Job) -> Anchors {
        let target_dir = TARGET_DIR_VARIABLES.iter().find_map(|name| job.env.get(name));
        let target_dir = match target_dir {
            Some(value) => job.dir.as_std_path().join(value),
            None => join_path(self.files.root(), b"target"),
        };
        let session_paths = job.env.iter().filter_map(|(name, value)| {
            let is_anchor = value.as_bytes().starts_with(b"/")
                && is_keyed_by_presence(name, Some(&job.instance));
            Some((name.to_str().filter(|_| is_anchor)?, Path::new(value)))
        });
        let mut anchors: Vec<_> = session_paths
            .chain([(TARGET_DIR_VARIABLES[0], target_dir.as_path())])
            .map(|(name, value)| (name.to_owned(), self.resolve_path(value).path.clone()))
            .collect();
        anchors.sort_unstable();
        Anchors(anchors)
    }

    /// Returns the directories that the variables of `env` name, and the home directory. For a
    /// directory `bin` that is its parent, the prefix of an installation.
    pub fn list_keyed_directories(&self, env: &Env) -> (Vec<Vec<u8>>, Option<Vec<u8>>) {
        let resolve_absolute = |path: &Path| path.is_absolute().then(|| self.resolve_path(path));
        let entries = env.iter().flat_map(|(_, value)| std::env::split_paths(value));
        let mut directories = Vec::new();
        for resolution in entries.filter_map(|entry| resolve_absolute(&entry)) {
            if path::file_name(&resolution.path) == b"bin" {
                directories.push(path::get_parent(&resolution.path).to_vec());
            }
            directories.push(resolution.path.clone());
        }
        let home = env.get("HOME").and_then(|home| resolve_absolute(Path::new(home)));
        (directories, home.map(|home| home.path.clone()))
    }
}
