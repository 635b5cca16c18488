//! One gate as a task: its conditions, matrix, cache lookup, services, execution and verdict.

mod check;
pub mod context;
pub mod doctor;
pub mod dry_run;
mod execute;
mod factory;
mod kvm;
pub mod logs;
mod matrix;
mod output;
mod probe;
mod result_files;
mod runnable;
pub mod services;
mod setup;
mod task;
mod tracing;
pub mod verdict;

pub use self::factory::{TaskFactory, create_nodes, create_tasks};
pub use self::output::OutputSink;
pub use self::task::{GateTask, Resolution, uses_matrix_variable};
