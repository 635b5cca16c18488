//! Selects the environment variables that are forwarded to a host: those that a gate references,
//! except those that describe the local machine.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};

use crate::config::predicate::Predicate;
use crate::config::{Axis, Config, Gate, OrderedMap, Ready, SpannedString};
use crate::env::{self, Env};
use crate::text::template;

/// The variable in which a prerequisite with `on: "local"` receives the host's target triple.
pub const REMOTE_TRIPLE: &str = "REMOTE_TRIPLE";

/// Patterns for the variables that are never forwarded, so that a gate sees the host's own values.
/// `docs/hosts.md` repeats the list.
const MACHINE_SPECIFIC_VARIABLES: &str = "PATH HOME USER LOGNAME SHELL HOSTNAME PWD OLDPWD SHLVL _ TMPDIR \
    CARGO_HOME RUSTUP_HOME LD_LIBRARY_PATH DYLD_* XDG_* SSH_AUTH_SOCK SSH_CONNECTION SLURM* GATEWORK_*";

/// Returns the forwardable names in `env` that the fields of `gate` reference.
pub fn select_gate_variables(gate: &Gate, env: &Env) -> Vec<OsString> {
    let scalar_fields =
        [&gate.run, &gate.script, &gate.dir, &gate.only_package, &gate.setup, &gate.cleanup];
    let list_fields = gate.locks.iter().chain(gate.inputs.iter().flatten()).chain(&gate.outputs);
    let axes = gate.matrix.iter().flat_map(|axes| axes.iter()).flat_map(|(_, axis)| match axis {
        Axis::Each(values) | Axis::PackagesExcept(values) => values.as_slice(),
        Axis::Lines(text) | Axis::Glob(text) => std::slice::from_ref(text),
        Axis::Packages => &[],
    });
    let texts = scalar_fields
        .into_iter()
        .flatten()
        .chain(list_fields)
        .chain(axes)
        .chain(iter_values(&gate.env));
    let referenced = collect_references(texts);
    let predicates: Vec<&Predicate> = gate.when.iter().chain(&gate.requires).collect();
    select_forwardable(env, |name| {
        referenced.contains(name)
            || predicates.iter().any(|predicate| predicate.references_variable(name))
            || gate
                .only_env
                .iter()
                .flatten()
                .any(|pattern| env::matches_pattern(pattern, name.as_ref()))
    })
}

/// Returns the forwardable names in `env` that the top-level `env` of `config` or the services of
/// `gates` reference.
pub fn select_shared_variables<'a>(
    config: &Config,
    gates: impl Iterator<Item = &'a Gate>,
    env: &Env,
) -> Vec<OsString> {
    let services =
        gates.flat_map(|gate| &gate.services).filter_map(|name| config.services.get(name));
    let service_fields = services.flat_map(|service| {
        let probe = if let Ready::Probe(command) = &service.ready { Some(command) } else { None };
        let scalar_fields = [&service.run, &service.script, &service.dir];
        scalar_fields.into_iter().flatten().chain(probe).chain(iter_values(&service.env))
    });
    let referenced = collect_references(service_fields.chain(iter_values(&config.env)));
    select_forwardable(env, |name| referenced.contains(name))
}

fn iter_values(entries: &OrderedMap<SpannedString>) -> impl Iterator<Item = &SpannedString> {
    entries.iter().map(|(_, value)| value)
}

fn collect_references<'a>(texts: impl Iterator<Item = &'a SpannedString>) -> HashSet<&'a str> {
    texts.flat_map(|text| template::find_variable_references(text)).collect()
}

fn select_forwardable(env: &Env, is_referenced: impl Fn(&str) -> bool) -> Vec<OsString> {
    let is_machine_specific = |name: &OsStr| {
        MACHINE_SPECIFIC_VARIABLES.split(' ').any(|pattern| env::matches_pattern(pattern, name))
    };
    let names = env.iter().map(|(name, _)| name);
    names
        .filter(|name| name.to_str().is_some_and(&is_referenced) && !is_machine_specific(name))
        .map(Into::into)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::parse_config;

    #[test]
    fn variables_of_every_field_are_forwarded_unless_machine_specific() {
        let file = r#"(env: {"X": "${K}"}, secrets: ["Z"], gates: {"g": (
            script: "echo $A ${HOME}", dir: "${B}", env: {"Y": "${C:-x}:${PATH}"}, when: Not(Env("D")),
            requires: [File("${E}")], matrix: {"M": Lines("ls ${F}")}, cleanup: "rm $G",
            only_env: ["H*"], locks: ["${I}"], services: ["s"],
        )}, services: {"s": (run: "s", ready: Probe("p ${J}")), "other": (run: "s ${Z}", ready: Port)})"#;
        let graph = parse_config(file.as_bytes()).unwrap();
        let env = "A B C D E F G H1 HOME I J K PATH Z".split(' ').map(|name| (name, "")).collect();
        assert_eq!(
            select_gate_variables(graph.get_gate(0), &env),
            ["A", "B", "C", "D", "E", "F", "G", "H1", "I"]
        );
        assert_eq!(
            select_shared_variables(graph.config(), [graph.get_gate(0)].into_iter(), &env),
            ["J", "K"]
        );
    }

    #[test]
    fn manual_lists_the_machine_specific_variables() {
        let manual = include_str!("../../../docs/hosts.md").replace('\n', " ");
        assert!(manual.contains(&format!("```text {MACHINE_SPECIFIC_VARIABLES} ```")));
    }
}
