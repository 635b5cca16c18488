//! Detects the cargo invocations in the command of a job.

use std::io::Read;

use camino::Utf8Path;

use super::invocation::CargoInvocation;
use super::paths::resolve_path;
use super::state::Cargo;
use super::syntax::script::{self, CommandForm, ScriptSource};
use crate::model::job::Job;
use crate::text::template::find_variable_references;

/// The length of the prefix that is read to find a file's `#!` line.
const MAX_SHEBANG_BYTES: u64 = 128;
/// The number of further bytes that are read from a shell script.
const MAX_SCRIPT_BYTES: u64 = 1 << 20;

/// The cargo invocations of one job, found by static analysis of its command or script.
pub struct JobInvocations {
    invocations: Vec<CargoInvocation>,
    form: CommandForm,
    is_from_file: bool,
    has_branches: bool,
    /// Empty if the job cannot call cargo.
    pub(super) job_name: String,
    /// The names of the variables that the job's script sets.
    script_variables: Vec<String>,
    /// The names of the variables whose values are known only after the job starts.
    pub(super) runtime_variables: Vec<String>,
}

impl JobInvocations {
    /// Detects the invocations in the command of `job`. Starts no process.
    pub fn detect(cargo: &Cargo, job: &Job) -> Self {
        let mut detected = JobInvocations {
            invocations: Vec::new(),
            form: CommandForm::Other,
            is_from_file: false,
            has_branches: false,
            job_name: String::new(),
            script_variables: Vec::new(),
            runtime_variables: Vec::new(),
        };
        if !script::may_call_cargo(&job.argv) {
            return detected;
        }
        if let Some(invocation) = CargoInvocation::parse(cargo, &job.argv, &job.dir, &job.env) {
            (detected.invocations, detected.form) = (vec![invocation], CommandForm::Direct);
        } else {
            match script::find_script_source(&job.argv) {
                Some(ScriptSource::Inline(text)) => detected.scan_script(cargo, job, text),
                Some(ScriptSource::File(path)) => {
                    detected.is_from_file = true;
                    let text = read_shell_script(&job.dir.join(path)).unwrap_or_default();
                    detected.scan_script(cargo, job, &text);
                }
                None => detected.scan_commands(cargo, job, std::slice::from_ref(&job.argv)),
            }
        }
        detected.job_name.clone_from(&job.name);
        detected.runtime_variables = detected.collect_runtime_variables(job);
        detected
    }

    /// Returns the names of the variables that services export or whose values contain an unexpanded
    /// reference. `setup` may export any name, so every word in it and in its script files counts.
    fn collect_runtime_variables(&self, job: &Job) -> Vec<String> {
        let (gate, config) = (job.get_gate(), job.instance.graph.config());
        let services = gate.services.iter().filter_map(|name| config.services.get(name));
        let mut names: Vec<_> = services
            .flat_map(|service| service.env.iter())
            .map(|(name, _)| name.to_string())
            .collect();
        let variables = self.invocations.iter().flat_map(|invocation| invocation.env.iter());
        for (name, value) in variables.filter_map(|(name, value)| name.to_str().zip(value.to_str()))
        {
            let is_set_by_script = self.script_variables.iter().any(|other| other == name);
            if value.contains(if is_set_by_script { "$" } else { "${" }) {
                names.push(name.to_owned());
            }
        }
        if let Some(setup) = &gate.setup {
            let words = script::parse_simple_commands(setup).into_iter().flatten();
            let scripts = words.filter_map(|word| read_shell_script(&job.dir.join(word)));
            for text in scripts.chain([setup.to_string()]) {
                let identifiers = text.split(|c: char| !c.is_alphanumeric() && c != '_');
                names.extend(identifiers.map(str::to_owned));
            }
        }
        names
    }

    fn scan_script(&mut self, cargo: &Cargo, job: &Job, text: &str) {
        if text.contains("cargo") || text.contains("CARGO") {
            self.has_branches = !script::is_straight_line(text);
            self.scan_commands(cargo, job, &script::parse_simple_commands(text));
        }
    }

    /// Adds the invocations among `commands`, applying each `cd` and `export` that can be evaluated
    /// statically.
    fn scan_commands(&mut self, cargo: &Cargo, job: &Job, commands: &[Vec<String>]) {
        let (mut dir, mut env) = (job.dir.clone(), job.env.clone());
        for words in commands {
            self.form = CommandForm::Other;
            let words: Vec<String> =
                words.iter().map(|word| script::expand_known_variables(word, &env)).collect();
            match words.as_slice() {
                [cd, path] if cd == "cd" && dir.join(path).is_dir() => {
                    dir = resolve_path(&dir, path);
                }
                [export, assignments @ ..] if export == "export" => {
                    for (name, value) in assignments.iter().filter_map(|word| word.split_once('='))
                    {
                        env.set(name, value);
                        self.script_variables.push(name.to_owned());
                    }
                }
                _ => {
                    let Some((assignments, argv)) = script::extract_cargo_argv(&words) else {
                        continue;
                    };
                    let mut env = env.clone();
                    for (name, value) in assignments {
                        env.set(name, value);
                        self.script_variables.push(name.to_owned());
                    }
                    if let Some(invocation) = CargoInvocation::parse(cargo, &argv, &dir, &env) {
                        self.invocations.push(invocation);
                        self.form = CommandForm::EndsInCargo;
                    }
                }
            }
        }
    }

    /// Returns the detected invocations, in source order.
    pub fn as_slice(&self) -> &[CargoInvocation] {
        &self.invocations
    }

    /// Returns how the job's command relates to its cargo invocations.
    pub fn form(&self) -> CommandForm {
        self.form
    }

    /// Returns whether the invocations come from a script file. Such a file may contain many
    /// commands that the job never runs, so the verdict must not rely on them.
    pub fn is_from_file(&self) -> bool {
        self.is_from_file
    }

    /// Returns whether the script has control flow, so that some invocations may not run.
    pub fn has_branches(&self) -> bool {
        self.has_branches
    }

    /// Returns whether the script of `job` runs cargo in another directory, or sets a variable that
    /// is not in `job.env`.
    pub fn has_script_state(&self, job: &Job) -> bool {
        let job_dir = resolve_path(&job.dir, ".");
        self.script_variables.iter().any(|name| job.env.get(name).is_none())
            || (self.form != CommandForm::Direct
                && self.invocations.iter().any(|invocation| invocation.dir != job_dir))
    }

    /// Returns the invocation if the job's command is itself a cargo command.
    pub fn get_direct_invocation(&self) -> Option<&CargoInvocation> {
        self.invocations.first().filter(|_| self.form == CommandForm::Direct)
    }

    /// Describes the invocations for `plan`, such as "cargo test" or "calls cargo build".
    pub fn format_label(&self) -> Option<String> {
        let mut labels: Vec<String> = Vec::new();
        for label in self.invocations.iter().map(|invocation| invocation.command.format_label()) {
            if !labels.contains(&label) {
                labels.push(label);
            }
        }
        let prefix = if self.form == CommandForm::Direct { "" } else { "calls " };
        (!labels.is_empty()).then(|| format!("{prefix}{}", labels.join(", ")))
    }

    /// Call it after the job's build. Returns false if the build depends on a variable in which
    /// gates differ, so that another gate's build could overwrite the binaries that this job runs.
    pub fn can_release_build_lock(&self) -> bool {
        self.invocations.iter().all(|invocation| {
            let tracker = invocation.cargo.get_build_env_tracker();
            tracker.verify_assumptions(&invocation.find_build_dir())
        })
    }

    /// Returns the argv of the build step, which runs before the job's command, outside any sandbox
    /// and under `build_timeout`.
    pub fn get_build_argv(&self) -> Option<Vec<String>> {
        let argv = self.get_direct_invocation()?.command.derive_build_argv()?;
        // A remaining reference names a variable that `setup` has not exported yet: in a sandboxed
        // gate, the build runs before `setup`.
        argv.iter()
            .all(|word| !word.contains("${") || find_variable_references(word).next().is_none())
            .then_some(argv)
    }

    /// Returns whether the command only builds, and does nothing when it is repeated.
    pub fn is_repeatable_build(&self) -> bool {
        self.get_direct_invocation()
            .is_some_and(|invocation| invocation.command.is_repeatable_build())
    }

    /// Returns whether the command only builds, like `cargo build` and `cargo clippy`.
    /// `build_timeout` then applies to the command itself.
    pub fn is_build_only(&self) -> bool {
        self.get_direct_invocation().is_some_and(|invocation| invocation.command.is_build_only())
    }
}

/// Returns the text of the file at `path` if its `#!` line or extension marks it as a shell script.
fn read_shell_script(path: &Utf8Path) -> Option<String> {
    if !path.is_file() {
        return None;
    }
    let (mut file, mut bytes) = (std::fs::File::open(path).ok()?, Vec::new());
    file.by_ref().take(MAX_SHEBANG_BYTES).read_to_end(&mut bytes).ok()?;
    let first_line = String::from_utf8_lossy(&bytes).lines().next()?.to_owned();
    let has_shell_shebang = first_line.starts_with("#!")
        && first_line.split_whitespace().any(|word| word.ends_with("sh"));
    if !has_shell_shebang && path.extension() != Some("sh") {
        return None;
    }
    file.take(MAX_SCRIPT_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
