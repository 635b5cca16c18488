//! Finds the variable with which gatework can wrap each test binary, and the user's own runner.

use anyhow::{Context, Result};
use cargo_platform::{Cfg, Platform};

use super::detect::JobInvocations;
use super::invocation::CargoInvocation;
use super::rustc::RustcQuery;
use super::syntax::command::CargoTool;
use super::syntax::config::CargoConfig;

/// The information needed to make cargo start each test binary through a wrapper.
pub struct TargetRunner {
    /// The variable that sets the runner, such as `CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER`.
    pub variable: String,
    /// The argv of the runner that the user configured, which the wrapper must call. May be empty.
    pub user_runner: Vec<String>,
}

impl JobInvocations {
    /// Returns `Some` if the job is a cargo test or fuzz command whose binaries can be wrapped. A
    /// sandbox then contains only those binaries, and cargo runs outside it.
    pub fn find_target_runner(&self) -> Result<Option<TargetRunner>> {
        let Some(invocation) = self.get_direct_invocation() else { return Ok(None) };
        match invocation.command.get_counted_tool() {
            Some(CargoTool::Test | CargoTool::Nextest | CargoTool::Fuzz) => {
                invocation.find_target_runner()
            }
            _ => Ok(None),
        }
    }
}

impl CargoInvocation {
    /// Returns `None` if no single variable sets the runner: there are several targets, the target
    /// is a JSON file, or `--config` overrides the runner.
    fn find_target_runner(&self) -> Result<Option<TargetRunner>> {
        let triple = match self.list_target_triples().as_slice() {
            [triple] if triple != "host-tuple" => triple.clone(),
            [] | [_] => self.query_host_triple()?,
            _ => return Ok(None),
        };
        let config = self.get_config();
        if config.is_runner_overridden(&triple) || triple.ends_with(".json") {
            return Ok(None);
        }
        let mut query_error = None;
        let user_runner = config.find_runner(&triple, &mut |expression| {
            self.evaluate_cfg(expression, &triple).unwrap_or_else(|error| {
                query_error = Some(error);
                false
            })
        });
        let variable = CargoConfig::format_variable_name(&["target", &triple, "runner"]);
        query_error.map_or(Ok(Some(TargetRunner { variable, user_runner })), Err)
    }

    fn query_host_triple(&self) -> Result<String> {
        let version = self.query_compiler_version()?;
        let triple = version.lines().find_map(|line| line.strip_prefix("host: "));
        Ok(triple.context("the output of `rustc -vV` has no `host:` line")?.to_owned())
    }

    /// Returns whether `expression`, such as `cfg(unix)`, is true for the target `triple`.
    fn evaluate_cfg(&self, expression: &str, triple: &str) -> Result<bool> {
        let output = self.query_rustc(&RustcQuery::TargetCfg { triple: triple.to_owned() })?;
        let cfgs: Vec<Cfg> = output.lines().filter_map(|line| line.parse().ok()).collect();
        Ok(expression.parse::<Platform>().is_ok_and(|platform| platform.matches(triple, &cfgs)))
    }
}
