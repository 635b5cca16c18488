//! Writes one list of tasks in the formats of gatework and of each peer.

use std::path::Path;
use std::process::Command;

use serde_json::{Map, Value, json};

use crate::bench_dir::write_file;
use crate::comparison::build_command;

pub struct Task {
    pub name: String,
    pub command: String,
    pub inputs: Vec<String>,
}

/// Returns `count` tasks, named `t0`, `t1` and so on, that each run `command`.
pub fn generate_tasks(count: usize, command: &str) -> Vec<Task> {
    (0..count)
        .map(|index| Task {
            name: format!("t{index}"),
            command: command.to_owned(),
            inputs: Vec::new(),
        })
        .collect()
}

/// Writes the configuration file of every tool into `dir`. Each has a target `ci` that runs all
/// `tasks`.
pub fn write_task_files(dir: &Path, tasks: &[Task]) {
    let names: Vec<&str> = tasks.iter().map(|task| task.name.as_str()).collect();
    let all_names = names.join(" ");
    let format_tasks = |line: &dyn Fn(&Task) -> String| tasks.iter().map(line).collect::<String>();

    let gates = format_tasks(&|Task { name, command, inputs }| {
        let inputs = if inputs.is_empty() { String::new() } else { format!("inputs: {inputs:?}") };
        format!("{name:?}: (run: {command:?}, {inputs}),\n")
    });
    write_file(
        dir,
        "gates.ron",
        format!(
            "(suites: {{ \"ci\": {names:?}, \"pre-push\": [\"ci\"] }}, gates: {{\n{gates}}})\n"
        ),
    );

    let recipes = format_tasks(&|task| format!("{}:\n\t@{}\n", task.name, task.command));
    write_file(dir, "Makefile", format!(".PHONY: ci {all_names}\nci: {all_names}\n{recipes}"));
    write_file(dir, "justfile", format!("[parallel]\nci: {all_names}\n{recipes}"));

    let builds =
        format_tasks(&|task| format!("build {}: run\n  line = {}\n", task.name, task.command));
    write_file(
        dir,
        "build.ninja",
        format!("rule run\n  command = $line\n{builds}build ci: phony {all_names}\n"),
    );

    let map_by_name = |value: &dyn Fn(&Task) -> Value| -> Map<_, _> {
        tasks.iter().map(|task| (task.name.clone(), value(task))).collect()
    };
    let scripts = map_by_name(&|task| json!(task.command));
    let package = json!({ "name": "work", "packageManager": "npm@10.0.0", "scripts": scripts });
    write_file(dir, "package.json", package.to_string());
    write_file(dir, "package-lock.json", r#"{"name":"work","lockfileVersion":3,"packages":{}}"#);
    let turbo =
        map_by_name(&|task| json!({ "inputs": task.inputs, "cache": !task.inputs.is_empty() }));
    write_file(dir, "turbo.json", json!({ "tasks": turbo }).to_string());
    write_file(dir, ".gitignore", ".turbo\n.ninja_*\n");
}

pub fn build_make_command(dir: &Path) -> Command {
    build_command(dir, "make -j2 --silent --no-builtin-rules ci")
}

pub fn build_ninja_command(dir: &Path) -> Command {
    build_command(dir, "ninja -j2 --quiet ci")
}

/// just has no limit on jobs: it starts everything at once.
pub fn build_just_command(dir: &Path) -> Command {
    build_command(dir, "just --quiet ci")
}

/// `TURBO` may name the native binary, which avoids the start-up time of Node.
pub fn build_turbo_command(dir: &Path, tasks: &[Task]) -> Command {
    let program = std::env::var("TURBO").unwrap_or_else(|_| "turbo".to_owned());
    let flags = "--concurrency 2 --no-daemon --no-update-notifier --output-logs errors-only";
    let mut turbo =
        build_command(dir, &format!("{} run {flags}", shlex::try_quote(&program).unwrap()));
    turbo.args(tasks.iter().map(|task| &task.name)).env("TURBO_TELEMETRY_DISABLED", "1");
    turbo.env("npm_config_update_notifier", "false");
    turbo
}
