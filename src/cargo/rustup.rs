//! The rustup command that the `Toolchain` predicate runs.

use xshell::{Cmd, Shell, cmd};

/// Builds the command that succeeds if `toolchain` is installed.
pub fn build_which_command<'a>(shell: &'a Shell, toolchain: &str) -> Cmd<'a> {
    cmd!(shell, "rustup which --toolchain {toolchain} rustc")
}
