//! The configuration that all workers of one replay share.

use std::collections::BTreeMap;

use super::verdict_store::VerdictStore;
use crate::cargo::Cargo;
use crate::env::Env;
use crate::files::Manifest;
use crate::model::secrets::Secrets;
use crate::mutation::catalogue::spec::PrebuildStep;
use crate::mutation::grading::entry::ReportEntry;
use crate::workspace::Workspace;

/// The files that each scratch checkout starts with.
pub enum SourceTree {
    Commit(String),
    /// A snapshot of the working tree, for `--allow-dirty`.
    Snapshot(Manifest),
}

pub struct ReplayPlan {
    pub workspace: Workspace,
    pub cargo: Cargo,
    pub secrets: Secrets,
    pub tree: SourceTree,
    /// `carry` in `gates.ron`: the git-ignored paths that are copied into a scratch checkout.
    pub carried_paths: Vec<String>,
    /// The base environment of every command.
    pub env: Env,
    pub prebuild_steps: Vec<PrebuildStep>,
    /// `--broad`.
    pub is_broad: bool,
    /// False with `--build-each`.
    pub use_shared_build: bool,
    /// The limit for one test command, in bytes.
    pub test_memory_limit: u64,
    /// The limit for one build or prebuild step, in bytes.
    pub build_memory_limit: u64,
    /// By spec id, the catches that a killed run saved before it could confirm them.
    pub unconfirmed_catches: BTreeMap<String, ReportEntry>,
    pub verdict_store: VerdictStore,
}
