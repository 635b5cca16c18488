//! Allocates loopback ports for services, and tests whether a service listens on one.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener, TcpStream};
use std::sync::Mutex;

use anyhow::Result;

use crate::sync::lock;

/// The hidden subcommand that calls `is_port_open` inside a sandbox.
pub const CONNECT_SUBCOMMAND: &str = "__connect";

/// Returns a port that is free now, and is none of the last 256 that this function returned.
pub fn allocate_port() -> Result<u16> {
    static ALLOCATED_PORTS: Mutex<Vec<u16>> = Mutex::new(Vec::new());
    let mut allocated = lock(&ALLOCATED_PORTS);
    loop {
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        if !allocated.iter().rev().take(256).any(|earlier| *earlier == port) {
            allocated.push(port);
            return Ok(port);
        }
    }
}

/// Whether `port` accepts a TCP connection on the IPv4 or IPv6 loopback address.
pub fn is_port_open(port: u16) -> bool {
    [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()].into_iter().any(|address| {
        // Without a listener, the kernel may connect a socket to itself.
        TcpStream::connect((address, port))
            .and_then(|stream| stream.local_addr())
            .is_ok_and(|local_address| local_address.port() != port)
    })
}
