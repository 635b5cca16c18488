//! Turns the trace of a finished gate into the paths that its pass is keyed on.

use std::collections::{HashMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Error, anyhow};
use camino::Utf8PathBuf;

use super::final_state::DiskState;
use super::observed_paths::ObservedPaths;
use crate::cache::context::KeyContext;
use crate::cache::key::PathRelocator;
use crate::cache::lookup::{CacheInputs, build_change_error};
use crate::cache::patterns::parse_patterns;
use crate::config::Namespace;
use crate::files::paths::entry::FileKind;
use crate::files::paths::path::{self, TreePath};
use crate::files::state_dir::StateDir;
use crate::model::job::Job;
use crate::trace::Trace;
use crate::trace::analysis::history::Dependency;
use crate::trace::analysis::input_set::{
    IncompleteTrace, InputSet, Instability, compute_input_set,
};
use crate::trace::analysis::scope::TraceScope;

/// The trace of one attempt of a gate, with those of its services.
#[derive(Default)]
pub struct GateTrace {
    pub trace: Trace,
    /// The files and directories that gatework provided for the attempt.
    pub runner_paths: Vec<Utf8PathBuf>,
    pub service_ports: Vec<u16>,
}

/// What a gate was seen to do.
pub(in crate::cache) struct TracedRun {
    pub inputs: ObservedPaths,
    /// Only if the gate's outputs are traced.
    pub outputs: Option<ObservedPaths>,
    /// Why a pass must not be stored, if it must not.
    pub obstacle: Option<Error>,
}

/// Analyzes the trace of `job`, which started at `started_at`. Call `Files::invalidate` first.
/// Returns `None` if the root is no longer accessible.
pub(in crate::cache) fn analyze_trace(
    context: &KeyContext,
    job: &Job,
    inputs: &CacheInputs,
    gate_trace: GateTrace,
    started_at: i64,
) -> Result<Option<TracedRun>, IncompleteTrace> {
    let scope = build_scope(context, job, inputs.traces_outputs, &gate_trace);
    let output_globs = parse_patterns(&job.outputs, &context.workspace.root);
    let disk_state = DiskState::new(&context.files, &output_globs);
    let set = compute_input_set(gate_trace.trace.into_events(), &scope, started_at, &disk_state)?;

    let (mut keyed_paths, home) = context.path_resolver.list_keyed_directories(&job.env);
    let tool_files =
        inputs.tool_files.iter().map(|(file, _)| context.path_resolver.resolve_path(file));
    keyed_paths.extend(tool_files.map(|resolution| resolution.path.clone()));
    let mut relocator = PathRelocator {
        implied_directories: HashSet::new(),
        root: &scope.root,
        anchors: &inputs.anchors,
        keyed_paths: &keyed_paths,
        home: home.as_deref(),
    };
    for input in set.inputs.iter().filter(|input| input.stat.kind != FileKind::Missing) {
        relocator.add_existing_input(&input.path, input.dependency);
    }
    let scan_paths = |paths: &mut dyn Iterator<Item = (&[u8], Dependency)>| {
        let mut stored = Vec::new();
        paths.for_each(|(path, dependency)| relocator.relocate_path(path, dependency, &mut stored));
        ObservedPaths::scan(
            &context.evaluator,
            &inputs.anchors,
            context.evaluator.create_set(stored),
        )
    };
    let mut input_paths = set.inputs.iter().map(|input| (&input.path[..], input.dependency));
    let mut output_paths = set.outputs.iter().map(|path| (&path[..], Dependency::Content));
    let Some(observed) = scan_paths(&mut input_paths) else { return Ok(None) };
    let outputs = match inputs.traces_outputs.then(|| scan_paths(&mut output_paths)) {
        Some(None) => return Ok(None),
        outputs => outputs.flatten(),
    };
    let obstacle = find_obstacle(context, job, &set, &observed);
    Ok(Some(TracedRun { inputs: observed, outputs, obstacle }))
}

fn build_scope(
    context: &KeyContext,
    job: &Job,
    traces_outputs: bool,
    gate_trace: &GateTrace,
) -> TraceScope {
    let (root, resolver) = (&context.workspace.root, &context.path_resolver);
    let resolve_path = |path: &Path| resolver.resolve_path(path).path.clone();
    let state_dir = StateDir::in_root(root).path().to_owned();
    let runner_paths = gate_trace.runner_paths.iter().chain([&state_dir]);
    let temp_directories = [job.env.get("TMPDIR").map(Path::new), Some(Path::new("/tmp"))];
    let temp_directories = temp_directories.into_iter().flatten().filter(|path| path.is_absolute());
    let search_path = std::env::split_paths(job.env.get("PATH").unwrap_or_default());
    // The state directory is below the root and `target`, which therefore exist during every run.
    let keyed_paths = search_path
        .filter(|entry| entry.is_absolute())
        .chain(temp_directories.clone().map(Path::to_owned))
        .chain([state_dir.clone().into()]);
    let has_namespace = |namespace| job.get_gate().namespaces.contains(&namespace);
    TraceScope {
        root: root.as_str().as_bytes().to_vec(),
        runner_paths: runner_paths.map(|path| resolve_path(path.as_std_path())).collect(),
        temp_directories: temp_directories.map(resolve_path).collect(),
        keyed_steps: keyed_paths
            .flat_map(|path| resolver.resolve_path(&path).steps.clone())
            .collect(),
        has_private_network: has_namespace(Namespace::Net),
        has_private_run_directory: has_namespace(Namespace::Net)
            && (has_namespace(Namespace::Mount) || has_namespace(Namespace::Pid)),
        traces_outputs,
        service_ports: gate_trace.service_ports.clone(),
    }
}

/// Returns why a pass with the inputs `set`, whose state is `observed`, must not be stored.
fn find_obstacle(
    context: &KeyContext,
    job: &Job,
    set: &InputSet,
    observed: &ObservedPaths,
) -> Option<Error> {
    let root = context.workspace.root.as_os_str().as_bytes();
    let shorten_path =
        |path: &[u8]| TreePath::from(path::strip_directory(path, root).unwrap_or(path));
    if let Some(address) = set.external_address.as_ref().filter(|_| job.inputs.is_none()) {
        return Some(anyhow!(
            "it connects to {address}, whose replies no trace can see; declare `inputs` to cache it anyway"
        ));
    }
    match &set.instability {
        Some(Instability::Changed(path)) => return Some(build_change_error(shorten_path(&path.0))),
        Some(Instability::MovedDirectory(path)) => {
            return Some(anyhow!("it renames the directory {}", shorten_path(&path.0)));
        }
        None => {}
    }
    // The key is computed from `observed`, which was scanned after the analysis.
    let scanned: HashMap<&[u8], _> =
        observed.iter_paths().map(|state| (&state.path[..], state.stat)).collect();
    let changed_input = set.inputs.iter().find(|input| {
        let relative_path = path::strip_directory(&input.path, root);
        let path = if input.path == root { b"." } else { relative_path.unwrap_or(&input.path) };
        scanned.get(path) != Some(&input.dependency.mask_stat(input.stat))
    });
    if let Some(input) = changed_input {
        return Some(build_change_error(shorten_path(&input.path)));
    }
    let has_secret = |path: &[u8]| {
        let text = String::from_utf8_lossy(path);
        context.secrets.mask_text(&text) != text
    };
    let mut paths = observed.iter_paths().map(|state| &state.path).chain(&set.outputs);
    (!context.workspace.config().secrets.is_empty() && paths.any(|path| has_secret(path)))
        .then(|| anyhow!("a path that it accesses contains a secret, and paths are stored"))
}
