//! A program that makes the system calls which a shell cannot. It is not a module: the tests
//! compile it with rustc. The first argument selects a function, which panics on failure.

use std::ffi::{c_int, c_long};
use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

unsafe extern "C" {
    fn _exit(code: c_int) -> !;
    fn epoll_create1(flags: c_int) -> c_int;
    fn epoll_wait(fd: c_int, events: *mut u64, count: c_int, timeout_ms: c_int) -> c_int;
    fn getpid() -> c_int;
    fn gettid() -> c_int;
    fn mmap(address: usize, size: usize, mode: c_int, flags: c_int, fd: c_int, at: i64) -> *mut u8;
    fn poll(requests: *mut [c_int; 2], count: usize, timeout_ms: c_int) -> c_int;
    fn prctl(option: c_int, ...) -> c_int;
    fn ptrace(request: c_int, ...) -> c_long;
    fn signal(number: c_int, handler: extern "C" fn(c_int)) -> usize;
    fn syscall(number: c_long, ...) -> c_long;
    fn tgkill(process: c_int, thread: c_int, signal: c_int) -> c_int;
    fn waitpid(pid: c_int, status: *mut c_int, options: c_int) -> c_int;
}

const SIGUSR1: c_int = 10;
const SIGCHLD: c_int = 17;
const SIGCONT: c_int = 18;

fn main() {
    let args: Vec<String> = std::env::args().collect();
    // SAFETY: each call gets the arguments that its manual page requires.
    unsafe {
        match args[1].as_str() {
            "check-input" => assert_eq!(fs::read_to_string("input").unwrap(), "good\n"),
            "has-no-child" => assert_eq!(waitpid(-1, &mut 0, 0), -1),
            "ptrace" => assert_eq!(ptrace(0, 0, 0, 0), 0, "PTRACE_TRACEME failed"),
            "trace-command" => trace_command(&args[2..]),
            "strict-seccomp" => enter_strict_mode(),
            "pidfd" => reap_through_pidfds(),
            "signals" => check_interruptions(),
            "signal-stream" => wait_during_signal_stream(),
            "threads" => execute_from_thread(),
            "io-uring" => stat_through_ring(),
            #[cfg(target_arch = "x86_64")]
            "foreign-call" => std::arch::asm!("int 0x80", inout("eax") 20 => _),
            "own-sockets" => connect_to_own_sockets(),
            "serve" => serve_file(&args[2], &args[3]),
            "fetch" => print!("{}", std::io::read_to_string(connect(&args[2])).unwrap()),
            "connect-unix" => drop(UnixStream::connect(&args[2]).unwrap()),
            name => panic!("unknown function {name}"),
        }
    }
}

/// Runs `argv` and its descendants under ptrace, as `strace -f` does, and exits with its code.
unsafe fn trace_command(argv: &[String]) {
    const FOLLOW_CHILDREN: usize = 0b1110;
    const SIGTRAP: c_int = 5;
    const SIGSTOP: c_int = 19;
    unsafe {
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).pre_exec(|| Ok(assert_eq!(ptrace(0, 0, 0, 0), 0)));
        let (leader, mut status) = (command.spawn().unwrap().id() as c_int, 0);
        loop {
            let pid = waitpid(-1, &mut status, 0x4000_0000);
            let (is_stopped, detail) = (status & 0xff == 0x7f, status >> 8 & 0xff);
            if is_stopped {
                let signal = if matches!(detail, SIGTRAP | SIGSTOP) { 0 } else { detail };
                // `PTRACE_SETOPTIONS` and `PTRACE_CONT`.
                ptrace(0x4200, pid, 0_usize, FOLLOW_CHILDREN);
                ptrace(7, pid, 0_usize, signal as usize);
            } else if pid == leader {
                _exit(if status & 0x7f == 0 { detail } else { 1 });
            }
        }
    }
}

/// Strict mode allows the `exit` system call, but not `exit_group`, which libc uses.
unsafe fn enter_strict_mode() {
    unsafe {
        assert_eq!(prctl(22, 1_usize), 0, "PR_SET_SECCOMP failed");
        syscall(if cfg!(target_arch = "x86_64") { 60 } else { 93 }, 0);
        _exit(1);
    }
}

/// A child must be waitable as soon as its pidfd is readable, whether it exits or is killed.
unsafe fn reap_through_pidfds() {
    // This keeps a tracer busy.
    thread::spawn(|| while fs::metadata("input").is_ok() {});
    for seconds in ["0", "600"].repeat(50) {
        let mut child = Command::new("sleep").arg(seconds).spawn().unwrap();
        unsafe {
            let pidfd = syscall(434, child.id(), 0) as c_int;
            let _owner = OwnedFd::from_raw_fd(pidfd);
            if seconds != "0" {
                child.kill().unwrap();
            }
            while poll(&mut [pidfd, 1], 1, 0) != 1 {}
        }
        assert!(child.try_wait().unwrap().is_some());
    }
}

/// Waits until the thread `id` sleeps, and then sends it `signal`.
fn signal_sleeping_thread(id: c_int, signal: c_int) {
    while !fs::read_to_string(format!("/proc/self/task/{id}/stat")).unwrap().contains(") S ") {
        thread::yield_now();
    }
    assert_eq!(unsafe { tgkill(getpid(), id, signal) }, 0);
}

/// An ignored signal must not interrupt a call, and a handled one must.
unsafe fn check_interruptions() {
    extern "C" fn handle_signal(_: c_int) {}
    unsafe {
        signal(SIGUSR1, handle_signal);
        let (id, epoll) = (gettid(), epoll_create1(0));
        for number in [SIGCHLD, SIGCONT] {
            let sender = thread::spawn(move || signal_sleeping_thread(id, number));
            assert_eq!(epoll_wait(epoll, [0; 2].as_mut_ptr(), 1, 300), 0);
            sender.join().unwrap();

            let (mut reader, mut writer) = UnixStream::pair().unwrap();
            reader.set_read_timeout(Some(Duration::from_secs(600))).unwrap();
            thread::spawn(move || {
                signal_sleeping_thread(id, number);
                signal_sleeping_thread(id, 0);
                writer.write_all(b"x").unwrap();
            });
            assert_eq!(reader.read(&mut [0]).unwrap(), 1);
        }
        thread::spawn(move || signal_sleeping_thread(id, SIGUSR1));
        assert_eq!(epoll_wait(epoll, [0; 2].as_mut_ptr(), 1, -1), -1);
        assert_eq!(std::io::Error::last_os_error().kind(), ErrorKind::Interrupted);
    }
}

/// The call must time out although ignored signals keep arriving.
unsafe fn wait_during_signal_stream() {
    unsafe {
        let id = gettid();
        thread::spawn(move || {
            loop {
                signal_sleeping_thread(id, SIGCHLD);
                thread::sleep(Duration::from_millis(1));
            }
        });
        assert_eq!(epoll_wait(epoll_create1(0), [0; 2].as_mut_ptr(), 1, 1000), 0);
    }
}

/// Replaces the process from one of many threads, while the others make intercepted calls.
fn execute_from_thread() {
    for _ in 0..32 {
        thread::spawn(|| while fs::metadata("gates.ron").is_ok() {});
    }
    let error = thread::spawn(|| Command::new("grep").args(["-q", "good", "input"]).exec()).join();
    panic!("cannot execute grep: {error:?}");
}

/// Submits `IORING_OP_STATX` for the file `input`.
unsafe fn stat_through_ring() {
    const ENTRIES_OFFSET: i64 = 0x1000_0000;
    let (mut parameters, mut result) = ([0_u32; 30], [0_u64; 32]);
    unsafe {
        let ring = syscall(425, 1, parameters.as_mut_ptr()) as c_int;
        assert!(ring >= 0, "io_uring_setup failed");
        let map_ring = |offset| mmap(0, 4096, 3, 1, ring, offset);
        let entry = map_ring(ENTRIES_OFFSET).cast::<u64>();
        entry.write(21 | (-100_i64 as u64) << 32);
        entry.add(1).write(result.as_mut_ptr() as u64);
        entry.add(2).write(c"input".as_ptr() as u64);
        let tail_offset = parameters[11] as usize;
        map_ring(0).add(tail_offset).cast::<u32>().write(1);
        assert_eq!(syscall(426, ring, 1, 1, 1, 0_usize, 0_usize), 1);
    }
}

fn connect_to_own_sockets() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    TcpStream::connect(listener.local_addr().unwrap()).unwrap();

    let [sender, receiver] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    sender.send_to(b"x", receiver.local_addr().unwrap()).unwrap();

    let name = std::env::current_dir().unwrap().into_os_string().into_encoded_bytes();
    let path = std::env::temp_dir().join("socket");
    for address in [SocketAddr::from_pathname(&path), SocketAddr::from_abstract_name(name)] {
        let _listener = UnixListener::bind_addr(address.as_ref().unwrap()).unwrap();
        UnixStream::connect_addr(&address.unwrap()).unwrap();
    }
    fs::remove_file(path).unwrap();
}

/// Sends the content of the file at `path` to each client of the loopback `port`.
fn serve_file(port: &str, path: &str) {
    for client in TcpListener::bind(format!("127.0.0.1:{port}")).unwrap().incoming() {
        // A readiness check closes its connection at once.
        let _ = client.unwrap().write_all(&fs::read(path).unwrap());
    }
}

fn connect(port: &str) -> TcpStream {
    TcpStream::connect(format!("127.0.0.1:{port}")).unwrap()
}
