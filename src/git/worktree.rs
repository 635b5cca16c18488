//! Queries on the working tree that contains a given directory: its files, ignore rules and
//! changes.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use camino::Utf8Path;
use xshell::cmd;

use super::command::{
    RunOptions, join_nul_terminated, run_git, run_git_with, split_nul_terminated,
};

/// Returns the top level of the working tree that contains `directory`, without running git.
pub fn find_top_level(directory: &Path) -> Option<&Path> {
    directory
        .ancestors()
        .find(|ancestor| ancestor.join(".git/HEAD").exists() || ancestor.join(".git").is_file())
}

/// Returns `(commit, is_dirty)`: the id of `HEAD` at `root`, and whether there are edits or
/// untracked files. Outside a repository, or if git fails, returns `(None, false)`.
pub fn get_revision(root: &Utf8Path) -> (Option<String>, bool) {
    let stdout = find_top_level(root.as_std_path()).and_then(|top_level| {
        let options = ["--branch", "--no-ahead-behind", "-unormal", "--ignore-submodules=none"];
        run_git(top_level, |shell| cmd!(shell, "git status --porcelain=v2 {options...}")).ok()
    });
    let status = String::from_utf8_lossy(stdout.as_deref().unwrap_or_default());
    let commit = status
        .lines()
        .find_map(|line| line.strip_prefix("# branch.oid "))
        .filter(|id| *id != "(initial)");
    (commit.map(str::to_owned), status.lines().any(|line| !line.starts_with('#')))
}

/// Lists the tracked files under `directory` and the untracked ones that are not ignored, as
/// NUL-terminated relative paths. Returns `None` outside a repository, or if git is missing or
/// fails.
pub fn list_files(directory: &Path) -> Option<Vec<u8>> {
    let target_path = directory.strip_prefix(find_top_level(directory)?).ok()?.join("target/");
    let exclude = has_cargo_target(directory)
        .then(|| format!("--exclude=/{}", escape_pattern(&target_path.to_string_lossy())));
    run_git(directory, |shell| {
        cmd!(shell, "git ls-files -z --cached --others --exclude-standard {exclude...}")
    })
    .ok()
}

/// Escapes the characters of `path` that are special in a gitignore pattern.
fn escape_pattern(path: &str) -> String {
    let mut pattern = String::with_capacity(path.len());
    for character in path.chars() {
        if "*?[\\".contains(character) {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    pattern
}

/// Whether `directory/target` belongs to cargo. If so, [`list_files`] omits its untracked files
/// even without an ignore rule.
pub fn has_cargo_target(directory: &Path) -> bool {
    directory.join("Cargo.toml").exists()
}

/// Returns those of `paths` that match git's ignore rules. They are relative to `directory` and
/// need not exist.
pub fn find_ignored_paths(directory: &Path, paths: &[Vec<u8>]) -> Result<HashSet<Vec<u8>>> {
    if paths.is_empty() {
        return Ok(HashSet::new());
    }
    // Without `./`, git parses a leading colon as pathspec magic.
    let input = join_nul_terminated(paths.iter().map(|path| [b"./", &path[..]].concat()));
    let stdout = run_git_with(directory, RunOptions::ALLOW_EXIT_CODE_1, |shell| {
        cmd!(shell, "git check-ignore --no-index --stdin -z").stdin(input)
    })?;
    Ok(split_nul_terminated(&stdout)
        .map(|path| path.strip_prefix(b"./").unwrap_or(path).to_vec())
        .collect())
}

/// Returns the git directory that the working tree at `top_level` shares with its linked worktrees,
/// without running git.
pub fn find_common_directory(top_level: &Path) -> PathBuf {
    // In a linked worktree or a submodule, `.git` is a file that names the git directory.
    let git_file = fs::read_to_string(top_level.join(".git")).unwrap_or_default();
    let git_directory =
        top_level.join(git_file.trim_end().strip_prefix("gitdir: ").unwrap_or(".git"));
    let common_path = fs::read_to_string(git_directory.join("commondir")).unwrap_or_default();
    git_directory.join(common_path.trim_end())
}

/// Returns the files that can define or configure ignore rules for `directory`, without running
/// git. They need not exist.
pub fn list_ignore_files(directory: &Path) -> Vec<PathBuf> {
    let Some(top_level) = find_top_level(directory) else { return Vec::new() };
    let ancestors = directory.ancestors().take_while(|ancestor| ancestor.starts_with(top_level));
    let mut files: Vec<_> = ancestors.map(|ancestor| ancestor.join(".gitignore")).collect();
    let common_directory = find_common_directory(top_level);
    files.extend([common_directory.join("info/exclude"), common_directory.join("config")]);
    if let Some(home) = std::env::home_dir() {
        files.extend(
            [".gitconfig", ".config/git/ignore", ".gitignore", ".gitignore_global"]
                .map(|name| home.join(name)),
        );
    }
    files
}

/// Returns the paths under `directory`, relative to it, that differ between the commit `base` and
/// `HEAD`. With `include_uncommitted`, compares with the working tree instead and adds the
/// untracked files.
pub fn list_changed_paths(
    directory: &Path,
    base: &str,
    include_uncommitted: bool,
) -> Result<Vec<Vec<u8>>> {
    let head = (!include_uncommitted).then_some("HEAD");
    let mut paths = run_git(directory, |shell| {
        cmd!(shell, "git diff --name-only -z --no-renames --relative {base} {head...} --")
    })?;
    if include_uncommitted {
        paths.extend(run_git(directory, |shell| {
            cmd!(shell, "git ls-files -z --others --exclude-standard")
        })?);
    }
    Ok(split_nul_terminated(&paths).map(<[u8]>::to_vec).collect())
}

/// Returns the content in `commit` of `path`, which is relative to `directory`. A missing file is
/// an error.
pub fn read_committed_file(directory: &Path, commit: &str, path: &str) -> Result<Vec<u8>> {
    run_git(directory, |shell| cmd!(shell, "git show {commit}:./{path}"))
}
