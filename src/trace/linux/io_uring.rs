//! Decides whether a use of io_uring can hide an access from the tracer.
//!
//! Node.js creates a ring in every process, and submits only `epoll_ctl` operations to it. Those
//! name no file. Any other operation makes the trace incomplete.

use std::ops::Range;

use super::programs::list_mappings;
use super::tracee::Tracee;

/// The offset of `flags` in `struct io_uring_params`.
const SETUP_FLAGS_OFFSET: u64 = 8;
/// The setup flags with which entries stay 64 bytes long, in a mapping of their own, and are
/// submitted by a system call: `CQSIZE`, `CLAMP`, `SUBMIT_ALL`, `COOP_TASKRUN`, `TASKRUN_FLAG`,
/// `SINGLE_ISSUER`, `DEFER_TASKRUN` and `NO_SQARRAY`.
const OBSERVABLE_SETUP_FLAGS: u32 =
    1 << 3 | 1 << 4 | 1 << 7 | 1 << 8 | 1 << 9 | 1 << 12 | 1 << 13 | 1 << 16;
/// `IORING_OFF_SQES`, the file offset at which the submission entries are mapped.
const ENTRIES_OFFSET: u64 = 0x1000_0000;
const ENTRY_BYTES: usize = 64;
/// `IORING_OP_NOP`, which an unused entry has, and `IORING_OP_EPOLL_CTL`.
const PATHLESS_OPCODES: [u8; 2] = [0, 29];

/// `parameters` is the address of the `struct io_uring_params` of a new ring.
pub fn is_observable_ring(tracee: Tracee, parameters: u64) -> nix::Result<bool> {
    let flags = tracee.read_u32(parameters.wrapping_add(SETUP_FLAGS_OFFSET))?;
    Ok(flags & !OBSERVABLE_SETUP_FLAGS == 0)
}

/// Returns the address ranges of the submission entries of every ring of the process.
pub fn find_entry_ranges(tracee: Tracee) -> Vec<Range<u64>> {
    let mappings = list_mappings(tracee).into_iter();
    mappings
        .filter(|mapping| mapping.offset == ENTRIES_OFFSET && mapping.name.ends_with(b"[io_uring]"))
        .map(|mapping| mapping.addresses)
        .collect()
}

/// Returns true if `ranges` is not empty, and no entry in it can name a file or an address.
pub fn has_only_pathless_entries(tracee: Tracee, ranges: &[Range<u64>]) -> bool {
    let is_pathless = |range: &Range<u64>| {
        let mut entries = vec![0; (range.end - range.start) as usize];
        tracee.read_memory(range.start, &mut entries).is_ok()
            && entries.iter().step_by(ENTRY_BYTES).all(|opcode| PATHLESS_OPCODES.contains(opcode))
    };
    !ranges.is_empty() && ranges.iter().all(is_pathless)
}
