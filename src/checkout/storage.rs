//! Allocates, locks and removes the directories of scratch checkouts.
//!
//! A checkout's directory is `$XDG_CACHE_HOME/gatework/<project>/<name>`, where `<project>` is a
//! hash of the workspace root or of a remote project's id.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;

use anyhow::{Context, Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};

use crate::env::Env;
use crate::files::remove_path;
use crate::files::state_dir::find_user_cache_dir;

/// The file in a project's directory that holds its project id, from which orphans are detected.
const OWNER_FILE_NAME: &str = "owner";

/// The directory of one checkout, exclusively locked while this value exists.
pub struct CheckoutSlot {
    /// Canonical, because callers compare it with the canonical paths that cargo and git print.
    pub directory: Utf8PathBuf,
    _lock_file: File,
}

impl CheckoutSlot {
    /// Locks the first unlocked directory among `name`, `name-2`, … of the project, creating it if
    /// necessary. For a local checkout, `project_id` is the absolute path of the workspace root.
    pub fn acquire(project_id: &str, name: &str, env: &Env) -> Result<CheckoutSlot> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        ensure!(
            !name.is_empty() && name.bytes().all(is_allowed),
            "invalid scratch checkout name `{name}`: expected ASCII letters, digits, `-` or `_`"
        );
        let project_directory = get_project_directory(project_id, env)?;
        if !project_directory.join(OWNER_FILE_NAME).exists() {
            create_private_directory(&project_directory)?;
            fs::write(project_directory.join(".gitignore"), "*\n")?;
            fs::write(project_directory.join(OWNER_FILE_NAME), project_id)?;
            project_directory.parent().into_iter().for_each(remove_orphaned_projects);
        }
        let mut slot_number = 1;
        loop {
            let slot_name =
                if slot_number == 1 { name.to_owned() } else { format!("{name}-{slot_number}") };
            let directory = project_directory.join(slot_name);
            if let Some(lock_file) = try_lock(&directory)? {
                create_private_directory(&directory)?;
                return Ok(CheckoutSlot {
                    directory: directory.canonicalize_utf8()?,
                    _lock_file: lock_file,
                });
            }
            slot_number += 1;
        }
    }
}

/// Creates `directory` and its parents with mode 0700, because `carry` files may contain secrets.
fn create_private_directory(directory: &Utf8Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory).with_context(|| {
        format!(
            "cannot create {directory} for a scratch checkout; \
             set XDG_CACHE_HOME to use another directory"
        )
    })
}

fn get_project_directory(project_id: &str, env: &Env) -> Result<Utf8PathBuf> {
    let cache_directory = find_user_cache_dir(env)
        .context("scratch checkouts need a cache directory: set HOME or XDG_CACHE_HOME")?;
    Ok(cache_directory.join(&blake3::hash(project_id.as_bytes()).to_hex()[..12]))
}

/// Locks the checkout at `directory`, or returns `None` if it is in use. The lock file is a sibling
/// of `directory`, so that the directory can be removed while the lock is held.
fn try_lock(directory: &Utf8Path) -> Result<Option<File>> {
    let path = directory.with_extension("lock");
    let file = File::options()
        .create(true)
        .append(true)
        .open(&path)
        .with_context(|| format!("cannot open {path}"))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => {
            Err(error).with_context(|| format!("cannot lock {path}"))
        }
    }
}

/// Removes the scratch checkouts of the workspace at `root`, except those in use. Returns how many
/// are in use.
pub fn remove_checkouts(root: &Utf8Path, env: &Env) -> Result<usize> {
    get_project_directory(root.as_str(), env)
        .map_or(Ok(0), |directory| remove_unlocked_checkouts(&directory))
}

/// Returns the number of checkouts in `project_directory` that were locked and therefore kept.
fn remove_unlocked_checkouts(project_directory: &Utf8Path) -> Result<usize> {
    let mut locked_count = 0;
    let entries = project_directory.read_dir_utf8().into_iter().flatten().flatten();
    for checkout in entries.filter(|entry| entry.path().is_dir()) {
        match try_lock(checkout.path())? {
            Some(_lock_file) => remove_path(checkout.path().as_std_path())?,
            None => locked_count += 1,
        }
    }
    Ok(locked_count)
}

/// Removes the project directories in `cache_directory` whose workspace root no longer exists.
/// Errors are ignored.
fn remove_orphaned_projects(cache_directory: &Utf8Path) {
    for project in cache_directory.read_dir_utf8().into_iter().flatten().flatten() {
        let root = Utf8PathBuf::from(
            fs::read_to_string(project.path().join(OWNER_FILE_NAME)).unwrap_or_default(),
        );
        if root.is_absolute()
            && matches!(root.try_exists(), Ok(false))
            && matches!(remove_unlocked_checkouts(project.path()), Ok(0))
        {
            let _ = remove_path(project.path().as_std_path());
        }
    }
}
