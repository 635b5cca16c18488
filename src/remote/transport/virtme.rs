//! virtme-ng, which boots a kernel in a virtual machine that shares the local file system.

use anyhow::{Result, bail, ensure};
use xshell::{Cmd, Shell, cmd};

use super::arguments::is_safe_word;

const ARGUMENT_PUNCTUATION: &str = "_.-@:/%+=,";

/// Builds the command that boots a guest with the `vng` options `args` and starts `sh` in it.
/// `cache_dir` is shared with the guest as a writable directory.
///
/// Fails if a value contains shell syntax, because `vng` inserts its arguments into a shell command
/// without quoting them.
pub fn build_command<'a>(shell: &'a Shell, args: &[String], cache_dir: &str) -> Result<Cmd<'a>> {
    if let Some(arg) = args.iter().find(|arg| !is_safe_word(arg, ARGUMENT_PUNCTUATION)) {
        bail!(
            "vng would pass {arg:?} to a shell; use only letters, digits and {ARGUMENT_PUNCTUATION}"
        );
    }
    ensure!(
        cache_dir.is_ascii() && is_safe_word(cache_dir, "_.-/+"),
        "vng cannot share the directory {cache_dir:?}; set XDG_CACHE_HOME to a path that has only \
         ASCII letters, digits and _.-/+"
    );
    // vng prints kernel messages, including a panic, only with `--verbose`.
    Ok(cmd!(shell, "vng --verbose --cwd / --rwdir {cache_dir} {args...} --exec sh"))
}
