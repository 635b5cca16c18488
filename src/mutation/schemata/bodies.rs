//! Finds the function bodies of a Rust file that can be replaced at run time. Works on tokens,
//! without a full parser.

use std::ops::Range;

use proc_macro2::{Delimiter, Group, Spacing, TokenStream, TokenTree};

use super::reason::OwnBuildReason;

/// Attributes whose effect does not depend on the function body. Any other attribute may be a macro
/// that inspects or rewrites it.
#[rustfmt::skip]
const BODY_PRESERVING_ATTRIBUTES: &[&str] = &[
    "doc", "cfg", "inline", "cold", "must_use", "deprecated", "track_caller", "target_feature", "no_mangle", "unsafe",
    "allow", "warn", "deny", "forbid", "expect", "rustfmt", "clippy", "automatically_derived", "macro_use", "path",
    "test", "ignore", "should_panic", "tokio", "tracing", "instrument", "async_trait", "mutants",
];

#[derive(Debug, Clone, PartialEq)]
pub struct FunctionBody {
    /// The byte range, including both braces.
    pub range: Range<usize>,
    /// Why a mutant in this body cannot use the shared build, if it cannot.
    pub own_build_reason: Option<OwnBuildReason>,
}

/// Returns the outermost function bodies in `text`, in order, excluding those in macro input.
pub fn find_function_bodies(text: &str) -> Vec<FunctionBody> {
    let mut bodies = Vec::new();
    with_tokens(text, |tokens| scan_items(tokens, false, &mut bodies));
    bodies
}

/// Returns true if all of `text` is one brace-delimited block.
pub fn is_single_block(text: &str) -> bool {
    let is_whole_text_a_block = |tokens: TokenStream| match tokens.into_iter().next() {
        Some(TokenTree::Group(group)) => {
            group.delimiter() == Delimiter::Brace && group.span().byte_range() == (0..text.len())
        }
        _ => false,
    };
    with_tokens(text, is_whole_text_a_block) == Some(true)
}

/// Calls `read` on the tokens of `text`. Returns `None` if `text` cannot be tokenized.
pub(super) fn with_tokens<T>(text: &str, read: impl FnOnce(TokenStream) -> T) -> Option<T> {
    let result = text.parse().ok().map(read);
    // `proc_macro2` keeps a copy of every parsed text until its spans are invalidated.
    proc_macro2::extra::invalidate_current_thread_spans();
    result
}

fn scan_items(tokens: TokenStream, is_under_attribute_macro: bool, bodies: &mut Vec<FunctionBody>) {
    let mut header = Vec::new();
    for token in tokens {
        match &token {
            TokenTree::Punct(punct) if punct.as_char() == ';' => header.clear(),
            TokenTree::Group(block)
                if block.delimiter() == Delimiter::Brace && !is_inside_generics(&header) =>
            {
                scan_item(&header, block, is_under_attribute_macro, bodies);
                header.clear();
            }
            _ => header.push(token),
        }
    }
}

/// Records a function, or recurses into a `mod`, `impl` or `trait`. `header` contains the tokens of
/// the item that precede `block`.
fn scan_item(
    mut header: &[TokenTree],
    block: &Group,
    mut is_under_attribute_macro: bool,
    bodies: &mut Vec<FunctionBody>,
) {
    loop {
        match header {
            [hash, TokenTree::Group(attribute), rest @ ..] if is_punct(hash, '#') => {
                is_under_attribute_macro |= !is_body_preserving(attribute.stream());
                header = rest;
            }
            [hash, bang, _, rest @ ..] if is_punct(hash, '#') && is_punct(bang, '!') => {
                header = rest
            }
            _ => break,
        }
    }
    let is_qualifier = |token: &TokenTree| match token {
        TokenTree::Ident(_) => ["pub", "default", "const", "async", "unsafe", "extern"]
            .iter()
            .any(|qualifier| is_ident(token, qualifier)),
        // The `(crate)` of `pub(crate)`, and the `"C"` of `extern "C"`.
        TokenTree::Group(_) | TokenTree::Literal(_) => true,
        TokenTree::Punct(_) => false,
    };
    let (qualifiers, rest) =
        header.split_at(header.iter().take_while(|token| is_qualifier(token)).count());
    match rest {
        [keyword, TokenTree::Ident(_), signature @ ..] if is_ident(keyword, "fn") => {
            let own_build_reason = if qualifiers.iter().any(|token| is_ident(token, "const")) {
                Some(OwnBuildReason::ConstFunction)
            } else if returns_impl(signature) {
                Some(OwnBuildReason::ReturnsImplTrait)
            } else {
                is_under_attribute_macro.then_some(OwnBuildReason::AttributeMacro)
            };
            bodies.push(FunctionBody { range: block.span().byte_range(), own_build_reason });
        }
        [keyword, ..] if ["mod", "impl", "trait"].iter().any(|name| is_ident(keyword, name)) => {
            scan_items(block.stream(), is_under_attribute_macro, bodies);
        }
        _ => {}
    }
}

fn is_body_preserving(attribute: TokenStream) -> bool {
    let tokens: Vec<_> = attribute.into_iter().collect();
    match tokens.as_slice() {
        [name, TokenTree::Group(arguments)] if is_ident(name, "cfg_attr") => {
            let arguments: Vec<_> = arguments.stream().into_iter().collect();
            let mut attributes = arguments.split(|token| is_punct(token, ',')).skip(1);
            attributes.all(|inner| {
                inner.is_empty() || is_body_preserving(inner.iter().cloned().collect())
            })
        }
        [name, ..] => BODY_PRESERVING_ATTRIBUTES.iter().any(|known| is_ident(name, known)),
        [] => false,
    }
}

fn returns_impl(signature: &[TokenTree]) -> bool {
    fn has_impl(token: &TokenTree) -> bool {
        match token {
            TokenTree::Group(group) => group.stream().into_iter().any(|inner| has_impl(&inner)),
            _ => is_ident(token, "impl"),
        }
    }
    let is_parameter_list = |index: &usize| {
        matches!(signature[*index], TokenTree::Group(_))
            && !is_inside_generics(&signature[..*index])
    };
    let parameters_index = (0..signature.len()).find(is_parameter_list);
    let return_type = &signature[parameters_index.map_or(0, |index| index + 1)..];
    // A macro may expand to an `impl Trait` type.
    let is_macro =
        |pair: &[TokenTree]| matches!(pair[0], TokenTree::Ident(_)) && is_punct(&pair[1], '!');
    return_type.iter().any(has_impl) || return_type.windows(2).any(is_macro)
}

/// Returns true if `tokens` contains an unclosed `<`, as before the block in `Buffer<{ N + 1 }>`.
fn is_inside_generics(tokens: &[TokenTree]) -> bool {
    let is_arrow = |pair: &&[TokenTree]| {
        matches!(&pair[0], TokenTree::Punct(dash) if dash.as_char() == '-' && dash.spacing() == Spacing::Joint)
            && is_punct(&pair[1], '>')
    };
    let count_brackets = |bracket| tokens.iter().filter(|token| is_punct(token, bracket)).count();
    count_brackets('<') + tokens.windows(2).filter(is_arrow).count() > count_brackets('>')
}

pub(super) fn is_ident(token: &TokenTree, name: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == name)
}

pub(super) fn is_punct(token: &TokenTree, character: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == character)
}
