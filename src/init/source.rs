//! Resolves the source of the xtask crate's gatework dependency, which is in no registry.

use std::fs;

use anyhow::{Context, Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};

use super::templates::toml_editor;
use super::templates::xtask::DependencySource;
use crate::files::paths::path;
use crate::process::get_current_exe;

/// The dependency source that the command line requests.
pub enum SourceOption {
    /// The git commit or directory from which this executable was built.
    BuildOrigin,
    Path(Utf8PathBuf),
    Git {
        url: String,
        rev: Option<String>,
    },
}

impl SourceOption {
    pub(super) fn resolve_source(&self, root: &Utf8Path) -> Result<DependencySource> {
        match self {
            SourceOption::Git { url, rev } => {
                Ok(DependencySource::Git { url: url.clone(), rev: rev.clone() })
            }
            SourceOption::Path(directory) => resolve_path_source(directory, root),
            SourceOption::BuildOrigin => find_git_install_source().map(Ok).unwrap_or_else(|| {
                resolve_path_source(env!("CARGO_MANIFEST_DIR").into(), root).context(
                    "the source directory of this executable is missing; \
                     give --git URL, --path DIR or --no-xtask",
                )
            }),
        }
    }
}

/// Returns the git source of this executable if `cargo install --git` installed it. Cargo puts
/// executables in `ROOT/bin` and records their sources in `ROOT/.crates.toml`.
fn find_git_install_source() -> Option<DependencySource> {
    let crates_toml_path = get_current_exe().ok()?.parent()?.with_file_name(".crates.toml");
    DependencySource::from_crates_toml(&fs::read_to_string(crates_toml_path).ok()?)
}

/// Checks that `requested_path` contains the gatework package. The returned path is relative to
/// `root` if `requested_path` is relative or inside `root`, and absolute otherwise.
fn resolve_path_source(requested_path: &Utf8Path, root: &Utf8Path) -> Result<DependencySource> {
    let directory = requested_path
        .canonicalize_utf8()
        .with_context(|| format!("cannot find {requested_path}"))?;
    let text = fs::read_to_string(directory.join("Cargo.toml")).unwrap_or_default();
    let manifest = toml_editor::parse_table(&text).unwrap_or_default();
    let name = manifest.get("package").and_then(|package| package.get("name")?.as_str());
    ensure!(name == Some("gatework"), "{requested_path} does not hold the Cargo.toml of gatework");
    if requested_path.is_absolute() && !directory.starts_with(root) {
        return Ok(DependencySource::Path(directory));
    }
    let relative = path::make_relative(directory.as_str().as_bytes(), root.as_str().as_bytes());
    Ok(DependencySource::Path(String::from_utf8(relative)?.into()))
}
