//! Buffered standard output, with a footer that is redrawn on a terminal.

use std::io::{self, IsTerminal};

use anyhow::Result;
use nix::libc;

use crate::report::console;

/// A larger buffer is flushed at once.
const MAX_BUFFER_BYTES: usize = 64 << 10;
/// Erases from the start of the cursor's line to the end of the screen.
const ERASE_BELOW: &str = "\r\x1b[J";

#[derive(Clone, Copy)]
pub struct TerminalSize {
    pub columns: usize,
    pub rows: usize,
}

/// Standard output. Dropping it flushes the buffer and erases the footer.
pub struct Screen {
    buffer: String,
    /// The lines that are currently drawn below the cursor.
    footer: Vec<String>,
    supports_footer: bool,
    /// The first write error. Later output is discarded.
    write_error: Option<anyhow::Error>,
}

impl Screen {
    pub fn new() -> Self {
        let is_dumb = std::env::var_os("TERM").is_none_or(|term| term == "dumb");
        Screen {
            buffer: String::new(),
            footer: Vec::new(),
            supports_footer: io::stdout().is_terminal() && !is_dumb,
            write_error: None,
        }
    }

    /// Buffers `text`, which consists of whole lines, with GitHub workflow commands escaped.
    pub fn print(&mut self, text: &str) {
        self.print_unescaped(&console::escape_workflow_commands(text));
    }

    /// Buffers `text`, which consists of whole lines, unchanged.
    pub fn print_unescaped(&mut self, text: &str) {
        self.buffer.push_str(text);
        if self.buffer.len() > MAX_BUFFER_BYTES {
            self.flush(self.footer.clone());
        }
    }

    /// Returns `None` unless standard output is a terminal on which a footer can be drawn.
    pub fn get_terminal_size(&self) -> Option<TerminalSize> {
        if !self.supports_footer {
            return None;
        }
        let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: `TIOCGWINSZ` writes one `winsize`. If it fails, `size` stays zero.
        unsafe { libc::ioctl(libc::STDOUT_FILENO, libc::TIOCGWINSZ, &mut size) };
        let size = TerminalSize { columns: size.ws_col.into(), rows: size.ws_row.into() };
        (size.columns > 0 && size.rows > 1).then_some(size)
    }

    /// Writes the buffer, and draws `footer` below it. The cursor is left above the footer, so
    /// the next erase is correct even after a resize, and no terminal mode needs restoring.
    pub fn flush(&mut self, footer: Vec<String>) {
        if self.buffer.is_empty() && footer == self.footer {
            return;
        }
        let mut frame = std::mem::take(&mut self.buffer);
        if !self.footer.is_empty() {
            frame.insert_str(0, ERASE_BELOW);
        }
        if !footer.is_empty() {
            // The cursor's line is empty, so that an echoed ^C overwrites nothing.
            frame.push_str(&format!("\n{}\r\x1b[{}A", footer.join("\n"), footer.len()));
        }
        self.footer = footer;
        if self.write_error.is_none() {
            self.write_error = console::print_unescaped(&frame).err();
        }
    }

    /// Flushes the buffer and erases the footer. Returns the first write error other than a
    /// broken pipe.
    pub fn close(&mut self) -> Result<()> {
        self.flush(Vec::new());
        self.write_error.take().map_or(Ok(()), Err)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = self.close();
    }
}
