//! What the kernel reads and does for `execve`, which no further system call reveals.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;

use nix::NixPath;
use nix::libc;

use super::tracee::Tracee;
use crate::trace::disk::to_path;

/// The kernel reads this much of a file to find its `#!` line.
const MAX_SHEBANG_BYTES: u64 = 256;

/// One line of `/proc/PID/maps`.
pub struct Mapping {
    pub addresses: Range<u64>,
    pub offset: u64,
    /// A path, a name in brackets, or empty.
    pub name: Vec<u8>,
}

pub fn list_mappings(tracee: Tracee) -> Vec<Mapping> {
    let parse_hex = |word: &[u8]| u64::from_str_radix(str::from_utf8(word).ok()?, 16).ok();
    let parse_line = |line: &[u8]| {
        let fields: Vec<_> = line.splitn(6, |byte| *byte == b' ').collect();
        let [addresses, _, offset, _, _, name] = fields[..] else { return None };
        let mut bounds = addresses.split(|byte| *byte == b'-').map(parse_hex);
        Some(Mapping {
            addresses: bounds.next()??..bounds.next()??,
            offset: parse_hex(offset)?,
            name: name.trim_ascii_start().to_vec(),
        })
    };
    let maps = std::fs::read(tracee.get_proc_path("maps")).unwrap_or_default();
    maps.split(|byte| *byte == b'\n').filter_map(parse_line).collect()
}

/// Returns the interpreter in the `#!` line of the file at `path`.
pub fn read_interpreter(path: &[u8]) -> Option<Vec<u8>> {
    let mut prefix = Vec::with_capacity(MAX_SHEBANG_BYTES as usize);
    File::open(to_path(path)).ok()?.take(MAX_SHEBANG_BYTES).read_to_end(&mut prefix).ok()?;
    let line = prefix.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?;
    let mut words = line.split(|byte| b" \t\0".contains(byte));
    words.find(|word| !word.is_empty()).map(<[u8]>::to_vec)
}

/// Returns true if executing the file at `path` would give `tracee` another user, group or
/// capabilities, which `no_new_privs` prevents.
pub fn grants_privileges(tracee: Tracee, path: &[u8]) -> bool {
    let Ok(metadata) = to_path(path).metadata() else { return false };
    let has_effective_id =
        |field, id: u32| tracee.read_status_field(field, 1) == Some(id.to_string());
    let has_capabilities = path.with_nix_path(|path| {
        let name = c"security.capability";
        // SAFETY: both strings are NUL-terminated, and a size of 0 only asks for the length.
        unsafe { libc::getxattr(path.as_ptr(), name.as_ptr(), std::ptr::null_mut(), 0) > 0 }
    });
    (metadata.mode() & libc::S_ISUID != 0 && !has_effective_id("Uid:", metadata.uid()))
        || (metadata.mode() & libc::S_ISGID != 0 && !has_effective_id("Gid:", metadata.gid()))
        || (has_capabilities == Ok(true) && !has_effective_id("Uid:", 0))
}
