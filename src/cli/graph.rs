//! `graph [NAME…]`: prints the dependency graph of the gates as text, Mermaid or DOT.

use anyhow::Result;
use clap::{ArgMatches, Command};

use super::flags;
use super::registry::CommandSpec;
use crate::config::graph::DependencyKind;
use crate::gate::context;
use crate::model::plan::{self, PlannedGate};
use crate::model::report::Status;
use crate::report::console;
use crate::report::text::to_single_line;
use crate::workspace::Workspace;

pub const COMMAND: CommandSpec = CommandSpec {
    name: "graph",
    about: "Show which gates wait for which",
    declare_args,
    execute: |matches, _| print_graph(matches),
    needs_reaper: false,
};

#[derive(Clone, Copy)]
enum Format {
    Text,
    Mermaid,
    Dot,
}

struct Node {
    label: String,
    /// The index of each node that this one waits for, which is lower than its own.
    dependencies: Vec<(usize, DependencyKind)>,
}

fn declare_args(command: Command) -> Command {
    const FORMATS: &[(&str, Format)] =
        &[("text", Format::Text), ("mermaid", Format::Mermaid), ("dot", Format::Dot)];
    let format = flags::declare_option("format", "FORMAT", "The notation")
        .value_parser(flags::create_choice_parser(FORMATS))
        .default_value("text");
    command.args([flags::declare_names(), format]).args(flags::declare_filter_flags())
}

fn print_graph(matches: &ArgMatches) -> Result<Status> {
    let workspace = Workspace::find()?;
    let request = flags::read_selection(matches, workspace.config());
    let plan = plan::build_plan(&workspace.graph, &request, &|_| None)?;
    let secrets = context::collect_secrets(&workspace);
    let create_node = |gate: PlannedGate| {
        let name = to_single_line(&secrets.mask_text(workspace.graph.get_name(gate.index)));
        let is_matrix = workspace.graph.get_gate(gate.index).matrix.is_some();
        Node {
            label: if is_matrix { name + "[…]" } else { name }, dependencies: gate.dependencies
        }
    };
    let nodes: Vec<Node> = plan.gates.into_iter().map(create_node).collect();
    console::print(&match flags::read_required(matches, "format") {
        Format::Text => render_text(&nodes),
        Format::Mermaid => render_mermaid(&nodes),
        Format::Dot => render_dot(&nodes),
    })?;
    Ok(Status::Success)
}

/// Returns the field of `gates.ron` that declares a dependency of this `kind`.
fn get_field_name(kind: DependencyKind) -> &'static str {
    match kind {
        DependencyKind::Needs => "needs",
        DependencyKind::After => "after",
        DependencyKind::AfterAny => "after_any",
    }
}

fn render_text(nodes: &[Node]) -> String {
    let mut text = String::new();
    for node in nodes {
        text += &format!("{}\n", node.label);
        for &(dependency, kind) in &node.dependencies {
            text += &format!("  {} {}\n", get_field_name(kind), nodes[dependency].label);
        }
    }
    text
}

fn render_mermaid(nodes: &[Node]) -> String {
    // Mermaid interprets HTML, Markdown, icons and its own directives even inside quotes.
    let escape_char =
        |character: char| match character.is_ascii_punctuation() && !"-.,/[]".contains(character) {
            true => format!("#{};", u32::from(character)),
            false => character.to_string(),
        };
    let mut text = String::from("flowchart LR\n");
    for (index, node) in nodes.iter().enumerate() {
        let label: String = node.label.chars().map(escape_char).collect();
        text += &format!("  g{index}[\"{label}\"]\n");
        for &(dependency, kind) in &node.dependencies {
            text += &match kind {
                DependencyKind::Needs => format!("  g{dependency} --> g{index}\n"),
                _ => format!("  g{dependency} -.->|{}| g{index}\n", get_field_name(kind)),
            };
        }
    }
    text
}

fn render_dot(nodes: &[Node]) -> String {
    let mut text = String::from("digraph gates {\n  rankdir=LR;\n  node [shape=box];\n");
    for (index, node) in nodes.iter().enumerate() {
        let label = node.label.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
        text += &format!("  g{index} [label=\"{label}\"];\n");
        for &(dependency, kind) in &node.dependencies {
            let attributes = match kind {
                DependencyKind::Needs => String::new(),
                _ => format!(" [style=dashed, label={}]", get_field_name(kind)),
            };
            text += &format!("  g{dependency} -> g{index}{attributes};\n");
        }
    }
    text + "}\n"
}
