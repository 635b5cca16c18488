//! Reads from a build directory which units cargo has built for the local packages, and from which
//! source files.

use camino::{Utf8Path, Utf8PathBuf};

use super::layout::{BUILD_SCRIPT_OUTPUT, LEGACY_BUILD_SCRIPT_OUTPUT, iter_entries};
use super::packages::Packages;
use super::syntax::dep_info;
use crate::files::FileStat;
use crate::files::paths::entry::FileKind;

/// Cargo touches this file when it starts to build a unit.
const TIMESTAMP_FILE: &str = "invoked.timestamp";

/// One compilation, or one run of a build script.
pub struct Unit {
    pub package_dir: Utf8PathBuf,
    /// Holds the files with which cargo decides whether the unit is fresh.
    pub fingerprint_dir: Utf8PathBuf,
    /// When the build started, in Unix nanoseconds. Cargo rebuilds the unit only for a source with
    /// a later mtime.
    pub started_at: i64,
    /// `None` means every file of the package.
    pub sources: Option<Vec<Utf8PathBuf>>,
}

/// The locations of one unit's files in a profile directory.
struct UnitPaths {
    /// The suffix that cargo appends to the unit's file names.
    hash: String,
    fingerprint_dir: Utf8PathBuf,
    build_script_output: Utf8PathBuf,
    /// The directories that may contain the dep-info file.
    output_dirs: Vec<Utf8PathBuf>,
}

/// Returns the units of `packages` that have been built in `profile_dir`.
pub fn read_units(profile_dir: &Utf8Path, packages: &Packages) -> Vec<Unit> {
    let legacy_names = list_file_names(&profile_dir.join(".fingerprint"));
    let mut units = Vec::new();
    for (package_dir, package_name) in &packages.names_by_dir {
        let legacy_paths = legacy_names.iter().filter_map(|unit_name| {
            UnitPaths::from_legacy_name(profile_dir, package_name, unit_name)
        });
        let parent_dir = profile_dir.join("build").join(package_name);
        let current_paths =
            list_file_names(&parent_dir).into_iter().map(|hash| UnitPaths::new(&parent_dir, hash));
        for paths in legacy_paths.chain(current_paths) {
            units.extend(paths.read_unit(package_dir, &packages.workspace_root));
        }
    }
    units
}

impl UnitPaths {
    /// Uses the layout of cargo 1.100 and later, where `parent_dir` is `PROFILE/build/PACKAGE`.
    fn new(parent_dir: &Utf8Path, hash: String) -> Self {
        let unit_dir = parent_dir.join(&hash);
        UnitPaths {
            hash,
            fingerprint_dir: unit_dir.join("fingerprint"),
            build_script_output: unit_dir.join(BUILD_SCRIPT_OUTPUT),
            output_dirs: vec![unit_dir.join("out")],
        }
    }

    /// Uses the layout before cargo 1.100, for gates that select an older toolchain. Returns `None`
    /// unless `unit_name` is `PACKAGE-HASH` for `package_name`.
    fn from_legacy_name(
        profile_dir: &Utf8Path,
        package_name: &str,
        unit_name: &str,
    ) -> Option<Self> {
        let hash = unit_name.strip_prefix(package_name)?.strip_prefix('-')?;
        if hash.len() != 16 || !hash.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return None;
        }
        let unit_dir = profile_dir.join("build").join(unit_name);
        Some(UnitPaths {
            hash: hash.to_owned(),
            fingerprint_dir: profile_dir.join(".fingerprint").join(unit_name),
            build_script_output: unit_dir.join(LEGACY_BUILD_SCRIPT_OUTPUT),
            output_dirs: vec![profile_dir.join("deps"), profile_dir.join("examples"), unit_dir],
        })
    }

    /// Returns `None` if cargo has not started to build the unit.
    fn read_unit(self, package_dir: &Utf8Path, workspace_root: &Utf8Path) -> Option<Unit> {
        let join_all = |base: &Utf8Path, paths: Vec<String>| {
            paths.iter().map(|path| base.join(path)).collect()
        };
        let fingerprint_names = list_file_names(&self.fingerprint_dir);
        let is_build_script_run = fingerprint_names.iter().any(|name| name.starts_with("run-"));
        let (timestamp_path, sources) = if is_build_script_run {
            let watched_paths = read_text_lossy(&self.build_script_output)
                .and_then(|output| dep_info::parse_watched_paths(&output));
            let sources = watched_paths.map(|paths| join_all(package_dir, paths));
            (self.build_script_output.with_file_name(TIMESTAMP_FILE), sources)
        } else {
            let sources = self
                .read_dep_info(&fingerprint_names)
                .map(|text| join_all(workspace_root, dep_info::parse_source_paths(&text)));
            (self.fingerprint_dir.join(TIMESTAMP_FILE), sources)
        };
        let stat = FileStat::from_path(timestamp_path.as_std_path());
        (stat.kind != FileKind::Missing).then(|| Unit {
            package_dir: package_dir.to_owned(),
            fingerprint_dir: self.fingerprint_dir,
            started_at: stat.mtime,
            sources,
        })
    }

    /// Reads the dep-info file, whose crate name is derived from `fingerprint_names`.
    fn read_dep_info(&self, fingerprint_names: &[String]) -> Option<String> {
        // The name is `dep-KIND-TARGET`. Both parts may contain hyphens, so every split is tried.
        let name = fingerprint_names.iter().find(|name| name.starts_with("dep-"))?;
        name.match_indices('-')
            .map(|(index, _)| name[index + 1..].replace('-', "_"))
            // A dynamic library has no hash in its file name.
            .flat_map(|target| [format!("{target}-{}.d", self.hash), format!("{target}.d")])
            .flat_map(|file_name| self.output_dirs.iter().map(move |dir| dir.join(&file_name)))
            .find_map(|path| read_text_lossy(&path))
    }
}

fn list_file_names(dir: &Utf8Path) -> Vec<String> {
    iter_entries(dir).map(|entry| entry.file_name().to_owned()).collect()
}

fn read_text_lossy(path: &Utf8Path) -> Option<String> {
    std::fs::read(path).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}
