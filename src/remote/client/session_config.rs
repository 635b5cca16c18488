//! Builds the settings that the client sends at the start of each connection.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::config::{Config, Gate, Host, SpannedString};
use crate::env::Env;
use crate::gate::context::RunContext;
use crate::remote::protocol::message::SessionConfig;
use crate::remote::protocol::variables::{select_gate_variables, select_shared_variables};
use crate::text::template;

const READ_TIMEOUT_VARIABLE: &str = "GATEWORK_HOST_TIMEOUT";
const DEFAULT_READ_TIMEOUT: Duration = Duration::from_secs(60);

/// Builds the settings for `host`. `gates` are all the gates that may run on it.
pub fn build_session_config(
    run: &RunContext,
    host_name: &str,
    host: &Host,
    gates: &[&Gate],
) -> Result<SessionConfig> {
    let (workspace, options) = (&run.workspace, &run.options);
    let (config, env) = (workspace.config(), &workspace.env);
    let shared_names = select_shared_variables(config, gates.iter().copied(), env);
    let gate_names = gates.iter().flat_map(|gate| select_gate_variables(gate, env));
    let variable_names: BTreeSet<_> = gate_names.chain(shared_names.iter().cloned()).collect();
    let is_cluster = matches!(host, Host::Slurm(_));
    Ok(SessionConfig {
        project_id: format!("{}\n{host_name}\n{}", workspace.root, encode_host(host)),
        keep_patterns: collect_output_patterns(config),
        variables: variable_names
            .into_iter()
            .filter_map(|name| Some((name.clone(), env.get(name)?.to_owned())))
            .collect(),
        shared_names,
        unkeyed_variables: options
            .unkeyed_env
            .iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect(),
        // On a cluster, `--jobs` limits the number of cluster jobs instead.
        jobs: (options.has_explicit_jobs && !is_cluster).then_some(options.jobs),
        // A gate in a virtme-ng guest tests the kernel, which is not part of any cache key.
        no_cache: options.no_cache || matches!(host, Host::Virtme(_)),
        read_timeout: parse_read_timeout(env)?,
    })
}

/// Encodes the definition of `host` for the project ID, in the syntax of `gates.ron`. A change to
/// this encoding gives every host a new checkout, and so discards its build directory.
fn encode_host(host: &Host) -> String {
    let quote_word = |word: &SpannedString| serde_json::Value::from(word.as_str()).to_string();
    let join_words =
        |words: &[SpannedString]| words.iter().map(quote_word).collect::<Vec<_>>().join(", ");
    match host {
        Host::Ssh(destination) => format!("Ssh({})", quote_word(destination)),
        Host::Lima(instance) => format!("Lima({})", quote_word(instance)),
        Host::Virtme(args) => format!("Virtme([{}])", join_words(args)),
        Host::Slurm(args) => format!("Slurm([{}])", join_words(args)),
        Host::Via(prefix) => format!("Via([{}])", join_words(prefix)),
    }
}

/// Returns the `outputs` patterns of all gates, without negations and with `*` for each variable.
fn collect_output_patterns(config: &Config) -> Vec<String> {
    let patterns = config.gates.iter().flat_map(|(_, gate)| &gate.outputs);
    patterns
        .filter(|pattern| !pattern.starts_with('!'))
        .filter_map(|pattern| {
            template::expand_variables(pattern, &|_| Ok(Some("*".to_owned()))).ok()
        })
        .collect()
}

fn parse_read_timeout(env: &Env) -> Result<Duration> {
    let Some(text) = env.get_str(READ_TIMEOUT_VARIABLE) else { return Ok(DEFAULT_READ_TIMEOUT) };
    let timeout = humantime::parse_duration(&text.to_lowercase()).ok();
    timeout.filter(|timeout| timeout.as_secs() > 0).with_context(|| {
        format!("{READ_TIMEOUT_VARIABLE} must be a duration of at least one second, such as 90s")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn host_encoding_is_stable_and_preserves_argument_boundaries() {
        assert_eq!(encode_host(&Host::Ssh("me@box".into())), r#"Ssh("me@box")"#);
        assert_eq!(encode_host(&Host::Via(vec!["a".into(), "b".into()])), r#"Via(["a", "b"])"#);
        assert_eq!(encode_host(&Host::Via(vec![r#"a", "b"#.into()])), r#"Via(["a\", \"b"])"#);
    }
}
