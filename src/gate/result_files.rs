//! Reads the files in which cargo-mutants and libFuzzer store their results.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

use camino::Utf8PathBuf;

use crate::cargo::CargoInvocation;
use crate::cargo::syntax::command::CargoTool;
use crate::parsers::{MutantResults, ParsedOutput, is_failure_artifact};

/// A snapshot of an invocation's result files. A file that is unchanged after the invocation has
/// run is from an earlier run.
pub(super) struct ResultFiles(BTreeMap<Utf8PathBuf, FileVersion>);

/// Changes whenever the file is written or replaced.
#[derive(PartialEq)]
struct FileVersion {
    inode: u64,
    /// Seconds and nanoseconds.
    ctime: (i64, i64),
}

impl ResultFiles {
    /// Takes a snapshot of the result files that `invocation` writes.
    pub fn take_snapshot(invocation: &CargoInvocation) -> Self {
        let paths = match invocation.command.get_counted_tool() {
            Some(CargoTool::Mutants) => {
                vec![invocation.get_mutants_output_dir().join("mutants.out/outcomes.json")]
            }
            Some(CargoTool::Fuzz) => {
                let target = invocation.command.iter_operands().nth(1).unwrap_or_default();
                let artifact_dir = invocation.find_manifest_dir().join("artifacts").join(target);
                let entries = artifact_dir.read_dir_utf8().into_iter().flatten().flatten();
                entries.map(|entry| entry.into_path()).collect()
            }
            _ => Vec::new(),
        };
        let read_version = |path: Utf8PathBuf| {
            let metadata = path.metadata().ok().filter(fs::Metadata::is_file)?;
            let ctime = (metadata.ctime(), metadata.ctime_nsec());
            Some((path, FileVersion { inode: metadata.ino(), ctime }))
        };
        ResultFiles(paths.into_iter().filter_map(read_version).collect())
    }

    /// Adds to `parsed` the results that were written after this snapshot. Without a new and
    /// complete `outcomes.json`, the counts from the tool's output stay.
    pub fn read_new_results(&self, invocation: &CargoInvocation, parsed: &mut ParsedOutput) {
        let current = ResultFiles::take_snapshot(invocation).0.into_iter();
        for (path, _) in current.filter(|(path, version)| self.0.get(path) != Some(version)) {
            if invocation.command.get_counted_tool() == Some(CargoTool::Mutants) {
                let json = fs::read_to_string(&path).unwrap_or_default();
                MutantResults::from_outcomes_json(&json)
                    .into_iter()
                    .for_each(|mutants| parsed.set_mutants(mutants));
            } else if is_failure_artifact(path.as_str()) {
                let relative_path = path.strip_prefix(&invocation.dir).unwrap_or(&path);
                parsed.add_fuzz_artifact(relative_path.to_string());
            }
        }
    }
}
