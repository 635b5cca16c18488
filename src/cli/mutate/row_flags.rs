//! Converts the flags of `mutate prove` into the fields of a catalogue row. The catalogue loader
//! validates them afterwards.

use anyhow::{Result, ensure};
use clap::{Arg, ArgAction, ArgMatches, value_parser};

use crate::cli::flags;
use crate::mutation::catalogue::append::FieldValue;

/// How a flag's values become a TOML value.
#[derive(Clone, Copy)]
enum FieldKind {
    Text,
    Seconds,
    /// No value: the field is `true`.
    Switch,
    /// A list with one element for each occurrence of the flag.
    Repeated,
    /// A list, given with commas.
    CommaList,
    /// A list of every value up to the next flag.
    WordList,
    /// A list of all remaining words, including those that look like flags.
    Remainder,
}

/// The flag, TOML key and kind of each field, in the order in which a row is written.
/// A dotted key is nested in an inline table.
const FIELDS: &[(&str, &str, FieldKind)] = &[
    ("id", "id", FieldKind::Text),
    ("guards", "guards", FieldKind::Text),
    ("file", "file", FieldKind::Text),
    ("old", "old", FieldKind::Text),
    ("new", "new", FieldKind::Text),
    ("scope-after", "scope.after", FieldKind::Text),
    ("scope-before", "scope.before", FieldKind::Text),
    ("test-file", "test_file", FieldKind::Text),
    ("runner", "runner", FieldKind::Text),
    ("package", "package", FieldKind::Text),
    ("target", "target", FieldKind::Text),
    ("features", "features", FieldKind::CommaList),
    ("no-default-features", "no_default_features", FieldKind::Switch),
    ("all-features", "all_features", FieldKind::Switch),
    ("ignored", "ignored", FieldKind::Text),
    ("select", "select", FieldKind::Text),
    ("select-filter", "select.filter", FieldKind::Text),
    ("select-tests", "select.tests", FieldKind::CommaList),
    ("command", "command", FieldKind::Remainder),
    ("test-count-pattern", "test_count_pattern", FieldKind::Text),
    ("catch-on", "catch_on", FieldKind::Text),
    ("output-normalize", "output_normalize", FieldKind::Repeated),
    ("expect-red", "expect_red", FieldKind::WordList),
    ("expect-message", "expect_message", FieldKind::Text),
    ("signal-is-catch", "signal_is_catch", FieldKind::Text),
    ("only", "only", FieldKind::Switch),
    ("platform", "platforms", FieldKind::Repeated),
    ("desk-only", "desk_only", FieldKind::Text),
    ("timeout-s", "timeout_s", FieldKind::Seconds),
    ("build-timeout-s", "build_timeout_s", FieldKind::Seconds),
];

/// Declares one flag for each field.
pub fn declare_field_flags() -> impl Iterator<Item = Arg> {
    FIELDS.iter().map(|(flag, key, kind)| {
        // Every occurrence is kept, so that `read_field` can refuse a repeated scalar.
        let arg = Arg::new(flag).long(flag).action(ArgAction::Append);
        let arg = arg.help(format!("The field `{key}`")).help_heading("Fields of the row");
        match kind {
            FieldKind::Text | FieldKind::Repeated => {
                arg.value_name("TEXT").allow_hyphen_values(true)
            }
            FieldKind::Seconds => arg.value_name("SECONDS").value_parser(value_parser!(u64)),
            FieldKind::Switch => arg.action(ArgAction::Count),
            FieldKind::CommaList => {
                arg.value_name("A,B").value_delimiter(',').allow_hyphen_values(true)
            }
            FieldKind::WordList => arg.value_name("TEXT").num_args(1..),
            FieldKind::Remainder => {
                (arg.value_name("WORD").num_args(1..).allow_hyphen_values(true))
                    .help(format!("The field `{key}`: all the words after this flag"))
            }
        }
    })
}

/// Returns the keys and values of the new row, in the order in which they are written.
pub fn read_fields(matches: &ArgMatches) -> Result<Vec<(&'static str, FieldValue)>> {
    let get_default = |key| match key {
        "runner" if matches.contains_id("command") => Some(FieldValue::Text("command".into())),
        "runner" => Some(FieldValue::Text("cargo".into())),
        "expect_red" => Some(FieldValue::List(Vec::new())),
        _ => None,
    };
    let mut fields: Vec<(&str, FieldValue)> = Vec::new();
    for &(flag, key, kind) in FIELDS {
        let Some(value) = read_field(matches, flag, kind)?.or_else(|| get_default(key)) else {
            continue;
        };
        match (key.split_once('.'), fields.last_mut()) {
            (Some((table, nested_key)), Some((last_key, FieldValue::Table(entries))))
                if *last_key == table =>
            {
                entries.push((nested_key, value))
            }
            (Some((table, nested_key)), _) => {
                fields.push((table, FieldValue::Table(vec![(nested_key, value)])))
            }
            (None, _) => fields.push((key, value)),
        }
    }
    Ok(fields)
}

/// Returns `None` if `flag` is absent. Fails if it is repeated and its field is not a list.
fn read_field(matches: &ArgMatches, flag: &str, kind: FieldKind) -> Result<Option<FieldValue>> {
    let mut values: Vec<FieldValue> = match kind {
        FieldKind::Text => {
            flags::read_strings(matches, flag).into_iter().map(FieldValue::Text).collect()
        }
        FieldKind::Seconds => {
            matches.get_many(flag).unwrap_or_default().copied().map(FieldValue::Number).collect()
        }
        FieldKind::Switch => vec![FieldValue::True; matches.get_count(flag).into()],
        FieldKind::Repeated | FieldKind::CommaList | FieldKind::WordList | FieldKind::Remainder => {
            let elements = flags::read_strings(matches, flag);
            return Ok((!elements.is_empty()).then_some(FieldValue::List(elements)));
        }
    };
    ensure!(values.len() <= 1, "--{flag} is given twice");
    Ok(values.pop())
}
