//! The threads that prepare and run tasks.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Result, anyhow};
use rayon::{ThreadPool, ThreadPoolBuilder};

/// Two thread pools, each created on first use: a fully cached run never needs `body_pool`.
pub struct Workers {
    slot_count: usize,
    preparation_pool: Option<ThreadPool>,
    body_pool: Option<ThreadPool>,
}

impl Workers {
    pub fn new(slot_count: usize) -> Self {
        Workers { slot_count, preparation_pool: None, body_pool: None }
    }

    /// Runs `job` on the preparation pool, in submission order.
    pub fn spawn_preparation(&mut self, job: impl FnOnce() + Send + 'static) -> Result<()> {
        get_or_create_pool(&mut self.preparation_pool, self.slot_count.clamp(2, 16))
            .map(|pool| pool.spawn_fifo(job))
    }

    /// Runs `job`, which must hold a slot, on the pool that has one thread per slot.
    pub fn spawn_body(&mut self, job: impl FnOnce() + Send + 'static) -> Result<()> {
        get_or_create_pool(&mut self.body_pool, self.slot_count).map(|pool| pool.spawn(job))
    }
}

fn get_or_create_pool(
    lazy_pool: &mut Option<ThreadPool>,
    thread_count: usize,
) -> Result<&ThreadPool> {
    Ok(match lazy_pool {
        Some(pool) => pool,
        None => lazy_pool.insert(ThreadPoolBuilder::new().num_threads(thread_count).build()?),
    })
}

/// Runs `job` on a new thread. For work that blocks on a remote host and holds no slot.
pub fn spawn_dedicated_thread(job: impl FnOnce() + Send + 'static) -> Result<()> {
    Ok(std::thread::Builder::new().spawn(job).map(drop)?)
}

/// Calls `function`, and converts a panic into an error. The task then still gets a verdict, and
/// the other gates stay supervised.
pub fn catch_panic<T>(function: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(function)).unwrap_or_else(|_| Err(anyhow!("the runner panicked")))
}
