//! The cancellation tokens of the gates that are running.

use std::collections::HashMap;
use std::sync::Mutex;

use crate::gate::context::GateObserver;
use crate::process::CancellationToken;
use crate::sync::lock;

/// Lets the watcher cancel a single gate whose inputs were edited.
#[derive(Default)]
pub struct RunningGates(Mutex<HashMap<String, CancellationToken>>);

impl RunningGates {
    /// The token of each running gate, by gate name.
    pub fn get_tokens(&self) -> HashMap<String, CancellationToken> {
        lock(&self.0).clone()
    }
}

impl GateObserver for RunningGates {
    fn notify_started(&self, name: &str, cancel: &CancellationToken) {
        lock(&self.0).insert(name.to_owned(), cancel.clone());
    }

    fn notify_finished(&self, name: &str) {
        lock(&self.0).remove(name);
    }
}
