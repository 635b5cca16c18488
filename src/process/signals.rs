//! Handlers for SIGINT, SIGTERM and SIGHUP. Under `nohup`, SIGHUP stays ignored.
//!
//! A service manager or an enclosing run signals the worker and its gates together, and a gate may
//! respond by exiting with code 0. That must not count as a pass, regardless of thread scheduling,
//! so the worker can query the kernel for a signal whose handler has not finished yet.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use nix::libc;
use nix::sys::signal::{
    SaFlags, SigAction, SigHandler, SigSet, SigmaskHow, Signal, sigaction, signal,
};

use super::cancel::{CancelLevel, raise_interrupt_level};

const INTERRUPT_SIGNALS: [Signal; 3] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];
static HAS_WORKER_HANDLERS: AtomicBool = AtomicBool::new(false);

/// Calls `handler` on a dedicated thread for each SIGINT, SIGTERM or SIGHUP.
pub fn set_interrupt_handler(handler: impl FnMut() + Send + 'static) -> Result<()> {
    install_preserving_nohup(|| Ok(ctrlc::set_handler(handler)?))
}

/// Makes each of `INTERRUPT_SIGNALS` raise the interrupt level. Called in the worker.
pub fn install_worker_handlers() -> Result<()> {
    extern "C" fn handle_signal(number: libc::c_int) {
        raise_interrupt_level(CancelLevel::Terminate);
        if let Ok(received) = Signal::try_from(number) {
            // SAFETY: this reinstalls the same handler, which is async-signal-safe.
            let _ = unsafe { signal(received, SigHandler::Handler(handle_signal)) };
        }
    }
    // With SA_RESETHAND, the kernel resets the disposition atomically as it dequeues the signal.
    // `process_pending_interrupts` uses that to detect a handler that is still running.
    let flags = SaFlags::SA_RESETHAND | SaFlags::SA_RESTART;
    let action = SigAction::new(SigHandler::Handler(handle_signal), flags, SigSet::empty());
    // SAFETY: the handler only updates an atomic and calls `signal`, which is async-signal-safe.
    let install_handler = |signal| unsafe { sigaction(signal, &action) }.map(drop);
    install_preserving_nohup(|| {
        Ok(INTERRUPT_SIGNALS.into_iter().try_for_each(install_handler)?)
    })?;
    HAS_WORKER_HANDLERS.store(true, Ordering::SeqCst);
    Ok(())
}

/// Ensures that the interrupt level reflects every signal that was sent to the worker so far.
pub fn process_pending_interrupts() {
    // A pending signal is delivered before the call that unblocks it returns.
    let signals = SigSet::from_iter(INTERRUPT_SIGNALS);
    if let Ok(previous_mask) = signals.thread_swap_mask(SigmaskHow::SIG_BLOCK) {
        let _ = previous_mask.thread_set_mask();
    }
    // SAFETY: an all-zero `sigaction` is valid, and with a null new action the call only reads.
    let is_handler_running = |signal: &Signal| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(*signal as libc::c_int, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_DFL
    };
    if HAS_WORKER_HANDLERS.load(Ordering::SeqCst)
        && INTERRUPT_SIGNALS.iter().any(is_handler_running)
    {
        raise_interrupt_level(CancelLevel::Terminate);
    }
}

/// Calls `install_handlers`, then ignores SIGHUP again if it was ignored before.
fn install_preserving_nohup(install_handlers: impl FnOnce() -> Result<()>) -> Result<()> {
    // SAFETY: ignoring a signal installs no handler.
    let ignore_sighup = || unsafe { signal(Signal::SIGHUP, SigHandler::SigIgn) };
    let was_ignored = matches!(ignore_sighup()?, SigHandler::SigIgn);
    install_handlers()?;
    if was_ignored {
        ignore_sighup()?;
    }
    Ok(())
}
