//! The file `$GATEWORK_ENV`, through which a gate's `setup` script exports variables.

use std::fs;

use anyhow::{Context, Result, anyhow};
use camino::Utf8PathBuf;

use crate::env::Env;
use crate::files::temp_dir::TempDir;
use crate::text::template::is_variable_name;

const EXPORTS_VARIABLE: &str = "GATEWORK_ENV";

/// A temporary file of `NAME=value` lines. Dropping it removes the file.
pub struct ExportsFile {
    path: Utf8PathBuf,
    pub temp_dir: TempDir,
}

/// The parsed content of an [`ExportsFile`].
pub struct Exports {
    /// The variables of the well-formed lines, in order.
    pub variables: Vec<(String, String)>,
    /// The error for the first malformed line.
    pub syntax_error: Option<anyhow::Error>,
}

impl ExportsFile {
    /// Creates the empty file, and sets its path in `env`.
    pub fn create(env: &mut Env) -> Result<Self> {
        let temp_dir = TempDir::new()?;
        let path = temp_dir.join("exports");
        fs::write(&path, "")
            .with_context(|| format!("cannot create {path} for ${EXPORTS_VARIABLE}"))?;
        env.set(EXPORTS_VARIABLE, path.as_str());
        Ok(ExportsFile { path, temp_dir })
    }

    /// Fails only if the file is unreadable. A malformed line sets `syntax_error` instead.
    pub fn read_exports(&self) -> Result<Exports> {
        let text = fs::read_to_string(&self.path)
            .with_context(|| format!("setup: cannot read the file ${EXPORTS_VARIABLE}"))?;
        let mut exports = Exports { variables: Vec::new(), syntax_error: None };
        let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
        for (line_number, line) in lines {
            match line.split_once('=').filter(|(name, _)| is_variable_name(name)) {
                Some((name, value)) => exports.variables.push((name.to_owned(), value.to_owned())),
                None => {
                    exports.syntax_error.get_or_insert_with(|| {
                        anyhow!(
                            "setup: line {line_number} of ${EXPORTS_VARIABLE} is not NAME=value"
                        )
                    });
                }
            }
        }
        Ok(exports)
    }
}
