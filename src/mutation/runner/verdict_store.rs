//! Saves verdicts in the state directory, so that a later run reuses them and a killed run resumes.

use std::cmp::Reverse;
use std::fs;

use anyhow::Result;
use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::files::atomic_write::write_atomically;
use crate::files::remove_tree;
use crate::mutation::catalogue::spec::{MutantSpec, compute_digest};
use crate::mutation::grading::entry::ReportEntry;
use crate::mutation::grading::verdict::Verdict;
use crate::workspace::Workspace;

/// The number of keys, besides the current one, whose verdicts are kept.
const MAX_OTHER_KEYS: usize = 7;

/// The number of hexadecimal digits of a digest that are used in a file name.
const FILE_NAME_DIGITS: usize = 32;

#[derive(Serialize, Deserialize)]
pub struct SavedVerdict {
    pub entry: ReportEntry,
    /// `entry` is a catch whose confirmation run, without the mutant, has not happened yet.
    pub unconfirmed: bool,
}

/// The verdicts for one key: a directory with one JSON file per spec.
pub struct VerdictStore {
    directory: Utf8PathBuf,
}

impl VerdictStore {
    /// `key` must cover every input of a verdict except its spec. Deletes the directories of other
    /// keys, apart from the `MAX_OTHER_KEYS` most recently modified.
    pub fn open(workspace: &Workspace, key: Digest) -> Result<Self> {
        let parent = workspace.create_state_subdir("mutate")?;
        let directory = parent.join(&key.to_hex()[..FILE_NAME_DIGITS]);
        let mut other_entries: Vec<_> =
            fs::read_dir(&parent)?.flatten().filter(|entry| entry.path() != directory).collect();
        other_entries.sort_by_cached_key(|entry| {
            Reverse(entry.metadata().and_then(|metadata| metadata.modified()).ok())
        });
        other_entries.iter().skip(MAX_OTHER_KEYS).for_each(|entry| remove_tree(&entry.path()));
        Ok(VerdictStore { directory })
    }

    /// Returns `None` if the file for `spec` is missing or corrupt.
    pub fn load_verdict(&self, spec: &MutantSpec) -> Option<SavedVerdict> {
        let saved: SavedVerdict =
            serde_json::from_slice(&fs::read(self.get_path(spec)).ok()?).ok()?;
        (saved.entry.id == spec.id).then_some(saved)
    }

    /// `ERROR` and `TIMED_OUT` may be caused by the machine's load or state, so they are not saved.
    /// They delete an earlier verdict instead.
    pub fn save_verdict(&self, spec: &MutantSpec, saved: &SavedVerdict) -> Result<()> {
        let path = self.get_path(spec);
        if !matches!(saved.entry.outcome, Verdict::Error | Verdict::TimedOut) {
            write_atomically(path, serde_json::to_vec(saved)?)?;
        } else if path.exists() {
            fs::remove_file(path)?;
        }
        Ok(())
    }

    fn get_path(&self, spec: &MutantSpec) -> Utf8PathBuf {
        self.directory.join(&compute_digest(spec).to_hex()[..FILE_NAME_DIGITS])
    }
}
