//! Translates each intercepted system call into events.

use std::collections::HashMap;
use std::ops::Range;

use nix::errno::Errno;
use nix::libc::{self, c_int};

use super::accessor::{Accessor, TraceeView};
use super::recorder::Recorder;
use super::system_calls::{
    MAX_KNOWN_NUMBER, NATIVE_ARCHITECTURE, SystemCall, get_stat_argument, look_up_call,
};
use super::tracee::{CallInfo, Resumption, Tracee, read_process_link};
use super::{io_uring, programs, sockets};
use crate::files::paths::path;
use crate::trace::analysis::event::{Notice, Operation, SocketAddress};
use crate::trace::analysis::resolver::Resolver;

/// The file names of cargo's executable. Nix renames it, and installs a wrapper in its stead.
const CARGO_NAMES: [&[u8]; 2] = [b"cargo", b".cargo-wrapped"];
/// The flags of a `mount` call that only changes how mounts propagate.
const PROPAGATION_FLAGS: u64 =
    libc::MS_PRIVATE | libc::MS_SLAVE | libc::MS_SHARED | libc::MS_UNBINDABLE;

/// What must be done when a thread's current system call returns.
enum PendingExit {
    /// The call may have changed where paths lead.
    InvalidatePaths,
    Bind(SocketAddress),
    /// The addresses of the call's buffer and of its length.
    GetSocketName {
        buffer: u64,
        length: u64,
    },
}

struct ThreadState {
    is_cargo: bool,
    pending_exit: Option<PendingExit>,
    /// The result of `io_uring::find_entry_ranges`, with the ring count at that time.
    ring_ranges: Option<(u64, Vec<Range<u64>>)>,
}

pub struct Observer {
    pub recorder: Recorder,
    resolver: Resolver,
    threads: HashMap<Tracee, ThreadState>,
    /// The number of io_uring instances created so far.
    ring_count: u64,
}

impl Observer {
    pub fn new(recorder: Recorder) -> Self {
        Observer { recorder, resolver: Resolver::default(), threads: HashMap::new(), ring_count: 0 }
    }

    pub fn remove_thread(&mut self, tracee: Tracee) {
        self.threads.remove(&tracee);
    }

    pub fn observe_call_entry(&mut self, tracee: Tracee) -> Resumption {
        if !self.recorder.count_call() {
            return Resumption::Continue;
        }
        match tracee.read_call_info().and_then(|info| self.observe_call(tracee, &info)) {
            Ok(None) => Resumption::Continue,
            Ok(pending_exit) => {
                self.get_thread(tracee).pending_exit = pending_exit;
                Resumption::UntilCallExit
            }
            Err(error) => {
                self.record_error(error);
                Resumption::Continue
            }
        }
    }

    pub fn observe_call_exit(&mut self, tracee: Tracee) {
        let pending_exit = self.get_thread(tracee).pending_exit.take();
        let has_succeeded = || tracee.read_call_info().is_ok_and(|info| info.number_or_result == 0);
        let address = match pending_exit {
            Some(PendingExit::InvalidatePaths) => return self.resolver.invalidate(),
            Some(PendingExit::Bind(address)) if has_succeeded() => Some(address),
            // This is how a process learns the port that the kernel chose for it.
            Some(PendingExit::GetSocketName { buffer, length }) if has_succeeded() => tracee
                .read_u32(length)
                .and_then(|length| sockets::read_address(tracee, buffer, length))
                .unwrap_or_default()
                .filter(|address| !matches!(address, SocketAddress::Unix(_))),
            _ => None,
        };
        if let Some(address) = address {
            self.recorder.record_notice(Notice::Bound(address));
        }
    }

    /// Records the files that the kernel has mapped for a new program: itself, and its dynamic
    /// loader or `binfmt_misc` interpreter.
    pub fn observe_new_program(&mut self, tracee: Tracee) {
        self.remove_thread(tracee);
        if let Ok(former_thread) = tracee.read_former_thread() {
            self.remove_thread(former_thread);
        }
        if !self.recorder.count_call() {
            return;
        }
        let mut names: Vec<_> =
            programs::list_mappings(tracee).into_iter().map(|mapping| mapping.name).collect();
        names.retain(|name| name.starts_with(b"/") && !name.ends_with(b" (deleted)"));
        names.dedup();
        let mut accessor = self.create_accessor(tracee, false);
        for name in names {
            if let Some(file) = accessor.resolve_absolute_path(&name, true) {
                accessor.record_access(&file, Operation::Inspect);
            }
        }
    }

    /// A call with a bad pointer fails, and so does one whose thread was killed. Any other error
    /// means that the call may have accessed something unseen.
    fn record_error(&mut self, error: Errno) {
        let reason = match error {
            Errno::EFAULT | Errno::ESRCH => return,
            Errno::ENAMETOOLONG => "it uses a path that exceeds PATH_MAX".to_owned(),
            _ => format!("the tracer cannot inspect one of its processes ({error})"),
        };
        self.recorder.record_notice(Notice::Incomplete(reason));
    }

    fn get_thread(&mut self, tracee: Tracee) -> &mut ThreadState {
        self.threads.entry(tracee).or_insert_with(|| {
            let program = read_process_link(tracee.get_proc_path("exe").as_bytes());
            let is_cargo =
                program.is_some_and(|path| CARGO_NAMES.contains(&path::file_name(&path)));
            ThreadState { is_cargo, pending_exit: None, ring_ranges: None }
        })
    }

    fn create_accessor(&mut self, tracee: Tracee, is_cargo: bool) -> Accessor<'_> {
        let view = TraceeView { tracee, is_cargo, recorder: &mut self.recorder };
        Accessor { view, resolver: &mut self.resolver }
    }

    fn observe_call(
        &mut self,
        tracee: Tracee,
        info: &CallInfo,
    ) -> nix::Result<Option<PendingExit>> {
        let (number, arguments) = (info.number_or_result, &info.arguments);
        let mark_incomplete = |reason: &str| Some(Notice::Incomplete(reason.to_owned()));
        let mark_interference = |reason: &str| Some(Notice::Interference(reason.to_owned()));
        let notice = match look_up_call(number) {
            _ if info.architecture != NATIVE_ARCHITECTURE => {
                mark_incomplete("it runs a program for another ABI")
            }
            None if number > MAX_KNOWN_NUMBER.into() => {
                mark_incomplete(&format!("it makes the unknown system call {number}"))
            }
            // A filter of the tracee's own has asked for a tracer.
            None => None,
            Some(SystemCall::Unobservable(name)) => mark_incomplete(&format!("it calls {name}")),
            Some(SystemCall::Ptrace) => mark_interference("it calls ptrace"),
            Some(call @ (SystemCall::Clone | SystemCall::Clone3)) => {
                let flags = match call {
                    SystemCall::Clone => arguments[0],
                    _ => tracee.read_u64(arguments[0])?,
                };
                // LeakSanitizer does this, to call ptrace from the new thread.
                mark_interference("it starts a thread that cannot be traced, as sanitizers do")
                    .filter(|_| flags & libc::CLONE_UNTRACED as u64 != 0)
            }
            Some(SystemCall::Seccomp) => match (arguments[0] as u32, arguments[1]) {
                (libc::SECCOMP_SET_MODE_STRICT, 0) => {
                    mark_interference("it enters seccomp's strict mode")
                }
                // The listener's decision takes precedence over the tracer's stop.
                (libc::SECCOMP_SET_MODE_FILTER, flags) => mark_incomplete(
                    "it intercepts system calls with a seccomp listener",
                )
                .filter(|_| {
                    flags & libc::SECCOMP_FILTER_FLAG_NEW_LISTENER != 0 && arguments[2] != 0
                }),
                _ => None,
            },
            Some(SystemCall::SetNamespace) => {
                let kinds = arguments[1] as c_int;
                mark_incomplete("it enters another mount namespace")
                    .filter(|_| kinds == 0 || kinds & libc::CLONE_NEWNS != 0)
            }
            Some(SystemCall::SetUpRing) => {
                self.ring_count += 1;
                let is_observable = io_uring::is_observable_ring(tracee, arguments[1])?;
                mark_incomplete("it uses io_uring").filter(|_| !is_observable)
            }
            Some(SystemCall::EnterRing) => {
                let is_pathless = arguments[1] as u32 == 0 || self.is_observable_submission(tracee);
                mark_incomplete("it uses io_uring").filter(|_| !is_pathless)
            }
            Some(call) => return self.observe_access(tracee, call, arguments),
        };
        if let Some(notice) = notice {
            self.recorder.record_notice(notice);
        }
        Ok(None)
    }

    fn is_observable_submission(&mut self, tracee: Tracee) -> bool {
        let ring_count = self.ring_count;
        let cached = &mut self.get_thread(tracee).ring_ranges;
        let is_current = |(count, ranges): &(u64, Vec<Range<u64>>)| {
            *count == ring_count && io_uring::has_only_pathless_entries(tracee, ranges)
        };
        // A cached range may belong to a ring that was closed since.
        cached.as_ref().is_some_and(is_current)
            || is_current(cached.insert((ring_count, io_uring::find_entry_ranges(tracee))))
    }

    /// Records a `call` that names a file or a socket.
    fn observe_access(
        &mut self,
        tracee: Tracee,
        call: SystemCall,
        arguments: &[u64; 6],
    ) -> nix::Result<Option<PendingExit>> {
        // A program that cargo starts is not one of the files that it manages.
        let is_cargo = self.get_thread(tracee).is_cargo && !matches!(call, SystemCall::Execute(_));
        let mut accessor = self.create_accessor(tracee, is_cargo);
        let mut changes_paths = false;
        let read_address = |index: usize| {
            sockets::read_address(tracee, arguments[index], arguments[index + 1] as u32)
        };
        match call {
            SystemCall::Open(path, flags) => accessor.record_open(path, flags, arguments)?,
            SystemCall::Access(path, operation) => {
                changes_paths = accessor.record_operation(path, operation, arguments)?;
            }
            SystemCall::StatAt(flags) => {
                accessor.record_operation(
                    get_stat_argument(flags),
                    Operation::Inspect,
                    arguments,
                )?;
            }
            SystemCall::Symlink(path) => {
                accessor.record_operation(path, Operation::Create, arguments)?;
                changes_paths = true;
            }
            SystemCall::Link { source, target } => {
                changes_paths = accessor.record_link(source, target, arguments)?;
            }
            SystemCall::Rename { source, target, flags } => {
                let flags = flags.map_or(0, |index| arguments[index] as u32);
                changes_paths = accessor.record_rename(source, target, flags, arguments)?;
            }
            SystemCall::ReadDirectory => accessor.record_listing(arguments[0] as c_int),
            SystemCall::Execute(path) => accessor.record_execution(path, arguments)?,
            SystemCall::Connect => accessor.record_connections(read_address(1)?)?,
            SystemCall::SendTo => accessor.record_connections(read_address(4)?)?,
            SystemCall::SendMessage | SystemCall::SendMessages => {
                let count = if matches!(call, SystemCall::SendMessage) { 1 } else { arguments[2] };
                accessor.record_connections(sockets::read_destinations(
                    tracee,
                    arguments[1],
                    count,
                )?)?;
            }
            SystemCall::Bind => {
                let Some(address) = read_address(1)? else { return Ok(None) };
                return Ok(accessor.record_binding(address)?.map(PendingExit::Bind));
            }
            SystemCall::GetSocketName => {
                let (buffer, length) = (arguments[1], arguments[2]);
                return Ok(Some(PendingExit::GetSocketName { buffer, length }));
            }
            SystemCall::Mount if arguments[3] & PROPAGATION_FLAGS != 0 => {}
            SystemCall::Mount => accessor.record_mount(arguments[1])?,
            SystemCall::Unmount => accessor.record_mount(arguments[0])?,
            _ => {}
        }
        Ok(changes_paths.then_some(PendingExit::InvalidatePaths))
    }
}
