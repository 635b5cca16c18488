//! The mutation catalogue, `mutations.toml`: parses it into specs, selects the specs to replay, and
//! applies their edits to source text.

#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod anchor;
pub mod append;
mod fields;
pub mod layout;
mod load;
mod load_runner;
pub mod select;
pub mod source_error;
pub mod spec;
#[cfg(test)]
pub mod test_support;
#[cfg(test)]
mod tests;

pub use self::load::parse_catalogue;
