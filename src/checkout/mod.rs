//! Scratch checkouts: persistent copies of the repository, in the user's cache directory, that
//! gates may modify.
//!
//! The pre-push hook, mutation testing and remote hosts run gates in them. A checkout may have been
//! left in any state, so each use compares it with the expected files and rewrites only those that
//! differ.

mod git_dir;
mod isolation;
mod scratch;
mod storage;
#[cfg(test)]
mod tests;
mod tree;

pub use self::scratch::ScratchCheckout;
pub use self::storage::remove_checkouts;
