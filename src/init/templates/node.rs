//! Gate templates for the scripts of a `package.json`.

use serde_json::Value;

use super::document::{GateTemplate, Suite};

/// Script names that conventionally denote checks. Any other script may publish, start a server or
/// modify files.
const CHECK_SCRIPTS: [&str; 11] = [
    "build",
    "format:check",
    "fmt:check",
    "lint",
    "typecheck",
    "type-check",
    "check-types",
    "check",
    "test",
    "test:unit",
    "test:types",
];

/// The program that installs a package's dependencies and runs its scripts.
#[derive(Clone, Copy, PartialEq)]
pub enum PackageManager {
    Npm,
    Pnpm,
    Yarn,
    Bun,
}

impl PackageManager {
    /// The lock files that identify a package manager other than npm.
    pub const LOCK_FILES: [(&str, PackageManager); 4] = [
        ("pnpm-lock.yaml", PackageManager::Pnpm),
        ("yarn.lock", PackageManager::Yarn),
        ("bun.lock", PackageManager::Bun),
        ("bun.lockb", PackageManager::Bun),
    ];

    fn get_program(self) -> &'static str {
        match self {
            PackageManager::Npm => "npm",
            PackageManager::Pnpm => "pnpm",
            PackageManager::Yarn => "yarn",
            PackageManager::Bun => "bun",
        }
    }

    /// Returns the `inputs` patterns that change whenever an install changes a dependency.
    fn get_install_state_patterns(self) -> &'static [&'static str] {
        match self {
            PackageManager::Npm => &["node_modules/.package-lock.json"],
            PackageManager::Pnpm => &["node_modules/.pnpm/lock.yaml"],
            PackageManager::Yarn => {
                &["node_modules/.yarn-integrity", "node_modules/.yarn-state.yml", ".pnp.cjs"]
            }
            // Bun writes no state file. The exclusions are caches that checks write.
            PackageManager::Bun => {
                &["node_modules", "!node_modules/.cache/**", "!node_modules/.vite*/**"]
            }
        }
    }

    /// Returns the paths that an install creates in the package's directory.
    fn get_installed_paths(self) -> &'static [&'static str] {
        match self {
            PackageManager::Yarn => &["node_modules", ".yarn", ".pnp.cjs", ".pnp.loader.mjs"],
            _ => &["node_modules"],
        }
    }
}

/// A JavaScript package and its check scripts.
pub struct NodePackage {
    /// Relative to the root; empty for the root itself.
    directory: String,
    manager: PackageManager,
    scripts: Vec<&'static str>,
    has_dependencies: bool,
    /// The directories of the members of its workspace, relative to the root.
    member_directories: Vec<String>,
}

impl NodePackage {
    /// Parses `json`, the content of the `package.json` in `directory`.
    pub fn parse(directory: &str, json: &str, manager: PackageManager) -> serde_json::Result<Self> {
        let package: Value = serde_json::from_str(json.trim_start_matches('\u{feff}'))?;
        let is_check = |name: &&str| package["scripts"][name].as_str().is_some_and(is_check_script);
        let has_entries =
            |key: &&str| package[key].as_object().is_some_and(|entries| !entries.is_empty());
        let mut scripts: Vec<_> = CHECK_SCRIPTS.into_iter().filter(is_check).collect();
        if scripts.contains(&"test") {
            scripts.retain(|name| !name.starts_with("test:"));
        }
        Ok(NodePackage {
            directory: directory.to_owned(),
            manager,
            scripts,
            has_dependencies: ["dependencies", "devDependencies", "optionalDependencies"]
                .iter()
                .any(has_entries),
            member_directories: Vec::new(),
        })
    }

    /// Sets the directories of the workspace's members, each of which may have a `node_modules`.
    pub fn with_members(self, member_directories: Vec<String>) -> Self {
        NodePackage { member_directories, ..self }
    }

    fn needs_install(&self) -> bool {
        !self.scripts.is_empty() && (self.has_dependencies || !self.member_directories.is_empty())
    }

    /// Returns the `carry` paths that the package's gates need in a scratch checkout.
    pub(super) fn list_carried_paths(&self) -> Vec<String> {
        let own_paths = self.manager.get_installed_paths().iter().map(|path| self.join_path(path));
        let member_paths =
            self.member_directories.iter().map(|directory| format!("{directory}/node_modules"));
        own_paths.chain(member_paths).filter(|_| self.needs_install()).collect()
    }

    /// Returns one gate per check script, preceded by `installed` if the package has dependencies. If
    /// `has_cargo_workspace`, the root package's gate names get a prefix, so that they do not collide
    /// with the cargo gates.
    pub(super) fn build_gates(&self, has_cargo_workspace: bool) -> Vec<GateTemplate> {
        let program = self.manager.get_program();
        let format_gate_name = |script: &str| match self.directory.as_str() {
            "" if has_cargo_workspace => format!("{program}:{script}"),
            "" => script.to_owned(),
            directory => format!("{}:{script}", directory.trim_start_matches(['-', '_'])),
        };
        let runtime = if self.manager == PackageManager::Bun { "bun" } else { "node" };
        let has_build_script = self.scripts.contains(&"build");
        let build_gate = |script: &&str| {
            let mut gate = GateTemplate::new(&format_gate_name(script), Suite::PrePush)
                .with_string_field("run", &format!("{program} run {script}"))
                .with_raw_field("requires", &format!("[Tool(\"{runtime}\")]"));
            gate = self.add_directory(gate);
            if *script == "build" {
                gate = gate.with_comment(
                    "For macOS, which has no tracer, list what it writes in `outputs`.",
                );
            }
            if has_build_script && *script != "build" {
                gate = gate.with_list_field("needs", &[format_gate_name("build")]);
            } else if self.needs_install() {
                gate = gate.with_list_field("needs", &[format_gate_name("installed")]);
            }
            gate.with_cache()
        };
        let installed =
            self.needs_install().then(|| self.build_installed_gate(&format_gate_name("installed")));
        installed.into_iter().chain(self.scripts.iter().map(build_gate)).collect()
    }

    /// Returns the gate that puts the install state in the keys of the gates that need it. As `inputs`
    /// of those gates, the state would replace their untraced key, and vouch for their connections.
    fn build_installed_gate(&self, name: &str) -> GateTemplate {
        let format_pattern = |pattern: &&str| match pattern.strip_prefix('!') {
            Some(path) => format!("!{}", escape_variables(&self.join_path(path))),
            None => escape_variables(&self.join_path(pattern)),
        };
        // At least one input must exist, whether or not there is an install.
        let patterns = ["package.json"].iter().chain(self.manager.get_install_state_patterns());
        let condition = match self.manager {
            PackageManager::Yarn => "[ -d node_modules ] || [ -f .pnp.cjs ]",
            _ => "[ -d node_modules ]",
        };
        let program = self.manager.get_program();
        let script = format!("{condition} || {{ echo 'run `{program} install`'; false; }}");
        let gate = GateTemplate::new(name, Suite::PrePush)
            .with_comment("After an install, the gates that need this one run again, on macOS too.")
            .with_string_field("script", &script);
        self.add_directory(gate)
            .with_list_field("inputs", &patterns.map(format_pattern).collect::<Vec<_>>())
    }

    fn add_directory(&self, gate: GateTemplate) -> GateTemplate {
        match self.directory.as_str() {
            "" => gate,
            directory => gate.with_string_field("dir", &escape_variables(directory)),
        }
    }

    /// Joins `relative_path` to the package directory.
    fn join_path(&self, relative_path: &str) -> String {
        match self.directory.as_str() {
            "" => relative_path.to_owned(),
            directory => format!("{directory}/{relative_path}"),
        }
    }
}

/// Escapes `${` in `text`, for a field of `gates.ron` that expands variables.
fn escape_variables(text: &str) -> String {
    text.replace("${", "$${")
}

/// Returns false if `script` modifies files, never exits, or is the placeholder of `npm init`.
fn is_check_script(script: &str) -> bool {
    let mut words = script.split_whitespace();
    !script.contains("no test specified")
        && !words.any(|word| matches!(word, "--fix" | "--write" | "--watch" | "--watchAll"))
}
