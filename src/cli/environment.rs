//! Restores the environment that the user had before cargo, git or make started gatework.

use crate::env::Env;
use crate::scheduler::jobserver;
use crate::{cargo, git};

/// Removes from this process's environment what cargo, rustup, git and make added, so that gates
/// get the same environment however gatework was called.
///
/// # Safety
/// No other thread may be running.
pub unsafe fn restore_environment() {
    let original_env: Env = std::env::vars_os().collect();
    let mut env = original_env.clone();
    cargo::remove_injected_variables(&mut env);
    git::remove_injected_variables(&mut env);
    jobserver::remove_stale_makeflags(&mut env);
    for (name, _) in original_env.iter().filter(|(name, _)| env.get(name).is_none()) {
        // SAFETY: the caller guarantees that no other thread is running.
        unsafe { std::env::remove_var(name) };
    }
    for (name, value) in env.iter().filter(|(name, value)| original_env.get(name) != Some(value)) {
        // SAFETY: the caller guarantees that no other thread is running.
        unsafe { std::env::set_var(name, value) };
    }
}
