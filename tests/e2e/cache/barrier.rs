//! Blocks a gate until the test releases it. Polling for a file would make that file a traced input
//! that changes during the run, so the gate reads from a FIFO.

use std::fs::File;
use std::io::Write;

use nix::sys::stat::Mode;

use crate::support::Repo;

/// A bash fragment that appends a line to `../started`, and blocks until [`Barrier::release`].
pub const PAUSE_SCRIPT: &str = "echo >> ../started; read -r < ../barrier";

/// The FIFO `../barrier`. It stays open for reading and writing, so no `open` blocks.
pub struct Barrier(File);

impl Barrier {
    pub fn new(repo: &Repo) -> Self {
        let path = repo.get_sibling_path("barrier");
        nix::unistd::mkfifo(&path, Mode::S_IRWXU).unwrap();
        Barrier(File::options().read(true).write(true).open(path).unwrap())
    }

    /// Lets `waiter_count` current or future executions of [`PAUSE_SCRIPT`] continue.
    pub fn release(&self, waiter_count: usize) {
        (&self.0).write_all("\n".repeat(waiter_count).as_bytes()).unwrap();
    }
}
