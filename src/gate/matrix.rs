//! Expands a gate with a `matrix` into its cells.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::probe::Prober;
use crate::cargo::CargoInvocation;
use crate::config::{Axis, Gate, SpannedString};
use crate::model::job::{self, GateInstance};
use crate::model::plan::CellFilter;
use crate::text::diagnostic::format_suggestion;

const MAX_CELLS: usize = 100_000;

/// Counts the matrix cells of one run, to enforce `MAX_CELLS`.
#[derive(Default)]
pub struct CellCounter(AtomicUsize);

impl CellCounter {
    fn reserve_cells(&self, cell_count: usize) -> Result<()> {
        let add_cells =
            |total: usize| total.checked_add(cell_count).filter(|total| *total <= MAX_CELLS);
        ensure!(
            self.0.try_update(Ordering::SeqCst, Ordering::SeqCst, add_cells).is_ok(),
            "the matrix has {cell_count} cells, and the limit is {MAX_CELLS} in one run"
        );
        Ok(())
    }
}

/// Returns a cell for each combination of the axis values of `matrix` that `filter` selects.
pub fn expand_matrix(
    matrix: &GateInstance,
    filter: &CellFilter,
    counter: &CellCounter,
    prober: &Prober,
) -> Result<Vec<GateInstance>> {
    let gate = matrix.get_gate();
    let mut axes = Vec::new();
    for (variable, axis) in gate.matrix.iter().flat_map(|axes| axes.iter()) {
        let mut values = list_axis_values(gate, axis, prober)
            .with_context(|| format!("matrix variable {variable}"))?;
        let mut seen = HashSet::new();
        values.retain(|value| seen.insert(value.clone()));
        ensure!(!values.is_empty(), "the matrix is empty: {variable} has no value");
        axes.push((variable.as_str(), values));
    }
    counter.reserve_cells(
        axes.iter().map(|(_, values)| values.len()).fold(1, usize::saturating_mul),
    )?;

    let mut cells = vec![matrix.clone()];
    for (variable, values) in &axes {
        let add_value = |cell: &GateInstance, value: &String| {
            let mut cell = cell.clone();
            cell.cell_values.push(((*variable).to_owned(), value.clone()));
            cell
        };
        cells = (cells.iter())
            .flat_map(|cell| values.iter().map(|value| add_value(cell, value)))
            .collect();
    }
    select_cells(cells, filter)
}

/// Keeps the cells that `filter` selects or requires. Fails if it names a cell that does not exist.
fn select_cells(mut cells: Vec<GateInstance>, filter: &CellFilter) -> Result<Vec<GateInstance>> {
    let names: Vec<String> = cells.iter().map(GateInstance::format_name).collect();
    let mut requested = filter.only.iter().chain(&filter.skip).chain(&filter.require);
    if let Some(unknown) = requested.find(|name| !names.contains(name)) {
        let suggestion = format_suggestion(unknown, names.iter().map(String::as_str));
        bail!("no cell is named `{unknown}`{suggestion}");
    }
    if !filter.only.is_empty() {
        cells.retain(|cell| {
            let name = cell.format_name();
            filter.only.contains(&name) || filter.require.contains(&name)
        });
    }
    Ok(cells)
}

fn list_axis_values(gate: &Gate, axis: &Axis, prober: &Prober) -> Result<Vec<String>> {
    match axis {
        Axis::Each(values) => values.iter().map(|value| prober.expand_variables(value)).collect(),
        Axis::Lines(command) => {
            let argv = prober.parse_command(command)?;
            let output = prober.run_command(&argv, gate.timeout.map(|timeout| timeout.0))?;
            ensure!(output.exit.is_success(), "`{command}`: {}\n{}", output.exit, output.stderr);
            let lines = output.stdout.lines().map(str::trim).filter(|line| !line.is_empty());
            Ok(lines.map(str::to_owned).collect())
        }
        Axis::Glob(pattern) => {
            let paths = prober.run.files.expand_glob(&prober.expand_variables(pattern)?)?;
            let values = paths.into_iter().map(|path| path.into_os_string().into_string());
            values.collect::<Result<_, _>>().map_err(|path| anyhow!("{path:?} is not UTF-8"))
        }
        Axis::Packages => list_packages(gate, &[], prober),
        Axis::PackagesExcept(excluded) => list_packages(gate, excluded, prober),
    }
}

/// The names of the members of the Cargo workspace in `gate`'s directory, without `excluded`.
fn list_packages(gate: &Gate, excluded: &[SpannedString], prober: &Prober) -> Result<Vec<String>> {
    let (cargo, root) = (&prober.run.cargo, &prober.run.workspace.root);
    // A `dir` that uses a matrix variable cannot be expanded yet, so the root is used instead.
    let lookup = |name: &str| prober.variables.lookup_utf8(name);
    let dir = job::resolve_working_directory(root, gate.dir.as_ref(), &lookup);
    if !(gate.needs.is_empty() && gate.after.is_empty() && gate.after_any.is_empty()) {
        // A gate that ran before this one may have added or removed a member.
        cargo.invalidate_queries();
    }
    let invocation =
        CargoInvocation::new_default_build(cargo, dir.as_ref().unwrap_or(root), prober.variables);
    let mut names: Vec<_> =
        invocation.load_metadata()?.packages.iter().map(|package| package.name.clone()).collect();
    for template in excluded {
        let excluded_name = prober.expand_variables(template)?;
        let Some(index) = names.iter().position(|name| *name == excluded_name) else {
            let suggestion = format_suggestion(&excluded_name, names.iter().map(String::as_str));
            bail!("the workspace has no package `{excluded_name}`{suggestion}");
        };
        names.remove(index);
    }
    Ok(names)
}
