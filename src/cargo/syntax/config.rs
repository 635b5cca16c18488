//! Looks up settings in cargo's configuration, with cargo's precedence rules.

use camino::{Utf8Path, Utf8PathBuf};
use toml::{Table, Value};

use crate::env::Env;

/// One configuration file, or one `--config KEY=VALUE`.
#[derive(Debug, Clone)]
pub struct ConfigLayer {
    /// The base of relative paths in this layer: the directory that contains `.cargo`.
    pub base_directory: Utf8PathBuf,
    table: Table,
}

impl ConfigLayer {
    /// Invalid TOML gives an empty layer; cargo reports the error itself when it runs.
    pub fn parse(text: &str, base: &Utf8Path) -> Self {
        ConfigLayer {
            base_directory: base.to_owned(),
            table: text.trim_start_matches('\u{feff}').parse().unwrap_or_default(),
        }
    }

    /// Returns the paths in `include`, as written, in descending precedence.
    pub fn list_includes(&self) -> Vec<&str> {
        let entries = self.table.get("include").map_or(&[][..], as_value_slice);
        entries
            .iter()
            .rev()
            .filter_map(|entry| entry.get("path").unwrap_or(entry).as_str())
            .collect()
    }

    fn get_value(&self, key: &[&str]) -> Option<&Value> {
        let (first, rest) = key.split_first()?;
        rest.iter().try_fold(self.table.get(*first)?, |value, part| value.get(*part))
    }
}

/// The configuration of one cargo command. `overrides` take precedence over `env`, and `env` over
/// `files`. Each list is in descending precedence.
#[derive(Clone, Copy)]
pub struct CargoConfig<'a> {
    /// The layers from `--config` options.
    pub overrides: &'a [ConfigLayer],
    pub env: &'a Env,
    /// The base of relative paths in environment variables.
    pub working_directory: &'a Utf8Path,
    pub files: &'a [ConfigLayer],
}

impl CargoConfig<'_> {
    /// Returns the words to which the alias `name` expands.
    pub fn get_alias(&self, name: &str) -> Option<Vec<String>> {
        Some(split_words(&self.find_setting(&["alias", name])?.0))
    }

    /// Returns the directory in `CARGO_TARGET_DIR` or `build.target-dir`, if either is set.
    pub fn get_target_dir(&self) -> Option<Utf8PathBuf> {
        let variable = self.env.get_str("CARGO_TARGET_DIR").filter(|path| !path.is_empty());
        variable.map(|path| self.working_directory.join(path)).or_else(|| {
            let (value, base) = self.find_setting(&["build", "target-dir"])?;
            Some(base.join(value.as_str()?))
        })
    }

    /// Returns true if `build.build-dir` is set.
    pub fn has_build_dir(&self) -> bool {
        self.find_setting(&["build", "build-dir"]).is_some()
    }

    /// Returns the target triples in `build.target`.
    pub fn get_build_targets(&self) -> Vec<String> {
        self.find_setting(&["build", "target"])
            .map(|(value, _)| split_words(&value))
            .unwrap_or_default()
    }

    /// Returns the program that cargo runs for `name`, which is `rustc` or `rustdoc`.
    pub fn get_tool_program(&self, name: &str) -> String {
        let get_configured = || {
            let (value, base) = self.find_setting(&["build", name])?;
            Some(resolve_program(value.as_str()?, base))
        };
        let variable = self.env.get_str(&name.to_uppercase()).map(str::to_owned);
        variable.or_else(get_configured).unwrap_or_else(|| name.to_owned())
    }

    /// Returns the argv of `target.<triple>.runner`, or else of the runner of a `[target.'cfg(…)']`
    /// whose key satisfies `matches_cfg`. Empty if there is no runner.
    pub fn find_runner(
        &self,
        triple: &str,
        matches_cfg: &mut dyn FnMut(&str) -> bool,
    ) -> Vec<String> {
        let setting = self.find_setting(&["target", triple, "runner"]).or_else(|| {
            self.overrides.iter().chain(self.files).find_map(|layer| {
                let mut tables = layer.get_value(&["target"])?.as_table()?.iter();
                let (_, table) = tables.find(|(key, table)| {
                    key.starts_with("cfg(") && table.get("runner").is_some() && matches_cfg(key)
                })?;
                Some((table.get("runner")?.clone(), layer.base_directory.as_path()))
            })
        });
        let Some((value, base)) = setting else { return Vec::new() };
        let mut runner = split_words(&value);
        if let Some(first) = runner.first_mut() {
            *first = resolve_program(first, base);
        }
        runner
    }

    /// Returns true if any target has a runner. Unlike [`Self::find_runner`], this needs no triple
    /// or `cfg` values from rustc.
    pub fn has_any_runner(&self) -> bool {
        let layers = self.overrides.iter().chain(self.files);
        let targets = layers.filter_map(|layer| layer.get_value(&["target"])?.as_table());
        let mut variables = self.env.iter().filter_map(|(name, _)| name.to_str());
        targets.flat_map(Table::values).any(|target| target.get("runner").is_some())
            || variables.any(|name| name.starts_with("CARGO_TARGET_") && name.ends_with("_RUNNER"))
    }

    /// Returns true if `--config` sets the runner for `triple`, in which case no environment
    /// variable can override it.
    pub fn is_runner_overridden(&self, triple: &str) -> bool {
        self.overrides.iter().any(|layer| layer.get_value(&["target", triple, "runner"]).is_some())
    }

    /// Returns the name and value of every entry in an `[env]` table, with relative paths resolved
    /// as cargo would.
    pub fn list_exported_variables(&self) -> Vec<(String, String)> {
        let mut exported = Vec::new();
        for layer in self.overrides.iter().chain(self.files) {
            for (name, entry) in
                layer.get_value(&["env"]).and_then(Value::as_table).into_iter().flatten()
            {
                let Some(value) = entry.get("value").unwrap_or(entry).as_str() else { continue };
                let is_relative = entry.get("relative").and_then(Value::as_bool) == Some(true);
                exported.push((
                    name.clone(),
                    if is_relative {
                        layer.base_directory.join(value).into_string()
                    } else {
                        value.to_owned()
                    },
                ));
            }
        }
        exported
    }

    /// Returns the environment variable for a configuration `key`, such as `CARGO_BUILD_TARGET` for
    /// `["build", "target"]`.
    pub fn format_variable_name(key: &[&str]) -> String {
        format!("CARGO_{}", key.join("_").to_uppercase().replace(['-', '.'], "_"))
    }

    /// Returns the value of `key` with the highest precedence, and the base of its relative paths.
    fn find_setting(&self, key: &[&str]) -> Option<(Value, &Utf8Path)> {
        fn find_in_layers<'a>(
            layers: &'a [ConfigLayer],
            key: &[&str],
        ) -> Option<(Value, &'a Utf8Path)> {
            layers.iter().find_map(|layer| {
                Some((layer.get_value(key)?.clone(), layer.base_directory.as_path()))
            })
        }
        let read_variable = || {
            Some((
                Value::from(self.env.get_str(&Self::format_variable_name(key))?),
                self.working_directory,
            ))
        };
        find_in_layers(self.overrides, key)
            .or_else(read_variable)
            .or_else(|| find_in_layers(self.files, key))
    }
}

/// Returns the toolchain `name` without the host triple that rustup appends. Both forms denote the
/// same toolchain.
pub fn strip_host_triple(name: &str) -> &str {
    let triple_start =
        ["-x86_64-", "-aarch64-"].iter().find_map(|architecture| name.find(architecture));
    let is_common_host = name.ends_with("-unknown-linux-gnu") || name.ends_with("-apple-darwin");
    triple_start.filter(|_| is_common_host).map_or(name, |index| &name[..index])
}

fn as_value_slice(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Returns the elements of an array, or a string split at whitespace.
fn split_words(value: &Value) -> Vec<String> {
    match value.as_str() {
        Some(text) => text.split_whitespace().map(str::to_owned).collect(),
        None => as_value_slice(value).iter().filter_map(Value::as_str).map(str::to_owned).collect(),
    }
}

/// Joins `name` to `base` if it contains `/`. A bare name is left for a `PATH` lookup.
fn resolve_program(name: &str, base: &Utf8Path) -> String {
    if name.contains('/') { base.join(name).into_string() } else { name.to_owned() }
}
