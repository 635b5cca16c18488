//! The settings and shared resources of an executor.

use std::ffi::OsStr;
use std::sync::Arc;

use anyhow::Result;

use super::jobserver::Jobserver;
use super::task::TaskContext;
use crate::env::{Env, JOBSERVER_VARIABLE};
use crate::model::secrets::Secrets;
use crate::process::CancellationToken;
use crate::workspace::Workspace;

/// Everything that an executor needs apart from its tasks. Clones share one jobserver.
#[derive(Clone)]
pub struct ExecutorConfig {
    /// Its state directory holds the lock files and the durations of earlier runs.
    pub(super) workspace: Workspace,
    pub(super) secrets: Secrets,
    /// The number of slots (`-j`).
    pub(super) jobs: usize,
    pub(super) fail_fast: bool,
    pub(super) cancel: CancellationToken,
    pub(super) jobserver: Arc<Jobserver>,
    /// The variables that every process of a task gets.
    pub(super) run_env: Env,
}

impl ExecutorConfig {
    /// Creates a jobserver for `jobs` slots. Every process of a task gets `extra_env`.
    pub fn new(
        workspace: Workspace,
        secrets: Secrets,
        jobs: usize,
        fail_fast: bool,
        cancel: CancellationToken,
        extra_env: &Env,
    ) -> Result<Self> {
        let jobserver = Arc::new(Jobserver::new(jobs)?);
        let jobserver_variable = (OsStr::new(JOBSERVER_VARIABLE), jobserver.flags());
        let run_env = extra_env.iter().chain([jobserver_variable]).collect();
        Ok(ExecutorConfig { workspace, secrets, jobs, fail_fast, cancel, jobserver, run_env })
    }

    /// Creates a context for preparing tasks without an executor. Its progress messages are
    /// discarded.
    pub fn create_detached_context(&self) -> TaskContext {
        TaskContext {
            cancel: self.cancel.child_token(),
            run_env: self.run_env.clone(),
            held_locks: String::new(),
            progress: Arc::new(drop),
        }
    }
}
