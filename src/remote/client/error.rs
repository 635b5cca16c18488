//! The error type of operations on a host.

use anyhow::{Error, anyhow};

use crate::model::outcome::{Outcome, ProcessExit, StopReason};

/// The reason why a host returned no result, as the outcome to report for the affected gates.
/// Unlike a plain error, it can be cloned for each gate and can refer to the transport's log.
#[derive(Clone)]
pub struct RemoteError(Box<Outcome>);

impl RemoteError {
    pub fn cancelled() -> Self {
        ProcessExit::Stopped(StopReason::Cancelled).to_outcome().into()
    }

    pub fn unexpected_message() -> Self {
        anyhow!("unexpected protocol message").into()
    }

    pub fn into_outcome(self) -> Outcome {
        *self.0
    }
}

impl From<Outcome> for RemoteError {
    fn from(outcome: Outcome) -> Self {
        RemoteError(Box::new(outcome))
    }
}

impl From<Error> for RemoteError {
    fn from(error: Error) -> Self {
        Outcome::error(error).into()
    }
}
