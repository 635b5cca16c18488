//! Collects the components of a key that describe the machine: the platform, the programs, the
//! compiler and cargo's configuration.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};

use super::context::KeyContext;
use super::key::{ComponentId, KeyComponents};
use super::patterns::parse_patterns;
use super::programs::find_named_programs;
use crate::cargo::{CargoInvocation, Packages};
use crate::config::predicate::Platform;
use crate::digest::{Digest, Hasher};
use crate::env::Env;
use crate::files::paths::entry::FileKind;
use crate::files::paths::globs::Globs;
use crate::files::paths::path;
use crate::files::{FileStat, SelectionSource};
use crate::git;
use crate::model::job::Job;
use crate::model::variables::NoiseFilter;

/// The files that rustup and cargo's subcommands search for in the working directory and its
/// ancestors.
const TOOL_CONFIG_FILES: [&str; 8] = [
    "rust-toolchain",
    "rust-toolchain.toml",
    "rustfmt.toml",
    ".rustfmt.toml",
    "clippy.toml",
    ".clippy.toml",
    ".config/nextest.toml",
    ".cargo/mutants.toml",
];

/// The files from which version managers such as asdf, mise and pyenv read the version to start.
const VERSION_FILES: [&str; 7] = [
    ".mise.toml",
    ".node-version",
    ".nvmrc",
    ".python-version",
    ".ruby-version",
    ".tool-versions",
    "mise.toml",
];

/// The tools that [`add_tool_components`] found.
pub(super) struct ToolUsage {
    /// Whether the gate may run cargo or another tool of the Rust toolchain.
    pub uses_cargo: bool,
    /// Each program and configuration file in the key, with its metadata when it was hashed.
    pub files: Vec<(PathBuf, FileStat)>,
}

/// Adds the platform, `PATH` and cargo's configuration files to `components`. If `job` is not traced,
/// also adds the programs that it is likely to run. `has_packages` is whether its inputs cover a
/// package.
pub(super) fn add_tool_components(
    context: &KeyContext,
    job: &Job,
    invocations: &[CargoInvocation],
    has_packages: bool,
    is_traced: bool,
    components: &mut KeyComponents,
) -> Result<ToolUsage> {
    let mut collector = ToolCollector::new(context, components);
    collector.add_platform();
    collector.add_search_path(&job.env);
    let mut invocations = invocations.to_vec();
    if invocations.is_empty() && (has_packages || !is_traced) {
        // The gate may run cargo in a way that was not detected.
        let default_build = CargoInvocation::new_default_build(&context.cargo, &job.dir, &job.env);
        let has_manifest = default_build.find_manifest_dir().join("Cargo.toml").is_file();
        invocations.extend((has_packages || has_manifest).then_some(default_build));
    }
    // A trace has these files too, but not those above the root of another checkout.
    collector.add_cargo_config_files(&invocations)?;
    if !is_traced {
        collector.add_compiler_versions(&invocations);
        collector.add_programs(job, &invocations)?;
    }
    Ok(ToolUsage { uses_cargo: !invocations.is_empty(), files: collector.files })
}

/// Removes the noise variables from `env`, and hashes everything except the tree that a check in
/// `dir` depends on: the remaining variables, the platform, the compiler, cargo's configuration, the
/// files of `carry`, and the path dependencies outside the repository.
pub(super) fn compute_environment_digest(
    context: &KeyContext,
    dir: &Utf8Path,
    env: &mut Env,
) -> Result<Digest> {
    let noise = NoiseFilter::new(context.workspace.config(), &context.workspace.env);
    env.retain(|name| !noise.matches(name));
    let mut components = KeyComponents::default();
    components.add_variables(env, None, &context.roots);
    let mut collector = ToolCollector::new(context, &mut components);
    collector.add_platform();
    collector.add_search_path(env);
    let invocation = CargoInvocation::new_default_build(&context.cargo, dir, env);
    collector.add_compiler_versions(std::slice::from_ref(&invocation));
    collector.add_cargo_config_files(std::slice::from_ref(&invocation))?;

    let root = &context.workspace.root;
    let carry: Vec<_> = context.workspace.config().carry.iter().map(ToString::to_string).collect();
    let mut external_globs = Globs::new(&carry);
    if invocation.find_manifest_dir().join("Cargo.toml").is_file()
        && let Ok(packages) = Packages::collect(&invocation, &|_| true)
    {
        let top_level = git::find_top_level(root.as_std_path()).unwrap_or(root.as_std_path());
        let external_dirs = packages.names_by_dir.keys().filter(|dir| !dir.starts_with(top_level));
        external_globs.0.extend(external_dirs.map(|dir| packages.build_package_rule(dir, root)));
    }
    let external_files = context.files.select(&external_globs, SelectionSource::Disk)?;
    components.insert(ComponentId::ExternalFiles, external_files.compute_digest()?.as_bytes());
    Ok(components.compute_key())
}

/// Adds tool components to a key, and records the files that they were computed from.
struct ToolCollector<'a> {
    context: &'a KeyContext,
    components: &'a mut KeyComponents,
    files: Vec<(PathBuf, FileStat)>,
}

impl<'a> ToolCollector<'a> {
    fn new(context: &'a KeyContext, components: &'a mut KeyComponents) -> Self {
        ToolCollector { context, components, files: Vec::new() }
    }

    fn add_platform(&mut self) {
        let Platform { os, arch } = &self.context.platform;
        // Root bypasses permission checks, so a test can have another verdict as root.
        let is_root = nix::unistd::geteuid().is_root();
        let mut hasher = Hasher::default();
        hasher.add_field(os).add_field(arch).add_field([u8::from(is_root)]);
        self.components.insert(ComponentId::Platform, hasher.finish().as_bytes());
        self.components.insert(ComponentId::GateworkVersion, env!("CARGO_PKG_VERSION"));
    }

    /// Replaces the component of `PATH` with one for the directories that it leads to.
    fn add_search_path(&mut self, env: &Env) {
        if let Some(directories) = self.context.path_resolver.normalize_search_path(env) {
            let value = self.context.roots.replace_roots(&directories.join(&b':'));
            self.components.insert(ComponentId::Variable("PATH".to_owned()), value);
        }
    }

    /// Adds the programs that `job` names, except its outputs, and what stands for those that they
    /// start: the programs on `PATH`, and the files that select a version behind a shim.
    fn add_programs(&mut self, job: &Job, invocations: &[CargoInvocation]) -> Result<()> {
        let KeyContext { workspace, secrets, path_resolver, .. } = self.context;
        let root = &workspace.root;
        let output_globs = parse_patterns(&job.outputs, root);
        for (word, file) in find_named_programs(job, invocations) {
            let relative_path =
                path::make_relative(file.as_os_str().as_bytes(), root.as_str().as_bytes());
            if output_globs.covers_path(&relative_path) {
                continue;
            }
            // The directory of an external program comes from `PATH`, whose value must not be stored.
            let is_in_root = !path::is_outside(&relative_path);
            let name = if is_in_root { &relative_path } else { path::file_name(word.as_bytes()) };
            let name = secrets.mask_text(&String::from_utf8_lossy(name));
            self.add_program_file(&self.make_unique_name(&name, ComponentId::Program), &file);
        }
        let installed_programs = path_resolver.hash_installed_programs(job);
        self.components.insert(ComponentId::InstalledPrograms, installed_programs.as_bytes());
        let home = job.env.get_str("HOME").map(Utf8Path::new);
        self.add_config_files(iter_existing_files(job.dir.ancestors().chain(home), &VERSION_FILES))
    }

    /// Adds the content of the program `file`. If it is executable but not readable, as `sudo` may
    /// be, adds its size and mtime instead.
    fn add_program_file(&mut self, name: &str, file: &Path) {
        let value = self.hash_file(file).unwrap_or_else(|_| {
            let FileStat { size, mtime, .. } = FileStat::from_path_following_links(file);
            [size.to_le_bytes(), mtime.to_le_bytes()].concat()
        });
        self.components.insert(ComponentId::Program(name.to_owned()), value);
    }

    fn add_compiler_versions(&mut self, invocations: &[CargoInvocation]) {
        // A missing compiler is not an error here: a gate that needs it fails when it runs.
        let versions: BTreeSet<_> = invocations
            .iter()
            .map(|invocation| invocation.query_compiler_version().unwrap_or_default())
            .collect();
        self.components.insert(ComponentId::RustcVersion, Vec::from_iter(versions).join("\n"));
    }

    fn add_cargo_config_files(&mut self, invocations: &[CargoInvocation]) -> Result<()> {
        self.add_config_files(invocations.iter().flat_map(|invocation| {
            let tool_files = iter_existing_files(invocation.dir.ancestors(), &TOOL_CONFIG_FILES);
            invocation.list_config_files().into_iter().chain(tool_files)
        }))
    }

    /// The key covers the order of `paths` but not their directories, which differ in a scratch
    /// checkout.
    fn add_config_files(&mut self, paths: impl Iterator<Item = Utf8PathBuf>) -> Result<()> {
        for path in deduplicate_files(paths) {
            let value = self.hash_file(path.as_std_path())?;
            let name = path.file_name().unwrap_or_default();
            let id = ComponentId::ConfigFile(self.make_unique_name(name, ComponentId::ConfigFile));
            self.components.insert_with_path(id, &value, Some(path.into_string()));
        }
        Ok(())
    }

    /// Returns the first of `name`, `name #2`, `name #3`… for which `build_id` yields an unused id.
    fn make_unique_name(&self, name: &str, build_id: impl Fn(String) -> ComponentId) -> String {
        std::iter::once(name.to_owned())
            .chain((2..).map(|number| format!("{name} #{number}")))
            .find(|candidate| !self.components.contains(&build_id(candidate.clone())))
            .unwrap_or_default()
    }

    /// Returns the content digest of `file`, followed by its executable bit. Records the file's
    /// metadata in `self.files`, even if it cannot be read.
    fn hash_file(&mut self, file: &Path) -> Result<Vec<u8>> {
        let stat = FileStat::from_path_following_links(file);
        self.files.push((file.to_owned(), stat));
        let path = file.strip_prefix(&self.context.workspace.root).unwrap_or(file);
        let path = path.as_os_str().as_bytes();
        let digest =
            self.context.files.hash_file(path.strip_prefix(b"./").unwrap_or(path), stat)?;
        Ok([digest.as_slice(), &[u8::from(stat.kind == FileKind::Executable)]].concat())
    }
}

/// Iterates over the files `names` that exist in `directories`.
fn iter_existing_files<'a>(
    directories: impl Iterator<Item = &'a Utf8Path>,
    names: &[&str],
) -> impl Iterator<Item = Utf8PathBuf> {
    directories
        .flat_map(|directory| names.iter().map(|name| directory.join(name)))
        .filter(|path| path.is_file())
}

/// Keeps the first of `paths` for each canonical path, and drops those that do not exist.
fn deduplicate_files<P: AsRef<Path>>(paths: impl IntoIterator<Item = P>) -> Vec<P> {
    let mut seen = HashSet::new();
    let is_new = |path: &P| path.as_ref().canonicalize().is_ok_and(|path| seen.insert(path));
    paths.into_iter().filter(is_new).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::files::Files;
    use crate::workspace::Workspace;

    #[test]
    fn another_system_or_architecture_gives_another_key() {
        let compute_key = |os: &str, arch: &str| {
            let context = KeyContext::new(
                &Workspace::without_gates("/".into()),
                Platform { os: os.into(), arch: arch.into() },
                Default::default(),
                Default::default(),
                Arc::new(Files::new(Path::new("/"), None)),
            );
            let mut components = KeyComponents::default();
            ToolCollector::new(&context, &mut components).add_platform();
            components.compute_key()
        };
        assert_eq!(compute_key("linux", "x86_64"), compute_key("linux", "x86_64"));
        assert_ne!(compute_key("linux", "x86_64"), compute_key("macos", "x86_64"));
        assert_ne!(compute_key("linux", "x86_64"), compute_key("linux", "aarch64"));
    }
}
