//! Version requirements, as in the predicate `Version("tool", ">=24")`. Tools do not all follow
//! semver, so a version is any sequence of dot-separated numbers.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::fmt;

/// Each operator, with the orderings of version to bound that satisfy it. The first prefix that
/// matches wins, so longer operators come first.
const OPERATORS: &[(&str, &[Ordering])] = &[
    (">=", &[Greater, Equal]),
    ("<=", &[Less, Equal]),
    ("==", &[Equal]),
    (">", &[Greater]),
    ("<", &[Less]),
    ("=", &[Equal]),
    ("", &[Equal]),
];

/// The contained text is not a version requirement.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ParseRequirementError(String);

impl fmt::Display for ParseRequirementError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} is not a version requirement; write one such as \">=1.2, <2\"", self.0)
    }
}

impl std::error::Error for ParseRequirementError {}

/// Comma-separated bounds, such as `>=1.2, <2`, all of which a version must satisfy.
#[derive(Debug)]
pub struct VersionRequirement(Vec<(&'static [Ordering], Vec<u64>)>);

impl VersionRequirement {
    pub fn parse(text: &str) -> Result<Self, ParseRequirementError> {
        let parse_bound = |part: &str| {
            let (accepted, rest) = OPERATORS.iter().find_map(|(operator, accepted)| {
                Some((*accepted, part.trim().strip_prefix(operator)?))
            })?;
            Some((accepted, parse_components(rest.trim().trim_start_matches('v'))?))
        };
        text.split(',')
            .map(parse_bound)
            .collect::<Option<_>>()
            .map(VersionRequirement)
            .ok_or_else(|| ParseRequirementError(text.to_owned()))
    }

    /// Compares only as many components of `version` as each bound has, so `=24` accepts 24.1.
    pub fn is_satisfied_by(&self, version: &str) -> bool {
        let Some(version) = parse_components(version) else { return false };
        self.0.iter().all(|(accepted, bound)| {
            let padded = version.iter().chain(std::iter::repeat(&0)).take(bound.len());
            accepted.contains(&padded.cmp(bound))
        })
    }
}

/// Extracts the version from a tool's `--version` output: the first dotted number, or else the
/// first integer.
pub fn find_version(output: &str) -> Option<&str> {
    let mut candidates = output
        .split(|c: char| !c.is_ascii_digit() && c != '.')
        .map(|word| word.trim_matches('.'))
        .filter(|word| parse_components(word).is_some());
    candidates.clone().find(|word| word.contains('.')).or_else(|| candidates.next())
}

fn parse_components(text: &str) -> Option<Vec<u64>> {
    text.split('.').map(|number| number.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_compare_numbers_and_not_text() {
        for (requirement, version, expected) in [
            (">=24", "24.0.1", true),
            (">=24", "9.9", false),
            (">=1.9", "1.10", true),
            (">24", "24.5", false),
            ("24", "24.5", true),
            (">=1.2, <2", "2.0", false),
            ("<=1.2.0", "1.2", true),
        ] {
            assert_eq!(
                VersionRequirement::parse(requirement).unwrap().is_satisfied_by(version),
                expected,
                "{requirement}"
            );
        }
        assert!(VersionRequirement::parse("newest").is_err());
    }

    #[test]
    fn a_number_in_the_tools_name_is_not_its_version() {
        assert_eq!(find_version("v20.20.2\n"), Some("20.20.2"));
        assert_eq!(find_version("qemu-system-x86_64 version 7.2.1."), Some("7.2.1"));
        assert_eq!(find_version("less 590"), Some("590"));
        assert_eq!(find_version("no idea"), None);
    }
}
