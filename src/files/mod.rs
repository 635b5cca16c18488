//! File system access: the files of the working tree with their digests, change detection, and
//! helpers that write and remove files safely.
//!
//! [`Files`] is the entry point. While nothing is invalidated it lists the tree once, calls `stat`
//! once per file, and reads a file only if its digest is requested and its `stat` data differs from
//! the saved index.

pub mod atomic_write;
mod change_detector;
pub mod checksummed;
mod index;
mod index_file;
mod inotify;
mod listing;
mod manifest;
pub mod parallel;
pub mod paths;
mod removal;
mod selection;
mod snapshot;
mod stat;
pub mod state_dir;
pub mod temp_dir;
mod walk;
mod watch_directories;
mod working_tree;

pub use self::change_detector::{AllowedChanges, ChangeDetector};
pub use self::inotify::Notifier;
pub use self::listing::{is_build_directory, list_directory};
pub use self::manifest::{Manifest, open_content};
pub use self::paths::file_stat::FileStat;
pub use self::removal::{remove_path, remove_tree};
pub use self::selection::{Changes, Selection, SelectionSource};
pub use self::stat::{get_unix_nanos, join_path, start_interval};
pub use self::working_tree::Files;
