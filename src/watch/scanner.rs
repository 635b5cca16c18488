//! Finds the files that have changed since the start of a run, by comparing `stat` data.
//!
//! inotify events only trigger an early scan, so a lost event delays a change but never hides it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::config::FILE_NAME;
use crate::files::paths::globs::Globs;
use crate::files::{Changes, Notifier, Selection, SelectionSource};
use crate::gate::context::RunContext;

/// How often a waiting thread checks for inotify events, and the minimum interval between scans.
const WAKEUP_INTERVAL: Duration = Duration::from_millis(50);
/// The minimum idle interval between scans if inotify is unavailable.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// The minimum idle interval with inotify, which reports neither changes on network file systems
/// nor changes to programs outside the tree.
const FALLBACK_POLL_INTERVAL: Duration = Duration::from_secs(5);

/// How soon the next scan is due.
#[derive(Clone, Copy)]
pub enum ScanRate {
    /// Files are changing: scan again promptly to find out whether the writes have ended.
    Debounce,
    /// Nothing is changing: wait for an inotify event or for the polling interval.
    Idle,
}

/// Compares the tree, and the inputs of the gates in a run, with their initial state.
pub struct ChangeScanner {
    run: Arc<RunContext>,
    /// `gates.ron` and every file that git does not ignore, at the start of the run.
    baseline: Selection,
    notifier: Notifier,
    /// Intervals grow with this, which bounds the CPU usage in a large tree.
    last_scan_duration: Duration,
}

impl ChangeScanner {
    pub fn new(run: &Arc<RunContext>) -> Result<ChangeScanner> {
        let baseline = run.files.select(&Globs::new(&["**", FILE_NAME]), SelectionSource::Tree)?;
        baseline.wait_for_clock_tick();
        Ok(ChangeScanner {
            run: run.clone(),
            baseline,
            notifier: Notifier::new(),
            last_scan_duration: Duration::ZERO,
        })
    }

    /// Returns all changes since the start of the run, including those to gate inputs that git does
    /// not list. Returns `None` if the scan fails, as it can while files are being created and
    /// removed.
    pub fn scan_changes(&mut self) -> Option<Changes> {
        let (started_at, files) = (Instant::now(), &self.run.files);
        let snapshots = self.run.cache.get_input_snapshots();
        if self.notifier.is_available() {
            // Add the watches before scanning, so that an edit is seen by either the scan or
            // inotify.
            let unlisted_selections =
                snapshots.values().flat_map(|snapshot| snapshot.iter_unlisted_selections());
            for selection in unlisted_selections.chain([&self.baseline]) {
                self.notifier
                    .add_watches(&files.list_watch_directories(selection).unwrap_or_default());
            }
            for snapshot in snapshots.values() {
                self.notifier.add_watches(&snapshot.list_traced_directories());
            }
        }
        files.invalidate();
        let mut changes = self.baseline.find_changes().ok()?;
        snapshots.values().for_each(|snapshot| changes.extend(snapshot.find_unlisted_changes()));
        self.last_scan_duration = started_at.elapsed();
        Some(changes)
    }

    /// Blocks until the next scan is due or `should_stop` returns true. Unparking the thread makes
    /// it check at once.
    pub fn wait_for_next_scan(&self, rate: ScanRate, should_stop: &dyn Fn() -> bool) {
        let (started_at, cooldown) = (Instant::now(), self.last_scan_duration * 5);
        let mut interval = match rate {
            ScanRate::Debounce => WAKEUP_INTERVAL.max(self.last_scan_duration),
            ScanRate::Idle if self.notifier.is_available() => {
                FALLBACK_POLL_INTERVAL.max(cooldown * 10)
            }
            ScanRate::Idle => POLL_INTERVAL.max(cooldown),
        };
        while !should_stop() && started_at.elapsed() < interval {
            std::thread::park_timeout(WAKEUP_INTERVAL);
            if self.notifier.has_events() {
                interval = interval.min(cooldown);
            }
        }
    }
}
