//! Text utilities without I/O: diagnostics, templates, versions and ANSI escapes.

#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod ansi;
pub mod argv;
pub mod count_pattern;
pub mod diagnostic;
pub mod plural;
pub mod tail;
pub mod template;
pub mod version;
