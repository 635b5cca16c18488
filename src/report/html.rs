//! Renders the report as one self-contained HTML page, without scripts or external resources.

use std::collections::{HashMap, HashSet};
use std::ptr;

use super::critical_path::{Node, RunGraph};
use super::final_report::FinalReport;
use super::gate_result::{format_gate_label, format_statistics, is_root_failure};
use super::markup::escape_markup;
use super::summary::{format_status, format_totals, get_status_color};
use super::text::{format_duration, format_label, truncate_line};
use crate::model::outcome::Verdict;
use crate::model::report::{GateRecord, Report};

const STYLESHEET: &str = include_str!("page.css");

// The dimensions of the graph, in pixels. Each node occupies one cell of a grid.
const NODE_WIDTH: usize = 200;
const NODE_HEIGHT: usize = 28;
const CELL_WIDTH: usize = 250;
const CELL_HEIGHT: usize = 38;
const GRAPH_MARGIN: usize = 2;

/// How many monospace columns fit in [`NODE_WIDTH`].
const MAX_LABEL_WIDTH: usize = 23;

pub fn render_page(final_report: &FinalReport) -> String {
    let (report, status) = (final_report.report, final_report.get_status());
    let (status_class, status) = (get_status_color(status), format_status(status));
    let totals = format_totals(report);
    let graph = RunGraph::from_records(&report.gates);
    let errors: String = (final_report.errors.iter())
        .map(|error| format!("<p class=\"error\">{}</p>\n", escape_markup(error)))
        .collect();
    let sections = [
        ("Failures", render_results(final_report, |gate| gate.outcome.verdict.is_failure())),
        ("Skipped, so not checked", render_skipped_gates(report)),
        ("Notes", render_results(final_report, has_notes_without_failure)),
        ("Timeline", render_timeline(report, &graph)),
        ("Critical path", render_critical_path(&graph)),
        ("Graph", render_graph(&graph)),
    ];
    let sections: String = (sections.iter())
        .filter(|(_, body)| !body.is_empty())
        .map(|(title, body)| format!("<h2>{title}</h2>\n{body}"))
        .collect();
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{status}: {totals}</title>
<style>
{STYLESHEET}</style>
<h1><span class="{status_class}">{status}</span>: {totals}</h1>
<p class="dimmed">{}</p>
{errors}{sections}</html>
"#,
        escape_markup(&format_commit_and_platform(report)),
    )
}

fn format_commit_and_platform(report: &Report) -> String {
    let commit = match &report.commit {
        Some(commit) if report.dirty => format!("Commit {commit} with uncommitted changes"),
        Some(commit) => format!("Commit {commit}"),
        None => "No commit".to_owned(),
    };
    format!("{commit}, on {} {}", report.host.os, report.host.arch)
}

fn has_notes_without_failure(gate: &GateRecord) -> bool {
    !gate.outcome.verdict.is_failure() && !gate.outcome.notes.is_empty()
}

fn render_headline(gate: &GateRecord) -> String {
    let (verdict, name) = (gate.outcome.verdict, escape_markup(&format_gate_label(gate)));
    let reason = gate.outcome.reason.as_ref().map(|reason| format!(": {}", escape_markup(reason)));
    let reason = reason.unwrap_or_default();
    format!(r#"<span class="{verdict}">{verdict}</span> <b>{name}</b>{reason}"#)
}

/// Renders the headline and details of each gate that `is_included` accepts, root failures first.
fn render_results(final_report: &FinalReport, is_included: fn(&GateRecord) -> bool) -> String {
    let mut gates: Vec<_> =
        final_report.report.gates.iter().filter(|gate| is_included(gate)).collect();
    gates.sort_by_key(|gate| !is_root_failure(gate));
    let render_result = |gate: &GateRecord| {
        let headline = render_headline(gate);
        match escape_markup(&final_report.format_details(gate)).as_str() {
            "" => format!("<p>{headline}</p>\n"),
            details => {
                format!(
                    "<details open><summary>{headline}</summary><pre>{details}</pre></details>\n"
                )
            }
        }
    };
    gates.into_iter().map(render_result).collect()
}

fn render_skipped_gates(report: &Report) -> String {
    let skipped = report.gates.iter().filter(|gate| gate.outcome.verdict == Verdict::Skipped);
    skipped.map(|gate| format!("<p>{}</p>\n", render_headline(gate))).collect()
}

/// Renders a table with one row for each gate, and a bar from its start time to its finish time.
fn render_timeline(report: &Report, graph: &RunGraph) -> String {
    let finish_times = (report.gates.iter())
        .filter_map(|gate| Some(gate.started_ms?.saturating_add(gate.outcome.duration_ms)));
    let total_ms = finish_times.fold(report.duration_ms.max(1), u64::max);
    let to_percent = |milliseconds: u64| 100.0 * milliseconds as f64 / total_ms as f64;
    // Merged reports can repeat a name, so records are identified by address.
    let critical_records: HashSet<_> = graph.iter_critical_records().map(ptr::from_ref).collect();
    let render_row = |gate: &GateRecord| {
        let verdict = gate.outcome.verdict;
        let bar = gate.started_ms.map(|started_ms| {
            let (left, width) = (to_percent(started_ms), to_percent(gate.outcome.duration_ms));
            let style = format!("margin-left:{left:.2}%;width:{width:.2}%");
            format!(r#"<div class="bar {verdict}" style="{style}"></div>"#)
        });
        format!(
            "<tr{}><td>{}<td class=\"{verdict}\">{verdict}<td class=\"dimmed\">{}<td>{}\n",
            get_class_attribute(critical_records.contains(&ptr::from_ref(gate))),
            escape_markup(&format_gate_label(gate)),
            format_statistics(gate),
            bar.unwrap_or_default(),
        )
    };
    let mut gates: Vec<_> = report.gates.iter().collect();
    gates.sort_by_key(|gate| gate.started_ms.unwrap_or(u64::MAX));
    let rows: String = gates.into_iter().map(render_row).collect();
    let total = format_duration(total_ms);
    format!(
        "<table>\n<tr><th>Gate<th>Verdict<th>Statistics<th>0<span>{total}</span>\n{rows}</table>\n"
    )
}

fn get_class_attribute(is_critical: bool) -> &'static str {
    if is_critical { r#" class="critical""# } else { "" }
}

fn render_critical_path(graph: &RunGraph) -> String {
    if graph.critical_path.is_empty() {
        return String::new();
    }
    let durations = graph.iter_critical_records().map(|gate| gate.outcome.duration_ms);
    let steps = graph.iter_critical_records().map(|gate| {
        let label = escape_markup(&format_gate_label(gate));
        format!("<b>{label}</b> ({})", format_duration(gate.outcome.duration_ms))
    });
    format!(
        "<p>{}</p>\n<p class=\"dimmed\">The longest chain of dependent gates, drawn in bold. \
         No number of jobs makes the run shorter than its {}.</p>\n",
        steps.collect::<Vec<_>>().join(" → "),
        format_duration(durations.fold(0, u64::saturating_add))
    )
}

/// Renders the graph as SVG. A node's column is its depth, so its dependencies are to its left.
fn render_graph(graph: &RunGraph) -> String {
    let RunGraph { nodes, critical_path } = graph;
    let path_indices: HashMap<usize, usize> = critical_path.iter().copied().zip(0..).collect();
    let column_count = nodes.iter().map(|node| node.depth + 1).max().unwrap_or(0);
    let mut row_counts = vec![0; column_count];
    let assign_position = |node: &Node| {
        let row = row_counts[node.depth];
        row_counts[node.depth] += 1;
        (node.depth * CELL_WIDTH + GRAPH_MARGIN, row * CELL_HEIGHT + GRAPH_MARGIN)
    };
    let positions: Vec<(usize, usize)> = nodes.iter().map(assign_position).collect();
    let (mut edges, mut boxes) = (String::new(), String::new());
    for (index, node) in nodes.iter().enumerate() {
        for &dependency in &node.dependencies {
            let is_critical = (path_indices.get(&dependency))
                .is_some_and(|path_index| critical_path.get(path_index + 1) == Some(&index));
            edges += &render_edge(positions[dependency], positions[index], is_critical);
        }
        boxes += &render_node(node, positions[index], path_indices.contains_key(&index));
    }
    let width = column_count * CELL_WIDTH;
    let height = row_counts.iter().max().unwrap_or(&0) * CELL_HEIGHT;
    format!(
        "<div class=\"graph\"><svg width=\"{width}\" height=\"{height}\">\n{edges}{boxes}</svg></div>\n"
    )
}

/// Renders a curve between the nodes whose top-left corners are `source` and `target`.
fn render_edge(source: (usize, usize), target: (usize, usize), is_critical: bool) -> String {
    let (x0, y0) = (source.0 + NODE_WIDTH, source.1 + NODE_HEIGHT / 2);
    let (x1, y1) = (target.0, target.1 + NODE_HEIGHT / 2);
    let (mid_x, class) = (x0.midpoint(x1), get_class_attribute(is_critical));
    format!("<path{class} d=\"M{x0} {y0}C{mid_x} {y0} {mid_x} {y1} {x1} {y1}\"/>\n")
}

/// Renders a labelled box in the colour of the node's worst verdict.
fn render_node(node: &Node, (x, y): (usize, usize), is_critical: bool) -> String {
    let verdicts = node.records.iter().map(|gate| gate.outcome.verdict);
    let verdict = verdicts.max().unwrap_or(Verdict::Error);
    let mut label = format_label(node.name, node.records[0].host.as_ref());
    if node.records.len() > 1 {
        label += &format!(" ×{}", node.records.len());
    }
    format!(
        "<g class=\"{verdict}{}\" transform=\"translate({x} {y})\"><title>{}: {verdict}</title>\
         <rect width=\"{NODE_WIDTH}\" height=\"{NODE_HEIGHT}\" rx=\"5\"/>\
         <text x=\"9\" y=\"19\">{}</text></g>\n",
        if is_critical { " critical" } else { "" },
        escape_markup(&label),
        escape_markup(&truncate_line(&label, MAX_LABEL_WIDTH)),
    )
}
