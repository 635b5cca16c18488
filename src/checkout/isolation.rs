//! Controls what gates in a scratch checkout can reach: the same sibling directories and tool
//! configuration as in the user's working tree, but neither that tree's files nor its build
//! directory.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use camino::Utf8Path;

use crate::cargo::read_toml;
use crate::env::Env;
use crate::files::paths::path;
use crate::files::{join_path, list_directory, remove_path};

/// The hidden configuration files and directories that tools search for in the ancestors of a
/// project.
const INHERITED_CONFIG_NAMES: [&str; 6] =
    [".cargo", ".clippy.toml", ".editorconfig", ".npmrc", ".rustfmt.toml", ".tool-versions"];

/// Cargo's `[build]` keys that name a build directory, each with its environment variables in order
/// of precedence.
const BUILD_DIRECTORY_SETTINGS: [(&str, &[&str]); 2] = [
    ("target-dir", &["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"]),
    ("build-dir", &["CARGO_BUILD_BUILD_DIR"]),
];

/// Fills each ancestor of `checkout_top` with symlinks to the entries of the corresponding ancestor
/// of `source_top`, and removes any other entry. This resolves `../sibling` paths and cargo
/// configuration above the repository.
pub fn link_ancestor_entries(source_top: &Path, checkout_top: &Path) -> Result<()> {
    let ancestor_pairs: Vec<_> = source_top.ancestors().zip(checkout_top.ancestors()).collect();
    for (source_child, checkout_child) in ancestor_pairs.into_iter().rev() {
        let (Some(source_parent), Some(checkout_parent)) =
            (source_child.parent(), checkout_child.parent())
        else {
            continue;
        };
        std::fs::create_dir_all(checkout_parent)
            .with_context(|| format!("cannot create {}", checkout_parent.display()))?;
        // The visible entries of `/` are useful only as siblings of a repository that is directly
        // in `/`.
        let links_visible_entries = source_parent.parent().is_some() || source_child == source_top;
        let needs_symlink = |name: &Vec<u8>| {
            if name.starts_with(b".") {
                // Tools already find the configuration in a real ancestor, and cargo would apply it
                // twice.
                INHERITED_CONFIG_NAMES.iter().any(|config_name| config_name.as_bytes() == name)
                    && !checkout_top.starts_with(source_parent)
            } else {
                let entry = join_path(source_parent, name);
                links_visible_entries && entry != source_child && !checkout_top.starts_with(entry)
            }
        };
        let list_names = |directory| {
            list_directory(directory).unwrap_or_default().into_iter().map(|(name, _)| name)
        };
        let mut missing_names: HashSet<_> =
            list_names(source_parent).filter(needs_symlink).collect();
        for name in list_names(checkout_parent) {
            let entry = join_path(checkout_parent, &name);
            let is_expected = if entry == checkout_child {
                !entry.is_symlink()
            } else {
                entry.is_symlink() && missing_names.remove(&name)
            };
            if !is_expected {
                remove_path(&entry)?;
            }
        }
        for name in missing_names {
            std::os::unix::fs::symlink(
                join_path(source_parent, &name),
                join_path(checkout_parent, &name),
            )?;
        }
    }
    Ok(())
}

/// Sets cargo's target and build directories to `root/target` if `env` or cargo's configuration
/// puts them outside `checkout_top`. Two checkouts that share a build directory would run each
/// other's binaries.
///
/// The variables are not set unconditionally, because they also relocate the builds of nested
/// workspaces.
pub fn confine_build_directories(checkout_top: &Path, root: &Utf8Path, env: &mut Env) {
    let configs = read_cargo_configs(root, env);
    let is_external = |base_directory: &Path, value: &[u8]| {
        let resolved =
            path::normalize(join_path(base_directory, value).as_os_str().as_encoded_bytes());
        value.starts_with(b"{cargo-cache-home}")
            || !path::is_within(&resolved, checkout_top.as_os_str().as_encoded_bytes())
    };
    for (key, variables) in BUILD_DIRECTORY_SETTINGS {
        let variable_value = variables.iter().find_map(|name| env.get(name));
        let is_external_by_variable =
            variable_value.map(|value| is_external(root.as_std_path(), value.as_encoded_bytes()));
        let is_external_by_config = configs.iter().find_map(|(config, base_directory)| {
            match config.get("build").and_then(|build| build.get(key)) {
                Some(value) => Some(is_external(base_directory, value.as_str()?.as_bytes())),
                // Included files are not read, so assume that they set the key.
                None => config.contains_key("include").then_some(true),
            }
        });
        if is_external_by_variable.or(is_external_by_config) == Some(true) {
            variables.iter().for_each(|name| env.remove(name));
            env.set(variables[0], root.join("target"));
        }
    }
}

/// Returns the cargo configuration files that apply to `root`, in order of precedence, each with
/// the directory to which its paths are relative.
fn read_cargo_configs(root: &Utf8Path, env: &Env) -> Vec<(toml::Table, PathBuf)> {
    let cargo_home = env
        .get("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(Path::new(env.get("HOME")?).join(".cargo")));
    let directories =
        root.as_std_path().ancestors().map(|ancestor| ancestor.join(".cargo")).chain(cargo_home);
    directories
        .flat_map(|directory| ["config", "config.toml"].map(|name| directory.join(name)))
        .filter_map(|file| {
            Some((read_toml(Utf8Path::from_path(&file)?), file.parent()?.parent()?.to_owned()))
        })
        .collect()
}

/// Rewrites each path in `env` that is under `source_top` to the same path under `checkout_top`, if
/// that exists.
///
/// Otherwise a project-specific `PATH` or `FIXTURES` would make gates use files of the working
/// tree. `TMPDIR`, `*HOME` and `GATEWORK_*` are left unchanged.
pub fn redirect_variables(source_top: &Path, checkout_top: &Path, env: &mut Env) {
    let is_exempt =
        |name: &str| name.ends_with("HOME") || name == "TMPDIR" || name.starts_with("GATEWORK_");
    let redirect_path = |path: &Path| {
        let relative_path =
            path.strip_prefix(source_top).ok().filter(|_| !path.starts_with(checkout_top))?;
        Some(checkout_top.join(relative_path).components().collect::<PathBuf>())
            .filter(|path| path.exists())
    };
    for (name, value) in
        env.clone().iter().filter(|(name, _)| !name.to_str().is_some_and(is_exempt))
    {
        if std::env::split_paths(value).any(|path| redirect_path(&path).is_some())
            && let Ok(value) = std::env::join_paths(
                std::env::split_paths(value).map(|path| redirect_path(&path).unwrap_or(path)),
            )
        {
            env.set(name, value);
        }
    }
}
