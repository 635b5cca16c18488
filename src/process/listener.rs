//! The callback interface through which the supervisor delivers a process's output.

use crate::text::tail::TailBuffer;

/// Receives the output of a supervised process.
pub trait OutputListener {
    /// Called with each chunk of stdout and stderr. A chunk can end in the middle of a line.
    fn on_output(&mut self, bytes: &[u8]);

    /// Returns true while the process is queued, for example for cargo's build lock. That time
    /// does not count towards its timeout.
    fn is_queued(&self) -> bool {
        false
    }

    /// Called about ten times a second while the process runs.
    fn on_tick(&mut self) {}
}

impl OutputListener for TailBuffer {
    fn on_output(&mut self, bytes: &[u8]) {
        self.push(bytes);
    }
}
