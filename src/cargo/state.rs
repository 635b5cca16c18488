//! The state that all cargo invocations of one run share.

use std::sync::Arc;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};

use super::build_env::BuildEnvTracker;
use super::cli::MetadataQuery;
use super::config::{ConfigFiles, find_cargo_home};
use super::manifest;
use super::memo::Memo;
use super::metadata::Metadata;
use super::query::QueryKey;
use super::rustc::RustcQuery;
use crate::env::Env;

/// Memoizes cargo's configuration and the results of cargo and rustc queries for one run. Clones
/// share their state, also across threads.
#[derive(Default, Clone)]
pub struct Cargo(Arc<SharedState>);

#[derive(Default)]
struct SharedState {
    /// Keyed by working directory and cargo home.
    config_files: Memo<(Utf8PathBuf, Option<Utf8PathBuf>), Arc<ConfigFiles>>,
    /// Keyed by package directory.
    workspace_roots: Memo<Utf8PathBuf, Utf8PathBuf>,
    metadata: Memo<QueryKey<MetadataQuery>, Arc<Metadata>>,
    /// The `String` in the key is the compiler's program name.
    rustc_outputs: Memo<QueryKey<(String, RustcQuery)>, Arc<str>>,
    build_env: BuildEnvTracker,
}

impl Cargo {
    /// Discards the memoized query results. Call it after a gate that may have changed the
    /// workspace.
    pub fn invalidate_queries(&self) {
        self.0.metadata.clear();
        self.0.rustc_outputs.clear();
    }

    /// Returns the configuration files that cargo reads when it runs in `dir` with `env`.
    pub(super) fn load_config_files(&self, dir: &Utf8Path, env: &Env) -> Arc<ConfigFiles> {
        let cargo_home = find_cargo_home(dir, env);
        self.0.config_files.get_or_insert_with((dir.to_owned(), cargo_home.clone()), || {
            Arc::new(ConfigFiles::discover(dir, cargo_home.as_deref()))
        })
    }

    pub(super) fn find_workspace_root(&self, package_dir: &Utf8Path) -> Utf8PathBuf {
        let find_root = || manifest::find_workspace_root(package_dir);
        self.0.workspace_roots.get_or_insert_with(package_dir.to_owned(), find_root)
    }

    pub(super) fn query_metadata(
        &self,
        query: &MetadataQuery,
        dir: &Utf8Path,
        env: &Env,
    ) -> Result<Arc<Metadata>> {
        let key = QueryKey::new(query.clone(), dir, env);
        self.0.metadata.get_or_try_insert_with(key, || query.run(dir, env).map(Arc::new))
    }

    pub(super) fn query_rustc(
        &self,
        program: &str,
        query: &RustcQuery,
        dir: &Utf8Path,
        env: &Env,
    ) -> Result<Arc<str>> {
        let key = QueryKey::new((program.to_owned(), query.clone()), dir, env);
        let run_query = || query.run(program, dir, env).map(Arc::from);
        self.0.rustc_outputs.get_or_try_insert_with(key, run_query)
    }

    pub(super) fn get_build_env_tracker(&self) -> &BuildEnvTracker {
        &self.0.build_env
    }
}
