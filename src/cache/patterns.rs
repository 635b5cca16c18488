//! Parses the patterns of a gate's `inputs` and `outputs`.

use std::fmt;

use camino::Utf8Path;

use crate::files::paths::globs::Globs;

/// An invalid pattern. It gives the gate the verdict `error`, whereas any other failure of the
/// cache only prevents caching.
#[derive(Debug)]
pub(super) enum PatternError {
    /// A wildcard pattern in `inputs` that matches no file.
    UnmatchedInput(String),
    /// A wildcard pattern in `outputs` that matches no file after the gate has passed.
    UnmatchedOutput(String),
    /// A `package:NAME` that matches no workspace member. `suggestion` may be empty.
    UnknownPackage { name: String, suggestion: String },
}

impl fmt::Display for PatternError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnmatchedInput(pattern) => write!(f, "inputs: `{pattern}` matches no file"),
            Self::UnmatchedOutput(pattern) => write!(f, "outputs: `{pattern}` matches no file"),
            Self::UnknownPackage { name, suggestion } => {
                write!(f, "inputs: the workspace has no package `{name}`{suggestion}")
            }
        }
    }
}

impl std::error::Error for PatternError {}

/// Parses `patterns`. An absolute pattern below `root` is made relative, because a key must not
/// depend on the checkout's location.
pub(super) fn parse_patterns(patterns: &[String], root: &Utf8Path) -> Globs {
    let strip_root = |pattern: &String| {
        let (negation, path) = pattern.split_at(usize::from(pattern.starts_with('!')));
        Utf8Path::new(path)
            .strip_prefix(root)
            .map_or_else(|_| pattern.clone(), |relative| format!("{negation}{relative}"))
    };
    Globs::new(&patterns.iter().map(strip_root).collect::<Vec<_>>())
}
