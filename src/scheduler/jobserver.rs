//! A GNU make jobserver that shares the `-j` limit among the gates and all builds inside them.

use std::ffi::{OsStr, OsString};
use std::os::fd::BorrowedFd;
use std::process::Command;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use jobserver::{Acquired, Client, HelperThread};
use nix::fcntl::{F_SETFD, FdFlag, fcntl};

use crate::env::{Env, HELD_LOCKS_VARIABLE};
use crate::sync::lock;

/// Removes make's flags from `env` if they refer to an outer make's jobserver, whose file
/// descriptors may have been closed or reused.
pub fn remove_stale_makeflags(env: &mut Env) {
    for name in ["MAKEFLAGS", "MFLAGS"] {
        if env.get_str(name).is_some_and(|flags| flags.contains("--jobserver")) {
            env.remove(name);
        }
    }
}

/// The token pool of a run. A nested run joins the pool of the outer run.
pub struct Jobserver {
    client: Client,
    /// The value of `JOBSERVER_VARIABLE` that gives a child process access to the pool.
    flags: OsString,
    /// `None` if the pool belongs to an outer run.
    owned_pool_size: Option<usize>,
    tokens: Arc<Mutex<TokenState>>,
    /// Waits for tokens that are not immediately available. It starts on first use.
    helper_thread: Mutex<Option<HelperThread>>,
}

/// The tokens that the runner holds on behalf of running gates.
#[derive(Default)]
struct TokenState {
    /// The number of tokens that it should hold.
    target_count: usize,
    /// The number of requests that the helper thread has not yet fulfilled.
    pending_count: usize,
    held: Vec<Acquired>,
}

impl Jobserver {
    /// Creates a pool of `jobs - 1` tokens, since every process has one implicit token.
    pub fn new(jobs: usize) -> Result<Self> {
        let is_nested = std::env::var_os(HELD_LOCKS_VARIABLE).is_some();
        // SAFETY: the descriptors are checked to be pipes, and are duplicated, never closed.
        let inherited_client =
            is_nested.then(|| unsafe { Client::from_env_ext(true) }.client.ok()).flatten();
        let owned_pool_size = inherited_client.is_none().then_some(jobs - 1);
        let client = inherited_client
            .map_or_else(|| Client::new(jobs - 1), Ok)
            .context("cannot create the jobserver")?;
        let mut dummy_command = Command::new("");
        client.configure(&mut dummy_command);
        let flags =
            dummy_command.get_envs().find_map(|(_, flags)| flags).unwrap_or_default().to_owned();
        // The `jobserver` crate would clear `FD_CLOEXEC` in each child after `fork`. Clear it once
        // here instead.
        let text = flags.to_string_lossy();
        for fd in text.rsplit('=').take(1).flat_map(|fds| fds.split(',')).flat_map(str::parse) {
            // SAFETY: `client` owns the descriptor, and outlives this call.
            fcntl(unsafe { BorrowedFd::borrow_raw(fd) }, F_SETFD(FdFlag::empty()))?;
        }
        Ok(Jobserver {
            client,
            flags,
            owned_pool_size,
            tokens: Arc::default(),
            helper_thread: Mutex::default(),
        })
    }

    pub fn flags(&self) -> &OsStr {
        &self.flags
    }

    /// Holds `running_count - 1` tokens. Never blocks: if builds hold all tokens, the gate starts
    /// anyway, and the helper thread takes the next one that is released.
    pub fn reserve_tokens(&self, running_count: usize) {
        let mut tokens = lock(&self.tokens);
        tokens.target_count = running_count.saturating_sub(1);
        let target_count = tokens.target_count;
        tokens.held.truncate(target_count);
        while tokens.held.len() + tokens.pending_count < target_count {
            if let Ok(Some(token)) = self.client.try_acquire() {
                tokens.held.push(token);
            } else {
                tokens.pending_count += 1;
                self.request_token();
            }
        }
    }

    /// Replaces the tokens that killed builds never released. Call it only while no gate is
    /// running.
    pub fn refill_tokens(&self) {
        let tokens = lock(&self.tokens);
        if let (Some(pool_size), Ok(available_count), 0) =
            (self.owned_pool_size, self.client.available(), tokens.pending_count)
        {
            for _ in available_count + tokens.held.len()..pool_size {
                let _ = self.client.release_raw();
            }
        }
    }

    fn request_token(&self) {
        let mut helper_thread = lock(&self.helper_thread);
        if helper_thread.is_none() {
            let tokens = self.tokens.clone();
            let on_token = move |token: std::io::Result<Acquired>| {
                let mut tokens = lock(&tokens);
                tokens.pending_count -= 1;
                if tokens.held.len() < tokens.target_count {
                    tokens.held.extend(token);
                }
            };
            *helper_thread = self.client.clone().into_helper_thread(on_token).ok();
        }
        helper_thread.iter().for_each(HelperThread::request_token);
    }
}
