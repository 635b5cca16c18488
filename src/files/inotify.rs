//! The inotify wrapper. On systems other than Linux no instance can be created, and callers fall
//! back to `stat`.

use std::path::{Path, PathBuf};

use self::sys::Inotify;
pub use self::sys::WatchId;

#[derive(Clone)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub enum FsEvent {
    /// An event on the entry `name` of a watched directory.
    Entry { watch: WatchId, name: Vec<u8>, is_directory: bool },
    /// An event on the watched directory itself, such as a move or a removal.
    Directory(WatchId),
    /// The kernel's queue overflowed, so some events are lost.
    Overflow,
}

/// Which events a watch reports.
#[derive(Clone, Copy)]
enum EventFilter {
    /// Entries that are created, removed or renamed, and a move or removal of the directory.
    Names,
    /// Entries that are created, removed, renamed or written, or whose metadata changes.
    Edits,
}

#[derive(PartialEq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
enum WatchError {
    /// The user has reached `fs.inotify.max_user_watches`.
    LimitReached,
    Other,
}

/// Records the entries that are created, removed or renamed in the watched directories.
#[derive(Default)]
pub struct EventLog {
    /// Created with the first watch, so that a run without a change detector pays nothing.
    inotify: Option<Inotify>,
    events: Vec<FsEvent>,
}

impl EventLog {
    /// Watches `directory`. Returns `None` if inotify is unavailable or refuses the watch.
    pub fn add_watch(&mut self, directory: &Path) -> Option<WatchId> {
        if self.inotify.is_none() {
            self.inotify = Inotify::open();
        }
        self.inotify.as_ref()?.add_watch(directory, EventFilter::Names).ok()
    }

    /// Drains the inotify queue and returns every event so far, oldest first.
    pub fn read_events(&mut self) -> &[FsEvent] {
        while let Some(batch) = self.inotify.as_ref().and_then(Inotify::read_batch) {
            self.events.extend(batch);
        }
        &self.events
    }
}

/// Reports whether any file in the watched directories was edited, but not which one.
pub struct Notifier {
    /// `None` if inotify is unavailable or the watch limit was reached.
    inotify: Option<Inotify>,
}

impl Notifier {
    /// Bounds one call, so that a continuous writer cannot keep it from returning.
    const MAX_BATCHES: usize = 64;

    pub fn new() -> Notifier {
        Notifier { inotify: Inotify::open() }
    }

    /// If this is false no event is ever reported, and the caller must poll.
    pub fn is_available(&self) -> bool {
        self.inotify.is_some()
    }

    /// Watches `directories`. Reaching the watch limit closes the inotify instance for good.
    pub fn add_watches(&mut self, directories: &[PathBuf]) {
        self.inotify.take_if(|inotify| {
            directories.iter().any(|directory| {
                inotify.add_watch(directory, EventFilter::Edits) == Err(WatchError::LimitReached)
            })
        });
    }

    /// Drains the inotify queue; returns true if it held any event.
    pub fn has_events(&self) -> bool {
        let batches = std::iter::from_fn(|| self.inotify.as_ref()?.read_batch());
        batches.take(Self::MAX_BATCHES).count() > 0
    }
}

#[cfg(target_os = "linux")]
mod sys {
    use std::os::unix::ffi::OsStringExt;
    use std::path::Path;

    use nix::errno::Errno;
    use nix::sys::inotify::{self, AddWatchFlags as Flags, InitFlags, InotifyEvent};

    use super::{EventFilter, FsEvent, WatchError};

    /// Identifies one watched directory.
    pub type WatchId = inotify::WatchDescriptor;

    /// A non-blocking inotify instance.
    pub(super) struct Inotify(inotify::Inotify);

    impl Inotify {
        /// Returns `None` if the kernel refuses, as it does at `fs.inotify.max_user_instances`.
        pub fn open() -> Option<Inotify> {
            inotify::Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok().map(Inotify)
        }

        pub fn add_watch(
            &self,
            directory: &Path,
            filter: EventFilter,
        ) -> Result<WatchId, WatchError> {
            let extra_flags = match filter {
                EventFilter::Names => {
                    Flags::IN_MOVE_SELF | Flags::IN_DELETE_SELF | Flags::IN_ONLYDIR
                }
                EventFilter::Edits => Flags::IN_MODIFY | Flags::IN_ATTRIB,
            };
            let flags = Flags::IN_CREATE | Flags::IN_DELETE | Flags::IN_MOVE | extra_flags;
            self.0.add_watch(directory, flags).map_err(|errno| match errno {
                Errno::ENOSPC => WatchError::LimitReached,
                _ => WatchError::Other,
            })
        }

        /// Returns the events of one `read` call, or `None` if the queue is empty.
        pub fn read_batch(&self) -> Option<Vec<FsEvent>> {
            Some(self.0.read_events().ok()?.into_iter().map(convert_event).collect())
        }
    }

    fn convert_event(event: InotifyEvent) -> FsEvent {
        match event.name {
            _ if event.mask.contains(Flags::IN_Q_OVERFLOW) => FsEvent::Overflow,
            Some(name) => FsEvent::Entry {
                watch: event.wd,
                name: name.into_vec(),
                is_directory: event.mask.contains(Flags::IN_ISDIR),
            },
            None => FsEvent::Directory(event.wd),
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod sys {
    use std::path::Path;

    use super::{EventFilter, FsEvent, WatchError};

    pub type WatchId = u32;

    /// Uninhabited: `open` always returns `None`.
    pub(super) enum Inotify {}

    impl Inotify {
        pub fn open() -> Option<Inotify> {
            None
        }

        pub fn add_watch(&self, _: &Path, _: EventFilter) -> Result<WatchId, WatchError> {
            match *self {}
        }

        pub fn read_batch(&self) -> Option<Vec<FsEvent>> {
            match *self {}
        }
    }
}
