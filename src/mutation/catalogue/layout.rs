//! The packages of a cargo workspace: which one contains a file, and where its crate roots are.

use camino::Utf8PathBuf;

#[derive(Debug, Default)]
pub struct WorkspaceLayout {
    /// The project root, to which the paths in specs and packages are relative.
    pub root: Utf8PathBuf,
    /// Cargo's workspace root, to which the paths in rustc's diagnostics are relative.
    pub workspace_root: Utf8PathBuf,
    pub packages: Vec<Package>,
}

/// A workspace member. Paths are relative to `WorkspaceLayout::root`.
#[derive(Debug, Default)]
pub struct Package {
    pub name: String,
    /// The directory of the manifest: empty, or ending in `/`.
    pub directory: String,
    /// The target names, excluding the build script.
    pub targets: Vec<String>,
    /// The root source file of each target.
    pub crate_roots: Vec<String>,
    pub build_script: Option<String>,
    pub is_proc_macro: bool,
}

impl WorkspaceLayout {
    /// Converts a path from a rustc diagnostic to a path relative to `root`.
    pub fn relativize_path(&self, diagnostic_path: &str) -> String {
        let path = self.workspace_root.join(diagnostic_path);
        path.strip_prefix(&self.root).unwrap_or(&path).to_string()
    }

    /// Returns the innermost package whose directory contains `path`.
    pub fn find_owner(&self, path: &str) -> Option<&Package> {
        self.packages
            .iter()
            .filter(|package| path.starts_with(&package.directory))
            .max_by_key(|package| package.directory.len())
    }

    /// Returns the target names of a package, or none if `package_name` is unknown.
    pub fn get_targets(&self, package_name: &str) -> &[String] {
        self.packages
            .iter()
            .find(|package| package.name == package_name)
            .map_or(&[], |package| &package.targets)
    }
}
