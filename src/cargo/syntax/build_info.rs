//! What a cargo command builds: its use of the build lock, its profile and its build configuration.

use super::command::{CargoCommand, CargoTool};
use super::rewrite::{FEATURE_OPTIONS, NEXTEST_PREBUILT_OPTIONS};
use crate::text::argv::is_one_of;

impl CargoCommand {
    /// Returns true if the command locks the workspace's build directory.
    pub fn takes_build_lock(&self) -> bool {
        match self.subcommand.as_str() {
            _ if self.is_xtask || self.has_option("-h --help") => false,
            "nextest" => {
                !self.has_option(NEXTEST_PREBUILT_OPTIONS)
                    && self.has_first_operand_in("run r list archive")
            }
            "fuzz" => self.has_first_operand_in("run build check tmin cmin fmt"),
            "build" | "check" | "clippy" | "doc" | "rustdoc" | "rustc" | "run" | "test"
            | "bench" | "fix" | "clean" | "zigbuild" | "udeps" => true,
            // These use separate build directories.
            "kani" | "mutants" | "miri" | "llvm-cov" | "deny" => false,
            // A wrapper, as in `cargo hack check`.
            _ => {
                self.get_external_program().is_some()
                    && self.has_first_operand_in("build check clippy test nextest run bench")
            }
        }
    }

    /// Returns how many times the command takes the build lock. `cargo fuzz run` takes it twice: it
    /// builds, then calls `cargo run`.
    pub fn count_builds(&self) -> usize {
        usize::from(self.takes_build_lock()) + usize::from(self.get_tool() == Some(CargoTool::Fuzz))
    }

    /// Returns true if the command only builds, and runs none of what it built.
    pub fn is_build_only(&self) -> bool {
        let build_subcommands = "build check clippy doc rustdoc rustc fix zigbuild udeps";
        self.takes_build_lock()
            && (is_one_of(&self.subcommand, build_subcommands)
                || self.has_option("--no-run")
                || (self.subcommand == "fuzz" && self.has_first_operand_in("build check")))
    }

    /// Returns true if the command only builds, and a second call would just confirm that the build
    /// is up to date.
    pub fn is_repeatable_build(&self) -> bool {
        self.is_build_only()
            && !is_one_of(&self.subcommand, "fix udeps")
            && !self.has_option("--fix --open --timings")
    }

    /// Returns true if the command links code, as opposed to checking or documenting it.
    pub fn links_code(&self) -> bool {
        let is_check_subcommand =
            |word: &str| is_one_of(word, "check clippy doc rustdoc fix udeps");
        self.takes_build_lock()
            && !is_check_subcommand(&self.subcommand)
            && !(self.get_external_program().is_some()
                && self.iter_operands().next().is_some_and(is_check_subcommand))
    }

    /// Returns true if the command writes executables to `target/PROFILE/NAME`, from where tests
    /// run them. Building only unit tests does not.
    pub fn writes_binaries(&self) -> bool {
        let is_unit_tests_only = is_one_of(&self.subcommand, "test nextest")
            && self.has_option("--lib --doc --bin --bins")
            && !self.has_option("--test --tests --bench --benches --all-targets");
        self.links_code() && !is_unit_tests_only
    }

    /// Returns the name of the cargo profile that the command uses.
    pub fn get_profile(&self) -> &str {
        let explicit_profile = self.get_option_value(if self.subcommand == "nextest" {
            "--cargo-profile"
        } else {
            "--profile"
        });
        explicit_profile.unwrap_or(match self.subcommand.as_str() {
            "fuzz" if self.has_option("-D --dev") => "dev",
            "fuzz" => "release",
            _ if self.has_option("-r --release") => "release",
            "bench" => "bench",
            "test" | "nextest" => "test",
            _ => "dev",
        })
    }

    /// Returns the name of the profile's subdirectory in the build directory.
    pub fn get_profile_directory(&self) -> &str {
        match self.get_profile() {
            "dev" | "test" | "check" => "debug",
            "bench" => "release",
            name => name,
        }
    }

    /// Returns every setting on the command line that affects the compiled executables, sorted so
    /// that two commands can be compared.
    pub fn compute_build_config(&self) -> Vec<String> {
        let mut build_config: Vec<String> = match self.subcommand.as_str() {
            "build" | "run" | "test" | "bench" | "nextest" => {
                let features = self
                    .get_option_values(FEATURE_OPTIONS)
                    .flat_map(|list| list.split([',', ' ']))
                    .filter(|name| !name.is_empty())
                    .map(|name| format!("feature {name}"));
                let other_options =
                    self.global_options.iter().chain(&self.arguments).filter(|argument| {
                        argument.is_any_of("--all-features --no-default-features --config -Z")
                    });
                // Features enabled by dev-dependencies also apply to the executables.
                let uses_dev_dependencies = !is_one_of(&self.subcommand, "build run")
                    || self.has_option(
                        "--test --tests --bench --benches --example --examples --all-targets",
                    );
                features
                    .chain(other_options.map(|argument| argument.to_words().join("=")))
                    .chain(uses_dev_dependencies.then(|| "dev-dependencies".to_owned()))
                    .collect()
            }
            "fuzz" => self
                .arguments
                .iter()
                .filter(|argument| !argument.is_operand() && !argument.is_any_of("-j --jobs"))
                .map(|argument| argument.to_words().join("="))
                .collect(),
            _ => vec![self.rewrite_argv(&|_| true, &[], &self.trailing_args).join(" ")],
        };
        build_config.extend([
            format!("profile {}", self.get_profile()),
            format!("toolchain {}", self.toolchain().unwrap_or_default()),
        ]);
        build_config.sort();
        build_config.dedup();
        build_config
    }

    /// Returns true if the first operand is in the space-separated list `names`.
    fn has_first_operand_in(&self, names: &str) -> bool {
        self.iter_operands().next().is_some_and(|operand| is_one_of(operand, names))
    }
}
