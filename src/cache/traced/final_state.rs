//! Answers the questions of the trace analysis about the files after a gate has run.

use std::cell::LazyCell;
use std::os::unix::ffi::OsStrExt;

use crate::digest::Digest;
use crate::files::paths::globs::Globs;
use crate::files::paths::path;
use crate::files::{FileStat, Files, join_path};
use crate::trace;
use crate::trace::analysis::event::DirectoryEntries;
use crate::trace::analysis::input_set::FinalState;

type SourceFilter = Box<dyn Fn(&[u8]) -> bool>;

pub(super) struct DiskState<'a> {
    files: &'a Files,
    outputs: &'a Globs,
    /// Lazy, because it runs git, and most gates write nothing that they read.
    source_filter: LazyCell<SourceFilter, Box<dyn FnOnce() -> SourceFilter + 'a>>,
}

impl<'a> DiskState<'a> {
    pub fn new(files: &'a Files, outputs: &'a Globs) -> Self {
        // If the tree cannot be listed, every file counts as a source.
        let load_filter = || match files.load_source_filter() {
            Ok(filter) => Box::new(filter) as SourceFilter,
            Err(_) => Box::new(|_: &[u8]| true),
        };
        DiskState { files, outputs, source_filter: LazyCell::new(Box::new(load_filter)) }
    }

    fn get_root(&self) -> &[u8] {
        self.files.root().as_os_str().as_bytes()
    }
}

impl FinalState for DiskState<'_> {
    fn stat_path(&self, path: &[u8]) -> FileStat {
        FileStat::from_path(&join_path(self.files.root(), path))
    }

    fn hash_file(&self, path: &[u8], stat: FileStat) -> Option<Digest> {
        self.files
            .hash_file(path::strip_directory(path, self.get_root()).unwrap_or(path), stat)
            .ok()
    }

    fn read_file(&self, path: &[u8]) -> Vec<u8> {
        std::fs::read(join_path(self.files.root(), path)).unwrap_or_default()
    }

    fn list_entries(&self, directory: &[u8]) -> DirectoryEntries {
        trace::list_entries(&join_path(self.files.root(), directory))
    }

    fn is_source(&self, path: &[u8]) -> bool {
        path::strip_directory(path, self.get_root()).is_some_and(|path| (self.source_filter)(path))
    }

    fn is_declared_output(&self, path: &[u8]) -> bool {
        !self.outputs.0.is_empty()
            && (self.outputs.covers_path(path)
                || self.outputs.covers_path(&path::make_relative(path, self.get_root())))
    }
}
