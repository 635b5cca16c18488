//! Logs the accesses of a tracer, without those that repeat what the log already has.

use std::collections::{HashMap, HashSet};

use crate::files::FileStat;
use crate::files::paths::entry::FileKind;
use crate::files::paths::path;
use crate::trace::analysis::event::{Access, Event, Notice, Operation};
use crate::trace::analysis::history::Dependency;
use crate::trace::analysis::scope::is_kernel_path;
use crate::trace::disk::{list_entries, to_path};
use crate::trace::log::writer::LogWriter;

/// The tracer logs its call count, and checks whether its gate has finished, after this many calls.
const CALLS_PER_CHECK: u64 = 256;
/// A larger file is not hashed before a write, so a rewrite with equal content counts as a change.
const MAX_ORIGINAL_FILE_BYTES: u64 = 4 << 20;
/// Bounds that hashing in total, for a gate that deletes a large tree.
const MAX_ORIGINAL_TOTAL_BYTES: u64 = 64 << 20;

/// What the log has about one path.
struct LoggedPath {
    /// The state in the latest event.
    stat: FileStat,
    /// One bit for each operation that was logged in that state, by cargo or by another process.
    operations: u16,
    is_written: bool,
    /// The directory's state when it was listed. `Some(None)` once the gate has written in it.
    listed_stat: Option<Option<FileStat>>,
}

pub struct Recorder {
    log: LogWriter,
    paths: HashMap<Vec<u8>, LoggedPath>,
    notices: HashSet<Notice>,
    call_count: u64,
    hashed_bytes: u64,
    has_interference: bool,
    /// The gate has finished, and only its daemons remain.
    is_abandoned: bool,
}

impl Recorder {
    pub fn new(log: LogWriter) -> Self {
        Recorder {
            log,
            paths: HashMap::new(),
            notices: HashSet::new(),
            call_count: 0,
            hashed_bytes: 0,
            has_interference: false,
            is_abandoned: false,
        }
    }

    pub fn has_interference(&self) -> bool {
        self.has_interference
    }

    /// Counts an intercepted call. Returns false if nobody will read the log any more.
    pub fn count_call(&mut self) -> bool {
        self.call_count += 1;
        if !self.is_abandoned && self.call_count.is_multiple_of(CALLS_PER_CHECK) {
            self.log.write_event(&Event::Notice(Notice::CallCount(CALLS_PER_CHECK)));
            self.is_abandoned = self.log.is_abandoned();
            if self.is_abandoned {
                self.paths = HashMap::new();
            }
        }
        !self.is_abandoned
    }

    pub fn record_notice(&mut self, notice: Notice) {
        self.has_interference |= matches!(notice, Notice::Interference(_));
        if self.notices.insert(notice.clone()) {
            self.log.write_event(&Event::Notice(notice));
        }
    }

    pub fn record_access(
        &mut self,
        path: &[u8],
        operation: Operation,
        stat: FileStat,
        is_cargo: bool,
    ) {
        if is_kernel_path(path) {
            return;
        }
        let operation_bit = 1 << (2 * operation as u16 + u16::from(is_cargo));
        let masked_stat = Dependency::Content.mask_stat(stat);
        let (was_known, was_written) = match self.paths.get_mut(path) {
            Some(logged) => {
                if logged.stat != masked_stat {
                    (logged.stat, logged.operations) = (masked_stat, 0);
                } else if logged.operations & operation_bit != 0 {
                    return;
                }
                logged.operations |= operation_bit;
                let was_written = logged.is_written;
                logged.is_written |= operation.is_write();
                (true, was_written)
            }
            None => {
                let logged = LoggedPath {
                    stat: masked_stat,
                    operations: operation_bit,
                    is_written: operation.is_write(),
                    listed_stat: None,
                };
                self.paths.insert(path.to_vec(), logged);
                (false, false)
            }
        };
        let event = Event::Access(Access { path: path.to_vec(), operation, stat, is_cargo });
        if !operation.is_write() {
            return self.log.write_event(&event);
        }
        let is_blind_write = !was_known && operation == Operation::Replace;
        if !was_written && !is_blind_write && stat.kind.is_regular() {
            self.record_original_content(path, stat);
        }
        self.log.write_event(&event);
        if let Some(parent) = self.paths.get_mut(path::get_parent(path)) {
            parent.listed_stat = parent.listed_stat.map(|_| None);
        }
    }

    fn record_original_content(&mut self, path: &[u8], stat: FileStat) {
        if stat.size <= MAX_ORIGINAL_FILE_BYTES
            && self.hashed_bytes < MAX_ORIGINAL_TOTAL_BYTES
            && let Ok(content) = std::fs::read(to_path(path))
        {
            self.hashed_bytes += stat.size.next_multiple_of(4096);
            let (path, digest) = (path.to_vec(), blake3::hash(&content));
            self.log.write_event(&Event::OriginalContent { path, digest });
        }
    }

    /// Logs the entries of the directory at `path` when it is first read, and again if something
    /// other than the gate has changed it. Doing so after the gate's own changes would take
    /// quadratic time for `rm -r`.
    pub fn record_listing(&mut self, path: &[u8], is_cargo: bool) {
        let stat = FileStat::from_path(to_path(path));
        self.record_access(path, Operation::Read, stat, is_cargo);
        let Some(logged) = self.paths.get_mut(path) else { return };
        let is_logged =
            logged.listed_stat.is_some_and(|listed| listed.is_none_or(|old| old == stat));
        if stat.kind == FileKind::Directory && !is_logged {
            logged.listed_stat = Some(Some(stat));
            let entries = list_entries(to_path(path));
            self.log.write_event(&Event::Listing { path: path.to_vec(), entries });
        }
    }

    pub fn finish(mut self) {
        self.log.write_event(&Event::Notice(Notice::Finished));
        // The process is about to exit, and freeing a million paths would only delay that.
        std::mem::forget(self.paths);
    }
}
