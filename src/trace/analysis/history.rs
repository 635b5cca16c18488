//! Replays the events of a trace, and determines for each path whether the gate depends on the state
//! in which it found that path.

use std::collections::{HashMap, HashSet};

use super::event::{Access, DirectoryEntries, Operation};
use crate::digest::Digest;
use crate::files::paths::entry::FileKind;
use crate::files::paths::file_stat::FileStat;
use crate::files::paths::path;

/// How much of a path's state a gate depends on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dependency {
    /// The gate only writes a file here, so the path must be missing or a regular file.
    FileOutput,
    /// The gate only creates a directory here, so the path must be missing or a directory.
    DirectoryOutput,
    /// The file's type, whether it exists, and the target of a symlink. Later variants include it.
    Kind,
    /// The content and the execute bit of a regular file.
    Content,
    /// The names and types of a directory's entries.
    Listing,
}

impl Dependency {
    /// Every variant, indexed by its discriminant.
    pub const ALL: [Dependency; 5] =
        [Self::FileOutput, Self::DirectoryOutput, Self::Kind, Self::Content, Self::Listing];

    pub fn is_output(self) -> bool {
        self < Self::Kind
    }

    /// Returns the part of `stat` that must stay equal for this dependency to be unchanged. A
    /// directory's times change with its entries, on which only a listing depends.
    pub fn mask_stat(self, stat: FileStat) -> FileStat {
        match (self, stat.kind) {
            (_, FileKind::Symlink) | (Self::Listing, _) => stat,
            (Self::Content, kind) if kind.is_regular() => stat,
            (Self::FileOutput, kind) if kind.is_regular() => FileStat::MISSING,
            (Self::DirectoryOutput, FileKind::Directory) => FileStat::MISSING,
            (_, kind) => FileStat { kind, ..FileStat::MISSING },
        }
    }
}

/// How cargo itself accessed a path, in increasing order of evidence that the file is cargo's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CargoAccess {
    None,
    Inspected,
    Opened,
}

/// Everything that a gate did with one path.
pub(super) struct PathHistory {
    /// The state before the gate's first access.
    pub initial: FileStat,
    /// `None` if the gate saw only what it had written itself.
    pub dependency: Option<Dependency>,
    /// The gate tried to change the path, or it moved a directory above the path.
    pub is_written: bool,
    /// The gate tried to create, replace or remove the path, which discards its previous state.
    pub is_replaced: bool,
    /// An access found the path missing after the gate had written it.
    was_removed: bool,
    /// The gate tried to create the path exclusively, as `mkdir` does.
    pub has_creation_attempt: bool,
    /// The gate renamed the directory that it found at this path.
    pub is_moved_directory: bool,
    /// Two accesses saw different states, and the gate did not write in between.
    pub is_unstable: bool,
    pub original_digest: Option<Digest>,
    /// The entries that the gate saw, each time that they differed.
    pub listings: Vec<DirectoryEntries>,
    pub cargo_access: CargoAccess,
    /// A process other than cargo accessed the path.
    pub has_other_access: bool,
}

/// The histories of all paths of a trace.
#[derive(Default)]
pub(super) struct Histories {
    pub by_path: HashMap<Vec<u8>, PathHistory>,
    /// The paths that a directory may have been renamed to. The gate made all that is below them.
    replaced_paths: HashSet<Vec<u8>>,
    /// The original content of the files whose first access, which is a write, is still to come.
    pending_digests: HashMap<Vec<u8>, Digest>,
}

impl Histories {
    pub fn record_access(&mut self, Access { path, operation, stat, is_cargo }: Access) {
        let is_below_replaced = !self.by_path.contains_key(&path)
            && stat.kind != FileKind::Missing
            && path::ancestors(&path).any(|ancestor| self.is_replaced_directory(ancestor));
        if operation == Operation::Replace && !stat.kind.is_regular() {
            self.replaced_paths.insert(path.clone());
        }
        let history = self.by_path.entry(path).or_insert_with_key(|path| PathHistory {
            initial: if is_below_replaced { FileStat::MISSING } else { stat },
            dependency: None,
            is_written: is_below_replaced,
            is_replaced: is_below_replaced,
            was_removed: false,
            has_creation_attempt: false,
            is_moved_directory: false,
            is_unstable: false,
            original_digest: self.pending_digests.remove(path).filter(|_| !is_below_replaced),
            listings: Vec::new(),
            cargo_access: CargoAccess::None,
            has_other_access: false,
        });
        history.record_process(operation, is_cargo);
        history.record_operation(operation, stat);
    }

    /// Returns true if the gate put a directory at `path`, where there was none. A rename onto an
    /// existing directory fails unless that is empty, so it is no evidence.
    fn is_replaced_directory(&self, path: &[u8]) -> bool {
        self.replaced_paths.contains(path)
            && self.by_path.get(path).is_some_and(|history| {
                history.initial.kind == FileKind::Missing || history.was_removed
            })
    }

    /// A listing counts even in a directory that the gate created, because a later run would find
    /// that directory with whatever was added to it.
    pub fn record_listing(&mut self, path: &[u8], entries: DirectoryEntries) {
        if let Some(history) = self.by_path.get_mut(path) {
            history.dependency = Some(Dependency::Listing);
            history.listings.push(entries);
        }
    }

    pub fn record_original_content(&mut self, path: &[u8], digest: Digest) {
        match self.by_path.get_mut(path) {
            Some(history) if history.is_written => {}
            Some(history) => history.original_digest = Some(digest),
            None => _ = self.pending_digests.insert(path.to_vec(), digest),
        }
    }
}

impl PathHistory {
    fn record_process(&mut self, operation: Operation, is_cargo: bool) {
        let access = match operation {
            _ if !is_cargo => CargoAccess::None,
            Operation::Probe | Operation::Inspect => CargoAccess::Inspected,
            _ => CargoAccess::Opened,
        };
        self.cargo_access = self.cargo_access.max(access);
        self.has_other_access |= !is_cargo;
    }

    /// `stat` is the state that the call finds. The call may still fail, so a write is believed only
    /// when a later access finds another state.
    fn record_operation(&mut self, operation: Operation, stat: FileStat) {
        let exists = stat.kind != FileKind::Missing;
        let dependency = match operation {
            Operation::Inspect | Operation::Read | Operation::Move if stat.kind.is_regular() => {
                Some(Dependency::Content)
            }
            Operation::Modify | Operation::Replace => None,
            Operation::Create if !exists => None,
            _ => Some(Dependency::Kind),
        };
        let mask_stat = |stat| dependency.unwrap_or(Dependency::Kind).mask_stat(stat);
        let is_initial = mask_stat(stat) == mask_stat(self.initial);
        self.is_unstable |= !is_initial && !self.is_written;
        self.was_removed |= !exists && self.is_written;
        let is_own_file = self.is_replaced && stat.kind.is_regular() && stat != self.initial;
        // After an append, the content still includes the initial one.
        if (is_initial && !is_own_file)
            || (!self.is_replaced && dependency == Some(Dependency::Content))
        {
            self.dependency = self.dependency.max(dependency);
        }
        self.has_creation_attempt |= operation == Operation::Create;
        self.is_moved_directory |= operation == Operation::Move
            && stat.kind == FileKind::Directory
            && stat.inode == self.initial.inode;
        let can_succeed = match operation {
            Operation::Create => !exists,
            Operation::Remove | Operation::Move => exists,
            _ => operation.is_write(),
        };
        self.is_written |= can_succeed;
        self.is_replaced |= can_succeed && operation != Operation::Modify;
    }
}
