//! The members of a workspace, parsed from the output of `cargo metadata --no-deps`.

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use serde_json::Value;

#[derive(Debug)]
pub struct Metadata {
    /// The directory of intermediate artifacts: `build.build-dir`, or else the target directory.
    pub build_dir: Utf8PathBuf,
    /// The workspace members, sorted by name.
    pub packages: Vec<Package>,
}

#[derive(Debug)]
pub struct Package {
    pub name: String,
    /// The absolute path of its `Cargo.toml`.
    pub manifest: Utf8PathBuf,
    /// Whether cargo selects it when a command names no package.
    pub is_default: bool,
    /// The directories of its path dependencies, including dev- and build-dependencies.
    pub path_dependencies: Vec<Utf8PathBuf>,
    pub targets: Vec<PackageTarget>,
}

/// A library, binary, test, example, benchmark or build script of a package.
#[derive(Debug)]
pub struct PackageTarget {
    pub name: String,
    /// Such as `lib`, `cdylib`, `bin`, `test` or `custom-build`.
    pub kinds: Vec<String>,
    /// The absolute path of its crate root.
    pub source: Utf8PathBuf,
}

impl Metadata {
    pub(super) fn parse(json: &str) -> Result<Self> {
        let document: Value =
            serde_json::from_str(json).context("cannot read the output of `cargo metadata`")?;
        let parse_target = |target: &Value| PackageTarget {
            name: get_string(&target["name"]),
            kinds: get_array(&target["kind"]).iter().map(get_string).collect(),
            source: get_string(&target["src_path"]).into(),
        };
        let parse_package = |package: &Value| Package {
            name: get_string(&package["name"]),
            manifest: get_string(&package["manifest_path"]).into(),
            is_default: get_array(&document["workspace_default_members"]).contains(&package["id"]),
            path_dependencies: get_array(&package["dependencies"])
                .iter()
                .filter_map(|dependency| Some(dependency["path"].as_str()?.into()))
                .collect(),
            targets: get_array(&package["targets"]).iter().map(parse_target).collect(),
        };
        let mut packages: Vec<_> =
            get_array(&document["packages"]).iter().map(parse_package).collect();
        packages.sort_by(|a, b| a.name.cmp(&b.name));
        let build_dir = document.get("build_directory").unwrap_or(&document["target_directory"]);
        Ok(Metadata { build_dir: get_string(build_dir).into(), packages })
    }

    /// Returns the member whose manifest is directly in `dir`.
    pub(super) fn find_package_in(&self, dir: &Utf8Path) -> Option<&Package> {
        self.packages.iter().find(|package| package.get_dir() == dir)
    }
}

impl Package {
    pub fn get_dir(&self) -> &Utf8Path {
        self.manifest.parent().unwrap_or(&self.manifest)
    }

    /// Iterates over the targets whose artifacts have no hash in their file names. A build with
    /// other settings overwrites those artifacts.
    pub fn iter_program_names(&self) -> impl Iterator<Item = &str> {
        let is_program = |kind: &String| {
            matches!(kind.as_str(), "bin" | "example" | "cdylib" | "dylib" | "staticlib")
        };
        let targets = self.targets.iter().filter(move |target| target.kinds.iter().any(is_program));
        targets.map(|target| target.name.as_str())
    }
}

/// Returns an empty string if `value` is not a string.
fn get_string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// Returns an empty slice if `value` is not an array.
fn get_array(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
