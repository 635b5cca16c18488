//! Formats the two-column tables of names and descriptions in `list`, `plan` and `--help`.

use crate::config::Gate;
use crate::report::text::to_single_line;

/// A longer name overflows its own row, instead of widening the column.
const MAX_NAME_WIDTH: usize = 32;

/// Returns the width of a column that holds `names`.
pub fn compute_name_width<'a>(names: impl Iterator<Item = &'a str>) -> usize {
    names.map(|name| name.chars().count()).max().unwrap_or(0).min(MAX_NAME_WIDTH)
}

/// Formats one indented row, with `name` padded to `name_width`.
pub fn format_row(name: &str, description: &str, name_width: usize) -> String {
    format!("  {:name_width$}  {}\n", to_single_line(name), to_single_line(description.trim()))
}

/// Returns the `about` of `gate`, or else its command.
pub fn describe_gate(gate: &Gate) -> &str {
    gate.about.as_deref().or(gate.run.as_deref()).unwrap_or("(script)")
}
