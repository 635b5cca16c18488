//! Gate templates for a Cargo workspace.

use super::document::{GateTemplate, Suite, format_list, format_string};
use crate::text::template::quote_words;

/// The properties of a Cargo workspace that determine its gates.
pub struct CargoWorkspace {
    /// The members that the gates check.
    pub members: Vec<Member>,
    /// The member `xtask` is excluded, because checking it would compile gatework twice more.
    pub excludes_xtask: bool,
    /// `Cargo.lock` exists and is not ignored by git.
    pub is_locked: bool,
    /// The clippy gate passes `-D warnings`.
    pub denies_warnings: bool,
    /// A benchmark target uses `#![feature(…)]`.
    pub has_nightly_benches: bool,
    pub uses_nextest: bool,
    pub uses_deny: bool,
    /// The root contains `mutations.toml`.
    pub has_catalogue: bool,
    /// The directories of cargo-fuzz crates, relative to the root.
    pub fuzz_directories: Vec<String>,
}

/// A package of the workspace.
pub struct Member {
    pub name: String,
    pub has_tests: bool,
    pub has_library: bool,
    /// The package contains a `#[kani::proof]`.
    pub has_proofs: bool,
}

impl CargoWorkspace {
    /// Returns the workspace's gates. `program` is the command that starts gatework.
    pub(super) fn build_gates(&self, program: &str) -> Vec<GateTemplate> {
        // Without `--all` it formats every member, but no external path dependency.
        let fmt =
            GateTemplate::new("fmt", Suite::PrePush).with_string_field("run", "cargo fmt --check");
        let mut gates = vec![fmt.with_cache(), self.build_clippy_gate()];
        gates.extend(self.build_test_gates());
        gates.extend(self.uses_deny.then(|| self.build_deny_gate()));
        gates.extend(self.fuzz_directories.iter().map(|directory| build_fuzz_gate(directory)));
        gates.extend(self.build_kani_gate());
        if self.has_catalogue {
            gates.extend(build_catalogue_gates(program));
        }
        gates
    }

    /// Formats the command line that runs the cargo `subcommand` on all of `members`.
    fn format_command(&self, subcommand: &str) -> String {
        let locked = if self.is_locked { " --locked" } else { "" };
        let exclude = if self.excludes_xtask { " --exclude xtask" } else { "" };
        format!("cargo {subcommand}{locked} --workspace{exclude}")
    }

    fn filter_member_names(&self, predicate: impl Fn(&Member) -> bool) -> Vec<&str> {
        self.members.iter().filter(|member| predicate(member)).map(|member| &*member.name).collect()
    }

    fn has_library(&self) -> bool {
        self.members.iter().any(|member| member.has_library)
    }

    fn build_clippy_gate(&self) -> GateTemplate {
        let mut gate = GateTemplate::new("clippy", Suite::PrePush);
        if self.has_nightly_benches {
            gate =
                gate.with_comment("Benchmarks are left out, because some need a nightly compiler.");
        }
        let targets = match (self.has_nightly_benches, self.has_library()) {
            (false, _) => " --all-targets",
            (true, true) => " --lib --bins --tests --examples",
            // Cargo rejects `--lib` where there is no library.
            (true, false) => " --bins --tests --examples",
        };
        let run = self.format_command("clippy") + targets;
        let gate = match self.denies_warnings {
            true => gate.with_string_field("run", &(run + " -- -D warnings")),
            false => gate
                .with_comment("Your CI does not use clippy, so warnings pass. To refuse them, add")
                .with_comment("`-- -D warnings`.")
                .with_string_field("run", &run),
        };
        gate.with_cache()
    }

    fn build_test_gates(&self) -> Vec<GateTemplate> {
        let untested = self.filter_member_names(|member| !member.has_tests);
        let allow_zero_count = |gate: GateTemplate| gate.with_raw_field("expect", "(at_least: 0)");
        let run_on_workspace = |gate: GateTemplate, run: &str| {
            gate.with_string_field("run", &self.format_command(run)).with_cache()
        };
        let test = GateTemplate::new("test", Suite::PrePush);
        if untested.len() == self.members.len() {
            let test = test
                .with_comment(
                    "No test was found. Once there is one, remove `expect`, so that a run",
                )
                .with_comment("without tests fails.");
            return vec![allow_zero_count(run_on_workspace(test, "test"))];
        }
        let mut gates = Vec::new();
        if self.members.len() == 1 {
            gates.push(run_on_workspace(
                test,
                if self.uses_nextest { "nextest run" } else { "test" },
            ));
        } else {
            let xtask = self.excludes_xtask.then_some("xtask");
            let axis = match untested.iter().copied().chain(xtask).collect::<Vec<_>>()[..] {
                [] => "Packages".to_owned(),
                ref except => format!("PackagesExcept({})", format_list(except)),
            };
            let test = test.with_comment("One build, and one gate for each package.");
            gates.push(self.add_package_matrix(test, &axis));
            if !untested.is_empty() {
                let rest = GateTemplate::new("test-rest", Suite::PrePush).with_comment(
                    "No #[test] was found in these packages, so a count of zero passes.",
                );
                let axis = format!("Each({})", format_list(&untested));
                gates.push(allow_zero_count(self.add_package_matrix(rest, &axis)));
            }
        }
        if self.uses_nextest && self.has_library() {
            let doctest = GateTemplate::new("doctest", Suite::PrePush)
                .with_comment("nextest leaves doctests out. If you have any, remove `expect`.");
            gates.push(allow_zero_count(run_on_workspace(doctest, "test --doc")));
        }
        gates
    }

    fn add_package_matrix(&self, gate: GateTemplate, axis: &str) -> GateTemplate {
        let gate = gate.with_raw_field("matrix", &format!("{{ \"PKG\": {axis} }}"));
        let gate = match self.uses_nextest {
            true => {
                let filter = " --no-tests=pass -E \"package(=${PKG})\"";
                gate.with_string_field("run", &(self.format_command("nextest run") + filter))
            }
            false => gate
                .with_string_field("run", &self.format_command("test"))
                .with_string_field("only_package", "${PKG}"),
        };
        gate.with_cache()
    }

    fn build_deny_gate(&self) -> GateTemplate {
        let exclude = if self.excludes_xtask { " --exclude xtask" } else { "" };
        GateTemplate::new("deny", Suite::Ci)
            .with_comment("It is not cached, because advisories change when no file does.")
            .with_raw_field(
                "when",
                r#"Hint(Tool("cargo-deny"), "run `cargo install --locked cargo-deny`")"#,
            )
            .with_string_field("run", &format!("cargo deny{exclude} check"))
    }

    fn build_kani_gate(&self) -> Option<GateTemplate> {
        let packages = self.filter_member_names(|member| member.has_proofs);
        let gate = GateTemplate::new("kani", Suite::Preflight)
            .with_raw_field("when", r#"Tool("cargo-kani")"#)
            .with_string_field("run", &format!("cargo kani -p {}", packages.join(" -p ")));
        (!packages.is_empty()).then_some(gate)
    }
}

fn build_fuzz_gate(directory: &str) -> GateTemplate {
    let (name, directory_option) = match directory {
        "fuzz" => ("fuzz".to_owned(), String::new()),
        _ => (
            format!("fuzz:{}", directory.trim_end_matches("/fuzz")),
            format!(" --fuzz-dir {}", quote_words(&[format!("./{directory}")])),
        ),
    };
    let targets = format_string(&format!("cargo fuzz list{directory_option}"));
    let limit = "-max_total_time=${FUZZ_SECONDS:-30}";
    GateTemplate::new(&name, Suite::Preflight)
        .with_raw_field("when", r#"All([Tool("cargo-fuzz"), Toolchain("nightly")])"#)
        .with_raw_field("matrix", &format!("{{ \"TARGET\": Lines({targets}) }}"))
        .with_string_field(
            "run",
            &format!("cargo +nightly fuzz run{directory_option} ${{TARGET}} -- {limit}"),
        )
}

fn build_catalogue_gates(program: &str) -> [GateTemplate; 2] {
    [
        GateTemplate::new("catalogue-check", Suite::Ci)
            .with_string_field("run", &format!("{program} mutate check")),
        GateTemplate::new("catalogue", Suite::Preflight)
            .with_comment("Replays mutations.toml on the committed tree.")
            .with_string_field("run", &format!("{program} mutate run --all --shard ${{SHARD}}"))
            .with_raw_field("sharded", "true")
            .with_raw_field("exclusive", "true"),
    ]
}
