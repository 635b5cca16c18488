//! The run-wide state from which cache keys are computed.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use super::key::CheckoutRoots;
use super::path_resolver::PathResolver;
use super::store::Store;
use super::traced::PathEvaluator;
use crate::cargo::Cargo;
use crate::config::graph::GateIndex;
use crate::config::predicate::Platform;
use crate::files::Files;
use crate::files::state_dir::StateDir;
use crate::model::secrets::Secrets;
use crate::workspace::Workspace;

/// Everything outside a job that is needed to compute its key.
pub(super) struct KeyContext {
    pub workspace: Workspace,
    pub platform: Platform,
    /// Masks the names of key components, which are stored in plain text.
    pub secrets: Secrets,
    pub cargo: Cargo,
    pub files: Arc<Files>,
    pub store: Arc<Store>,
    /// The paths that keys replace with a placeholder, so that checkouts share entries.
    pub roots: CheckoutRoots,
    pub path_resolver: PathResolver,
    pub evaluator: Arc<PathEvaluator>,
    /// The gates that some gate `needs`.
    needed_gates: OnceLock<HashSet<GateIndex>>,
}

impl KeyContext {
    pub fn new(
        workspace: &Workspace,
        platform: Platform,
        secrets: Secrets,
        cargo: Cargo,
        files: Arc<Files>,
    ) -> Self {
        let store = Arc::new(Store::new(workspace));
        let memo_path = StateDir::in_root(&workspace.root).path().join("index/traced");
        KeyContext {
            workspace: workspace.clone(),
            platform,
            secrets,
            cargo,
            roots: store.get_checkout_roots(),
            path_resolver: PathResolver::new(files.clone()),
            evaluator: Arc::new(PathEvaluator::new(files.clone(), store.clone(), memo_path.into())),
            files,
            store,
            needed_gates: OnceLock::new(),
        }
    }

    /// Returns true if some gate `needs` the gate at `index`, directly or through a suite.
    pub fn is_needed(&self, index: GateIndex) -> bool {
        let needed_gates = self.needed_gates.get_or_init(|| {
            let graph = &self.workspace.graph;
            let names = graph.config().gates.iter().flat_map(|(_, gate)| &gate.needs);
            let names: HashSet<_> = names.map(|name| name.as_str()).collect();
            names
                .into_iter()
                .flat_map(|name| graph.resolve_name(name).unwrap_or_default())
                .collect()
        });
        needed_gates.contains(&index)
    }
}
