//! Runs rustfmt on files that gatework generates.

use anyhow::Result;
use camino::Utf8Path;
use xshell::cmd;

use crate::shell::create_shell;

/// Formats `file` in place and prints nothing. `dir` is the working directory, which selects the
/// toolchain and against which a relative `file` is resolved.
pub fn format_file(dir: &Utf8Path, file: &Utf8Path) -> Result<()> {
    let shell = create_shell(dir)?;
    Ok(cmd!(shell, "rustfmt {file}").quiet().ignore_stdout().ignore_stderr().run()?)
}
