//! Manages the files of a shared build. They contain instrumented source while cargo builds, and
//! plain source while the tests run, because a test may read them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::time::SystemTime;

use anyhow::Result;
use camino::Utf8PathBuf;

use super::checkout::MutationCheckout;
use crate::mutation::catalogue::anchor::MutatedFile;
use crate::mutation::schemata::{self, InstrumentedFile, MutatedBody, Switch};

/// The switch file, and the source files that the current shared build has rewritten.
pub struct InstrumentedFiles {
    switch_path: Utf8PathBuf,
    /// By path, the mtime that each instrumented file had when cargo built it.
    build_mtimes: BTreeMap<String, SystemTime>,
}

impl InstrumentedFiles {
    pub fn new(checkout: &MutationCheckout) -> Self {
        let switch_path = checkout.scratch.private_directory().join("switch");
        InstrumentedFiles { switch_path, build_mtimes: BTreeMap::new() }
    }

    /// Prepares a build of all `mutants`: removes old marker files, sets the switch to `BUILDING`
    /// and writes the instrumented source. Returns the written files by path.
    pub fn write_instrumented_sources(
        &mut self,
        checkout: &MutationCheckout,
        mutants: &[(Switch, &[MutatedBody])],
    ) -> Result<BTreeMap<String, InstrumentedFile>> {
        let switch_path = self.switch_path.as_str();
        for package in &checkout.layout.packages {
            let _ = fs::remove_file(schemata::get_marker_path(switch_path, &package.name));
        }
        self.set_switch(Switch::BUILDING)?;
        let get_source = |path: &str| checkout.sources.get_text(path).unwrap_or_default();
        let files =
            schemata::instrument_sources(mutants, &checkout.layout, switch_path, get_source);
        for (path, file) in &files {
            checkout.write_file(path, &file.text)?;
            let mtime = checkout.scratch.root().join(path).metadata()?.modified()?;
            self.build_mtimes.insert(path.clone(), mtime);
        }
        Ok(files)
    }

    /// Returns true if instrumented code in the package of `body` ran during the build, or if that
    /// cannot be determined.
    pub fn has_run_during_build(&self, checkout: &MutationCheckout, body: &MutatedBody) -> bool {
        checkout.layout.find_owner(&body.file).is_none_or(|package| {
            fs::exists(schemata::get_marker_path(self.switch_path.as_str(), &package.name))
                .unwrap_or(true)
        })
    }

    pub fn set_switch(&self, switch: Switch) -> Result<()> {
        Ok(fs::write(&self.switch_path, switch.to_bytes())?)
    }

    /// Replaces every instrumented file with its unmutated text, without triggering a rebuild.
    pub fn write_unmutated_sources(&self, checkout: &MutationCheckout) -> Result<()> {
        self.build_mtimes.keys().try_for_each(|path| {
            self.write_preserving_mtime(checkout, path, checkout.sources.get_text(path)?)
        })
    }

    /// Calls `run_tests` while `files` contain their mutated text, so that a test that reads the
    /// source sees the same mutant as in a separate build. Resets the checkout first if it is
    /// dirty.
    pub fn with_mutated_sources<T>(
        &self,
        checkout: &mut MutationCheckout,
        files: &[MutatedFile],
        run_tests: impl FnOnce(&mut MutationCheckout) -> Result<T>,
    ) -> Result<T> {
        if checkout.reset_if_dirty()? {
            self.write_unmutated_sources(checkout)?;
        }
        files
            .iter()
            .try_for_each(|file| self.write_preserving_mtime(checkout, &file.path, &file.text))?;
        let result = run_tests(checkout)?;
        for file in files {
            self.write_preserving_mtime(
                checkout,
                &file.path,
                checkout.sources.get_text(&file.path)?,
            )?;
        }
        Ok(result)
    }

    /// Restores the unmutated files with new mtimes, so that cargo rebuilds them. Turns the switch
    /// off for the instrumented binaries that are not rebuilt.
    pub fn restore_sources(&mut self, checkout: &MutationCheckout) -> Result<()> {
        self.set_switch(Switch::OFF)?;
        std::mem::take(&mut self.build_mtimes)
            .keys()
            .try_for_each(|path| checkout.restore_file(path))
    }

    /// Writes `text` and `REBUILD_GUARD` to `path`, and resets its mtime to the one from the build.
    ///
    /// The guard also makes the file differ from the source tree, so that after a kill the next
    /// checkout rewrites it with a new mtime.
    fn write_preserving_mtime(
        &self,
        checkout: &MutationCheckout,
        path: &str,
        text: &str,
    ) -> Result<()> {
        let mut file = File::create(checkout.scratch.root().join(path))?;
        file.write_all([text, schemata::REBUILD_GUARD].concat().as_bytes())?;
        Ok(self.build_mtimes.get(path).map_or(Ok(()), |mtime| file.set_modified(*mtime))?)
    }
}
