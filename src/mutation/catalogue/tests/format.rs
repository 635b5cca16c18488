//! Parsing, validating and appending to `mutations.toml`.

use std::time::Duration;

use crate::mutation::catalogue::append::{self, FieldValue};
use crate::mutation::catalogue::load::parse_catalogue;
use crate::mutation::catalogue::spec::{ExpectedOutcome, IgnoredTests, TestSelection};
use crate::mutation::catalogue::test_support::{
    CARGO_RUNNER, COMMAND_RUNNER, OUTPUT_RUNNER, SIMPLE_EDIT, format_spec, parse_spec,
};
use crate::text::diagnostic::Diagnostics;

#[test]
fn every_field_of_a_cargo_spec_is_parsed() {
    let spec = parse_spec(&[
        CARGO_RUNNER,
        "file = './src//lib.rs'\nold = '''\na\nb'''\nnew = ''\nedits = []\ntarget = '--lib --test it'\n",
        "features = ['x', 'dep/y']\nno_default_features = true\nignored = 'only'\nselect = 'expected'\n",
        "expect_message = '/of \\d+/'\nonly = false\nplatforms = ['macos']\ntimeout_s = 1_0\n",
        "equivalent = 'why'\nequivalent_guard = 'what'\nsignal_is_catch = 'aborts'\n",
    ]);
    let tests = spec.get_cargo_tests().unwrap();
    assert_eq!((&*spec.edits[0].file, &*spec.edits[0].old), ("src/lib.rs", "a\nb"));
    assert_eq!(tests.target, ["--lib", "--test", "it"]);
    assert_eq!((tests.ignored, &tests.select), (IgnoredTests::Only, &TestSelection::Expected));
    assert_eq!(
        (spec.timeout, spec.build_timeout),
        (Duration::from_secs(10), Duration::from_secs(1800))
    );
    assert_eq!(
        spec.expected_outcome,
        ExpectedOutcome::Equivalent { reason: "why".into(), guard: "what".into() }
    );
    assert!(spec.expect_message.unwrap().is_in("1 of 20"));
}

#[test]
fn each_invalid_field_is_rejected_with_its_cause() {
    let hub = "hub = 'twenty characters or more'\n";
    let cases: &[(&[&str], &str)] = &[
        (&[CARGO_RUNNER], "`file` is missing"),
        (
            &[CARGO_RUNNER, SIMPLE_EDIT, "timeout = 1"],
            "unknown key `timeout`; did you mean `timeout_s`?",
        ),
        (&[CARGO_RUNNER, SIMPLE_EDIT, "timeout_s = 0"], "above zero"),
        (&[CARGO_RUNNER, SIMPLE_EDIT, "prebuild = []"], "belongs above the first"),
        (&[CARGO_RUNNER, SIMPLE_EDIT, "timeout_s = -1"], "above zero"),
        (&[CARGO_RUNNER, SIMPLE_EDIT, "only = 'yes'"], "`only` must be true or false"),
        (&[CARGO_RUNNER, "file = '../x'\nold = 'a'\nnew = 'b'"], "inside the repository"),
        (&[CARGO_RUNNER, "file = '/etc/x'\nold = 'a'\nnew = 'b'"], "inside the repository"),
        (&[CARGO_RUNNER, "file = '.git/config'\nold = 'a'\nnew = 'b'"], "inside the repository"),
        (&[CARGO_RUNNER, "file = 'x'\nold = ''\nnew = 'b'"], "`old` is empty"),
        (&[CARGO_RUNNER, "file = 'x'\nold = 'a'\nnew = 'a'"], "the source is unchanged"),
        (
            &[CARGO_RUNNER, SIMPLE_EDIT, "edits = [{ file = 'x', old = 'a', new = 'b' }]"],
            "together with `edits`",
        ),
        (&[CARGO_RUNNER, "edits = [{ file = 'x', old = 'a' }]"], "`new` is missing"),
        (&[CARGO_RUNNER, SIMPLE_EDIT, "target = '--lib -- --nocapture'"], "cargo's selectors"),
        (&[CARGO_RUNNER, SIMPLE_EDIT, "target = '--test --lib'"], "cargo's selectors"),
        (&[CARGO_RUNNER, SIMPLE_EDIT, "features = ['a,b']"], "one feature"),
        (
            &[CARGO_RUNNER, SIMPLE_EDIT, "features = ['a']\nall_features = true"],
            "`all_features` cannot",
        ),
        (&[CARGO_RUNNER, SIMPLE_EDIT, "ignored = 'all'"], "must be `include` or `only`"),
        (&[CARGO_RUNNER, SIMPLE_EDIT, "select = 'expected'\nonly = true"], "runs no other test"),
        (
            &[CARGO_RUNNER, SIMPLE_EDIT, "select = { filter = 'a', tests = ['b'] }"],
            "either `filter` or `tests`",
        ),
        (
            &[CARGO_RUNNER, SIMPLE_EDIT, "select = 'expected'\nhub_targets = ['t']\n", hub],
            "runs no other target",
        ),
        (&[CARGO_RUNNER, SIMPLE_EDIT, "expect_message = '/(/'"], "invalid regular expression"),
        (&[CARGO_RUNNER, SIMPLE_EDIT, "hub = 'short'\nhub_targets = ['t']"], "20 characters"),
        (&[CARGO_RUNNER, SIMPLE_EDIT, hub], "`hub` needs `hub_targets`"),
        (&[CARGO_RUNNER, SIMPLE_EDIT, "equivalent = 'why'"], "needs `equivalent_guard`"),
        (
            &[CARGO_RUNNER, SIMPLE_EDIT, "desk_only = 'a'\nunreachable = 'b'"],
            "together with `desk_only`",
        ),
        (&[CARGO_RUNNER, SIMPLE_EDIT, "unreachable = ' '"], "`unreachable` is empty"),
        (&[CARGO_RUNNER, SIMPLE_EDIT, "platforms = ['MacOS']"], "did you mean `macos`?"),
        (&[CARGO_RUNNER, SIMPLE_EDIT, "command = ['x']"], "with `runner = \"cargo\"`"),
        (&[SIMPLE_EDIT, "runner = 'cargo'\npackage = 'p'\nexpect_red = []"], "names no test"),
        (
            &[SIMPLE_EDIT, "runner = 'cargo'\npackage = 'p'\nexpect_red = ['--skip']"],
            "not a valid test name",
        ),
        (&[SIMPLE_EDIT, "runner = 'cargo'\npackage = 'p'\nexpect_red = ['a', 'a']"], "twice"),
        (&[SIMPLE_EDIT, "runner = 'cargo'\nexpect_red = ['a']"], "`package` is missing"),
        (&[COMMAND_RUNNER, SIMPLE_EDIT, "package = 'p'"], "with `runner = \"command\"`"),
        (&[COMMAND_RUNNER, SIMPLE_EDIT, "only = true"], "runs no other test"),
        (&[COMMAND_RUNNER, SIMPLE_EDIT, "list_command = ['l', '-t={test}']"], "as a whole element"),
        (&[COMMAND_RUNNER, SIMPLE_EDIT, "broad_command = ['b']"], "needs `broad_report`"),
        (
            &[
                COMMAND_RUNNER,
                SIMPLE_EDIT,
                "broad_command = ['b']\nbroad_report = 'r'\nbroad_id = '{id}'",
            ],
            "must contain `{name}`",
        ),
        (&[COMMAND_RUNNER, SIMPLE_EDIT, "junit_class = 'suites'"], "without `broad_command`"),
        (&[OUTPUT_RUNNER, SIMPLE_EDIT, "expect_message = 'x'"], "together with `catch_on`"),
    ];
    for (fields, expected_message) in cases {
        let (catalogue, diagnostics) = parse_catalogue(&format_spec("row", fields));
        assert!(
            diagnostics.iter().any(|diagnostic| diagnostic.message.contains(expected_message)),
            "{fields:?}: {diagnostics:?}"
        );
        assert_eq!(catalogue.specs, [], "{fields:?}");
    }
}

#[test]
fn all_errors_are_reported_in_one_pass_with_their_lines() {
    let tables = [
        format_spec("a", &[CARGO_RUNNER, SIMPLE_EDIT]),
        format_spec("a", &[CARGO_RUNNER, SIMPLE_EDIT]),
        format_spec("B", &[SIMPLE_EDIT, "runner = 'make'\n"]),
    ];
    let text = format!("controls = 1\n{}", tables.concat());
    let (catalogue, diagnostics) = parse_catalogue(&text);
    assert_eq!(catalogue.specs.len(), 1);
    let rendered = Diagnostics::new("m.toml", &text, diagnostics).to_string();
    let headlines: Vec<_> =
        rendered.lines().filter(|line| line.starts_with("error") || line.contains("-->")).collect();
    let expected = [
        "error: unknown key `controls`; did you mean `control`?",
        " --> m.toml:1:1",
        "error: row `a`: an earlier row has the same id",
        " --> m.toml:14:6",
        "error: row `B`: `expect_red` is missing",
        " --> m.toml:24:1",
        "error: row `B`: an id may contain only `a-z`, `0-9` and `-`",
        " --> m.toml:25:6",
        "error: row `B`: `runner` must be `cargo` or `nextest` or `command`, not `make`",
        " --> m.toml:31:10",
    ];
    assert_eq!(headlines, expected);
}

#[test]
fn two_syntax_errors_are_both_reported() {
    let (_, diagnostics) =
        parse_catalogue("[[control]]\nid = oops\nguards = 'fine'\nold = 'open\n");
    assert_eq!(diagnostics.len(), 2, "{diagnostics:?}");
}

#[test]
fn an_appended_spec_round_trips_with_any_text_and_crlf_line_endings() {
    let mut rng = fastrand::Rng::with_seed(5);
    for _ in 0..200 {
        let alphabet = ['a', '\'', '"', '\\', '\n', '\r', '\t', '\u{7f}', '\u{1}', 'é', '#', ' '];
        let new: String =
            (0..rng.usize(0..8)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect();
        let to_value = |value: &str| FieldValue::Text(value.to_owned());
        let fields = [
            ("id", to_value("z")),
            ("guards", to_value("g")),
            ("file", to_value("f")),
            ("old", to_value("old")),
            ("new", to_value(&new)),
            ("test_file", to_value("f")),
            ("runner", to_value("cargo")),
            ("package", to_value("p")),
            ("expect_red", FieldValue::List(vec!["t".into()])),
            ("select", FieldValue::Table(vec![("filter", to_value("t"))])),
        ];
        let original = format!("{}# the end", format_spec("a", &[CARGO_RUNNER, SIMPLE_EDIT]))
            .replace('\n', "\r\n");
        let appended = append::append_table(&original, &append::render_table(&fields));
        assert!(appended.starts_with(&original) && !appended.replace("\r\n", "").contains('\n'));
        let (catalogue, diagnostics) = parse_catalogue(&appended.replace("\r\n", "\n"));
        assert_eq!((diagnostics, &catalogue.specs[1].edits[0].new), (vec![], &new));
    }
}

#[test]
fn the_number_of_diagnostics_is_bounded() {
    let count_diagnostics = |text: String| parse_catalogue(&text).1.len();
    assert!(
        (1000..1100).contains(&count_diagnostics(format!("control = [{}]", "{},".repeat(5000))))
    );
    assert!((1..=1000).contains(&count_diagnostics("a = = 1\n".repeat(5000))));
}
