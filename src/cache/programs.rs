//! The programs in the key of a gate that is not traced.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::cargo::CargoInvocation;
use crate::cargo::syntax::script;
use crate::digest::{Digest, Hasher};
use crate::files::{FileStat, join_path};
use crate::model::job::Job;
use crate::process::find_program;
use crate::trace::list_entries;

/// A file with one of these extensions counts as a program even if it is not executable, because
/// an interpreter may be given its name.
const SCRIPT_EXTENSIONS: [&str; 7] = [".sh", ".bash", ".py", ".js", ".mjs", ".rb", ".pl"];

/// Returns each word of the commands in the definition of `job` that names a program or a script,
/// with that file. Any word counts, because `timeout 5 node` and `xargs shellcheck` start programs.
pub(super) fn find_named_programs(
    job: &Job,
    invocations: &[CargoInvocation],
) -> Vec<(String, PathBuf)> {
    let (gate, config) = (job.get_gate(), job.instance.graph.config());
    let services = gate.services.iter().filter_map(|name| config.services.get(name));
    let service_commands = services.flat_map(|service| service.run.iter().chain(&service.script));
    let scripts =
        gate.setup.iter().chain(&gate.cleanup).chain(service_commands).map(|text| text.as_str());
    let inline_script = match script::find_script_source(&job.argv) {
        Some(script::ScriptSource::Inline(text)) => Some(text),
        _ => None,
    };
    let words: BTreeSet<String> = scripts
        .chain(inline_script)
        .flat_map(script::parse_simple_commands)
        .flatten()
        .map(|word| script::expand_known_variables(&word, &job.env))
        .chain(job.argv.iter().cloned())
        .chain(
            invocations.iter().filter_map(|invocation| invocation.command.get_external_program()),
        )
        .collect();
    let resolve_word = |word: String| {
        let is_script = SCRIPT_EXTENSIONS.iter().any(|extension| word.ends_with(extension));
        let script = Some(job.dir.join(&word).into_std_path_buf())
            .filter(|path| is_script && path.is_file());
        Some((word.clone(), find_program(&word, &job.dir, &job.env).or(script)?))
    };
    words.into_iter().filter_map(resolve_word).collect()
}

/// Hashes the name and size of every regular file in `directory`, following symlinks.
pub(super) fn hash_file_sizes(directory: &Path) -> Digest {
    let mut hasher = Hasher::default();
    for (name, _) in list_entries(directory) {
        let stat = FileStat::from_path_following_links(&join_path(directory, &name));
        if stat.kind.is_regular() {
            hasher.add_field(name).add_field(stat.size.to_le_bytes());
        }
    }
    hasher.finish()
}
