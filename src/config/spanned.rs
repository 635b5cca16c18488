//! Value types of `gates.ron`: strings that record their source position, ordered maps and
//! timeouts.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::time::Duration;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};
use serde::{Serialize, Serializer};

/// The maximum number of gates, and of entries in any other map of `gates.ron`.
pub const MAX_GATES: usize = 100_000;

/// A string that records its position in the parsed source. Comparison, formatting and
/// serialization use only its value.
#[derive(Clone, Default)]
pub struct SpannedString {
    value: String,
    /// The address of the string within the source buffer. It is 0 for a string with escape
    /// sequences, which the parser copies instead of borrowing.
    address: usize,
}

impl SpannedString {
    pub fn as_str(&self) -> &str {
        &self.value
    }

    /// Returns the string's byte offset in `source`, if known. `source` must be the buffer that was
    /// parsed, not a copy.
    pub(super) fn find_offset_in(&self, source: &str) -> Option<usize> {
        self.address.checked_sub(source.as_ptr().addr()).filter(|offset| *offset <= source.len())
    }

    /// Locates a string that has no recorded offset because it contains escape sequences, by searching
    /// `source[start..]` for its text up to the first escape.
    pub(super) fn search_escaped(&self, source: &str, start: usize) -> Option<usize> {
        let prefix = self.split(|c: char| c == '"' || c == '\\' || c.is_control()).next()?;
        Some(start + source[start..].find(&format!("\"{prefix}\\"))? + 1)
    }
}

impl From<&str> for SpannedString {
    fn from(value: &str) -> Self {
        value.to_owned().into()
    }
}

impl From<String> for SpannedString {
    fn from(value: String) -> Self {
        SpannedString { value, address: 0 }
    }
}

impl Deref for SpannedString {
    type Target = str;
    fn deref(&self) -> &str {
        &self.value
    }
}

impl PartialEq for SpannedString {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl fmt::Display for SpannedString {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.value, f)
    }
}

impl fmt::Debug for SpannedString {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.value, f)
    }
}

impl Serialize for SpannedString {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.value)
    }
}

impl<'de> Deserialize<'de> for SpannedString {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct StringVisitor;
        impl<'de> Visitor<'de> for StringVisitor {
            type Value = SpannedString;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }
            fn visit_borrowed_str<E>(self, value: &'de str) -> Result<SpannedString, E> {
                Ok(SpannedString { value: value.to_owned(), address: value.as_ptr().addr() })
            }
            fn visit_str<E>(self, value: &str) -> Result<SpannedString, E> {
                Ok(value.into())
            }
        }
        deserializer.deserialize_str(StringVisitor)
    }
}

/// A map in source order. It keeps duplicate keys, so that validation can report them.
#[derive(Debug, Clone, Serialize)]
pub struct OrderedMap<T>(pub Vec<(SpannedString, T)>);

impl<T> OrderedMap<T> {
    pub fn get(&self, name: &str) -> Option<&T> {
        self.0.iter().find(|(key, _)| key.as_str() == name).map(|(_, value)| value)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &SpannedString> {
        self.0.iter().map(|(key, _)| key)
    }

    pub fn iter_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.iter().map(|(name, _)| name.as_str())
    }
}

impl<T> Default for OrderedMap<T> {
    fn default() -> Self {
        OrderedMap(Vec::new())
    }
}

impl<T> Deref for OrderedMap<T> {
    type Target = [(SpannedString, T)];
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OrderedMap<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct MapVisitor<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for MapVisitor<T> {
            type Value = OrderedMap<T>;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map")
            }
            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut entries = Vec::new();
                while let Some(entry) = map.next_entry()? {
                    // Checked during parsing, since a parsed gate is about 100 times larger than
                    // its source text.
                    if entries.len() == MAX_GATES {
                        let message =
                            format!("the limit is {MAX_GATES} gates, or entries of any map");
                        return Err(A::Error::custom(message));
                    }
                    entries.push(entry);
                }
                Ok(OrderedMap(entries))
            }
        }
        deserializer.deserialize_map(MapVisitor(PhantomData))
    }
}

/// A non-zero duration, written as in `"90s"`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Timeout(pub Duration);

impl<'de> Deserialize<'de> for Timeout {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = SpannedString::deserialize(deserializer)?;
        // humantime reads `M` as months, but `10M` in a timeout means minutes.
        match humantime::parse_duration(&text.to_lowercase()) {
            Ok(limit) if !limit.is_zero() => Ok(Timeout(limit)),
            _ => Err(D::Error::custom(format!(
                "{text:?} is not a valid timeout; write one such as \"90s\" or \"10m\""
            ))),
        }
    }
}
