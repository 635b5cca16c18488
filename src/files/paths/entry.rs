//! [`FileEntry`]: the record of one file in a cache entry or a manifest, and the hashing and
//! comparison of lists of them.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::path::TreePath;
use crate::digest::Digest;

/// The type of a file. The discriminants are part of cache keys and of the stat index's file
/// format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileKind {
    /// A regular file without the owner's execute bit.
    File,
    /// A regular file with the owner's execute bit.
    Executable,
    /// A symbolic link. Its content is the target path.
    Symlink,
    Directory,
    /// A FIFO, socket or device. It is never opened.
    Special,
    /// Nothing exists at the path.
    Missing,
}

impl FileKind {
    /// Every variant, indexed by its discriminant.
    pub const ALL: [FileKind; 6] = [
        FileKind::File,
        FileKind::Executable,
        FileKind::Symlink,
        FileKind::Directory,
        FileKind::Special,
        FileKind::Missing,
    ];

    /// Whether this is a regular file, with or without the execute bit.
    pub fn is_regular(self) -> bool {
        matches!(self, FileKind::File | FileKind::Executable)
    }

    /// Whether a file of this kind has content that can be hashed and copied.
    pub fn has_content(self) -> bool {
        matches!(self, FileKind::File | FileKind::Executable | FileKind::Symlink)
    }
}

/// One version of a file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileEntry {
    /// With a trailing slash, it denotes the target of the symlink at this path.
    pub path: TreePath,
    pub kind: FileKind,
    /// The digest of the content. All zeros if `kind` has none.
    #[serde(with = "crate::digest::hex")]
    pub digest: Digest,
}

/// Appends one file to `buffer` for hashing. A path contains no NUL byte, so the encoding is
/// unambiguous.
pub fn encode_entry(buffer: &mut Vec<u8>, path: &[u8], kind: FileKind, digest: Digest) {
    buffer.extend_from_slice(path);
    buffer.extend_from_slice(&[0, kind as u8]);
    buffer.extend_from_slice(digest.as_bytes());
}

/// Hashes the path, kind and digest of each of `entries`, in order.
pub fn hash_entries(entries: &[FileEntry]) -> Digest {
    let mut buffer = Vec::new();
    entries
        .iter()
        .for_each(|entry| encode_entry(&mut buffer, &entry.path.0, entry.kind, entry.digest));
    blake3::hash(&buffer)
}

/// Returns one message for each file that differs between `before` and `after`, which must be
/// sorted by path.
pub fn describe_differences(before: &[FileEntry], after: &[FileEntry]) -> Vec<String> {
    let [mut before, mut after] = [before, after]
        .map(|entries| entries.iter().filter(|entry| entry.kind != FileKind::Missing).peekable());
    let mut messages = Vec::new();
    loop {
        let order = match (before.peek(), after.peek()) {
            (None, None) => return messages,
            (Some(_), None) => Ordering::Less,
            (None, Some(_)) => Ordering::Greater,
            (Some(old), Some(new)) => old.path.cmp(&new.path),
        };
        let (entry, change) =
            match (before.next_if(|_| order.is_le()), after.next_if(|_| order.is_ge())) {
                (Some(old), None) => (old, "was removed"),
                (None, Some(new)) => (new, "was added"),
                (Some(old), Some(new)) if old.digest != new.digest => (new, "changed"),
                (Some(old), Some(new)) => match (old.kind, new.kind) {
                    (FileKind::Executable, FileKind::File) => (new, "is no longer executable"),
                    (FileKind::File, FileKind::Executable) => (new, "became executable"),
                    (old_kind, new_kind) if old_kind != new_kind => (new, "changed its file type"),
                    _ => continue,
                },
                (None, None) => return messages,
            };
        messages.push(match entry.path.0.strip_suffix(b"/") {
            Some(symlink) => format!("the target of the link {} {change}", TreePath::from(symlink)),
            None => format!("file {} {change}", entry.path),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn make_entry(path: &str, kind: FileKind, content: &str) -> FileEntry {
        FileEntry { path: path.into(), kind, digest: blake3::hash(content.as_bytes()) }
    }

    #[test]
    fn each_difference_is_described_with_its_path() {
        let before = [
            make_entry("a", FileKind::File, "1"),
            make_entry("b", FileKind::Executable, "1"),
            make_entry("c", FileKind::File, "1"),
            make_entry("d", FileKind::Missing, ""),
            make_entry("same", FileKind::File, "1"),
        ];
        let after = [
            make_entry("a", FileKind::File, "2"),
            make_entry("b", FileKind::File, "1"),
            make_entry("d", FileKind::File, "1"),
            make_entry("same", FileKind::File, "1"),
        ];
        assert_eq!(
            describe_differences(&before, &after),
            [
                "file a changed",
                "file b is no longer executable",
                "file c was removed",
                "file d was added"
            ]
        );
    }

    #[test]
    fn path_kind_and_content_each_change_the_digest() {
        let original_digest = hash_entries(&[make_entry("a", FileKind::File, "1")]);
        for modified in [
            make_entry("b", FileKind::File, "1"),
            make_entry("a", FileKind::Executable, "1"),
            make_entry("a", FileKind::File, "2"),
        ] {
            assert_ne!(original_digest, hash_entries(&[modified]));
        }
    }
}
