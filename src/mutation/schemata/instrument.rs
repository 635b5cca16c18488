//! Generates the instrumented source of the shared build, and attributes its compile errors to
//! mutants.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use super::eligibility::MutatedBody;
use super::reason::OwnBuildReason;
use super::switch::{self, Switch};
use crate::mutation::catalogue::layout::WorkspaceLayout;

/// Appended to each instrumented file while the tests run. Those files then contain plain source
/// under their old modification times, so a build that a test starts could be stale. This makes
/// such a build fail, also with the switch off.
pub const REBUILD_GUARD: &str =
    "\n#[cfg(not(doctest))]\ncompile_error!(\"gatework: this row needs a build of its own\");\n";

/// Triggers every lint about unused code that a mutant could trigger, so it fails to compile if
/// compiler flags or a manifest deny one of them.
const UNUSED_LINT_PROBE: &str = "fn gatework_unused_lint_probe<'lifetime>(variable: u8) {
    #[expect(unused_parens)]
    let _unfulfilled = 0;
    use ::std::mem::swap;
    macro_rules! orphan { () => {}; }
    let mut constant = 0;
    let mut overwritten = constant;
    overwritten = 1;
    gatework_unused_lint_probe(overwritten)
}";

/// The generated text of one file, and the mutants that each part of it belongs to.
#[derive(Debug, Default)]
pub struct InstrumentedFile {
    pub text: String,
    /// An inner region precedes the regions that contain it.
    regions: Vec<Region>,
    newline_count: usize,
}

/// A compile error in `lines` excludes the mutants in `switches` from the shared build.
#[derive(Debug)]
struct Region {
    lines: RangeInclusive<usize>,
    switches: Vec<Switch>,
    reason: OwnBuildReason,
}

impl InstrumentedFile {
    fn push_str(&mut self, text: &str) {
        self.newline_count += text.bytes().filter(|byte| *byte == b'\n').count();
        self.text += text;
    }

    /// Calls `write`, and records the lines that it appends as one region.
    fn push_region(
        &mut self,
        switches: Vec<Switch>,
        reason: OwnBuildReason,
        write: impl FnOnce(&mut Self),
    ) {
        let first_line = self.newline_count + 1;
        write(self);
        self.regions.push(Region { lines: first_line..=self.newline_count + 1, switches, reason });
    }
}

/// Returns the instrumented files by path: each edited file, and every crate root of its package.
///
/// `mutants` contains the switch value and the mutated bodies of each mutant. `get_source` returns
/// the unmutated text of a path.
pub fn instrument_sources<'s>(
    mutants: &[(Switch, &[MutatedBody])],
    layout: &WorkspaceLayout,
    switch_path: &str,
    get_source: impl Fn(&str) -> &'s str,
) -> BTreeMap<String, InstrumentedFile> {
    // By path and then by the offset of the function body, the mutated variants of that body.
    let mut functions_by_file =
        BTreeMap::<&str, BTreeMap<usize, Vec<(Switch, &MutatedBody)>>>::new();
    // By path, the package name and the mutants in that package.
    let mut crate_roots = BTreeMap::<&str, (&str, Vec<Switch>)>::new();
    for (switch, body) in
        mutants.iter().flat_map(|(switch, bodies)| bodies.iter().map(|body| (*switch, body)))
    {
        let functions = functions_by_file.entry(&body.file).or_default();
        functions.entry(body.original_range.start).or_default().push((switch, body));
        let Some(package) = layout.find_owner(&body.file) else { continue };
        for root in &package.crate_roots {
            functions_by_file.entry(root).or_default();
            crate_roots.entry(root).or_insert((&package.name, Vec::new())).1.push(switch);
        }
    }

    let mut files = BTreeMap::new();
    for (path, functions) in functions_by_file {
        let (source, mut file, mut copied_len) = (get_source(path), InstrumentedFile::default(), 0);
        for variants in functions.values() {
            let range = variants[0].1.original_range.clone();
            file.push_str(&source[copied_len..range.start]);
            push_function_body(&mut file, &source[range.clone()], variants);
            copied_len = range.end;
        }
        file.push_str(&source[copied_len..]);
        if let Some((package, switches)) = crate_roots.remove(path) {
            let module = switch::generate_switch_module(switch_path, package);
            file.push_str("\n");
            file.push_region(switches.clone(), OwnBuildReason::SwitchDoesNotCompile, |file| {
                file.push_str(&module)
            });
            file.push_str("\n");
            file.push_region(switches, OwnBuildReason::UnusedCodeDenied, |file| {
                file.push_str(UNUSED_LINT_PROBE)
            });
        }
        files.insert(path.to_owned(), file);
    }
    files
}

/// Appends a body that matches on the switch value and runs one of `variants`, or `original_body`.
fn push_function_body(
    file: &mut InstrumentedFile,
    original_body: &str,
    variants: &[(Switch, &MutatedBody)],
) {
    // Each body is emitted twice. If it defines an item that is visible outside it, such as an
    // `impl`, the copies conflict, so no mutant can depend on an item from another body.
    let format_arms =
        |pattern: &str, body: &str| format!("{pattern} if false => {body}\n{pattern} => {body}");
    let switches = variants.iter().map(|(switch, _)| *switch).collect();
    file.push_region(switches, OwnBuildReason::FunctionDoesNotCompile, |file| {
        file.push_str("{ match crate::gatework_switch::get_value() {\n");
        for (switch, body) in variants {
            let arms = format_arms(&switch.to_string(), &body.text);
            file.push_region(vec![*switch], OwnBuildReason::MutantDoesNotCompile, |file| {
                file.push_str(&arms)
            });
            file.push_str("\n");
        }
        // The original body comes last, so its line numbers shift more than those of any mutated
        // body. A test that depends on line numbers therefore fails with the switch off too.
        file.push_str(&(format_arms("_", original_body) + "\n} }"));
    });
}

/// Returns the mutants that the errors in `output` belong to. `output` is in cargo's short message
/// format.
pub fn attribute_errors(
    files: &BTreeMap<String, InstrumentedFile>,
    output: &str,
    layout: &WorkspaceLayout,
) -> BTreeMap<Switch, OwnBuildReason> {
    let locations: BTreeSet<_> = output.lines().filter_map(parse_error_location).collect();
    let mut reasons = BTreeMap::new();
    for (path, line) in locations {
        let regions =
            files.get(&layout.relativize_path(path)).map_or([].as_slice(), |file| &file.regions);
        if let Some(region) = regions.iter().find(|region| region.lines.contains(&line)) {
            reasons.extend(region.switches.iter().map(|switch| (*switch, region.reason)));
        }
    }
    reasons
}

/// Parses the path and line number from `PATH:LINE:COLUMN: error...`.
fn parse_error_location(line: &str) -> Option<(&str, usize)> {
    let mut parts = line.split_once(": error")?.0.rsplitn(3, ':').skip(1);
    let line_number = parts.next()?.parse().ok()?;
    Some((parts.next()?, line_number))
}
