//! The seccomp filter that stops a process for the tracer, at the calls of `system_calls` only.

use std::mem::offset_of;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::libc::{self, seccomp_data, sock_filter};

use super::system_calls::{MAX_KNOWN_NUMBER, NATIVE_ARCHITECTURE, SystemCall, look_up_call};

const TRACE: sock_filter = build_return(libc::SECCOMP_RET_TRACE);
const ALLOW: sock_filter = build_return(libc::SECCOMP_RET_ALLOW);

/// Installs the filter in this process. All descendants inherit it, and none can remove it.
pub fn install_filter() -> Result<()> {
    // An unprivileged process may install a filter only if it gives up setuid programs.
    nix::sys::prctl::set_no_new_privs().context("cannot set no_new_privs")?;
    let mut instructions = build_program();
    let program =
        libc::sock_fprog { len: instructions.len() as u16, filter: instructions.as_mut_ptr() };
    // Before Linux 5.16, a filter without this flag also disables speculative store bypass.
    let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: `program` points to `instructions`, and the kernel only reads both.
    let result =
        unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) };
    Errno::result(result).map(drop).context("the kernel refuses a seccomp filter")
}

fn build_program() -> Vec<sock_filter> {
    let mut program = vec![
        build_load(offset_of!(seccomp_data, arch)),
        build_jump(libc::BPF_JEQ, NATIVE_ARCHITECTURE, 1, 0),
        TRACE,
        build_load(offset_of!(seccomp_data, nr)),
        // This covers the x32 ABI too, whose numbers have bit 30 set.
        build_jump(libc::BPF_JGT, MAX_KNOWN_NUMBER, 0, 1),
        TRACE,
    ];
    for number in 0..=MAX_KNOWN_NUMBER {
        if let Some(call) = look_up_call(number.into()) {
            let body = build_condition(number, call);
            program.push(build_jump(libc::BPF_JEQ, number, 0, body.len() as u8));
            program.extend(body);
        }
    }
    program.push(ALLOW);
    program
}

/// Returns instructions that end in a return, and skip the frequent forms of `call` that name
/// nothing.
fn build_condition(number: u32, call: SystemCall) -> Vec<sock_filter> {
    // Both architectures are little-endian, so the low half of an argument comes first.
    let load_argument = |index: usize, half: usize| {
        build_load(offset_of!(seccomp_data, args) + 8 * index + 4 * half)
    };
    match call {
        // This is how libc and Rust implement `fstat`: a descriptor, and `AT_EMPTY_PATH`.
        SystemCall::StatAt(flags) => vec![
            load_argument(flags, 0),
            build_jump(libc::BPF_JSET, libc::AT_EMPTY_PATH as u32, 0, 2),
            load_argument(0, 0),
            build_jump(libc::BPF_JEQ, libc::AT_FDCWD as u32, 0, 1),
            TRACE,
            ALLOW,
        ],
        // `send` passes no address.
        SystemCall::SendTo => vec![
            load_argument(4, 0),
            build_jump(libc::BPF_JEQ, 0, 0, 2),
            load_argument(4, 1),
            build_jump(libc::BPF_JEQ, 0, 1, 0),
            TRACE,
            ALLOW,
        ],
        SystemCall::Clone => vec![
            load_argument(0, 0),
            build_jump(libc::BPF_JSET, libc::CLONE_UNTRACED as u32, 0, 1),
            TRACE,
            ALLOW,
        ],
        _ if libc::c_long::from(number) == libc::SYS_prctl => vec![
            load_argument(0, 0),
            build_jump(libc::BPF_JEQ, libc::PR_SET_SECCOMP as u32, 0, 3),
            load_argument(1, 0),
            build_jump(libc::BPF_JEQ, libc::SECCOMP_MODE_STRICT, 0, 1),
            TRACE,
            ALLOW,
        ],
        _ => vec![TRACE],
    }
}

/// Loads the 32 bits at `offset` of `seccomp_data`.
const fn build_load(offset: usize) -> sock_filter {
    let code = (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16;
    sock_filter { code, jt: 0, jf: 0, k: offset as u32 }
}

/// Compares the loaded value with `operand`, and skips `if_true` or `if_false` instructions.
const fn build_jump(comparison: u32, operand: u32, if_true: u8, if_false: u8) -> sock_filter {
    let code = (libc::BPF_JMP | comparison | libc::BPF_K) as u16;
    sock_filter { code, jt: if_true, jf: if_false, k: operand }
}

const fn build_return(action: u32) -> sock_filter {
    sock_filter { code: (libc::BPF_RET | libc::BPF_K) as u16, jt: 0, jf: 0, k: action }
}
