//! Lima virtual machines.

use anyhow::Result;
use xshell::{Cmd, Shell, cmd};

use super::arguments::validate_machine_name;

/// Builds the command that starts `sh` in the running Lima `instance`.
pub fn build_command<'a>(shell: &'a Shell, instance: &str) -> Result<Cmd<'a>> {
    validate_machine_name(instance)?;
    Ok(cmd!(shell, "limactl shell --workdir / {instance} sh"))
}
