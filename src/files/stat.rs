//! Reads a [`FileStat`], and hashes that version of the file without a race.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag};
use nix::libc;
use nix::sys::stat::{self, Mode};
#[cfg(target_os = "linux")]
use nix::sys::time::TimeValLike;

use super::paths::entry::FileKind;
use super::paths::file_stat::{FileStat, NANOS_PER_SECOND};
use crate::digest::Digest;

/// Returns the current time in nanoseconds since the Unix epoch, the unit of [`FileStat`]'s
/// timestamps.
pub fn get_unix_nanos() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_nanos() as i64)
}

/// Returns the current time, after waiting until the clock that stamps files has reached it. Earlier
/// writes then have an earlier ctime, and later writes do not. The wait is at most one timer tick.
pub fn start_interval() -> i64 {
    let started_at = get_unix_nanos();
    #[cfg(target_os = "linux")]
    while nix::time::ClockId::CLOCK_REALTIME_COARSE.now().is_ok_and(|now| {
        (started_at - NANOS_PER_SECOND..started_at).contains(&now.num_nanoseconds())
    }) {
        std::thread::sleep(Duration::from_micros(250));
    }
    started_at
}

/// Joins the byte string `path` to `root`. As with [`Path::join`], an absolute `path` replaces
/// `root`.
pub fn join_path(root: &Path, path: &[u8]) -> PathBuf {
    root.join(OsStr::from_bytes(path))
}

impl FileStat {
    /// Calls `lstat`: if `path` is a symlink, describes the symlink itself.
    pub fn from_path(path: &Path) -> FileStat {
        FileStat::from_path_at(AT_FDCWD, path.as_os_str().as_bytes())
    }

    /// Calls `stat`: if `path` is a symlink, describes its target.
    pub fn from_path_following_links(path: &Path) -> FileStat {
        FileStat::from_stat_result(stat::stat(path))
    }

    /// Like [`FileStat::from_path`], with `path` relative to the open `directory`.
    pub(super) fn from_path_at(directory: impl AsFd, path: &[u8]) -> FileStat {
        FileStat::from_stat_result(stat::fstatat(directory, path, AtFlags::AT_SYMLINK_NOFOLLOW))
    }

    #[allow(clippy::unnecessary_cast, reason = "the types of these fields differ between systems")]
    fn from_stat_result(result: nix::Result<libc::stat>) -> FileStat {
        let stat = match result {
            Ok(stat) => stat,
            Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP | Errno::ENAMETOOLONG) => {
                return FileStat::MISSING;
            }
            // A file may exist there. Treat it as one, so that reading it fails and reports the
            // cause.
            Err(_) => return FileStat { kind: FileKind::File, ..FileStat::MISSING },
        };
        let kind = match stat.st_mode & libc::S_IFMT {
            libc::S_IFREG if stat.st_mode & 0o100 != 0 => FileKind::Executable,
            libc::S_IFREG => FileKind::File,
            libc::S_IFLNK => FileKind::Symlink,
            libc::S_IFDIR => FileKind::Directory,
            _ => return FileStat { kind: FileKind::Special, ..FileStat::MISSING },
        };
        let to_nanos = |seconds: i64, nanoseconds: i64| {
            seconds.saturating_mul(NANOS_PER_SECOND).saturating_add(nanoseconds)
        };
        FileStat {
            kind,
            size: stat.st_size as u64,
            inode: stat.st_ino as u64,
            mtime: to_nanos(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            ctime: to_nanos(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
        }
    }

    /// Sleeps until any further write is certain to change the ctime. `self` was taken no later
    /// than `scanned_at`.
    pub(super) fn wait_for_clock_tick(&self, scanned_at: Instant) {
        let granularity = self.get_clock_granularity();
        let remaining_by_ctime =
            self.ctime.saturating_add(granularity).saturating_sub(get_unix_nanos());
        // This bound applies when the file system's clock is ahead of the system clock.
        let remaining_by_scan = granularity.saturating_sub(scanned_at.elapsed().as_nanos() as i64);
        if let Ok(remaining @ 1..) = u64::try_from(remaining_by_ctime.min(remaining_by_scan)) {
            std::thread::sleep(Duration::from_nanos(remaining));
        }
    }

    /// Hashes the content at `path`, and fails unless the file's `stat` data still equals `self`
    /// afterwards. A kind without content has an all-zero digest.
    pub(super) fn hash_content(&self, path: &Path, scanned_at: Instant) -> io::Result<Digest> {
        if !self.kind.has_content() {
            return Ok(Digest::from_bytes([0; 32]));
        }
        self.wait_for_clock_tick(scanned_at);
        let (digest, final_stat) = if self.kind == FileKind::Symlink {
            (
                blake3::hash(std::fs::read_link(path)?.as_os_str().as_bytes()),
                FileStat::from_path(path),
            )
        } else {
            // Without `O_NONBLOCK`, `open` would block indefinitely if a FIFO has just replaced the
            // file.
            let flags = OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
            let file = File::from(nix::fcntl::open(path, flags, Mode::empty())?);
            let digest = blake3::Hasher::new().update_reader(&file)?.finalize();
            (digest, FileStat::from_stat_result(stat::fstat(&file)))
        };
        if final_stat == *self {
            Ok(digest)
        } else {
            Err(io::Error::other("it changed while it was being read"))
        }
    }
}
