//! Finds, reads and appends to the catalogue file, and compares the project with a base commit.

use std::fs::File;
use std::io::{ErrorKind, Read};

use anyhow::{Context, Result, bail, ensure};
use camino::{Utf8Path, Utf8PathBuf};

use crate::config::FILE_NAME as GATES_FILE_NAME;
use crate::files::atomic_write::write_atomically;
use crate::git::{self, Repository};
use crate::mutation::catalogue::select::Changes;
use crate::mutation::catalogue::spec::Catalogue;
use crate::mutation::catalogue::{append, parse_catalogue};
use crate::text::diagnostic::{Diagnostic, Diagnostics, decode_source};
use crate::workspace::{Workspace, get_current_dir};

const DEFAULT_FILE_NAME: &str = "mutations.toml";
/// The directory of a catalogue in several files. It is recognized only to be rejected.
const UNSUPPORTED_DIRECTORY_NAME: &str = "mutations.d";
const MAX_FILE_BYTES: u64 = 8 << 20;

/// Loads the workspace whose root is the nearest ancestor of the current directory that contains a
/// catalogue, `gates.ron` or `.git`. Without one, the root is the current directory.
pub fn find_workspace() -> Result<Workspace> {
    const ROOT_MARKERS: [&str; 4] =
        [DEFAULT_FILE_NAME, UNSUPPORTED_DIRECTORY_NAME, GATES_FILE_NAME, ".git"];
    let current_dir = get_current_dir()?;
    let is_root =
        |directory: &&Utf8Path| ROOT_MARKERS.iter().any(|name| directory.join(name).exists());
    let root = current_dir.ancestors().find(is_root).unwrap_or(&current_dir);
    if root.join(GATES_FILE_NAME).exists() {
        Workspace::load(root)
    } else {
        let workspace = Workspace::without_gates(root);
        workspace.validate_env()?;
        Ok(workspace)
    }
}

/// The location of a catalogue. The file need not exist.
pub struct CatalogueFile {
    /// The path as it appears in messages.
    pub name: String,
    path: Utf8PathBuf,
}

impl CatalogueFile {
    /// `requested_path` is the value of `--catalogue`. It is relative to `root`, not to the current
    /// directory.
    pub fn locate(root: &Utf8Path, requested_path: Option<&str>) -> Result<Self> {
        let name = requested_path.unwrap_or(DEFAULT_FILE_NAME);
        let directory = requested_path.unwrap_or(UNSUPPORTED_DIRECTORY_NAME);
        ensure!(
            !root.join(directory).is_dir(),
            "`{directory}/` is a directory, and a catalogue in several files is not supported: join them in one {DEFAULT_FILE_NAME}"
        );
        Ok(CatalogueFile { name: name.to_owned(), path: root.join(name) })
    }

    /// Returns the decoded text, the valid specs, and the diagnostics, whose offsets refer to that
    /// text. A catalogue without specs gets a diagnostic.
    pub fn read_catalogue(&self) -> Result<(String, Catalogue, Vec<Diagnostic>)> {
        let bytes = self
            .read_bytes()?
            .with_context(|| format!("there is no {}; `mutate prove` creates it", self.path))?;
        let text = decode_source(&self.name, &bytes)?;
        let (catalogue, mut diagnostics) = parse_catalogue(&text);
        if catalogue.specs.is_empty() && diagnostics.is_empty() {
            let message = "the catalogue has no `[[control]]` row, so it proves nothing";
            diagnostics.push(Diagnostic::new(None, message));
        }
        Ok((text, catalogue, diagnostics))
    }

    /// Returns the text of the file with `table` appended, and the catalogue in that text. Fails if
    /// the catalogue is invalid. A missing file counts as empty.
    pub fn parse_with_table(&self, table: &str) -> Result<(String, Catalogue)> {
        let bytes = self.read_bytes()?.unwrap_or_default();
        // Reject invalid UTF-8 first, so that the lossy conversion cannot alter the file.
        decode_source(&self.name, &bytes)?;
        let appended_text = append::append_table(&String::from_utf8_lossy(&bytes), table);
        let decoded_text = decode_source(&self.name, appended_text.as_bytes())?;
        let (catalogue, diagnostics) = parse_catalogue(&decoded_text);
        ensure!(
            diagnostics.is_empty(),
            Diagnostics::new(
                &format!("{} with the new row", self.name),
                &decoded_text,
                diagnostics
            )
        );
        Ok((appended_text, catalogue))
    }

    /// Appends `table` atomically. Reads and validates the file again, since it may have been
    /// edited while the new spec was replayed.
    pub fn append_table(&self, table: &str) -> Result<()> {
        write_atomically(&self.path, self.parse_with_table(table)?.0)
    }

    /// Returns `None` if the file does not exist.
    fn read_bytes(&self) -> Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        match File::open(&self.path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot read {}", self.path)),
            Ok(size) if size as u64 > MAX_FILE_BYTES => {
                bail!("{} is larger than {} MiB", self.name, MAX_FILE_BYTES >> 20)
            }
            Ok(_) => Ok(Some(bytes)),
        }
    }
}

/// Compares the revision `base` with `HEAD`, or with the working tree if `include_uncommitted`.
pub fn find_changes(
    root: &Utf8Path,
    file: &CatalogueFile,
    base: &str,
    include_uncommitted: bool,
) -> Result<Changes> {
    let directory = root.as_std_path();
    let repository = Repository::discover(directory)?.context("--diff needs a git repository")?;
    let commit =
        repository.resolve_revision(&format!("{base}^{{commit}}"))?.with_context(|| {
            format!("--diff: `{base}` is not a commit here; a shallow clone may lack it")
        })?;
    let changed_paths = git::list_changed_paths(directory, &commit, include_uncommitted)?;
    let files =
        changed_paths.iter().map(|path| String::from_utf8_lossy(path).into_owned()).collect();

    // A spec that cannot be read or parsed at the base commit counts as changed.
    let relative_path = file.path.strip_prefix(root).unwrap_or(&file.path);
    let base_bytes =
        git::read_committed_file(directory, &commit, relative_path.as_str()).unwrap_or_default();
    let (base_catalogue, _) =
        parse_catalogue(&decode_source(&file.name, &base_bytes).unwrap_or_default());
    Ok(Changes { files, base_catalogue })
}
