//! Templates for the xtask crate, its cargo alias and its build profile.

use camino::{Utf8Path, Utf8PathBuf};
use toml_edit::{InlineTable, Value};

use super::toml_editor::parse_table;

/// The content of `src/main.rs` in a new xtask crate.
pub const MAIN_TEMPLATE: &str = "fn main() -> std::process::ExitCode {\n    gatework::main()\n}\n";

/// The `[profile.xtask]` table for cargo's configuration file.
pub const PROFILE_TEMPLATE: &str = include_str!("profile.toml");

/// The location from which the xtask crate gets its gatework dependency.
#[derive(Debug, Clone, PartialEq)]
pub enum DependencySource {
    /// Absolute, or relative to the root.
    Path(Utf8PathBuf),
    Git {
        url: String,
        rev: Option<String>,
    },
}

impl DependencySource {
    /// Reads the URL and commit from cargo's `.crates.toml`. Returns `None` unless gatework was
    /// installed with `cargo install --git`.
    pub fn from_crates_toml(crates_toml: &str) -> Option<DependencySource> {
        let installed = parse_table(crates_toml).ok()?;
        let mut entries = installed.get("v1")?.as_table()?.keys();
        let (_, origin) =
            entries.find_map(|entry| entry.strip_prefix("gatework ")?.split_once(" (git+"))?;
        let (url, rev) = origin.strip_suffix(')')?.rsplit_once('#')?;
        let (scheme, rest) = url.split('?').next()?.split_once("://")?;
        // A token in the URL must not be written to a file that gets committed.
        let rest = match rest.split_once('@') {
            Some((user, host)) if scheme.starts_with("http") && !user.contains('/') => host,
            _ => rest,
        };
        Some(DependencySource::Git { url: format!("{scheme}://{rest}"), rev: Some(rev.to_owned()) })
    }

    /// Returns the `[dependencies]` value for a crate in `crate_directory`, relative to the root.
    pub fn to_dependency(&self, crate_directory: &Utf8Path) -> Value {
        let mut dependency = InlineTable::new();
        match self {
            DependencySource::Path(path) => {
                let path_to_root: Utf8PathBuf =
                    crate_directory.components().map(|_| "..").collect();
                dependency.insert("path", path_to_root.join(path).as_str().into());
            }
            DependencySource::Git { url, rev } => {
                dependency.insert("git", url.into());
                dependency.extend(rev.iter().map(|rev| ("rev", rev)));
            }
        }
        dependency.into()
    }
}

/// Renders the manifest of a new xtask crate. It uses edition 2021, which all versions of rustfmt
/// format identically and which needs no newer resolver.
pub fn render_manifest(dependency: &Value) -> String {
    format!(
        "[package]\nname = \"xtask\"\nversion = \"0.0.0\"\nedition = \"2021\"\npublish = false\n\n\
         [dependencies]\ngatework = {dependency}\n"
    )
}

/// Returns the value of the `xtask` alias. `selector` holds the cargo options that select the
/// crate. If `cross_compiles`, the alias overrides `build.target` so that it builds for the host.
pub fn build_alias(selector: &str, cross_compiles: bool) -> Value {
    let target = if cross_compiles { " --target host-tuple" } else { "" };
    format!("run --quiet {selector} --profile xtask{target} --").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_git_install_yields_its_commit_and_its_url_without_credentials() {
        let parse_entry =
            |entry: &str| DependencySource::from_crates_toml(&format!("[v1]\n{entry:?} = []"));
        let create_git_source =
            |url: &str| Some(DependencySource::Git { url: url.into(), rev: Some("abc".into()) });
        assert_eq!(
            parse_entry("gatework 0.1.0 (git+file:///a@b?tag=v1#abc)"),
            create_git_source("file:///a@b")
        );
        assert_eq!(
            parse_entry("gatework 0.1.0 (git+https://u:t@h.test/r#abc)"),
            create_git_source("https://h.test/r")
        );
        assert_eq!(
            parse_entry("gatework 0.1.0 (git+ssh://git@h.test/r#abc)"),
            create_git_source("ssh://git@h.test/r")
        );
        assert_eq!(parse_entry("gatework 0.1.0 (path+file:///a)"), None);
        assert_eq!(parse_entry("gatework-extra 0.1.0 (git+file:///a#abc)"), None);
    }

    #[test]
    fn the_profile_and_alias_match_those_benchmarked_in_this_repository() {
        let own_config = parse_table(include_str!("../../../.cargo/config.toml")).unwrap();
        let alias =
            format!("[alias]\nxtask = {}\n", build_alias("--locked --package xtask", false));
        assert_eq!(own_config, parse_table(&(alias + PROFILE_TEMPLATE)).unwrap());
    }
}
