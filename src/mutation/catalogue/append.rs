//! Renders a new spec as TOML and appends it to a catalogue, preserving the existing text.

/// The TOML value of one key of a spec.
#[derive(Debug, Clone, PartialEq)]
pub enum FieldValue {
    Text(String),
    List(Vec<String>),
    Number(u64),
    /// Boolean keys default to false, so false is never written.
    True,
    /// An inline table.
    Table(Vec<(&'static str, FieldValue)>),
}

/// Renders a `[[control]]` table that contains `fields` in the given order.
pub fn render_table(fields: &[(&str, FieldValue)]) -> String {
    let lines = fields.iter().map(|(key, value)| format!("{key} = {}\n", render_value(value)));
    lines.fold("[[control]]\n".to_owned(), |text, line| text + &line)
}

/// Returns `catalogue`, a blank line and `table`, using the line endings of `catalogue`.
pub fn append_table(catalogue: &str, table: &str) -> String {
    let separator = match catalogue.replace('\r', "") {
        text if text.trim_start_matches('\u{feff}').is_empty() || text.ends_with("\n\n") => "",
        text if text.ends_with('\n') => "\n",
        _ => "\n\n",
    };
    let addition = format!("{separator}{table}");
    catalogue.to_owned()
        + &if catalogue.contains("\r\n") { addition.replace('\n', "\r\n") } else { addition }
}

fn render_value(value: &FieldValue) -> String {
    match value {
        FieldValue::Text(text) => quote_string(text),
        FieldValue::List(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(|item| quote_string(item))).join(", "))
        }
        FieldValue::Number(number) => number.to_string(),
        FieldValue::True => "true".to_owned(),
        FieldValue::Table(fields) => {
            let fields: Vec<_> = fields
                .iter()
                .map(|(key, value)| format!("{key} = {}", render_value(value)))
                .collect();
            format!("{{ {} }}", fields.join(", "))
        }
    }
}

/// Quotes `text` as a single-line TOML string, so the file's line endings cannot change the value.
fn quote_string(text: &str) -> String {
    if text.contains(['"', '\\']) && !text.contains(|c: char| c == '\'' || c.is_control()) {
        return format!("'{text}'");
    }
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' | '\n' | '\r' | '\t' => quoted.extend(character.escape_default()),
            _ if character.is_control() => quoted += &format!("\\u{:04X}", u32::from(character)),
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}
