//! Reference-counted handles that start a service on first use and stop it on the last drop.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::running::{RunningService, StartError};
use crate::config::{Gate, SpannedString};
use crate::gate::context::RunContext;
use crate::model::job::GateInstance;
use crate::model::outcome::{Outcome, ProcessExit, StopReason};
use crate::sandbox::Sandbox;
use crate::scheduler::task::TaskContext;
use crate::sync::lock;

/// One instance of a service, shared by the gates that hold the handle. The last drop stops it.
pub struct ServiceHandle {
    name: String,
    /// Locked while the service starts, so that it starts once.
    state: Mutex<HandleState>,
}

#[derive(Default)]
struct HandleState {
    /// If it failed to start, the outcome for each of its gates.
    service: Option<Result<Arc<RunningService>, Box<Outcome>>>,
    /// Why the service cannot be traced, once an attempt has shown that.
    interference: Option<String>,
}

/// The service instances that gates without a sandbox share, by service name.
#[derive(Default)]
pub struct SharedServices(HashMap<String, Arc<ServiceHandle>>);

impl SharedServices {
    /// Returns the handles of `gate`'s services. A sandboxed gate gets none: it starts its own.
    pub fn acquire_handles(&mut self, gate: &Gate) -> Vec<Arc<ServiceHandle>> {
        let acquire_handle = |name: &SpannedString| {
            self.0.entry(name.to_string()).or_insert_with(|| ServiceHandle::new(name)).clone()
        };
        gate.services.iter().filter(|_| !gate.is_sandboxed()).map(acquire_handle).collect()
    }

    /// Drops this table's own handle of the service `name`.
    pub fn release_service(&mut self, name: &str) {
        self.0.remove(name);
    }
}

impl ServiceHandle {
    pub fn new(name: &str) -> Arc<Self> {
        Arc::new(ServiceHandle { name: name.to_owned(), state: Mutex::default() })
    }

    /// Starts the service if necessary. If it exits later, the task of `context` is cancelled.
    /// `is_gate_traced` describes the calling gate, and `Err` is the outcome for it.
    ///
    /// What a service reads is an input of its gates, so it is traced if one of them is. If that
    /// interferes with it, it is started again without a tracer.
    pub fn ensure_started(
        &self,
        run: &RunContext,
        context: &TaskContext,
        sandbox: Option<&Sandbox>,
        is_gate_traced: bool,
    ) -> Result<Arc<RunningService>, Box<Outcome>> {
        let mut state = lock(&self.state);
        let HandleState { service, interference } = &mut *state;
        if let Some(Ok(running)) = service
            && let Some(reason) = running.find_interference()
        {
            running.stop();
            (*service, *interference) = (None, Some(reason));
        }
        let service = loop {
            if let Some(result) = service {
                break result.clone()?;
            }
            let is_traced = interference.is_none()
                && (is_gate_traced || (sandbox.is_none() && self.has_traced_gate(run)));
            *service = match RunningService::start(&self.name, run, context, sandbox, is_traced) {
                Ok(running) => Some(Ok(Arc::new(running))),
                // Only the calling gate is cancelled, so the next one starts the service again.
                Err(StartError::Cancelled) => {
                    return Err(ProcessExit::Stopped(StopReason::Cancelled).to_outcome().into());
                }
                Err(StartError::Interference(reason)) => {
                    *interference = Some(reason);
                    None
                }
                Err(StartError::NotReady(outcome)) => Some(Err(outcome)),
                Err(StartError::Other(error)) => {
                    Some(Err(Outcome::error(format!("service {}: {error:#}", self.name)).into()))
                }
            };
        };
        drop(state);
        service.cancel_on_exit(&context.cancel);
        Ok(service)
    }

    /// Returns why a gate that uses the service has no complete trace, if the service has none.
    pub fn describe_missing_trace(&self) -> String {
        match &lock(&self.state).interference {
            Some(reason) => self.describe_interference(reason),
            None => format!("its service {} is not traced", self.name),
        }
    }

    /// Returns `reason`, why the service cannot be traced, as a clause about one of its gates.
    pub fn describe_interference(&self, reason: &str) -> String {
        format!("its service {} cannot be traced, as {reason}", self.name)
    }

    /// Returns true if any gate that shares this service would be traced.
    fn has_traced_gate(&self, run: &RunContext) -> bool {
        let graph = &run.workspace.graph;
        graph.config().gates.iter().enumerate().any(|(index, (_, gate))| {
            gate.is_cached()
                && !gate.is_sandboxed()
                && gate.services.iter().any(|name| name.as_str() == self.name)
                && run.cache.find_tracing_obstacle(&GateInstance::new(graph, index)).is_none()
        })
    }
}
