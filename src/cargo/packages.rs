//! The local packages of one build: workspace members, path dependencies and patches.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use toml::Value;

use super::invocation::CargoInvocation;
use super::manifest::read_toml;
use super::paths::{make_relative, normalize_path};
use crate::config::FILE_NAME;
use crate::files::paths::globs::{Glob, GlobRule};

/// A set of packages whose sources are local files, closed under path dependencies.
pub struct Packages {
    /// The invocation whose workspace and configuration the set was collected from.
    pub invocation: CargoInvocation,
    /// The directory that the source paths in dep-info files are relative to.
    pub workspace_root: Utf8PathBuf,
    /// The name of each package in the set, by package directory.
    pub names_by_dir: BTreeMap<Utf8PathBuf, String>,
    /// The directories of the members outside the set. They may be nested in a package of the set.
    other_member_dirs: Vec<Utf8PathBuf>,
    /// The manifests and the lock file that affect the build.
    manifest_paths: Vec<Utf8PathBuf>,
}

impl Packages {
    /// Collects the workspace members of `invocation` whose names satisfy `is_selected`, all
    /// patched packages, and the transitive path dependencies of both.
    pub fn collect(
        invocation: &CargoInvocation,
        is_selected: &dyn Fn(&str) -> bool,
    ) -> Result<Packages> {
        let metadata = invocation.load_metadata()?;
        let workspace_root = invocation.find_workspace_root();
        let root_manifest = workspace_root.join("Cargo.toml");

        let selected = metadata.packages.iter().filter(|package| is_selected(&package.name));
        let mut pending: Vec<_> = selected.map(|package| package.get_dir().to_owned()).collect();
        pending.extend(read_patch_dirs(&root_manifest, &workspace_root));
        for config_path in invocation.list_config_files() {
            let base_dir = config_path.ancestors().nth(2).unwrap_or(&invocation.dir);
            pending.extend(read_patch_dirs(&config_path, base_dir));
        }

        let mut manifest_paths = vec![root_manifest, workspace_root.join("Cargo.lock")];
        manifest_paths.extend(metadata.packages.iter().map(|package| package.manifest.clone()));
        let mut names_by_dir = BTreeMap::new();
        while let Some(dir) = pending.pop() {
            if names_by_dir.contains_key(&dir) {
                continue;
            }
            let package_metadata = if metadata.find_package_in(&dir).is_some() {
                metadata.clone()
            } else {
                let external =
                    CargoInvocation::new_default_build(&invocation.cargo, &dir, &invocation.env);
                manifest_paths.push(dir.join("Cargo.toml"));
                manifest_paths.push(external.find_workspace_root().join("Cargo.toml"));
                external.load_metadata()?
            };
            let package = package_metadata
                .find_package_in(&dir)
                .with_context(|| format!("`cargo metadata` lists no package in {dir}"))?;
            pending.extend(package.path_dependencies.iter().cloned());
            names_by_dir.insert(dir, package.name.clone());
        }
        manifest_paths.sort_by_cached_key(|path| make_relative(path, &workspace_root));
        manifest_paths.dedup();

        let other_member_dirs = metadata
            .packages
            .iter()
            .map(|package| package.get_dir().to_owned())
            .filter(|dir| !names_by_dir.contains_key(dir))
            .collect();
        Ok(Packages {
            invocation: invocation.clone(),
            workspace_root,
            names_by_dir,
            other_member_dirs,
            manifest_paths,
        })
    }

    /// Returns rules, relative to `root`, that match the manifests, the lock file, and the files of
    /// every package except those that match `exclusions`.
    pub fn build_glob_rules(&self, root: &Utf8Path, exclusions: &[Glob]) -> Vec<GlobRule> {
        let package_rules = self.names_by_dir.keys().map(|dir| {
            let mut rule = self.build_package_rule(dir, root);
            rule.exclusions.extend_from_slice(exclusions);
            rule
        });
        let manifest_rules = self
            .manifest_paths
            .iter()
            .map(|path| Glob::from_literal_path(&make_relative(path, root)).into());
        package_rules.chain(manifest_rules).collect()
    }

    /// Returns a rule, relative to `root`, that matches every file except the Rust sources of the
    /// members outside this set, and those that match `exclusions`.
    pub fn build_data_file_rule(&self, root: &Utf8Path, exclusions: &[Glob]) -> GlobRule {
        let other_sources = self
            .other_member_dirs
            .iter()
            .map(|dir| Glob::from_suffix(&make_relative(dir, root), ".rs"));
        let exclusions = other_sources
            .chain(self.build_shared_exclusions(root))
            .chain(exclusions.iter().cloned());
        GlobRule { glob: Glob::from_subtree(b""), exclusions: exclusions.collect() }
    }

    /// Returns a rule, relative to `root`, that matches the files of the package in `package_dir`.
    pub fn build_package_rule(&self, package_dir: &Utf8Path, root: &Utf8Path) -> GlobRule {
        let match_subtree = |dir: &Utf8Path| Glob::from_subtree(&make_relative(dir, root));
        let nested_dirs = self.other_member_dirs.iter().filter(|dir| dir.starts_with(package_dir));
        let mut exclusions: Vec<_> = nested_dirs.map(|dir| match_subtree(dir)).collect();
        exclusions.extend(self.build_shared_exclusions(root));
        GlobRule { glob: match_subtree(package_dir), exclusions }
    }

    /// Returns the paths that no package depends on: the workspace's `target`, whether or not git
    /// ignores it, and `gates.ron`, of which the key has the gate's own definition.
    fn build_shared_exclusions(&self, root: &Utf8Path) -> [Glob; 2] {
        [self.build_target_glob(root), Glob::from_literal_path(FILE_NAME.as_bytes())]
    }

    /// Returns a pattern, relative to `root`, for the files in the workspace's `target`.
    pub fn build_target_glob(&self, root: &Utf8Path) -> Glob {
        Glob::from_subtree(&make_relative(&self.workspace_root.join("target"), root))
    }
}

/// Returns the directories that `[patch]`, `[replace]` and `paths` name in the manifest or
/// configuration file at `path`. Relative ones are resolved against `base_dir`.
fn read_patch_dirs(path: &Utf8Path, base_dir: &Utf8Path) -> Vec<Utf8PathBuf> {
    let table = read_toml(path);
    let registries =
        table.get("patch").and_then(Value::as_table).into_iter().flat_map(toml::Table::values);
    let patch_paths = registries
        .chain(table.get("replace"))
        .filter_map(Value::as_table)
        .flat_map(toml::Table::values)
        .filter_map(|dependency| dependency.get("path"));
    let override_paths = table.get("paths").and_then(Value::as_array).into_iter().flatten();
    patch_paths
        .chain(override_paths)
        .filter_map(Value::as_str)
        .map(|dir| normalize_path(&base_dir.join(dir)))
        .collect()
}
