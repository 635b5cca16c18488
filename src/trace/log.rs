//! The directory through which tracers pass their events to the runner.
//!
//! Each tracer appends to a log of its own, and holds a lock on it until it exits. It writes an
//! event before the call proceeds, so the log is complete as soon as the command has exited, even
//! though the tracer stays behind for a daemon.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::analysis::event::{Event, Notice};
use crate::files::paths::byte_reader::ByteReader;

const LOG_EXTENSION: &str = "log";
/// Exists while no event has been lost. Removing a file works even on a full disk.
const INTACT_MARKER: &str = "intact";
/// Exists once a tracer has logged an interference, so that the runner can poll for that cheaply.
const INTERFERENCE_MARKER: &str = "interference";

/// The path of a directory of logs.
#[derive(Clone)]
pub(super) struct LogDirectory(pub PathBuf);

impl LogDirectory {
    /// Prepares the existing, empty directory at `path`.
    pub fn initialize(path: &Path) -> io::Result<Self> {
        File::create(path.join(INTACT_MARKER))?;
        Ok(LogDirectory(path.to_owned()))
    }

    pub fn has_interference(&self) -> bool {
        self.0.join(INTERFERENCE_MARKER).exists()
    }

    /// Returns the events of every log with their times. A lost event or a tracer that was killed
    /// becomes a notice.
    pub fn read_events(&self) -> Vec<(u64, Event)> {
        let mut events = Vec::new();
        let result = (self.list_logs())
            .and_then(|paths| paths.iter().try_for_each(|path| read_log(path, &mut events)));
        if result.is_err() || !self.0.join(INTACT_MARKER).exists() {
            // One of the lost events may have been an interference.
            let notice = Notice::Interference("part of its trace was lost".to_owned());
            events.push((0, Event::Notice(notice)));
        }
        events
    }

    pub fn count_logs(&self) -> usize {
        self.list_logs().map_or(0, |paths| paths.len())
    }

    fn list_logs(&self) -> io::Result<Vec<PathBuf>> {
        let entries = fs::read_dir(&self.0)?.map(|entry| Ok(entry?.path()));
        let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
        paths.retain(|path| path.extension().is_some_and(|name| name == LOG_EXTENSION));
        Ok(paths)
    }
}

fn read_log(path: &Path, events: &mut Vec<(u64, Event)>) -> io::Result<()> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    let has_exited = file.try_lock_shared().is_ok();
    file.read_to_end(&mut bytes)?;
    let (mut reader, mut is_finished) = (ByteReader(&bytes), false);
    // A running tracer may be in the middle of writing an event, whose call has not happened yet.
    while let Some((time, event)) = Event::decode(&mut reader) {
        is_finished = event == Event::Notice(Notice::Finished);
        events.push((time, event));
    }
    // An empty log belongs to a tracer that has not locked it yet.
    if has_exited && !is_finished && !bytes.is_empty() {
        events.push((u64::MAX, Event::Notice(Notice::TracerKilled)));
    }
    Ok(())
}

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(super) mod writer {
    use std::io::Write;
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    use nix::sys::time::TimeValLike;
    use nix::time::ClockId;

    use super::*;

    impl LogDirectory {
        pub fn mark_events_lost(&self) {
            let _ = fs::remove_file(self.0.join(INTACT_MARKER));
        }
    }

    /// The log of one tracer.
    pub struct LogWriter {
        directory: LogDirectory,
        file: File,
        buffer: Vec<u8>,
    }

    impl LogWriter {
        pub fn create(directory: &LogDirectory) -> io::Result<Self> {
            // A process id alone is not unique across PID namespaces.
            let name = format!("{}-{}.{LOG_EXTENSION}", std::process::id(), read_clock());
            let file = File::create_new(directory.0.join(name))?;
            // The tracer may run as root, with any umask. The directory itself is private.
            file.set_permissions(fs::Permissions::from_mode(0o644))?;
            file.lock()?;
            Ok(LogWriter { directory: directory.clone(), file, buffer: Vec::new() })
        }

        pub fn write_event(&mut self, event: &Event) {
            self.buffer.clear();
            event.encode(read_clock(), &mut self.buffer);
            if self.file.write_all(&self.buffer).is_err() {
                self.directory.mark_events_lost();
            }
            if let Event::Notice(Notice::Interference(_)) = event {
                let _ = File::create(self.directory.0.join(INTERFERENCE_MARKER));
            }
        }

        /// Returns true if the runner has removed the log, because the gate has finished.
        pub fn is_abandoned(&self) -> bool {
            self.file.metadata().is_ok_and(|metadata| metadata.nlink() == 0)
        }
    }

    fn read_clock() -> u64 {
        ClockId::CLOCK_MONOTONIC.now().map_or(0, |time| time.num_nanoseconds() as u64)
    }
}
