//! Parses and validates the text of `mutations.toml`, reporting all errors in one pass.

use std::collections::BTreeSet;

use toml::de::{DeTable, DeValue};

use super::fields::{MAX_DIAGNOSTICS, Placeholder, TableReader};
use super::load_runner::read_runner;
use super::spec::{
    Catalogue, DEFAULT_BUILD_TIMEOUT, DEFAULT_TIMEOUT, Edit, ExpectedMessage, ExpectedOutcome,
    MutantSpec, PrebuildStep, Runner, Scope, SpecOffsets, TestSelection,
};
use crate::text::diagnostic::{Diagnostic, format_suggestion};

#[rustfmt::skip]
const SPEC_KEYS: &[&str] = &[
    "id", "guards", "test_file", "runner", "expect_red", "file", "old", "new", "edits", "scope",
    "package", "target", "features", "no_default_features", "all_features", "ignored", "select",
    "expect_message", "only", "signal_is_catch", "hub", "hub_targets", "equivalent", "equivalent_guard",
    "unreachable", "desk_only", "platforms", "timeout_s", "build_timeout_s",
    "command", "test_count_pattern", "list_command", "broad_command", "broad_report", "broad_id", "junit_class",
    "catch_on", "output_normalize", "prebuild",
];

/// Values of Rust's `target_os`.
#[rustfmt::skip]
const PLATFORMS: &[&str] = &[
    "linux", "macos", "windows", "android", "ios", "tvos", "watchos", "visionos", "freebsd", "netbsd", "openbsd",
    "dragonfly", "solaris", "illumos", "aix", "haiku", "hurd", "redox", "fuchsia", "cygwin", "nto", "vxworks",
    "emscripten", "wasi", "hermit", "espidf", "horizon", "vita", "l4re", "uefi", "none", "unknown",
];

const MIN_HUB_REASON_CHARS: usize = 20;

/// Returns the valid specs in `text`, and the diagnostics for everything else. `text` must have LF
/// line endings and no byte order mark.
pub fn parse_catalogue(text: &str) -> (Catalogue, Vec<Diagnostic>) {
    let (document, syntax_errors) = DeTable::parse_recoverable(text);
    if !syntax_errors.is_empty() {
        // The recovered document is unreliable, so it is not validated.
        let mut diagnostics: Vec<_> = syntax_errors
            .iter()
            .map(|error| Diagnostic::new(error.span().map(|span| span.start), error.message()))
            .collect();
        diagnostics.sort_by_key(|diagnostic| diagnostic.offset);
        diagnostics.truncate(MAX_DIAGNOSTICS);
        // One syntax error often causes several on the same line: keep the first.
        diagnostics.dedup_by_key(|diagnostic| text.get(..diagnostic.offset?)?.rfind('\n'));
        return (Catalogue::default(), diagnostics);
    }

    let mut root = TableReader::new(document.get_ref(), 0, &["control", "prebuild"]);
    let mut catalogue = Catalogue::default();
    let mut seen_names = BTreeSet::new();
    catalogue.prebuild =
        root.read_tables("prebuild", &["name", "command", "timeout_s"], |reader| {
            read_prebuild_step(reader, &mut seen_names)
        });
    let mut seen_ids = BTreeSet::new();
    for (spec, offsets) in
        root.read_tables("control", SPEC_KEYS, |reader| read_spec(reader, &mut seen_ids))
    {
        catalogue.offsets.insert(spec.id.clone(), offsets);
        catalogue.specs.push(spec);
    }
    catalogue.specs.sort_by(|a, b| a.id.cmp(&b.id));
    (catalogue, root.diagnostics)
}

fn read_prebuild_step(
    reader: &mut TableReader,
    seen_names: &mut BTreeSet<String>,
) -> Option<PrebuildStep> {
    reader.require_keys(&["name", "command"]);
    let name = reader.read_nonblank_string("name");
    let command = reader.read_argv("command", Placeholder::Forbidden);
    let timeout = reader.read_timeout("timeout_s", DEFAULT_BUILD_TIMEOUT);
    if let Some(name) = name.as_ref().filter(|name| !seen_names.insert((*name).clone())) {
        reader.report_error("name", format!("another prebuild step is also named `{name}`"));
    }
    Some(PrebuildStep { name: name?, command: command?, timeout })
}

/// Reads one `[[control]]` table. Returns `None` if it has any error.
fn read_spec(
    reader: &mut TableReader,
    seen_ids: &mut BTreeSet<String>,
) -> Option<(MutantSpec, SpecOffsets)> {
    reader.require_keys(&["id", "guards", "test_file", "runner", "expect_red"]);
    reader.forbid_keys(&["prebuild"], "in a row; it belongs above the first `[[control]]`");
    let id = reader.read_nonblank_string("id");
    if let Some(id) = &id {
        if !id.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')) {
            reader.report_error("id", "an id may contain only `a-z`, `0-9` and `-`");
        } else if !seen_ids.insert(id.clone()) {
            reader.report_error("id", "an earlier row has the same id");
        }
    }
    let (guards, test_file) =
        (reader.read_nonblank_string("guards"), reader.read_path("test_file"));
    let (edits, anchors): (Vec<_>, Vec<_>) = read_edits(reader).into_iter().unzip();
    let scope = read_scope(reader, &edits);
    let only = reader.read_bool("only");
    let runner = read_runner(reader, only);
    let expected_outcome = read_expected_outcome(reader);
    let expect_red = read_expect_red(reader, runner.as_ref(), &expected_outcome);
    let expect_message = read_expected_message(reader);
    let signal_is_catch = reader.read_nonblank_string("signal_is_catch");
    let platforms = read_platforms(reader);
    let timeout = reader.read_timeout("timeout_s", DEFAULT_TIMEOUT);
    let build_timeout = reader.read_timeout("build_timeout_s", DEFAULT_BUILD_TIMEOUT);

    let id = id?;
    for diagnostic in &mut reader.diagnostics {
        diagnostic.message = format!("row `{id}`: {}", diagnostic.message);
    }
    if !reader.diagnostics.is_empty() {
        return None;
    }
    let offsets = SpecOffsets {
        id: reader.get_offset("id"),
        test_file: reader.get_offset("test_file"),
        expect_red: reader.get_offset("expect_red"),
        anchors,
    };
    let (guards, test_file, runner) = (guards?, test_file?, runner?);
    let spec = MutantSpec {
        id,
        guards,
        test_file,
        edits,
        scope,
        runner,
        expect_red,
        expect_message,
        only,
        signal_is_catch,
        expected_outcome,
        platforms,
        timeout,
        build_timeout,
    };
    Some((spec, offsets))
}

/// Reads either the `edits` array or the spec's own `file`, `old` and `new`. Returns each edit with
/// the byte offset of its `old`.
fn read_edits(reader: &mut TableReader) -> Vec<(Edit, usize)> {
    const KEYS: &[&str] = &["file", "old", "new"];
    let is_empty_array = |value: &DeValue| value.as_array().is_some_and(|array| array.is_empty());
    if reader.get("edits").is_some_and(|edits| !is_empty_array(edits.get_ref())) {
        reader.forbid_keys(KEYS, "together with `edits`");
        return reader.read_tables("edits", KEYS, read_edit);
    }
    Vec::from_iter(read_edit(reader))
}

fn read_edit(reader: &mut TableReader) -> Option<(Edit, usize)> {
    reader.require_keys(&["file", "old", "new"]);
    let (file, old, new) =
        (reader.read_path("file"), reader.read_string("old"), reader.read_string("new"));
    if old.as_deref() == Some("") {
        reader.report_error("old", "`old` is empty");
    } else if old.is_some() && old == new {
        reader.report_error("new", "`new` is the same as `old`, so the source is unchanged");
    }
    Some((Edit { file: file?, old: old?, new: new? }, reader.get_offset("old")))
}

fn read_scope(reader: &mut TableReader, edits: &[Edit]) -> Option<Scope> {
    if reader.has_key("scope") && edits.iter().any(|edit| edit.file != edits[0].file) {
        reader.report_error("scope", "a row with `scope` edits one file only");
    }
    reader.read_table("scope", &["after", "before"], |reader| {
        reader.require_keys(&["after"]);
        let (after, before) = (reader.read_string("after"), reader.read_string("before"));
        if after.as_deref() == Some("") || before.as_deref() == Some("") {
            reader.report_error("after", "a bound of `scope` is empty");
        }
        Some(Scope { after: after?, before })
    })
}

fn read_expected_outcome(reader: &mut TableReader) -> ExpectedOutcome {
    const EXCLUSIVE_KEYS: [&str; 4] = ["desk_only", "unreachable", "equivalent", "hub"];
    if let Some(index) = EXCLUSIVE_KEYS.iter().position(|key| reader.has_key(key)) {
        let condition = format!("together with `{}`", EXCLUSIVE_KEYS[index]);
        reader.forbid_keys(&EXCLUSIVE_KEYS[index + 1..], &condition);
    }
    reader.require_all_or_none(&["hub", "hub_targets"]);
    reader.require_all_or_none(&["equivalent", "equivalent_guard"]);
    let targets = reader.read_nonempty_strings("hub_targets").unwrap_or_default();
    let guard = reader.read_nonblank_string("equivalent_guard").unwrap_or_default();
    match EXCLUSIVE_KEYS.map(|key| reader.read_nonblank_string(key)) {
        [Some(reason), ..] => ExpectedOutcome::DeskOnly(reason),
        [_, Some(reason), ..] => ExpectedOutcome::Unreachable(reason),
        [_, _, Some(reason), _] => ExpectedOutcome::Equivalent { reason, guard },
        [.., Some(reason)] => {
            if reason.trim().chars().count() < MIN_HUB_REASON_CHARS {
                reader.report_error(
                    "hub",
                    format!("`hub` needs a reason of {MIN_HUB_REASON_CHARS} characters or more"),
                );
            }
            ExpectedOutcome::Hub { reason, targets }
        }
        _ => ExpectedOutcome::Caught,
    }
}

/// `runner` is `None` if it is invalid, which has been reported already.
fn read_expect_red(
    reader: &mut TableReader,
    runner: Option<&Runner>,
    expected_outcome: &ExpectedOutcome,
) -> Vec<String> {
    let Some(names) = reader.read_strings("expect_red") else { return Vec::new() };
    reader.validate_test_names("expect_red", &names);
    let needs_names = match (runner, expected_outcome) {
        (None | Some(Runner::Output(_)), _)
        | (_, ExpectedOutcome::Unreachable(_) | ExpectedOutcome::DeskOnly(_)) => false,
        (Some(Runner::Cargo(tests)), ExpectedOutcome::Equivalent { .. }) => {
            tests.select == TestSelection::Expected
        }
        _ => true,
    };
    if needs_names && names.is_empty() {
        reader.report_error("expect_red", "`expect_red` names no test");
    } else if matches!(runner, Some(Runner::Output(_))) && !names.is_empty() {
        reader.report_error("expect_red", "`expect_red` must be `[]` when `catch_on` is set");
    }
    names
}

/// Reads `expect_message`: a regular expression if it is enclosed in slashes, else a substring.
fn read_expected_message(reader: &mut TableReader) -> Option<ExpectedMessage> {
    let text = reader.read_nonblank_string("expect_message")?;
    match text.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')) {
        Some(regex) => {
            reader.compile_pattern("expect_message", regex).map(ExpectedMessage::Pattern)
        }
        None => Some(ExpectedMessage::Substring(text)),
    }
}

fn read_platforms(reader: &mut TableReader) -> Vec<String> {
    let platforms = reader.read_nonempty_strings("platforms").unwrap_or_default();
    for platform in platforms.iter().filter(|platform| !PLATFORMS.contains(&platform.as_str())) {
        let hint = format_suggestion(platform, PLATFORMS.iter().copied());
        reader.report_error(
            "platforms",
            format!("`{platform}` is not one of Rust's `target_os` names{hint}"),
        );
    }
    platforms
}
