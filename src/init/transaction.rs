//! Changes to the user's files that are rolled back unless they are committed.

use std::fs;
use std::io::ErrorKind;

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};

/// The effect of `init` on one file.
#[derive(Clone, Copy, PartialEq)]
pub enum FileAction {
    Created,
    Edited,
    Kept,
}

/// A set of file changes under `root`. Dropping it without [`Self::commit`] rolls them back.
/// All paths that its methods take are relative to `root`.
pub struct FileTransaction {
    root: Utf8PathBuf,
    /// The original content of each file; `None` if it did not exist.
    originals: Vec<(Utf8PathBuf, Option<Vec<u8>>)>,
    created_directories: Vec<Utf8PathBuf>,
}

impl FileTransaction {
    pub fn new(root: &Utf8Path) -> Self {
        FileTransaction {
            root: root.to_owned(),
            originals: Vec::new(),
            created_directories: Vec::new(),
        }
    }

    /// Writes `content` to `path` unless `path` exists. Returns true if it wrote the file.
    pub fn create_file(&mut self, path: &Utf8Path, content: &str) -> Result<bool> {
        self.back_up_file(path)?;
        let is_new = self.root.join(path).symlink_metadata().is_err();
        if is_new {
            self.write_file(path, content)?;
        }
        Ok(is_new)
    }

    /// Replaces the content of `path` with the result of `transform`. A missing file is empty.
    pub fn edit_file(
        &mut self,
        path: &Utf8Path,
        transform: impl FnOnce(&str) -> Result<String>,
    ) -> Result<()> {
        self.back_up_file(path)?;
        let format_context = || format!("cannot edit {path}");
        let before = String::from_utf8(self.read_file(path)?.unwrap_or_default())
            .with_context(format_context)?;
        let after = transform(&before).with_context(format_context)?;
        if after == before { Ok(()) } else { self.write_file(path, &after) }
    }

    /// Saves the content of `path` for rollback. Call it before another program modifies the file.
    pub fn back_up_file(&mut self, path: &Utf8Path) -> Result<()> {
        if self.originals.iter().all(|(saved_path, _)| saved_path != path) {
            self.originals.push((path.to_owned(), self.read_file(path)?));
        }
        Ok(())
    }

    /// Keeps the changes, and returns the effect on every file that was backed up.
    pub fn commit(mut self) -> Vec<(FileAction, Utf8PathBuf)> {
        self.created_directories.clear();
        let classify_change = |(path, before): (Utf8PathBuf, Option<Vec<u8>>)| match before {
            _ if fs::read(self.root.join(&path)).ok() == before => (FileAction::Kept, path),
            Some(_) => (FileAction::Edited, path),
            None => (FileAction::Created, path),
        };
        std::mem::take(&mut self.originals).into_iter().map(classify_change).collect()
    }

    fn read_file(&self, path: &Utf8Path) -> Result<Option<Vec<u8>>> {
        match fs::read(self.root.join(path)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            result => result.map(Some).with_context(|| format!("cannot read {path}")),
        }
    }

    /// Writes in place, which preserves the file's mode and links, and creates missing parents.
    fn write_file(&mut self, path: &Utf8Path, content: &str) -> Result<()> {
        let absolute_path = self.root.join(path);
        let missing = absolute_path.ancestors().skip(1).take_while(|directory| !directory.exists());
        self.created_directories.extend(missing.map(Utf8Path::to_owned));
        (absolute_path.parent().map_or(Ok(()), fs::create_dir_all))
            .and_then(|()| fs::write(&absolute_path, content))
            .with_context(|| format!("cannot write {path}"))
    }
}

impl Drop for FileTransaction {
    fn drop(&mut self) {
        for (path, before) in &self.originals {
            let absolute_path = self.root.join(path);
            let _ = match before {
                _ if fs::read(&absolute_path).ok() == *before => continue,
                Some(content) => fs::write(absolute_path, content),
                None => fs::remove_file(absolute_path),
            };
        }
        self.created_directories.sort();
        for directory in self.created_directories.iter().rev() {
            let _ = fs::remove_dir(directory);
        }
    }
}
