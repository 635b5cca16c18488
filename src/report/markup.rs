//! Escapes untrusted text for XML and HTML.

use super::text::sanitize_text;

/// Escapes `text` for element content and for double-quoted attributes. Line feeds become
/// character references: an attribute then preserves them, and a blank line cannot end an HTML
/// block inside Markdown.
pub fn escape_markup(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in sanitize_text(text).chars() {
        match character {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '"' => escaped.push_str("&quot;"),
            '\n' => escaped.push_str("&#10;"),
            '\t' => escaped.push_str("&#9;"),
            _ => escaped.push(character),
        }
    }
    escaped
}
