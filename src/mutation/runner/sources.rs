//! Caches the unmutated text of the files that specs edit.

use std::collections::BTreeMap;
use std::fs;

use camino::Utf8Path;

use crate::mutation::catalogue::anchor::{self, AnchorError, Mutant};
use crate::mutation::catalogue::source_error::{SourceError, SourceErrorKind};
use crate::mutation::catalogue::spec::MutantSpec;

/// By path relative to the project root, the text of a file or the reason why it cannot be edited.
#[derive(Default)]
pub struct SourceFiles(BTreeMap<String, Result<String, SourceErrorKind>>);

impl SourceFiles {
    /// Reads every file under `root` that one of `specs` edits.
    pub fn load<'s>(root: &Utf8Path, specs: impl IntoIterator<Item = &'s MutantSpec>) -> Self {
        let mut sources = SourceFiles::default();
        for edit in specs.into_iter().flat_map(|spec| &spec.edits) {
            sources.add_file(root, &edit.file);
        }
        sources
    }

    /// Reads `path`, unless it has been read already.
    pub(super) fn add_file(&mut self, root: &Utf8Path, path: &str) {
        if !self.0.contains_key(path) {
            self.0.insert(path.to_owned(), read_editable_file(root, path));
        }
    }

    pub(super) fn get_text(&self, path: &str) -> Result<&str, SourceError> {
        let kind = match self.0.get(path) {
            Some(Ok(text)) => return Ok(text),
            Some(Err(kind)) => kind.clone(),
            None => SourceErrorKind::NotLoaded,
        };
        Err(SourceError { path: path.to_owned(), kind })
    }

    /// Returns the mutant of `spec`, without writing any file.
    pub fn apply_edits(&self, spec: &MutantSpec) -> Result<Mutant, AnchorError> {
        anchor::apply_edits(spec, |path| self.get_text(path))
    }
}

/// Reads `path` if it is a regular file that resolves to a location under `root`. A write through a
/// symbolic link could otherwise leave the scratch checkout and modify the user's files.
fn read_editable_file(root: &Utf8Path, path: &str) -> Result<String, SourceErrorKind> {
    let full_path = root.join(path);
    if !full_path.symlink_metadata().map_err(|_| SourceErrorKind::NotFound)?.is_file() {
        return Err(SourceErrorKind::NotRegularFile);
    }
    let resolve_path = |path: &Utf8Path| {
        path.canonicalize().map_err(|error| SourceErrorKind::Unresolvable(error.into()))
    };
    if !resolve_path(&full_path)?.starts_with(resolve_path(root)?) {
        return Err(SourceErrorKind::OutsideRepository);
    }
    let bytes = fs::read(&full_path).map_err(|error| SourceErrorKind::Unreadable(error.into()))?;
    String::from_utf8(bytes).map_err(|_| SourceErrorKind::NotUtf8)
}
