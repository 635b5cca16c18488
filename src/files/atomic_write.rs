//! Replaces a file atomically, so that a reader sees either the old content or all of the new.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};

/// Starts the name of each temporary file, which a killed process can leave behind.
pub const TEMP_FILE_PREFIX: &str = ".draft-";

/// Writes `bytes` to a temporary file and renames it to `path`, or to its target if `path` is a
/// symlink.
///
/// Creates missing parent directories. A FIFO or a device, such as `/dev/stdout`, is appended to
/// instead of replaced.
pub fn write_atomically(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> Result<()> {
    static TEMP_FILE_COUNT: AtomicU64 = AtomicU64::new(0);
    let path = path.as_ref();
    let write_file = || {
        let is_device = path.starts_with("/dev/") && !path.starts_with("/dev/shm");
        if is_device || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            return fs::OpenOptions::new().append(true).open(path)?.write_all(bytes.as_ref());
        }
        let path = &fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        path.parent().map(fs::create_dir_all).transpose()?;
        let suffix = TEMP_FILE_COUNT.fetch_add(1, Ordering::Relaxed);
        let temp_path =
            path.with_file_name(format!("{TEMP_FILE_PREFIX}{}-{suffix}", std::process::id()));
        fs::write(&temp_path, &bytes).and_then(|()| fs::rename(&temp_path, path)).inspect_err(
            |_| {
                let _ = fs::remove_file(&temp_path);
            },
        )
    };
    write_file().with_context(|| format!("cannot write {}", path.display()))
}
