//! Git connects to the remote before it runs the hook, and the remote may close an idle connection
//! during long checks. This module records such a push, so that its retry can skip the checks.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use super::project::Project;
use crate::digest::{Digest, Hasher};
use crate::files::checksummed;
use crate::gate::context::{RunContext, RunOptions};
use crate::workspace::Workspace;

/// The git configuration key for the minimum duration of checks that are recorded, in seconds.
const THRESHOLD_CONFIG_KEY: &str = "gatework.longPushSeconds";
const DEFAULT_THRESHOLD_SECONDS: u64 = 20;
const MAX_RECORD_AGE: Duration = Duration::from_secs(60 * 60);

/// The file that records a pass of one push. It holds the digest of the environment at that time.
pub struct RetryRecord<'a> {
    project: &'a Project,
    path: PathBuf,
}

impl<'a> RetryRecord<'a> {
    /// The record is keyed on the remote (`hook_args`) and on the old and new id of every ref
    /// (`hook_input`). A completed push changes the old ids, so a later push does not match it.
    pub fn new(project: &'a Project, hook_args: &[String], hook_input: &[u8]) -> Self {
        let key = Hasher::default().add_field(hook_args.join("\0")).add_field(hook_input).finish();
        let state_dir = Workspace::without_gates(&project.root).state_dir;
        RetryRecord { project, path: state_dir.join("pushes").join(key.to_hex().as_str()).into() }
    }

    /// True if this push passed within [`MAX_RECORD_AGE`], in the same environment.
    pub fn is_valid(&self) -> bool {
        let modified_at = self.path.metadata().and_then(|metadata| metadata.modified());
        modified_at.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < MAX_RECORD_AGE))
            && self.compute_environment_digest().is_ok_and(|current| {
                checksummed::read(&self.path).is_some_and(|stored| stored == current.as_slice())
            })
    }

    /// Records that this push passed, if `elapsed` reaches the threshold. Returns true if it did.
    pub fn store_if_slow(&self, elapsed: Duration) -> Result<bool> {
        let threshold_seconds =
            (self.project.repository.get_integer_config(THRESHOLD_CONFIG_KEY)?)
                .map_or(Ok(DEFAULT_THRESHOLD_SECONDS), u64::try_from)
                .with_context(|| format!("{THRESHOLD_CONFIG_KEY} is negative"))?;
        let is_slow = elapsed.as_secs() >= threshold_seconds;
        if is_slow {
            checksummed::write(&self.path, self.compute_environment_digest()?.as_slice().to_vec())?;
        }
        Ok(is_slow)
    }

    fn compute_environment_digest(&self) -> Result<Digest> {
        let root = &self.project.root;
        let workspace = Workspace::load(root).unwrap_or_else(|_| Workspace::without_gates(root));
        let mut env = workspace.env.clone();
        let run = RunContext::new(workspace, RunOptions::default())?;
        run.cache.compute_environment_digest(root, &mut env)
    }
}
