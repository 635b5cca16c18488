//! The resolution of paths.

use std::collections::HashMap;

use crate::files::paths::entry::FileKind;
use crate::files::paths::file_stat::FileStat;
use crate::trace::analysis::resolver::{FileSystem, Resolver};

/// Every path that is not one of `targets` is a directory.
struct MemoryFileSystem {
    targets: HashMap<&'static str, &'static str>,
    steps: Vec<String>,
}

impl MemoryFileSystem {
    fn new() -> Self {
        let targets = [
            ("/a/relative", "../b/c"),
            ("/a/absolute", "/b/c"),
            ("/chain", "a/absolute"),
            ("/loop", "loop"),
            ("/proc/self", "1"),
        ];
        MemoryFileSystem { targets: targets.into(), steps: Vec::new() }
    }

    fn resolve_path(
        &mut self,
        resolver: &mut Resolver,
        path: &str,
        follow: bool,
    ) -> Option<String> {
        let resolved = resolver.resolve_path(self, path.as_bytes(), follow)?;
        Some(String::from_utf8(resolved.path).unwrap())
    }
}

impl FileSystem for MemoryFileSystem {
    fn stat_path(&mut self, path: &[u8]) -> FileStat {
        let kind = self.read_link(path).map_or(FileKind::Directory, |_| FileKind::Symlink);
        FileStat { kind, ..FileStat::MISSING }
    }

    fn read_link(&mut self, path: &[u8]) -> Option<Vec<u8>> {
        self.targets.get(str::from_utf8(path).unwrap()).map(|target| (*target).into())
    }

    fn report_step(&mut self, path: &[u8], _: FileStat) {
        self.steps.push(String::from_utf8(path.into()).unwrap());
    }
}

#[test]
fn each_symlink_and_each_operand_of_dot_dot_is_reported() {
    for (path, follow, expected, expected_steps) in [
        ("//a/./x//", true, "/a/x", ""),
        ("/a/absolute", false, "/a/absolute", ""),
        ("/a/absolute/", false, "/b/c", "/a/absolute"),
        ("/a/relative", true, "/b/c", "/a/relative /a"),
        ("/chain/x", false, "/b/c/x", "/chain /a/absolute"),
        ("/a/absolute/../x", true, "/b/x", "/a/absolute /b/c"),
        ("/../a", true, "/a", "/"),
    ] {
        let mut file_system = MemoryFileSystem::new();
        let resolved = file_system.resolve_path(&mut Resolver::default(), path, follow);
        assert_eq!(resolved.as_deref(), Some(expected), "{path}");
        assert_eq!(file_system.steps.join(" "), expected_steps, "{path}");
    }
}

#[test]
fn a_symlink_loop_fails_only_its_own_path() {
    let (mut file_system, mut resolver) = (MemoryFileSystem::new(), Resolver::default());
    assert_eq!(file_system.resolve_path(&mut resolver, "/loop/x", true), None);
    assert_eq!(file_system.resolve_path(&mut resolver, "/chain", true).unwrap(), "/b/c");
}

#[test]
fn a_directory_is_memoized_until_invalidation_unless_it_depends_on_the_process() {
    let (mut file_system, mut resolver) = (MemoryFileSystem::new(), Resolver::default());
    let resolve_paths = |file_system: &mut MemoryFileSystem, resolver: &mut Resolver| {
        ["/chain/x", "/proc/self/x"]
            .map(|path| file_system.resolve_path(resolver, path, true).unwrap())
    };
    assert_eq!(resolve_paths(&mut file_system, &mut resolver), ["/b/c/x", "/proc/1/x"]);
    file_system.targets.extend([("/chain", "d"), ("/proc/self", "2")]);
    assert_eq!(resolve_paths(&mut file_system, &mut resolver), ["/b/c/x", "/proc/2/x"]);
    resolver.invalidate();
    assert_eq!(resolve_paths(&mut file_system, &mut resolver), ["/d/x", "/proc/2/x"]);
}
