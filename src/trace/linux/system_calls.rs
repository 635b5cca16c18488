//! The system calls that are intercepted, and the meaning of their arguments.

use nix::libc::{self, c_long};

use crate::trace::analysis::event::Operation;

/// The highest number that this table was checked against, `mseal`. Later calls take paths too, so
/// any of them makes a trace incomplete.
pub const MAX_KNOWN_NUMBER: u32 = 462;

/// `AUDIT_ARCH_X86_64`.
#[cfg(target_arch = "x86_64")]
pub const NATIVE_ARCHITECTURE: u32 = 0xC000_003E;
/// `AUDIT_ARCH_AARCH64`.
#[cfg(target_arch = "aarch64")]
pub const NATIVE_ARCHITECTURE: u32 = 0xC000_00B7;

/// Whether a symlink in the last component of a path is followed.
#[derive(Clone, Copy)]
pub enum Follow {
    Always,
    Never,
    /// Unless the argument at this index has `AT_SYMLINK_NOFOLLOW`.
    UnlessFlag(usize),
    /// If the argument at this index has `AT_SYMLINK_FOLLOW`.
    IfFlag(usize),
}

/// The indices of the arguments that name a file.
#[derive(Clone, Copy)]
pub struct PathArgument {
    /// The descriptor that a relative path starts from. `None` means the working directory.
    pub directory: Option<usize>,
    pub path: usize,
    pub follow: Follow,
}

/// Where an `open` call has its flags.
#[derive(Clone, Copy)]
pub enum OpenFlags {
    Argument(usize),
    /// The third argument points to a `struct open_how`.
    Structure,
    #[cfg(target_arch = "x86_64")]
    Fixed(libc::c_int),
}

#[derive(Clone, Copy)]
pub enum SystemCall {
    Open(PathArgument, OpenFlags),
    Access(PathArgument, Operation),
    /// `fstatat` or `statx`, with its flags at this index.
    StatAt(usize),
    Symlink(PathArgument),
    Link {
        source: PathArgument,
        target: PathArgument,
    },
    Rename {
        source: PathArgument,
        target: PathArgument,
        flags: Option<usize>,
    },
    ReadDirectory,
    Execute(PathArgument),
    Connect,
    SendTo,
    SendMessage,
    SendMessages,
    Bind,
    GetSocketName,
    Mount,
    Unmount,
    SetNamespace,
    SetUpRing,
    EnterRing,
    Clone,
    Clone3,
    Ptrace,
    Seccomp,
    /// The named call changes what paths mean, reaches a file without one, or conflicts with the filter.
    Unobservable(&'static str),
}

/// A path that is relative to the working directory.
const fn in_working_directory(path: usize, follow: Follow) -> PathArgument {
    PathArgument { directory: None, path, follow }
}

/// A descriptor at the index `directory`, followed by a path.
const fn in_directory(directory: usize, follow: Follow) -> PathArgument {
    PathArgument { directory: Some(directory), path: directory + 1, follow }
}

pub const fn get_stat_argument(flags: usize) -> PathArgument {
    in_directory(0, Follow::UnlessFlag(flags))
}

/// Returns the meaning of the call `number`, or `None` if it is not intercepted.
pub fn look_up_call(number: c_long) -> Option<SystemCall> {
    use Follow::{Always, IfFlag, Never, UnlessFlag};
    use Operation::{Create, Inspect, Modify, Probe, Remove};
    use SystemCall::*;
    /// The libc crate does not define it for every C library. It is the same on all architectures.
    const SYS_FCHMODAT2: c_long = 452;
    let (first_path, first_link) =
        (in_working_directory(0, Always), in_working_directory(0, Never));
    let rename_at =
        |flags| Rename { source: in_directory(0, Never), target: in_directory(2, Never), flags };
    Some(match number {
        libc::SYS_openat => Open(in_directory(0, Always), OpenFlags::Argument(2)),
        libc::SYS_openat2 => Open(in_directory(0, Always), OpenFlags::Structure),
        libc::SYS_newfstatat => StatAt(3),
        libc::SYS_statx => StatAt(2),
        libc::SYS_faccessat => Access(in_directory(0, Always), Inspect),
        libc::SYS_faccessat2 => Access(in_directory(0, UnlessFlag(3)), Inspect),
        libc::SYS_readlinkat => Access(in_directory(0, Never), Probe),
        libc::SYS_chdir | libc::SYS_statfs | libc::SYS_getxattr | libc::SYS_listxattr => {
            Access(first_path, Probe)
        }
        libc::SYS_lgetxattr | libc::SYS_llistxattr => Access(first_link, Probe),
        libc::SYS_inotify_add_watch => Access(in_working_directory(1, Always), Probe),
        libc::SYS_truncate | libc::SYS_setxattr | libc::SYS_removexattr => {
            Access(first_path, Modify)
        }
        libc::SYS_lsetxattr | libc::SYS_lremovexattr => Access(first_link, Modify),
        libc::SYS_fchmodat => Access(in_directory(0, Always), Modify),
        SYS_FCHMODAT2 | libc::SYS_utimensat => Access(in_directory(0, UnlessFlag(3)), Modify),
        libc::SYS_fchownat => Access(in_directory(0, UnlessFlag(4)), Modify),
        libc::SYS_mkdirat | libc::SYS_mknodat => Access(in_directory(0, Never), Create),
        libc::SYS_unlinkat => Access(in_directory(0, Never), Remove),
        libc::SYS_symlinkat => Symlink(in_directory(1, Never)),
        libc::SYS_linkat => {
            Link { source: in_directory(0, IfFlag(4)), target: in_directory(2, Never) }
        }
        SYS_RENAMEAT => rename_at(None),
        libc::SYS_renameat2 => rename_at(Some(4)),
        libc::SYS_getdents64 => ReadDirectory,
        libc::SYS_execve => Execute(first_path),
        libc::SYS_execveat => Execute(in_directory(0, UnlessFlag(4))),
        libc::SYS_connect => Connect,
        libc::SYS_sendto => SendTo,
        libc::SYS_sendmsg => SendMessage,
        libc::SYS_sendmmsg => SendMessages,
        libc::SYS_bind => Bind,
        libc::SYS_getsockname => GetSocketName,
        libc::SYS_mount => Mount,
        libc::SYS_umount2 => Unmount,
        libc::SYS_setns => SetNamespace,
        libc::SYS_io_uring_setup => SetUpRing,
        libc::SYS_io_uring_enter => EnterRing,
        libc::SYS_clone => Clone,
        libc::SYS_clone3 => Clone3,
        libc::SYS_ptrace => Ptrace,
        libc::SYS_seccomp => Seccomp,
        // The filter passes on only a request for seccomp's strict mode, which then fails.
        libc::SYS_prctl => Unobservable("prctl to enter seccomp's strict mode"),
        libc::SYS_chroot => Unobservable("chroot"),
        libc::SYS_pivot_root => Unobservable("pivot_root"),
        libc::SYS_move_mount => Unobservable("move_mount"),
        libc::SYS_open_by_handle_at => Unobservable("open_by_handle_at"),
        #[cfg(target_arch = "x86_64")]
        _ => return look_up_legacy_call(number),
        #[cfg(target_arch = "aarch64")]
        _ => return None,
    })
}

/// The libc crate does not define it for every C library.
const SYS_RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

/// The calls that newer architectures have only in their `*at` form.
#[cfg(target_arch = "x86_64")]
fn look_up_legacy_call(number: c_long) -> Option<SystemCall> {
    use Operation::{Create, Inspect, Modify, Probe, Remove};
    use SystemCall::*;
    let first_path = in_working_directory(0, Follow::Always);
    let [first_link, second_link] = [0, 1].map(|path| in_working_directory(path, Follow::Never));
    Some(match number {
        libc::SYS_open => Open(first_path, OpenFlags::Argument(1)),
        libc::SYS_creat => {
            Open(first_path, OpenFlags::Fixed(libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC))
        }
        libc::SYS_stat | libc::SYS_access => Access(first_path, Inspect),
        libc::SYS_lstat => Access(first_link, Inspect),
        libc::SYS_readlink => Access(first_link, Probe),
        libc::SYS_chmod | libc::SYS_chown | libc::SYS_utime | libc::SYS_utimes => {
            Access(first_path, Modify)
        }
        libc::SYS_lchown => Access(first_link, Modify),
        libc::SYS_futimesat => Access(in_directory(0, Follow::Always), Modify),
        libc::SYS_mkdir | libc::SYS_mknod => Access(first_link, Create),
        libc::SYS_unlink | libc::SYS_rmdir => Access(first_link, Remove),
        libc::SYS_symlink => Symlink(second_link),
        libc::SYS_link => Link { source: first_link, target: second_link },
        libc::SYS_rename => Rename { source: first_link, target: second_link, flags: None },
        libc::SYS_getdents => ReadDirectory,
        _ => return None,
    })
}
