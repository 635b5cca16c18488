//! Tests of configuration loading, scheduling, process supervision, namespaces and services.

mod checkouts;
mod commands;
mod conditions;
mod config_file;
mod fields;
mod locks;
mod matrix;
#[cfg(target_os = "linux")]
mod namespaces;
mod order;
mod output;
mod preconditions;
mod processes;
mod real_redis;
#[cfg(target_os = "linux")]
mod real_soak;
#[cfg(target_os = "linux")]
mod real_sudo;
mod secrets;
mod services;

/// Returns a shell loop that blocks until the file `name` exists.
fn format_wait_loop(name: &str) -> String {
    format!("until [ -e {name} ]; do sleep 0.01; done")
}
