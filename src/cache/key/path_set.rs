//! The paths that a trace found, in the form in which they are stored, and the key of their state.
//!
//! A set is split into chunks at boundaries that depend only on the paths. Gates that read mostly
//! the same files therefore share most chunks, and a run evaluates each chunk once.

use crate::digest::Digest;
use crate::files::paths::byte_reader::{ByteReader, append_bytes};
use crate::files::paths::entry::{self, FileKind};
use crate::files::paths::path::{self, TreePath};
use crate::trace::analysis::event::DirectoryEntries;
use crate::trace::analysis::history::Dependency;

/// A chunk has two to the power of this many paths on average.
const CHUNK_SIZE_BITS: u32 = 7;

/// One path of a set, which each checkout resolves for itself.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct StoredPath {
    /// The variable whose value `path` is relative to. If it is `None`, `path` is absolute or
    /// relative to the root.
    pub variable: Option<String>,
    pub path: TreePath,
    pub dependency: Dependency,
}

/// Sorts `paths`, and returns the encoding of each of their chunks.
pub fn encode_chunks(mut paths: Vec<StoredPath>) -> Vec<Vec<u8>> {
    paths.sort_unstable();
    paths.dedup();
    let is_boundary =
        |stored: &StoredPath| path::is_chunk_boundary(&stored.path.0, CHUNK_SIZE_BITS);
    let encode_chunk = |chunk: &[StoredPath]| {
        let mut bytes = Vec::new();
        for StoredPath { variable, path, dependency } in chunk {
            bytes.push(*dependency as u8);
            append_bytes(&mut bytes, variable.as_deref().unwrap_or_default().as_bytes());
            append_bytes(&mut bytes, &path.0);
        }
        bytes
    };
    paths.split_inclusive(is_boundary).map(encode_chunk).collect()
}

/// Returns `None` if `bytes` is malformed.
pub fn decode_chunk(bytes: &[u8]) -> Option<Vec<StoredPath>> {
    let (mut reader, mut paths) = (ByteReader(bytes), Vec::new());
    while !reader.0.is_empty() {
        let dependency = *Dependency::ALL.get(usize::from(reader.read_u8()?))?;
        let variable = match reader.read_bytes()? {
            [] => None,
            name => Some(str::from_utf8(name).ok()?.to_owned()),
        };
        paths.push(StoredPath { variable, path: reader.read_bytes()?.into(), dependency });
    }
    Some(paths)
}

pub fn encode_digests(digests: impl IntoIterator<Item = Digest>) -> Vec<u8> {
    digests.into_iter().flat_map(<[u8; blake3::OUT_LEN]>::from).collect()
}

pub fn decode_digests(bytes: &[u8]) -> Vec<Digest> {
    bytes.as_chunks().0.iter().copied().map(Digest::from_bytes).collect()
}

/// Hashes the state of the chunk `chunk_id`: the kind and the digest of each of its paths, in order.
pub fn hash_states(
    chunk_id: Digest,
    states: impl IntoIterator<Item = (FileKind, Digest)>,
) -> Digest {
    let mut buffer = chunk_id.as_bytes().to_vec();
    for (kind, digest) in states {
        entry::encode_entry(&mut buffer, b"", kind, digest);
    }
    blake3::hash(&buffer)
}

/// Removes from the `entries` of `directory`, which is relative to the root, those that exist during
/// every run but not before it, or whose type differs between worktrees.
pub fn remove_implied_entries(directory: &[u8], entries: &mut DirectoryEntries) {
    let implied_names: &[&[u8]] = match directory {
        b"." => &[b".git", b"target"],
        b"target" => &[b"gatework"],
        _ => return,
    };
    entries.retain(|(name, _)| !implied_names.contains(&&name[..]));
}

pub fn hash_listing(entries: &DirectoryEntries) -> Digest {
    let mut buffer = Vec::new();
    for (name, kind) in entries {
        append_bytes(&mut buffer, name);
        buffer.push(*kind as u8);
    }
    blake3::hash(&buffer)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn build_path(path: &str, dependency: Dependency) -> StoredPath {
        StoredPath { variable: None, path: path.into(), dependency }
    }

    fn build_sources(count: usize) -> Vec<StoredPath> {
        (0..count)
            .map(|index| build_path(&format!("src/{index}.rs"), Dependency::Content))
            .collect()
    }

    #[test]
    fn chunks_decode_to_the_sorted_paths_whatever_their_order() {
        let mut paths = build_sources(1000);
        paths.push(StoredPath {
            variable: Some("TMPDIR".into()),
            path: TreePath(b"\xff\n".to_vec()),
            dependency: Dependency::Listing,
        });
        let chunks = encode_chunks(paths.clone());
        fastrand::Rng::with_seed(1).shuffle(&mut paths);
        assert_eq!(encode_chunks([paths.clone(), paths.clone()].concat()), chunks);
        paths.sort();
        let decoded: Vec<_> =
            chunks.iter().flat_map(|chunk| decode_chunk(chunk).unwrap()).collect();
        assert_eq!(decoded, paths);
        assert_eq!(decode_chunk(&chunks[0][..chunks[0].len() - 1]), None);
    }

    #[test]
    fn sets_that_differ_in_one_path_share_all_other_chunks() {
        let shared: HashSet<_> = encode_chunks(build_sources(5000)).into_iter().collect();
        let extra = build_path("src/2500.toml", Dependency::Content);
        let chunks = encode_chunks([build_sources(5000), vec![extra]].concat());
        assert!(shared.len() > 20, "{}", shared.len());
        assert!(matches!(chunks.iter().filter(|chunk| !shared.contains(*chunk)).count(), 1 | 2));
    }

    #[test]
    fn the_paths_their_dependencies_and_each_state_change_the_key() {
        let [one, two] = [b"1", b"2"].map(|content| blake3::hash(content));
        let compute_key = |path, dependency, kind, digest| {
            let chunks = encode_chunks(vec![build_path(path, dependency)]);
            hash_states(blake3::hash(&chunks[0]), [(kind, digest)])
        };
        let keys = HashSet::from([
            compute_key("a", Dependency::Content, FileKind::File, one),
            compute_key("b", Dependency::Content, FileKind::File, one),
            compute_key("a", Dependency::Kind, FileKind::File, one),
            compute_key("a", Dependency::Content, FileKind::Executable, one),
            compute_key("a", Dependency::Content, FileKind::File, two),
        ]);
        assert_eq!(keys.len(), 5);
    }

    #[test]
    fn a_listing_is_keyed_on_names_and_types_except_those_that_every_run_has() {
        let hash_entries = |directory: &str, entries: &[(&str, FileKind)]| {
            let mut entries = entries.iter().map(|(name, kind)| ((*name).into(), *kind)).collect();
            remove_implied_entries(directory.as_bytes(), &mut entries);
            hash_listing(&entries)
        };
        let (file, target) = (("a", FileKind::File), ("target", FileKind::Directory));
        let original = hash_entries(".", &[file]);
        assert_eq!(hash_entries(".", &[(".git", FileKind::File), file, target]), original);
        assert_ne!(hash_entries("sub", &[file, target]), original);
        assert_ne!(hash_entries(".", &[("a", FileKind::Directory)]), original);
        assert_ne!(hash_entries(".", &[("b", FileKind::File)]), original);
    }
}
