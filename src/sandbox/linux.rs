//! The system calls that create and configure Linux namespaces.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::AsRawFd;

use anyhow::{Context, Result, ensure};
use nix::libc;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{self, ForkResult, Gid, Pid, Uid, fork};

use super::protocol::{PrivilegeMode, SandboxConfig};
use crate::config::Namespace;

/// The subdirectories of `/run` that stay visible, because they may contain the checkout, the
/// temporary directory or the system's programs.
const PRESERVED_RUN_DIRS: [&str; 4] = ["user", "media", "current-system", "wrappers"];
/// An omitted argument of `mount`.
const NONE: Option<&str> = None;

/// Creates and enters the namespaces of `config`. With a PID namespace this forks, and returns only
/// in the child, which has PID 1.
///
/// # Safety
/// No other thread may be running.
pub unsafe fn enter_namespaces(config: &SandboxConfig) -> Result<()> {
    match &config.privilege_mode {
        PrivilegeMode::Root => {}
        PrivilegeMode::Rootless => {
            let (uid, gid) = (unistd::geteuid().as_raw(), unistd::getegid().as_raw());
            unshare(CloneFlags::CLONE_NEWUSER).context("cannot create a user namespace")?;
            write_id_maps(unistd::getpid(), uid, gid)?;
        }
        // SAFETY: the caller guarantees that the process is single-threaded.
        PrivilegeMode::DropToUser { uid, gid, groups } => unsafe {
            switch_to_user(*uid, *gid, groups)?
        },
    }
    let is_requested = |namespace| config.namespaces.contains(&namespace);
    // A PID namespace needs its own /proc, and therefore a mount namespace.
    let needs_mount_namespace = is_requested(Namespace::Mount) || is_requested(Namespace::Pid);
    let mut flags = CloneFlags::empty();
    flags.set(CloneFlags::CLONE_NEWNS, needs_mount_namespace);
    flags.set(CloneFlags::CLONE_NEWNET, is_requested(Namespace::Net));
    flags.set(CloneFlags::CLONE_NEWUTS, is_requested(Namespace::Uts));
    flags.set(CloneFlags::CLONE_NEWPID, is_requested(Namespace::Pid));
    flags.set(CloneFlags::CLONE_NEWIPC, is_requested(Namespace::Ipc));
    unshare(flags).context("cannot create the namespaces")?;
    if needs_mount_namespace {
        mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)
            .context("cannot make mounts private")?;
    }
    if is_requested(Namespace::Pid) {
        // SAFETY: the caller guarantees that the process is single-threaded.
        if let ForkResult::Parent { child } = unsafe { fork() }? {
            std::process::exit(i32::from(!wait_for_success(child)?));
        }
        mount_filesystem("proc", "/proc")?;
    }
    if is_requested(Namespace::Uts) {
        unistd::sethostname("localhost").context("cannot set the host name")?;
    }
    if is_requested(Namespace::Net) {
        enable_loopback().context("cannot bring `lo` up")?;
        if needs_mount_namespace {
            replace_run_directory()?;
        }
    }
    Ok(())
}

/// Drops root permanently, by entering a new user namespace in which 0 maps to `uid` and `gid`.
///
/// # Safety
/// No other thread may be running.
unsafe fn switch_to_user(uid: u32, gid: u32, groups: &[u32]) -> Result<()> {
    unistd::setgroups(&groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>())?;
    let server_pid = unistd::getpid();
    let (mut ready_reader, mut ready_writer) = std::io::pipe()?;
    // Mapping another user requires root in the parent namespace, so a child writes the maps.
    // SAFETY: the caller guarantees that the process is single-threaded.
    let ForkResult::Parent { child: mapper_pid } = (unsafe { fork() })? else {
        drop(ready_writer);
        let is_mapped = ready_reader.read_exact(&mut [0]).is_ok()
            && write_id_maps(server_pid, uid, gid).is_ok();
        std::process::exit(i32::from(!is_mapped));
    };
    unshare(CloneFlags::CLONE_NEWUSER).context("cannot create a user namespace")?;
    ready_writer.write_all(b"!")?;
    ensure!(wait_for_success(mapper_pid)?, "cannot map the caller into the user namespace");
    let (root, root_group) = (Uid::from_raw(0), Gid::from_raw(0));
    unistd::setresgid(root_group, root_group, root_group)?;
    Ok(unistd::setresuid(root, root, root)?)
}

/// Maps UID and GID 0 in the user namespace of `pid` to `uid` and `gid` in its parent namespace.
fn write_id_maps(pid: Pid, uid: u32, gid: u32) -> Result<()> {
    let maps = [
        ("setgroups", "deny".into()),
        ("uid_map", format!("0 {uid} 1")),
        ("gid_map", format!("0 {gid} 1")),
    ];
    maps.iter().try_for_each(|(file, content)| {
        fs::write(format!("/proc/{pid}/{file}"), content)
            .with_context(|| format!("cannot write the user namespace's {file}"))
    })
}

/// Waits for `child`, and returns true if its exit code is 0.
fn wait_for_success(child: Pid) -> Result<bool> {
    Ok(matches!(waitpid(child, None)?, WaitStatus::Exited(_, 0)))
}

fn mount_filesystem(fs_type: &str, target: &str) -> Result<()> {
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    mount(Some(fs_type), target, Some(fs_type), flags, NONE)
        .with_context(|| format!("cannot mount {target}"))
}

/// Mounts an empty tmpfs on `/run`. `ip netns` stores its namespaces there, so the directory must
/// be writable and must not be the host's.
fn replace_run_directory() -> Result<()> {
    let paths = PRESERVED_RUN_DIRS.map(|name| format!("/run/{name}"));
    let preserved_dirs: Vec<_> =
        paths.iter().filter_map(|path| Some((path, File::open(path).ok()?))).collect();
    mount_filesystem("tmpfs", "/run")?;
    for (path, original_dir) in preserved_dirs {
        fs::create_dir(path)?;
        let source = format!("/proc/self/fd/{}", original_dir.as_raw_fd());
        mount(Some(source.as_str()), path.as_str(), NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)
            .with_context(|| format!("cannot bind-mount {path}"))?;
    }
    Ok(())
}

fn enable_loopback() -> Result<()> {
    nix::ioctl_write_ptr_bad!(set_interface_flags, libc::SIOCSIFFLAGS, libc::ifreq);
    let socket = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    // SAFETY: an all-zero `ifreq` is valid, and the kernel only reads it.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        set_interface_flags(socket.as_raw_fd(), &request)?;
    }
    Ok(())
}
