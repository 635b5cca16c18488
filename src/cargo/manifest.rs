//! Reads `Cargo.toml` and other TOML files without running cargo.

use camino::{Utf8Path, Utf8PathBuf};

use super::paths::resolve_path;

/// Parses the TOML file at `path`. An unreadable or invalid file yields an empty table, because
/// the tool that owns the file reports the error when the gate runs.
pub fn read_toml(path: &Utf8Path) -> toml::Table {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    text.trim_start_matches('\u{feff}').parse().unwrap_or_default()
}

/// Returns the root of the workspace that contains the package in `package_dir`, or
/// `package_dir` itself for a standalone package.
pub(super) fn find_workspace_root(package_dir: &Utf8Path) -> Utf8PathBuf {
    for ancestor in package_dir.ancestors() {
        let manifest = read_toml(&ancestor.join("Cargo.toml"));
        if let Some(root) =
            manifest.get("package").and_then(|package| package.get("workspace")?.as_str())
        {
            return resolve_path(ancestor, root);
        }
        let Some(workspace) = manifest.get("workspace") else { continue };
        let is_listed_in = |key: &str| {
            let paths = workspace.get(key).and_then(toml::Value::as_array).into_iter().flatten();
            paths
                .filter_map(toml::Value::as_str)
                .any(|path| package_dir.starts_with(resolve_path(ancestor, path)))
        };
        if ancestor == package_dir || is_listed_in("members") || !is_listed_in("exclude") {
            return ancestor.to_owned();
        }
    }
    package_dir.to_owned()
}
