//! Eligibility for the shared build, and the instrumented source.

use std::time::Duration;

use super::cost::{compute_test_timeout, is_worth_sharing};
use super::eligibility::{MutatedBody, SourceAnalysis};
use super::instrument::{attribute_errors, instrument_sources};
use super::reason::OwnBuildReason;
use super::switch::Switch;
use crate::mutation::catalogue::anchor;
use crate::mutation::catalogue::layout::{Package, WorkspaceLayout};
use crate::mutation::catalogue::test_support::{CARGO_RUNNER, SIMPLE_EDIT, parse_spec};

fn make_layout() -> WorkspaceLayout {
    let (crate_roots, build_script) = (vec!["src/lib.rs".into()], Some("build.rs".into()));
    WorkspaceLayout {
        packages: vec![Package {
            name: "demo".into(),
            crate_roots,
            build_script,
            ..Package::default()
        }],
        ..WorkspaceLayout::default()
    }
}

fn extract_with_other_file(
    other_file: (&str, &str),
    source: &str,
    edits: &[(&str, &str)],
) -> Result<Vec<MutatedBody>, OwnBuildReason> {
    let edits: Vec<_> = edits
        .iter()
        .map(|(old, new)| format!("{{ file = 'src/lib.rs', old = {old:?}, new = {new:?} }}"))
        .collect();
    let spec = parse_spec(&[CARGO_RUNNER, &format!("edits = [{}]", edits.join(", "))]);
    let layout = make_layout();
    let mut analysis = SourceAnalysis::new(&layout);
    analysis.add_file("src/lib.rs", source, true);
    analysis.add_file(other_file.0, other_file.1, false);
    analysis.extract_bodies(&spec, &anchor::apply_edits(&spec, |_| Ok(source)).unwrap())
}

fn extract_body_texts(source: &str, edits: &[(&str, &str)]) -> Result<Vec<String>, OwnBuildReason> {
    Ok(extract_with_other_file(("src/other.rs", ""), source, edits)?
        .into_iter()
        .map(|body| body.text)
        .collect())
}

#[test]
fn an_edit_inside_a_function_body_is_eligible_in_any_enclosing_item() {
    for source in [
        "fn f() -> u8 { 111 }",
        "\u{feff}//! é {\r\n#![allow(x)]\r\n/// é\r\n#[inline]\r\npub(crate) async unsafe fn f() -> u8 { 111 }",
        "mod m { impl<const N: usize> T for S<{ N }> where F: Fn() -> u8, { fn f(_: impl X) -> B<{ 2 }> { 111 } } }",
        "const C: bool = 1 < 2; struct S { a: u8 } trait T { fn g(); extern \"C\" fn f() -> u8 { 111 } }",
        "fn f<F: Fn(u8)>(_: impl X) -> u8 { 111 }",
    ] {
        assert_eq!(
            extract_body_texts(source, &[("111", "2 /* é */")]),
            Ok(vec!["{ 2 /* é */ }".to_owned()]),
            "{source}"
        );
    }
}

#[test]
fn an_anchor_may_extend_outside_the_body_if_the_change_does_not() {
    assert_eq!(
        extract_body_texts("fn f() { a }", &[("fn f() { a }", "fn f() { b }")]),
        Ok(vec!["{ b }".to_owned()])
    );
}

#[test]
fn several_edits_give_one_body_per_function() {
    let mutated_bodies = extract_body_texts(
        "fn f() { one; two } fn g() { six }",
        &[("six", "6"), ("one", "longer"), ("two", "2")],
    );
    assert_eq!(mutated_bodies, Ok(vec!["{ longer; 2 }".to_owned(), "{ 6 }".to_owned()]));
}

#[test]
fn an_edit_outside_a_replaceable_function_body_is_not_eligible() {
    for (source, new) in [
        ("const fn f() -> u8 { 111 }", "2"),
        ("fn f() -> impl Debug { 111 }", "2"),
        ("fn f() -> (u8, Box<impl Debug>) { 111 }", "2"),
        ("fn f() -> opaque!() { 111 }", "2"),
        ("const C: u8 = { 111 };", "2"),
        ("static F: fn() -> u8 = || { 111 };", "2"),
        ("fn f(_: [u8; 111]) {}", "2"),
        ("macro_rules! m { () => { fn f() { 111 } } }", "2"),
        ("#[memoize] fn f() { 111 }", "2"),
        ("#[cfg_attr(test, automock)] trait T { fn f() { 111 } }", "2"),
        ("fn f() { 111 }", "} fn g() {"),
        ("fn f() { 111 }", "2 // the brace is lost"),
        ("fn f() { 111 }", "2 } //"),
    ] {
        assert!(extract_body_texts(source, &[("111", new)]).is_err(), "{source}: {new}");
    }
}

#[test]
fn a_hazard_in_another_file_makes_a_mutant_ineligible() {
    let is_eligible = |path: &str, text: &str| {
        extract_with_other_file((path, text), "fn f() { 111 }", &[("111", "2")]).is_ok()
    };
    assert!(!is_eligible("src/a.rs", "#![deny(missing_docs, dead_code)]"));
    assert!(!is_eligible("src/a.rs", "#[cfg_attr(not(test), forbid(warnings))] mod m {}"));
    assert!(is_eligible("src/a.rs", "#![deny(unsafe_code, clippy::unused)] // deny(warnings)"));
    assert!(!is_eligible(
        "tests/a.rs",
        "const S: &str = include_str!(concat!(env!(\"DIR\"), \"/src/lib.rs\"));"
    ));
    assert!(is_eligible(
        "tests/a.rs",
        "const S: &str = include_str!(\"other.rs\"); const P: &str = \"lib.rs\";"
    ));
    assert!(!is_eligible("tests/it.rs", "fn t() { Command::new(env!(\"CARGO\")); }"));
    assert!(is_eligible(
        "tests/it.rs",
        "fn t() { Command::new(env!(\"CARGO_BIN_EXE_x\")); Words::new(\"cargo\"); }"
    ));
    let format_macro_use = |path, call| {
        format!("macro_rules! m {{ ($f:expr) => {{ include_str!({path}) }} }} m!({call:?});")
    };
    let (whole, stem) =
        (format_macro_use("$f", "../src/lib.rs"), format_macro_use(r#"concat!($f, ".rs")"#, "lib"));
    let data = format_macro_use(r#"concat!($f, ".json")"#, "lib");
    assert_eq!(
        [&whole, &stem, &data].map(|text| is_eligible("tests/a.rs", text)),
        [false, false, true]
    );
    assert!(!is_eligible("build.rs", "fn main() { hash_all(\"src/\"); }"));
    assert!(is_eligible("build.rs", "fn main() { compile(\"src/fast.c\"); }"));
    assert!(!is_eligible("build.rs", "fn main() { read(\"src/lib.rs\"); }"));
}

#[test]
fn a_compile_error_is_attributed_to_the_mutants_of_its_region() {
    let source = "// head\nfn f() -> u8 {\n    111\n}\n";
    let mutated_bodies = ["first", "second"]
        .map(|new| extract_with_other_file(("x.rs", ""), source, &[("111", new)]).unwrap());
    let [one, two] = [Switch::OFF, Switch::BUILDING];
    let files = instrument_sources(
        &[(one, &mutated_bodies[0]), (two, &mutated_bodies[1])],
        &make_layout(),
        "/a \"b\"",
        |_| source,
    );
    let text = &files["src/lib.rs"].text;
    assert!(text.contains(r#"open("/a \"b\"")"#), "{text}");
    let attribute_error = |level: &str, needle: &str| {
        let line = text.lines().position(|line| line.contains(needle)).unwrap() + 1;
        Vec::from_iter(
            attribute_errors(&files, &format!("src/lib.rs:{line}:5: {level}: no"), &make_layout())
                .into_keys(),
        )
    };
    assert_eq!(attribute_error("error[E0425]", "second"), [two]);
    assert_eq!(attribute_error("error", "111"), [one, two]);
    assert_eq!(attribute_error("error", "fn gatework_unused_lint_probe"), [one, two]);
    assert_eq!(attribute_error("error", "// head"), []);
    assert_eq!(attribute_error("warning", "second"), []);
}

#[test]
fn slow_tests_share_a_build_only_if_that_saves_time_and_get_a_shortened_timeout() {
    let (all_tests, expected_only) = (
        parse_spec(&[CARGO_RUNNER, SIMPLE_EDIT]),
        parse_spec(&[CARGO_RUNNER, SIMPLE_EDIT, "select = 'expected'"]),
    );
    let [short, build, long] = [1, 40, 90].map(Duration::from_secs);
    assert!(
        is_worth_sharing(&all_tests, short, Duration::ZERO)
            && is_worth_sharing(&expected_only, long, build)
    );
    assert!(!is_worth_sharing(&all_tests, long, build));
    assert_eq!(
        [short, long].map(|duration| compute_test_timeout(&all_tests, duration).as_secs()),
        [40, 600]
    );
}

#[test]
fn a_switch_value_depends_only_on_its_spec() {
    let compute_switch =
        |new| Switch::from_spec(&parse_spec(&[CARGO_RUNNER, &SIMPLE_EDIT.replace("'b'", new)]));
    assert!(
        compute_switch("'x'") == compute_switch("'x'")
            && compute_switch("'x'") != compute_switch("'y'")
    );
}

#[test]
fn a_file_passed_to_an_unknown_macro_or_attribute_counts_as_embedded() {
    let text = r#"
        checksum!("src/a.rs");
        #[derive(Schema)] #[schema(from = "src/b.rs")] struct S;
        #[path = "c.rs"] mod c;
        fn f() { assert_eq!(name(), "d.rs"); open("e.rs"); bail!("{name}.rs"); }"#;
    assert_eq!(
        Vec::from_iter(super::hazards::find_hazards("lib.rs", text, false).embedded_file_names),
        ["a.rs", "b.rs"]
    );
}
