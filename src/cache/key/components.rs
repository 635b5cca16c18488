//! Represents a cache key as a set of named digests. Two keys can then be compared component by
//! component, although neither stores a value.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::component_id::ComponentId;
use super::roots::CheckoutRoots;
use crate::cargo::syntax::config::strip_host_triple;
use crate::config::{Gate, Ready, Service};
use crate::digest::{Digest, Hasher};
use crate::env::Env;
use crate::model::job::{GateInstance, Job};
use crate::model::variables::is_keyed_by_presence;
use crate::text::template::find_variable_references;

/// These only locate a checkout's artifacts, so they are excluded from keys like its root path.
const LOCATION_VARIABLES: [&str; 4] =
    ["CARGO_BUILD_BUILD_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_TARGET_DIR", "GATEWORK_CACHE_DIR"];

#[derive(Clone, Serialize, Deserialize)]
struct Component {
    /// Covers both the component's identity and its value.
    #[serde(with = "crate::digest::hex")]
    digest: Digest,
    /// The file that the value came from, for `why`. It is not part of the key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    path: Option<String>,
}

/// Everything in a cache key except the input files.
#[derive(Clone, Default)]
pub struct KeyComponents(BTreeMap<ComponentId, Component>);

impl KeyComponents {
    /// Collects the gate's fields, both as written and as expanded, its services, and every
    /// variable in the environment of `job`.
    pub fn from_job(job: &Job, roots: &CheckoutRoots) -> Self {
        let mut components = KeyComponents::default();
        components.add_fields(job.get_gate());
        components.insert(ComponentId::GateName, &job.name);
        components.insert(ComponentId::Expansion, hash_expanded_fields(job, roots).as_bytes());
        for name in &job.get_gate().services {
            let digest = hash_service(job.instance.graph.config().services.get(name), job, roots);
            components.insert(ComponentId::Service(name.to_string()), digest.as_bytes());
        }
        components.add_variables(&job.env, Some(&job.instance), roots);
        components
    }

    /// Hashes the name and the fields of `instance`, as written.
    pub fn hash_definition(instance: &GateInstance) -> Digest {
        let mut components = KeyComponents::default();
        components.add_fields(instance.get_gate());
        components.insert(ComponentId::GateName, instance.format_name());
        components.compute_key()
    }

    /// Adds one component for each field of `gate` that can affect its verdict.
    fn add_fields(&mut self, gate: &Gate) {
        macro_rules! add_fields {
            ($($field:ident)*) => {
                // The pattern has no `..`, so a new field does not compile until it is listed.
                let Gate { about: _, matrix: _, $($field),* } = gate;
                $(self.insert(ComponentId::Field(stringify!($field).into()), encode_json($field));)*
            };
        }
        add_fields!(
            run script dir env only_env only_package needs after after_any when requires timeout
            build_timeout locks exclusive sharded expect namespaces root setup cleanup
            cleanup_timeout services cache trace inputs outputs on
        );
    }

    /// Adds one component for each variable of `env`, except those that only locate artifacts.
    /// `instance` is the gate that gets `env`, if a gate does.
    pub fn add_variables(
        &mut self,
        env: &Env,
        instance: Option<&GateInstance>,
        roots: &CheckoutRoots,
    ) {
        for (name, value) in env.iter() {
            if LOCATION_VARIABLES.iter().any(|excluded| name == *excluded) {
                continue;
            }
            let id = ComponentId::Variable(name.as_encoded_bytes().escape_ascii().to_string());
            if is_keyed_by_presence(name, instance) {
                // No value contains NUL, so this cannot equal the component of a value.
                self.insert(id, [0, u8::from(value.is_empty())]);
                continue;
            }
            match value.to_str().filter(|_| name == "RUSTUP_TOOLCHAIN") {
                Some(toolchain) => self.insert(id, strip_host_triple(toolchain)),
                None => self.insert(id, roots.replace_roots(value.as_encoded_bytes())),
            }
        }
    }

    pub fn contains(&self, id: &ComponentId) -> bool {
        self.0.contains_key(id)
    }

    /// Adds the digest of `value`, replacing any component with the same `id`.
    pub fn insert(&mut self, id: ComponentId, value: impl AsRef<[u8]>) {
        self.insert_with_path(id, value.as_ref(), None);
    }

    /// Like [`Self::insert`], and stores `path` for display when the component differs.
    pub fn insert_with_path(&mut self, id: ComponentId, value: &[u8], path: Option<String>) {
        let mut bytes = id.to_bytes();
        bytes.extend_from_slice(value);
        self.0.insert(id, Component { digest: blake3::hash(&bytes), path });
    }

    /// Combines all components into one digest.
    pub fn compute_key(&self) -> Digest {
        let digests: Vec<_> =
            self.0.values().map(|component| component.digest.as_slice()).collect();
        blake3::hash(&digests.concat())
    }

    /// Returns one sentence for each component that differs from `previous`. New and changed
    /// components come first, then removed ones; each group is in alphabetical order.
    pub fn describe_differences(&self, previous: &KeyComponents) -> Vec<String> {
        self.find_differences(previous)
            .into_iter()
            .map(|(id, component, change)| match &component.path {
                Some(path) => format!("{id} ({path}) {}", change.as_str()),
                None => format!("{id} {}", change.as_str()),
            })
            .collect()
    }

    /// Returns true if `previous` differs, and only in variables.
    pub fn differs_only_in_variables(&self, previous: &KeyComponents) -> bool {
        let differences = self.find_differences(previous);
        !differences.is_empty()
            && differences.iter().all(|(id, ..)| matches!(id, ComponentId::Variable(_)))
    }

    fn find_differences<'a>(
        &'a self,
        previous: &'a KeyComponents,
    ) -> Vec<(&'a ComponentId, &'a Component, Change)> {
        let mut differences = Vec::new();
        for (id, component) in &self.0 {
            match previous.0.get(id) {
                None => differences.push((id, component, Change::Added)),
                Some(old) if old.digest != component.digest => {
                    differences.push((id, component, Change::Modified));
                }
                Some(_) => {}
            }
        }
        let removed = previous.0.iter().filter(|(id, _)| !self.contains(id));
        differences.extend(removed.map(|(id, component)| (id, component, Change::Removed)));
        // The expansion is derived from fields and variables, which name the cause more precisely.
        if differences.len() > 1 {
            differences.retain(|(id, ..)| **id != ComponentId::Expansion);
        }
        differences
            .sort_by_cached_key(|(id, _, change)| (*change == Change::Removed, id.to_string()));
        differences
    }
}

/// Serializes as a list of pairs, because the keys of a JSON object must be strings.
impl Serialize for KeyComponents {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(&self.0)
    }
}

impl<'de> Deserialize<'de> for KeyComponents {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(KeyComponents(Vec::deserialize(deserializer)?.into_iter().collect()))
    }
}

/// How a component differs from an earlier key.
#[derive(Clone, Copy, PartialEq)]
enum Change {
    Added,
    Modified,
    Removed,
}

impl Change {
    fn as_str(self) -> &'static str {
        match self {
            Self::Added => "is new",
            Self::Modified => "changed",
            Self::Removed => "is gone",
        }
    }
}

fn encode_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("the types of `gates.ron` serialize to JSON")
}

/// Hashes the fields of `job` in which variables have been expanded.
fn hash_expanded_fields(job: &Job, roots: &CheckoutRoots) -> Digest {
    let mut hasher = Hasher::default();
    hasher.add_field(roots.replace_roots(job.dir.as_str().as_bytes()));
    let inputs = job.inputs.as_deref().unwrap_or_default();
    for list in [&job.argv[..], inputs, &job.outputs, job.only_package.as_slice()] {
        hasher.add_field(list.len().to_le_bytes());
        for word in list {
            hasher.add_field(roots.replace_roots(word.as_bytes()));
        }
    }
    hasher.finish()
}

/// Hashes the definition of `service`, and the values of the variables that it references.
fn hash_service(service: Option<&Service>, job: &Job, roots: &CheckoutRoots) -> Digest {
    let mut hasher = Hasher::default();
    let names =
        service.into_iter().flat_map(iter_service_strings).flat_map(find_variable_references);
    // `only_env` does not restrict a service, so this reads `job.variables` rather than `job.env`.
    for value in names.filter_map(|name| job.variables.get(name)) {
        hasher.add_field(roots.replace_roots(value.as_encoded_bytes()));
    }
    hasher.add_field(encode_json(&service)).finish()
}

/// Iterates over every string in the definition of `service`.
fn iter_service_strings(service: &Service) -> impl Iterator<Item = &str> {
    let Service { run, script, dir, ready, ready_timeout: _, env } = service;
    let ready_text = match ready {
        Ready::Port => None,
        Ready::Log(text) | Ready::Probe(text) => Some(text),
    };
    let env_texts = env.iter().flat_map(|(name, value)| [name, value]);
    let command_texts = run.iter().chain(script).chain(dir);
    command_texts.chain(ready_text).chain(env_texts).map(|text| text.as_str())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::config::parse_config;

    fn parse_components(source: &str, root: &str, variables: &[(&str, &str)]) -> KeyComponents {
        let instance = GateInstance::new(&Arc::new(parse_config(source.as_bytes()).unwrap()), 0);
        let job = Job::new(&instance, root.into(), &variables.iter().copied().collect()).unwrap();
        KeyComponents::from_job(&job, &CheckoutRoots(vec![root.to_owned()]))
    }

    fn build_components(fields: &str, root: &str, variables: &[(&str, &str)]) -> KeyComponents {
        let source = format!(r#"(gates: {{ "g": (inputs: ["a"], {fields}) }})"#);
        parse_components(&source, root, variables)
    }

    #[test]
    fn the_checkout_root_is_not_in_the_key_but_a_sibling_path_is() {
        let compute_key = |root, path| {
            build_components(r#"run: "x ${PATH}", dir: "sub""#, root, &[("PATH", path)])
                .compute_key()
        };
        assert_eq!(compute_key("/a", "/a/bin:/bin:/a"), compute_key("/b/c", "/b/c/bin:/bin:/b/c"));
        assert_ne!(compute_key("/a", "/a2"), compute_key("/b", "/b2"));
    }

    #[test]
    fn an_empty_variable_differs_from_an_unset_one() {
        let [set, empty, unset] = [&[("V", "1")][..], &[("V", "")], &[]]
            .map(|env| build_components(r#"run: "x""#, "/r", env));
        assert_eq!(empty.describe_differences(&set), ["variable V changed"]);
        assert_eq!(unset.describe_differences(&empty), ["variable V is gone"]);
        assert_eq!(empty.describe_differences(&unset), ["variable V is new"]);
        assert_ne!(set.compute_key(), empty.compute_key());
        assert_ne!(empty.compute_key(), unset.compute_key());
    }

    #[test]
    fn a_variable_that_only_the_command_line_uses_is_in_the_key() {
        let [first, second] = ["1", "2"]
            .map(|value| build_components(r#"run: "x ${V}", only_env: []"#, "/r", &[("V", value)]));
        assert_eq!(first.describe_differences(&second), ["the expanded value of a field changed"]);
    }

    #[test]
    fn an_edit_is_named_by_its_field_and_the_description_does_not_count() {
        let original = build_components(r#"run: "x""#, "/r", &[]);
        let describe_edit =
            |fields| build_components(fields, "/r", &[]).describe_differences(&original);
        assert_eq!(describe_edit(r#"run: "y""#), ["field `run` changed"]);
        assert_eq!(describe_edit(r#"run: "x", timeout: "1s""#), ["field `timeout` changed"]);
        assert_eq!(
            build_components(r#"about: "new", run: "x""#, "/r", &[]).compute_key(),
            original.compute_key()
        );
    }

    /// Fields enter the key as JSON, so a lossy `Serialize` implementation would cause a false hit.
    #[test]
    fn similar_field_values_give_distinct_keys() {
        let mut keys = std::collections::HashSet::new();
        for field in [
            "",
            "only_env: []",
            r#"timeout: "1s""#,
            r#"timeout: "1s 1ms""#,
            r#"when: Tool("a")"#,
            r#"when: File("a")"#,
            r#"when: Not(File("a"))"#,
            r#"when: All([File("a")])"#,
            r#"when: Any([File("a")])"#,
            "expect: (at_least: 1)",
            "expect: (exactly: 1)",
            "expect: (allow_timeouts: true)",
            r#"expect: (count: "{count}")"#,
            r#"expect: (output: "{count}")"#,
            "namespaces: [Net]",
            "namespaces: [Pid]",
            r#"env: { "A": "1", "B": "2" }"#,
            r#"env: { "B": "2", "A": "1" }"#,
        ] {
            let key = build_components(&format!(r#"run: "x", {field}"#), "/r", &[]).compute_key();
            assert!(keys.insert(key), "`{field}` gives the same key as an earlier value");
        }
    }

    #[test]
    fn a_variable_that_only_a_service_references_is_in_the_key() {
        for service in [
            r#"run: "x ${V}", ready: Port"#,
            r#"script: "x $V", ready: Port"#,
            r#"run: "x", dir: "${V}", ready: Port"#,
            r#"run: "x", ready: Probe("y ${V}")"#,
            r#"run: "x", ready: Port, env: { "W": "${V}" }"#,
        ] {
            let gate = r#"run: "x", inputs: ["a"], only_env: [], services: ["s"]"#;
            let source =
                format!(r#"(gates: {{ "g": ({gate}) }}, services: {{ "s": ({service}) }})"#);
            let [first, second] =
                ["1", "2"].map(|value| parse_components(&source, "/r", &[("V", value)]));
            assert_eq!(first.describe_differences(&second), ["service s changed"], "{service}");
        }
    }

    #[test]
    fn components_survive_a_json_round_trip() {
        let original = build_components(r#"run: "x""#, "/r", &[("V", "1")]);
        let restored: KeyComponents = serde_json::from_slice(&encode_json(&original)).unwrap();
        assert_eq!(restored.compute_key(), original.compute_key());
        assert!(restored.describe_differences(&original).is_empty());
    }
}
