//! Builds a `WorkspaceLayout` from `cargo metadata`.

use anyhow::Result;
use camino::Utf8Path;

use crate::cargo::{Cargo, CargoInvocation};
use crate::env::Env;
use crate::mutation::catalogue::layout::{Package, WorkspaceLayout};

/// Returns the layout of the workspace members whose manifest is under `root`.
pub fn load_workspace_layout(cargo: &Cargo, root: &Utf8Path, env: &Env) -> Result<WorkspaceLayout> {
    let root = root.canonicalize_utf8()?;
    let invocation = CargoInvocation::new_default_build(cargo, &root, env);
    // A path that contains `..` could be an alias of a file in another package.
    let to_relative = |path: &Utf8Path| {
        Some(path.strip_prefix(&root).ok()?.to_string()).filter(|path| !path.contains("../"))
    };
    let mut packages = Vec::new();
    for member in &invocation.load_metadata()?.packages {
        let Some(manifest) = to_relative(&member.manifest) else { continue };
        let directory = manifest.trim_end_matches("Cargo.toml").to_owned();
        let mut package = Package { name: member.name.clone(), directory, ..Package::default() };
        for target in &member.targets {
            package.is_proc_macro |= target.kinds.iter().any(|kind| kind == "proc-macro");
            if target.kinds.iter().any(|kind| kind == "custom-build") {
                package.build_script = to_relative(&target.source);
            } else {
                package.targets.push(target.name.clone());
                package.crate_roots.extend(to_relative(&target.source));
            }
        }
        packages.push(package);
    }
    Ok(WorkspaceLayout { workspace_root: invocation.find_workspace_root(), root, packages })
}
