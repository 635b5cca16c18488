//! Lexical operations on `/`-separated paths, held as bytes because a file name need not be UTF-8.
//!
//! A relative path starts at the root of the tree, and the empty path is the root itself.

use std::fmt;
use std::fmt::Write as _;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A path, usually relative to the root.
///
/// It serializes as a string in which `%` and bytes that are not valid UTF-8 are percent-encoded.
/// `Display` escapes those bytes and control characters with backslashes.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TreePath(pub Vec<u8>);

impl TreePath {
    /// Whether the path is safe to create in a tree: it is relative, and has no NUL byte and no
    /// component that is empty, `.`, `..` or `.git` in any letter case.
    pub fn is_confined(&self) -> bool {
        let is_safe_component = |component: &[u8]| {
            !matches!(component, b"" | b"." | b"..") && !component.eq_ignore_ascii_case(b".git")
        };
        !self.0.contains(&0) && self.0.split(|&byte| byte == b'/').all(is_safe_component)
    }

    fn to_escaped_string(&self) -> String {
        let mut text = String::with_capacity(self.0.len());
        for chunk in self.0.utf8_chunks() {
            text.push_str(&chunk.valid().replace('%', "%25"));
            for byte in chunk.invalid() {
                let _ = write!(text, "%{byte:02X}");
            }
        }
        text
    }

    fn from_escaped_string(text: &str) -> Option<TreePath> {
        let mut segments = text.split('%');
        let mut bytes = segments.next()?.as_bytes().to_vec();
        for segment in segments {
            let (hex_digits, rest) = segment.split_at_checked(2)?;
            bytes.push(u8::from_str_radix(hex_digits, 16).ok()?);
            bytes.extend_from_slice(rest.as_bytes());
        }
        Some(TreePath(bytes))
    }
}

impl From<&[u8]> for TreePath {
    fn from(bytes: &[u8]) -> TreePath {
        TreePath(bytes.to_vec())
    }
}

impl From<&str> for TreePath {
    fn from(text: &str) -> TreePath {
        text.as_bytes().into()
    }
}

impl fmt::Display for TreePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                if character.is_control() {
                    write!(f, "{}", character.escape_default())?;
                } else {
                    f.write_char(character)?;
                }
            }
            write!(f, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

impl fmt::Debug for TreePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{self}`")
    }
}

impl Serialize for TreePath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.to_escaped_string())
    }
}

impl<'de> Deserialize<'de> for TreePath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<TreePath, D::Error> {
        TreePath::from_escaped_string(&String::deserialize(deserializer)?)
            .ok_or_else(|| serde::de::Error::custom("invalid percent-encoding in a path"))
    }
}

/// Appends `name` to `directory`, with a `/` between them unless `directory` is empty or ends with
/// one.
pub fn join(directory: &[u8], name: &[u8]) -> Vec<u8> {
    if directory.is_empty() || directory.ends_with(b"/") {
        [directory, name].concat()
    } else {
        [directory, b"/", name].concat()
    }
}

/// Returns `path` relative to `directory`, or `None` unless it is a strict descendant of
/// `directory`.
pub fn strip_directory<'a>(path: &'a [u8], directory: &[u8]) -> Option<&'a [u8]> {
    let rest = path.strip_prefix(directory)?;
    let rest =
        if directory.is_empty() || directory == b"/" { rest } else { rest.strip_prefix(b"/")? };
    (!rest.is_empty()).then_some(rest)
}

/// Whether `path` is `directory` or a descendant of it.
pub fn is_within(path: &[u8], directory: &[u8]) -> bool {
    path == directory || strip_directory(path, directory).is_some()
}

/// Iterates over the ancestors of `path`, outermost first, excluding the root and `path` itself.
pub fn ancestors(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    (1..path.len()).filter(|&index| path[index] == b'/').map(|index| &path[..index])
}

/// Returns the last component of `path`.
pub fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// Returns the directory that contains the absolute `path`. The parent of `/` is `/`.
pub fn get_parent(path: &[u8]) -> &[u8] {
    &path[..memchr::memrchr(b'/', path).map_or(0, |index| index.max(1))]
}

/// Whether `path` has the name under which cargo prepares a new `target` directory, before it
/// renames that: `target` and six random letters or digits.
pub fn is_temporary_target_directory(path: &[u8]) -> bool {
    file_name(path)
        .strip_prefix(b"target")
        .is_some_and(|suffix| suffix.len() == 6 && suffix.iter().all(u8::is_ascii_alphanumeric))
}

/// Returns whether a chunk of a sorted list ends after `path`, which is true for one path in two to the
/// power of `size_bits`. It depends only on the path, so adding or removing a path changes few chunks.
pub fn is_chunk_boundary(path: &[u8], size_bits: u32) -> bool {
    let mix_byte = |hash: u32, &byte: &u8| (hash ^ u32::from(byte)).wrapping_mul(0x9E37_79B1);
    path.iter().fold(0, mix_byte) >> (u32::BITS - size_bits) == 0
}

/// Whether the normalized `path` is absolute or starts with `..`.
pub fn is_outside(path: &[u8]) -> bool {
    path.starts_with(b"/") || is_within(path, b"..")
}

/// Removes empty and `.` components from `path`, and each `..` together with the name before it.
pub fn normalize(path: &[u8]) -> Vec<u8> {
    let mut components: Vec<&[u8]> = Vec::new();
    for component in path.split(|&byte| byte == b'/') {
        match component {
            b"" | b"." => {}
            b".." if components.last().is_some_and(|last| *last != b"..") => drop(components.pop()),
            _ => components.push(component),
        }
    }
    let root: &[u8] = if path.starts_with(b"/") { b"/" } else { b"" };
    [root, &components.join(&b'/')].concat()
}

/// Returns `path` relative to the directory `base`, using `..` if necessary. Both must be absolute.
pub fn make_relative(path: &[u8], base: &[u8]) -> Vec<u8> {
    let (path, base) = (normalize(path), normalize(base));
    let [path, base] = [&path, &base].map(|bytes| {
        bytes
            .split(|&byte| byte == b'/')
            .filter(|component| !component.is_empty())
            .collect::<Vec<_>>()
    });
    let common_count = path.iter().zip(&base).take_while(|(a, b)| a == b).count();
    let mut components = vec![&b".."[..]; base.len() - common_count];
    components.extend(&path[common_count..]);
    components.join(&b'/')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arbitrary_bytes_round_trip_through_json() {
        let path = TreePath(b"caf\xe9/100%41 \n\xc3\xa9".to_vec());
        assert_eq!(
            serde_json::from_str::<TreePath>(&serde_json::to_string(&path).unwrap()).unwrap(),
            path
        );
        assert_eq!(path.to_string(), "caf\\xe9/100%41 \\né");
    }

    #[test]
    fn a_path_outside_the_tree_or_in_the_git_directory_is_not_confined() {
        for path in ["", "/etc", "a/../../b", "a//b", ".git/config", "sub/.GIT/hooks/x"] {
            assert!(!TreePath::from(path).is_confined(), "{path}");
        }
        assert!(TreePath::from(".github/a..b").is_confined());
    }

    #[test]
    fn is_within_compares_whole_components() {
        assert!(is_within(b"src/a", b"src") && is_within(b"src", b"src") && is_within(b"src", b""));
        assert!(!is_within(b"src2/a", b"src"));
    }

    #[test]
    fn paths_are_normalized_and_made_relative_lexically() {
        assert_eq!(normalize(b"./a//b/../c/"), b"a/c");
        assert_eq!(normalize(b"a/../../../b"), b"../../b");
        assert_eq!(make_relative(b"/w/sibling/src", b"/w/repo"), b"../sibling/src");
        assert_eq!(make_relative(b"/w/repo", b"/w/repo"), b"");
    }
}
