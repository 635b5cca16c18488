//! The `init` command: detects what a repository uses, writes `gates.ron` and adds the xtask crate.
//! If any step fails, all changes are rolled back.

mod detect;
mod source;
mod templates;
mod transaction;
mod xtask;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};

use self::detect::ProjectFiles;
pub use self::source::SourceOption;
use self::templates::ProjectInfo;
pub use self::transaction::FileAction;
use self::transaction::FileTransaction;
use crate::cargo::{Cargo, CargoInvocation};
use crate::config::FILE_NAME;
use crate::env::Env;
use crate::git;

/// The result of `init`, for display.
pub struct InitSummary {
    pub root: Utf8PathBuf,
    /// Each file that `init` manages, relative to `root`, with the effect on it.
    pub files: Vec<(FileAction, Utf8PathBuf)>,
    /// Warnings and manual steps for the user.
    pub notes: Vec<String>,
    /// `cargo xtask` starts gatework.
    pub uses_xtask: bool,
}

/// Sets gatework up in the project that contains `current_directory`. If `source_option` is `None`,
/// no xtask crate is added.
pub fn initialize_project(
    current_directory: &Utf8Path,
    source_option: Option<SourceOption>,
) -> Result<InitSummary> {
    let env: Env = std::env::vars_os().collect();
    let project_directory = find_project_directory(current_directory);
    let cargo = Cargo::default();
    let is_rust = project_directory.join("Cargo.toml").is_file();
    let root = match is_rust {
        true => CargoInvocation::new_default_build(&cargo, project_directory, &env)
            .find_workspace_root(),
        false => project_directory.to_owned(),
    };
    let invocation = is_rust.then(|| CargoInvocation::new_default_build(&cargo, &root, &env));
    let files = ProjectFiles::load(&root)?;
    let mut project = ProjectInfo {
        rust: invocation
            .as_ref()
            .map(|invocation| detect::detect_cargo_workspace(&files, invocation))
            .transpose()?,
        node: detect::detect_node_packages(&files)?,
        uses_xtask: false,
    };

    let (mut transaction, mut notes) = (FileTransaction::new(&root), Vec::new());
    if let (Some(invocation), Some(source_option), Some(rust)) =
        (&invocation, source_option, &mut project.rust)
    {
        let setup = xtask::set_up_xtask(invocation, &files, &source_option, &mut transaction)?;
        rust.excludes_xtask |= setup.adds_member;
        (project.uses_xtask, notes) = (setup.starts_gatework, setup.notes);
    }
    transaction.create_file(FILE_NAME.into(), &templates::render_gates_ron(&project))?;
    Ok(InitSummary { files: transaction.commit(), root, notes, uses_xtask: project.uses_xtask })
}

/// Returns the nearest ancestor within the git repository that contains a manifest or `gates.ron`,
/// or `current_directory` if there is none.
fn find_project_directory(current_directory: &Utf8Path) -> &Utf8Path {
    let git_root = git::find_top_level(current_directory.as_std_path())
        .unwrap_or(current_directory.as_std_path());
    let has_manifest = |directory: &&Utf8Path| {
        ["Cargo.toml", "package.json", FILE_NAME].iter().any(|name| directory.join(name).is_file())
    };
    current_directory
        .ancestors()
        .take_while(|directory| directory.starts_with(git_root))
        .find(has_manifest)
        .unwrap_or(current_directory)
}
