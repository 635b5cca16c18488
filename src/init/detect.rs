//! Detects the packages and tools that a repository uses, without running any check.

use std::collections::HashSet;
use std::fs;

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};

use super::templates::{CargoWorkspace, Member, NodePackage, PackageManager, toml_editor};
use crate::cargo::{CargoInvocation, Package};
use crate::files::Files;

/// Substrings that identify a test attribute.
const TEST_ATTRIBUTES: [&str; 5] = ["#[test]", "::test]", "::test(", "#[rstest", "#[test_case"];
const CI_FILES: [&str; 5] =
    [".github/workflows", ".gitlab-ci.yml", ".circleci", ".woodpecker", "azure-pipelines.yml"];

/// The files that git does not ignore, outside `node_modules`, relative to `root`.
pub struct ProjectFiles<'a> {
    pub root: &'a Utf8Path,
    paths: Vec<Utf8PathBuf>,
}

impl<'a> ProjectFiles<'a> {
    pub fn load(root: &'a Utf8Path) -> Result<Self> {
        let listed = Files::new(root.as_std_path(), None).list_paths()?;
        let paths = listed.into_iter().filter_map(|path| String::from_utf8(path).ok());
        let project_paths =
            paths.filter(|path| !path.contains("node_modules/")).map(Utf8PathBuf::from);
        Ok(ProjectFiles { root, paths: project_paths.collect() })
    }

    /// Returns the directories that contain a file called `name`.
    pub fn find_directories_with(&self, name: &str) -> impl Iterator<Item = &Utf8Path> {
        let matches = self.paths.iter().filter(move |path| path.file_name() == Some(name));
        matches.filter_map(|path| path.parent())
    }

    /// Returns the content of `path`, or an empty string if it is unreadable.
    pub fn read_text(&self, path: &Utf8Path) -> String {
        String::from_utf8_lossy(&fs::read(self.root.join(path)).unwrap_or_default()).into_owned()
    }

    /// Returns the parsed content of `path`, or an empty table if it is unreadable or invalid.
    pub fn read_toml(&self, path: &Utf8Path) -> toml::Table {
        toml_editor::parse_table(&self.read_text(path)).unwrap_or_default()
    }

    pub fn contains(&self, path: &str) -> bool {
        self.paths.iter().any(|listed| listed == path)
    }
}

/// Describes the workspace of `invocation`, from `cargo metadata` and from `files`.
pub fn detect_cargo_workspace(
    files: &ProjectFiles,
    invocation: &CargoInvocation,
) -> Result<CargoWorkspace> {
    let packages = &invocation.load_metadata()?.packages;
    let mut members = detect_members(files, packages);
    let package_count = members.len();
    members.retain(|member| member.name != "xtask" || member.has_tests || package_count == 1);
    let is_fuzz_crate = |directory: &&Utf8Path| {
        let manifest = files.read_toml(&directory.join("Cargo.toml"));
        let package = manifest.get("package");
        package.and_then(|package| package.get("metadata")?.get("cargo-fuzz")).is_some()
    };
    let fuzz_directories = files.find_directories_with("Cargo.toml").filter(is_fuzz_crate);
    Ok(CargoWorkspace {
        excludes_xtask: members.len() < package_count,
        members,
        is_locked: files.contains("Cargo.lock"),
        denies_warnings: !has_ci_without_clippy(files),
        has_nightly_benches: has_nightly_benches(files, packages),
        uses_nextest: files.contains(".config/nextest.toml"),
        uses_deny: ["deny.toml", ".deny.toml", ".cargo/deny.toml"]
            .iter()
            .any(|path| files.contains(path)),
        has_catalogue: files.contains("mutations.toml"),
        fuzz_directories: fuzz_directories.map(Utf8Path::to_string).collect(),
    })
}

/// Describes each of `packages`. `has_tests` is a heuristic, but a wrong value skips no test: the
/// generated gates also test the members for which it is false.
fn detect_members(files: &ProjectFiles, packages: &[Package]) -> Vec<Member> {
    let crate_directories: HashSet<&Utf8Path> = files.find_directories_with("Cargo.toml").collect();
    let (mut directories_with_tests, mut directories_with_proofs) =
        (HashSet::new(), HashSet::new());
    for file in files.paths.iter().filter(|path| path.extension() == Some("rs")) {
        let Some(directory) =
            file.ancestors().find(|directory| crate_directories.contains(directory))
        else {
            continue;
        };
        let is_bench = file.starts_with(directory.join("benches"));
        for line in
            files.read_text(file).lines().map(str::trim).filter(|line| line.starts_with("#["))
        {
            if !is_bench && TEST_ATTRIBUTES.iter().any(|attribute| line.contains(attribute)) {
                directories_with_tests.insert(files.root.join(directory));
            }
            if line.contains("kani::proof") {
                directories_with_proofs.insert(files.root.join(directory));
            }
        }
    }
    let describe_member = |package: &Package| Member {
        name: package.name.clone(),
        has_tests: directories_with_tests.contains(package.get_dir()),
        has_proofs: directories_with_proofs.contains(package.get_dir()),
        has_library: (package.targets.iter().flat_map(|target| &target.kinds))
            .any(|kind| matches!(kind.as_str(), "lib" | "rlib" | "proc-macro")),
    };
    packages.iter().map(describe_member).collect()
}

fn has_nightly_benches(files: &ProjectFiles, packages: &[Package]) -> bool {
    let targets = packages.iter().flat_map(|package| &package.targets);
    let mut benches = targets.filter(|target| target.kinds == ["bench"]);
    benches.any(|bench| files.read_text(&bench.source).contains("#![feature("))
}

/// Returns true if CI is configured but never runs clippy, in which case warnings are likely.
fn has_ci_without_clippy(files: &ProjectFiles) -> bool {
    let is_ci = |path: &&Utf8PathBuf| CI_FILES.iter().any(|ci_path| path.starts_with(ci_path));
    let mut ci_files = files.paths.iter().filter(is_ci).peekable();
    ci_files.peek().is_some() && !ci_files.any(|file| files.read_text(file).contains("clippy"))
}

/// Returns the package in the root or, if there is none, those in its immediate subdirectories.
pub fn detect_node_packages(files: &ProjectFiles) -> Result<Vec<NodePackage>> {
    let depth = usize::from(!files.contains("package.json"));
    let parse_package = |directory: &Utf8Path| {
        let mut lock_files = PackageManager::LOCK_FILES.into_iter();
        let lock_file = lock_files.find(|(name, _)| files.root.join(directory).join(name).exists());
        let file = directory.join("package.json");
        let manager = lock_file.map_or(PackageManager::Npm, |(_, manager)| manager);
        let json = files.read_text(&file);
        let package = NodePackage::parse(directory.as_str(), &json, manager)
            .with_context(|| format!("cannot read {file}"))?;
        let is_workspace = json.contains("\"workspaces\"")
            || files.contains(directory.join("pnpm-workspace.yaml").as_str());
        let members = files
            .find_directories_with("package.json")
            .filter(|member| is_workspace && *member != directory && member.starts_with(directory));
        Ok(package.with_members(members.map(Utf8Path::to_string).collect()))
    };
    let directories = files.find_directories_with("package.json");
    directories
        .filter(|directory| directory.components().count() == depth)
        .map(parse_package)
        .collect()
}
