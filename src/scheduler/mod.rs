//! Runs tasks in dependency order, within the limits of their resources.

pub mod config;
mod durations;
mod event_queue;
pub mod executor;
pub mod jobserver;
mod locks;
mod state;
pub mod task;
mod task_table;
mod workers;
