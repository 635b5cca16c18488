//! Any text as `mutations.toml`: valid rows, or diagnostics that can be rendered. A row that `prove` appends
//! loads back with the same text.
#![no_main]

use gatework::fuzzing::mutation::catalogue::append::{FieldValue, append_table, render_table};
use gatework::fuzzing::mutation::catalogue::{anchor, parse_catalogue};
use gatework::fuzzing::text::diagnostic::{Diagnostics, decode_source};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(text) = decode_source("mutations.toml", bytes) else { return };
    let (catalogue, diagnostics) = parse_catalogue(&text);
    let _ = (
        Diagnostics::new("mutations.toml", &text, diagnostics).to_string(),
        catalogue.list_programs(),
    );
    assert!(catalogue.specs.is_sorted_by(|a, b| a.id < b.id));
    for row in catalogue.specs.iter().filter(|row| !row.edits.is_empty()) {
        assert_eq!(catalogue.offsets[&row.id].anchors.len(), row.edits.len());
        if let Ok(mutant) = anchor::apply_edits(row, |_| Ok("fn é() {\r\n    a && b\r\n}\r\n")) {
            assert!(!mutant.files.is_empty());
        }
    }

    let new = format!("b{}", String::from_utf8_lossy(bytes));
    let texts = [("id", "a"), ("guards", "it"), ("test_file", "t.rs"), ("runner", "cargo")];
    let more_texts = [("package", "p"), ("file", "a.rs"), ("old", "a"), ("new", &new)];
    let mut fields: Vec<_> = texts
        .iter()
        .chain(&more_texts)
        .map(|(key, text)| (*key, FieldValue::Text((*text).into())))
        .collect();
    fields.push(("expect_red", FieldValue::List(vec!["t".into()])));
    let saved = append_table("# Saved on Windows\r\n", &render_table(&fields));
    let (catalogue, diagnostics) =
        parse_catalogue(&decode_source("mutations.toml", saved.as_bytes()).ok().unwrap());
    assert_eq!(diagnostics, []);
    assert_eq!(catalogue.specs[0].edits[0].new, new);
});
