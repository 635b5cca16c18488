//! The binary file format of the stat index.
//!
//! A file consists of [`MAGIC`], the listing's origin, the memoized query results, and one record
//! per file with its path, `stat` data and optional digest.

use std::collections::HashMap;
use std::path::Path;

use super::checksummed;
use super::listing::ListingOrigin;
use super::paths::byte_reader::{ByteReader, append_bytes};
use super::paths::file_stat::FileStat;
use super::snapshot::{LazyDigest, ListedFile, Snapshot};
use crate::digest::Digest;

/// Identifies the format and its version.
const MAGIC: &[u8; 16] = b"gatework index 3";
/// Only used to preallocate the list of files.
const ESTIMATED_RECORD_BYTES: usize = 80;

/// Maps the digest of a query to the digest that is its result.
pub type QueryResults = HashMap<Digest, Digest>;

/// Writes an index with the given `(path, stat, digest)` records to `index_path`.
pub fn save_index<'a>(
    index_path: &Path,
    origin: ListingOrigin,
    results: &QueryResults,
    records: impl Iterator<Item = (&'a [u8], FileStat, &'a LazyDigest)>,
) -> anyhow::Result<()> {
    let mut bytes = MAGIC.to_vec();
    bytes.extend([origin.is_from_git, origin.digest.is_some()].map(u8::from));
    bytes.extend(origin.digest.iter().flat_map(Digest::as_bytes));
    bytes.extend((results.len() as u64).to_le_bytes());
    for (query, result) in results {
        bytes.extend_from_slice(query.as_bytes());
        bytes.extend_from_slice(result.as_bytes());
    }
    for (path, stat, digest) in records {
        append_bytes(&mut bytes, path);
        stat.encode(&mut bytes);
        let digest = digest.get().and_then(|result| result.as_ref().ok());
        bytes.push(u8::from(digest.is_some()));
        bytes.extend_from_slice(digest.map_or(&[], |digest| digest.as_bytes()));
    }
    checksummed::write(index_path, bytes)
}

/// Reads the index at `index_path`. Returns an empty one if the file is missing, corrupt or in
/// another format.
pub fn load_index(index_path: Option<&Path>) -> (Snapshot, QueryResults) {
    index_path.and_then(checksummed::read).and_then(parse_index).unwrap_or_else(|| {
        (Snapshot::new(Vec::new(), Vec::new(), ListingOrigin::default()), QueryResults::new())
    })
}

/// `bytes` becomes the snapshot's path buffer, so that no path is copied.
fn parse_index(bytes: Vec<u8>) -> Option<(Snapshot, QueryResults)> {
    u32::try_from(bytes.len()).ok()?;
    let mut reader = ByteReader(bytes.strip_prefix(MAGIC)?);
    let [is_from_git, has_digest] = reader.read_array()?;
    let digest = if has_digest == 1 { Some(reader.read_digest()?) } else { None };
    let origin = ListingOrigin { is_from_git: is_from_git == 1, digest };
    let mut results = QueryResults::new();
    for _ in 0..reader.read_u64()? {
        results.insert(reader.read_digest()?, reader.read_digest()?);
    }
    let mut files = Vec::with_capacity(bytes.len() / ESTIMATED_RECORD_BYTES);
    while !reader.0.is_empty() {
        let path_length = reader.read_bytes()?.len() as u32;
        let path_end = (bytes.len() - reader.0.len()) as u32;
        files.push(ListedFile {
            path_range: path_end - path_length..path_end,
            stat: FileStat::decode(&mut reader)?,
            digest: if reader.read_u8()? == 1 {
                LazyDigest::from(Ok(reader.read_digest()?))
            } else {
                LazyDigest::new()
            },
        });
    }
    Some((Snapshot::new(bytes, files, origin), results))
}
