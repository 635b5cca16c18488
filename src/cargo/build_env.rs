//! Distinguishes the environment variables that affect compilation from those that only tests read.
//!
//! Two gates that differ in a build variable overwrite each other's binaries, so they must not
//! overlap. Treating every variable as a build variable would serialize most gates. Cargo rebuilds
//! only for its own settings and for the variables that an earlier build recorded, so every other
//! variable is assumed not to affect the build. A first build has no records yet, so the
//! assumption is verified after the build, before the gate releases its build lock.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs;
use std::sync::Mutex;

use camino::{Utf8Path, Utf8PathBuf};

use super::layout;
use super::syntax::dep_info;
use crate::env::Env;
use crate::sync::lock;

/// Matches the variables that configure cargo, rustc, rustdoc and rustup.
const TOOLCHAIN_VARIABLES_GLOB: &str = "{CARGO_*,RUSTC*,RUSTDOC*,RUSTUP_*,RUSTFLAGS}";

/// Tracks, for one run, which variables are known or assumed not to affect each build directory.
#[derive(Default)]
pub(super) struct BuildEnvTracker(Mutex<TrackerState>);

#[derive(Default)]
struct TrackerState {
    /// The environment of the first invocation. Any fixed environment would do: it is only the
    /// base against which differences are expressed.
    reference_env: Option<Env>,
    usage_by_build_dir: HashMap<Utf8PathBuf, BuildEnvUsage>,
}

#[derive(Default)]
struct BuildEnvUsage {
    /// The variables that earlier builds recorded. `None` until they are needed.
    recorded: Option<BTreeSet<String>>,
    /// The variables in which gates of this run differ while being allowed to overlap.
    assumed_unused: BTreeSet<String>,
}

impl BuildEnvTracker {
    /// Returns the names and values of the variables in which a build in `build_dir` with `env`
    /// may differ from another build.
    ///
    /// `runtime_variables` get their values only after the gate starts, so they count as differing.
    pub fn collect_build_variables(
        &self,
        build_dir: &Utf8Path,
        env: &Env,
        runtime_variables: &[String],
    ) -> Vec<(String, Option<OsString>)> {
        let state = &mut *lock(&self.0);
        let reference_env = state.reference_env.get_or_insert_with(|| env.clone());
        let all_names = reference_env.iter().chain(env.iter()).map(|(name, _)| name);
        let differing_names: BTreeSet<_> = all_names
            .filter(|name| reference_env.get(name) != env.get(name))
            .filter_map(|name| name.to_str())
            .chain(runtime_variables.iter().map(String::as_str))
            .collect();

        let usage = state.usage_by_build_dir.entry(build_dir.to_owned()).or_default();
        let mut variables = Vec::new();
        for name in differing_names.into_iter().filter(|name| !name.starts_with("CARGO_TERM_")) {
            let read_recorded = || read_recorded_variables(build_dir);
            if fast_glob::glob_match(TOOLCHAIN_VARIABLES_GLOB, name)
                || usage.recorded.get_or_insert_with(read_recorded).contains(name)
            {
                variables.push((name.to_owned(), env.get(name).map(ToOwned::to_owned)));
            } else {
                usage.assumed_unused.insert(name.to_owned());
            }
        }
        variables
    }

    /// Rereads the records in `build_dir` after a build. Returns false if they name a variable that
    /// was assumed not to affect the build.
    pub fn verify_assumptions(&self, build_dir: &Utf8Path) -> bool {
        let mut state = lock(&self.0);
        let usage = state.usage_by_build_dir.entry(build_dir.to_owned()).or_default();
        usage.recorded =
            (!usage.assumed_unused.is_empty()).then(|| read_recorded_variables(build_dir));
        usage.recorded.iter().all(|recorded| recorded.is_disjoint(&usage.assumed_unused))
    }
}

/// Returns the variables that any crate in `build_dir` read with `env!`, or that any build script
/// named in `rerun-if-env-changed`.
fn read_recorded_variables(build_dir: &Utf8Path) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    let profile_dirs = layout::find_profile_dirs(build_dir);
    for path in profile_dirs.iter().flat_map(|dir| layout::list_dependency_records(dir)) {
        let bytes = fs::read(path).unwrap_or_default();
        names.extend(
            dep_info::parse_variable_names(&String::from_utf8_lossy(&bytes)).map(str::to_owned),
        );
    }
    names
}
