//! The live progress display: the state of each task, its rendering, and the terminal.

mod screen;
mod state;
mod view;

pub use self::screen::Screen;
pub use self::state::{Progress, ProgressCounts};
pub use self::view::ProgressView;
