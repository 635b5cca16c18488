//! A set of environment variables that is cheap to copy and change.

#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::sync::Arc;

/// Why the named variable cannot be expanded, even if the reference has a default.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LookupError {
    NotUtf8(String),
    /// Its value is not known at this stage of the run.
    Unresolved(String),
}

impl fmt::Display for LookupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotUtf8(name) => write!(f, "the variable {name} is not UTF-8"),
            Self::Unresolved(name) => write!(f, "the variable {name} is not resolved yet"),
        }
    }
}

impl std::error::Error for LookupError {}

/// The lock files that the gate around a nested run holds, one per line.
pub const HELD_LOCKS_VARIABLE: &str = "GATEWORK_HELD";
/// Passes the jobserver to cargo, rustc and the `cc` crate. `MAKEFLAGS` would also make every plain
/// `make` parallel, which not every Makefile supports.
pub const JOBSERVER_VARIABLE: &str = "CARGO_MAKEFLAGS";
/// Holds the user's additions to `ignore_env`.
pub const IGNORE_VARIABLE: &str = "GATEWORK_IGNORE_ENV";

/// Environment variables, stored as a shared base map plus overrides. Thousands of gates share the
/// inherited base, so a clone copies only its own overrides.
#[derive(Clone, Default)]
pub struct Env {
    base: Arc<BTreeMap<OsString, OsString>>,
    /// `None` marks a removed variable.
    overrides: BTreeMap<OsString, Option<OsString>>,
}

impl Env {
    pub fn get(&self, name: impl AsRef<OsStr>) -> Option<&OsStr> {
        match self.overrides.get(name.as_ref()) {
            Some(value) => value.as_deref(),
            None => self.base.get(name.as_ref()).map(OsString::as_os_str),
        }
    }

    /// Returns the value of `name` if it is set and is valid UTF-8.
    pub fn get_str(&self, name: &str) -> Option<&str> {
        self.get(name)?.to_str()
    }

    /// Returns the value that `${name}` expands to: `None` if `name` is unset, and an error if the
    /// value is not UTF-8.
    pub fn lookup_utf8(&self, name: &str) -> Result<Option<String>, LookupError> {
        let Some(value) = self.get(name) else { return Ok(None) };
        let text = value.to_str().ok_or_else(|| LookupError::NotUtf8(name.to_owned()))?;
        Ok(Some(text.to_owned()))
    }

    pub fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.overrides.insert(name.into(), Some(value.into()));
    }

    pub fn remove(&mut self, name: impl AsRef<OsStr>) {
        if self.get(&name).is_some() {
            self.overrides.insert(name.as_ref().to_owned(), None);
        }
    }

    /// Removes every variable whose name `should_keep` rejects.
    pub fn retain(&mut self, should_keep: impl Fn(&OsStr) -> bool) {
        let removed: Vec<_> = self
            .iter()
            .filter(|(name, _)| !should_keep(name))
            .map(|(name, _)| name.to_owned())
            .collect();
        removed.into_iter().for_each(|name| self.remove(name));
    }

    /// Yields each variable once, in unspecified order.
    pub fn iter(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        let inherited = self.base.iter().filter(|(name, _)| !self.overrides.contains_key(*name));
        let overridden =
            self.overrides.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        inherited.chain(overridden).map(|(name, value)| (name.as_os_str(), value.as_os_str()))
    }
}

impl<N: Into<OsString>, V: Into<OsString>> FromIterator<(N, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(variables: I) -> Self {
        let base = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        Env { base: Arc::new(base.collect()), overrides: BTreeMap::new() }
    }
}

/// Returns true if the variable `name` matches `pattern`, a glob from `only_env` or `ignore_env`.
pub fn matches_pattern(pattern: &str, name: &OsStr) -> bool {
    fast_glob::glob_match(pattern, name.as_encoded_bytes())
}

/// Yields the globs of [`IGNORE_VARIABLE`] in `env`. Whitespace separates them, and so does a comma
/// outside braces.
pub fn iter_ignore_patterns(env: &Env) -> impl Iterator<Item = &str> {
    let mut brace_depth = 0_usize;
    let is_separator = move |character: char| {
        match character {
            '{' => brace_depth += 1,
            '}' => brace_depth = brace_depth.saturating_sub(1),
            _ => {}
        }
        character.is_whitespace() || (character == ',' && brace_depth == 0)
    };
    let patterns = env.get_str(IGNORE_VARIABLE).unwrap_or_default().split(is_separator);
    patterns.filter(|pattern| !pattern.is_empty())
}

/// Returns an error message if `pattern`, from `ignore_env` or [`IGNORE_VARIABLE`], is not a glob or
/// matches a variable that nearly every program needs.
pub fn validate_ignore_pattern(pattern: &str) -> Result<(), String> {
    if pattern.is_empty() {
        return Err("the pattern is empty".to_owned());
    }
    fast_glob::validate(pattern)
        .map_err(|error| format!("{pattern:?} is not a valid glob: {error}"))?;
    match ["PATH", "HOME"].into_iter().find(|name| matches_pattern(pattern, name.as_ref())) {
        Some(name) => Err(format!(
            "{pattern:?} would withhold {name} from every cached gate; \
             narrow it, or list a gate's variables in `only_env`"
        )),
        None => Ok(()),
    }
}
