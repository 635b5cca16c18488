//! Selects the specs to replay, from `--only`, `--diff` and `--shard`.

use std::collections::BTreeSet;

use super::spec::{Catalogue, MutantSpec};
use crate::model::shard::Shard;

/// The differences between the tree under test and the base commit of `--diff`.
pub struct Changes {
    /// The changed paths, relative to the project root.
    pub files: BTreeSet<String>,
    /// The valid specs at the base commit. Empty if it has no catalogue.
    pub base_catalogue: Catalogue,
}

/// The filters that a spec must pass to be replayed.
pub struct Selection {
    /// The ids from `--only`. Empty means all.
    pub only: Vec<String>,
    /// `None` without `--diff`.
    pub changes: Option<Changes>,
    pub shard: Shard,
}

impl Selection {
    /// Returns the selected specs, sorted by id. Sharding is applied after the other filters, so
    /// each spec that passes them is in exactly one shard.
    pub fn select_specs<'c>(&self, catalogue: &'c Catalogue) -> Vec<&'c MutantSpec> {
        let is_requested =
            |spec: &&MutantSpec| self.only.is_empty() || self.only.contains(&spec.id);
        let is_affected = |spec: &&MutantSpec| {
            self.changes.as_ref().is_none_or(|changes| changes.affects_spec(spec, catalogue))
        };
        let candidates =
            catalogue.specs.iter().filter(is_requested).filter(is_affected).enumerate();
        candidates
            .filter(|(index, _)| self.shard.owns_position(*index))
            .map(|(_, spec)| spec)
            .collect()
    }
}

impl Changes {
    /// Returns true if the prebuild steps, `spec` itself, its test file or an edited file changed.
    fn affects_spec(&self, spec: &MutantSpec, catalogue: &Catalogue) -> bool {
        let base_index =
            self.base_catalogue.specs.binary_search_by(|base_spec| base_spec.id.cmp(&spec.id));
        self.base_catalogue.prebuild != catalogue.prebuild
            || self.files.contains(&spec.test_file)
            || spec.edits.iter().any(|edit| self.files.contains(&edit.file))
            || !base_index.is_ok_and(|index| self.base_catalogue.specs[index] == *spec)
    }
}
