//! Cancellation tokens and the process-wide interrupt level. A level can only increase.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

/// How forcefully running processes are stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CancelLevel {
    /// Send SIGTERM, then SIGKILL after the grace period.
    Terminate = 1,
    /// Send SIGKILL immediately. A gate's `cleanup` command still runs.
    Kill = 2,
    /// Send SIGKILL immediately, also to `cleanup` commands.
    Abort = 3,
}

/// The level that signals have requested for the whole program, or 0 if there was no signal.
static INTERRUPT_LEVEL: AtomicU8 = AtomicU8::new(0);

/// Raises the interrupt level to at least `level`. This is async-signal-safe.
pub(super) fn raise_interrupt_level(level: CancelLevel) {
    INTERRUPT_LEVEL.fetch_max(level as u8, Ordering::SeqCst);
}

/// Returns the level at which the whole program was interrupted, or `None` if it was not.
pub fn get_interrupt_level() -> Option<CancelLevel> {
    load_level(&INTERRUPT_LEVEL)
}

fn load_level(atomic: &AtomicU8) -> Option<CancelLevel> {
    let value = atomic.load(Ordering::SeqCst);
    [CancelLevel::Terminate, CancelLevel::Kill, CancelLevel::Abort]
        .into_iter()
        .find(|level| *level as u8 == value)
}

/// A shared cancellation flag. A token is cancelled when it or one of its ancestors is cancelled
/// explicitly, or when the program is interrupted.
#[derive(Clone, Default)]
pub struct CancellationToken(Arc<TokenState>);

#[derive(Default)]
struct TokenState {
    /// The highest level requested on this token, or 0.
    level: AtomicU8,
    parent: Option<CancellationToken>,
    /// Whether the token ignores interrupts below `Abort`.
    is_shielded: bool,
}

impl CancellationToken {
    /// Creates a token that ignores the first interrupt but not the second (`Abort`), for work
    /// such as cleanup that must continue during shutdown.
    pub fn new_shielded() -> Self {
        Self(Arc::new(TokenState { is_shielded: true, ..TokenState::default() }))
    }

    /// Creates a token that is cancelled with `self`. Cancelling it does not affect `self`.
    pub fn child_token(&self) -> Self {
        Self(Arc::new(TokenState { parent: Some(self.clone()), ..TokenState::default() }))
    }

    /// Raises the level of this token and its descendants to at least `level`.
    pub fn cancel(&self, level: CancelLevel) {
        self.0.level.fetch_max(level as u8, Ordering::SeqCst);
    }

    /// Returns the highest level among this token, its ancestors and the program's interrupts.
    pub fn get_level(&self) -> Option<CancelLevel> {
        let inherited_level = match &self.0.parent {
            Some(parent) => parent.get_level(),
            None => get_interrupt_level()
                .filter(|level| !self.0.is_shielded || *level == CancelLevel::Abort),
        };
        load_level(&self.0.level).max(inherited_level)
    }

    pub fn is_cancelled(&self) -> bool {
        self.get_level().is_some()
    }
}
