//! Formats counts with English plurals.

use std::fmt::Display;

/// Formats `count` and `noun`, such as `1 gate` or `2 gates`.
pub fn format_count<N: Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
    format!("{count} {noun}{}", if count == N::from(1) { "" } else { "s" })
}
