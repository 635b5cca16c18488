//! Which connections keep a gate from being cached.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use super::{assert_traced_input, assert_verdict, create_repo};

#[test]
fn connections_to_the_gates_own_sockets_do_not_prevent_caching() {
    let repo = create_repo(r#"script: "helper own-sockets; grep good input""#);
    assert_verdict(&repo, "passed");
    assert_traced_input(&repo, "input", "failed");
}

#[test]
fn a_connection_to_an_outside_listener_prevents_caching_unless_inputs_are_declared() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let script = format!("exec 3<> /dev/tcp/127.0.0.1/{}; grep good input", address.port());
    let repo = create_repo(&format!(r#"script: "{script}""#));
    let reason = format!("it connects to {address}");
    assert_verdict(&repo, "passed").assert_contains(&reason);
    repo.run_cli("why g").assert_contains(&reason);
    assert_verdict(&repo, "passed");

    let repo = create_repo(&format!(r#"inputs: ["gates.ron"], script: "{script}""#));
    assert_verdict(&repo, "passed");
    assert_traced_input(&repo, "input", "failed");
}

#[test]
fn a_missing_unix_socket_is_an_absent_path_and_an_existing_one_prevents_caching() {
    let repo = create_repo(r#"script: "helper connect-unix ../socket || true""#);
    assert_verdict(&repo, "passed");
    assert_verdict(&repo, "cached");
    let path = repo.get_sibling_path("socket");
    let _listener = UnixListener::bind(&path).unwrap();
    assert_verdict(&repo, "passed").assert_contains(&format!("it connects to {}", path.display()));
    assert_verdict(&repo, "passed");
}
