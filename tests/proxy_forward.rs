//! A reverse forward through real OpenSSH. The `proxy-forward` gate runs this in fresh namespaces.
//!
//! Each test creates its own host and guest networks, and a private `/etc/passwd` that gives `ssh`
//! and `sshd` a temporary home, so neither reads the SSH files of the user who runs it.

#![cfg(target_os = "linux")]

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sched::{CloneFlags, setns, unshare};

const GUEST_ADDRESS: &str = "192.0.2.2";
/// The guest's address for the host's proxy. With only a port, an occupied port would not fail the
/// forward: sshd would listen on IPv6 alone.
const FORWARDED_ADDRESS: &str = "127.0.0.1:3128";
const TIMEOUT: Duration = Duration::from_secs(20);

#[test]
#[ignore = "needs namespaces: run `cargo xtask gate proxy-forward`"]
fn traffic_passes_through_an_accepted_reverse_forward() {
    let fixture = SshFixture::new();
    assert!(
        fixture.run_in_guest(|| TcpStream::connect(FORWARDED_ADDRESS)).is_err(),
        "the guest reached the proxy without a forward"
    );

    fixture.start_master().unwrap();
    assert!(fixture.run_ssh("-O check").is_ok() && fixture.count_masters() == 1);
    let mut client = fixture.run_in_guest(|| TcpStream::connect(FORWARDED_ADDRESS)).unwrap();
    let (mut server, _) = fixture.proxy.accept().unwrap();
    assert_eq!(transfer_bytes(&mut client, &mut server, *b"ping"), *b"ping");
    assert_eq!(transfer_bytes(&mut server, &mut client, *b"pong"), *b"pong");
    assert!(TcpStream::connect(FORWARDED_ADDRESS).is_err(), "the forward also listens on the host");

    fixture.run_ssh("-O exit").unwrap();
    let started_at = Instant::now();
    while fixture.count_masters() > 0 {
        assert!(started_at.elapsed() < TIMEOUT, "the master did not exit");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
#[ignore = "needs namespaces: run `cargo xtask gate proxy-forward`"]
fn an_occupied_guest_port_fails_the_start_and_leaves_no_master() {
    let fixture = SshFixture::new();
    let _conflicting_listener =
        fixture.run_in_guest(|| TcpListener::bind(FORWARDED_ADDRESS)).unwrap();

    let stderr = fixture.start_master().unwrap_err().to_string();
    assert!(stderr.contains("remote port forwarding failed"), "{stderr}");
    assert!(fixture.run_ssh("-O check").is_err(), "a master is running");
    assert_eq!(fixture.count_masters(), 0);
}

/// A host and a guest network namespace, with sshd in the guest. `new` moves the calling thread
/// into the host's namespace.
struct SshFixture {
    home: tempfile::TempDir,
    guest: fs::File,
    sshd: Child,
    proxy: TcpListener,
}

impl SshFixture {
    fn new() -> SshFixture {
        // `unshare` affects only the calling thread and its children.
        unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWNS)
            .expect("cannot create namespaces; run `cargo xtask gate proxy-forward`");
        let home = tempfile::tempdir().unwrap();
        let build_shell = |script: &str| {
            let mut bash = Command::new("bash");
            bash.args(["-euc", script]).current_dir(&home).env("HOME", home.path());
            bash
        };
        let run_shell =
            |script: &str| assert!(build_shell(script).status().unwrap().success(), "{script}");
        run_shell(&format!(
            r#"mount --make-rprivate /
               printf '%s:*:%s:%s::%s:/bin/sh\n' host 0 0 "$HOME" guest 1000 1000 "$HOME" > passwd
               mount --bind passwd /etc/passwd
               ssh-keygen -q -t ed25519 -N '' -f host-key
               ssh-keygen -q -t ed25519 -N '' -f key
               echo "[{GUEST_ADDRESS}]:2222 $(cat host-key.pub)" > known
               ip link set lo up"#
        ));
        let host = nix::unistd::gettid();
        let start_guest = || {
            unshare(CloneFlags::CLONE_NEWNET).unwrap();
            run_shell(&format!(
                "ip link add eth0 type veth peer tap0 netns {host}
                 ip address add {GUEST_ADDRESS}/24 dev eth0; ip link set eth0 up; ip link set lo up"
            ));
            // sshd cannot run as root of a user namespace, so it runs as an ordinary user of a
            // nested one.
            let sshd = format!(
                r#"exec unshare --map-user 1000 --map-group 1000 "$(command -v sshd)" -D -e -f /dev/null \
                   -h "$HOME/host-key" -o ListenAddress={GUEST_ADDRESS}:2222 -o PidFile=none \
                   -o AuthorizedKeysFile=key.pub -o StrictModes=no"#
            );
            let sshd = build_shell(&sshd).stderr(Stdio::piped()).spawn().unwrap();
            (fs::File::open("/proc/thread-self/ns/net").unwrap(), sshd)
        };
        let (guest, mut sshd) =
            std::thread::scope(|scope| scope.spawn(start_guest).join().unwrap());
        run_shell("ip address add 192.0.2.1/24 dev tap0; ip link set tap0 up");
        let mut log_lines = Vec::new();
        let lines = BufReader::new(sshd.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
        let is_listening = lines
            .inspect(|line| log_lines.push(line.clone()))
            .any(|line| line.contains("listening"));
        assert!(is_listening, "sshd did not start: {log_lines:?}");
        SshFixture { home, guest, sshd, proxy: TcpListener::bind("127.0.0.1:0").unwrap() }
    }

    fn run_in_guest<T: Send>(&self, action: impl FnOnce() -> T + Send) -> T {
        let enter_and_run = || {
            setns(&self.guest, CloneFlags::CLONE_NEWNET).unwrap();
            action()
        };
        std::thread::scope(|scope| scope.spawn(enter_and_run).join().unwrap())
    }

    /// Returns once the guest has accepted or refused the forward.
    fn start_master(&self) -> anyhow::Result<()> {
        let proxy = self.proxy.local_addr().unwrap();
        self.run_ssh(&format!(
            "-M -f -N -o ExitOnForwardFailure=yes -R {FORWARDED_ADDRESS}:{proxy}"
        ))
    }

    /// Runs `ssh` with `args`. The error holds its stderr.
    fn run_ssh(&self, args: &str) -> anyhow::Result<()> {
        let base_args = "-F none -p 2222 -i key -S control -o BatchMode=yes -o IdentityAgent=none \
                   -o UserKnownHostsFile=known -o StrictHostKeyChecking=yes -l guest";
        // A file, because a master in the background would keep a pipe open.
        let log = self.home.path().join("ssh.log");
        let mut ssh = Command::new("ssh");
        ssh.args(base_args.split(' '))
            .args(args.split(' '))
            .arg(GUEST_ADDRESS)
            .current_dir(&self.home);
        ssh.stdout(Stdio::null()).stderr(fs::File::create(&log).unwrap());
        anyhow::ensure!(ssh.status().unwrap().success(), fs::read_to_string(log).unwrap());
        Ok(())
    }

    /// Counts the ssh client processes in the host's network namespace.
    fn count_masters(&self) -> usize {
        let network = fs::read_link("/proc/thread-self/ns/net").unwrap();
        let processes = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().path());
        processes
            .filter(|process| fs::read(process.join("comm")).is_ok_and(|name| name == b"ssh\n"))
            .filter(|process| {
                fs::read_link(process.join("ns/net")).is_ok_and(|namespace| namespace == network)
            })
            .count()
    }
}

impl Drop for SshFixture {
    fn drop(&mut self) {
        let _ = self.run_ssh("-O exit");
        let _ = self.sshd.kill();
        let _ = self.sshd.wait();
    }
}

/// Writes `bytes` to `from`, and returns the four bytes that are then read from `to`.
fn transfer_bytes(from: &mut TcpStream, to: &mut TcpStream, mut bytes: [u8; 4]) -> [u8; 4] {
    from.write_all(&std::mem::take(&mut bytes)).unwrap();
    to.set_read_timeout(Some(TIMEOUT)).unwrap();
    to.read_exact(&mut bytes).unwrap();
    bytes
}
