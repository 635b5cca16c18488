//! Finds and reads cargo's configuration files.

use camino::{Utf8Path, Utf8PathBuf};

use super::paths::resolve_path;
use super::syntax::config::ConfigLayer;
use crate::env::Env;

/// Parsed configuration, in order of decreasing precedence.
#[derive(Default)]
pub(super) struct ConfigFiles {
    pub paths: Vec<Utf8PathBuf>,
    /// One layer for each file in `paths`, and one for each `--config KEY=VALUE`.
    pub layers: Vec<ConfigLayer>,
}

impl ConfigFiles {
    /// Reads the configuration files of `dir`, of its ancestors, and of `cargo_home`.
    pub fn discover(dir: &Utf8Path, cargo_home: Option<&Utf8Path>) -> Self {
        let mut files = Self::default();
        let ancestor_dirs = dir.ancestors().map(|ancestor| ancestor.join(".cargo"));
        for config_dir in ancestor_dirs.chain(cargo_home.map(Utf8Path::to_owned)) {
            // If both files exist, cargo reads the one without an extension.
            if let Some(path) = ["config", "config.toml"]
                .iter()
                .map(|name| config_dir.join(name))
                .find(|path| path.is_file())
            {
                files.add_file(path);
            }
        }
        files
    }

    /// Parses the `values` of `--config`. Each is a path relative to `dir`, or `KEY=VALUE`.
    pub fn from_arguments(values: &[&str], dir: &Utf8Path) -> Self {
        let mut files = Self::default();
        for value in values.iter().rev() {
            match resolve_path(dir, value) {
                path if path.is_file() => files.add_file(path),
                _ => files.layers.push(ConfigLayer::parse(value, dir)),
            }
        }
        files
    }

    /// Appends the file at `path` and, recursively, the files that it includes.
    fn add_file(&mut self, path: Utf8PathBuf) {
        if self.paths.contains(&path) {
            return;
        }
        let config_dir = path.parent().unwrap_or(&path);
        let text = std::fs::read_to_string(&path).unwrap_or_default();
        let layer = ConfigLayer::parse(&text, config_dir.parent().unwrap_or(config_dir));
        let includes: Vec<_> =
            layer.list_includes().into_iter().map(|name| resolve_path(config_dir, name)).collect();
        self.layers.push(layer);
        self.paths.push(path);
        for include in includes.into_iter().filter(|include| include.is_file()) {
            self.add_file(include);
        }
    }
}

/// Returns `CARGO_HOME` resolved against `dir`, or else `.cargo` in the home directory.
pub(super) fn find_cargo_home(dir: &Utf8Path, env: &Env) -> Option<Utf8PathBuf> {
    match env.get_str("CARGO_HOME").filter(|home| !home.is_empty()) {
        Some(home) => Some(resolve_path(dir, home)),
        None => env
            .get_str("HOME")
            .map(Utf8PathBuf::from)
            .or_else(|| std::env::home_dir()?.try_into().ok())
            .map(|home| home.join(".cargo")),
    }
}
