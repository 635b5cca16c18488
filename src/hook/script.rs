//! Installs, inspects and removes the `pre-push` file in git's hooks directory.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::unistd::{AccessFlags, access};

use super::project::Project;
use super::protocol::{PREVIOUS_HOOK_SUFFIX, is_gatework_script, render_script};
use crate::files::atomic_write::write_atomically;

/// The hook script of one project, whether or not it is installed.
pub struct HookScript {
    pub path: PathBuf,
    /// Where `install` moves an existing hook. The script runs that one after the checks.
    pub previous_hook_path: PathBuf,
    /// The hooks directory is inside this repository, so no other repository shares it.
    is_inside_repository: bool,
    /// The workspace root, relative to the repository's top level.
    relative_root: String,
    /// The shell words that start gatework.
    program: String,
}

/// What is at [`HookScript::path`].
#[derive(PartialEq)]
pub enum InstallState {
    Absent,
    /// A hook that gatework did not write.
    Foreign,
    /// A gatework script without execute permission, which git ignores.
    NotExecutable,
    /// A gatework script that differs from the one that `install` would write.
    Outdated,
    Installed,
}

impl HookScript {
    /// `program` is the shell words that start gatework, such as `cargo xtask`.
    pub fn locate(project: &Project, program: String) -> Result<HookScript> {
        let repository = &project.repository;
        let directory = repository.find_hooks_directory()?;
        // The directory may not exist yet, so resolve its nearest existing ancestor.
        let canonical_path =
            directory.ancestors().find_map(|path| path.canonicalize().ok()).unwrap_or_default();
        let is_inside_repository = [&repository.top_level, &repository.common_directory]
            .iter()
            .any(|base| base.canonicalize().is_ok_and(|base| canonical_path.starts_with(base)));
        Ok(HookScript {
            path: directory.join("pre-push"),
            previous_hook_path: directory.join(format!("pre-push{PREVIOUS_HOOK_SUFFIX}")),
            is_inside_repository,
            relative_root: project.relative_root.to_string(),
            program,
        })
    }

    pub fn read_state(&self) -> InstallState {
        match read_text_or_empty(&self.path) {
            _ if !has_directory_entry(&self.path) => InstallState::Absent,
            text if !is_gatework_script(&text) => InstallState::Foreign,
            _ if access(&self.path, AccessFlags::X_OK).is_err() => InstallState::NotExecutable,
            text if text != self.render_text() => InstallState::Outdated,
            _ => InstallState::Installed,
        }
    }

    pub fn has_previous_hook(&self) -> bool {
        has_directory_entry(&self.previous_hook_path)
    }

    /// Writes the script, after moving a foreign hook to `previous_hook_path`. Fails if that would
    /// overwrite a different hook, or if other repositories may share the hooks directory.
    pub fn install(&self) -> Result<()> {
        let (path, previous_path) = (self.path.display(), self.previous_hook_path.display());
        ensure!(
            self.is_inside_repository,
            "the hook path {path} is outside this repository, so other repositories may share it. \
             Run `git config core.hooksPath .git/hooks`, or make that hook call `{} hook run \"$@\"`",
            self.program
        );
        if self.read_state() == InstallState::Foreign {
            ensure!(
                !self.has_previous_hook()
                    || fs::read(&self.previous_hook_path).ok() == fs::read(&self.path).ok(),
                "there are two other hooks, {path} and {previous_path}; remove one, or merge them"
            );
            fs::rename(&self.path, &self.previous_hook_path)
                .with_context(|| format!("cannot move {path}"))?;
        }
        write_atomically(&self.path, self.render_text())?;
        fs::set_permissions(&self.path, fs::Permissions::from_mode(0o755))
            .with_context(|| format!("cannot make {path} executable"))
    }

    /// Removes the script and restores the previous hook. Returns false, and changes nothing, if
    /// no gatework script is installed.
    pub fn uninstall(&self) -> Result<bool> {
        let result = match self.read_state() {
            InstallState::Absent | InstallState::Foreign => return Ok(false),
            _ if self.has_previous_hook() => fs::rename(&self.previous_hook_path, &self.path),
            _ => fs::remove_file(&self.path),
        };
        result.map(|()| true).with_context(|| format!("cannot remove {}", self.path.display()))
    }

    fn render_text(&self) -> String {
        let previous_hook = read_text_or_empty(&self.previous_hook_path);
        render_script(&self.relative_root, &self.program, &previous_hook)
    }
}

/// Unlike [`Path::exists`], this is true for a dangling symlink.
fn has_directory_entry(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn read_text_or_empty(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
