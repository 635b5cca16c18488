//! Model-based tests of the cache.

pub mod declared;
#[cfg(target_os = "linux")]
mod edits;
#[cfg(target_os = "linux")]
mod scripts;
#[cfg(target_os = "linux")]
pub mod traced;
