//! Finds and loads `gates.ron`, with the root, state directory and environment that go with it.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use camino::{Utf8Path, Utf8PathBuf};

use crate::config::graph::Graph;
use crate::config::{self, Config, FILE_NAME, MAX_FILE_BYTES};
use crate::env::{self, Env, HELD_LOCKS_VARIABLE, JOBSERVER_VARIABLE};
use crate::files::state_dir::{StateDir, find_user_cache_dir};
use crate::model::job::TMP_VARIABLE;
use crate::process;

/// A loaded `gates.ron` and its location.
#[derive(Clone)]
pub struct Workspace {
    /// The directory that contains `gates.ron`.
    pub root: Utf8PathBuf,
    /// Holds logs and locks. For a scratch checkout it is the one in the user's root.
    pub state_dir: Utf8PathBuf,
    /// Holds the cache's entries, unless `GATEWORK_CACHE_DIR` is set.
    pub cache_dir: Utf8PathBuf,
    pub graph: Arc<Graph>,
    /// The variables that gates inherit.
    pub env: Env,
}

impl Workspace {
    /// Loads the nearest `gates.ron` in the current directory or above it.
    pub fn find() -> Result<Self> {
        let current_dir = get_current_dir()?;
        let root = find_ancestor_with_file(&current_dir, FILE_NAME).with_context(|| {
            format!("no {FILE_NAME} in {current_dir} or above it; `gatework init` writes one")
        })?;
        Workspace::load(root)
    }

    /// Loads the `gates.ron` in `root`.
    pub fn load(root: &Utf8Path) -> Result<Self> {
        let path = root.join(FILE_NAME);
        let mut bytes = Vec::new();
        File::open(&path)
            .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
            .with_context(|| format!("cannot read {path}"))?;
        let workspace = Workspace::new(root, config::parse_config(&bytes)?);
        workspace.validate_env()?;
        Ok(workspace)
    }

    /// Fails if a pattern in `GATEWORK_IGNORE_ENV` is invalid.
    pub(crate) fn validate_env(&self) -> Result<()> {
        env::iter_ignore_patterns(&self.env)
            .try_for_each(env::validate_ignore_pattern)
            .map_err(|message| anyhow!("{}: {message}", env::IGNORE_VARIABLE))
    }

    /// A workspace with an empty configuration, for commands that need no `gates.ron`.
    pub fn without_gates(root: &Utf8Path) -> Self {
        Workspace::new(root, Graph::new(Config::default()))
    }

    fn new(root: &Utf8Path, graph: Graph) -> Self {
        // In a nested run, these variables describe the outer gate, so gates must not inherit them.
        let outer_variables =
            [TMP_VARIABLE, HELD_LOCKS_VARIABLE, process::JOB_MARKER_VARIABLE, JOBSERVER_VARIABLE];
        let env = std::env::vars_os()
            .filter(|(name, _)| !outer_variables.iter().any(|outer| name == outer));
        let (env, state_dir): (Env, _) = (env.collect(), StateDir::in_root(root).path().to_owned());
        Workspace {
            root: root.to_owned(),
            cache_dir: find_user_cache_dir(&env).unwrap_or_else(|| state_dir.clone()),
            state_dir,
            graph: Arc::new(graph),
            env,
        }
    }

    pub fn config(&self) -> &Config {
        self.graph.config()
    }

    /// Creates the subdirectory `name` of the state directory, and returns its path.
    pub fn create_state_subdir(&self, name: &str) -> Result<Utf8PathBuf> {
        StateDir::new(self.state_dir.clone()).create_subdir(name)
    }
}

/// Returns the current directory. Fails if its path is not UTF-8.
pub fn get_current_dir() -> Result<Utf8PathBuf> {
    let dir = std::env::current_dir().context("cannot get the current directory")?;
    Utf8PathBuf::try_from(dir).context("the path of the current directory must be UTF-8")
}

/// The nearest directory, from `start` upwards, that contains `file`.
pub fn find_ancestor_with_file<'a>(start: &'a Utf8Path, file: &str) -> Option<&'a Utf8Path> {
    start.ancestors().find(|dir| dir.join(file).symlink_metadata().is_ok())
}
