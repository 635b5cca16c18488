//! Caches passing verdicts, keyed by a digest of everything that they depend on.
//!
//! A false hit is the worst failure, so a gate runs whenever its key cannot be computed, and its
//! pass is not stored if an input may have changed while it ran.

mod context;
mod discovered_inputs;
mod eviction;
mod explanation;
mod ignored_files;
mod input_snapshot;
mod inputs;
pub mod key;
mod lookup;
mod miss;
mod outputs;
mod path_resolver;
mod patterns;
mod programs;
mod recording;
mod run_cache;
mod store;
mod toolchain;
mod traced;
mod tracing;

pub use self::explanation::summarize_reasons;
pub use self::ignored_files::{IgnoredFiles, PUSH_SUITE_NAME};
pub use self::input_snapshot::InputKind;
pub use self::miss::CacheMiss;
pub use self::run_cache::{Cache, CacheLookup, CacheOptions, clear_cache};
pub use self::traced::GateTrace;
