//! [`FileStat`]: the `stat` data that identifies one version of a file.

use super::byte_reader::ByteReader;
use super::entry::FileKind;

pub const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// The `stat` data of a file. Every write changes it, because no program can set the ctime.
///
/// The exception is a second write within one tick of the file system's clock, which
/// `FileStat::wait_for_clock_tick` rules out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FileStat {
    pub kind: FileKind,
    pub size: u64,
    pub inode: u64,
    /// The modification time, in nanoseconds since the Unix epoch.
    pub mtime: i64,
    /// The inode change time, in nanoseconds since the Unix epoch.
    pub ctime: i64,
}

impl FileStat {
    /// The value for a path that does not exist.
    pub const MISSING: FileStat =
        FileStat { kind: FileKind::Missing, size: 0, inode: 0, mtime: 0, ctime: 0 };

    /// Returns an upper bound, in nanoseconds, on one tick of the file system's clock: 2 s if the
    /// ctime is a whole second, which indicates a file system with coarse timestamps, and otherwise
    /// 20 ms.
    pub fn get_clock_granularity(&self) -> i64 {
        if self.has_coarse_timestamps() { 2 * NANOS_PER_SECOND } else { NANOS_PER_SECOND / 50 }
    }

    /// Returns true if the file may have changed at or after `time`, a result of `start_interval`.
    pub fn has_changed_since(&self, time: i64) -> bool {
        let rounding = if self.has_coarse_timestamps() { self.get_clock_granularity() } else { 0 };
        self.ctime.saturating_add(rounding) >= time
    }

    fn has_coarse_timestamps(&self) -> bool {
        self.ctime % NANOS_PER_SECOND == 0
    }

    /// Appends a fixed-length encoding to `buffer`, which [`FileStat::decode`] reads.
    pub fn encode(&self, buffer: &mut Vec<u8>) {
        buffer.push(self.kind as u8);
        for field in [self.size, self.inode, self.mtime as u64, self.ctime as u64] {
            buffer.extend_from_slice(&field.to_le_bytes());
        }
    }

    pub fn decode(reader: &mut ByteReader) -> Option<FileStat> {
        let kind = *FileKind::ALL.get(usize::from(reader.read_u8()?))?;
        let (size, inode) = (reader.read_u64()?, reader.read_u64()?);
        let (mtime, ctime) = (reader.read_u64()? as i64, reader.read_u64()? as i64);
        Some(FileStat { kind, size, inode, mtime, ctime })
    }
}
