//! Distinguishes test binaries that use libtest from those with `harness = false`.

use toml::Value;

use super::invocation::CargoInvocation;
use super::manifest::read_toml;
use super::metadata::Package;

impl CargoInvocation {
    /// Returns whether the test binary `binary_name` is known to use libtest, which always prints a
    /// summary.
    pub fn uses_libtest(&self, binary_name: &str) -> bool {
        let Ok(metadata) = self.load_metadata() else { return false };
        let is_same_crate = |name: &str| name.replace('-', "_") == binary_name.replace('-', "_");
        let has_binary =
            |package: &&Package| package.targets.iter().any(|target| is_same_crate(&target.name));
        let packages: Vec<&Package> = metadata.packages.iter().filter(has_binary).collect();
        !packages.is_empty()
            && !packages
                .into_iter()
                .flat_map(list_custom_harness_targets)
                .any(|name| is_same_crate(&name))
    }
}

/// Returns the names of the targets with `harness = false`, which `cargo metadata` does not report.
fn list_custom_harness_targets(package: &Package) -> Vec<String> {
    let manifest = read_toml(&package.manifest);
    ["bin", "test", "bench", "example"]
        .iter()
        .filter_map(|kind| manifest.get(*kind)?.as_array())
        .flatten()
        .chain(manifest.get("lib"))
        .filter(|target| target.get("harness") == Some(&Value::Boolean(false)))
        .map(|target| target.get("name").and_then(Value::as_str).unwrap_or(&package.name).into())
        .collect()
}
