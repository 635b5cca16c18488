//! Decides whether a gate connected to anything outside itself.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, SocketAddr};

use super::event::{Notice, SocketAddress};
use super::scope::TraceScope;
use crate::files::paths::path;

const DNS_PORT: u16 = 53;
/// The directories of the sockets through which libc looks up users and host names.
const NAME_SERVICE_DIRECTORIES: [&[u8]; 8] = [
    b"/run/avahi-daemon",
    b"/run/nscd",
    b"/run/nslcd",
    b"/run/samba/winbindd",
    b"/run/systemd/resolve",
    b"/run/systemd/userdb",
    b"/var/lib/sss/pipes",
    b"/var/run/nscd",
];

/// Returns the first address in `notices` that the gate connected to and that neither it, its
/// services nor a name service own. The order does not matter: a client may poll until its server
/// has started.
pub(super) fn find_external_address<'a>(
    notices: &'a [Notice],
    scope: &TraceScope,
) -> Option<&'a SocketAddress> {
    let mut own_ports: HashMap<u16, Vec<IpAddr>> =
        scope.service_ports.iter().map(|port| (*port, Vec::new())).collect();
    let mut own_addresses = HashSet::new();
    for notice in notices {
        match notice {
            Notice::Bound(SocketAddress::Internet(address)) => {
                own_ports.entry(address.port()).or_default().push(address.ip().to_canonical());
            }
            Notice::Bound(address) => drop(own_addresses.insert(address)),
            _ => {}
        }
    }
    let is_own_port = |address: &SocketAddr| {
        let ip = address.ip().to_canonical();
        own_ports.get(&address.port()).is_some_and(|bound_ips| {
            ip.is_loopback() || ip.is_unspecified() || bound_ips.contains(&ip)
        })
    };
    let is_internal = |address: &SocketAddress| match address {
        _ if own_addresses.contains(address) => true,
        SocketAddress::Unix(socket) => {
            scope.is_excluded(&socket.0)
                || NAME_SERVICE_DIRECTORIES.iter().any(|parent| path::is_within(&socket.0, parent))
        }
        _ if scope.has_private_network => true,
        // libc connects datagram sockets to port 0 to sort the results of a name lookup.
        SocketAddress::Internet(address) => {
            matches!(address.port(), 0 | DNS_PORT) || is_own_port(address)
        }
        SocketAddress::Abstract(_) | SocketAddress::Other(_) => false,
    };
    notices.iter().find_map(|notice| match notice {
        Notice::Connected(address) if !is_internal(address) => Some(address),
        _ => None,
    })
}
