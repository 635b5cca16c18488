//! Reads typed values from one TOML table. An invalid value adds a diagnostic and reading
//! continues, so that one pass reports every error.

use std::collections::BTreeSet;
use std::time::Duration;

use regex_lite::Regex;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::spec::{Pattern, TEST_PLACEHOLDER};
use crate::text::diagnostic::{Diagnostic, format_suggestion};

/// Timeouts are clamped to this value. Longer ones would overflow `Instant` on some systems.
const MAX_TIMEOUT_SECONDS: u64 = 365 * 24 * 3600;

/// Reading stops at this many diagnostics: each uses far more memory than the text that caused it.
pub const MAX_DIAGNOSTICS: usize = 1000;

/// Whether an argv is run once per test name, and therefore contains `TEST_PLACEHOLDER`.
#[derive(Clone, Copy, PartialEq)]
pub enum Placeholder {
    Required,
    Forbidden,
}

/// One table and the diagnostics found in it. The `read_*` methods that return an `Option` return
/// `None` for a missing key without reporting it: use `require_keys` for that.
pub struct TableReader<'a> {
    table: &'a DeTable<'a>,
    /// The byte offset of the table header, where a missing key is reported.
    header_offset: usize,
    pub diagnostics: Vec<Diagnostic>,
}

impl<'a> TableReader<'a> {
    /// Reports every key of `table` that is not in `known_keys`.
    pub fn new(table: &'a DeTable<'a>, header_offset: usize, known_keys: &[&str]) -> Self {
        let mut diagnostics = Vec::new();
        for key in table.keys().filter(|key| !known_keys.contains(&key.get_ref().as_ref())) {
            let hint = format_suggestion(key.get_ref(), known_keys.iter().copied());
            diagnostics.push(Diagnostic::new(
                Some(key.span().start),
                format!("unknown key `{key}`{hint}"),
            ));
        }
        TableReader { table, header_offset, diagnostics }
    }

    pub fn get(&self, key: &str) -> Option<&'a Spanned<DeValue<'a>>> {
        self.table.get(key)
    }

    pub fn has_key(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// Returns the byte offset of the value of `key`, or of the table header if `key` is missing.
    pub fn get_offset(&self, key: &str) -> usize {
        self.get(key).map_or(self.header_offset, |value| value.span().start)
    }

    pub fn report_error(&mut self, key: &str, message: impl Into<String>) {
        self.diagnostics.push(Diagnostic::new(Some(self.get_offset(key)), message));
    }

    pub fn require_keys(&mut self, keys: &[&str]) {
        for key in keys {
            if !self.has_key(key) {
                self.report_error(key, format!("`{key}` is missing"));
            }
        }
    }

    /// Reports each of `keys` that is present. `condition` completes "cannot be used".
    pub fn forbid_keys(&mut self, keys: &[&str], condition: &str) {
        for key in keys {
            if self.has_key(key) {
                self.report_error(key, format!("`{key}` cannot be used {condition}"));
            }
        }
    }

    pub fn require_all_or_none(&mut self, keys: &[&str]) {
        let Some(present_key) = keys.iter().find(|key| self.has_key(key)) else { return };
        for key in keys {
            if !self.has_key(key) {
                self.report_error(present_key, format!("`{present_key}` needs `{key}`"));
            }
        }
    }

    /// Converts the value of `key`, and reports `expected_type` if `convert` returns `None`.
    fn read_value<T>(
        &mut self,
        key: &str,
        expected_type: &str,
        convert: impl Fn(&'a DeValue<'a>) -> Option<T>,
    ) -> Option<T> {
        let value = convert(self.get(key)?.get_ref());
        if value.is_none() {
            self.report_error(key, format!("`{key}` must be {expected_type}"));
        }
        value
    }

    pub fn read_string(&mut self, key: &str) -> Option<String> {
        self.read_value(key, "a string", DeValue::as_str).map(str::to_owned)
    }

    pub fn read_nonblank_string(&mut self, key: &str) -> Option<String> {
        let text = self.read_string(key)?;
        if text.trim().is_empty() {
            self.report_error(key, format!("`{key}` is empty"));
            return None;
        }
        Some(text)
    }

    /// Reads a path inside the repository. Removes `.` components and repeated slashes, so that
    /// paths can be compared as strings.
    pub fn read_path(&mut self, key: &str) -> Option<String> {
        let path = self.read_nonblank_string(key)?;
        let components: Vec<&str> =
            path.split('/').filter(|component| !matches!(*component, "" | ".")).collect();
        let is_forbidden = |component: &&str| {
            *component == ".." || component.eq_ignore_ascii_case(".git") || component.contains('\0')
        };
        if path.starts_with('/') || components.is_empty() || components.iter().any(is_forbidden) {
            let rule = "must be a relative path inside the repository, without `..` or `.git`";
            self.report_error(key, format!("`{key}` {rule}"));
            return None;
        }
        Some(components.join("/"))
    }

    pub fn read_choice(&mut self, key: &str, choices: &[&'static str]) -> Option<&'static str> {
        let value = self.read_string(key)?;
        let choice = choices.iter().copied().find(|choice| *choice == value);
        if choice.is_none() {
            self.report_error(
                key,
                format!("`{key}` must be `{}`, not `{value}`", choices.join("` or `")),
            );
        }
        choice
    }

    /// Returns false if `key` is missing or invalid.
    pub fn read_bool(&mut self, key: &str) -> bool {
        self.read_value(key, "true or false", DeValue::as_bool).unwrap_or(false)
    }

    /// Reads a positive number of seconds. Returns `default` if `key` is missing or invalid.
    pub fn read_timeout(&mut self, key: &str, default: Duration) -> Duration {
        let to_seconds = |value: &DeValue| {
            let integer = value.as_integer()?;
            u64::from_str_radix(integer.as_str(), integer.radix())
                .ok()
                .filter(|seconds| *seconds > 0)
        };
        let seconds = self.read_value(key, "a whole number of seconds above zero", to_seconds);
        seconds.map_or(default, |seconds| Duration::from_secs(seconds.min(MAX_TIMEOUT_SECONDS)))
    }

    pub fn read_strings(&mut self, key: &str) -> Option<Vec<String>> {
        self.read_value(key, "a list of strings", |value| {
            value
                .as_array()?
                .iter()
                .map(|item| item.get_ref().as_str().map(str::to_owned))
                .collect()
        })
    }

    pub fn read_nonempty_strings(&mut self, key: &str) -> Option<Vec<String>> {
        let strings = self.read_strings(key)?;
        if strings.is_empty() {
            self.report_error(key, format!("`{key}` is empty"));
            return None;
        }
        Some(strings)
    }

    pub fn read_argv(&mut self, key: &str, placeholder: Placeholder) -> Option<Vec<String>> {
        let argv = self.read_nonempty_strings(key)?;
        let placeholder_count =
            argv.iter().filter(|argument| argument.contains(TEST_PLACEHOLDER)).count();
        let has_one_placeholder =
            placeholder_count == 1 && argv.iter().any(|argument| argument == TEST_PLACEHOLDER);
        if argv[0].trim().is_empty() || argv.iter().any(|argument| argument.contains('\0')) {
            self.report_error(
                key,
                format!("`{key}` must start with a program, and contain no NUL"),
            );
        } else if placeholder == Placeholder::Required && !has_one_placeholder {
            self.report_error(
                key,
                format!("`{key}` must contain `{TEST_PLACEHOLDER}` once, as a whole element"),
            );
        } else if placeholder == Placeholder::Forbidden && placeholder_count > 0 {
            self.report_error(
                key,
                format!("`{key}` is not run per test, so it cannot contain `{TEST_PLACEHOLDER}`"),
            );
        }
        Some(argv)
    }

    /// Compiles `regex`, which is part of the value of `key`.
    pub fn compile_pattern(&mut self, key: &str, regex: &str) -> Option<Pattern> {
        let cause = match Regex::new(regex) {
            Ok(compiled) if !regex.is_empty() => return Some(Pattern(compiled)),
            Ok(_) => "it is empty".to_owned(),
            Err(error) => error.to_string(),
        };
        self.report_error(key, format!("`{key}` contains an invalid regular expression: {cause}"));
        None
    }

    /// Reports the invalid and the duplicate test names in `names`, the value of `key`.
    pub fn validate_test_names(&mut self, key: &str, names: &[String]) {
        // Cargo would parse a leading dash as a flag. For a custom `command` its meaning is
        // unknown.
        let is_dash_reserved = !self.has_key("command");
        let mut seen_names = BTreeSet::new();
        for name in names {
            let is_flag = is_dash_reserved && name.starts_with('-');
            if name.is_empty() || name.trim() != name || name.contains(char::is_control) || is_flag
            {
                self.report_error(key, format!("{name:?} is not a valid test name"));
            } else if !seen_names.insert(name) {
                self.report_error(key, format!("`{key}` names `{name}` twice"));
            }
        }
    }

    /// Calls `read` on the nested table under `key`, and collects its diagnostics.
    pub fn read_table<T>(
        &mut self,
        key: &str,
        known_keys: &[&str],
        read: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<T> {
        let table = self.read_value(key, "a table", DeValue::as_table)?;
        let mut nested = TableReader::new(table, self.get_offset(key), known_keys);
        let value = read(&mut nested);
        self.diagnostics.append(&mut nested.diagnostics);
        value
    }

    /// Calls `read` on each table of the array under `key`, and collects their diagnostics.
    pub fn read_tables<T>(
        &mut self,
        key: &str,
        known_keys: &[&str],
        mut read: impl FnMut(&mut Self) -> Option<T>,
    ) -> Vec<T> {
        let tables: Option<Vec<_>> = self.read_value(key, "a list of tables", |value| {
            value
                .as_array()?
                .iter()
                .map(|item| Some((item.get_ref().as_table()?, item.span().start)))
                .collect()
        });
        let mut values = Vec::new();
        for (table, header_offset) in tables.unwrap_or_default() {
            if self.diagnostics.len() >= MAX_DIAGNOSTICS {
                break;
            }
            let mut nested = TableReader::new(table, header_offset, known_keys);
            values.extend(read(&mut nested));
            self.diagnostics.append(&mut nested.diagnostics);
        }
        values
    }
}
