//! Formats untrusted text, durations and verdicts for display.

use owo_colors::Style;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::model::host_label::HostLabel;
use crate::model::outcome::Verdict;
use crate::model::secrets::Secrets;
use crate::text::ansi::strip_ansi;

/// The length of the longest verdict, `timed-out`.
pub const VERDICT_WIDTH: usize = 9;

/// Removes ANSI escape sequences, and replaces control characters other than line feeds and tabs
/// with U+FFFD. A carriage return that would overwrite a line becomes a line feed.
pub fn sanitize_text(text: &str) -> String {
    let stripped = strip_ansi(text);
    let mut sanitized = String::with_capacity(stripped.len());
    let mut characters = stripped.chars().peekable();
    while let Some(character) = characters.next() {
        sanitized.push(match character {
            '\r' if matches!(characters.peek(), None | Some('\n' | '\r')) => continue,
            '\r' => '\n',
            '\n' | '\t' => character,
            // These are not control characters, but XML forbids them.
            '\u{fffe}' | '\u{ffff}' => char::REPLACEMENT_CHARACTER,
            _ if character.is_control() => char::REPLACEMENT_CHARACTER,
            _ => character,
        });
    }
    sanitized
}

/// Sanitizes `text` and then masks `secrets`, so that an escape sequence cannot hide a secret.
pub fn sanitize_and_mask(text: &str, secrets: &Secrets) -> String {
    secrets.mask_text(&sanitize_text(text))
}

/// Replaces every control character of `text`, including line feeds, with a space.
pub fn to_single_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Formats a gate's `name` and `host` as one sanitized line, such as `test on arm`.
pub fn format_label(name: &str, host: Option<&HostLabel>) -> String {
    let label = host.map_or_else(|| name.to_owned(), |host| format!("{name} on {host}"));
    sanitize_text(&label).replace(['\n', '\t'], " ")
}

/// Prefixes the first line of `text` with `first_prefix`, and the others with `rest_prefix`.
/// Each line loses its trailing whitespace and ends in a line feed.
pub fn indent_lines(first_prefix: &str, rest_prefix: &str, text: &str) -> String {
    let prefixes = std::iter::once(first_prefix).chain(std::iter::repeat(rest_prefix));
    let lines = prefixes.zip(text.trim_end().split('\n'));
    lines.map(|(prefix, line)| format!("{prefix}{line}").trim_end().to_owned() + "\n").collect()
}

/// Shortens `line` to `max_width` terminal columns, including a final `…` if it was longer.
pub fn truncate_line(line: &str, max_width: usize) -> String {
    let get_width = |character: char| character.width().unwrap_or(0);
    if line.chars().map(get_width).sum::<usize>() <= max_width {
        return line.to_owned();
    }
    let mut used_width = 0;
    let prefix = line.chars().take_while(|character| {
        used_width += get_width(*character);
        used_width < max_width
    });
    prefix.chain((max_width > 0).then_some('…')).collect()
}

/// Appends spaces to `text` until it occupies `width` terminal columns.
pub fn pad_to_width(text: &str, width: usize) -> String {
    format!("{text}{}", " ".repeat(width.saturating_sub(text.width())))
}

/// Formats `milliseconds` with about three significant digits, such as `999ms` or `1m01s`.
pub fn format_duration(milliseconds: u64) -> String {
    match milliseconds / 1000 {
        0 => format!("{milliseconds}ms"),
        seconds @ 1..60 => format!("{seconds}.{}s", milliseconds % 1000 / 100),
        seconds => format_seconds(seconds),
    }
}

/// Formats `seconds` as `59s`, `1m01s` or `1h02m`.
pub fn format_seconds(seconds: u64) -> String {
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        _ => format!("{}h{:02}m", seconds / 3600, seconds % 3600 / 60),
    }
}

/// Adds ANSI colours to text, if they are enabled.
#[derive(Clone, Copy)]
pub struct Painter {
    pub is_enabled: bool,
}

impl Painter {
    pub const NO_COLOR: Painter = Painter { is_enabled: false };

    /// Gives `text` the colour of `verdict`.
    pub fn paint_verdict(self, verdict: Verdict, text: &str) -> String {
        let style = match verdict {
            Verdict::Passed | Verdict::Cached => Style::new().green(),
            Verdict::Skipped => Style::new().yellow(),
            Verdict::Blocked | Verdict::Cancelled => Style::new().red(),
            Verdict::Failed | Verdict::TimedOut | Verdict::Error => Style::new().red().bold(),
        };
        self.apply_style(style, text)
    }

    pub fn paint_dimmed(self, text: &str) -> String {
        self.apply_style(Style::new().dimmed(), text)
    }

    /// Gives `text` the colour of a running gate.
    pub fn paint_running(self, text: &str) -> String {
        self.apply_style(Style::new().cyan(), text)
    }

    fn apply_style(self, style: Style, text: &str) -> String {
        match self.is_enabled && !text.is_empty() {
            true => style.style(text).to_string(),
            false => text.to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sanitizing_removes_escape_sequences_and_keeps_the_text_between_them() {
        for (input, expected) in [
            ("\x1b[1;31merror\x1b(B\x1b[m: é\r\n", "error: é\n"),
            ("\x1b]8;;file:///x\x1b\\link\x1b]8;;\x07!", "link!"),
            ("\x1b]0;never closed\nnext", "\nnext"),
            ("10%\r20%\r", "10%\n20%"),
            ("a\0b\u{9b}c\u{ffff}\x1b", "a\u{fffd}b\u{fffd}c\u{fffd}"),
        ] {
            assert_eq!(sanitize_text(input), expected);
        }
    }

    #[test]
    fn a_line_is_truncated_by_columns_and_not_by_characters() {
        assert_eq!(truncate_line("abcd", 4), "abcd");
        assert_eq!(truncate_line("abcde", 4), "abc…");
        assert_eq!(truncate_line("日本語", 4), "日…");
        assert_eq!(truncate_line("a", 0), "");
    }

    #[test]
    fn durations_have_about_three_significant_digits() {
        let formatted = [999, 1050, 59_999, 61_000, 3_720_000].map(format_duration);
        assert_eq!(formatted, ["999ms", "1.0s", "59.9s", "1m01s", "1h02m"]);
    }
}
