//! The error for a file that a spec cannot edit.

use std::sync::Arc;
use std::{fmt, io};

#[derive(Debug)]
pub struct SourceError {
    /// Relative to the project root.
    pub path: String,
    pub kind: SourceErrorKind,
}

/// Implements `Clone` because a file is read once, and its error is reported for each of its specs.
#[derive(Debug, Clone)]
pub enum SourceErrorKind {
    NotFound,
    NotRegularFile,
    /// A symbolic link in the path leads out of the project root.
    OutsideRepository,
    NotUtf8,
    /// The path cannot be canonicalized.
    Unresolvable(Arc<io::Error>),
    Unreadable(Arc<io::Error>),
    /// The file is not among those that were read.
    NotLoaded,
}

impl fmt::Display for SourceError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let path = &self.path;
        match &self.kind {
            SourceErrorKind::NotFound => write!(formatter, "{path} does not exist"),
            SourceErrorKind::NotRegularFile => write!(formatter, "{path} is not a regular file"),
            SourceErrorKind::OutsideRepository => {
                write!(formatter, "{path} resolves outside the repository through a symbolic link")
            }
            SourceErrorKind::NotUtf8 => write!(formatter, "{path} is not UTF-8"),
            SourceErrorKind::Unresolvable(error) => {
                write!(formatter, "{path} cannot be resolved: {error}")
            }
            SourceErrorKind::Unreadable(error) => {
                write!(formatter, "{path} cannot be read: {error}")
            }
            SourceErrorKind::NotLoaded => write!(formatter, "{path} was not read"),
        }
    }
}

impl std::error::Error for SourceError {}
