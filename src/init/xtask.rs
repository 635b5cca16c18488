//! Sets up the xtask crate and the `cargo xtask` alias, without modifying existing Rust code.

use anyhow::{Result, bail};
use camino::{Utf8Path, Utf8PathBuf};
use toml::{Table, Value};

use super::detect::ProjectFiles;
use super::source::SourceOption;
use super::templates::toml_editor;
use super::templates::xtask::{self, DependencySource};
use super::transaction::FileTransaction;
use crate::cargo::{self, CargoInvocation, rustfmt};
use crate::text::version::{self, VersionRequirement};

const RUST_VERSION: &str = env!("CARGO_PKG_RUST_VERSION");

/// The result of [`set_up_xtask`].
#[derive(Default)]
pub struct XtaskSetup {
    /// A new `xtask` member was added to the workspace.
    pub adds_member: bool,
    /// The `main` of the xtask crate calls gatework.
    pub starts_gatework: bool,
    /// Warnings and manual steps for the user.
    pub notes: Vec<String>,
}

/// An existing xtask crate, or the one to create.
struct XtaskCrate {
    /// Relative to the root.
    directory: Utf8PathBuf,
    is_new: bool,
    /// It is, or will be, a member of the root workspace.
    is_member: bool,
}

/// Creates the xtask crate or adds gatework to an existing one, and defines the alias. If the
/// project is incompatible, changes nothing and returns the reason as a note.
pub fn set_up_xtask(
    invocation: &CargoInvocation,
    files: &ProjectFiles,
    source_option: &SourceOption,
    transaction: &mut FileTransaction,
) -> Result<XtaskSetup> {
    let root = files.root;
    // If both files exist, cargo reads the one with the legacy name.
    let has_legacy_config = root.join(".cargo/config").is_file();
    let config_path =
        Utf8Path::new(if has_legacy_config { ".cargo/config" } else { ".cargo/config.toml" });
    if let Some(reason) = find_incompatibility(invocation, &files.read_toml(config_path))? {
        let note = format!("No xtask crate was set up, because {reason}.");
        return Ok(XtaskSetup { notes: vec![note], ..XtaskSetup::default() });
    }
    let xtask_crate = locate_xtask_crate(invocation, root)?;
    let (manifest, main) =
        (xtask_crate.directory.join("Cargo.toml"), xtask_crate.directory.join("src/main.rs"));
    let mut notes = Vec::new();
    if get_entry(&files.read_toml(&manifest), "dependencies", "gatework").is_none() {
        let source = source_option.resolve_source(root)?;
        add_dependency(&xtask_crate, &source, files, transaction)?;
        notes.extend(update_lock_file(&xtask_crate, root, transaction)?);
        notes.extend(format_portability_note(&source, &manifest));
    }
    let existing_alias = get_xtask_alias(&files.read_toml(config_path));
    let updates_lock_file =
        |alias: String| !alias.contains("--locked") && !alias.contains("--frozen");
    if xtask_crate.is_member
        && files.contains("Cargo.lock")
        && existing_alias.is_some_and(updates_lock_file)
    {
        notes.push(format!(
            "Add `--locked` to the alias `xtask` in {config_path}. Without it, cargo updates a stale \
             Cargo.lock before a gate can reject it."
        ));
    }
    transaction.edit_file(config_path, |text| {
        add_alias_and_profile(text, &xtask_crate, invocation, files)
    })?;

    let starts_gatework = files.read_text(&main).contains("gatework::");
    if !starts_gatework {
        notes.push(format!(
            "{main} already exists, and does not start gatework yet. To combine its commands with \
             gatework's, use this `main`:\n\n{MAIN_EXAMPLE}"
        ));
    }
    Ok(XtaskSetup { adds_member: xtask_crate.is_new, starts_gatework, notes })
}

/// Shown to a user whose existing xtask does not call gatework.
const MAIN_EXAMPLE: &str = "\
fn main() -> std::process::ExitCode {
    gatework::App::new()
        .command(\"yours\", \"What it does\", |_args| Ok(old_main()?))
        .run()
}
";

/// Returns the reason why an xtask crate cannot work, if any. `config` is cargo's configuration.
fn find_incompatibility(invocation: &CargoInvocation, config: &Table) -> Result<Option<String>> {
    let version_output = invocation.query_compiler_version()?;
    let requirement = VersionRequirement::parse(&format!(">={RUST_VERSION}"))?;
    if let Some(version) = version::find_version(&version_output)
        .filter(|version| !requirement.is_satisfied_by(version))
    {
        return Ok(Some(format!(
            "it needs Rust {RUST_VERSION}, and this repository uses {version}"
        )));
    }
    let runs_another_crate = get_xtask_alias(config).is_some_and(|alias| !alias.contains("xtask"));
    Ok(runs_another_crate.then(|| "the alias `xtask` already starts another crate".to_owned()))
}

/// Returns the `xtask` alias in `config` as one string, even if it is written as an array.
fn get_xtask_alias(config: &Table) -> Option<String> {
    let alias = get_entry(config, "alias", "xtask")?;
    let words = alias.as_array().map_or(std::slice::from_ref(alias), Vec::as_slice);
    Some(words.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "))
}

/// Returns the workspace member named `xtask`, or else the crate in the directory `xtask`, which
/// may not exist yet.
fn locate_xtask_crate(invocation: &CargoInvocation, root: &Utf8Path) -> Result<XtaskCrate> {
    let metadata = invocation.load_metadata()?;
    let member = metadata.packages.iter().find(|package| package.name == "xtask");
    Ok(match member.and_then(|package| package.get_dir().strip_prefix(root).ok()) {
        Some(directory) => {
            XtaskCrate { directory: directory.to_owned(), is_new: false, is_member: true }
        }
        None => {
            let is_new = root.join("xtask/Cargo.toml").symlink_metadata().is_err();
            XtaskCrate { directory: "xtask".into(), is_new, is_member: is_new }
        }
    })
}

/// Adds gatework to the manifest of `xtask_crate`, creating the crate if it is new.
fn add_dependency(
    xtask_crate: &XtaskCrate,
    source: &DependencySource,
    files: &ProjectFiles,
    transaction: &mut FileTransaction,
) -> Result<()> {
    let (manifest, dependency) =
        (xtask_crate.directory.join("Cargo.toml"), source.to_dependency(&xtask_crate.directory));
    if xtask_crate.is_new {
        transaction.create_file(&manifest, &xtask::render_manifest(&dependency))?;
        let main = xtask_crate.directory.join("src/main.rs");
        if transaction.create_file(&main, xtask::MAIN_TEMPLATE)? {
            // Applies the repository's rustfmt settings. Without rustfmt, no gate checks them.
            let _ = rustfmt::format_file(files.root, &main);
        }
    } else {
        transaction.edit_file(&manifest, |text| {
            toml_editor::insert_entry(text, "dependencies", "gatework", dependency)
        })?;
    }
    if xtask_crate.is_member {
        transaction.edit_file("Cargo.toml".into(), |text| {
            add_to_workspace(text, xtask_crate, source, files)
        })?;
    }
    Ok(())
}

/// Returns the root manifest `text` with `xtask_crate` in `workspace.members`. Cargo expects every
/// package below a workspace root to be a member, so standalone ones go in `workspace.exclude`.
fn add_to_workspace(
    text: &str,
    xtask_crate: &XtaskCrate,
    source: &DependencySource,
    files: &ProjectFiles,
) -> Result<String> {
    let mut excluded: Vec<&Utf8Path> = Vec::new();
    if let DependencySource::Path(path) = source {
        excluded.extend((path.is_relative() && !path.starts_with("..")).then_some(path.as_path()));
    }
    if !toml_editor::parse_table(text)?.contains_key("workspace") {
        let mut directories: Vec<_> = files.find_directories_with("Cargo.toml").collect();
        directories.sort();
        for directory in directories.into_iter().filter(|directory| *directory != "") {
            if !excluded.iter().any(|other| directory.starts_with(other)) {
                excluded.push(directory);
            }
        }
    }
    let mut text = text.to_owned();
    if xtask_crate.is_new {
        text = add_workspace_path(&text, "members", &xtask_crate.directory)?;
    }
    excluded
        .into_iter()
        .try_fold(text, |text, directory| add_workspace_path(&text, "exclude", directory))
}

/// Returns the manifest `text` with `directory` in the array `workspace.<key>`, without duplicates.
fn add_workspace_path(text: &str, key: &str, directory: &Utf8Path) -> Result<String> {
    let manifest = toml_editor::parse_table(text)?;
    let mut items =
        get_entry(&manifest, "workspace", key).and_then(Value::as_array).into_iter().flatten();
    match items.any(|item| item.as_str().is_some_and(|item| directory == item)) {
        true => Ok(text.to_owned()),
        false => toml_editor::append_element(text, "workspace", key, directory.as_str()),
    }
}

/// Returns the cargo configuration `text` with the `xtask` alias and profile. An existing alias
/// leaves `text` unchanged, and an existing profile is kept.
fn add_alias_and_profile(
    text: &str,
    xtask_crate: &XtaskCrate,
    invocation: &CargoInvocation,
    files: &ProjectFiles,
) -> Result<String> {
    let config = toml_editor::parse_table(text)?;
    if get_entry(&config, "alias", "xtask").is_some() {
        return Ok(text.to_owned());
    }
    let selector = match (xtask_crate.is_member, files.contains("Cargo.lock")) {
        // Otherwise cargo would update a stale lock file before any `--locked` gate could see it.
        (true, true) => "--locked --package xtask",
        (true, false) => "--package xtask",
        (false, _) => "--manifest-path xtask/Cargo.toml",
    };
    let alias = xtask::build_alias(selector, !invocation.list_target_triples().is_empty());
    let text = toml_editor::insert_entry(text, "alias", "xtask", alias)?;
    let documents = [config, files.read_toml("Cargo.toml".into())];
    match documents.iter().any(|document| get_entry(document, "profile", "xtask").is_some()) {
        true => Ok(text),
        false => Ok(toml_editor::append_tables(&text, xtask::PROFILE_TEMPLATE)),
    }
}

/// Updates `Cargo.lock`, which also verifies that cargo can fetch gatework. Returns a note with
/// the existing dependencies whose versions changed, if any did.
fn update_lock_file(
    xtask_crate: &XtaskCrate,
    root: &Utf8Path,
    transaction: &mut FileTransaction,
) -> Result<Option<String>> {
    let workspace = if xtask_crate.is_member { Utf8Path::new("") } else { &xtask_crate.directory };
    transaction.back_up_file(&workspace.join("Cargo.lock"))?;
    let output = cargo::cli::update_lock_file(&root.join(workspace))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    if !output.status.success() {
        bail!(
            "cargo cannot add gatework, so nothing was changed. With --no-xtask it is not \
             needed.\n\n{}",
            stderr.trim_end()
        );
    }
    let upgrades: Vec<&str> = (stderr.lines().filter(|line| line.contains(" -> ")))
        .filter_map(|line| line.trim().split_once(' ')?.1.split(" (").next())
        .collect();
    Ok((!upgrades.is_empty())
        .then(|| format!("gatework needed newer versions: {}.", upgrades.join(", "))))
}

/// Returns a warning if `source` is a location that other machines do not have.
fn format_portability_note(source: &DependencySource, manifest: &Utf8Path) -> Option<String> {
    let location = match source {
        DependencySource::Path(path) if path.is_absolute() || path.starts_with("..") => {
            path.as_str()
        }
        DependencySource::Git { url, .. } if url.starts_with("file:") => url,
        _ => return None,
    };
    Some(format!(
        "{manifest} takes gatework from {location}.\nCargo cannot load this workspace on a machine \
         without that. Before you share it, name a git URL there."
    ))
}

fn get_entry<'a>(document: &'a Table, table: &str, key: &str) -> Option<&'a Value> {
    document.get(table)?.get(key)
}
