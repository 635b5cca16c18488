//! Which connections leave a gate.

use crate::trace::analysis::connections::find_external_address;
use crate::trace::analysis::event::{Notice, SocketAddress};
use crate::trace::analysis::scope::TraceScope;

fn parse_address(text: &str) -> SocketAddress {
    match text.strip_prefix('@') {
        Some(name) => SocketAddress::Abstract(name.into()),
        None if text.starts_with('/') => SocketAddress::Unix(text.into()),
        None => SocketAddress::Internet(text.parse().unwrap()),
    }
}

/// Asserts that of the connections to `internal` and `external`, exactly the latter are external.
/// The gate binds the addresses `bound` after it has connected.
#[track_caller]
fn assert_external(scope: TraceScope, bound: &str, internal: &str, external: &str) {
    let scope = TraceScope { root: b"/repo".to_vec(), ..scope };
    for (addresses, is_external) in [(internal, false), (external, true)] {
        for address in addresses.split_whitespace().map(parse_address) {
            let mut notices = vec![Notice::Connected(address.clone())];
            notices.extend(bound.split_whitespace().map(parse_address).map(Notice::Bound));
            assert_eq!(find_external_address(&notices, &scope), is_external.then_some(&address));
        }
    }
}

#[test]
fn a_gates_own_listeners_are_internal() {
    assert_external(
        TraceScope::default(),
        "0.0.0.0:80 192.0.2.1:81 /tmp/own @own",
        "127.0.0.1:80 [::1]:80 [::ffff:127.0.0.1]:80 192.0.2.1:81 /tmp/own @own",
        "192.0.2.1:80 192.0.2.2:81 127.0.0.1:82 /tmp/other @other",
    );
}

#[test]
fn services_and_name_services_are_internal() {
    assert_external(
        TraceScope { service_ports: vec![80], ..TraceScope::default() },
        "",
        "127.0.0.1:80 192.0.2.1:53 192.0.2.1:0 /run/nscd/socket",
        "192.0.2.1:80 /run/nscd-other",
    );
}

#[test]
fn only_a_socket_file_leads_out_of_a_private_network() {
    let scope = TraceScope { has_private_network: true, ..TraceScope::default() };
    assert_external(scope, "", "127.0.0.1:80 192.0.2.1:80 @other", "/tmp/other");
}
