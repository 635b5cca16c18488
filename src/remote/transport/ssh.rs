//! The OpenSSH client.

use anyhow::Result;
use xshell::{Cmd, Shell, cmd};

use super::arguments::validate_machine_name;

/// Builds the command that starts `sh` on `destination`, with no terminal and no prompts.
pub fn build_command<'a>(shell: &'a Shell, destination: &str) -> Result<Cmd<'a>> {
    validate_machine_name(destination)?;
    Ok(cmd!(shell, "ssh -T -o BatchMode=yes -o RemoteCommand=none -- {destination} sh"))
}
