//! Parses and validates `gates.ron`.

use ron::error::{Error, SpannedError};
use ron::extensions::Extensions;

use super::graph::Graph;
use super::schema::{Config, FILE_NAME};
use super::validate::validate_graph;
use crate::text::diagnostic::{self, Diagnostic, Diagnostics, format_suggestion};

/// Larger files are rejected without being parsed.
pub const MAX_FILE_BYTES: usize = 16 << 20;
/// The recursion limit of the RON parser. `Not(…)` uses two levels, and `All([…])` four.
const MAX_RECURSION_DEPTH: usize = 128;

/// Parses the contents of `gates.ron`. The error holds the first syntax error, or else all
/// validation errors.
pub fn parse_config(bytes: &[u8]) -> Result<Graph, Diagnostics> {
    if bytes.len() > MAX_FILE_BYTES {
        let message = format!("the file is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20);
        return Err(Diagnostics::new(FILE_NAME, "", vec![Diagnostic::new(None, message)]));
    }
    let source = diagnostic::decode_source(FILE_NAME, bytes)?;
    let render_errors = |diagnostics| Diagnostics::new(FILE_NAME, &source, diagnostics);
    let config: Config = ron::Options::default()
        .with_default_extension(Extensions::IMPLICIT_SOME)
        .with_recursion_limit(MAX_RECURSION_DEPTH)
        .from_str(&source)
        .map_err(|error| render_errors(vec![convert_syntax_error(&source, &error)]))?;
    let graph = Graph::new(config);
    let diagnostics = validate_graph(&graph, &source);
    if diagnostics.is_empty() { Ok(graph) } else { Err(render_errors(diagnostics)) }
}

/// Converts a RON error into a diagnostic at a byte offset, with a suggestion for a misspelt name.
fn convert_syntax_error(source: &str, error: &SpannedError) -> Diagnostic {
    let line_start: usize =
        source.split_inclusive('\n').take(error.span.end.line - 1).map(str::len).sum();
    let column: usize =
        source[line_start..].chars().take(error.span.end.col - 1).map(char::len_utf8).sum();
    let end = line_start + column;
    let report_unknown = |kind: &str, found: &str, expected: &[&str]| {
        let mut help = format_suggestion(found, expected.iter().copied());
        if help.is_empty() {
            help = format!("; expected one of {}", expected.join(", "));
        }
        let offset = source[..end].rfind(found).unwrap_or(end);
        Diagnostic::new(Some(offset), format!("unknown {kind} `{found}`{help}"))
    };
    match &error.code {
        Error::NoSuchStructField { expected, found, .. } => {
            report_unknown("field", found, expected)
        }
        Error::NoSuchEnumVariant { expected, found, .. } => report_unknown("name", found, expected),
        Error::ExceededRecursionLimit => Diagnostic::new(
            Some(end),
            "this is nested more deeply than the limit, which allows 25 levels of predicates",
        ),
        Error::ExpectedNamedStructLike(_) if source.trim().is_empty() => Diagnostic::new(
            None,
            "the file is empty; the minimal configuration is `(gates: {\"name\": (run: \"…\")})`",
        ),
        other => Diagnostic::new(Some(end), other.to_string()),
    }
}
