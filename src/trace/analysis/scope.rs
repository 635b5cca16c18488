//! Which paths and addresses of a trace can be inputs of a gate.

use std::collections::HashSet;

use crate::files::paths::path;

/// Logs and compilation caches that tools keep outside a project, as suffixes of a path. They change
/// in every run, and affect no result.
const TOOL_STATE_SUFFIXES: [&[u8]; 3] =
    [b"/.npm/_logs", b"/.npm/_update-notifier-last-checked", b"/node-compile-cache"];
/// The prefix of the directory in which pytest numbers and rotates its temporary directories.
const PYTEST_DIRECTORY_PREFIX: &[u8] = b"pytest-of-";
/// `mkstemp` generates this many characters.
const MIN_RANDOM_LENGTH: usize = 6;

/// What the analysis must know about the gate and its machine. All paths are absolute and resolved.
#[derive(Default)]
pub struct TraceScope {
    pub root: Vec<u8>,
    /// The files and directories that gatework provides for the run, such as `$GATEWORK_TMP`.
    pub runner_paths: Vec<Vec<u8>>,
    /// The system's temporary directories, in which programs create files with random names.
    pub temp_directories: Vec<Vec<u8>>,
    /// The directories and symlinks that lead to the root, to `$TMPDIR` and to the entries of
    /// `PATH`. They differ between shells, and the key covers what they lead to.
    pub keyed_steps: HashSet<Vec<u8>>,
    /// The gate has a network namespace of its own, so it can reach no outside listener by address.
    pub has_private_network: bool,
    /// The gate has a `/run` of its own.
    pub has_private_run_directory: bool,
    /// The files that the gate creates count as its outputs.
    pub traces_outputs: bool,
    /// The ports that were allocated to the gate's services.
    pub service_ports: Vec<u16>,
}

impl TraceScope {
    /// Returns true if `path` is neither an input nor an output, whatever the gate does with it.
    pub fn is_excluded(&self, path: &[u8]) -> bool {
        if self.runner_paths.iter().any(|directory| path::is_within(path, directory)) {
            return true;
        }
        let is_within = |directory: &[u8]| path::is_within(path, directory);
        let is_tool_state = |ancestor: &[u8]| {
            TOOL_STATE_SUFFIXES.iter().any(|suffix| ancestor.ends_with(suffix))
                || (path::file_name(ancestor).starts_with(PYTEST_DIRECTORY_PREFIX)
                    && !path::is_within(&self.root, ancestor))
        };
        !is_within(&self.root)
            && (is_kernel_path(path)
                || (self.has_private_run_directory && is_within(b"/run"))
                || path::ancestors(path).chain([path]).any(is_tool_state))
    }
}

/// Returns true if `name` has a long alphanumeric part that is not a lowercase word. A random name
/// that fails this test only adds inputs.
pub(super) fn is_random_name(name: &[u8]) -> bool {
    name.split(|byte| !byte.is_ascii_alphanumeric())
        .any(|part| part.len() >= MIN_RANDOM_LENGTH && !part.iter().all(u8::is_ascii_lowercase))
}

/// Returns true if `path` is in a file system that the kernel generates. `/dev/shm` holds ordinary
/// files.
pub fn is_kernel_path(path: &[u8]) -> bool {
    let is_within = |directory: &[u8]| path::is_within(path, directory);
    is_within(b"/proc") || is_within(b"/sys") || (is_within(b"/dev") && !is_within(b"/dev/shm"))
}
