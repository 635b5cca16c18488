//! Reads the operating system's process table: from `/proc` on Linux, and with `ps` elsewhere.

use nix::unistd::Pid;

/// One running process.
pub struct ProcessInfo {
    pub pid: Pid,
    pub parent_pid: Pid,
    pub group_id: Pid,
    /// Clock ticks since boot, or 0 where unavailable. It distinguishes processes that reuse a PID.
    pub start_time: u64,
    pub resident_bytes: u64,
}

#[cfg(target_os = "linux")]
pub use self::procfs::{is_writing_to_pipe, list_processes, read_environment};
#[cfg(not(target_os = "linux"))]
pub use self::ps::{is_writing_to_pipe, list_processes, read_environment};

#[cfg(target_os = "linux")]
mod procfs {
    use std::fs;
    use std::os::unix::fs::{FileTypeExt, MetadataExt};

    use super::{Pid, ProcessInfo};

    /// Lists all processes except zombies.
    pub fn list_processes() -> Vec<ProcessInfo> {
        // SAFETY: sysconf takes no pointer and has no side effect.
        let page_size = unsafe { nix::libc::sysconf(nix::libc::_SC_PAGESIZE) } as u64;
        let read_process = |entry: fs::DirEntry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
            let stat = fs::read(entry.path().join("stat")).ok()?;
            // Field 2, the command name, can contain any byte, so parsing starts after its closing
            // parenthesis. Fields are numbered as in proc_pid_stat(5).
            let after_name = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
            let fields: Vec<&str> = after_name.split_whitespace().collect();
            let parse_field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
            // A process whose main thread has exited has the state Z while other threads run.
            let is_zombie = matches!(*fields.first()?, "Z" | "X") && parse_field(20)? <= 1;
            (!is_zombie).then_some(ProcessInfo {
                pid,
                parent_pid: Pid::from_raw(parse_field(4)? as i32),
                group_id: Pid::from_raw(parse_field(5)? as i32),
                start_time: parse_field(22)?,
                resident_bytes: parse_field(24)? * page_size,
            })
        };
        fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read_process).collect()
    }

    /// Returns the initial environment block of `pid`, or an empty one if it is unreadable.
    pub fn read_environment(pid: Pid) -> Vec<u8> {
        fs::read(format!("/proc/{pid}/environ")).unwrap_or_default()
    }

    /// Returns true if the stdout or stderr of `pid` is the pipe with the inode `pipe_inode`.
    pub fn is_writing_to_pipe(pid: Pid, pipe_inode: u64) -> bool {
        [1, 2].iter().any(|fd| {
            fs::metadata(format!("/proc/{pid}/fd/{fd}")).is_ok_and(|metadata| {
                metadata.file_type().is_fifo() && metadata.ino() == pipe_inode
            })
        })
    }
}

#[cfg(not(target_os = "linux"))]
mod ps {
    use xshell::cmd;

    use super::{Pid, ProcessInfo};
    use crate::shell::create_shell;

    /// Returns the stdout of `ps`, or an empty string if it fails.
    fn run_ps(args: &[&str]) -> String {
        let Ok(shell) = create_shell("/") else { return String::new() };
        cmd!(shell, "/bin/ps {args...}").ignore_stderr().read().unwrap_or_default()
    }

    /// Lists all processes except zombies.
    pub fn list_processes() -> Vec<ProcessInfo> {
        let parse_line = |line: &str| {
            let [pid, parent_pid, group_id, resident_kib, state] =
                line.split_whitespace().collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let parse_pid = |text: &str| text.parse().ok().map(Pid::from_raw);
            (!state.starts_with('Z')).then_some(ProcessInfo {
                pid: parse_pid(pid)?,
                parent_pid: parse_pid(parent_pid)?,
                group_id: parse_pid(group_id)?,
                start_time: 0,
                resident_bytes: resident_kib.parse::<u64>().ok()? << 10,
            })
        };
        run_ps(&["-axo", "pid=,ppid=,pgid=,rss=,state="]).lines().filter_map(parse_line).collect()
    }

    /// Returns the command line and environment of `pid` if it is an orphan, and otherwise nothing:
    /// any other descendant is found through its parent.
    pub fn read_environment(pid: Pid) -> Vec<u8> {
        const INIT_PID: &str = "1";
        let line = run_ps(&["-wwE", "-o", "ppid=,command=", "-p", &pid.to_string()]);
        let is_orphan = line.split_whitespace().next() == Some(INIT_PID);
        if is_orphan { line.into_bytes() } else { Vec::new() }
    }

    /// Always false, because `ps` does not list descriptors.
    pub fn is_writing_to_pipe(_pid: Pid, _pipe_inode: u64) -> bool {
        false
    }
}
