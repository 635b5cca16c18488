//! Generates the content of the files that `init` writes from a description of the project.

#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

mod cargo;
mod document;
mod node;
pub mod toml_editor;
pub mod xtask;

pub use self::cargo::{CargoWorkspace, Member};
use self::document::{GateTemplate, Suite};
pub use self::node::{NodePackage, PackageManager};

/// The packages and tools that `init` detected in the repository.
#[derive(Default)]
pub struct ProjectInfo {
    /// `None` if the root has no `Cargo.toml`.
    pub rust: Option<CargoWorkspace>,
    pub node: Vec<NodePackage>,
    /// `cargo xtask` will start gatework.
    pub uses_xtask: bool,
}

/// Renders the initial `gates.ron`. If `project` has no checks, it gets one gate that always fails.
pub fn render_gates_ron(project: &ProjectInfo) -> String {
    let program = if project.uses_xtask { "cargo xtask" } else { "gatework" };
    let mut gates: Vec<GateTemplate> =
        project.rust.iter().flat_map(|rust| rust.build_gates(program)).collect();
    gates.extend(
        project.node.iter().flat_map(|package| package.build_gates(project.rust.is_some())),
    );
    if gates.is_empty() {
        gates.push(
            GateTemplate::new("test", Suite::PrePush)
                .with_comment(
                    "No check was found. Replace this with one, such as `run: \"make test\"`.",
                )
                .with_string_field("script", "echo 'Put your first check in gates.ron.'; false"),
        );
    }
    let carry: Vec<_> = project.node.iter().flat_map(NodePackage::list_carried_paths).collect();
    document::render_document(program, &carry, gates)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::parse_config;

    #[test]
    fn every_combination_of_project_properties_renders_a_valid_file() {
        let special_characters = "a \"b\" ${C} 'é'\\\n";
        for bits in 0..1 << 11 {
            let has_bit = |bit: u32| bits >> bit & 1 == 1;
            let create_member = |name: &str, has_tests| Member {
                name: name.to_owned(),
                has_tests,
                has_proofs: has_bit(0),
                has_library: has_bit(0),
            };
            let mut members = vec![create_member("one", has_bit(1))];
            members.extend(has_bit(2).then(|| create_member("two", has_bit(3))));
            let rust = CargoWorkspace {
                members,
                excludes_xtask: has_bit(4),
                is_locked: has_bit(5),
                denies_warnings: has_bit(5),
                has_nightly_benches: has_bit(6),
                uses_nextest: has_bit(6),
                uses_deny: has_bit(7),
                has_catalogue: has_bit(7),
                fuzz_directories: ["fuzz", "a/fuzz", special_characters].map(String::from)
                    [..3 * usize::from(has_bit(7))]
                    .to_vec(),
            };
            let scripts = r#"{"scripts": {"build": "tsc", "test": "node --test"}, "dependencies": {"a": "1"}}"#;
            let manager = if has_bit(0) { PackageManager::Bun } else { PackageManager::Yarn };
            let node = ["", "npm", special_characters]
                .map(|dir| NodePackage::parse(dir, scripts, manager));
            let node = node.into_iter().map(Result::unwrap).filter(|_| has_bit(8)).collect();
            let project =
                ProjectInfo { rust: has_bit(9).then_some(rust), node, uses_xtask: has_bit(10) };
            let text = render_gates_ron(&project);
            let graph =
                parse_config(text.as_bytes()).unwrap_or_else(|errors| panic!("{errors}\n{text}"));
            assert!(graph.contains("ci") && graph.contains("pre-push"));
        }
    }
}
