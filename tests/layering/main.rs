//! Checks the source tree against the code map in `docs/architecture.md`.

mod import_graph;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

use self::import_graph::{Crate, ImportGraph, SourceFile};

const PURE_ATTRIBUTE: &str = "#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]";
const NO_VIOLATIONS: [&str; 0] = [];

static SOURCE: LazyLock<Crate> =
    LazyLock::new(|| Crate::parse(&|module| read_file(&find_source_path(&module.join("::")))));

/// The modules of the code map, by module path.
struct CodeMap {
    /// The layer of each top-level module. Layer 1 is the lowest.
    layers: BTreeMap<String, usize>,
    pure_modules: BTreeSet<String>,
}

impl CodeMap {
    /// Reads the table rows `| LAYER | MODULE | RESPONSIBILITY | PURE MODULES |`.
    fn load() -> CodeMap {
        let mut map = CodeMap { layers: BTreeMap::new(), pure_modules: BTreeSet::new() };
        for line in read_file("docs/architecture.md").lines() {
            let cells: Vec<_> = line.split('|').map(str::trim).collect();
            let ["", layer, module, _, pure, ""] = cells[..] else { continue };
            let Ok(layer) = layer.parse() else { continue };
            map.layers.extend(parse_module_paths(module).map(|module| (module, layer)));
            map.pure_modules.extend(parse_module_paths(if pure == "all" { module } else { pure }));
        }
        map
    }

    fn is_pure(&self, module: &str) -> bool {
        self.pure_modules.iter().any(|pure| is_within(module, pure))
    }

    /// The imports that do not go to a lower layer, or that go from a pure module to one with I/O.
    fn find_violations(&self, graph: &ImportGraph) -> Vec<String> {
        let is_violation = |(from, to): &(&String, &String)| {
            let crosses_features = get_top_level(from) != get_top_level(to);
            (crosses_features && self.get_layer(to) >= self.get_layer(from))
                || (self.is_pure(from) && !self.is_pure(to))
        };
        iter_edges(graph).filter(is_violation).map(|(from, to)| format!("{from} -> {to}")).collect()
    }

    /// The crate root is above every layer.
    fn get_layer(&self, module: &str) -> usize {
        if module.is_empty() { usize::MAX } else { self.layers[get_top_level(module)] }
    }
}

/// The module paths of the file and directory names that `cell` has in backticks.
fn parse_module_paths(cell: &str) -> impl Iterator<Item = String> {
    let names = cell.split('`').skip(1).step_by(2);
    names.map(|name| name.trim_end_matches(".rs").trim_end_matches('/').replace('/', "::"))
}

fn get_top_level(module: &str) -> &str {
    module.split("::").next().unwrap()
}

fn is_within(module: &str, ancestor: &str) -> bool {
    module.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

fn iter_edges(graph: &ImportGraph) -> impl Iterator<Item = (&String, &String)> {
    graph.iter().flat_map(|(from, targets)| targets.iter().map(move |to| (from, to)))
}

/// The modules of each import cycle, sorted and separated by spaces.
fn find_cycles(imports: &ImportGraph) -> Vec<String> {
    let mut graph = DiGraph::<&str, ()>::new();
    let nodes: BTreeMap<_, _> = imports.keys().map(|name| (name, graph.add_node(name))).collect();
    graph.extend_with_edges(iter_edges(imports).map(|(from, to)| (nodes[from], nodes[to])));
    let cycles = kosaraju_scc(&graph).into_iter().filter(|component| component.len() > 1);
    let format_cycle = |cycle: Vec<_>| {
        let names: BTreeSet<&str> = cycle.into_iter().map(|node| graph[node]).collect();
        Vec::from_iter(names).join(" ")
    };
    cycles.map(format_cycle).collect()
}

fn read_file(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path))
        .unwrap_or_else(|error| panic!("cannot read {path}: {error}"))
}

/// The path, relative to the package, of the file of `module`.
fn find_source_path(module: &str) -> String {
    let stem = format!("src/{}", module.replace("::", "/"));
    match module {
        "" => "src/lib.rs".to_owned(),
        _ if Path::new(env!("CARGO_MANIFEST_DIR")).join(&stem).is_dir() => format!("{stem}/mod.rs"),
        _ => format!("{stem}.rs"),
    }
}

/// This crate, with `extra_code` appended to the file of `module`.
fn append_code(module: &str, extra_code: &str) -> Crate {
    let mut edited = SOURCE.clone();
    let file = SourceFile::parse(&(read_file(&find_source_path(module)) + extra_code));
    edited.0.insert(module.split("::").map(str::to_owned).collect(), file);
    edited
}

/// The modules outside `cli` and `report` that print or colour text.
fn find_printing_modules(source: &Crate) -> Vec<String> {
    let printing = source.0.iter().filter(|(_, file)| {
        let macros = ["print", "println", "eprint", "eprintln", "dbg"];
        macros.iter().any(|name| file.macro_names.contains(*name))
            || file.paths.iter().any(|path| path[0] == "owo_colors")
    });
    let names = printing.map(|(module, _)| module.join("::"));
    names.filter(|module| !matches!(get_top_level(module), "cli" | "report")).collect()
}

#[test]
fn the_code_map_lists_exactly_the_top_level_modules() {
    let modules: BTreeSet<_> = SOURCE.0.keys().filter_map(|module| module.first()).collect();
    assert_eq!(modules, CodeMap::load().layers.keys().collect());
}

#[test]
fn modules_import_only_from_lower_layers_and_pure_modules_only_from_pure_ones() {
    assert_eq!(CodeMap::load().find_violations(&SOURCE.build_import_graph()), NO_VIOLATIONS);
}

#[test]
fn no_files_import_each_other_in_a_cycle() {
    assert_eq!(find_cycles(&SOURCE.build_import_graph()), NO_VIOLATIONS);
}

#[test]
fn only_cli_and_report_print() {
    assert_eq!(find_printing_modules(&SOURCE), NO_VIOLATIONS);
}

#[test]
fn exactly_the_pure_modules_forbid_the_io_apis() {
    let modules = SOURCE.0.keys().map(|module| module.join("::"));
    let has_attribute = |module: &String| {
        read_file(&find_source_path(module)).lines().any(|line| line == PURE_ATTRIBUTE)
    };
    assert_eq!(BTreeSet::from_iter(modules.filter(has_attribute)), CodeMap::load().pure_modules);
}

#[test]
fn cargo_mutants_examines_exactly_the_pure_modules() {
    let config: toml::Table = read_file(".cargo/mutants.toml").parse().unwrap();
    let get_list = |key: &str| -> BTreeSet<String> {
        let values = config[key].as_array().unwrap().iter();
        values.map(|value| value.as_str().unwrap().to_owned()).collect()
    };
    let pure_modules = CodeMap::load().pure_modules;
    let to_glob = |module: &String| find_source_path(module).replace("/mod.rs", "/**/*.rs");
    assert_eq!(get_list("examine_globs"), pure_modules.iter().map(to_glob).collect());
    let filters = pure_modules.iter().map(|module| format!("{module}::"));
    assert_eq!(get_list("additional_cargo_test_args"), filters.chain(["--".to_owned()]).collect());
}

#[test]
fn an_added_cycle_inside_a_feature_is_found_in_every_spelling() {
    for code in [
        "use super::task::GateTask;",
        "use crate::gate::{GateTask as Alias};",
        "use crate::gate; type Alias = gate::GateTask;",
        "fn create() { vec![super::GateTask::clone]; }",
        "mod inner { type Alias = super::super::GateTask; }",
    ] {
        let cycles = find_cycles(&append_code("gate::context", code).build_import_graph());
        let [cycle] = &cycles[..] else { panic!("{code} gave the cycles {cycles:?}") };
        assert!(cycle.contains("gate::context") && cycle.contains("gate::task"), "{code}: {cycle}");
    }
}

#[test]
fn added_violations_of_the_layer_rules_are_found() {
    let map = CodeMap::load();
    for (module, code, expected) in [
        ("workspace", "use crate::gate::context::RunContext;", "workspace -> gate::context"),
        ("workspace", "use crate::cargo::JobInvocations;", "workspace -> cargo::detect"),
        ("model", "pub use crate::workspace::Workspace;", "model -> workspace"),
        ("gate::verdict", "use super::context::RunContext;", "gate::verdict -> gate::context"),
    ] {
        let graph = append_code(module, code).build_import_graph();
        assert_eq!(map.find_violations(&graph), [expected]);
    }
    let source = append_code("run", "fn log() { assert!({ println!(); true }); }");
    assert_eq!(find_printing_modules(&source), ["run"]);
}
