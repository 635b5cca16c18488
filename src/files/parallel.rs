//! A parallel loop on scoped threads.
//!
//! It does not use rayon, because the callers are workers of the rayon pool that runs gates, and
//! hold the index's lock. A waiting rayon worker steals other jobs, so it could start a gate, or a
//! cache lookup that needs that lock.

use std::num::NonZero;
use std::sync::{LazyLock, Mutex};

use crate::sync::lock;

static CPU_COUNT: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));

/// Calls `process_batch` on each run of `batch_size` consecutive `items`. No thread is spawned for
/// a single batch.
pub fn for_each_batch<T: Send>(
    items: &mut [T],
    batch_size: usize,
    process_batch: impl Fn(&mut [T]) + Sync,
) {
    let batch_count = items.len().div_ceil(batch_size);
    let queue = Mutex::new(items.chunks_mut(batch_size));
    let pop_batch = || lock(&queue).next();
    let drain_queue = || std::iter::from_fn(pop_batch).for_each(&process_batch);
    if batch_count <= 1 {
        return drain_queue();
    }
    std::thread::scope(|scope| {
        for _ in 1..batch_count.min(*CPU_COUNT) {
            scope.spawn(drain_queue);
        }
        drain_queue();
    });
}
