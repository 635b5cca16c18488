//! Repository-relative paths, globs and file entries, without I/O.

#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod byte_reader;
pub mod entry;
pub mod file_stat;
pub mod globs;
pub mod path;
