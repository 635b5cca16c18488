//! The environment variables that git sets for hooks and aliases.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::env::Env;

/// The variables that bind git to one repository. With `CONFIG_VARIABLES`, the output of
/// `git rev-parse --local-env-vars`.
pub(super) const REPOSITORY_VARIABLES: [&str; 14] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_INTERNAL_SUPER_PREFIX",
    "GIT_NO_REPLACE_OBJECTS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];
/// The variables that pass configuration values. Users set them too, so they are removed only if
/// git is the caller.
const CONFIG_VARIABLES: [&str; 2] = ["GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS"];

/// Removes from `env` the variables and the `PATH` entry that git adds for a hook.
///
/// If a gate inherited `GIT_DIR`, a test that runs `git init` would modify the user's repository.
pub fn remove_injected_variables(env: &mut Env) {
    let mut is_called_by_git = env.get("GIT_PREFIX").is_some();
    if let (Some(exec_path), Some(search_path)) = (env.get("GIT_EXEC_PATH"), env.get("PATH")) {
        let mut directories: Vec<_> = search_path.as_bytes().split(|&byte| byte == b':').collect();
        let initial_count = directories.len();
        directories.retain(|directory| *directory != exec_path.as_bytes());
        if directories.len() < initial_count {
            is_called_by_git = true;
            env.set("PATH", OsStr::from_bytes(&directories.join(&b':')));
            env.remove("GIT_EXEC_PATH");
        }
    }
    let config_variables = CONFIG_VARIABLES.iter().filter(|_| is_called_by_git);
    REPOSITORY_VARIABLES.iter().chain(config_variables).for_each(|name| env.remove(name));
}

#[cfg(test)]
mod tests {
    use xshell::{Shell, cmd};

    use super::*;

    #[test]
    fn every_variable_that_git_calls_local_is_removed_for_a_hook() {
        let shell = Shell::new().unwrap();
        shell.change_dir("/");
        let names = cmd!(shell, "git rev-parse --local-env-vars").read().unwrap();
        assert!(names.contains("GIT_DIR"));
        let mut env: Env = names.lines().map(|name| (name, "x")).collect();
        env.set("GIT_EXEC_PATH", "/git-core");
        env.set("PATH", "/cargo:/git-core:/bin");
        remove_injected_variables(&mut env);
        assert_eq!(
            env.iter().collect::<Vec<_>>(),
            [(OsStr::new("PATH"), OsStr::new("/cargo:/bin"))]
        );
    }

    #[test]
    fn user_defined_git_variables_are_kept_if_git_is_not_the_caller() {
        let mut env: Env =
            [("GIT_EXEC_PATH", "/mine"), ("PATH", "/bin"), ("GIT_CONFIG_COUNT", "1")]
                .into_iter()
                .collect();
        remove_injected_variables(&mut env);
        assert_eq!(env.iter().count(), 3);
    }
}
