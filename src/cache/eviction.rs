//! Evicts the least recently used records of a directory. A record's mtime is its last use.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use camino::{Utf8DirEntry, Utf8Path, Utf8PathBuf};

use crate::digest::Digest;
use crate::files::atomic_write::TEMP_FILE_PREFIX;

pub(super) const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const BLOCK_BYTES: u64 = 4096;

pub(super) struct RecordFile {
    pub path: Utf8PathBuf,
    age: Duration,
    /// The file's size, rounded up to whole blocks.
    disk_bytes: u64,
}

/// Marks the record at `path` as used, and returns whether it exists. To avoid a write on every
/// hit, the mtime is updated only if it is more than a day old.
pub(super) fn touch_record(path: &Path) -> bool {
    let Ok(mtime) = fs::metadata(path).and_then(|metadata| metadata.modified()) else {
        return false;
    };
    if mtime.elapsed().is_ok_and(|age| age > DAY) {
        let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
    }
    true
}

/// Returns the files in `dir` that gatework created: records, which are named by a digest, and the
/// temporary files of atomic writes.
pub(super) fn list_records(dir: &Utf8Path) -> Vec<RecordFile> {
    let is_record = |entry: &Utf8DirEntry| {
        Digest::from_hex(entry.file_name()).is_ok()
            || entry.file_name().starts_with(TEMP_FILE_PREFIX)
    };
    let stat_record = |entry: Utf8DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some(RecordFile {
            path: entry.into_path(),
            age: metadata.modified().ok()?.elapsed().unwrap_or_default(),
            disk_bytes: metadata.len().next_multiple_of(BLOCK_BYTES),
        })
    };
    let entries = dir.read_dir_utf8().into_iter().flatten().flatten();
    entries.filter(is_record).filter_map(stat_record).collect()
}

/// Removes the records in `dir` that are older than `max_age`, and the least recently used ones
/// that exceed a total of `max_bytes`.
pub(super) fn evict_records(dir: &Utf8Path, max_age: Duration, max_bytes: u64) {
    let mut records = list_records(dir);
    records.sort_by_key(|record| record.age);
    let mut total_bytes = 0;
    for record in records {
        total_bytes += record.disk_bytes;
        if total_bytes > max_bytes || record.age > max_age {
            let _ = fs::remove_file(record.path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_records_are_evicted_and_other_files_are_kept() {
        let temp_dir = tempfile::tempdir().unwrap();
        let dir = Utf8Path::from_path(temp_dir.path()).unwrap();
        let get_path = |age_days: u32| dir.join(blake3::hash(&age_days.to_le_bytes()).to_string());
        let ages = [2, 3, 4, 40];
        let records = ages.map(|age_days| (get_path(age_days), age_days));
        for (path, age_days) in records.into_iter().chain([(dir.join("notes"), 50)]) {
            fs::write(&path, "x").unwrap();
            File::open(path).unwrap().set_modified(SystemTime::now() - DAY * age_days).unwrap();
        }
        let list_remaining =
            || ages.into_iter().filter(|&age| get_path(age).exists()).collect::<Vec<_>>();
        evict_records(dir, DAY * 30, u64::MAX);
        assert_eq!(list_remaining(), [2, 3, 4]);
        assert!(touch_record(get_path(4).as_std_path()));
        evict_records(dir, DAY * 30, 2 * BLOCK_BYTES);
        assert_eq!(list_remaining(), [2, 4]);
        assert!(dir.join("notes").exists());
    }
}
