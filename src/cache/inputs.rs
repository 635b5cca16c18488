//! Selects the files that are in a gate's key before it runs: those of its `inputs` and, without a
//! trace, those that it is likely to read besides.

use anyhow::{Context, Result, ensure};

use super::context::KeyContext;
use super::patterns::{PatternError, parse_patterns};
use crate::cargo::{CargoInvocation, Metadata, Packages};
use crate::files::paths::globs::{Glob, GlobRule, Globs};
use crate::files::{Files, Selection, SelectionSource};
use crate::model::job::Job;
use crate::text::diagnostic::format_suggestion;

const PACKAGE_PREFIX: &str = "package:";

pub(super) struct DeclaredInputs {
    pub selection: Selection,
    /// The packages that `selection` covers, if it covers any as such.
    pub packages: Option<Packages>,
    /// Covers the files above the root, if the gate may read any file of the repository.
    pub repository_digest: Option<String>,
}

/// Selects the input files of `job`, whose cargo commands are `invocations`.
pub(super) fn select_inputs(
    context: &KeyContext,
    job: &Job,
    invocations: &[CargoInvocation],
    is_traced: bool,
) -> Result<DeclaredInputs> {
    if job.inputs.is_none() && !is_traced {
        return select_whole_tree(context, job, invocations);
    }
    let (root, patterns) = (&context.workspace.root, job.inputs.as_deref().unwrap_or_default());
    let is_file_pattern = |pattern: &&String| !pattern.starts_with(PACKAGE_PREFIX);
    let package_patterns: Vec<_> =
        patterns.iter().filter_map(|pattern| pattern.strip_prefix(PACKAGE_PREFIX)).collect();
    let file_patterns: Vec<_> = patterns.iter().filter(is_file_pattern).cloned().collect();
    let mut globs = parse_patterns(&file_patterns, root);
    let mut packages = None;
    if !package_patterns.is_empty() {
        let invocation = find_workspace_invocation(context, job, invocations, &package_patterns)?;
        let metadata = invocation.load_metadata()?;
        // A test may start the program of any member, and read any data file.
        let is_widened = !is_traced && may_run_tests(invocations);
        let has_program = |name: &str| {
            let mut members = metadata.packages.iter();
            members
                .any(|member| member.name == name && member.iter_program_names().next().is_some())
        };
        let is_selected = |name: &str| {
            package_patterns.iter().any(|glob| fast_glob::glob_match(glob, name))
                || (is_widened && has_program(name))
        };
        // An exclusion applies only to earlier patterns, so only those after the last package count.
        let trailing_patterns = patterns.iter().rev().take_while(is_file_pattern);
        let exclusions: Vec<_> = trailing_patterns
            .filter_map(|pattern| pattern.strip_prefix('!'))
            .map(Glob::new)
            .collect();
        let packages = packages.insert(Packages::collect(&invocation, &is_selected)?);
        globs.0.extend(packages.build_glob_rules(root, &exclusions));
        if is_widened {
            globs.0.push(packages.build_data_file_rule(root, &exclusions));
        }
    }
    let selection = context.files.select(&globs, SelectionSource::Tree)?;
    let unmatched = selection.find_unmatched_patterns();
    if let Some((pattern, _)) = unmatched.iter().find(|(_, is_literal)| !is_literal) {
        return Err(PatternError::UnmatchedInput(pattern.to_string()).into());
    }
    ensure!(unmatched.is_empty() || unmatched.len() < globs.0.len(), "none of its inputs exists");
    Ok(DeclaredInputs { selection, packages, repository_digest: None })
}

/// Returns false only if all that is known of the gate is cargo commands that run no test.
fn may_run_tests(invocations: &[CargoInvocation]) -> bool {
    invocations.is_empty()
        || invocations.iter().any(|invocation| {
            let command = &invocation.command;
            command.get_counted_tool().is_some()
                || (command.links_code() && !command.is_build_only())
        })
}

/// Selects every file that git does not ignore, except the outputs of `job`, and every local package
/// of its workspace, ignored or not.
fn select_whole_tree(
    context: &KeyContext,
    job: &Job,
    invocations: &[CargoInvocation],
) -> Result<DeclaredInputs> {
    let root = &context.workspace.root;
    let outputs = parse_patterns(&job.outputs, root).0.into_iter();
    let exclusions: Vec<_> =
        outputs.filter(|rule| rule.exclusions.is_empty()).map(|rule| rule.glob).collect();
    let default_build = CargoInvocation::new_default_build(&context.cargo, &job.dir, &job.env);
    let invocation = invocations.first().unwrap_or(&default_build);
    let packages = match invocation.find_manifest_dir().join("Cargo.toml").is_file() {
        true => Some(Packages::collect(invocation, &|_| true)?),
        false => None,
    };
    let mut tree_rule = GlobRule { glob: Glob::from_subtree(b""), exclusions: exclusions.clone() };
    tree_rule.exclusions.extend(packages.iter().map(|packages| packages.build_target_glob(root)));
    let mut globs = Globs(vec![tree_rule]);
    globs
        .0
        .extend(packages.iter().flat_map(|packages| packages.build_glob_rules(root, &exclusions)));
    Ok(DeclaredInputs {
        selection: context.files.select(&globs, SelectionSource::Tree)?,
        packages,
        repository_digest: compute_repository_digest(&context.files)?,
    })
}

/// Hashes the files of the whole repository, if the root is a subdirectory of it.
pub(super) fn compute_repository_digest(files: &Files) -> Result<Option<String>> {
    (files.find_top_level()? != files.root()).then(|| files.compute_tree_digest()).transpose()
}

/// Returns the first invocation whose workspace has a member for each of `package_patterns`. The
/// candidates are `invocations`, followed by a plain `cargo build` in the directory of `job`.
fn find_workspace_invocation(
    context: &KeyContext,
    job: &Job,
    invocations: &[CargoInvocation],
    package_patterns: &[&str],
) -> Result<CargoInvocation> {
    let default_build = CargoInvocation::new_default_build(&context.cargo, &job.dir, &job.env);
    // A `PatternError` takes precedence over a failure of `cargo metadata`.
    let mut reported_error = None;
    for invocation in invocations.iter().chain([&default_build]) {
        match invocation.load_metadata() {
            Ok(metadata) => match check_package_patterns(&metadata, package_patterns) {
                Ok(()) => return Ok(invocation.clone()),
                Err(error) => reported_error = Some(error.into()),
            },
            Err(error) => reported_error = reported_error.or(Some(error)),
        }
    }
    Err(reported_error.context("no cargo workspace was found")?)
}

/// Fails for the first of `patterns` that matches no member in `metadata`.
fn check_package_patterns(metadata: &Metadata, patterns: &[&str]) -> Result<(), PatternError> {
    let members = metadata.packages.iter().map(|package| package.name.as_str());
    let has_match =
        |pattern: &str| members.clone().any(|name| fast_glob::glob_match(pattern, name));
    match patterns.iter().find(|pattern| !has_match(pattern)) {
        Some(&name) => Err(PatternError::UnknownPackage {
            name: name.to_owned(),
            suggestion: format_suggestion(name, members.clone()),
        }),
        None => Ok(()),
    }
}
