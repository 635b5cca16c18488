//! Reads the keys of a spec that configure its test runner.

use super::fields::{Placeholder, TableReader};
use super::spec::{
    BroadAudit, CargoTests, CommandTests, IgnoredTests, NAMED_TARGET_FLAGS, OutputComparison,
    Runner, TARGET_GROUP_FLAGS, TestSelection, is_valid_id_template,
};
use crate::text::count_pattern::CountPattern;

/// The keys that are valid only for `Runner::Cargo`.
const CARGO_KEYS: &[&str] =
    &["package", "target", "features", "no_default_features", "all_features", "ignored", "select"];
/// The keys that are valid only for `Runner::Command`.
const COMMAND_KEYS: &[&str] = &[
    "test_count_pattern",
    "list_command",
    "broad_command",
    "broad_report",
    "broad_id",
    "junit_class",
];

/// `only` is the value of the spec's `only` key, which requires a runner that runs other tests too.
pub fn read_runner(reader: &mut TableReader, only: bool) -> Option<Runner> {
    let name = reader.read_choice("runner", &["cargo", "nextest", "command"])?;
    let condition = format!("with `runner = \"{name}\"`");
    if name != "command" {
        reader.forbid_keys(&["command", "catch_on", "output_normalize"], &condition);
        reader.forbid_keys(COMMAND_KEYS, &condition);
        return read_cargo_tests(reader, name == "nextest", only).map(Runner::Cargo);
    }
    reader.forbid_keys(CARGO_KEYS, &condition);
    reader.require_keys(&["command"]);
    if only {
        reader.forbid_keys(&["only"], &format!("{condition}, which runs no other test"));
    }
    if reader.has_key("catch_on") {
        read_output_comparison(reader).map(Runner::Output)
    } else {
        read_command_tests(reader).map(Runner::Command)
    }
}

fn read_cargo_tests(reader: &mut TableReader, nextest: bool, only: bool) -> Option<CargoTests> {
    reader.require_keys(&["package"]);
    let package = reader.read_nonblank_string("package");
    if package.as_deref().is_some_and(|package| !is_single_value(package)) {
        reader.report_error("package", "`package` must be the name of one package");
    }
    let target = read_target_selectors(reader);
    let features = reader.read_strings("features").unwrap_or_default();
    for feature in features.iter().filter(|feature| !is_single_value(feature)) {
        reader.report_error("features", format!("`{feature}` is not the name of one feature"));
    }
    let no_default_features = reader.read_bool("no_default_features");
    let all_features = reader.read_bool("all_features");
    if all_features && (no_default_features || !features.is_empty()) {
        reader.report_error(
            "all_features",
            "`all_features` cannot be used together with `features` or `no_default_features`",
        );
    }
    let ignored = match reader.read_choice("ignored", &["include", "only"]) {
        None => IgnoredTests::Skip,
        Some("include") => IgnoredTests::Include,
        Some(_) => IgnoredTests::Only,
    };
    let select = read_test_selection(reader)?;
    if select != TestSelection::Targets {
        reader.forbid_keys(&["hub"], "together with `select`, which runs no other target");
    }
    if select == TestSelection::Expected && only {
        reader.forbid_keys(&["only"], "with `select = \"expected\"`, which runs no other test");
    }
    Some(CargoTests {
        nextest,
        package: package?,
        target,
        features,
        no_default_features,
        all_features,
        ignored,
        select,
    })
}

/// Returns true if cargo parses `text` as one value, not as a flag or a list.
fn is_single_value(text: &str) -> bool {
    !text.is_empty()
        && !text.starts_with('-')
        && !text.contains(|c: char| c.is_whitespace() || c.is_control() || c == ',')
}

/// Splits `target` into arguments, and reports the first one that is not a target selector.
fn read_target_selectors(reader: &mut TableReader) -> Vec<String> {
    let text = reader.read_string("target").unwrap_or_default();
    let mut arguments = text.split_whitespace();
    while let Some(argument) = arguments.next() {
        let is_valid = match argument.split_once('=') {
            Some((flag, name)) => NAMED_TARGET_FLAGS.contains(&flag) && is_single_value(name),
            None => {
                TARGET_GROUP_FLAGS.contains(&argument)
                    || (NAMED_TARGET_FLAGS.contains(&argument)
                        && arguments.next().is_some_and(is_single_value))
            }
        };
        if !is_valid {
            let message = format!(
                "`target` takes cargo's selectors, such as `--lib` or `--test NAME`, not `{argument}` as given"
            );
            reader.report_error("target", message);
            break;
        }
    }
    text.split_whitespace().map(str::to_owned).collect()
}

fn read_test_selection(reader: &mut TableReader) -> Option<TestSelection> {
    let Some(value) = reader.get("select") else { return Some(TestSelection::Targets) };
    if !value.get_ref().is_table() {
        return reader.read_choice("select", &["expected"]).map(|_| TestSelection::Expected);
    }
    reader.read_table("select", &["filter", "tests"], |reader| {
        if reader.has_key("filter") == reader.has_key("tests") {
            reader.report_error("tests", "`select` takes either `filter` or `tests`");
            None
        } else if reader.has_key("filter") {
            let filter = reader.read_nonblank_string("filter")?;
            reader.validate_test_names("filter", std::slice::from_ref(&filter));
            Some(TestSelection::Filter(filter))
        } else {
            let names = reader.read_nonempty_strings("tests")?;
            reader.validate_test_names("tests", &names);
            Some(TestSelection::Tests(names))
        }
    })
}

fn read_command_tests(reader: &mut TableReader) -> Option<CommandTests> {
    reader.require_keys(&["test_count_pattern"]);
    reader.forbid_keys(&["output_normalize"], "without `catch_on`");
    let command = reader.read_argv("command", Placeholder::Required);
    let list_command = reader.read_argv("list_command", Placeholder::Required);
    let count_pattern = reader.read_nonblank_string("test_count_pattern");
    if let Some(Err(error)) = count_pattern.as_deref().map(CountPattern::new) {
        reader.report_error("test_count_pattern", format!("`test_count_pattern`: {error}"));
    }
    let audit = read_broad_audit(reader);
    Some(CommandTests { command: command?, count_pattern: count_pattern?, list_command, audit })
}

fn read_broad_audit(reader: &mut TableReader) -> Option<BroadAudit> {
    reader.require_all_or_none(&["broad_command", "broad_report", "broad_id"]);
    if !reader.has_key("broad_command") {
        reader.forbid_keys(&["junit_class"], "without `broad_command`");
    }
    let command = reader.read_argv("broad_command", Placeholder::Forbidden);
    let report = reader.read_path("broad_report");
    let target_from_suites =
        reader.read_choice("junit_class", &["classname", "suites"]) == Some("suites");
    let id_template = reader.read_nonblank_string("broad_id")?;
    if !is_valid_id_template(&id_template) {
        reader.report_error(
            "broad_id",
            "`broad_id` must contain `{name}`, and may contain `{classname}`, `{file}` and `{suite}`",
        );
    }
    Some(BroadAudit { command: command?, report: report?, id_template, target_from_suites })
}

fn read_output_comparison(reader: &mut TableReader) -> Option<OutputComparison> {
    reader.read_choice("catch_on", &["output_differs"]);
    reader.forbid_keys(COMMAND_KEYS, "together with `catch_on`");
    reader.forbid_keys(&["expect_message"], "together with `catch_on`");
    let regexes = reader.read_strings("output_normalize").unwrap_or_default();
    let ignored_patterns = regexes
        .iter()
        .filter_map(|regex| reader.compile_pattern("output_normalize", regex))
        .collect();
    Some(OutputComparison {
        command: reader.read_argv("command", Placeholder::Forbidden)?,
        ignored_patterns,
    })
}
