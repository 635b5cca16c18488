//! Turns this process into a traced command.
//!
//! The tracer is neither the command's parent nor its child, and is in another session. So the
//! command has the process id, group, parent and exit status that it would have untraced, and the
//! tracer can outlive it for the sake of a daemon.

use std::ffi::{CString, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use camino::Utf8PathBuf;
use nix::libc;
use nix::sys::signal::{SigHandler, Signal, signal};

use super::filter::install_filter;
use super::tracer::{ATTACHED_REPLY, TRACER_SUBCOMMAND};
use crate::process::{JOB_MARKER_VARIABLE, find_program};
use crate::trace::analysis::event::{Event, Notice};
use crate::trace::log::LogDirectory;
use crate::trace::log::writer::LogWriter;

/// The exit code of a shell for a command that it cannot execute.
const START_FAILURE_CODE: u8 = 126;

/// `operands` are the log directory and the command. Returns only if the command cannot be
/// executed. If it cannot be traced, it runs untraced, and the log says so.
pub fn launch_command(operands: &[OsString]) -> Result<u8> {
    let [directory, name, arguments @ ..] = operands else {
        bail!("expected a log directory and a command");
    };
    let logs = LogDirectory(directory.into());
    let directory = std::env::current_dir().ok().and_then(|dir| Utf8PathBuf::try_from(dir).ok());
    let env = std::env::vars_os().collect();
    if let Err(error) = attach_tracer(&logs).and_then(|()| install_filter()) {
        log_notice(&logs, Notice::Incomplete(format!("{error:#}")));
    }
    // The search is traced, because a program earlier on `PATH` would change its result.
    if let Some(program) = directory.and_then(|dir| find_program(name, &dir, &env)) {
        let argv: Vec<_> = std::iter::once(program.as_os_str())
            .chain(arguments.iter().map(OsString::as_os_str))
            .map(|word| CString::new(word.as_bytes()))
            .collect::<Result<_, _>>()?;
        // SAFETY: the default disposition installs no handler. Rust's runtime has ignored SIGPIPE.
        unsafe { signal(Signal::SIGPIPE, SigHandler::SigDfl) }?;
        // Unlike `Command::exec`, this does not pass a file without a `#!` line to the shell.
        let _ = nix::unistd::execv(&argv[0], &argv);
    }
    log_notice(&logs, Notice::StartFailed);
    Ok(START_FAILURE_CODE)
}

/// Starts a tracer, and waits until it has attached to this process.
fn attach_tracer(logs: &LogDirectory) -> Result<()> {
    // Yama lets only an ancestor attach, unless the process allows more. Without Yama this fails.
    // SAFETY: `PR_SET_PTRACER` takes no pointer.
    let set_ptracer =
        |pid: libc::c_ulong| unsafe { libc::prctl(libc::PR_SET_PTRACER, pid, 0, 0, 0) };
    set_ptracer(libc::PR_SET_PTRACER_ANY);
    // A new program image keeps the command's arguments out of the tracer's, where `pgrep -f` would
    // find them. The marker makes the tracer a member of the gate's process tree.
    let mut intermediate = Command::new("/proc/self/exe")
        .arg0("gatework")
        .arg(TRACER_SUBCOMMAND)
        .arg(&logs.0)
        .arg(std::process::id().to_string())
        .env_clear()
        .envs(std::env::var_os(JOB_MARKER_VARIABLE).map(|marker| (JOB_MARKER_VARIABLE, marker)))
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .context("cannot start the tracer")?;
    let mut stdout = intermediate.stdout.take().context("the tracer has no output pipe")?;
    intermediate.wait()?;
    let mut reply = String::new();
    stdout.read_to_string(&mut reply)?;
    set_ptracer(0);
    ensure!(!reply.is_empty(), "the tracer ended before it attached");
    ensure!(reply == ATTACHED_REPLY, reply);
    Ok(())
}

fn log_notice(logs: &LogDirectory, notice: Notice) {
    match LogWriter::create(logs) {
        Ok(mut log) => {
            log.write_event(&Event::Notice(notice));
            log.write_event(&Event::Notice(Notice::Finished));
        }
        Err(_) => logs.mark_events_lost(),
    }
}
