//! Adds entries to a user's TOML file, preserving its comments, spacing, line endings and BOM.
//!
//! `toml_edit` locates the insertion points and formats the new values. The document is never
//! rendered again, because that drops the BOM and carriage returns, and regroups dotted keys.

use std::ops::Range;

use anyhow::{Context, Result, bail};
use toml_edit::{Document, Item, Value};

const BOM: char = '\u{feff}';

/// Parses `text`, which may start with a byte order mark, for reading.
pub fn parse_table(text: &str) -> Result<toml::Table> {
    Ok(text.trim_start_matches(BOM).parse()?)
}

/// Returns `text` with `key = value` added to the top-level table `table_name`, which is created
/// if it is missing. The table must not contain `key`.
pub fn insert_entry(text: &str, table_name: &str, key: &str, value: Value) -> Result<String> {
    let document = Document::parse(text)?;
    let entry = format!("{key} = {value}");
    match document.get(table_name) {
        Some(Item::Table(table)) if table.is_dotted() || !table.is_implicit() => {
            let last_value_end =
                table.get_values().iter().filter_map(|(_, value)| Some(value.span()?.end)).max();
            let last_line_offset = match last_value_end {
                Some(offset) => offset,
                None => require_span(table.span())?.start,
            };
            let prefix = if table.is_dotted() { format!("{table_name}.") } else { String::new() };
            let offset = find_line_end(text, last_line_offset);
            Ok(insert_text(text, offset, &format!("\n{prefix}{entry}")))
        }
        // The new entry goes first, where no trailing comma or comment affects it.
        Some(Item::Value(Value::InlineTable(table))) => {
            let separator = if table.is_empty() { " " } else { "," };
            let offset = require_span(table.span())?.start + 1;
            Ok(insert_text(text, offset, &format!(" {entry}{separator}")))
        }
        // The table has no header yet.
        Some(Item::Table(_)) | None => {
            Ok(append_tables(text, &format!("[{table_name}]\n{entry}\n")))
        }
        Some(_) => bail!("`{table_name}` is not a table"),
    }
}

/// Returns `text` with `element` appended to the array `key` of the top-level table `table_name`.
/// The array and the table are created if they are missing.
///
/// `element` gets its own line if the closing bracket is on a later line than the last element.
/// A comment after the last element stays on that element's line.
pub fn append_element(text: &str, table_name: &str, key: &str, element: &str) -> Result<String> {
    let document = Document::parse(text)?;
    let Some(item) = document.get(table_name).and_then(|table| table.get(key)) else {
        return insert_entry(text, table_name, key, Value::from_iter([element]));
    };
    let array = item.as_array().with_context(|| format!("`{key}` is not an array"))?;
    let (array_span, element) = (require_span(array.span())?, Value::from(element).to_string());
    let Some(last_element) = array.iter().last() else {
        return Ok(insert_text(text, array_span.start + 1, &element));
    };
    let last_span = require_span(last_element.span())?;
    let line_end = find_line_end(text, last_span.end);
    if array_span.end <= line_end {
        return Ok(insert_text(text, last_span.end, &format!(", {element}")));
    }
    let last_line = text[..last_span.start].rsplit('\n').next().unwrap_or_default();
    let indent = &last_line[..last_line.len() - last_line.trim_start().len()];
    if text[last_span.end..line_end].trim_start().starts_with(',') {
        return Ok(insert_text(text, line_end, &format!("\n{indent}{element},")));
    }
    let text = insert_text(text, line_end, &format!("\n{indent}{element}"));
    Ok(insert_text(&text, last_span.end, ","))
}

/// Returns `text` followed by a blank line and `tables`, which is TOML with LF line endings.
pub fn append_tables(text: &str, tables: &str) -> String {
    let body = text.trim_start_matches(BOM);
    let newline_count =
        body.chars().rev().filter(|c| *c != '\r').take_while(|c| *c == '\n').count();
    let missing_newlines = if body.is_empty() { 0 } else { 2usize.saturating_sub(newline_count) };
    insert_text(text, text.len(), &("\n".repeat(missing_newlines) + tables))
}

/// Returns `text` with `addition` at the byte `offset`. The line feeds of `addition` become CRLF
/// if `text` contains one.
fn insert_text(text: &str, offset: usize, addition: &str) -> String {
    let line_ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
    [&text[..offset], &addition.replace('\n', line_ending), &text[offset..]].concat()
}

/// Returns the offset of the first line ending at or after `offset`, or else the length of `text`.
fn find_line_end(text: &str, offset: usize) -> usize {
    text[offset..].find(['\r', '\n']).map_or(text.len(), |distance| offset + distance)
}

fn require_span(span: Option<Range<usize>>) -> Result<Range<usize>> {
    span.context("the TOML parser returned no source location")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Asserts that `edit` adds exactly the text between `«` and `»` in each of `cases`, both as
    /// written and with a BOM and CRLF line endings.
    fn assert_additions(cases: &[&str], edit: fn(&str) -> Result<String>) {
        for case in cases {
            let crlf_case = format!("{BOM}# é\n{case}").replace('\n', "\r\n");
            for case in [case, crlf_case.as_str()] {
                let before: String = case.split(['«', '»']).step_by(2).collect();
                assert_eq!(edit(&before).unwrap(), case.replace(['«', '»'], ""));
            }
        }
    }

    #[test]
    fn an_element_is_appended_in_the_existing_style_of_the_array() {
        let cases = [
            "[w]\nm = [\"a\"«, \"x\"»] # note\n",
            "[w]\nm = ['a'«, \"x\"»,]",
            "[w]\nm = [«\"x\"»]\n",
            "[w]\nm = [\n\t\"a\", # ] one«\n\t\"x\",»\n\t# \"b\",\n]\n",
            "[w]\nm = [\n  \"a\"«,» # one«\n  \"x\"»\n]\n",
            "[w]\n  m = ['a',«\n  \"x\",»\n  ]\n",
            "[w]\nm = [\n  'a' ,«\n  \"x\",»\n]\n",
            "[w]\nm = [\n  'a'«,» # one, two«\n  \"x\"»\n  ,\n]\n",
            "[w]\nm = [\n  'a'«, \"x\"»]\n",
            "[w]\np.a = 1\n# crates\nm = ['a'«, \"x\"»]\np.b = 2\n",
            "w.a = 1\nv.b = 2\nw.m = ['a'«, \"x\"»]\n",
            "w.m = [\"a\"«, \"x\"»]\n",
            "w = { m = [\"a\"«, \"x\"»] }\n",
            "[w] # empty«\nm = [\"x\"]»\n\n[other]\n",
            "[w.package]\nv = 1\n«\n[w]\nm = [\"x\"]\n»",
            "[package]\nv = \"\"\"\n[w]\nm = []\"\"\"«\n\n[w]\nm = [\"x\"]\n»",
        ];
        assert_additions(&cases, |text| append_element(text, "w", "m", "x"));
    }

    #[test]
    fn an_entry_is_inserted_into_every_form_of_table() {
        let cases = [
            "[t]\nz = 1\na = [\n 2,\n] # last«\nk = 3»\n\n# next\n[u]\n",
            "[t]\na = 1«\nk = 3»\n[t.sub]\nb = 2\n",
            "t.a = 1«\nt.k = 3»\n[u]\n",
            "t.a = 1\nu.b = 2\nt.c = 3«\nt.k = 3»\nu.d = 4\n",
            "[t]\na.x = 1\nb = 2\na.y = 3«\nk = 3»\n",
            "[t.sub]\nb = 2\n[t]«\nk = 3»\n",
            "t = {« k = 3,» a = 1 }\n",
            "t = {« k = 3 »}\n",
            "[t]\na = 1«\nk = 3»",
            "[u]\na.x = 1\nb.x = 2\na.y = 3\n[t]«\nk = 3»\n",
            "[u]\n# last\n«\n[t]\nk = 3\n»",
            "[u]\n\n«[t]\nk = 3\n»",
        ];
        assert_additions(&cases, |text| insert_entry(text, "t", "k", 3.into()));
        assert_eq!(insert_entry("", "t", "k", 3.into()).unwrap(), "[t]\nk = 3\n");
    }

    #[test]
    fn mixed_line_endings_are_preserved() {
        let edited = insert_entry("[t]\na = 1\r\n[u]\n", "t", "k", 3.into()).unwrap();
        assert_eq!(edited, "[t]\na = 1\r\nk = 3\r\n[u]\n");
    }

    #[test]
    fn a_value_of_another_type_is_rejected() {
        assert!(insert_entry("t = 1", "t", "k", 3.into()).is_err());
        assert!(append_element("[w]\nm = 'a'", "w", "m", "x").is_err());
    }
}
