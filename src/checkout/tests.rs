//! Tests of scratch checkouts, with real git repositories.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use camino::{Utf8Path, Utf8PathBuf};

use super::scratch::ScratchCheckout;
use super::storage::remove_checkouts;
use crate::env::Env;
use crate::files::paths::entry::{FileEntry, FileKind};
use crate::files::{FileStat, Files, Manifest, remove_path};
use crate::git;

/// A temporary repository with its own cache directory. `carried` is its only `carry` pattern.
struct Project {
    _temp_dir: tempfile::TempDir,
    root: Utf8PathBuf,
    env: Env,
}

impl Project {
    fn new() -> Project {
        let temp_dir = tempfile::tempdir().unwrap();
        let base = Utf8PathBuf::try_from(temp_dir.path().canonicalize().unwrap()).unwrap();
        let env = [("XDG_CACHE_HOME", base.join("cache"))].into_iter().collect();
        let project = Project { _temp_dir: temp_dir, root: base.join("work/the répo"), env };
        project.write_file(".gitignore", "/ignored\n/carried\n/target\n");
        project.run_git(&["init", "-q"]);
        project
    }

    fn write_file(&self, path: &str, content: &str) {
        write_file(&self.root, path, content);
    }

    fn run_git(&self, args: &[&str]) -> String {
        run_git(&self.root, args)
    }

    fn commit_all(&self) -> String {
        commit_all(&self.root)
    }

    fn open_checkout(&self) -> ScratchCheckout {
        ScratchCheckout::open(&self.root, "test", &self.env, &["carried".to_owned()]).unwrap()
    }

    fn build_manifest(&self) -> Manifest {
        build_manifest(&self.root)
    }
}

fn write_file(root: &Utf8Path, path: &str, content: &str) {
    fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
    fs::write(root.join(path), content).unwrap();
}

/// Returns git's trimmed stdout.
fn run_git(directory: &Utf8Path, args: &[&str]) -> String {
    let settings = [
        "user.name=Test",
        "user.email=test@example.invalid",
        "commit.gpgSign=false",
        "core.hooksPath=/dev/null",
    ];
    let args: Vec<_> =
        settings.iter().flat_map(|setting| ["-c", setting]).chain(args.iter().copied()).collect();
    let stdout = git::run_fixture_command(directory.as_std_path(), &args).unwrap();
    String::from_utf8(stdout).unwrap().trim().to_owned()
}

/// Returns the id of the new commit.
fn commit_all(directory: &Utf8Path) -> String {
    run_git(directory, &["add", "-A"]);
    run_git(directory, &["commit", "-q", "-m", "Change"]);
    run_git(directory, &["rev-parse", "HEAD"])
}

fn build_manifest(root: &Utf8Path) -> Manifest {
    Files::new(root.as_std_path(), None).build_manifest(&["carried".to_owned()]).unwrap()
}

fn stat_file(checkout: &ScratchCheckout, path: &str) -> FileStat {
    FileStat::from_path(checkout.root().join(path).as_std_path())
}

#[track_caller]
fn read_file(checkout: &ScratchCheckout, path: &str) -> String {
    fs::read_to_string(checkout.root().join(path)).unwrap()
}

/// Synchronizes `remote` with `project` as a remote host would, and returns the transferred paths.
fn transfer_files(project: &Project, remote: &mut ScratchCheckout) -> Vec<String> {
    let (manifest, files) =
        (project.build_manifest(), Files::new(project.root.as_std_path(), None));
    let received_manifest: Manifest =
        serde_json::from_str(&serde_json::to_string(&manifest).unwrap()).unwrap();
    let missing = remote.prune_and_find_missing(&received_manifest).unwrap();
    for entry in &missing {
        remote.receive_file(entry, &mut files.open_entry(&manifest, entry).unwrap().1).unwrap();
    }
    remote.finish_transfer(&received_manifest).unwrap();
    missing.iter().map(|entry| entry.path.to_string()).collect()
}

#[test]
fn switching_commits_rewrites_only_modified_files_and_removes_unexpected_ones() {
    let project = Project::new();
    for path in ["same", "edited", "removed/file", "swap", "gen/old", "carried/data"] {
        project.write_file(path, "1");
    }
    let first_commit = project.commit_all();
    project.write_file("edited", "2");
    project.run_git(&["rm", "-q", "removed/file", "swap", "gen/old"]);
    project.write_file("swap/inner", "2");
    let second_commit = project.commit_all();
    let expected = project.build_manifest();
    project.write_file("edited", "uncommitted");

    let mut checkout = project.open_checkout();
    checkout.set_keep_patterns(&["gen/**".to_owned()]);
    checkout.check_out_commit(&first_commit).unwrap();
    for path in
        ["ignored", "untracked/file", "target/CACHEDIR.TAG", "carried/data", ".git/index.lock"]
    {
        write_file(checkout.root(), path, "written by a gate");
    }
    write_file(checkout.root(), "gen/output", "generated");
    let initial_stat = stat_file(&checkout, "same");
    checkout.check_out_commit(&second_commit).unwrap();

    assert_eq!(read_file(&checkout, "gen/output"), "generated");
    fs::remove_file(checkout.root().join("gen/output")).unwrap();
    assert_eq!(build_manifest(checkout.root()), expected);
    assert_eq!(stat_file(&checkout, "same"), initial_stat);
    assert!(!checkout.root().join("ignored").exists());
    assert_eq!(read_file(&checkout, "target/CACHEDIR.TAG"), "written by a gate");
    assert!(!checkout.root().join("removed").exists());
    assert_eq!(fs::read_to_string(project.root.join("carried/data")).unwrap(), "1");
}

#[test]
fn git_sees_the_commit_and_its_tags_and_does_not_write_to_the_source_repository() {
    let project = Project::new();
    let commit = project.commit_all();
    project.run_git(&["tag", "-a", "v1", "-m", "One"]);
    let mut checkout = project.open_checkout();
    checkout.check_out_commit("HEAD").unwrap();
    assert_eq!(run_git(checkout.root(), &["rev-parse", "HEAD"]), commit);
    assert_eq!(run_git(checkout.root(), &["describe"]), "v1");
    assert_eq!(run_git(checkout.root(), &["status", "--porcelain"]), "");
    run_git(checkout.root(), &["tag", "local"]);
    assert_eq!(project.run_git(&["tag"]), "v1");
}

#[test]
fn a_mirrored_manifest_is_restored_after_later_edits_to_the_source_tree() {
    let project = Project::new();
    project.write_file("tracked", "committed");
    project.commit_all();
    project.write_file("tracked", "mirrored");
    project.write_file("untracked", "new");
    symlink("tracked", project.root.join("link")).unwrap();
    let manifest = project.build_manifest();
    let mut checkout = project.open_checkout();
    checkout.mirror_manifest(&manifest).unwrap();
    assert_eq!(run_git(checkout.root(), &["diff", "--name-only", "HEAD"]), "tracked");

    project.write_file("tracked", "later");
    write_file(checkout.root(), "tracked", "mutated");
    write_file(checkout.root(), "unexpected", "");
    checkout.reset_files().unwrap();
    assert_eq!(build_manifest(checkout.root()), manifest);
}

#[test]
fn a_submodule_is_at_its_pinned_commit() {
    let project = Project::new();
    let submodule = project.root.join("vendor/inner");
    write_file(&submodule, "file", "pinned");
    run_git(&submodule, &["init", "-q"]);
    commit_all(&submodule);
    project.commit_all();
    write_file(&submodule, "file", "later");
    commit_all(&submodule);
    let mut checkout = project.open_checkout();
    checkout.check_out_commit("HEAD").unwrap();
    assert_eq!(read_file(&checkout, "vendor/inner/file"), "pinned");
    checkout.mirror_manifest(&project.build_manifest()).unwrap();
    assert_eq!(read_file(&checkout, "vendor/inner/file"), "later");
}

#[test]
fn a_root_below_the_top_level_resolves_siblings_inside_and_outside_the_repository() {
    let project = Project::new();
    project.write_file("app/gates.ron", "");
    project.write_file("shared/file", "inside");
    project.write_file("../sibling/file", "outside");
    project.commit_all();
    let mut checkout =
        ScratchCheckout::open(&project.root.join("app"), "test", &project.env, &[]).unwrap();
    checkout.check_out_commit("HEAD").unwrap();
    assert_eq!(read_file(&checkout, "../shared/file"), "inside");
    assert_eq!(read_file(&checkout, "../../sibling/file"), "outside");
    assert_eq!(build_manifest(checkout.root()), build_manifest(&project.root.join("app")));
}

#[test]
fn a_locked_checkout_is_neither_reused_nor_removed() {
    let project = Project::new();
    let (first, second) = (project.open_checkout(), project.open_checkout());
    assert_ne!(first.root(), second.root());
    assert_eq!(remove_checkouts(&project.root, &project.env).unwrap(), 2);
    assert!(first.root().exists());
}

#[test]
fn a_build_directory_outside_the_checkout_is_replaced() {
    let project = Project::new();
    project.commit_all();
    let mut checkout = project.open_checkout();
    checkout.check_out_commit("HEAD").unwrap();
    let get_target_directory = |variables: &[(&str, &str)]| {
        let mut env: Env = variables.iter().copied().collect();
        checkout.isolate_env(&mut env);
        env.get_str("CARGO_TARGET_DIR").map(Utf8PathBuf::from)
    };
    let expected = Some(checkout.root().join("target"));
    assert_eq!(get_target_directory(&[("CARGO_TARGET_DIR", "/shared")]), expected);
    assert_eq!(get_target_directory(&[("CARGO_TARGET_DIR", "build")]), Some("build".into()));
    write_file(checkout.root(), ".cargo/config.toml", "[build]\ntarget-dir = '../shared'");
    assert_eq!(get_target_directory(&[]), expected);
}

#[test]
fn a_carried_symlink_to_an_external_directory_is_dereferenced() {
    let project = Project::new();
    project.commit_all();
    project.write_file("../store/data", "original");
    symlink(project.root.join("../store"), project.root.join("carried")).unwrap();
    let mut checkout = project.open_checkout();
    checkout.check_out_commit("HEAD").unwrap();
    assert_eq!(read_file(&checkout, "carried/data"), "original");
    write_file(checkout.root(), "carried/data", "modified");
    assert_eq!(fs::read_to_string(project.root.join("carried/data")).unwrap(), "original");
}

#[test]
fn only_modified_files_are_transferred() {
    let project = Project::new();
    project.write_file("a", "1");
    project.write_file("ignored", "secret");
    project.write_file("carried/data", "1");
    if cfg!(target_os = "linux") {
        fs::write(project.root.as_std_path().join(OsStr::from_bytes(b"caf\xe9")), "1").unwrap();
    }
    let mut remote = ScratchCheckout::open_remote("project", "test", &project.env).unwrap();
    assert!(!transfer_files(&project, &mut remote).contains(&"ignored".to_owned()));
    assert_eq!(build_manifest(remote.root()), project.build_manifest());
    assert_eq!(run_git(remote.root(), &["ls-files", "a", "carried"]), "a");
    project.write_file("a", "2");
    assert_eq!(transfer_files(&project, &mut remote), ["a"]);
    assert_eq!(run_git(remote.root(), &["show", ":a"]), "2");

    // The lock file of a killed run must not block the transfer.
    fs::write(remote.private_directory().with_file_name("files.git/index.lock"), "").unwrap();
    for (removed_path, new_path) in [("a", "a/inner"), ("a", "b")] {
        remove_path(project.root.join(removed_path).as_std_path()).unwrap();
        project.write_file(new_path, "3");
        transfer_files(&project, &mut remote);
        assert_eq!(run_git(remote.root(), &["ls-files", "a", "b"]), new_path);
    }
}

#[test]
fn a_remote_checkout_rejects_a_digest_mismatch_and_paths_outside_the_tree() {
    let project = Project::new();
    let remote = ScratchCheckout::open_remote("project", "test", &project.env).unwrap();
    let make_entry = |path: &str| FileEntry {
        path: path.into(),
        kind: FileKind::File,
        digest: blake3::hash(b"x"),
    };
    symlink(&project.root, remote.root().join("link")).unwrap();
    for (path, content) in [("a", "y"), ("../a", "x"), ("link/a", "x")] {
        assert!(remote.receive_file(&make_entry(path), &mut content.as_bytes()).is_err(), "{path}");
    }
    assert!(!project.root.join("a").exists());
    let manifest = Manifest { entries: vec![make_entry("a")], ..Manifest::default() };
    assert!(remote.finish_transfer(&manifest).is_err());
}
