//! Reads the state of a stopped thread, and resumes it.
//!
//! These are raw system calls, because nix's wrappers cannot pass a real-time signal, and lack
//! `PTRACE_LISTEN` and, with musl, `PTRACE_GET_SYSCALL_INFO`.

use std::io::IoSliceMut;

use nix::errno::Errno;
use nix::libc::{self, c_int, c_long};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use crate::trace::disk::read_link;

const PTRACE_GET_SYSCALL_INFO: c_long = 0x420e;
/// The smallest page size. A read fails as a whole if it reaches an unmapped page.
const PAGE_SIZE: u64 = 4096;
/// Most paths are shorter, so this much is read first.
const STRING_CHUNK_BYTES: u64 = 256;
/// The kernel's `PATH_MAX`, including the terminator.
pub const MAX_PATH_BYTES: usize = 4096;

/// The kernel's `struct ptrace_syscall_info`.
#[repr(C)]
#[derive(Default)]
pub struct CallInfo {
    _stop_kind: u32,
    pub architecture: u32,
    _instruction_and_stack_pointers: [u64; 2],
    /// The call's number at its entry, and its return value at its exit.
    pub number_or_result: i64,
    pub arguments: [u64; 6],
    _filter_data: u64,
}

/// How a stopped thread continues.
#[derive(Clone, Copy)]
pub enum Resumption {
    Continue,
    /// Continues, and stops again when the current system call returns.
    UntilCallExit,
    /// Continues with this signal, which had stopped it.
    DeliverSignal(c_int),
    /// Stays in its job-control stop until a `SIGCONT` arrives.
    Listen,
    /// Continues untraced.
    Detach,
}

/// One traced thread. A method fails with `ESRCH` if the thread was killed meanwhile.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Tracee(pub libc::pid_t);

impl Tracee {
    /// Attaches to this process and to its future descendants, without stopping it. They are killed
    /// if the tracer dies, because each filtered call would then fail with `ENOSYS`.
    pub fn attach(self) -> nix::Result<()> {
        let options = libc::PTRACE_O_TRACESECCOMP
            | libc::PTRACE_O_TRACESYSGOOD
            | libc::PTRACE_O_TRACEFORK
            | libc::PTRACE_O_TRACEVFORK
            | libc::PTRACE_O_TRACECLONE
            | libc::PTRACE_O_TRACEEXEC
            | libc::PTRACE_O_TRACEEXIT
            | libc::PTRACE_O_EXITKILL;
        // SAFETY: this request takes no pointer.
        unsafe { self.send_request(libc::PTRACE_SEIZE as c_long, 0, options as usize) }
    }

    pub fn resume(self, resumption: Resumption) {
        let (request, signal) = match resumption {
            Resumption::Continue => (libc::PTRACE_CONT, 0),
            Resumption::UntilCallExit => (libc::PTRACE_SYSCALL, 0),
            Resumption::DeliverSignal(signal) => (libc::PTRACE_CONT, signal),
            Resumption::Listen => (libc::PTRACE_LISTEN, 0),
            Resumption::Detach => (libc::PTRACE_DETACH, 0),
        };
        // SAFETY: these requests take no pointer.
        let _ = unsafe { self.send_request(request as c_long, 0, signal as usize) };
    }

    pub fn read_call_info(self) -> nix::Result<CallInfo> {
        let mut info = CallInfo::default();
        // SAFETY: the kernel writes at most the given size to `info`, for which any bytes are valid.
        unsafe {
            let address = &raw mut info as usize;
            self.send_request(PTRACE_GET_SYSCALL_INFO, size_of::<CallInfo>(), address)?;
        }
        Ok(info)
    }

    /// After `execve`, returns the thread that called it, which has taken over this id.
    pub fn read_former_thread(self) -> nix::Result<Tracee> {
        let mut id: libc::c_ulong = 0;
        // SAFETY: the kernel writes one `unsigned long` to `id`.
        unsafe { self.send_request(libc::PTRACE_GETEVENTMSG as c_long, 0, &raw mut id as usize) }?;
        Ok(Tracee(id as libc::pid_t))
    }

    /// Returns true if the thread's system call is about to fail with `EINTR`. Call it at a
    /// signal's stop.
    pub fn is_interrupted(self) -> bool {
        self.read_registers().is_ok_and(|registers| {
            #[cfg(target_arch = "x86_64")]
            let result = if registers.orig_rax as i64 >= 0 { registers.rax } else { 0 };
            #[cfg(target_arch = "aarch64")]
            let result = registers.regs[0];
            result as i64 == -i64::from(libc::EINTR)
        })
    }

    /// Makes the kernel restart the interrupted call, unless a signal handler runs. Returns true if
    /// it will.
    #[cfg(target_arch = "x86_64")]
    pub fn restart_call(self) -> bool {
        const ERESTARTNOHAND: i64 = 514;
        if let Ok(mut registers) = self.read_registers() {
            registers.rax = -ERESTARTNOHAND as u64;
            let address = &raw const registers as usize;
            // SAFETY: the kernel only reads `registers`.
            let _ = unsafe { self.send_request(libc::PTRACE_SETREGS as c_long, 0, address) };
        }
        true
    }

    /// On AArch64 the result has overwritten the call's first argument, so it cannot be restarted.
    #[cfg(target_arch = "aarch64")]
    pub fn restart_call(self) -> bool {
        false
    }

    /// Returns true if the kernel would discard `signal` if the thread were not traced.
    pub fn ignores_signal(self, signal: c_int) -> bool {
        let has_signal = |field| {
            let mask = self.read_status_field(field, 0).unwrap_or_default();
            u64::from_str_radix(&mask, 16).is_ok_and(|mask| mask >> (signal - 1) & 1 == 1)
        };
        let is_ignored_by_default =
            matches!(signal, libc::SIGCHLD | libc::SIGCONT | libc::SIGURG | libc::SIGWINCH);
        has_signal("SigIgn:") || (is_ignored_by_default && !has_signal("SigCgt:"))
    }

    fn read_registers(self) -> nix::Result<libc::user_regs_struct> {
        // SAFETY: any bytes are valid registers, and the kernel writes at most `iov_len` of them.
        unsafe {
            let mut registers: libc::user_regs_struct = std::mem::zeroed();
            let mut vector = libc::iovec {
                iov_base: (&raw mut registers).cast(),
                iov_len: size_of_val(&registers),
            };
            let (request, address) = (libc::PTRACE_GETREGSET as c_long, &raw mut vector as usize);
            self.send_request(request, libc::NT_PRSTATUS as usize, address)?;
            Ok(registers)
        }
    }

    /// # Safety
    /// `address` and `data` must be valid for what `request` does with them.
    unsafe fn send_request(self, request: c_long, address: usize, data: usize) -> nix::Result<()> {
        let pid = c_long::from(self.0);
        // SAFETY: the caller guarantees it.
        Errno::result(unsafe { libc::syscall(libc::SYS_ptrace, request, pid, address, data) })
            .map(drop)
    }

    /// Fills `buffer` from the thread's memory. `EFAULT` means that its own call fails too.
    pub fn read_memory(self, address: u64, buffer: &mut [u8]) -> nix::Result<()> {
        let remote = [RemoteIoVec { base: address as usize, len: buffer.len() }];
        match process_vm_readv(Pid::from_raw(self.0), &mut [IoSliceMut::new(buffer)], &remote)? {
            length if length == remote[0].len => Ok(()),
            _ => Err(Errno::EFAULT),
        }
    }

    pub fn read_u64(self, address: u64) -> nix::Result<u64> {
        let mut bytes = [0; 8];
        self.read_memory(address, &mut bytes).map(|()| u64::from_ne_bytes(bytes))
    }

    pub fn read_u32(self, address: u64) -> nix::Result<u32> {
        let mut bytes = [0; 4];
        self.read_memory(address, &mut bytes).map(|()| u32::from_ne_bytes(bytes))
    }

    /// Reads the NUL-terminated path at `address`. A null pointer counts as the empty path.
    pub fn read_path(self, address: u64) -> nix::Result<Vec<u8>> {
        let mut path = Vec::new();
        if address == 0 {
            return Ok(path);
        }
        loop {
            let (start, position) = (path.len(), address.wrapping_add(path.len() as u64));
            let length = STRING_CHUNK_BYTES.min(PAGE_SIZE - position % PAGE_SIZE);
            path.extend_from_slice(&[0; STRING_CHUNK_BYTES as usize][..length as usize]);
            self.read_memory(position, &mut path[start..])?;
            if let Some(index) = memchr::memchr(0, &path[start..]) {
                path.truncate(start + index);
                return Ok(path);
            } else if path.len() >= MAX_PATH_BYTES {
                return Err(Errno::EFAULT);
            }
        }
    }

    /// Returns the path of the thread's file `name` in `/proc`.
    pub fn get_proc_path(self, name: &str) -> String {
        format!("/proc/{}/{name}", self.0)
    }

    /// Returns the path of the descriptor `fd`, or of the working directory for `AT_FDCWD`.
    pub fn read_descriptor_path(self, fd: c_int) -> Option<Vec<u8>> {
        let link = match fd {
            libc::AT_FDCWD => self.get_proc_path("cwd"),
            _ => self.get_proc_path(&format!("fd/{fd}")),
        };
        read_process_link(link.as_bytes())
    }

    /// Returns the word at `index` of the line `field` in the thread's `status` file.
    pub fn read_status_field(self, field: &str, index: usize) -> Option<String> {
        let status = std::fs::read(self.get_proc_path("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let line = status.lines().find_map(|line| line.strip_prefix(field))?;
        line.split_whitespace().nth(index).map(str::to_owned)
    }
}

/// Reads a symlink in `/proc`. Returns `None` if it leads to a pipe, a socket or a deleted file.
pub fn read_process_link(link: &[u8]) -> Option<Vec<u8>> {
    let target = read_link(link)?;
    let is_anonymous = !target.starts_with(b"/") && target.contains(&b':');
    (!is_anonymous && !target.ends_with(b" (deleted)")).then_some(target)
}
