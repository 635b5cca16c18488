//! An in-memory file system that records a trace.

use std::collections::BTreeMap;

use crate::digest::Digest;
use crate::files::paths::entry::FileKind;
use crate::files::paths::file_stat::FileStat;
use crate::files::paths::path;
use crate::trace::analysis::event::{Access, DirectoryEntries, Event, Operation};
use crate::trace::analysis::input_set::{FinalState, InputSet, Instability, compute_input_set};
use crate::trace::analysis::scope::TraceScope;

const ROOT: &str = "/repo";

/// Each `path` parameter is absolute or relative to `/repo`. Git ignores `target` and every name
/// that starts with `ignored`, and `declared` is a declared output.
#[derive(Default)]
pub struct Simulation {
    files: BTreeMap<Vec<u8>, (FileStat, String)>,
    pub events: Vec<Event>,
    pub scope: TraceScope,
    /// Whether the following accesses are cargo's.
    pub is_cargo: bool,
    clock: i64,
    started_at: i64,
}

fn make_absolute(path: &str) -> Vec<u8> {
    if path.starts_with('/') { path.into() } else { format!("{ROOT}/{path}").into() }
}

fn format_path(path: &[u8]) -> &str {
    str::from_utf8(path::strip_directory(path, ROOT.as_bytes()).unwrap_or(path)).unwrap()
}

impl Simulation {
    /// Creates `paths`, each with the content `old`. A suffix marks a directory (`/`), an executable
    /// (`*`) or a symlink (`@`).
    pub fn new(paths: &str) -> Self {
        let mut simulation = Simulation::default();
        simulation.scope.root = ROOT.into();
        simulation.scope.temp_directories = vec![b"/tmp".to_vec()];
        for path in paths.split_whitespace() {
            let kind = match path.chars().last() {
                Some('/') => FileKind::Directory,
                Some('*') => FileKind::Executable,
                Some('@') => FileKind::Symlink,
                _ => FileKind::File,
            };
            simulation.set_file(path.trim_end_matches(['/', '*', '@']), kind, "old");
        }
        simulation.started_at = simulation.clock + 1;
        simulation
    }

    /// Changes a file without an event. An existing file keeps its inode.
    pub fn set_file(&mut self, path: &str, kind: FileKind, content: &str) -> &mut Self {
        self.clock += 1;
        let (path, time) = (make_absolute(path), self.clock);
        let inode = self.files.get(&path).map_or(time as u64, |(stat, _)| stat.inode);
        let stat = FileStat { kind, size: content.len() as u64, inode, mtime: time, ctime: time };
        self.files.insert(path, (stat, content.to_owned()));
        self
    }

    /// Records `operation` on each of the whitespace-separated `paths`, and changes no file.
    pub fn record_access(&mut self, operation: Operation, paths: &str) -> &mut Self {
        for path in paths.split_whitespace().map(make_absolute) {
            let stat = self.stat_path(&path);
            if operation.is_write() && stat.kind.is_regular() {
                let digest = self.hash_file(&path, stat).unwrap();
                self.events.push(Event::OriginalContent { path: path.clone(), digest });
            }
            self.events.push(Event::Access(Access {
                path,
                operation,
                stat,
                is_cargo: self.is_cargo,
            }));
        }
        self
    }

    pub fn read_files(&mut self, paths: &str) -> &mut Self {
        self.record_access(Operation::Read, paths)
    }

    pub fn list_directory(&mut self, path: &str) -> &mut Self {
        let entries = self.read_files(path).list_entries(&make_absolute(path));
        self.events.push(Event::Listing { path: make_absolute(path), entries });
        self
    }

    pub fn write_file(&mut self, operation: Operation, path: &str, content: &str) -> &mut Self {
        let kind = self.stat_path(&make_absolute(path)).kind;
        let kind = if kind.is_regular() { kind } else { FileKind::File };
        self.record_access(operation, path).set_file(path, kind, content)
    }

    pub fn create_directory(&mut self, path: &str) -> &mut Self {
        self.record_access(Operation::Create, path).set_file(path, FileKind::Directory, "")
    }

    pub fn remove_file(&mut self, path: &str) -> &mut Self {
        self.record_access(Operation::Remove, path).files.remove(&make_absolute(path));
        self
    }

    pub fn rename_file(&mut self, source: &str, target: &str) -> &mut Self {
        self.record_access(Operation::Move, source).record_access(Operation::Replace, target);
        let (source, target) = (make_absolute(source), make_absolute(target));
        let moved: Vec<_> =
            self.files.extract_if(.., |path, _| path::is_within(path, &source)).collect();
        for (path, file) in moved {
            self.files.insert([&target, &path[source.len()..]].concat(), file);
        }
        self
    }

    fn compute_set(&self) -> InputSet {
        compute_input_set(self.events.clone(), &self.scope, self.started_at, self).unwrap()
    }

    /// Asserts that the pass can be stored. `expected` has each input as `path:Dependency`.
    #[track_caller]
    pub fn assert_inputs(&self, expected: &str) -> &Self {
        let set = self.compute_set();
        let inputs = set.inputs.iter();
        let inputs =
            inputs.map(|input| format!("{}:{:?}", format_path(&input.path), input.dependency));
        assert_eq!(inputs.collect::<Vec<_>>().join(" "), expected);
        assert_eq!(set.instability, None);
        self
    }

    #[track_caller]
    pub fn assert_outputs(&self, expected: &str) {
        let outputs = self.compute_set().outputs;
        assert_eq!(
            outputs.iter().map(|path| format_path(path)).collect::<Vec<_>>().join(" "),
            expected
        );
    }

    #[track_caller]
    pub fn assert_changed(&self, path: &str) {
        assert_eq!(
            self.find_instability(),
            Some(Instability::Changed(make_absolute(path)[..].into()))
        );
    }

    pub fn find_instability(&self) -> Option<Instability> {
        self.compute_set().instability
    }
}

impl FinalState for Simulation {
    fn stat_path(&self, path: &[u8]) -> FileStat {
        self.files.get(path).map_or(FileStat::MISSING, |(stat, _)| *stat)
    }

    fn hash_file(&self, path: &[u8], _: FileStat) -> Option<Digest> {
        self.files.get(path).map(|(_, content)| blake3::hash(content.as_bytes()))
    }

    fn read_file(&self, path: &[u8]) -> Vec<u8> {
        self.files.get(path).map(|(_, content)| content.clone().into()).unwrap_or_default()
    }

    fn list_entries(&self, directory: &[u8]) -> DirectoryEntries {
        let children = self.files.iter().filter(|(path, _)| path::get_parent(path) == directory);
        children.map(|(path, (stat, _))| (path::file_name(path).to_vec(), stat.kind)).collect()
    }

    fn is_source(&self, path: &[u8]) -> bool {
        let relative = format_path(path);
        !relative.starts_with('/')
            && !relative.starts_with("target")
            && !relative.contains("ignored")
    }

    fn is_declared_output(&self, path: &[u8]) -> bool {
        format_path(path) == "declared"
    }
}
