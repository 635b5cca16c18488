//! Waiting for a condition that another process brings about.

use std::time::{Duration, Instant};

/// Long enough that only a broken test reaches it, even on a loaded machine.
const TIMEOUT: Duration = Duration::from_secs(240);

/// Polls `condition` until it returns true. Panics with `description` after `TIMEOUT`.
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let started_at = Instant::now();
    while !condition() {
        let elapsed = started_at.elapsed();
        assert!(elapsed < TIMEOUT, "timed out after {TIMEOUT:?} waiting for {description}");
        std::thread::sleep(
            (elapsed / 10).clamp(Duration::from_millis(1), Duration::from_millis(50)),
        );
    }
}
