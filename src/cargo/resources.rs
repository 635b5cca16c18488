//! Derives the scheduler resources of cargo commands, so that gates overlap exactly where that is
//! safe.

use std::os::unix::ffi::OsStrExt;

use super::detect::JobInvocations;
use super::invocation::CargoInvocation;
use super::metadata::{Metadata, Package};
use super::syntax::command::CargoTool;
use crate::digest::{Digest, Hasher};
use crate::model::resource::Resource;
use crate::process::find_program;

impl JobInvocations {
    /// Returns the resources of all invocations, without duplicates. May run `cargo metadata`.
    pub fn collect_resources(&self) -> Vec<Resource> {
        let mut resources = Vec::new();
        for invocation in self.as_slice() {
            for resource in invocation.collect_resources(&self.job_name, &self.runtime_variables) {
                if !resources.contains(&resource) {
                    resources.push(resource);
                }
            }
        }
        resources
    }
}

impl CargoInvocation {
    /// `runtime_variables` names the variables whose values are known only after the job starts.
    fn collect_resources(&self, job_name: &str, runtime_variables: &[String]) -> Vec<Resource> {
        let (command, target_dir) = (&self.command, self.find_target_dir());
        match command.get_counted_tool() {
            Some(CargoTool::Mutants) if command.has_option("--in-place") => {
                return vec![Resource::Machine];
            }
            // cargo-mutants starts by renaming the output directory of its previous run.
            Some(CargoTool::Mutants) => {
                let output_dir = self.get_mutants_output_dir();
                return vec![Resource::Lock(format!("cargo-mutants in {output_dir}"))];
            }
            // Kani verifies the artifacts of its build, which a concurrent run would overwrite.
            Some(CargoTool::Kani) => {
                return vec![Resource::Lock(format!("cargo-kani in {target_dir}"))];
            }
            _ if !command.takes_build_lock() => return Vec::new(),
            _ => {}
        }
        // A cross-compilation also locks the host's profile directory.
        let profile = command.get_profile_directory();
        let mut resources = vec![Resource::BuildDir(self.find_build_dir().join(profile))];
        if !command.links_code() {
            return resources;
        }

        // `None` means every package: if cargo cannot list them, any may be selected.
        let metadata = self.load_metadata().ok();
        let selected = metadata.as_deref().and_then(|metadata| self.select_packages(metadata));
        let collect_names = |is_included: fn(&Package) -> bool| {
            let packages = selected.as_ref()?.iter().filter(|package| is_included(package));
            Some(packages.map(|package| package.name.clone()).collect::<Vec<_>>())
        };
        let all_packages = collect_names(|_| true);
        let program_packages =
            collect_names(|package| package.iter_program_names().next().is_some());
        let writes_programs = command.writes_binaries()
            && program_packages.as_ref().is_none_or(|names| !names.is_empty());
        let variables_digest = self.hash_build_variables(job_name, runtime_variables);

        let mut artifact_dirs: Vec<_> =
            self.list_target_triples().iter().map(|triple| target_dir.join(triple)).collect();
        if artifact_dirs.is_empty() {
            artifact_dirs.push(target_dir);
        }
        for profile_dir in artifact_dirs.iter().map(|dir| dir.join(profile)) {
            // Features and toolchains change the file name of a test binary, but variables do not.
            resources.push(Resource::Binaries {
                dir: profile_dir.join("deps"),
                packages: all_packages.clone(),
                build_config: variables_digest.to_string(),
            });
            if writes_programs {
                let digest = self.hash_program_settings(all_packages.as_deref(), variables_digest);
                resources.push(Resource::Binaries {
                    dir: profile_dir,
                    packages: program_packages.clone(),
                    build_config: digest.to_string(),
                });
            }
        }
        resources
    }

    /// Hashes the variables in which this build may differ from another. If the value of one is not
    /// known yet, the digest is unique to `job_name`.
    fn hash_build_variables(&self, job_name: &str, runtime_variables: &[String]) -> Digest {
        let tracker = self.cargo.get_build_env_tracker();
        let variables =
            tracker.collect_build_variables(&self.find_build_dir(), &self.env, runtime_variables);
        let has_unknown_value = variables.iter().any(|(name, _)| runtime_variables.contains(name));
        let mut hasher = Hasher::default();
        hasher.add_field(hash_sequence(has_unknown_value.then_some(job_name)).as_bytes());
        for (name, value) in &variables {
            let value = value.as_ref().map(|value| value.as_bytes());
            hasher.add_field(name).add_field(hash_sequence(value).as_bytes());
        }
        hasher.finish()
    }

    /// Hashes everything that determines the content of the programs that this command builds.
    ///
    /// `packages` are the selected packages, or `None` if they are unknown. They count because cargo
    /// unifies the dependency features of packages that are built together.
    fn hash_program_settings(
        &self,
        packages: Option<&[String]>,
        variables_digest: Digest,
    ) -> Digest {
        let hash_program_path = |name: &str| {
            let path = find_program(name, &self.dir, &self.env);
            hash_sequence(path.as_ref().map(|path| path.as_os_str().as_bytes()))
        };
        let digests = [
            hash_sequence(self.command.compute_build_config()),
            hash_sequence(packages.map(|names| *hash_sequence(names).as_bytes())),
            variables_digest,
            hash_program_path("cargo"),
            hash_program_path("rustc"),
            hash_sequence(self.list_config_files().iter().map(|path| path.as_str())),
        ];
        hash_sequence(digests.iter().map(Digest::as_bytes))
    }

    /// Returns the members that the command builds, or `None` if that is unknown, as for a
    /// `--package` value that is not the plain name of a member.
    fn select_packages<'a>(&self, metadata: &'a Metadata) -> Option<Vec<&'a Package>> {
        let (command, members) = (&self.command, metadata.packages.iter());
        let names: Vec<&str> = command.get_option_values("-p --package").collect();
        if command.has_option("--workspace --all") {
            let excluded: Vec<&str> = command.get_option_values("--exclude").collect();
            Some(members.filter(|package| !excluded.contains(&package.name.as_str())).collect())
        } else if names.is_empty() {
            let defaults: Vec<_> = members.filter(|package| package.is_default).collect();
            (!defaults.is_empty()).then_some(defaults)
        } else {
            let are_members =
                names.iter().all(|name| members.clone().any(|package| package.name == *name));
            are_members
                .then(|| members.filter(|package| names.contains(&package.name.as_str())).collect())
        }
    }
}

/// Hashes a list of byte strings. An `Option` counts as a list of at most one.
fn hash_sequence(items: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Digest {
    let mut hasher = Hasher::default();
    for item in items {
        hasher.add_field(item);
    }
    hasher.finish()
}
