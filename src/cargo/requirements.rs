//! The programs and toolchains that a cargo command needs, as predicates with install hints.

use camino::Utf8Path;

use super::config::find_cargo_home;
use super::detect::JobInvocations;
use super::invocation::CargoInvocation;
use super::manifest::read_toml;
use super::syntax::command::CargoTool;
use crate::config::predicate::Predicate;
use crate::process::find_program;

impl JobInvocations {
    /// Returns the implicit `requires` of a job that is a cargo command. A script has none, because
    /// it may test for a tool itself.
    pub fn infer_requirements(&self) -> Vec<Predicate> {
        let Some(CargoInvocation { command, dir, env, .. }) = self.get_direct_invocation() else {
            return Vec::new();
        };
        let add_hint = |predicate, hint: &str| Predicate::Hint(Box::new(predicate), hint.into());
        let mut requirements = Vec::new();
        if command.program() == "cargo" {
            let hint = CargoTool::Test.get_install_hint();
            requirements.push(add_hint(Predicate::Tool("cargo".into()), hint));
        }
        requirements.extend(command.toolchain().map(|name| Predicate::Toolchain(name.into())));
        let cargo_home = find_cargo_home(dir, env).unwrap_or_default();
        if let (Some(tool), Some(program)) = (command.get_tool(), command.get_external_program()) {
            // Cargo also searches `CARGO_HOME/bin`, even if that is not on `PATH`.
            if find_program(cargo_home.join("bin").join(&program), dir, env).is_none() {
                requirements
                    .push(add_hint(Predicate::Tool(program.into()), tool.get_install_hint()));
            }
            if tool == CargoTool::Kani {
                let hint = "run `cargo kani setup`, which downloads Kani";
                requirements.push(add_hint(build_kani_setup_probe(&cargo_home), hint));
            }
        }
        requirements
    }
}

/// Returns a probe for the directory that `cargo kani setup` creates for the installed version.
/// Without that directory, any `cargo kani` command starts a download.
fn build_kani_setup_probe(cargo_home: &Utf8Path) -> Predicate {
    let installed = read_toml(&cargo_home.join(".crates.toml"));
    let mut package_ids =
        installed.get("v1").and_then(toml::Value::as_table).into_iter().flat_map(toml::Table::keys);
    let version = package_ids.find_map(|id| id.strip_prefix("kani-verifier ")?.split(' ').next());
    let is_numeric = |version: &&str| version.chars().all(|c| c.is_ascii_digit() || c == '.');
    let script = format!(
        "ls -d \"${{KANI_HOME:-$HOME/.kani}}\"/kani-{}/",
        version.filter(is_numeric).unwrap_or("*")
    );
    Predicate::Probe(format!("sh -c '{script}'").into())
}
