//! `--shard I/N`: a deterministic partition of work across machines.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Shard `index` of `count`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Shard {
    /// 1-based.
    pub index: usize,
    pub count: usize,
}

impl Shard {
    /// The single shard that owns all work.
    pub const UNSHARDED: Shard = Shard { index: 1, count: 1 };

    /// Returns true if the work item at the 0-based `position` is assigned to this shard.
    pub fn owns_position(self, position: usize) -> bool {
        position % self.count + 1 == self.index
    }
}

/// The text is not `I/N` with `1 <= I <= N`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ParseShardError;

impl fmt::Display for ParseShardError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a shard is I/N with I from 1 to N, such as 2/4")
    }
}

impl std::error::Error for ParseShardError {}

impl FromStr for Shard {
    type Err = ParseShardError;

    fn from_str(text: &str) -> Result<Self, ParseShardError> {
        text.split_once('/')
            .and_then(|(index, count)| {
                Some(Shard { index: index.parse().ok()?, count: count.parse().ok()? })
            })
            .filter(|shard| (1..=shard.count).contains(&shard.index))
            .ok_or(ParseShardError)
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

#[cfg(any(test, kani))]
fn assert_single_owner(position: usize, count: usize) {
    let owners = (1..=count).filter(|&index| Shard { index, count }.owns_position(position));
    assert_eq!(owners.count(), 1);
}

#[cfg(kani)]
#[kani::proof]
#[kani::unwind(10)]
fn every_position_has_one_owner() {
    assert_single_owner(kani::any(), kani::any_where(|count| (1..=8).contains(count)));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_position_has_one_owner() {
        for count in 1..=8 {
            (0..64).chain([usize::MAX]).for_each(|position| assert_single_owner(position, count));
        }
    }

    #[test]
    fn shards_count_from_one() {
        assert_eq!("2/4".parse(), Ok(Shard { index: 2, count: 4 }));
        for text in ["0/4", "5/4", "1/0", "1", "a/b"] {
            assert!(text.parse::<Shard>().is_err(), "{text}");
        }
    }
}
