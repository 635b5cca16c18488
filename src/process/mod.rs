//! Process supervision: runs a command, forwards its output, and terminates all of its
//! descendants on a timeout, a memory limit or a cancellation.

mod cancel;
mod listener;
mod pipe;
mod program;
pub mod reaper;
mod signals;
mod supervisor;
mod table;
mod tree;

pub use self::cancel::{CancelLevel, CancellationToken, get_interrupt_level};
pub use self::listener::OutputListener;
pub use self::program::{append_to_search_path, find_program, get_current_exe};
pub use self::signals::set_interrupt_handler;
pub use self::supervisor::{BackgroundChildren, Process, ProcessResult};
pub use self::tree::JOB_MARKER_VARIABLE;
