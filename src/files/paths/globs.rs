//! Glob lists, as in a gate's `inputs` and `outputs`.
//!
//! A pattern *matches* the paths that it describes. It *covers* those and all their descendants, so
//! a pattern that matches a directory covers the files in it.

use super::path::{self, TreePath};
use crate::digest::{Digest, Hasher};

/// One pattern, split into its leading literal directories and the part with wildcards.
#[derive(Debug, Clone)]
pub struct Glob {
    base: Vec<u8>,
    tail: GlobTail,
}

/// The part of a pattern after its base. The two most common forms bypass the general matcher,
/// because they are tested against every file of the tree.
#[derive(Debug, Clone, PartialEq)]
enum GlobTail {
    /// The pattern has no wildcard.
    Empty,
    /// `**`.
    Recursive,
    /// `**/*` followed by this literal, such as `.rs`.
    Suffix(Vec<u8>),
    /// Any other pattern. Comparing its last `suffix_length` bytes, which are literal, rejects most
    /// paths cheaply.
    General { pattern: Vec<u8>, suffix_length: usize },
}

fn has_wildcard(pattern: &[u8]) -> bool {
    pattern.iter().any(|byte| b"*?[{\\".contains(byte))
}

/// Replaces each `${VAR}` in `pattern` with `*`, so that it matches for any value that contains no
/// `/`.
pub fn replace_variables_with_wildcards(pattern: &str) -> String {
    let mut segments = pattern.split("${");
    let prefix = segments.next().unwrap_or_default().to_owned();
    segments.fold(prefix, |result, segment| {
        result + "*" + segment.split_once('}').map_or("", |(_, rest)| rest)
    })
}

impl Glob {
    /// Parses `pattern` after normalizing it as a path. An empty pattern, or `.`, matches the whole
    /// tree.
    pub fn new(pattern: &str) -> Glob {
        let pattern = path::normalize(pattern.as_bytes());
        if pattern.is_empty() {
            return Glob::from_subtree(b"");
        }
        if !has_wildcard(&pattern) {
            return Glob::from_literal_path(&pattern);
        }
        let root: &[u8] = if pattern.starts_with(b"/") { b"/" } else { b"" };
        let base = path::ancestors(&pattern)
            .take_while(|directory| !has_wildcard(directory))
            .last()
            .unwrap_or(root);
        let rest = path::strip_directory(&pattern, base).unwrap_or_default();
        let suffix_length = rest.iter().rev().take_while(|byte| !b"*?]}\\/".contains(byte)).count();
        let tail = match rest.strip_prefix(b"**/*") {
            _ if rest == b"**" => GlobTail::Recursive,
            Some(suffix) if !has_wildcard(suffix) && !suffix.contains(&b'/') => {
                GlobTail::Suffix(suffix.to_vec())
            }
            // `fast_glob` would parse a leading `!` as negation.
            _ if rest.starts_with(b"!") => {
                GlobTail::General { pattern: [b"\\", rest].concat(), suffix_length }
            }
            _ => GlobTail::General { pattern: rest.to_vec(), suffix_length },
        };
        Glob { base: base.to_vec(), tail }
    }

    /// Matches exactly `path`, even if it contains wildcard characters.
    pub fn from_literal_path(path: &[u8]) -> Glob {
        Glob { base: path.to_vec(), tail: GlobTail::Empty }
    }

    /// Matches `directory/**`, even if `directory` contains wildcard characters.
    pub fn from_subtree(directory: &[u8]) -> Glob {
        Glob { base: directory.to_vec(), tail: GlobTail::Recursive }
    }

    /// Matches `directory/**/*SUFFIX`, even if `directory` contains wildcard characters.
    pub fn from_suffix(directory: &[u8], suffix: &str) -> Glob {
        Glob { base: directory.to_vec(), tail: GlobTail::Suffix(suffix.into()) }
    }

    /// The directories before the first wildcard, or the whole path if the pattern has none.
    pub fn base(&self) -> &[u8] {
        &self.base
    }

    /// Whether the pattern has no wildcard.
    pub fn is_literal(&self) -> bool {
        self.tail == GlobTail::Empty
    }

    /// Whether the pattern matches `path` itself. A pattern that starts with a wildcard matches
    /// only under the root.
    pub fn matches(&self, path: &[u8]) -> bool {
        match (&self.tail, path::strip_directory(path, &self.base)) {
            (GlobTail::Empty, _) => path == self.base,
            (_, None) => false,
            _ if self.base.is_empty() && path::is_outside(path) => false,
            (GlobTail::Recursive, _) => true,
            (GlobTail::Suffix(suffix), Some(rest)) => rest.ends_with(suffix),
            (GlobTail::General { pattern, suffix_length }, Some(rest)) => {
                rest.ends_with(&pattern[pattern.len() - suffix_length..])
                    && fast_glob::glob_match(pattern, rest)
            }
        }
    }

    /// Whether the pattern matches `path` or one of its ancestors.
    pub fn covers_path(&self, path: &[u8]) -> bool {
        self.matches(path) || path::ancestors(path).any(|directory| self.matches(directory))
    }

    /// Whether the pattern can cover a path under `directory`. False positives are possible; false
    /// negatives are not.
    pub fn may_match_under(&self, directory: &[u8]) -> bool {
        if path::is_within(&self.base, directory) {
            return true;
        }
        let Some(rest) = path::strip_directory(directory, &self.base) else { return false };
        let GlobTail::General { pattern, .. } = &self.tail else { return true };
        // Compare component by component, up to the first segment that may match across a `/`.
        let may_span_directories = |segment: &[u8]| {
            segment.starts_with(b"**") || segment.iter().any(|byte| b"{[\\".contains(byte))
        };
        pattern
            .split(|&byte| byte == b'/')
            .take_while(|segment| !may_span_directories(segment))
            .zip(rest.split(|&byte| byte == b'/'))
            .all(|(segment, component)| {
                segment.starts_with(b"!") || fast_glob::glob_match(segment, component)
            })
    }

    /// Whether the pattern is a literal or `base/**` that covers every path under `directory`.
    fn matches_subtree(&self, directory: &[u8]) -> bool {
        match &self.tail {
            _ if self.base.is_empty() && path::is_outside(directory) => false,
            GlobTail::Empty | GlobTail::Recursive => path::is_within(directory, &self.base),
            GlobTail::Suffix(_) | GlobTail::General { .. } => false,
        }
    }

    /// Returns the normalized text of the pattern.
    pub fn to_pattern(&self) -> TreePath {
        TreePath(match &self.tail {
            GlobTail::Empty => self.base.clone(),
            GlobTail::Recursive => path::join(&self.base, b"**"),
            GlobTail::Suffix(suffix) => path::join(&self.base, &[b"**/*", &suffix[..]].concat()),
            GlobTail::General { pattern, .. } => path::join(&self.base, pattern),
        })
    }
}

/// An including pattern, with the exclusions that apply to it.
#[derive(Debug, Clone)]
pub struct GlobRule {
    pub glob: Glob,
    /// A literal excludes a path and its descendants. A pattern with a wildcard excludes only what
    /// it matches.
    pub exclusions: Vec<Glob>,
}

impl From<Glob> for GlobRule {
    fn from(glob: Glob) -> GlobRule {
        GlobRule { glob, exclusions: Vec::new() }
    }
}

impl GlobRule {
    fn is_excluded(&self, path: &[u8]) -> bool {
        self.exclusions.iter().any(|glob| {
            if glob.is_literal() { glob.matches_subtree(path) } else { glob.matches(path) }
        })
    }

    /// Whether `glob` covers `path` and no exclusion applies to it.
    pub fn covers_path(&self, path: &[u8]) -> bool {
        self.glob.covers_path(path) && !self.is_excluded(path)
    }

    /// Like [`Glob::may_match_under`], but false if all of `directory` is excluded.
    pub fn may_match_under(&self, directory: &[u8]) -> bool {
        self.glob.may_match_under(directory)
            && !self.exclusions.iter().any(|glob| glob.matches_subtree(directory))
    }
}

/// A list of patterns. It covers a path if any of its rules does.
#[derive(Debug, Clone, Default)]
pub struct Globs(pub Vec<GlobRule>);

impl Globs {
    /// Parses `patterns`, in which a leading `!` marks an exclusion.
    ///
    /// An exclusion applies to the patterns before it, so a later pattern can include the path
    /// again. Exclusions at the start of the list apply to all patterns.
    pub fn new<S: AsRef<str>>(patterns: &[S]) -> Globs {
        let mut globs = Globs::default();
        let mut leading_exclusions = Vec::new();
        for pattern in patterns {
            match pattern.as_ref().strip_prefix('!') {
                Some(excluded) if globs.0.is_empty() => {
                    leading_exclusions.push(Glob::new(excluded))
                }
                Some(excluded) => globs.add_exclusion(&Glob::new(excluded)),
                None => globs.0.push(GlobRule {
                    glob: Glob::new(pattern.as_ref()),
                    exclusions: leading_exclusions.clone(),
                }),
            }
        }
        globs
    }

    fn add_exclusion(&mut self, glob: &Glob) {
        self.0.iter_mut().for_each(|rule| rule.exclusions.push(glob.clone()));
    }

    pub fn covers_path(&self, path: &[u8]) -> bool {
        self.0.iter().any(|rule| rule.covers_path(path))
    }

    /// Whether any rule can cover a path under `directory`. False positives are possible.
    pub fn may_match_under(&self, directory: &[u8]) -> bool {
        self.0.iter().any(|rule| rule.may_match_under(directory))
    }

    /// Hashes the rules. Two lists with equal digests cover the same paths.
    pub fn compute_digest(&self) -> Digest {
        let mut hasher = Hasher::default();
        for rule in &self.0 {
            hasher.add_field(rule.exclusions.len().to_le_bytes());
            for glob in std::iter::once(&rule.glob).chain(&rule.exclusions) {
                hasher.add_field(&glob.base).add_field(glob.to_pattern().0);
            }
        }
        hasher.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATHS: [&str; 9] = [
        "a.rs",
        ".hidden.rs",
        "src/a.rs",
        "src/deep/b.rs",
        "src/deep/c.txt",
        "src2/a.rs",
        "docs/api.md",
        "docs/guide.md",
        "../sibling/a.rs",
    ];

    fn list_covered_paths(patterns: &[&str]) -> Vec<&'static str> {
        let globs = Globs::new(patterns);
        PATHS.into_iter().filter(|path| globs.covers_path(path.as_bytes())).collect()
    }

    #[test]
    fn a_star_matches_within_one_component_and_a_double_star_across_directories() {
        assert_eq!(list_covered_paths(&["*.rs"]), ["a.rs", ".hidden.rs"]);
        assert_eq!(list_covered_paths(&["src/**/*.rs"]), ["src/a.rs", "src/deep/b.rs"]);
        assert_eq!(list_covered_paths(&["**/a.rs"]), ["a.rs", "src/a.rs", "src2/a.rs"]);
        assert_eq!(
            list_covered_paths(&["./src/*/*.{rs,txt}"]),
            ["src/deep/b.rs", "src/deep/c.txt"]
        );
        assert_eq!(list_covered_paths(&["../sibling/**"]), ["../sibling/a.rs"]);
    }

    #[test]
    fn a_pattern_that_matches_a_directory_covers_its_descendants() {
        for pattern in ["src", "src/", "src/*", "sr[c]"] {
            assert_eq!(
                list_covered_paths(&[pattern]),
                ["src/a.rs", "src/deep/b.rs", "src/deep/c.txt"],
                "{pattern}"
            );
        }
    }

    #[test]
    fn a_later_pattern_includes_an_excluded_path_again() {
        assert_eq!(list_covered_paths(&["**/*.md", "!docs/**", "docs/api.md"]), ["docs/api.md"]);
        assert_eq!(list_covered_paths(&["!docs/guide.md", "docs/**"]), ["docs/api.md"]);
        assert_eq!(list_covered_paths(&["src/**", "!src/deep"]), ["src/a.rs"]);
    }

    #[test]
    fn may_match_under_is_true_for_every_ancestor_of_a_covered_path() {
        for pattern in [
            "**",
            "*/*.rs",
            "src/*/b.rs",
            "{src/deep,docs}/*",
            "s*/**/*.txt",
            "src/deep/b.rs",
            "*",
            "s**/a.rs",
            "*\\/*",
        ] {
            let globs = Globs::new(&[pattern]);
            assert!(!list_covered_paths(&[pattern]).is_empty(), "{pattern}");
            for path in list_covered_paths(&[pattern]) {
                assert!(
                    path::ancestors(path.as_bytes())
                        .all(|directory| globs.may_match_under(directory)),
                    "{pattern} {path}"
                );
            }
        }
        assert!(Globs::new(&["../sibling/**", "!**"]).may_match_under(b"../sibling"));
        assert!(!Globs::new(&["*.rs"]).may_match_under(b"src"));
        assert!(!Globs::new(&["**", "!docs/**"]).may_match_under(b"docs"));
    }
}
