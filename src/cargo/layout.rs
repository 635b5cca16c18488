//! The layout of cargo's build directory. Cargo does not guarantee that it is stable.

use camino::{Utf8DirEntry, Utf8Path, Utf8PathBuf};

/// The file with a build script's standard output, relative to the directory of its unit.
pub(super) const BUILD_SCRIPT_OUTPUT: &str = "run/stdout";
/// The same file before cargo 1.100. A gate may select such a toolchain.
pub(super) const LEGACY_BUILD_SCRIPT_OUTPUT: &str = "output";

/// Enough for `TOOL/TRIPLE/PROFILE`: tools such as cargo-llvm-cov nest their own target directory.
const MAX_PROFILE_DEPTH: usize = 3;

/// Returns the profile directories in `build_dir`, such as `target/debug` and
/// `target/TRIPLE/release`.
pub fn find_profile_dirs(build_dir: &Utf8Path) -> Vec<Utf8PathBuf> {
    let is_profile_dir = |dir: &Utf8PathBuf| {
        [".fingerprint", ".cargo-lock", ".cargo-build-lock"]
            .iter()
            .any(|name| dir.join(name).exists())
    };
    let (mut parents, mut profile_dirs) = (vec![build_dir.to_owned()], Vec::new());
    for _ in 0..MAX_PROFILE_DEPTH {
        let (profiles, others): (Vec<_>, Vec<_>) = parents
            .iter()
            .flat_map(|parent| iter_entries(parent))
            .filter(|entry| entry.file_type().is_ok_and(|file_type| !file_type.is_file()))
            .filter(|entry| !matches!(entry.file_name(), "gatework" | "doc" | "tmp" | "package"))
            .map(Utf8DirEntry::into_path)
            .partition(is_profile_dir);
        profile_dirs.extend(profiles);
        parents = others;
    }
    profile_dirs
}

/// Returns the paths of the dep-info files and build script outputs in `profile_dir`. Some of the
/// latter do not exist.
pub(super) fn list_dependency_records(profile_dir: &Utf8Path) -> Vec<Utf8PathBuf> {
    let iter_paths = |dir: &Utf8Path| iter_entries(dir).map(Utf8DirEntry::into_path);
    let mut records = Vec::new();
    let mut output_dirs = vec![profile_dir.join("deps"), profile_dir.join("examples")];
    for package_dir in iter_paths(&profile_dir.join("build")) {
        records.push(package_dir.join(LEGACY_BUILD_SCRIPT_OUTPUT));
        for unit_dir in iter_paths(&package_dir) {
            records.push(unit_dir.join(BUILD_SCRIPT_OUTPUT));
            output_dirs.push(unit_dir.join("out"));
        }
        output_dirs.push(package_dir);
    }
    let artifacts = output_dirs.iter().flat_map(|dir| iter_paths(dir));
    records.extend(artifacts.filter(|path| path.extension() == Some("d")));
    records
}

/// Iterates over the entries of `dir`. An unreadable directory counts as empty.
pub(super) fn iter_entries(dir: &Utf8Path) -> impl Iterator<Item = Utf8DirEntry> + use<> {
    dir.read_dir_utf8().into_iter().flatten().flatten()
}
