//! The duration of each gate in earlier runs, so that the longest chains can start first.

use std::collections::BTreeMap;

use crate::files::atomic_write;
use crate::workspace::Workspace;

const FILE_NAME: &str = "durations.json";
/// If the file has more entries than this, and more than twice as many as this run updated, saving
/// keeps only the updated ones.
const MAX_ENTRIES: usize = 20_000;
/// Smaller differences are measurement noise, and would only reorder gates from run to run.
const RESOLUTION_MS: u64 = 50;
/// The duration assumed for a gate that has never run.
const DEFAULT_DURATION_MS: u64 = 1000;

/// Durations in milliseconds, by gate name.
pub struct DurationHistory {
    stored: BTreeMap<String, u64>,
    /// Measurements of this run that differ from the stored ones.
    updated: BTreeMap<String, u64>,
}

impl DurationHistory {
    /// Reads the history from the state directory. A missing or malformed file yields an empty one.
    pub fn load(workspace: &Workspace) -> Self {
        let bytes = std::fs::read(workspace.state_dir.join(FILE_NAME)).unwrap_or_default();
        DurationHistory {
            stored: serde_json::from_slice(&bytes).unwrap_or_default(),
            updated: BTreeMap::new(),
        }
    }

    pub fn get_expected_ms(&self, gate_name: &str) -> Option<u64> {
        self.stored.get(gate_name).copied()
    }

    /// Returns the scheduling weight: the expected duration in units of `RESOLUTION_MS`, at least
    /// 1.
    pub fn compute_weight(&self, gate_name: &str) -> u64 {
        self.get_expected_ms(gate_name).unwrap_or(DEFAULT_DURATION_MS) / RESOLUTION_MS + 1
    }

    /// Records a measurement, unless it is within `RESOLUTION_MS` of the stored one.
    pub fn record_duration(&mut self, gate_name: &str, duration_ms: u64) {
        if self
            .get_expected_ms(gate_name)
            .is_none_or(|previous_ms| previous_ms.abs_diff(duration_ms) >= RESOLUTION_MS)
        {
            self.updated.insert(gate_name.to_owned(), duration_ms);
        }
    }

    /// Writes the history if it changed. Errors are ignored, since the history only affects
    /// ordering.
    pub fn save(&mut self, workspace: &Workspace) {
        if self.updated.is_empty() {
            return;
        }
        if self.stored.len() > MAX_ENTRIES.max(2 * self.updated.len()) {
            self.stored.clear();
        }
        self.stored.append(&mut self.updated);
        if let (Ok(dir), Ok(json)) =
            (workspace.create_state_subdir(""), serde_json::to_vec(&self.stored))
        {
            let _ = atomic_write::write_atomically(dir.join(FILE_NAME), json);
        }
    }
}
