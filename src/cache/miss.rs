//! A cache miss: the state that is needed to store the gate's result.

use std::sync::Arc;

use super::lookup::CacheInputs;
use crate::digest::Digest;
use crate::files::ChangeDetector;

/// Returned by `Cache::look_up_job`, and passed back to the cache before and after the gate runs.
pub struct CacheMiss {
    pub(super) cacheability: Cacheability,
    /// Detects changes to the declared inputs. `None` until the gate starts.
    pub(super) change_detector: Option<ChangeDetector>,
    /// When the gate started, in Unix nanoseconds.
    pub(super) started_at: i64,
    /// Names the variables that alone make the gate run. `None` until the gate starts.
    pub(super) variable_reason: Option<String>,
}

/// Whether the result of a gate can be stored.
pub(super) enum Cacheability {
    /// The gate has neither `cache: true` nor `inputs`.
    Disabled,
    /// The gate is cached, but this run of it cannot be.
    Uncacheable { reason: String },
    Cacheable {
        inputs: Arc<CacheInputs>,
        /// The keys that have an entry although the gate runs.
        bypassed_keys: Vec<Digest>,
        /// Why it runs despite those: `--no-cache`, or changed outputs.
        bypass_reason: Option<String>,
    },
}

impl CacheMiss {
    pub(super) fn new(cacheability: Cacheability) -> Self {
        CacheMiss { cacheability, change_detector: None, started_at: 0, variable_reason: None }
    }

    /// Creates the miss of a run that cannot be cached because of `error`.
    pub(super) fn from_error(error: &anyhow::Error) -> Self {
        CacheMiss::new(Cacheability::Uncacheable { reason: format!("{error:#}") })
    }

    pub(super) fn get_inputs(&self) -> Option<&Arc<CacheInputs>> {
        match &self.cacheability {
            Cacheability::Cacheable { inputs, .. } => Some(inputs),
            Cacheability::Disabled | Cacheability::Uncacheable { .. } => None,
        }
    }

    /// Returns true if a pass can be stored only with a trace.
    pub fn needs_trace(&self) -> bool {
        self.get_inputs().is_some_and(|inputs| inputs.is_traced)
    }

    /// Returns true if the gate is cacheable, and its key may cover Rust sources.
    pub fn may_have_rust_inputs(&self) -> bool {
        self.get_inputs().is_some_and(|inputs| {
            inputs.is_traced
                || inputs.packages.is_some()
                || inputs.selection.list_stats().iter().any(|(path, _)| path.ends_with(b".rs"))
        })
    }
}
