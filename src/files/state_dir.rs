//! The directory in which gatework keeps logs, locks and indexes for one root, and the one that
//! all roots of a user share.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};

use super::atomic_write::write_atomically;
use crate::env::Env;

/// The default state directory, relative to the root.
pub(super) const RELATIVE_STATE_DIR: &str = "target/gatework";

/// Returns gatework's directory in the user's cache directory, or `None` if the user has no home.
pub fn find_user_cache_dir(env: &Env) -> Option<Utf8PathBuf> {
    let get_absolute_path =
        |name| env.get_str(name).map(Utf8PathBuf::from).filter(|path| path.is_absolute());
    let get_home = || get_absolute_path("HOME").or_else(|| std::env::home_dir()?.try_into().ok());
    let parent =
        get_absolute_path("XDG_CACHE_HOME").or_else(|| Some(get_home()?.join(".cache")))?;
    Some(parent.join("gatework"))
}

/// The path of a state directory. Nothing exists on disk before `create_subdir` is called.
#[derive(Clone)]
pub struct StateDir(Utf8PathBuf);

impl StateDir {
    pub fn new(path: Utf8PathBuf) -> Self {
        StateDir(path)
    }

    /// The state directory inside `root`: `target/gatework`.
    pub fn in_root(root: &Utf8Path) -> Self {
        StateDir(root.join(RELATIVE_STATE_DIR))
    }

    pub fn path(&self) -> &Utf8Path {
        &self.0
    }

    /// Creates the subdirectory `name`, and a `.gitignore` that hides the state directory from git.
    pub fn create_subdir(&self, name: &str) -> Result<Utf8PathBuf> {
        let (directory, ignore_file) = (self.0.join(name), self.0.join(".gitignore"));
        fs::create_dir_all(&directory).with_context(|| format!("cannot create {directory}"))?;
        if !fs::read(&ignore_file).is_ok_and(|content| content == b"*\n") {
            write_atomically(&ignore_file, "*\n")?;
        }
        Ok(directory)
    }

    /// Returns the path in `subdir` of the record for `key`. The file name is a hash, so `key` may
    /// be any string.
    pub fn get_record_path(&self, subdir: &str, key: &str) -> PathBuf {
        self.0.join(subdir).join(blake3::hash(key.as_bytes()).to_hex().as_str()).into()
    }
}
