//! Removes files and directory trees, including read-only directories, without entering mount
//! points.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};

use super::paths::entry::FileKind;
use super::paths::file_stat::FileStat;

/// Like [`remove_tree`], but fails if anything remains at `path`. A missing `path` is not an error.
pub fn remove_path(path: &Path) -> Result<()> {
    let result = match FileStat::from_path(path).kind {
        FileKind::Missing => Ok(()),
        FileKind::Directory => {
            remove_tree(path);
            // `remove_tree` reports no error, so a second attempt supplies the cause.
            if path.exists() { fs::remove_dir(path) } else { Ok(()) }
        }
        _ => fs::remove_file(path),
    };
    result.with_context(|| format!("cannot remove {}", path.display()))
}

/// Removes `path` recursively, making read-only directories writable first. Errors are ignored.
///
/// Unlike [`fs::remove_dir_all`] it never enters a mount point, because a gate may have mounted the
/// user's tree there; it tries to unmount it instead. `rmdir` fails with `EBUSY` on any mount
/// point, even on a bind mount within one file system.
pub fn remove_tree(path: &Path) {
    let result = fs::remove_dir(path).or_else(|error| match error.kind() {
        ErrorKind::NotADirectory => fs::remove_file(path),
        _ => Err(error),
    });
    match result.map_err(|error| error.kind()) {
        Err(ErrorKind::ResourceBusy) if try_unmount(path) => remove_tree(path),
        Err(ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists) => {
            let _ = fs::set_permissions(path, fs::Permissions::from_mode(0o700));
            let entries = fs::read_dir(path).into_iter().flatten().flatten();
            let children: Vec<_> = entries.map(|entry| entry.path()).collect();
            children.iter().for_each(|child| remove_tree(child));
            let _ = fs::remove_dir(path);
        }
        _ => {}
    }
}

/// Detaches the mount at `path`. Returns whether that succeeded.
#[cfg(target_os = "linux")]
fn try_unmount(path: &Path) -> bool {
    use nix::mount::{MntFlags, MsFlags, mount, umount2};
    const NONE: Option<&str> = None;
    // With shared propagation, unmounting a recursive bind mount would also unmount the mounts
    // under its source.
    mount(NONE, path, NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)
        .and_then(|()| umount2(path, MntFlags::MNT_DETACH | MntFlags::UMOUNT_NOFOLLOW))
        .is_ok()
}

#[cfg(not(target_os = "linux"))]
fn try_unmount(_path: &Path) -> bool {
    false
}
