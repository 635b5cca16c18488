//! Anchor matching and the application of edits.

use crate::mutation::catalogue::anchor::{AnchorError, apply_edits};
use crate::mutation::catalogue::test_support::{CARGO_RUNNER, parse_spec};

/// Returns the mutated text, and whether the anchor matched as CRLF.
fn mutate_source(fields: &str, source: &str) -> Result<(String, bool), AnchorError> {
    let mutant = apply_edits(&parse_spec(&[CARGO_RUNNER, fields]), |_| Ok(source))?;
    Ok((mutant.files[0].text.clone(), mutant.matched_crlf))
}

#[test]
fn an_anchor_must_match_exactly_once() {
    let edit = "file = 'f'\nold = 'x.y'\nnew = 'z'";
    assert_eq!(mutate_source(edit, "xay x.y").unwrap(), ("xay z".into(), false));
    assert_eq!(mutate_source(edit, "xay").unwrap_err().to_string(), "`old` is not in f");
    assert_eq!(
        mutate_source(edit, "x.y x.y").unwrap_err().to_string(),
        "`old` matches 2 times in f, and must match once"
    );
}

#[test]
fn an_lf_anchor_is_retried_as_crlf_only_when_it_has_no_exact_match() {
    let edit = "file = 'f'\nold = \"a\\nb\"\nnew = \"c\\nd\"";
    assert_eq!(mutate_source(edit, "a\r\nb\r\n").unwrap(), ("c\r\nd\r\n".into(), true));
    assert_eq!(mutate_source(edit, "a\r\nb a\nb").unwrap(), ("a\r\nb c\nd".into(), false));
}

#[test]
fn edits_apply_in_order_and_must_leave_a_change() {
    let format_edits = |final_text| {
        format!(
            "edits = [{{ file = 'f', old = 'a', new = 'b' }}, {{ file = './f', old = 'b', new = '{final_text}' }}]"
        )
    };
    assert_eq!(mutate_source(&format_edits("c"), "a").unwrap(), ("c".into(), false));
    assert!(
        mutate_source(&format_edits("a"), "a").unwrap_err().to_string().contains("undo each other")
    );
}

#[test]
fn a_scope_bounds_the_search() {
    let edit = "file = 'f'\nold = 'x'\nnew = 'y'\nscope = { after = 'two', before = 'fn' }";
    assert_eq!(
        mutate_source(edit, "fn one x fn two x fn three x").unwrap(),
        ("fn one x fn two y fn three x".into(), false)
    );
    assert_eq!(
        mutate_source(edit, "x two fn x").unwrap_err().to_string(),
        "`old` is not in the scope in f"
    );
    assert!(mutate_source(edit, "two x").unwrap_err().to_string().contains("`scope.before`"));
}
