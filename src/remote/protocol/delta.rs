//! Delta encoding of a file list, for a receiver that has an older version of it.
//!
//! Both sides partition their entries into buckets by a hash of the path. Only the buckets whose
//! digests differ are sent, so the sender keeps no record of earlier transfers.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::files::paths::entry::{self, FileEntry};

const BUCKET_COUNT: usize = 256;

/// The digest of each bucket of a file list. An empty bucket has the digest 0.
#[derive(Serialize, Deserialize)]
pub struct TreeSummary(Vec<u128>);

/// The changes that turn the receiver's file list into the sender's.
#[derive(Serialize, Deserialize)]
pub struct TreeDelta {
    /// The indices of the buckets that differ, in ascending order.
    replaced_buckets: Vec<u8>,
    /// The complete new contents of those buckets.
    entries: Vec<FileEntry>,
    /// The digest of the sender's complete list.
    list_digest: String,
}

/// Applying a delta did not produce the sender's file list.
#[derive(Debug)]
pub struct DigestMismatch;

impl fmt::Display for DigestMismatch {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("the digest of the received file list does not match the sender's")
    }
}

impl std::error::Error for DigestMismatch {}

impl TreeSummary {
    pub fn from_entries(entries: &[FileEntry]) -> TreeSummary {
        let mut encoded_buckets = vec![Vec::new(); BUCKET_COUNT];
        for file in entries {
            entry::encode_entry(
                &mut encoded_buckets[usize::from(compute_bucket(file))],
                &file.path.0,
                file.kind,
                file.digest,
            );
        }
        let hash_bucket = |encoded: &Vec<u8>| {
            let hash = blake3::hash(encoded);
            u128::from_le_bytes(std::array::from_fn(|index| hash.as_bytes()[index]))
        };
        TreeSummary(
            encoded_buckets
                .iter()
                .map(|encoded| if encoded.is_empty() { 0 } else { hash_bucket(encoded) })
                .collect(),
        )
    }
}

impl TreeDelta {
    /// Computes the delta from the list that `receiver` summarises to `entries`, which must be
    /// sorted by path.
    pub fn compute(receiver: &TreeSummary, entries: &[FileEntry]) -> TreeDelta {
        let sender = TreeSummary::from_entries(entries);
        let is_different =
            |index: u8| receiver.0.get(usize::from(index)) != sender.0.get(usize::from(index));
        TreeDelta {
            replaced_buckets: (0..=u8::MAX).filter(|index| is_different(*index)).collect(),
            entries: entries
                .iter()
                .filter(|file| is_different(compute_bucket(file)))
                .cloned()
                .collect(),
            list_digest: entry::hash_entries(entries).to_string(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.replaced_buckets.is_empty()
    }

    /// Updates `entries`, the receiver's list, and verifies that it then equals the sender's.
    pub fn apply(self, entries: &mut Vec<FileEntry>) -> Result<(), DigestMismatch> {
        entries.retain(|file| self.replaced_buckets.binary_search(&compute_bucket(file)).is_err());
        entries.extend(self.entries);
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        let has_expected_digest =
            entry::hash_entries(entries).to_hex().as_str() == self.list_digest;
        has_expected_digest.then_some(()).ok_or(DigestMismatch)
    }
}

/// Hashes the path of `entry`. The result must be equal in all builds, which rules out std's
/// hasher.
fn compute_bucket(entry: &FileEntry) -> u8 {
    entry.path.0.iter().fold(0u8, |sum, byte| sum.wrapping_mul(31).wrapping_add(*byte))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::paths::entry::FileKind;

    /// Builds up to `count` entries. `get_version` returns a file's content, or `None` to omit it.
    fn build_entries(
        count: usize,
        mut get_version: impl FnMut(usize) -> Option<u8>,
    ) -> Vec<FileEntry> {
        let build_entry = |number| {
            let path = format!("src/{number:05}.rs").as_str().into();
            Some(FileEntry {
                path,
                kind: FileKind::File,
                digest: blake3::hash(&[get_version(number)?]),
            })
        };
        (0..count).filter_map(build_entry).collect()
    }

    #[test]
    fn applying_a_delta_reproduces_the_senders_list() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..50 {
            let mut generate_entries =
                || build_entries(300, |_| Some(random.u8(..3)).filter(|version| *version > 0));
            let (mut old, new) = (generate_entries(), generate_entries());
            TreeDelta::compute(&TreeSummary::from_entries(&old), &new).apply(&mut old).unwrap();
            assert_eq!(old, new);
        }
    }

    #[test]
    fn delta_is_small_for_one_edit_and_empty_for_none() {
        let (old, new) = (
            build_entries(5000, |_| Some(0)),
            build_entries(5000, |index| Some(u8::from(index == 9))),
        );
        assert!(TreeDelta::compute(&TreeSummary::from_entries(&old), &old).is_empty());
        assert!(
            (1..100).contains(
                &TreeDelta::compute(&TreeSummary::from_entries(&old), &new).entries.len()
            )
        );
    }

    #[test]
    fn delta_for_a_different_list_is_rejected() {
        let (old, mut other) = (build_entries(9, |_| Some(0)), build_entries(9, |_| Some(1)));
        assert!(
            TreeDelta::compute(&TreeSummary::from_entries(&old), &old).apply(&mut other).is_err()
        );
    }
}
