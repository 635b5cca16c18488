//! Decides whether a mutant is eligible for the shared build, and extracts its mutated function
//! bodies.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::bodies::{self, FunctionBody};
use super::hazards;
use super::reason::OwnBuildReason;
use crate::mutation::catalogue::anchor::{Mutant, MutatedFile};
use crate::mutation::catalogue::layout::WorkspaceLayout;
use crate::mutation::catalogue::spec::{ExpectedOutcome, MutantSpec};

/// The body of one function, with the edits of one spec applied.
#[derive(Debug, Clone, PartialEq)]
pub struct MutatedBody {
    pub file: String,
    /// The byte range of the original body in the unmutated file.
    pub original_range: Range<usize>,
    /// The mutated body, including its braces.
    pub text: String,
}

/// The properties of the unmutated source that determine eligibility.
pub struct SourceAnalysis<'w> {
    layout: &'w WorkspaceLayout,
    /// The packages in which some file denies a lint about unused code.
    packages_denying_unused: BTreeSet<&'w str>,
    /// The names of the source files whose text is read during the build.
    embedded_file_names: BTreeSet<String>,
    files_running_cargo: BTreeSet<String>,
    /// The function bodies of each edited file, by path.
    function_bodies: BTreeMap<String, Vec<FunctionBody>>,
}

impl<'w> SourceAnalysis<'w> {
    pub fn new(layout: &'w WorkspaceLayout) -> Self {
        SourceAnalysis {
            layout,
            packages_denying_unused: BTreeSet::new(),
            embedded_file_names: BTreeSet::new(),
            files_running_cargo: BTreeSet::new(),
            function_bodies: BTreeMap::new(),
        }
    }

    /// Must be called for every Rust file of the tree. `is_edited` is true if any spec edits
    /// `path`.
    pub fn add_file(&mut self, path: &str, text: &str, is_edited: bool) {
        let package = self.layout.find_owner(path);
        let is_build_script =
            package.is_some_and(|package| package.build_script.as_deref() == Some(path));
        let hazards = hazards::find_hazards(path, text, is_build_script);
        if hazards.denies_unused {
            self.packages_denying_unused.extend(package.map(|package| package.name.as_str()));
        }
        self.embedded_file_names.extend(hazards.embedded_file_names);
        self.files_running_cargo.extend(hazards.runs_cargo.then(|| path.to_owned()));
        if is_edited {
            self.function_bodies.insert(path.to_owned(), bodies::find_function_bodies(text));
        }
    }

    /// Returns the function bodies that `mutant` changes, or why it must be built separately.
    pub fn extract_bodies(
        &self,
        spec: &MutantSpec,
        mutant: &Mutant,
    ) -> Result<Vec<MutatedBody>, OwnBuildReason> {
        if matches!(spec.expected_outcome, ExpectedOutcome::Equivalent { .. }) {
            return Err(OwnBuildReason::EquivalentMutant);
        }
        if spec.signal_is_catch.is_some() {
            return Err(OwnBuildReason::SignalIsCatch);
        }
        if self.files_running_cargo.contains(&spec.test_file) {
            return Err(OwnBuildReason::TestRunsCargo);
        }
        let mut mutated_bodies = Vec::new();
        for file in &mutant.files {
            let bodies =
                self.function_bodies.get(&file.path).ok_or(OwnBuildReason::NotRustSource)?;
            let package = self.layout.find_owner(&file.path).ok_or(OwnBuildReason::NoPackage)?;
            if package.is_proc_macro || package.build_script.as_ref() == Some(&file.path) {
                return Err(OwnBuildReason::RunsDuringBuild);
            }
            if self.packages_denying_unused.contains(package.name.as_str()) {
                return Err(OwnBuildReason::UnusedCodeDenied);
            }
            if [hazards::get_file_name(&file.path), hazards::ANY_SOURCE_FILE]
                .iter()
                .any(|name| self.embedded_file_names.contains(*name))
            {
                return Err(OwnBuildReason::SourceEmbedded);
            }
            mutated_bodies.extend(extract_file_bodies(bodies, file)?);
        }
        Ok(mutated_bodies)
    }
}

/// Tracks the ranges of the original `bodies` through the splices of `file`, and returns the
/// bodies that contain a splice. Every splice must lie strictly inside one body.
fn extract_file_bodies(
    bodies: &[FunctionBody],
    file: &MutatedFile,
) -> Result<Vec<MutatedBody>, OwnBuildReason> {
    let mut ranges: Vec<Range<usize>> = bodies.iter().map(|body| body.range.clone()).collect();
    let mut edited_indices = BTreeSet::new();
    for splice in &file.splices {
        let contains_splice = |range: &Range<usize>| {
            range.start < splice.removed.start && splice.removed.end < range.end
        };
        let index =
            ranges.iter().position(contains_splice).ok_or(OwnBuildReason::OutsideFunctionBody)?;
        let shift_offset = |offset: usize| offset + splice.inserted_len - splice.removed.len();
        ranges[index].end = shift_offset(ranges[index].end);
        for range in &mut ranges[index + 1..] {
            *range = shift_offset(range.start)..shift_offset(range.end);
        }
        edited_indices.insert(index);
    }
    let extract_body = |index: usize| {
        let text = &file.text[ranges[index].clone()];
        match bodies[index].own_build_reason {
            Some(reason) => Err(reason),
            // An edit may close the function and open another, or comment out the closing brace.
            None if !bodies::is_single_block(text) => Err(OwnBuildReason::OutsideFunctionBody),
            None => Ok(MutatedBody {
                file: file.path.clone(),
                original_range: bodies[index].range.clone(),
                text: text.to_owned(),
            }),
        }
    };
    edited_indices.into_iter().map(extract_body).collect()
}
