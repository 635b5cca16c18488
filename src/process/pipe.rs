//! Polls a process's output pipe and its pidfd together, to wake on output or on exit.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::Pid;

use super::listener::OutputListener;

const INITIAL_BUFFER_SIZE: usize = 16 << 10;
const LARGE_BUFFER_SIZE: usize = 256 << 10;
/// An upper bound on a pipe's capacity. Any further bytes were written after the process exited.
const MAX_BUFFERED_BYTES: usize = 2 << 20;
/// How often the caller must check for exit when there is no pidfd.
const FALLBACK_POLL_INTERVAL: Duration = Duration::from_millis(5);

/// The read end of the pipe that receives a process's stdout and stderr.
pub struct OutputPipe {
    /// `None` after EOF.
    reader: Option<PipeReader>,
    /// A descriptor that becomes readable when the process exits. A write end of the pipe is held
    /// open with it, so that the exit causes one wake-up and not a second one for EOF.
    pidfd: Option<(OwnedFd, PipeWriter)>,
    buffer: Vec<u8>,
}

/// The result of one `poll`.
struct Readiness {
    has_output: bool,
    has_exited: bool,
}

impl OutputPipe {
    pub fn new(reader: PipeReader, writer: PipeWriter, pid: Pid) -> Self {
        let pidfd = open_pidfd(pid).map(|pidfd| (pidfd, writer));
        OutputPipe { reader: Some(reader), pidfd, buffer: Vec::new() }
    }

    /// Waits up to `timeout` for output or exit, and forwards at most one chunk to `listener`.
    /// Returns true if the process may have exited.
    pub fn forward_output(&mut self, timeout: Duration, listener: &mut dyn OutputListener) -> bool {
        let timeout =
            if self.pidfd.is_some() { timeout } else { timeout.min(FALLBACK_POLL_INTERVAL) };
        let readiness = self.poll_descriptors(timeout);
        if readiness.has_output {
            self.forward_chunk(listener);
        }
        readiness.has_exited || self.pidfd.is_none()
    }

    /// Forwards the output that is already in the pipe, without blocking.
    pub fn forward_buffered_output(&mut self, listener: &mut dyn OutputListener) {
        let mut byte_count = 0;
        while byte_count < MAX_BUFFERED_BYTES && self.poll_descriptors(Duration::ZERO).has_output {
            byte_count += self.forward_chunk(listener).max(1);
        }
    }

    /// Closes the pidfd, which would otherwise make every poll return immediately after the exit.
    pub fn close_pidfd(&mut self) {
        self.pidfd = None;
    }

    /// Drains the pipe on a background thread, so that remaining descendants can still write to it.
    pub fn discard_future_output(self) {
        if let Some(mut reader) = self.reader {
            std::thread::spawn(move || io::copy(&mut reader, &mut io::sink()));
        }
    }

    fn poll_descriptors(&self, timeout: Duration) -> Readiness {
        let descriptors =
            [self.reader.as_ref().map(AsFd::as_fd), self.pidfd.as_ref().map(|(fd, _)| fd.as_fd())];
        let mut poll_fds: Vec<_> =
            descriptors.iter().flatten().map(|fd| PollFd::new(*fd, PollFlags::POLLIN)).collect();
        let _ = poll(&mut poll_fds, PollTimeout::try_from(timeout).unwrap_or(PollTimeout::MAX));
        let is_ready = |fd: Option<&PollFd>| fd.and_then(PollFd::any).unwrap_or(false);
        Readiness {
            has_output: self.reader.is_some() && is_ready(poll_fds.first()),
            has_exited: self.pidfd.is_some() && is_ready(poll_fds.last()),
        }
    }

    /// Reads once, forwards the bytes to `listener`, and returns their number.
    fn forward_chunk(&mut self, listener: &mut dyn OutputListener) -> usize {
        let Some(reader) = &mut self.reader else { return 0 };
        self.buffer.resize(self.buffer.len().max(INITIAL_BUFFER_SIZE), 0);
        match reader.read(&mut self.buffer) {
            Ok(length @ 1..) => {
                listener.on_output(&self.buffer[..length]);
                if length == INITIAL_BUFFER_SIZE && self.buffer.len() == INITIAL_BUFFER_SIZE {
                    // The output rate is high. Larger chunks mean fewer wake-ups for both
                    // processes.
                    self.buffer.resize(LARGE_BUFFER_SIZE, 0);
                    #[cfg(target_os = "linux")]
                    let _ = nix::fcntl::fcntl(reader, nix::fcntl::F_SETPIPE_SZ(1 << 20));
                }
                length
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => 0,
            _ => {
                self.reader = None;
                0
            }
        }
    }
}

#[cfg(target_os = "linux")]
fn open_pidfd(pid: Pid) -> Option<OwnedFd> {
    use std::os::fd::FromRawFd;
    // SAFETY: pidfd_open takes no pointer, and returns a new descriptor that has no other owner.
    unsafe {
        let fd = nix::libc::syscall(nix::libc::SYS_pidfd_open, pid.as_raw(), 0);
        (fd >= 0).then(|| OwnedFd::from_raw_fd(fd as i32))
    }
}

#[cfg(not(target_os = "linux"))]
fn open_pidfd(_pid: Pid) -> Option<OwnedFd> {
    None
}
