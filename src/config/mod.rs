//! `gates.ron`: its schema, parser, dependency graph and validation.

#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod graph;
mod parse;
pub mod predicate;
mod schema;
mod spanned;
mod validate;

pub use self::parse::{MAX_FILE_BYTES, parse_config};
#[cfg(test)]
pub use self::schema::SUBCOMMAND_NAMES;
pub use self::schema::{
    Axis, Config, Expect, FILE_NAME, Gate, Host, LOCAL_HOST, Namespace, Ready, Service,
};
pub use self::spanned::{OrderedMap, SpannedString};
