//! The events that a tracer logs, and their binary encoding.

use std::fmt;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::files::paths::byte_reader::{ByteReader, append_bytes};
use crate::files::paths::entry::FileKind;
use crate::files::paths::file_stat::FileStat;
use crate::files::paths::path::TreePath;

/// What a system call is about to do with a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    /// Depends on the file's type and, for a symlink, on its target.
    Probe,
    /// `stat` or `access`. It depends on the content, since build tools only stat current files.
    Inspect,
    /// Opens the file for reading.
    Read,
    /// Changes the file, but keeps some of its state: an append, `chmod` or a new hard link.
    Modify,
    /// Discards any previous file at the path: a truncating `open`, or the target of `rename`.
    Replace,
    /// Creates the file, and fails if it exists.
    Create,
    Remove,
    /// The source of `rename`.
    Move,
}

impl Operation {
    /// Every variant, indexed by its discriminant.
    const ALL: [Operation; 8] = [
        Self::Probe,
        Self::Inspect,
        Self::Read,
        Self::Modify,
        Self::Replace,
        Self::Create,
        Self::Remove,
        Self::Move,
    ];

    pub fn is_write(self) -> bool {
        !matches!(self, Self::Probe | Self::Inspect | Self::Read)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Access {
    /// Absolute, with no symlink before its last component.
    pub path: Vec<u8>,
    pub operation: Operation,
    /// The state of `path` just before the call.
    pub stat: FileStat,
    /// Whether the calling process is cargo itself.
    pub is_cargo: bool,
}

/// The names and types of a directory's entries, sorted by name.
pub type DirectoryEntries = Vec<(Vec<u8>, FileKind)>;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SocketAddress {
    Internet(SocketAddr),
    Unix(TreePath),
    /// A name in Linux's abstract namespace of Unix sockets.
    Abstract(TreePath),
    /// An address of any other family, with that family's number.
    Other(u16),
}

impl fmt::Display for SocketAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Internet(address) => address.fmt(f),
            Self::Unix(path) => path.fmt(f),
            Self::Abstract(name) => write!(f, "@{name}"),
            Self::Other(family) => write!(f, "an address of socket family {family}"),
        }
    }
}

/// An event other than a file access. Each reason is a clause such as "it calls ptrace".
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Notice {
    /// A traced process owns this address.
    Bound(SocketAddress),
    /// A traced process tried to connect, or to send, to this address.
    Connected(SocketAddress),
    /// A file system was mounted on, or unmounted from, this path.
    Mounted(TreePath),
    /// The trace may lack accesses, for this reason.
    Incomplete(String),
    /// The command may behave differently because it is traced, for this reason.
    Interference(String),
    /// A tracer has died, and its tracees with it.
    TracerKilled,
    /// The traced program could not be started.
    StartFailed,
    /// The tracer has intercepted this many further system calls.
    CallCount(u64),
    /// The tracer has exited normally.
    Finished,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    Access(Access),
    /// A process reads the directory at `path`. An [`Access`] to it precedes this event.
    Listing {
        path: Vec<u8>,
        entries: DirectoryEntries,
    },
    /// The content of a file that was read, just before the first write to it.
    OriginalContent {
        path: Vec<u8>,
        digest: Digest,
    },
    Notice(Notice),
}

impl Event {
    /// Appends the event to `buffer`. `time` orders the events of different tracers.
    pub fn encode(&self, time: u64, buffer: &mut Vec<u8>) {
        buffer.extend_from_slice(&time.to_le_bytes());
        match self {
            Event::Access(Access { path, operation, stat, is_cargo }) => {
                buffer.extend_from_slice(&[0, *operation as u8, u8::from(*is_cargo)]);
                append_bytes(buffer, path);
                stat.encode(buffer);
            }
            Event::Listing { path, entries } => {
                buffer.push(1);
                append_bytes(buffer, path);
                buffer.extend_from_slice(&(entries.len() as u64).to_le_bytes());
                for (name, kind) in entries {
                    append_bytes(buffer, name);
                    buffer.push(*kind as u8);
                }
            }
            Event::OriginalContent { path, digest } => {
                buffer.push(2);
                append_bytes(buffer, path);
                buffer.extend_from_slice(digest.as_bytes());
            }
            Event::Notice(notice) => {
                buffer.push(3);
                let json = serde_json::to_vec(notice).expect("a notice serializes to JSON");
                append_bytes(buffer, &json);
            }
        }
    }

    /// Reads the next event and its time. Returns `None` if the input is truncated or malformed.
    pub fn decode(reader: &mut ByteReader) -> Option<(u64, Event)> {
        let time = reader.read_u64()?;
        let event = match reader.read_u8()? {
            0 => Event::Access(Access {
                operation: *Operation::ALL.get(usize::from(reader.read_u8()?))?,
                is_cargo: reader.read_u8()? == 1,
                path: reader.read_bytes()?.to_vec(),
                stat: FileStat::decode(reader)?,
            }),
            1 => {
                let (path, entry_count) = (reader.read_bytes()?.to_vec(), reader.read_u64()?);
                let read_entry = |_| {
                    let name = reader.read_bytes()?.to_vec();
                    Some((name, *FileKind::ALL.get(usize::from(reader.read_u8()?))?))
                };
                let entries = (0..entry_count).map(read_entry).collect::<Option<_>>()?;
                Event::Listing { path, entries }
            }
            2 => Event::OriginalContent {
                path: reader.read_bytes()?.to_vec(),
                digest: reader.read_digest()?,
            },
            3 => Event::Notice(serde_json::from_slice(reader.read_bytes()?).ok()?),
            _ => return None,
        };
        Some((time, event))
    }
}
