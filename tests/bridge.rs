//! Port isolation on a real bridge. The `bridge-isolation` gate runs this in fresh namespaces.
//!
//! There are no firewall rules, because a DROP rule would be indistinguishable from isolation.

#![cfg(target_os = "linux")]

use std::io::ErrorKind;
use std::net::UdpSocket;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sched::{CloneFlags, unshare};

const PORT: u16 = 7000;
const GATEWAY: u8 = 1;
/// The maximum time for a datagram to cross an open path, on a loaded machine.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(10);
/// How long datagrams are sent over a blocked path, during which none may arrive.
const BLOCKED_DURATION: Duration = Duration::from_millis(200);

#[test]
#[ignore = "needs a network namespace: run `cargo xtask gate bridge-isolation`"]
fn isolated_ports_block_peers_and_keep_the_gateway() {
    assert_fresh_network_namespace();
    run_command(&format!("ip link add br0 address {} type bridge", format_mac(GATEWAY)));
    let gateway = configure_device("br0", GATEWAY);
    let (left, right) = (create_endpoint("left", 2), create_endpoint("right", 3));
    let are_connected =
        |a, b| is_delivered(a, b, DELIVERY_TIMEOUT) && is_delivered(b, a, DELIVERY_TIMEOUT);

    assert!(are_connected(&left, &right), "open ports must reach each other");

    set_isolation("left", "on");
    assert!(are_connected(&left, &right), "one isolated port must still reach an open one");

    set_isolation("right", "on");
    assert!(
        are_connected(&left, &gateway) && are_connected(&right, &gateway),
        "the gateway must stay reachable"
    );
    assert!(
        !is_delivered(&left, &right, BLOCKED_DURATION),
        "left reached right between isolated ports"
    );
    assert!(
        !is_delivered(&right, &left, BLOCKED_DURATION),
        "right reached left between isolated ports"
    );

    set_isolation("left", "off");
    set_isolation("right", "off");
    assert!(are_connected(&left, &right), "traffic must return when isolation is removed");
}

fn set_isolation(port: &str, state: &str) {
    run_command(&format!("bridge link set dev {port} isolated {state}"));
}

/// Panics unless the network namespace is fresh: no link but `lo` is up, and all counters are zero.
fn assert_fresh_network_namespace() {
    let counters = std::fs::read_to_string("/proc/self/net/dev").unwrap();
    let mut numbers = counters.split_whitespace().filter_map(|word| word.parse::<u64>().ok());
    let links = run_command("ip -oneline link show up");
    assert!(
        numbers.all(|count| count == 0) && links.lines().all(|link| link.contains(": lo:")),
        "refusing to run in the host's network namespace; run `cargo xtask gate bridge-isolation`"
    );
}

/// Returns a socket in a new network namespace, connected to the bridge by the veth port `port`.
fn create_endpoint(port: &str, host: u8) -> UdpSocket {
    let bridge_namespace = std::process::id();
    // `unshare` affects only the calling thread and its children. The socket keeps the namespace
    // alive.
    let create_socket = || {
        unshare(CloneFlags::CLONE_NEWNET).unwrap();
        let mac = format_mac(host);
        run_command(&format!(
            "ip link add eth0 address {mac} type veth peer {port} netns {bridge_namespace}"
        ));
        configure_device("eth0", host)
    };
    let socket = std::thread::scope(|scope| scope.spawn(create_socket).join().unwrap());
    run_command(&format!("ip link set {port} master br0 up"));
    socket
}

fn configure_device(device: &str, host: u8) -> UdpSocket {
    run_command(&format!("ip address add {}/24 dev {device}", format_address(host)));
    run_command(&format!("ip link set {device} up"));
    // With static neighbour entries, a missing datagram means a dropped frame, not an ARP failure.
    for other in (1..=3).filter(|other| *other != host) {
        run_command(&format!(
            "ip neighbour add {} lladdr {} dev {device}",
            format_address(other),
            format_mac(other)
        ));
    }
    let socket = UdpSocket::bind((format_address(host), PORT)).unwrap();
    socket.set_read_timeout(Some(Duration::from_millis(20))).unwrap();
    socket
}

/// Returns true if a datagram from `from` reaches `to` within `timeout`. Panics on a socket error.
fn is_delivered(from: &UdpSocket, to: &UdpSocket, timeout: Duration) -> bool {
    let token = fastrand::u64(..).to_le_bytes();
    let (started_at, mut received) = (Instant::now(), [0; 8]);
    loop {
        from.send_to(&token, to.local_addr().unwrap()).expect("the probe could not be sent");
        loop {
            match to.recv(&mut received) {
                Ok(_) if received == token => return true,
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => panic!("the probe could not be received: {error}"),
            }
        }
        if started_at.elapsed() > timeout {
            return false;
        }
    }
}

fn format_address(host: u8) -> String {
    format!("192.0.2.{host}")
}

fn format_mac(host: u8) -> String {
    format!("02:00:00:00:00:{host:02x}")
}

fn run_command(command: &str) -> String {
    let mut words = command.split(' ');
    let output = Command::new(words.next().unwrap()).args(words).output();
    let output = output.unwrap_or_else(|error| panic!("`{command}` could not run: {error}"));
    assert!(output.status.success(), "`{command}`: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}
