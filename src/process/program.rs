//! Resolves program names to paths as a shell does, and locates the running executable.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use nix::unistd::{AccessFlags, access};

use crate::env::Env;

/// Returns the executable that a shell would start for `name`, in the working directory `dir` and
/// with the `PATH` of `env`. Symlinks are not resolved, because some programs dispatch on
/// `argv[0]`.
pub fn find_program(name: impl AsRef<Path>, dir: &Utf8Path, env: &Env) -> Option<PathBuf> {
    let (name, dir) = (name.as_ref(), dir.as_std_path());
    let is_executable = |path: &PathBuf| access(path, AccessFlags::X_OK).is_ok() && path.is_file();
    if name.as_os_str().as_encoded_bytes().contains(&b'/') {
        return Some(dir.join(name)).filter(is_executable);
    }
    let search_path = get_search_path(env)?;
    std::env::split_paths(&search_path).map(|entry| dir.join(entry).join(name)).find(is_executable)
}

/// Appends `directory` to the `PATH` of `env`.
pub fn append_to_search_path(env: &mut Env, directory: &Utf8Path) {
    let mut search_path = get_search_path(env).unwrap_or_default();
    search_path.push(format!(":{directory}"));
    env.set("PATH", search_path);
}

/// Returns the `PATH` of `env`, or that of this process if `env` has none.
fn get_search_path(env: &Env) -> Option<OsString> {
    env.get("PATH").map(ToOwned::to_owned).or_else(|| std::env::var_os("PATH"))
}

/// Returns the path of the running executable. The result of the first call is cached, because a
/// gate may rebuild the executable later.
pub fn get_current_exe() -> Result<&'static Utf8Path> {
    static PATH: LazyLock<Option<Utf8PathBuf>> = LazyLock::new(|| {
        let path = std::env::current_exe().ok()?.into_os_string().into_string().ok()?;
        // Linux appends this suffix if the file was replaced, for example when two runs upload
        // their runner to the same host.
        Some(path.strip_suffix(" (deleted)").unwrap_or(&path).into())
    });
    PATH.as_deref().context("cannot determine the path of the running executable")
}
