//! The options of one run, and the components that its tasks share.

use std::num::NonZero;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, OnceLock};

use anyhow::Result;

use super::logs::LogDirectory;
use crate::cache::{Cache, CacheOptions};
use crate::cargo::{Cargo, StaleBuildGuard};
use crate::config::predicate::Platform;
use crate::env::Env;
use crate::files::Files;
use crate::files::state_dir::StateDir;
use crate::files::temp_dir::TempDirPool;
use crate::model::event::Event;
use crate::model::job;
use crate::model::report::GateRecord;
use crate::model::secrets::Secrets;
use crate::process::{self, CancellationToken};
use crate::scheduler::config::ExecutorConfig;
use crate::scheduler::executor;
use crate::scheduler::task::{TaskContext, TaskNode};
use crate::workspace::Workspace;

/// The settings of a run that do not select gates.
#[derive(Clone)]
pub struct RunOptions {
    /// `-j`: the number of gates that may run at once.
    pub jobs: usize,
    /// `-j` was given, so it applies on remote hosts too.
    pub has_explicit_jobs: bool,
    pub fail_fast: bool,
    pub no_cache: bool,
    /// The hook started the run, which stands for one in a fresh clone.
    pub is_push_check: bool,
    /// All output of gates is sent to the reporter as events.
    pub stream_output: bool,
    /// The report will be stored, so it must identify the commit and the tree.
    pub identify_tree: bool,
    /// `--on`: a name from `hosts`.
    pub default_host: Option<String>,
    /// `--remote`: ssh destinations.
    pub remotes: Vec<String>,
    /// Cancels the whole run, as an interrupt does.
    pub cancel: CancellationToken,
    /// Variables that every gate gets, and that no cache key includes.
    pub unkeyed_env: Env,
}

impl Default for RunOptions {
    fn default() -> Self {
        RunOptions {
            jobs: std::thread::available_parallelism().map_or(1, NonZero::get),
            has_explicit_jobs: false,
            fail_fast: false,
            no_cache: false,
            is_push_check: false,
            stream_output: false,
            identify_tree: false,
            default_host: None,
            remotes: Vec::new(),
            cancel: CancellationToken::default(),
            unkeyed_env: Env::default(),
        }
    }
}

/// Receives a notification when a gate starts or finishes on this machine.
pub trait GateObserver: Send + Sync {
    /// `cancel` stops the gate `name` alone.
    fn notify_started(&self, name: &str, cancel: &CancellationToken);
    fn notify_finished(&self, name: &str);
}

/// Assembles the components of one run. Each component gets its collaborators here, and none
/// refers back to this type.
pub struct RunContext {
    pub workspace: Workspace,
    pub options: RunOptions,
    pub platform: Platform,
    pub secrets: Secrets,
    pub cargo: Cargo,
    pub files: Arc<Files>,
    pub cache: Cache,
    pub logs: Arc<LogDirectory>,
    pub(super) stale_build_guard: StaleBuildGuard,
    pub(super) temp_dirs: TempDirPool,
    pub(super) observer: OnceLock<Arc<dyn GateObserver>>,
    executor: ExecutorConfig,
}

impl RunContext {
    pub fn new(workspace: Workspace, options: RunOptions) -> Result<Arc<Self>> {
        let secrets = collect_secrets(&workspace);
        RunContext::with_secrets(workspace, options, secrets)
    }

    /// Like `new`, but masks `secrets` instead of the values found in `workspace`.
    pub fn with_secrets(
        workspace: Workspace,
        options: RunOptions,
        secrets: Secrets,
    ) -> Result<Arc<Self>> {
        // Resolve the executable's path now, before a gate can rebuild it.
        let _ = process::get_current_exe();
        let (platform, cargo) = (get_host_platform(), Cargo::default());
        let index_dir = StateDir::in_root(&workspace.root).path().join("index");
        let files = Arc::new(Files::new(workspace.root.as_std_path(), Some(index_dir.into())));
        Ok(Arc::new(RunContext {
            cache: Cache::new(
                &workspace,
                platform.clone(),
                secrets.clone(),
                cargo.clone(),
                files.clone(),
                CacheOptions { no_cache: options.no_cache, is_push_check: options.is_push_check },
            ),
            logs: Arc::new(LogDirectory::new(workspace.clone(), secrets.clone())),
            stale_build_guard: StaleBuildGuard::new(&workspace.root, files.clone()),
            temp_dirs: TempDirPool::default(),
            observer: OnceLock::new(),
            executor: ExecutorConfig::new(
                workspace.clone(),
                secrets.clone(),
                options.jobs,
                options.fail_fast,
                options.cancel.clone(),
                &options.unkeyed_env,
            )?,
            workspace,
            options,
            platform,
            secrets,
            cargo,
            files,
        }))
    }

    /// Registers the run's observer. Only the first call has an effect.
    pub fn set_observer(&self, observer: Arc<dyn GateObserver>) {
        let _ = self.observer.set(observer);
    }

    /// Runs `nodes`, and those that `incoming` yields, and returns their records in order of finishing.
    pub fn run_tasks(
        &self,
        nodes: Vec<TaskNode>,
        incoming: Option<Receiver<TaskNode>>,
        on_event: &mut dyn FnMut(Event),
    ) -> Vec<GateRecord> {
        let records = executor::run_tasks(&self.executor, nodes, incoming, on_event);
        self.temp_dirs.clear();
        records
    }

    /// A task context for work outside `run_tasks`, such as a dry run.
    pub fn create_detached_context(&self) -> TaskContext {
        self.executor.create_detached_context()
    }
}

/// The operating system and architecture that this program was built for.
pub fn get_host_platform() -> Platform {
    Platform { os: std::env::consts::OS.to_owned(), arch: std::env::consts::ARCH.to_owned() }
}

/// Collects the values of the variables in `secrets`, whether inherited or set in `gates.ron`.
pub fn collect_secrets(workspace: &Workspace) -> Secrets {
    let config = workspace.config();
    let mut secrets = Secrets::default();
    if config.secrets.is_empty() {
        return secrets;
    }
    let mut shared_env = workspace.env.clone();
    secrets.add_from_env(&config.secrets, &shared_env);
    job::assign_resolvable_variables(&mut shared_env, &config.env);
    secrets.add_from_env(&config.secrets, &shared_env);
    let gate_envs = config.gates.iter().map(|(_, gate)| &gate.env);
    for entries in gate_envs.chain(config.services.iter().map(|(_, service)| &service.env)) {
        let mut env = shared_env.clone();
        job::assign_resolvable_variables(&mut env, entries);
        secrets.add_from_env(&config.secrets, &env);
    }
    secrets
}
