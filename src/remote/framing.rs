//! Reads and writes frames on a pipe, with I/O that can be aborted while it waits for the peer.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::fcntl::{F_SETFL, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::protocol::frame::{self, FRAME_PREFIX, Line, MAX_LINE_LENGTH};

/// How often the abort check runs while a read or write waits.
const POLL_INTERVAL_MS: u8 = 50;
pub const BUFFER_SIZE: usize = 256 << 10;

/// Takes the time for which a read or write has waited. Returns an error to abort it.
type AbortCheck = Box<dyn Fn(Duration) -> Option<io::Error> + Send>;

/// One end of a pipe. Reads and writes wait until the pipe is ready or the abort check fails, so an
/// unresponsive peer cannot block them indefinitely.
pub struct NonBlockingPipe {
    file: File,
    abort_check: AbortCheck,
}

impl NonBlockingPipe {
    /// Sets `O_NONBLOCK` on `fd`. `abort_check` takes the time for which an operation has waited,
    /// and returns the error with which it fails, or `None` to continue waiting.
    pub fn new(
        fd: impl Into<OwnedFd>,
        abort_check: impl Fn(Duration) -> Option<io::Error> + Send + 'static,
    ) -> io::Result<Self> {
        let file = File::from(fd.into());
        fcntl(&file, F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(NonBlockingPipe { file, abort_check: Box::new(abort_check) })
    }

    /// Repeats `operation` while it would block, and polls for `event` between attempts.
    fn retry_until_ready(
        &self,
        event: PollFlags,
        mut operation: impl FnMut(&File) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let started_at = Instant::now();
        loop {
            // The check precedes the operation, so that data sent before an abort is still read.
            let abort_error = (self.abort_check)(started_at.elapsed());
            match operation(&self.file) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return result,
            }
            if let Some(error) = abort_error {
                return Err(error);
            }
            let _ = poll(&mut [PollFd::new(self.file.as_fd(), event)], POLL_INTERVAL_MS);
        }
    }
}

impl Read for NonBlockingPipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.retry_until_ready(PollFlags::POLLIN, |mut file| file.read(buffer))
    }
}

impl Write for NonBlockingPipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.retry_until_ready(PollFlags::POLLOUT, |mut file| file.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A reader for the bytes that follow a frame's header.
type Payload<'a> = io::Take<&'a mut BufReader<NonBlockingPipe>>;

/// Separates the frames in a stream from other output.
pub struct FrameReader {
    input: BufReader<NonBlockingPipe>,
    line: Vec<u8>,
}

impl FrameReader {
    pub fn new(pipe: NonBlockingPipe) -> Self {
        FrameReader { input: BufReader::with_capacity(BUFFER_SIZE, pipe), line: Vec::new() }
    }

    /// Returns the next message and its payload, or `None` at EOF. The caller must read the whole
    /// payload before the next call. Lines that are not part of a frame go to `on_unframed_line`.
    pub fn read_frame<M: DeserializeOwned>(
        &mut self,
        on_unframed_line: &mut dyn FnMut(&[u8]),
    ) -> Result<Option<(M, Payload<'_>)>> {
        loop {
            self.line.clear();
            if (&mut self.input).take(MAX_LINE_LENGTH).read_until(b'\n', &mut self.line)? == 0 {
                return Ok(None);
            }
            if !self.line.ends_with(b"\n") {
                self.line.push(b'\n');
                // The stream ended inside a header. The transport's exit status explains that
                // better than a parse error would.
                if self.line.starts_with(FRAME_PREFIX.as_bytes()) {
                    continue;
                }
            }
            match frame::parse_line(&self.line)? {
                Line::Header(message, length) => {
                    return Ok(Some((message, (&mut self.input).take(length))));
                }
                Line::Unframed if self.line == b"\n" => {}
                Line::Unframed => on_unframed_line(&self.line),
            }
        }
    }
}

/// Writes a frame with `message` and the first `length` bytes of `payload`. Fails if `payload` is
/// shorter.
pub fn write_frame(
    writer: &mut impl Write,
    message: &impl Serialize,
    length: u64,
    payload: impl Read,
) -> Result<()> {
    // Other output on the same stream may have left a line unterminated.
    writer.write_all(b"\n")?;
    writer.write_all(&frame::encode_header(message, length)?)?;
    ensure!(
        io::copy(&mut payload.take(length), writer)? == length,
        "the file changed while it was being sent; try again"
    );
    Ok(writer.write_all(b"\n")?)
}
