//! Semantic validation of a parsed `gates.ron`. One pass reports every error.

use std::collections::HashSet;

use super::graph::Graph;
use super::predicate::Predicate;
use super::schema::{Axis, Gate, Host, LOCAL_HOST, Ready, SUBCOMMAND_NAMES, Service};
use super::spanned::{MAX_GATES, OrderedMap, SpannedString};
use crate::env;
use crate::text::count_pattern::CountPattern;
use crate::text::diagnostic::{Diagnostic, format_suggestion};
use crate::text::template::{self, CommandLine, is_variable_name};
use crate::text::version::VersionRequirement;

/// Limits the size of the graph: making every gate of one suite depend on another suite takes
/// little text, but creates quadratically many dependencies.
const MAX_DEPENDENCIES: usize = 2_000_000;
/// Only this many diagnostics get a suggestion, which compares every name, and a location search,
/// which scans the whole file.
const MAX_DETAILED_DIAGNOSTICS: usize = 100;

/// Returns all semantic errors in `graph`, located in `source`, the text that it was parsed from.
pub(super) fn validate_graph(graph: &Graph, source: &str) -> Vec<Diagnostic> {
    let config = graph.config();
    let mut validator = Validator { graph, source, current_entry: None, diagnostics: Vec::new() };
    if config.gates.is_empty() {
        let message = format!("`gates` must contain between 1 and {MAX_GATES} gates");
        return vec![Diagnostic::new(source.find("gates"), message)];
    }
    if graph.exceeds_dependency_count(MAX_DEPENDENCIES) {
        let message =
            format!("`needs` and `after` exceed the limit of {MAX_DEPENDENCIES} dependencies");
        return vec![Diagnostic::new(source.find("gates"), message)];
    }
    validator.check_names();
    validator.check_variables(&config.env);
    for pattern in &config.ignore_env {
        if let Err(message) = env::validate_ignore_pattern(pattern) {
            validator.report_error(pattern, message);
        }
    }
    config.secrets.iter().for_each(|name| validator.check_variable_name(name));
    config.carry.iter().for_each(|path| validator.check_carry_path(path));
    for (name, members) in config.suites.iter() {
        validator.current_entry = Some(name);
        if members.is_empty() {
            validator
                .report_error(name, format!("suite `{name}` is empty, so it would check nothing"));
        }
        members.iter().for_each(|member| validator.check_reference(member));
    }
    config.gates.iter().for_each(|(name, gate)| validator.check_gate(name, gate));
    config.services.iter().for_each(|(name, service)| validator.check_service(name, service));
    config.hosts.iter().for_each(|(name, host)| validator.check_host(name, host));
    for cycle in graph.find_cycles() {
        let path: Vec<&str> = cycle.iter().chain(cycle.first()).map(|name| name.as_str()).collect();
        validator.report_error(cycle[0], format!("cycle: {}", path.join(" -> ")));
    }
    validator.diagnostics
}

struct Validator<'a> {
    graph: &'a Graph,
    source: &'a str,
    /// The name of the suite, gate, service or host being checked. It is the fallback location for
    /// a string whose own offset is unknown.
    current_entry: Option<&'a SpannedString>,
    diagnostics: Vec<Diagnostic>,
}

impl<'a> Validator<'a> {
    /// Records `message` at the location of `span`.
    fn report_error(&mut self, span: &SpannedString, message: String) {
        let offset = span.find_offset_in(self.source).or_else(|| {
            let entry_offset = self.current_entry.and_then(|name| name.find_offset_in(self.source));
            let start = entry_offset.unwrap_or(0);
            let may_search = self.diagnostics.len() < MAX_DETAILED_DIAGNOSTICS;
            Some(
                may_search
                    .then(|| span.search_escaped(self.source, start))
                    .flatten()
                    .unwrap_or(start),
            )
        });
        self.diagnostics.push(Diagnostic::new(offset, message));
    }

    /// Reports that no `kind` is called `name`, and suggests the closest of `candidates`.
    fn report_unknown_name(
        &mut self,
        kind: &str,
        name: &SpannedString,
        candidates: impl Iterator<Item = &'a str>,
    ) {
        let help = if self.diagnostics.len() < MAX_DETAILED_DIAGNOSTICS {
            format_suggestion(name, candidates)
        } else {
            String::new()
        };
        self.report_error(name, format!("no {kind} is named `{name}`{help}"));
    }

    fn check_unique<'n>(&mut self, kind: &str, names: impl Iterator<Item = &'n SpannedString>) {
        let mut seen = HashSet::new();
        for name in names {
            if !seen.insert(name.as_str()) {
                self.report_error(name, format!("duplicate {kind} `{name}`"));
            }
        }
    }

    fn check_names(&mut self) {
        let config = self.graph.config();
        let iter_names = || config.gates.keys().chain(config.suites.keys());
        self.check_unique("gate or suite name", iter_names());
        self.check_unique("service", config.services.keys());
        self.check_unique("host", config.hosts.keys());
        for name in iter_names() {
            if SUBCOMMAND_NAMES.contains(&name.as_str()) {
                self.report_error(
                    name,
                    format!("`{name}` shadows the command of that name; rename it"),
                );
            } else if name.trim().is_empty()
                || name.starts_with('-')
                || name.starts_with("__")
                || name.contains('\0')
            {
                self.report_error(
                    name,
                    format!("{name:?} cannot be typed as a name on a command line"),
                );
            }
        }
    }

    fn check_reference(&mut self, name: &SpannedString) {
        if !self.graph.contains(name) {
            self.report_unknown_name("gate or suite", name, self.graph.iter_names());
        }
    }

    fn check_gate(&mut self, name: &'a SpannedString, gate: &Gate) {
        let config = self.graph.config();
        self.current_entry = Some(name);
        self.check_run_or_script(name, gate.run.as_ref(), gate.script.as_ref());
        self.check_variables(&gate.env);
        for name in gate.needs.iter().chain(&gate.after).chain(&gate.after_any) {
            self.check_reference(name);
        }
        gate.when
            .iter()
            .chain(&gate.requires)
            .for_each(|predicate| self.check_predicate(predicate));
        gate.dir.iter().chain(&gate.locks).for_each(|text| self.check_template(text));
        if let Some(package) = &gate.only_package {
            self.check_template(package);
            if gate.script.is_some() || gate.is_sandboxed() {
                let message =
                    "`only_package` cannot be combined with `script`, `namespaces` or `root`";
                self.report_error(package, message.to_owned());
            }
        }
        for pattern in gate.inputs.iter().flatten().chain(&gate.outputs) {
            self.check_glob(pattern);
        }
        if gate
            .inputs
            .as_ref()
            .is_some_and(|inputs| inputs.iter().all(|input| input.starts_with('!')))
        {
            self.report_error(name, format!("the `inputs` of `{name}` include nothing"));
        }
        if gate.trace == Some(true) && !gate.is_cached() {
            let message =
                format!("`{name}` is not cached, so `trace` has no effect; add `cache: true`");
            self.report_error(name, message);
        }
        for service in gate.services.iter().filter(|name| config.services.get(name).is_none()) {
            self.report_unknown_name("service", service, config.services.iter_names());
        }
        if let Some(on) = gate.on.as_ref().filter(|on| on.as_str() != LOCAL_HOST)
            && config.hosts.get(on).is_none()
        {
            self.report_unknown_name("host", on, config.hosts.iter_names().chain([LOCAL_HOST]));
        }
        if let Some(matrix) = &gate.matrix {
            self.check_matrix(name, matrix);
        }
        self.check_expectations(name, gate);
    }

    fn check_expectations(&mut self, name: &SpannedString, Gate { expect, .. }: &Gate) {
        if expect.at_least.is_some() && expect.exactly.is_some() {
            self.report_error(
                name,
                format!("`{name}` expects both `at_least` and `exactly`; keep one"),
            );
        }
        if let Some(count) = &expect.count
            && let Err(error) = CountPattern::new(count)
        {
            self.report_error(count, format!("`count`: {error}"));
        }
        if let Some(output) = expect.output.as_ref().filter(|output| output.is_empty()) {
            self.report_error(output, "an empty `output` would match anything".to_owned());
        }
    }

    fn check_run_or_script(
        &mut self,
        name: &SpannedString,
        run: Option<&SpannedString>,
        script: Option<&SpannedString>,
    ) {
        let is_blank = |line: &str| line.trim().is_empty() || line.trim().starts_with('#');
        match (run, script) {
            (Some(run), None) => self.check_command(run),
            (None, Some(script)) if script.lines().all(is_blank) => {
                self.report_error(script, format!("the script of `{name}` is empty"));
            }
            (None, Some(_)) => {}
            (None, None) => {
                self.report_error(name, format!("`{name}` has neither `run` nor `script`"))
            }
            (Some(_), Some(_)) => {
                self.report_error(name, format!("`{name}` has both `run` and `script`; keep one"));
            }
        }
    }

    fn check_matrix(&mut self, name: &SpannedString, matrix: &OrderedMap<Axis>) {
        if matrix.is_empty() {
            self.report_error(name, format!("the matrix of `{name}` has no variable"));
        }
        self.check_unique("matrix variable", matrix.keys());
        for (variable, axis) in matrix.iter() {
            self.check_variable_name(variable);
            match axis {
                Axis::Each(values) | Axis::PackagesExcept(values) => {
                    self.check_unique("matrix value", values.iter())
                }
                Axis::Lines(command) => self.check_command(command),
                Axis::Glob(pattern) => self.check_glob(pattern),
                Axis::Packages => {}
            }
        }
    }

    fn check_service(&mut self, name: &'a SpannedString, service: &Service) {
        self.current_entry = Some(name);
        self.check_run_or_script(name, service.run.as_ref(), service.script.as_ref());
        self.check_variables(&service.env);
        match &service.ready {
            Ready::Probe(command) => self.check_command(command),
            Ready::Log(text) if text.is_empty() => {
                self.report_error(text, "an empty `Log` would match anything".to_owned());
            }
            Ready::Log(_) | Ready::Port => {}
        }
    }

    fn check_host(&mut self, name: &'a SpannedString, host: &Host) {
        self.current_entry = Some(name);
        if name.as_str() == LOCAL_HOST {
            self.report_error(
                name,
                format!("`{LOCAL_HOST}` always means this machine; rename the host"),
            );
        }
        match host {
            Host::Ssh(destination) | Host::Lima(destination)
                if destination.is_empty() || destination.starts_with('-') =>
            {
                self.report_error(
                    destination,
                    format!("{destination:?} is not the name of a machine"),
                );
            }
            Host::Via(words) if words.is_empty() => {
                self.report_error(name, "`Via` needs a command".to_owned());
            }
            _ => {}
        }
    }

    fn check_predicate(&mut self, predicate: &Predicate) {
        match predicate {
            Predicate::Version(_, requirement) if !requirement.contains("${") => {
                if let Err(error) = VersionRequirement::parse(requirement) {
                    self.report_error(requirement, error.to_string());
                }
            }
            Predicate::Env(name) => self.check_variable_name(name),
            Predicate::Probe(command) => self.check_command(command),
            Predicate::Files(pattern, _) => self.check_glob(pattern),
            Predicate::Not(inner) | Predicate::Hint(inner, _) => self.check_predicate(inner),
            Predicate::All(operands) | Predicate::Any(operands) => {
                if let Some(name) = self.current_entry.filter(|_| operands.is_empty()) {
                    self.report_error(name, format!("`{name}` has an empty `All` or `Any`"));
                }
                operands.iter().for_each(|operand| self.check_predicate(operand));
            }
            _ => {}
        }
    }

    fn check_variables(&mut self, variables: &OrderedMap<SpannedString>) {
        self.check_unique("variable", variables.keys());
        for (name, value) in variables.iter() {
            if name.is_empty() || name.contains(['=', '\0']) {
                self.report_error(name, format!("{name:?} cannot name a variable"));
            }
            self.check_template(value);
        }
    }

    fn check_variable_name(&mut self, name: &SpannedString) {
        if !is_variable_name(name) {
            self.report_error(name, format!("{name:?} is not the name of a variable"));
        }
    }

    fn check_command(&mut self, command: &SpannedString) {
        if let Err(error) = CommandLine::parse(command) {
            self.report_error(command, error.to_string());
        }
    }

    fn check_template(&mut self, text: &SpannedString) {
        if let Err(error) = template::expand_variables(text, &|_| Ok(Some(String::new()))) {
            self.report_error(text, error.to_string());
        }
    }

    fn check_glob(&mut self, pattern: &SpannedString) {
        match template::expand_variables(pattern, &|_| Ok(Some("x".to_owned()))) {
            Err(error) => self.report_error(pattern, error.to_string()),
            Ok(glob) if glob.is_empty() => {
                self.report_error(pattern, "the pattern is empty".to_owned())
            }
            Ok(glob) => {
                if let Err(error) = fast_glob::validate(&glob) {
                    self.report_error(pattern, format!("{pattern:?} is not a valid glob: {error}"));
                }
            }
        }
    }

    fn check_carry_path(&mut self, path: &SpannedString) {
        if path.is_empty() || path.starts_with('/') || path.split('/').any(|part| part == "..") {
            self.report_error(path, format!("`carry` takes paths inside the root, not {path:?}"));
        }
    }
}
