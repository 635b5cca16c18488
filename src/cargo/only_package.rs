//! Implements `only_package`: `cargo test --workspace` builds as written, but runs only the tests
//! of one package.
//!
//! `cargo test -p NAME` would compile the dependencies again for each package's set of features.
//! Instead, gatework acts as a shim for cargo's target runner and for rustdoc. The shim exits at once
//! if `CARGO_PKG_NAME` names another member, and otherwise executes the real program.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::detect::JobInvocations;
use super::syntax::command::CargoTool;
use crate::env::Env;
use crate::files::temp_dir::TempDir;
use crate::process::{append_to_search_path, get_current_exe};
use crate::text::diagnostic::format_suggestion;

/// The names of the symlinks to this executable. The name selects the shim, because cargo cannot
/// pass an extra leading argument to rustdoc.
const RUNNER_SHIM: &str = "gatework-package-runner";
const RUSTDOC_SHIM: &str = "gatework-package-rustdoc";
/// Passes a [`ShimConfig`] to the shims, as JSON.
const CONFIG_VARIABLE: &str = "GATEWORK_ONLY_PACKAGE";

#[derive(Serialize, Deserialize)]
struct ShimConfig {
    package: String,
    /// The argv of the user's target runner. May be empty.
    runner: Vec<String>,
    /// The real rustdoc program.
    rustdoc: String,
    /// The original values of the variables that were changed to install the shims.
    original_variables: Vec<(String, Option<OsString>)>,
}

/// Changes `env` so that cargo runs the tests of `package` only. The returned directory holds the
/// shims, and must outlive the cargo process.
pub fn install_shims(
    invocations: &JobInvocations,
    package: &str,
    env: &mut Env,
) -> Result<TempDir> {
    let (invocation, runner) = match (invocations.as_slice(), invocations.find_target_runner()?) {
        ([invocation], Some(runner))
            if invocation.command.get_counted_tool() == Some(CargoTool::Test)
                && invocation.command.has_option("--workspace") =>
        {
            (invocation, runner)
        }
        _ => bail!(
            "`only_package` needs `run` to be `cargo test --workspace`, for one target and with \
             no runner in `--config`"
        ),
    };
    let metadata = invocation.load_metadata()?;
    let mut members = metadata.packages.iter().map(|member| member.name.as_str());
    let suggestion = format_suggestion(package, members.clone());
    ensure!(
        members.any(|name| name == package),
        "the workspace has no package `{package}`{suggestion}"
    );
    let mut excluded = invocation.command.get_option_values("--exclude");
    ensure!(
        !excluded.any(|pattern| fast_glob::glob_match(pattern, package)),
        "`only_package` names `{package}`, which the command excludes"
    );

    let shim_dir = TempDir::new()?;
    for name in [RUNNER_SHIM, RUSTDOC_SHIM] {
        std::os::unix::fs::symlink(get_current_exe()?, shim_dir.join(name))?;
    }
    let changed_names = [runner.variable.as_str(), "RUSTDOC", "PATH"];
    let config = ShimConfig {
        package: package.to_owned(),
        runner: runner.user_runner,
        rustdoc: invocation.get_rustdoc_program(),
        original_variables: changed_names
            .map(|name| (name.to_owned(), env.get(name).map(Into::into)))
            .into(),
    };
    env.set(CONFIG_VARIABLE, serde_json::to_string(&config)?);
    env.set("RUSTDOC", shim_dir.join(RUSTDOC_SHIM));
    env.set(&runner.variable, shim_dir.join(RUNNER_SHIM));
    // Cargo splits a runner at spaces. `PATH` is only the fallback, because some build scripts watch it.
    if shim_dir.as_str().contains(char::is_whitespace) {
        append_to_search_path(env, &shim_dir);
        env.set(&runner.variable, RUNNER_SHIM);
    }
    Ok(shim_dir)
}

/// Runs a shim if this executable was started through one of the symlinks; otherwise returns `None`.
pub fn run_shim(args: &[OsString]) -> Option<Result<()>> {
    let program = std::env::args_os().next()?;
    let shim_name =
        [RUNNER_SHIM, RUSTDOC_SHIM].into_iter().find(|name| Path::new(&program).ends_with(name))?;
    Some(exec_real_program(shim_name, args))
}

fn exec_real_program(shim_name: &str, args: &[OsString]) -> Result<()> {
    let config: ShimConfig =
        serde_json::from_str(&std::env::var(CONFIG_VARIABLE).context(CONFIG_VARIABLE)?)?;
    let is_test = shim_name == RUNNER_SHIM || args.iter().any(|arg| arg == "--test");
    if is_test && std::env::var("CARGO_PKG_NAME").is_ok_and(|name| name != config.package) {
        return Ok(());
    }
    let argv: Vec<OsString> = match shim_name {
        RUNNER_SHIM => config.runner.iter().map(Into::into).chain(args.iter().cloned()).collect(),
        _ => [vec![config.rustdoc.into()], replace_runner(args, &config.runner)].concat(),
    };
    let (program, args) =
        argv.split_first().context("cargo passed no test binary to the runner")?;
    let mut command = Command::new(program);
    // A test may call cargo itself, and that cargo must run every test.
    command.args(args).env_remove(CONFIG_VARIABLE);
    for (name, value) in &config.original_variables {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    Err(command.exec()).with_context(|| format!("cannot start {}", program.display()))
}

/// Returns rustdoc's `args` with the runner shim replaced by the user's `runner`, which may be empty.
fn replace_runner(args: &[OsString], runner: &[String]) -> Vec<OsString> {
    let mut args = args.to_vec();
    if let Some(index @ 1..) = args.iter().position(|arg| Path::new(arg).ends_with(RUNNER_SHIM)) {
        let flags = ["--test-runtool"].into_iter().chain(std::iter::repeat("--test-runtool-arg"));
        let runner_args = flags.zip(runner).flat_map(|(flag, word)| [flag.into(), word.into()]);
        args.splice(index - 1..=index, runner_args);
    }
    args
}
