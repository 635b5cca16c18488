//! The records that describe a gate's latest run in one checkout.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Store, read_keyed_record};
use crate::cache::eviction::touch_record;
use crate::cache::key::KeyComponents;
use crate::digest::Digest;
use crate::files::checksummed;
use crate::files::paths::entry::{self, FileEntry};
use crate::files::paths::path::{self, TreePath};

/// The length of the hexadecimal key that precedes the JSON in a keyed record.
const KEY_PREFIX_LENGTH: usize = 2 * blake3::OUT_LEN;
/// A chunk of a file list has two to the power of this many entries on average.
const LIST_CHUNK_SIZE_BITS: u32 = 10;

/// The paths that a pass revealed, without their state.
#[derive(Serialize, Deserialize)]
pub enum StoredObservation {
    /// The id of a set of traced paths.
    Traced(#[serde(with = "crate::digest::hex")] Digest),
    Discovered(Vec<TreePath>),
}

/// The key components, input files and output files of a gate's latest pass.
#[derive(Serialize, Deserialize)]
pub struct LatestPass {
    pub components: KeyComponents,
    pub observation: StoredObservation,
    /// Covers the state of all input files.
    #[serde(with = "crate::digest::hex")]
    pub files_digest: Digest,
    /// The chunk names of the list of input files, for [`Store::read_file_list`].
    pub input_chunks: Vec<String>,
    /// The chunk names of the list of output files.
    pub output_chunks: Vec<String>,
}

impl Store {
    /// Returns true if the last run of `job_name` in this checkout passed with `key`.
    pub fn is_last_run(&self, job_name: &str, key: Digest) -> bool {
        read_keyed_record(&self.get_last_run_path(job_name), key).is_some()
    }

    pub fn write_last_run(&self, job_name: &str, key: Digest) -> Result<()> {
        self.write_keyed_record(&self.get_last_run_path(job_name), key, &())
    }

    pub fn remove_last_run(&self, job_name: &str) {
        let _ = fs::remove_file(self.get_last_run_path(job_name));
    }

    /// Returns why the last pass of `job_name` in this checkout was not stored, if it was not.
    pub fn read_refusal(&self, job_name: &str) -> Option<String> {
        checksummed::read_json(&self.get_refusal_path(job_name))
    }

    /// Errors are ignored, because only an explanation depends on this record.
    pub fn write_refusal(&self, job_name: &str, reason: Option<String>) {
        let path = self.get_refusal_path(job_name);
        match reason {
            Some(reason) => drop(checksummed::write_json(&path, &reason)),
            None => drop(fs::remove_file(path)),
        }
    }

    pub fn read_latest_pass(&self, job_name: &str) -> Option<LatestPass> {
        let record = checksummed::read(&self.get_latest_path(job_name))?;
        serde_json::from_slice(record.get(KEY_PREFIX_LENGTH..)?).ok()
    }

    /// If the latest pass of `job_name` has `key`, marks it as recently used and returns true.
    pub fn touch_latest_pass(&self, job_name: &str, key: Digest) -> bool {
        let path = self.get_latest_path(job_name);
        read_keyed_record(&path, key).is_some() && touch_record(&path)
    }

    /// Replaces the latest pass of `job_name`.
    pub fn write_latest_pass(
        &self,
        job_name: &str,
        key: Digest,
        latest: &LatestPass,
    ) -> Result<()> {
        self.write_refusal(job_name, None);
        self.write_keyed_record(&self.get_latest_path(job_name), key, latest)
    }

    /// Reads and concatenates the chunks `chunk_names`. Returns `None` if one is missing.
    pub fn read_file_list(&self, chunk_names: &[String]) -> Option<Vec<FileEntry>> {
        let mut entries = Vec::new();
        for name in chunk_names {
            entries.extend(checksummed::read_json::<Vec<FileEntry>>(&self.get_chunk_path(name))?);
        }
        Some(entries)
    }

    /// Splits `entries` into chunks, writes those that are not stored yet, and returns all names.
    pub fn write_file_list(&self, entries: &[FileEntry]) -> Result<Vec<String>> {
        self.create_local_directories()?;
        let is_boundary =
            |entry: &FileEntry| path::is_chunk_boundary(&entry.path.0, LIST_CHUNK_SIZE_BITS);
        let write_chunk = |chunk: &[FileEntry]| {
            let name = entry::hash_entries(chunk).to_string();
            let path = self.get_chunk_path(&name);
            if !touch_record(&path) {
                checksummed::write_json(&path, &chunk)?;
            }
            Ok(name)
        };
        entries.split_inclusive(is_boundary).map(write_chunk).collect()
    }

    fn get_latest_path(&self, job_name: &str) -> PathBuf {
        self.local_state.get_record_path("latest", job_name)
    }

    fn get_refusal_path(&self, job_name: &str) -> PathBuf {
        // No name contains a NUL byte.
        self.get_latest_path(&format!("{job_name}\0refusal"))
    }

    fn get_last_run_path(&self, job_name: &str) -> PathBuf {
        self.get_latest_path(&format!("{job_name}\0run"))
    }

    fn get_chunk_path(&self, name: &str) -> PathBuf {
        self.local_state.path().join("lists").join(name).into()
    }
}
