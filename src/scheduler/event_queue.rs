//! The queue of events from worker threads to the reporting thread.
//!
//! Events are delivered in batches: waking that thread for each one would add about 10% to the time
//! of a trivial gate.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::model::event::Event;
use crate::process::get_interrupt_level;
use crate::sync::lock;

/// Bounds memory use when gates write output faster than the terminal reads it.
const MAX_BUFFERED_OUTPUT_BYTES: usize = 2 << 20;
/// How often a blocked `push` checks whether the run was interrupted.
const INTERRUPT_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A multi-producer, single-consumer queue with backpressure on output.
#[derive(Default)]
pub struct EventQueue {
    batch: Mutex<Batch>,
    flush_requested: Condvar,
    drained: Condvar,
}

#[derive(Default)]
struct Batch {
    events: Vec<Event>,
    output_bytes: usize,
    should_flush: bool,
}

impl EventQueue {
    /// Appends `event`. An `Output` event flushes the batch, and blocks while too much output is
    /// buffered; it is dropped if the run is interrupted meanwhile.
    pub fn push(&self, event: Event) {
        let mut batch = lock(&self.batch);
        if let Event::Output(_, bytes) = &event {
            while batch.output_bytes > MAX_BUFFERED_OUTPUT_BYTES {
                // The caller supervises a gate, and must be able to terminate it even if the
                // terminal has stopped reading.
                if get_interrupt_level().is_some() {
                    return;
                }
                (batch, _) = (self.drained.wait_timeout(batch, INTERRUPT_POLL_INTERVAL))
                    .unwrap_or_else(PoisonError::into_inner);
            }
            batch.output_bytes += bytes.len();
            batch.should_flush = true;
            self.flush_requested.notify_one();
        }
        batch.events.push(event);
    }

    /// Makes the current or next `wait_for_batch` return immediately.
    pub fn flush(&self) {
        lock(&self.batch).should_flush = true;
        self.flush_requested.notify_one();
    }

    /// Waits until a flush or until `timeout` elapses, then removes and returns all events.
    pub fn wait_for_batch(&self, timeout: Duration) -> Vec<Event> {
        let (mut batch, _) = (self.flush_requested)
            .wait_timeout_while(lock(&self.batch), timeout, |batch| !batch.should_flush)
            .unwrap_or_else(PoisonError::into_inner);
        self.drained.notify_all();
        std::mem::take(&mut *batch).events
    }
}
