//! Remembers between runs which content digest belongs to the `stat` data of a whole chunk. An
//! unchanged chunk then costs its `lstat` calls, and no lookup for each file.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};

use crate::cache::key::path_set::{decode_digests, encode_digests};
use crate::digest::Digest;
use crate::files::checksummed;
use crate::sync::lock;

/// If more entries than this were not used by a run, they are evicted when the memo is saved.
const MAX_UNUSED_ENTRIES: usize = 4096;

pub(super) struct DigestMemo {
    path: PathBuf,
    /// Loaded on first use.
    state: OnceLock<Mutex<MemoState>>,
}

struct MemoState {
    /// Each value, and whether this run has used it.
    entries: HashMap<Digest, (Digest, bool)>,
    is_dirty: bool,
}

impl DigestMemo {
    pub fn new(path: PathBuf) -> Self {
        DigestMemo { path, state: OnceLock::new() }
    }

    pub fn get(&self, key: Digest) -> Option<Digest> {
        let mut state = lock(self.load_state());
        let (value, is_used) = state.entries.get_mut(&key)?;
        *is_used = true;
        Some(*value)
    }

    pub fn insert(&self, key: Digest, value: Digest) {
        let mut state = lock(self.load_state());
        state.entries.insert(key, (value, true));
        state.is_dirty = true;
    }

    pub fn has_unsaved_changes(&self) -> bool {
        self.state.get().is_some_and(|state| lock(state).is_dirty)
    }

    /// Errors are ignored: they only make the next run compute the digests again.
    pub fn save_to_disk(&self) {
        if !self.has_unsaved_changes() {
            return;
        }
        let MemoState { entries, is_dirty } = &mut *lock(self.load_state());
        if entries.values().filter(|(_, is_used)| !is_used).count() > MAX_UNUSED_ENTRIES {
            entries.retain(|_, (_, is_used)| *is_used);
        }
        let digests = entries.iter().flat_map(|(key, (value, _))| [*key, *value]);
        let _ = checksummed::write(&self.path, encode_digests(digests));
        *is_dirty = false;
    }

    fn load_state(&self) -> &Mutex<MemoState> {
        self.state.get_or_init(|| {
            let digests = decode_digests(&checksummed::read(&self.path).unwrap_or_default());
            let pairs = digests.as_chunks().0.iter().map(|[key, value]| (*key, (*value, false)));
            Mutex::new(MemoState { entries: pairs.collect(), is_dirty: false })
        })
    }
}
