//! Resolves the ref updates of a push to the distinct trees that must be checked.

use std::fmt;

use anyhow::{Result, bail};

use super::protocol::RefUpdate;
use crate::git::{PeeledObject, Repository};

/// How many digits of a commit id messages show.
const SHORT_ID_LENGTH: usize = 10;

/// One distinct tree of a push. It is displayed as `3f9c2e71ab (main, v1.0)`.
pub struct PushTarget {
    /// The first pushed commit that has `tree`.
    pub commit: String,
    tree: String,
    /// The remote refs that will point to `tree`.
    ref_names: Vec<String>,
}

impl fmt::Display for PushTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let short_names = self.ref_names.iter().map(|name| {
            name.strip_prefix("refs/heads/").or(name.strip_prefix("refs/tags/")).unwrap_or(name)
        });
        let short_names = short_names.collect::<Vec<_>>().join(", ");
        write!(f, "{} ({short_names})", &self.commit[..SHORT_ID_LENGTH])
    }
}

/// A remote ref, by name, whose update has no tree to check.
pub enum SkippedRef {
    Deleted(String),
    /// It points to a blob or a tree, directly or through a tag.
    NotACommit(String),
}

/// Groups `updates` by tree, in order of first occurrence. Fails if a pushed object is missing.
pub fn resolve_targets(
    repository: &Repository,
    updates: Vec<RefUpdate>,
) -> Result<(Vec<PushTarget>, Vec<SkippedRef>)> {
    let ids: Vec<&str> = updates.iter().filter_map(|update| update.new_id.as_deref()).collect();
    let mut objects = repository.peel_objects(&ids)?.into_iter();
    let (mut targets, mut skipped_refs) = (Vec::<PushTarget>::new(), Vec::new());
    for RefUpdate { ref_name, new_id } in updates {
        let Some(id) = new_id else {
            skipped_refs.push(SkippedRef::Deleted(ref_name));
            continue;
        };
        match objects.next() {
            None | Some(PeeledObject::Missing) => {
                bail!("git does not have {id}, which is pushed to {ref_name}")
            }
            Some(PeeledObject::NotACommit) => skipped_refs.push(SkippedRef::NotACommit(ref_name)),
            Some(PeeledObject::Commit { commit, tree }) => {
                match targets.iter_mut().find(|target| target.tree == tree) {
                    Some(target) => target.ref_names.push(ref_name),
                    None => targets.push(PushTarget { commit, tree, ref_names: vec![ref_name] }),
                }
            }
        }
    }
    Ok((targets, skipped_refs))
}
