//! One cargo command with its working directory and environment, which together determine its
//! configuration, workspace and build directory.

use std::sync::Arc;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};

use super::cli::MetadataQuery;
use super::config::ConfigFiles;
use super::manifest::read_toml;
use super::metadata::Metadata;
use super::paths::resolve_path;
use super::rustc::RustcQuery;
use super::state::Cargo;
use super::syntax::command::CargoCommand;
use super::syntax::config::CargoConfig;
use crate::env::Env;

/// A cargo command that a gate runs, or a default one that gatework uses for its own queries.
#[derive(Clone)]
pub struct CargoInvocation {
    /// The parsed command line, with aliases expanded.
    pub command: CargoCommand,
    /// Cargo's working directory, after applying `-C`.
    pub dir: Utf8PathBuf,
    pub env: Env,
    pub(super) cargo: Cargo,
    config_files: Arc<ConfigFiles>,
    /// The values of `--config`.
    config_overrides: Arc<ConfigFiles>,
}

impl CargoInvocation {
    /// Creates a plain `cargo build` in `dir`, for queries that belong to no gate's command.
    pub fn new_default_build(cargo: &Cargo, dir: &Utf8Path, env: &Env) -> Self {
        CargoInvocation::parse(cargo, &["cargo".to_owned(), "build".to_owned()], dir, env)
            .expect("`build` is a built-in subcommand")
    }

    /// Returns `None` if `argv` is not a recognized cargo command.
    pub(super) fn parse(cargo: &Cargo, argv: &[String], dir: &Utf8Path, env: &Env) -> Option<Self> {
        let find_alias = |name: &str| {
            let files = &cargo.load_config_files(dir, env).layers;
            CargoConfig { overrides: &[], env, working_directory: dir, files }.get_alias(name)
        };
        let command = CargoCommand::parse(argv, &find_alias)?;
        let dir = resolve_path(dir, command.get_directory_option().unwrap_or("."));
        let config_overrides =
            Arc::new(ConfigFiles::from_arguments(&command.get_config_overrides(), &dir));
        Some(CargoInvocation {
            command,
            config_files: cargo.load_config_files(&dir, env),
            config_overrides,
            dir,
            env: env.clone(),
            cargo: cargo.clone(),
        })
    }

    /// Returns the effective configuration: `--config`, the environment and the files.
    pub(super) fn get_config(&self) -> CargoConfig<'_> {
        CargoConfig {
            overrides: &self.config_overrides.layers,
            env: &self.env,
            working_directory: &self.dir,
            files: &self.config_files.layers,
        }
    }

    /// Returns every configuration file that applies, in order of decreasing precedence.
    pub fn list_config_files(&self) -> Vec<Utf8PathBuf> {
        [&self.config_overrides.paths[..], &self.config_files.paths].concat()
    }

    /// Returns the directory of the manifest that the command operates on.
    pub fn find_manifest_dir(&self) -> Utf8PathBuf {
        let command = &self.command;
        if let Some(manifest_path) = command.get_option_value("--manifest-path") {
            let parent = Utf8Path::new(manifest_path).parent().unwrap_or("".into());
            return resolve_path(&self.dir, parent);
        }
        let mutants_dir =
            command.get_option_value("-d --dir").filter(|_| command.subcommand() == "mutants");
        let start_dir = resolve_path(&self.dir, mutants_dir.unwrap_or("."));
        let mut package_dirs = start_dir.ancestors().filter(|dir| dir.join("Cargo.toml").is_file());
        if command.subcommand() != "fuzz" {
            return package_dirs.next().unwrap_or(&start_dir).to_owned();
        }
        match command.get_option_value("--fuzz-dir") {
            Some(fuzz_dir) => resolve_path(&self.dir, fuzz_dir),
            None => package_dirs.find(|dir| !is_fuzz_crate(dir)).unwrap_or(&start_dir).join("fuzz"),
        }
    }

    pub fn find_workspace_root(&self) -> Utf8PathBuf {
        self.cargo.find_workspace_root(&self.find_manifest_dir())
    }

    /// Returns the directory of final artifacts: `--target-dir`, the configured directory, or
    /// `target` in the workspace root.
    pub fn find_target_dir(&self) -> Utf8PathBuf {
        let option = self.command.get_option_value("--target-dir").map(Utf8PathBuf::from);
        match option.or_else(|| self.get_config().get_target_dir()) {
            Some(path) => resolve_path(&self.dir, path),
            None => self.find_workspace_root().join("target"),
        }
    }

    /// Returns the directory of intermediate artifacts, which contains `PROFILE/build`. Runs
    /// `cargo metadata` only if `build.build-dir` is set.
    pub fn find_build_dir(&self) -> Utf8PathBuf {
        if self.get_config().has_build_dir()
            && let Ok(metadata) = self.load_metadata()
        {
            return metadata.build_dir.clone();
        }
        self.find_target_dir()
    }

    /// Returns the values of `--target`, or else of `build.target`. An empty list means the host.
    pub fn list_target_triples(&self) -> Vec<String> {
        let triples: Vec<String> =
            self.command.get_option_values("--target").map(str::to_owned).collect();
        if triples.is_empty() { self.get_config().get_build_targets() } else { triples }
    }

    /// Returns the memoized result of `cargo metadata --no-deps` for the command's workspace.
    pub fn load_metadata(&self) -> Result<Arc<Metadata>> {
        let query = MetadataQuery::new(&self.command, self.find_manifest_dir().join("Cargo.toml"));
        self.cargo.query_metadata(&query, &self.dir, &self.env)
    }

    /// Returns the output of `rustc -vV` for the compiler that cargo will use.
    pub fn query_compiler_version(&self) -> Result<Arc<str>> {
        self.query_rustc(&RustcQuery::Version)
    }

    /// Returns the directory in which cargo-mutants creates `mutants.out`.
    pub fn get_mutants_output_dir(&self) -> Utf8PathBuf {
        let (command, workspace_root) = (&self.command, self.find_workspace_root());
        let read_configured_dir = || {
            let config_path = command
                .get_option_value("--config")
                .map_or(workspace_root.join(".cargo/mutants.toml"), |path| self.dir.join(path));
            let output_dir = read_toml(&config_path).get("output")?.as_str()?.to_owned();
            (!command.has_option("--no-config")).then_some(output_dir)
        };
        command
            .get_option_value("-o --output")
            .or(self.env.get_str("CARGO_MUTANTS_OUTPUT"))
            .map(str::to_owned)
            .or_else(read_configured_dir)
            .map_or_else(|| workspace_root.clone(), |path| resolve_path(&self.dir, path))
    }

    /// Returns whether cargo's configuration sets a runner for any target.
    pub fn has_any_runner(&self) -> bool {
        self.get_config().has_any_runner()
    }

    pub fn get_rustdoc_program(&self) -> String {
        self.get_config().get_tool_program("rustdoc")
    }

    /// Runs `query` with the compiler and toolchain that cargo will use.
    pub(super) fn query_rustc(&self, query: &RustcQuery) -> Result<Arc<str>> {
        let mut env = self.env.clone();
        if let Some(toolchain) = self.command.toolchain() {
            env.set("RUSTUP_TOOLCHAIN", toolchain);
        }
        let program = self.get_config().get_tool_program("rustc");
        self.cargo.query_rustc(&program, query, &self.dir, &env)
    }
}

/// Returns whether the manifest in `package_dir` has `package.metadata.cargo-fuzz`.
fn is_fuzz_crate(package_dir: &Utf8Path) -> bool {
    let manifest = read_toml(&package_dir.join("Cargo.toml"));
    manifest.get("package").and_then(|package| package.get("metadata")?.get("cargo-fuzz")).is_some()
}
