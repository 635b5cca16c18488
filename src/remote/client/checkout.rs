//! The client's view of a checkout on a host: uploads the working tree and artifacts to it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use anyhow::anyhow;

use super::connection::Connection;
use super::error::RemoteError;
use super::machine::Machine;
use crate::config::FILE_NAME;
use crate::files::Manifest;
use crate::remote::protocol::delta::TreeDelta;
use crate::remote::protocol::message::{HostIdentity, Reply, Request};
use crate::scheduler::task::TaskContext;
use crate::sync::lock;

/// A checkout on a host, shared by the tasks that run in it. The first task that needs it opens the
/// connection, and dropping the last reference closes it.
pub struct RemoteCheckout {
    machine: Arc<Machine>,
    /// Whether one of its gates needs a cluster node that no other job shares.
    is_exclusive: AtomicBool,
    session: OnceLock<Result<RemoteSession, RemoteError>>,
    service_leases: Mutex<HashMap<String, Weak<RemoteServiceLease>>>,
}

/// A connection whose server has received the working tree.
pub struct RemoteSession {
    pub connection: Connection,
    pub identity: HostIdentity,
    /// The lock also serializes uploads, since the protocol transfers one file list at a time.
    uploaded_artifacts: Mutex<Vec<Arc<Artifacts>>>,
}

/// The outputs of a local prerequisite, as they were when it finished.
pub struct Artifacts {
    pub gate_name: String,
    /// The target triple for which they were built.
    pub triple: String,
    /// The gate's expanded `outputs`.
    pub patterns: Vec<String>,
    /// The files that match `patterns`.
    pub manifest: Manifest,
}

/// Keeps a service on the host running. Dropping it lets the server stop the service.
pub struct RemoteServiceLease {
    checkout: Arc<RemoteCheckout>,
    service_name: String,
}

impl Drop for RemoteServiceLease {
    fn drop(&mut self) {
        if let Some(Ok(session)) = self.checkout.session.get() {
            let service_name = std::mem::take(&mut self.service_name);
            session.connection.send_request(Request::ReleaseService(service_name));
        }
    }
}

impl RemoteCheckout {
    pub fn new(machine: &Arc<Machine>) -> Arc<Self> {
        Arc::new(RemoteCheckout {
            machine: machine.clone(),
            is_exclusive: AtomicBool::new(false),
            session: OnceLock::new(),
            service_leases: Mutex::default(),
        })
    }

    /// Requests a cluster node that no other job shares. It has no effect once the session is open.
    pub fn mark_exclusive(&self) {
        self.is_exclusive.store(true, Ordering::Relaxed);
    }

    /// Returns the lease on `service_name` that all tasks of this checkout share.
    pub fn lease_service(self: &Arc<Self>, service_name: &str) -> Arc<RemoteServiceLease> {
        let mut leases = lock(&self.service_leases);
        leases.get(service_name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let lease = Arc::new(RemoteServiceLease {
                checkout: self.clone(),
                service_name: service_name.to_owned(),
            });
            leases.insert(service_name.to_owned(), Arc::downgrade(&lease));
            lease
        })
    }

    /// Connects and uploads the working tree on the first call. Later calls return the same
    /// session, or the same error.
    pub fn get_or_open_session(
        &self,
        context: &TaskContext,
    ) -> Result<&RemoteSession, RemoteError> {
        self.session.get_or_init(|| self.open_session(context)).as_ref().map_err(RemoteError::clone)
    }

    fn open_session(&self, context: &TaskContext) -> Result<RemoteSession, RemoteError> {
        let machine = &self.machine;
        let (connection, identity) =
            machine.connect(self.is_exclusive.load(Ordering::Relaxed), context)?;
        connection.send_request(Request::OpenSession(machine.session_config.clone()));
        // These are uploaded even if git ignores them.
        let carry_patterns = machine.run.workspace.config().carry.iter();
        let extra_patterns: Vec<_> =
            carry_patterns.map(ToString::to_string).chain([FILE_NAME.to_owned()]).collect();
        let manifest = machine.run.files.build_manifest(&extra_patterns)?;
        let Reply::TreeSummary(summary) = connection.wait_for_reply(&context.cancel, &mut || {})?
        else {
            return Err(RemoteError::unexpected_message());
        };
        let delta = TreeDelta::compute(&summary, &manifest.entries);
        connection.send_request(Request::SyncTree { prefix: manifest.prefix.clone(), delta });
        let sent_count = send_missing_files(&connection, &manifest, context)?;
        let label = match machine.is_cluster() {
            true => format!("{} ({})", machine.name, identity.hostname),
            false => machine.name.clone(),
        };
        let total_count = manifest.entries.len();
        machine.send_notice(context, &format!("{label}: sent {sent_count} of {total_count} files"));
        Ok(RemoteSession { connection, identity, uploaded_artifacts: Mutex::default() })
    }

    /// Uploads `artifacts`, unless they were uploaded before. Fails if the host's target triple is
    /// not the one for which they were built.
    pub fn upload_artifacts(
        &self,
        artifacts: &Arc<Artifacts>,
        context: &TaskContext,
    ) -> Result<(), RemoteError> {
        let RemoteSession { connection, identity, uploaded_artifacts } =
            self.get_or_open_session(context)?;
        let Artifacts { gate_name, triple, patterns, manifest } = &**artifacts;
        let HostIdentity { hostname, triple: host_triple } = identity;
        if triple != host_triple {
            return Err(
                anyhow!("{gate_name} ran for {triple}, but {hostname} is {host_triple}").into()
            );
        }
        let mut uploaded_artifacts = lock(uploaded_artifacts);
        if patterns.is_empty()
            || uploaded_artifacts.iter().any(|other| Arc::ptr_eq(other, artifacts))
        {
            return Ok(());
        }
        connection.send_request(Request::SyncOutputs {
            patterns: patterns.clone(),
            entries: manifest.entries.clone(),
        });
        let sent_count = send_missing_files(connection, manifest, context)?;
        let (host_name, total_count) = (&self.machine.name, manifest.entries.len());
        let text =
            format!("{host_name}: sent {sent_count} of {total_count} outputs of {gate_name}");
        self.machine.send_notice(context, &text);
        uploaded_artifacts.push(artifacts.clone());
        Ok(())
    }
}

/// Waits for `Reply::MissingFiles`, sends those files of `manifest`, and returns their number.
fn send_missing_files(
    connection: &Connection,
    manifest: &Manifest,
    context: &TaskContext,
) -> Result<usize, RemoteError> {
    let Reply::MissingFiles(indices) = connection.wait_for_reply(&context.cancel, &mut || {})?
    else {
        return Err(RemoteError::unexpected_message());
    };
    let entries = indices.iter().map(|index| manifest.entries.get(*index).cloned());
    let entries = entries.collect::<Option<_>>().ok_or_else(RemoteError::unexpected_message)?;
    connection.send_files(Manifest { prefix: manifest.prefix.clone(), entries });
    connection.send_request(Request::EndOfFiles);
    match connection.wait_for_reply(&context.cancel, &mut || {})? {
        Reply::FilesReceived => Ok(indices.len()),
        _ => Err(RemoteError::unexpected_message()),
    }
}
