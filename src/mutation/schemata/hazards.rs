//! Scans Rust source for constructs that could make a mutant behave differently in the shared build
//! than in a separate build.

use std::collections::BTreeSet;

use proc_macro2::{TokenStream, TokenTree};

use super::bodies::{is_ident, is_punct, with_tokens};

/// Lints that a mutant can trigger outside the edited code. In the shared build the original body
/// is still present, which would suppress them.
#[rustfmt::skip]
const MASKED_LINTS: &[&str] = &[
    "warnings", "unused", "dead_code", "unused_imports", "unused_variables", "unused_mut", "unused_assignments",
    "unused_macros", "unused_macro_rules", "unused_extern_crates", "unused_crate_dependencies", "redundant_imports",
    "unconditional_recursion", "unused_lifetimes", "unfulfilled_lint_expectations",
];

/// Macros that embed the content of a file or directory in the program.
const EMBEDDING_MACROS: [&str; 3] = ["include_str", "include_bytes", "include_dir"];

/// Macros and attributes that are known not to embed a file's text. Any other may be procedural,
/// and may read a file that its arguments name.
#[rustfmt::skip]
const NON_EMBEDDING_NAMES: &[&str] = &[
    "assert", "assert_eq", "assert_ne", "concat", "eprintln", "format", "include", "matches", "panic", "print",
    "println", "vec", "write", "writeln", "cfg_attr", "doc", "path",
];

/// The wildcard in `Hazards::embedded_file_names`, for a file name that cannot be determined.
pub const ANY_SOURCE_FILE: &str = "*.rs";

/// The findings for one file.
#[derive(Debug, Default, PartialEq)]
pub struct Hazards {
    /// The file denies one of `MASKED_LINTS`.
    pub denies_unused: bool,
    /// The Rust files, without directories, whose text this file reads during the build.
    pub embedded_file_names: BTreeSet<String>,
    /// The file runs cargo, whose build would not contain the switch.
    pub runs_cargo: bool,
}

/// Scans `text`, the content of `path`. In a build script, or in a file that defines a macro that
/// embeds its argument, every string literal that names a Rust file counts as embedding it.
pub fn find_hazards(path: &str, text: &str, is_build_script: bool) -> Hazards {
    let mut hazards = Hazards::default();
    let prefilter_patterns = ["deny", "forbid", "include_", "Command::new", "escargot", ".rs\""];
    if is_build_script || prefilter_patterns.iter().any(|pattern| text.contains(pattern)) {
        with_tokens(text, |tokens| {
            let is_embedding = is_build_script || embeds_macro_parameter(tokens.clone(), false);
            scan_tokens(tokens, path, is_embedding, &mut hazards);
        });
    }
    hazards
}

pub fn get_file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// `is_embedding` is true where a string literal in `tokens` may be the path of an embedded file.
fn scan_tokens(tokens: TokenStream, path: &str, is_embedding: bool, hazards: &mut Hazards) {
    let tokens: Vec<_> = tokens.into_iter().collect();
    for (index, token) in tokens.iter().enumerate() {
        match (&tokens[..index], token) {
            ([.., level], TokenTree::Group(lints))
                if is_ident(level, "deny") || is_ident(level, "forbid") =>
            {
                let lints: Vec<_> = lints.stream().into_iter().collect();
                let is_masked = |lint: &[TokenTree]| {
                    lint.len() == 1 && MASKED_LINTS.iter().any(|name| is_ident(&lint[0], name))
                };
                hazards.denies_unused |= lints.split(|token| is_punct(token, ',')).any(is_masked);
            }
            ([.., name, bang], TokenTree::Group(arguments)) if is_punct(bang, '!') => {
                if is_embedding && is_ident(name, "file") {
                    hazards.embedded_file_names.insert(get_file_name(path).to_owned());
                }
                let is_embedding = is_embedding || is_embedding_macro(name);
                if matches!(name, TokenTree::Ident(_)) {
                    scan_macro_arguments(name, arguments.stream(), hazards);
                }
                scan_tokens(arguments.stream(), path, is_embedding, hazards);
            }
            ([.., hash], TokenTree::Group(attribute)) if is_punct(hash, '#') => {
                if let Some(name) = attribute.stream().into_iter().next() {
                    scan_macro_arguments(&name, attribute.stream(), hazards);
                }
                scan_tokens(attribute.stream(), path, is_embedding, hazards);
            }
            ([.., type_name, _, _, new], TokenTree::Group(program))
                if is_ident(type_name, "Command") && is_ident(new, "new") =>
            {
                let program = program.to_string().to_lowercase();
                hazards.runs_cargo |= program.contains("cargo") && !program.contains("cargo_");
            }
            (_, TokenTree::Ident(name)) if name == "escargot" => hazards.runs_cargo = true,
            (_, TokenTree::Group(group)) => {
                scan_tokens(group.stream(), path, is_embedding, hazards)
            }
            (_, TokenTree::Literal(literal)) if is_embedding => {
                hazards
                    .embedded_file_names
                    .extend(parse_source_name(&literal.to_string()).map(str::to_owned));
            }
            _ => {}
        }
    }
}

/// Records the Rust files that are named in the `arguments` of the macro or attribute `name`.
fn scan_macro_arguments(name: &TokenTree, arguments: TokenStream, hazards: &mut Hazards) {
    if NON_EMBEDDING_NAMES.iter().any(|known| is_ident(name, known)) {
        return;
    }
    for token in arguments {
        match token {
            TokenTree::Group(group) => scan_macro_arguments(name, group.stream(), hazards),
            // A message such as "cannot read {name}.rs" must not count as embedding every file.
            TokenTree::Literal(literal) => {
                let text = literal.to_string();
                hazards.embedded_file_names.extend(
                    parse_source_name(&text)
                        .filter(|name| *name != ANY_SOURCE_FILE)
                        .map(str::to_owned),
                );
            }
            _ => {}
        }
    }
}

fn is_embedding_macro(name: &TokenTree) -> bool {
    EMBEDDING_MACROS.iter().any(|macro_name| is_ident(name, macro_name))
}

/// Returns true if a macro definition passes a `$parameter` to one of `EMBEDDING_MACROS`.
fn embeds_macro_parameter(tokens: TokenStream, is_embedding: bool) -> bool {
    let tokens: Vec<_> = tokens.into_iter().collect();
    tokens.iter().enumerate().any(|(index, token)| match (&tokens[..index], token) {
        ([.., name, _], TokenTree::Group(group)) if is_embedding_macro(name) => {
            embeds_macro_parameter(group.stream(), true)
        }
        (_, TokenTree::Group(group)) => embeds_macro_parameter(group.stream(), is_embedding),
        _ => is_embedding && is_punct(token, '$'),
    })
}

/// Returns the name of the Rust file in a string `literal`. A bare extension, a pattern or a `src`
/// directory gives `ANY_SOURCE_FILE`.
fn parse_source_name(literal: &str) -> Option<&str> {
    let path = literal.split('"').nth(1)?.trim_end_matches('/');
    match get_file_name(path.rsplit('=').next()?) {
        "src" | ".rs" => Some(ANY_SOURCE_FILE),
        name if name.ends_with(".rs") => {
            Some(if name.contains(['*', '{']) { ANY_SOURCE_FILE } else { name })
        }
        _ => None,
    }
}
