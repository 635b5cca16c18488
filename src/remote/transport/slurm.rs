//! Slurm clusters. Each connection is one job.

use anyhow::{Context, Result, ensure};
use camino::Utf8PathBuf;
use xshell::{Cmd, Shell, cmd};

use crate::shell::create_shell;

/// A Slurm job, identified by its name.
#[derive(Clone)]
pub struct SlurmJob {
    /// Unique among the user's jobs.
    pub name: String,
    /// The local working directory of `squeue` and `scancel`.
    pub working_dir: Utf8PathBuf,
}

impl SlurmJob {
    /// Builds the command that submits the job with the `srun` options `args`, and starts `sh` on
    /// its node. With `is_exclusive`, no other job shares that node.
    pub fn build_command<'a>(
        &self,
        shell: &'a Shell,
        args: &[String],
        is_exclusive: bool,
    ) -> Cmd<'a> {
        let (name, exclusive_flag) = (&self.name, is_exclusive.then_some("--exclusive"));
        cmd!(
            shell,
            "srun --export=NONE --chdir=/ {args...} {exclusive_flag...}
                --nodes=1 --ntasks=1 --job-name={name} /bin/sh"
        )
    }

    /// Fails unless `squeue` lists the job as running.
    ///
    /// When Slurm ends a job, it may signal a gate before it signals the server, and the gate may
    /// respond by exiting with code 0. A pass is therefore valid only if the job is still running.
    pub fn ensure_running(&self) -> Result<()> {
        let (shell, name) = (create_shell(&self.working_dir)?, &self.name);
        let listing = cmd!(shell, "squeue --noheader --all --states=running --me --name {name}")
            .ignore_stderr()
            .read()
            .with_context(|| format!("cannot query the state of the Slurm job {name}"))?;
        ensure!(!listing.trim().is_empty(), "the Slurm job {name} is no longer running");
        Ok(())
    }

    /// Cancels the job, to release the allocation of an `srun` that did not exit normally. The
    /// command is not supervised, because it must also run after a second interrupt.
    pub fn cancel(&self) -> Result<()> {
        let (shell, name) = (create_shell(&self.working_dir)?, &self.name);
        cmd!(shell, "scancel --me --name {name}").output()?;
        Ok(())
    }
}
