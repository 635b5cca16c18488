//! Mutant schemata: one build that contains many mutants, each enabled by a run-time switch. These
//! tests cover the ways in which it could report a surviving mutant as caught.

use super::{assert_outcomes, create_package, format_manifest, format_row, get_entry, run_mutants};
use crate::support::Repo;

/// Asserts that the only row, `it`, has `outcome` with and without `--build-each`, and that the
/// default mode built it separately for a reason that contains `own_build_reason`.
#[track_caller]
pub fn assert_outcome_in_both_modes(repo: &Repo, outcome: &str, own_build_reason: &str) {
    let schemata_run = assert_outcomes(run_mutants(repo, "--all"), &format!("it={outcome}"));
    let reason = get_entry(&schemata_run, "it")["own_build_reason"].as_str().unwrap();
    assert!(reason.contains(own_build_reason), "{reason}");
    assert_outcomes(run_mutants(repo, "--all --build-each"), &format!("it={outcome}"));
}

#[test]
fn rows_share_one_build_and_ineligible_rows_are_built_separately() {
    let lib = "pub fn a() -> u8 { 1 }\r\npub fn b() -> u8 {\r\n    2\r\n}\r\npub const fn c() -> u8 { 3 }\r\n\
               #[test] fn t() { assert_eq!(a() + b() + c(), 6); }";
    let rows = [
        format_row("a", "{ 1 }", "{ 9 }", "t", ""),
        format_row("b", "{\n    2", "{\n    9 // broken", "t", ""),
        format_row("c", "{ 3 }", "{ 9 }", "t", ""),
        format_row("d", "{ 1 }", "{ \"text\" }", "t", ""),
        format_row("e", "{ 1 }", "{ 0 + 1 }", "t", ""),
    ];
    let repo = create_package(&[
        ("src/lib.rs", lib),
        ("mutations.toml", &format!("\u{feff}{}", rows.concat().replace('\n', "\r\n"))),
    ]);
    let run = assert_outcomes(
        run_mutants(&repo, "--all"),
        "a=CAUGHT* b=CAUGHT* c=CAUGHT d=DID_NOT_COMPILE e=SURVIVED",
    );
    assert_eq!(get_entry(&run, "b")["line_endings"], "crlf");
    assert_outcomes(
        run_mutants(&repo, "--all --build-each"),
        "a=CAUGHT b=CAUGHT c=CAUGHT d=DID_NOT_COMPILE e=SURVIVED",
    );
}

#[test]
fn a_child_process_with_a_cleared_environment_runs_the_same_mutant() {
    let lib = r#"
        fn answer() -> u8 { 41 }
        #[test] #[ignore] fn child() { println!("<{}>", answer()); }
        #[test] fn agrees() {
            let mut child = std::process::Command::new(std::env::current_exe().unwrap());
            let output = child.args(["--ignored", "--nocapture"]).env_clear().output().unwrap();
            assert!(String::from_utf8_lossy(&output.stdout).contains(&format!("<{}>", answer())));
        }"#;
    let repo = create_package(&[
        ("src/lib.rs", lib),
        ("mutations.toml", &format_row("it", "41", "42", "agrees", "")),
    ]);
    assert_outcome_in_both_modes(&repo, "SURVIVED", "not caught");
}

#[test]
fn a_mutant_that_leaves_dead_code_does_not_compile_wherever_that_lint_is_denied() {
    let lib =
        "mod helpers;\npub fn f() -> u8 { helpers::one() }\n#[test] fn t() { assert_eq!(f(), 1); }";
    let helper = "pub(crate) fn one() -> u8 { 1 }";
    let catalogue = format_row("it", "helpers::one()", "2", "t", "");
    let create_package_with = |file: (&str, &str)| {
        create_package(&[
            ("src/lib.rs", lib),
            ("src/helpers.rs", helper),
            ("mutations.toml", &catalogue),
            file,
        ])
    };

    let by_attribute =
        create_package_with(("src/helpers.rs", &format!("#![deny(warnings)]\n{helper}")));
    assert_outcome_in_both_modes(&by_attribute, "DID_NOT_COMPILE", "unused code is denied");
    let by_manifest =
        create_package_with(("Cargo.toml", &format_manifest("[lints.rust]\ndead_code = 'deny'")));
    let mut by_flags = create_package_with(("README", ""));
    by_flags.set_env("RUSTFLAGS", "-Dwarnings");
    for repo in [by_manifest, by_flags] {
        let run = assert_outcomes(run_mutants(&repo, "--all"), "it=DID_NOT_COMPILE");
        assert!(
            get_entry(&run, "it")["own_build_reason"]
                .as_str()
                .unwrap()
                .contains("unused code is denied")
        );
    }
}

#[test]
fn a_mutant_does_not_infer_its_impl_trait_type_from_the_original_body() {
    let lib = "fn f() -> impl std::fmt::Display { 1u8 }\n#[test] fn t() { assert_eq!(f().to_string(), \"1\"); }";
    let repo = create_package(&[
        ("src/lib.rs", lib),
        ("mutations.toml", &format_row("it", "1u8", "Default::default()", "t", "")),
    ]);
    assert_outcome_in_both_modes(&repo, "DID_NOT_COMPILE", "impl Trait");
}

#[test]
fn a_line_number_shifted_by_instrumentation_is_not_a_catch() {
    let lib =
        "fn locate() -> (u32, u8) { (line!(), 41) }\n#[test] fn t() { assert_eq!(locate().0, 1); }";
    let repo = create_package(&[
        ("src/lib.rs", lib),
        ("mutations.toml", &format_row("it", "41", "42", "t", "")),
    ]);
    assert_outcome_in_both_modes(&repo, "SURVIVED", "switch off");
}

#[test]
fn a_test_that_reads_the_source_file_sees_the_mutated_source() {
    let format_test = |source: &str| {
        format!(
            "#[test] fn t() {{ assert_eq!(demo::code().to_string(), {source}.rsplit(\"return \").next().unwrap()[..2]); }}"
        )
    };
    let catalogue = format_row("it", "41", "42", "t", "target = '--test it'");
    let create_repo = |test: &str| {
        create_package(&[
            ("src/lib.rs", "pub fn code() -> u8 { return 41; }"),
            ("tests/it.rs", test),
            ("mutations.toml", &catalogue),
        ])
    };
    assert_outcome_in_both_modes(
        &create_repo(&format_test("std::fs::read_to_string(\"src/lib.rs\").unwrap()")),
        "SURVIVED",
        "not caught",
    );
    assert_outcomes(
        run_mutants(&create_repo(&format_test("include_str!(\"../src/lib.rs\")")), "--all"),
        "it=SURVIVED",
    );
}

#[test]
fn code_that_a_build_script_calls_is_mutated_there_too() {
    let lock = "version = 4\n\n[[package]]\nname = \"demo\"\nversion = \"0.0.0\"\ndependencies = [\n \"table\",\n]\n\n\
                [[package]]\nname = \"table\"\nversion = \"0.0.0\"\n";
    let repo = create_package(&[
        (
            "Cargo.toml",
            &format_manifest(
                "[dependencies]\ntable.path = 'table'\n[build-dependencies]\ntable.path = 'table'",
            ),
        ),
        ("Cargo.lock", lock),
        ("table/Cargo.toml", "[package]\nname = 'table'\nedition = '2021'"),
        ("table/src/lib.rs", "pub fn size() -> u8 { 41 }"),
        ("build.rs", "fn main() { println!(\"cargo:rustc-env=SIZE={}\", table::size()); }"),
        ("src/lib.rs", "#[test] fn t() { assert_eq!(env!(\"SIZE\"), table::size().to_string()); }"),
        ("mutations.toml", &format_row("it", "41", "42", "t", "file = 'table/src/lib.rs'")),
    ]);
    assert_outcome_in_both_modes(&repo, "SURVIVED", "runs during the build");
}

#[test]
fn a_mutant_that_removes_an_impl_cannot_use_the_one_in_the_original_body() {
    let inner = "impl S { fn m() {} } 41";
    let lib = format!(
        "struct S;\nfn f() -> u8 {{ {inner} }}\n#[test] fn t() {{ S::m(); assert_eq!(f(), 41); }}"
    );
    let repo = create_package(&[
        ("src/lib.rs", &lib),
        ("mutations.toml", &format_row("it", inner, "42", "t", "")),
    ]);
    assert_outcome_in_both_modes(&repo, "DID_NOT_COMPILE", "compile");
}

#[test]
fn a_mutant_cannot_use_an_impl_that_another_mutant_defines() {
    let lib = "struct S;\nfn f() -> u8 { 41 }\nfn g() -> u8 { 51 }\n#[test] fn t() { assert_eq!(f() + g(), 92); }";
    let rows = [
        format_row("borrows", "{ 51 }", "{ S::m() }", "t", ""),
        format_row("lends", "{ 41 }", "{ impl S { fn m() -> u8 { 0 } } S::m() }", "t", ""),
    ];
    let repo = create_package(&[("src/lib.rs", lib), ("mutations.toml", &rows.concat())]);
    assert_outcomes(run_mutants(&repo, "--all"), "borrows=DID_NOT_COMPILE lends=CAUGHT");
}

#[test]
fn a_nested_build_that_a_test_starts_is_never_stale() {
    let lib = r#"
        pub fn unused() -> u8 { 51 }
        pub fn answer() -> u8 { 41 }
        #[test] fn agrees() {
            let (builder, elsewhere) = (env!("CARGO"), "--target-dir=target/inner");
            let output = std::process::Command::new(builder).args(["run", elsewhere]).output().unwrap();
            assert_eq!(output.stdout, [answer()]);
        }"#;
    let main = "fn main() { print!(\"{}\", demo::answer() as char); }";
    let rows =
        [format_row("a", "51", "52", "agrees", ""), format_row("b", "41", "42", "agrees", "")];
    let repo = create_package(&[
        ("src/lib.rs", lib),
        ("src/main.rs", main),
        ("mutations.toml", &rows.concat()),
    ]);
    assert_outcomes(run_mutants(&repo, "--all"), "a=SURVIVED b=SURVIVED");
}

#[test]
fn a_doctest_catches_a_mutant_in_the_schemata_build() {
    let lib = "/// ```\n/// assert_eq!(demo::f(), 41);\n/// ```\npub fn f() -> u8 { 41 }";
    let catalogue = format_row("it", "{ 41 }", "{ 42 }", "src/lib.rs - f (line 1)", "target = ''");
    let repo = create_package(&[("src/lib.rs", lib), ("mutations.toml", &catalogue)]);
    assert_outcomes(run_mutants(&repo, "--all"), "it=CAUGHT*");
}

#[test]
fn a_binary_that_a_prebuild_step_builds_runs_the_enabled_mutant() {
    let prebuild = "prebuild = [{ name = 'tool', command = ['cargo', 'build', '--locked', '--bin', 'demo'] }]\n";
    let lib = "#[test] fn t() { assert!(std::process::Command::new(\"target/debug/demo\").status().unwrap().success()); }";
    let catalogue = format!(
        "{prebuild}{}",
        format_row("it", "exit(0)", "exit(1)", "t", "file = 'src/main.rs'")
    );
    let repo = create_package(&[
        ("src/lib.rs", lib),
        ("src/main.rs", "fn main() { std::process::exit(0) }"),
        ("mutations.toml", &catalogue),
    ]);
    assert_outcomes(run_mutants(&repo, "--all"), "it=CAUGHT*");
    assert_outcomes(run_mutants(&repo, "--all --build-each"), "it=CAUGHT");
}

#[test]
fn outputs_of_a_prebuild_step_are_available_to_the_build() {
    let prebuild = "prebuild = [{ name = 'copy', command = ['cp', 'number', 'generated'] }]\n";
    let lib = "#[test] fn t() { assert_eq!(include_str!(\"../generated\"), \"41\"); }";
    let catalogue = format!("{prebuild}{}", format_row("it", "41", "42", "t", "file = 'number'"));
    let repo =
        create_package(&[("src/lib.rs", lib), ("number", "41"), ("mutations.toml", &catalogue)]);
    assert_outcomes(run_mutants(&repo, "--all"), "it=CAUGHT");
}

#[test]
fn a_package_that_cargo_always_rebuilds_is_built_separately() {
    let repo = create_package(&[
        ("build.rs", "fn main() { println!(\"cargo:rerun-if-changed=missing\"); }"),
        ("src/lib.rs", "fn f() -> u8 { 41 }\n#[test] fn t() { assert_eq!(f(), 41); }"),
        ("mutations.toml", &format_row("it", "{ 41 }", "{ 42 }", "t", "")),
    ]);
    let run = assert_outcomes(run_mutants(&repo, "--all"), "it=CAUGHT");
    assert_eq!(
        get_entry(&run, "it")["own_build_reason"],
        "cargo rebuilds the package on every run"
    );
}
