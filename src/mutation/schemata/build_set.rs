//! Merges cargo builds that differ only in their target selectors, so that cargo compiles those
//! targets in parallel.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::mutation::catalogue::spec::{NAMED_TARGET_FLAGS, TARGET_GROUP_FLAGS};

/// Build commands, each with the longest timeout that any spec gives it.
#[derive(Default)]
pub struct BuildSet(BTreeMap<Vec<String>, Duration>);

impl FromIterator<(Vec<String>, Duration)> for BuildSet {
    fn from_iter<I: IntoIterator<Item = (Vec<String>, Duration)>>(builds: I) -> Self {
        let mut timeouts = BTreeMap::<_, Duration>::new();
        for (argv, timeout) in builds {
            let max_timeout = timeouts.entry(argv).or_default();
            *max_timeout = timeout.max(*max_timeout);
        }
        BuildSet(timeouts)
    }
}

impl BuildSet {
    /// Returns zero if `argv` is not in the set.
    pub fn get_timeout(&self, argv: &[String]) -> Duration {
        self.0.get(argv).copied().unwrap_or_default()
    }

    /// Merges `argv` with every command that differs from it only in its target selectors. Returns
    /// the merged command and the sum of the timeouts.
    pub fn merge_compatible(&self, argv: &[String]) -> (Vec<String>, Duration) {
        let (base_argv, mut selectors) = split_selectors(argv);
        let mut timeout = self.get_timeout(argv);
        // Without a selector cargo builds its default targets, which no list of selectors equals.
        if selectors.is_empty() {
            return (argv.to_vec(), timeout);
        }
        let mut is_merged = false;
        for (other_argv, other_timeout) in
            self.0.iter().filter(|(other_argv, _)| *other_argv != argv)
        {
            let (other_base_argv, other_selectors) = split_selectors(other_argv);
            if other_base_argv == base_argv && !other_selectors.is_empty() {
                selectors.extend(other_selectors);
                timeout = timeout.saturating_add(*other_timeout);
                is_merged = true;
            }
        }
        (
            if is_merged {
                base_argv.into_iter().chain(selectors).collect()
            } else {
                argv.to_vec()
            },
            timeout,
        )
    }

    /// Returns the fewest commands that cover the whole set, with their timeouts.
    pub fn merge_all(&self) -> BTreeMap<Vec<String>, Duration> {
        self.0.keys().map(|argv| self.merge_compatible(argv)).collect()
    }
}

/// Returns `argv` without its target selectors, and the selectors as one argument each.
fn split_selectors(argv: &[String]) -> (Vec<String>, BTreeSet<String>) {
    let (mut arguments, mut base_argv, mut selectors) = (argv.iter(), Vec::new(), BTreeSet::new());
    while let Some(argument) = arguments.next() {
        let flag = argument.split_once('=').map_or(argument.as_str(), |(flag, _)| flag);
        if NAMED_TARGET_FLAGS.contains(&argument.as_str()) {
            selectors.extend(arguments.next().map(|name| format!("{argument}={name}")));
        } else if TARGET_GROUP_FLAGS.contains(&flag) || NAMED_TARGET_FLAGS.contains(&flag) {
            selectors.insert(argument.clone());
        } else {
            base_argv.push(argument.clone());
        }
    }
    (base_argv, selectors)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_builds_of_the_same_package_and_features_are_merged() {
        let commands = [
            "-p a --lib",
            "-p a --lib --test x",
            "-p a --test=x",
            "-p a",
            "-p a --test y --features f",
            "-p b --lib",
        ];
        let to_argv = |command: &str| command.split(' ').map(str::to_owned).collect();
        let builds =
            BuildSet::from_iter(commands.map(|command| (to_argv(command), Duration::from_secs(1))));
        let merged = builds.merge_all().into_iter();
        let merged = merged.map(|(argv, timeout)| format!("{} {timeout:?}", argv.join(" ")));
        assert_eq!(
            Vec::from_iter(merged),
            ["-p a 1s", "-p a --lib --test=x 3s", "-p a --test y --features f 1s", "-p b --lib 1s"]
        );
    }
}
