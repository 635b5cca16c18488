//! [`Repository`]: read-only queries on a repository's objects, refs and configuration.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::cmd;

use super::command::{RunOptions, query_git, run_git, run_git_with};
use super::worktree::find_top_level;

/// A repository with a working tree.
pub struct Repository {
    /// The top level of the working tree.
    pub top_level: PathBuf,
    /// The `.git` directory that all linked worktrees share.
    pub common_directory: PathBuf,
    /// `sha1` or `sha256`.
    pub object_format: String,
}

/// What an object id dereferences to.
pub enum PeeledObject {
    /// The repository has no object with this id.
    Missing,
    /// A tree or a blob, or a tag of one.
    NotACommit,
    /// A commit or a tag of one, with the ids of that commit and of its tree.
    Commit { commit: String, tree: String },
}

impl Repository {
    /// Returns the repository whose working tree contains `directory`, or `None` if there is none.
    /// Fails if there is one and git cannot open it.
    pub fn discover(directory: &Path) -> Result<Option<Repository>> {
        let Some(top_level) = find_top_level(directory) else { return Ok(None) };
        let stdout = query_git(top_level, |shell| {
            cmd!(shell, "git rev-parse --show-object-format --git-common-dir")
        })?;
        let (object_format, common_directory) = stdout
            .as_deref()
            .and_then(|stdout| stdout.split_once('\n'))
            .context("`git rev-parse --git-common-dir` printed no path")?;
        Ok(Some(Repository {
            top_level: top_level.to_owned(),
            common_directory: top_level.join(common_directory),
            object_format: object_format.to_owned(),
        }))
    }

    /// Returns the object id of `revision`, such as `main` or `HEAD^{tree}`, or `None` if it does
    /// not resolve.
    pub fn resolve_revision(&self, revision: &str) -> Result<Option<String>> {
        query_git(&self.top_level, |shell| {
            cmd!(shell, "git rev-parse --quiet --verify --end-of-options {revision}")
        })
    }

    /// Returns the id of the commit at `HEAD`, or `None` on an unborn branch.
    pub fn resolve_head(&self) -> Result<Option<String>> {
        self.resolve_revision("HEAD^{commit}")
    }

    /// Dereferences each of `ids` with one git process. The result has one element per id, in
    /// order.
    pub fn peel_objects(&self, ids: &[&str]) -> Result<Vec<PeeledObject>> {
        let input: String =
            ids.iter().map(|id| format!("{id}\n{id}^{{commit}}\n{id}^{{tree}}\n")).collect();
        let stdout = run_git(&self.top_level, |shell| {
            cmd!(shell, "git cat-file --batch-check=%(objectname)").stdin(input)
        })?;
        let stdout = String::from_utf8(stdout)?;
        // For a revision that does not resolve, git prints the revision and a word such as
        // `missing`.
        let mut resolved_ids = stdout.lines().map(|line| Some(line).filter(|id| !id.contains(' ')));
        let objects = ids.iter().map(|_| match [(); 3].map(|()| resolved_ids.next().flatten()) {
            [None, ..] => PeeledObject::Missing,
            [_, Some(commit), Some(tree)] => {
                PeeledObject::Commit { commit: commit.into(), tree: tree.into() }
            }
            _ => PeeledObject::NotACommit,
        });
        Ok(objects.collect())
    }

    /// Returns the content in `commit` of `path`, which is relative to the top level, or `None` if
    /// it is absent.
    pub fn read_file_at(&self, commit: &str, path: &str) -> Result<Option<Vec<u8>>> {
        let Some(blob) = self.resolve_revision(&format!("{commit}:{path}"))? else {
            return Ok(None);
        };
        run_git(&self.top_level, |shell| cmd!(shell, "git cat-file blob {blob}")).map(Some)
    }

    /// Whether `commit` or any of its ancestors touches `path`, which is relative to the top level.
    pub fn has_path_in_history(&self, commit: &str, path: &str) -> Result<bool> {
        let latest_commit = query_git(&self.top_level, |shell| {
            cmd!(shell, "git rev-list -1 --full-history {commit} -- :(literal){path}")
        })?;
        Ok(latest_commit.is_some())
    }

    /// Returns every ref, in the format of a `packed-refs` file.
    pub fn list_refs(&self) -> Result<Vec<u8>> {
        run_git(&self.top_level, |shell| {
            cmd!(shell, "git for-each-ref '--format=%(objectname) %(refname)'")
        })
    }

    /// Returns the directory from which git runs hooks, honouring `core.hooksPath`. It need not
    /// exist.
    pub fn find_hooks_directory(&self) -> Result<PathBuf> {
        let directory =
            query_git(&self.top_level, |shell| cmd!(shell, "git rev-parse --git-path hooks"))?;
        Ok(self
            .top_level
            .join(directory.context("`git rev-parse --git-path hooks` printed no path")?))
    }

    /// Returns the configuration value `key`, or `None` if it is not set.
    pub fn get_integer_config(&self, key: &str) -> Result<Option<i64>> {
        let value = query_git(&self.top_level, |shell| cmd!(shell, "git config --type=int {key}"))?;
        Ok(value.map(|value| value.parse()).transpose()?)
    }

    /// Whether `git status` reports an edit or an untracked file.
    pub fn is_dirty(&self) -> Result<bool> {
        let status = run_git(&self.top_level, |shell| {
            cmd!(shell, "git status --porcelain -unormal --ignore-submodules=none")
        })?;
        Ok(!status.is_empty())
    }

    /// Whether the working tree contains every file of `commit`, unmodified.
    ///
    /// The repository's own index can hide an edit (`--assume-unchanged`, a sparse checkout, a
    /// restored mtime), so the comparison uses `index_file`, which it creates or updates.
    pub fn worktree_matches_commit(&self, commit: &str, index_file: &Path) -> Result<bool> {
        const STRICT_CONFIG: [&str; 7] = [
            "core.checkStat=default",
            "core.fileMode=true",
            "core.fsmonitor=false",
            "core.ignoreStat=false",
            "core.sparseCheckout=false",
            "core.splitIndex=false",
            "core.trustctime=true",
        ];
        let config = STRICT_CONFIG.map(|setting| ["-c", setting]);
        let config = config.as_flattened();
        let options = RunOptions { index_file: Some(index_file), allow_exit_code_1: true };
        run_git_with(&self.top_level, options, |shell| {
            cmd!(shell, "git {config...} read-tree --reset {commit}")
        })?;
        // `--refresh` prints each file that is modified or missing.
        let modified_files = run_git_with(&self.top_level, options, |shell| {
            cmd!(shell, "git {config...} update-index --ignore-submodules --refresh")
        })?;
        Ok(modified_files.is_empty())
    }
}
