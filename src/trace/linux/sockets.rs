//! Reads socket addresses from the memory of a tracee.

use std::net::{IpAddr, SocketAddr};

use nix::libc;

use super::tracee::Tracee;
use crate::files::paths::path::TreePath;
use crate::trace::analysis::event::SocketAddress;

/// The size of `struct sockaddr_storage`.
const MAX_ADDRESS_BYTES: usize = 128;
/// The kernel sends at most `UIO_MAXIOV` messages in one call.
const MAX_MESSAGES: u64 = 1024;

/// Reads the address of `length` bytes at `pointer`. Returns `None` if it names no peer. The path of
/// a Unix socket is not resolved yet.
pub fn read_address(
    tracee: Tracee,
    pointer: u64,
    length: u32,
) -> nix::Result<Option<SocketAddress>> {
    if pointer == 0 {
        return Ok(None);
    }
    let mut buffer = [0; MAX_ADDRESS_BYTES];
    let bytes = &mut buffer[..MAX_ADDRESS_BYTES.min(length as usize)];
    tracee.read_memory(pointer, bytes)?;
    Ok(parse_address(bytes))
}

/// Reads the destinations of `count` consecutive `struct mmsghdr`, each of which starts with a
/// `struct msghdr`.
pub fn read_destinations(
    tracee: Tracee,
    pointer: u64,
    count: u64,
) -> nix::Result<Vec<SocketAddress>> {
    let mut addresses = Vec::new();
    for index in 0..count.min(MAX_MESSAGES) {
        let header = pointer.wrapping_add(index * size_of::<libc::mmsghdr>() as u64);
        if let name @ 1.. = tracee.read_u64(header)? {
            addresses.extend(read_address(tracee, name, tracee.read_u32(header + 8)?)?);
        }
    }
    Ok(addresses)
}

fn parse_address(bytes: &[u8]) -> Option<SocketAddress> {
    let (family, rest) = bytes.split_first_chunk()?;
    let family = u16::from_ne_bytes(*family);
    let build_address = |ip: IpAddr| {
        let port = u16::from_be_bytes(*rest.first_chunk()?);
        Some(SocketAddress::Internet(SocketAddr::new(ip, port)))
    };
    match (i32::from(family), rest) {
        (libc::AF_INET, _) => build_address((*rest.get(2..)?.first_chunk::<4>()?).into()),
        (libc::AF_INET6, _) => build_address((*rest.get(6..)?.first_chunk::<16>()?).into()),
        (libc::AF_UNIX, [0, name @ ..]) => Some(SocketAddress::Abstract(name.into())),
        (libc::AF_UNIX, [_, ..]) => {
            Some(SocketAddress::Unix(TreePath::from(rest.split(|byte| *byte == 0).next()?)))
        }
        // Netlink talks to the kernel, like `/proc`.
        (libc::AF_UNIX | libc::AF_UNSPEC | libc::AF_NETLINK | libc::AF_ALG, _) => None,
        _ => Some(SocketAddress::Other(family)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe_address(family: i32, rest: &[u8]) -> Option<String> {
        let bytes = [&(family as u16).to_ne_bytes(), rest].concat();
        parse_address(&bytes).map(|address| address.to_string())
    }

    #[test]
    fn each_address_family_is_parsed() {
        let ipv6 = [&[0, 80, 0, 0, 0, 0][..], &[0; 15], &[1]].concat();
        for (family, rest, expected) in [
            (libc::AF_INET, &[21, 56, 127, 0, 0, 1][..], Some("127.0.0.1:5432")),
            (libc::AF_INET6, &ipv6, Some("[::1]:80")),
            (libc::AF_UNIX, b"/run/x.sock\0junk", Some("/run/x.sock")),
            (libc::AF_UNIX, b"\0name", Some("@name")),
            (libc::AF_VSOCK, &[0; 14], Some("an address of socket family 40")),
            (libc::AF_UNIX, b"", None),
            (libc::AF_INET, &[0, 80], None),
            (libc::AF_NETLINK, &[0; 10], None),
        ] {
            assert_eq!(describe_address(family, rest).as_deref(), expected);
        }
    }
}
