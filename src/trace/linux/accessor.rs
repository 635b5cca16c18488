//! Resolves the paths in the arguments of one system call, and records what the call does to them.

use nix::errno::Errno;
use nix::libc::{self, c_int};

use super::programs;
use super::recorder::Recorder;
use super::system_calls::{Follow, OpenFlags, PathArgument};
use super::tracee::{MAX_PATH_BYTES, Tracee, read_process_link};
use crate::files::FileStat;
use crate::files::paths::entry::FileKind;
use crate::files::paths::path::{self, TreePath};
use crate::trace::analysis::event::{Notice, Operation, SocketAddress};
use crate::trace::analysis::resolver::{FileSystem, ResolvedPath, Resolver};
use crate::trace::disk::{read_link, to_path};

/// The kernel follows this many `#!` lines, and then runs a binary.
const MAX_INTERPRETER_DEPTH: usize = 5;
/// The offset of `resolve` in `struct open_how`, whose first field is the flags.
const RESOLVE_FLAGS_OFFSET: u64 = 16;

type Arguments = [u64; 6];

/// The file system as one thread sees it.
pub struct TraceeView<'a> {
    pub tracee: Tracee,
    pub is_cargo: bool,
    pub recorder: &'a mut Recorder,
}

impl FileSystem for TraceeView<'_> {
    fn stat_path(&mut self, path: &[u8]) -> FileStat {
        FileStat::from_path(to_path(path))
    }

    fn read_link(&mut self, path: &[u8]) -> Option<Vec<u8>> {
        match path {
            b"/proc/self" | b"/proc/thread-self" => Some(self.tracee.get_proc_path("").into()),
            _ if path.starts_with(b"/proc/") => read_process_link(path),
            _ => read_link(path),
        }
    }

    fn report_step(&mut self, path: &[u8], stat: FileStat) {
        self.recorder.record_access(path, Operation::Probe, stat, self.is_cargo);
    }
}

/// A `record_` method that returns a `bool` returns true if the call may change where paths lead.
pub struct Accessor<'a> {
    pub view: TraceeView<'a>,
    pub resolver: &'a mut Resolver,
}

impl Accessor<'_> {
    pub fn resolve_absolute_path(&mut self, path: &[u8], follow: bool) -> Option<ResolvedPath> {
        self.resolver.resolve_path(&mut self.view, path, follow)
    }

    /// Resolves `path` from the descriptor `directory`. An empty `path` is that descriptor's file.
    fn resolve_path(
        &mut self,
        directory: c_int,
        path: &[u8],
        follow: bool,
    ) -> nix::Result<Option<ResolvedPath>> {
        if path.starts_with(b"/") {
            return Ok(self.resolve_absolute_path(path, follow));
        }
        let Some(base) = self.view.tracee.read_descriptor_path(directory) else { return Ok(None) };
        let absolute = if path.is_empty() { base } else { path::join(&base, path) };
        if absolute.len() >= MAX_PATH_BYTES {
            return Err(Errno::ENAMETOOLONG);
        }
        Ok(self.resolve_absolute_path(&absolute, follow))
    }

    fn resolve_argument(
        &mut self,
        argument: PathArgument,
        arguments: &Arguments,
    ) -> nix::Result<Option<ResolvedPath>> {
        let has_flag = |index: usize, flag: c_int| arguments[index] as c_int & flag != 0;
        let follow = match argument.follow {
            Follow::Always => true,
            Follow::Never => false,
            Follow::UnlessFlag(index) => !has_flag(index, libc::AT_SYMLINK_NOFOLLOW),
            Follow::IfFlag(index) => has_flag(index, libc::AT_SYMLINK_FOLLOW),
        };
        let directory =
            argument.directory.map_or(libc::AT_FDCWD, |index| arguments[index] as c_int);
        let path = self.view.tracee.read_path(arguments[argument.path])?;
        self.resolve_path(directory, &path, follow)
    }

    pub fn record_access(&mut self, file: &ResolvedPath, operation: Operation) {
        self.view.recorder.record_access(&file.path, operation, file.stat, self.view.is_cargo);
    }

    /// Records an `operation` that may create `file`, and so depends on its directory.
    fn record_creation(&mut self, file: &ResolvedPath, operation: Operation) {
        let parent = path::get_parent(&file.path);
        let parent_stat = self.view.stat_path(parent);
        self.view.report_step(parent, parent_stat);
        let can_succeed = parent_stat.kind == FileKind::Directory;
        self.record_access(file, if can_succeed { operation } else { Operation::Probe });
    }

    pub fn record_operation(
        &mut self,
        path: PathArgument,
        operation: Operation,
        arguments: &Arguments,
    ) -> nix::Result<bool> {
        let Some(file) = self.resolve_argument(path, arguments)? else { return Ok(false) };
        match operation {
            Operation::Create => self.record_creation(&file, operation),
            // `futimens` has no path: the file is open, so it is known to exist.
            Operation::Modify if arguments[path.path] == 0 && file.stat.kind.is_regular() => {
                self.record_access(&file, operation);
            }
            Operation::Modify => self.record_modification(&file),
            // A directory can be removed only while it is empty.
            Operation::Remove if file.stat.kind == FileKind::Directory => {
                self.view.recorder.record_listing(&file.path, self.view.is_cargo);
                self.record_access(&file, operation);
            }
            _ => self.record_access(&file, operation),
        }
        Ok(operation == Operation::Remove && file.stat.kind == FileKind::Symlink)
    }

    /// Records a change that needs `file` to exist.
    fn record_modification(&mut self, file: &ResolvedPath) {
        self.record_access(file, Operation::Probe);
        if file.stat.kind.has_content() {
            self.record_access(file, Operation::Modify);
        }
    }

    pub fn record_open(
        &mut self,
        mut path: PathArgument,
        flags: OpenFlags,
        arguments: &Arguments,
    ) -> nix::Result<()> {
        let tracee = self.view.tracee;
        let flags = match flags {
            OpenFlags::Argument(index) => arguments[index] as c_int,
            #[cfg(target_arch = "x86_64")]
            OpenFlags::Fixed(flags) => flags,
            OpenFlags::Structure => {
                let resolve_flags =
                    tracee.read_u64(arguments[2].wrapping_add(RESOLVE_FLAGS_OFFSET))?;
                if resolve_flags & libc::RESOLVE_IN_ROOT != 0 {
                    let reason = "it opens files with RESOLVE_IN_ROOT".to_owned();
                    self.view.recorder.record_notice(Notice::Incomplete(reason));
                }
                tracee.read_u64(arguments[2])? as c_int
            }
        };
        let has_flags = |mask: c_int| flags & mask == mask;
        let is_exclusive = has_flags(libc::O_CREAT | libc::O_EXCL);
        if is_exclusive || has_flags(libc::O_NOFOLLOW) {
            path.follow = Follow::Never;
        }
        let Some(file) = self.resolve_argument(path, arguments)? else { return Ok(()) };
        // The tracer would deadlock if it examined a path on the mount while the server is stopped.
        if file.path == b"/dev/fuse" {
            let reason = "it serves a FUSE file system".to_owned();
            self.view.recorder.record_notice(Notice::Interference(reason));
        }
        let is_readable = flags & libc::O_RDWR != 0 || flags & libc::O_WRONLY == 0;
        let may_write =
            flags & (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC) != 0;
        let is_missing = file.stat.kind == FileKind::Missing;
        let can_write = file.stat.kind.is_regular() || (is_missing && has_flags(libc::O_CREAT));
        if !may_write || has_flags(libc::O_PATH) {
            self.record_access(&file, Operation::Read);
        } else if is_exclusive {
            self.record_creation(&file, Operation::Create);
        } else if !can_write {
            self.record_access(&file, Operation::Probe);
        } else {
            let is_truncated = has_flags(libc::O_TRUNC);
            if is_readable && !is_truncated {
                self.record_access(&file, Operation::Read);
            } else if !has_flags(libc::O_CREAT) {
                self.record_access(&file, Operation::Probe);
            }
            self.record_creation(
                &file,
                if is_truncated { Operation::Replace } else { Operation::Modify },
            );
        }
        Ok(())
    }

    /// What is later read from `target` comes from `source`, and the link changes its ctime.
    pub fn record_link(
        &mut self,
        source: PathArgument,
        target: PathArgument,
        arguments: &Arguments,
    ) -> nix::Result<bool> {
        let source = self.resolve_argument(source, arguments)?;
        if let Some(source) = &source {
            self.record_access(source, Operation::Read);
            self.record_modification(source);
        }
        self.record_operation(target, Operation::Create, arguments)?;
        Ok(source.is_some_and(|source| source.stat.kind == FileKind::Symlink))
    }

    pub fn record_rename(
        &mut self,
        source: PathArgument,
        target: PathArgument,
        flags: u32,
        arguments: &Arguments,
    ) -> nix::Result<bool> {
        let (Some(source), Some(target)) =
            (self.resolve_argument(source, arguments)?, self.resolve_argument(target, arguments)?)
        else {
            return Ok(false);
        };
        let exists = |file: &ResolvedPath| file.stat.kind != FileKind::Missing;
        if !exists(&source) || (exists(&target) && flags & libc::RENAME_NOREPLACE != 0) {
            self.record_access(&source, Operation::Probe);
            self.record_access(&target, Operation::Probe);
            return Ok(false);
        }
        self.record_access(&source, Operation::Move);
        if flags & libc::RENAME_EXCHANGE != 0 {
            self.record_access(&target, Operation::Move);
            self.record_access(&source, Operation::Replace);
        } else if flags & libc::RENAME_NOREPLACE != 0 || target.stat.kind == FileKind::Directory {
            self.record_access(&target, Operation::Probe);
        }
        self.record_creation(&target, Operation::Replace);
        Ok([source, target]
            .iter()
            .any(|file| matches!(file.stat.kind, FileKind::Directory | FileKind::Symlink)))
    }

    pub fn record_listing(&mut self, fd: c_int) {
        if let Some(directory) = self.view.tracee.read_descriptor_path(fd) {
            self.view.recorder.record_listing(&directory, self.view.is_cargo);
        }
    }

    /// Records the program, and the interpreters of its `#!` line.
    pub fn record_execution(
        &mut self,
        path: PathArgument,
        arguments: &Arguments,
    ) -> nix::Result<()> {
        let mut next_program = self.resolve_argument(path, arguments)?;
        for _ in 0..=MAX_INTERPRETER_DEPTH {
            let Some(program) = next_program.take() else { break };
            self.record_access(&program, Operation::Inspect);
            if !program.stat.kind.is_regular() {
                break;
            }
            if let Some(interpreter) = programs::read_interpreter(&program.path) {
                next_program = self.resolve_path(libc::AT_FDCWD, &interpreter, true)?;
            } else if programs::grants_privileges(self.view.tracee, &program.path) {
                let name = TreePath::from(path::file_name(&program.path));
                let reason = format!("it runs the privileged program {name}");
                self.view.recorder.record_notice(Notice::Interference(reason));
            }
        }
        Ok(())
    }

    /// A Unix socket that does not exist is only an absent path.
    pub fn record_connections(
        &mut self,
        addresses: impl IntoIterator<Item = SocketAddress>,
    ) -> nix::Result<()> {
        for mut address in addresses {
            if let SocketAddress::Unix(path) = &mut address {
                let Some(file) = self.resolve_path(libc::AT_FDCWD, &path.0, true)? else {
                    continue;
                };
                self.record_access(&file, Operation::Probe);
                if file.stat.kind != FileKind::Special {
                    continue;
                }
                path.0 = file.path;
            }
            self.view.recorder.record_notice(Notice::Connected(address));
        }
        Ok(())
    }

    /// Returns the address that the thread will own if its `bind` succeeds.
    pub fn record_binding(&mut self, address: SocketAddress) -> nix::Result<Option<SocketAddress>> {
        let SocketAddress::Unix(path) = address else { return Ok(Some(address)) };
        let Some(file) = self.resolve_path(libc::AT_FDCWD, &path.0, false)? else {
            return Ok(None);
        };
        self.record_creation(&file, Operation::Create);
        Ok(Some(SocketAddress::Unix(TreePath(file.path))))
    }

    /// `target` is the address of the mount point's path.
    pub fn record_mount(&mut self, target: u64) -> nix::Result<()> {
        let path = self.view.tracee.read_path(target)?;
        if let Some(file) = self.resolve_path(libc::AT_FDCWD, &path, true)? {
            self.view.recorder.record_notice(Notice::Mounted(TreePath(file.path)));
        }
        Ok(())
    }
}
