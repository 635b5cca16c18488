//! Tests of command parsing, derived commands, script analysis and cargo's configuration.

use super::command::{CargoCommand, CargoTool};
use super::config::{CargoConfig, ConfigLayer, strip_host_triple};
use super::script::{
    ScriptSource, expand_known_variables, extract_cargo_argv, find_script_source, is_straight_line,
    may_call_cargo, parse_simple_commands,
};
use crate::env::Env;
use crate::parsers::test_support::split_words;

fn parse_command(line: &str) -> CargoCommand {
    CargoCommand::parse(&split_words(line), &|_| None).unwrap()
}

#[test]
fn a_tool_is_recognised_through_toolchains_options_and_aliases() {
    let resolve_alias = |name: &str| match name {
        "nt" => Some(split_words("--locked nextest run")),
        "all" => Some(split_words("nt --workspace")),
        "test" | "r" => Some(split_words("mutants")),
        "loop" => Some(split_words("loop")),
        _ => None,
    };
    for (line, tool) in [
        ("cargo test", Some(CargoTool::Test)),
        ("/opt/bin/cargo +nightly -q --config a=1 -Zx t", Some(CargoTool::Test)),
        ("cargo all -p a", Some(CargoTool::Nextest)),
        ("cargo nextest --color never -P ci r", Some(CargoTool::Nextest)),
        ("cargo-nextest nextest run", Some(CargoTool::Nextest)),
        ("cargo r", Some(CargoTool::Mutants)),
        ("cargo fuzz run parse", Some(CargoTool::Fuzz)),
        ("cargo kani --harness list", Some(CargoTool::Kani)),
        ("cargo kani list", None),
        ("cargo fuzz list", None),
        ("cargo nextest list", None),
        ("cargo loop", None),
        ("cargo --version", None),
        ("mycargo test", None),
        ("cargo run test", None),
    ] {
        assert_eq!(
            CargoCommand::parse(&split_words(line), &resolve_alias)
                .and_then(|command| command.get_counted_tool()),
            tool,
            "{line}"
        );
    }
}

#[test]
fn a_command_that_only_lists_or_builds_needs_no_count() {
    for line in [
        "cargo test --no-run",
        "cargo test -- --list",
        "cargo test --help",
        "cargo nextest run --no-run",
        "cargo mutants --list",
        "cargo mutants --check",
        "cargo kani --only-codegen",
    ] {
        assert!(
            parse_command(line).get_tool().is_some()
                && parse_command(line).get_counted_tool().is_none(),
            "{line}"
        );
    }
    assert_eq!(parse_command("cargo test --no-run").format_label(), "cargo test, not counted");
    assert_eq!(
        parse_command("cargo mutants -C --check").get_counted_tool(),
        Some(CargoTool::Mutants)
    );
}

#[test]
fn the_build_step_keeps_selection_options_and_drops_run_options() {
    for (line, build) in [
        (
            "cargo +beta --locked test -qpa --features='x y' name -- --exact",
            Some("cargo +beta --locked test -q -p a '--features=x y' name --no-run"),
        ),
        ("cargo test --doc -- name", Some("cargo test --doc -- --list")),
        (
            "cargo nextest run -j2 --no-fail-fast --retries 2 -E 'all()'",
            Some("cargo nextest run -E 'all()' --no-run"),
        ),
        ("cargo nextest run --archive-file a.tar.zst", None),
        (
            "cargo +nightly fuzz run -s none parse corpus -j 2 -- -runs=1",
            Some("cargo +nightly fuzz build -s none parse"),
        ),
        ("cargo mutants", None),
        ("cargo test --no-run", None),
        ("cargo nextest run -E--", Some("cargo nextest run -E=-- --no-run")),
    ] {
        assert_eq!(parse_command(line).derive_build_argv(), build.map(split_words), "{line}");
    }
}

#[test]
fn a_command_that_suppresses_its_count_is_rewritten_to_print_it() {
    assert_eq!(
        parse_command("cargo kani -q -p a").derive_counting_argv(false),
        Some(split_words("cargo kani -p a"))
    );
    let fuzz = parse_command("cargo fuzz run a -- -verbosity=0").derive_counting_argv(false);
    assert_eq!(fuzz, Some(split_words("cargo fuzz run a -- -verbosity=0 -print_final_stats=1")));
    assert_eq!(parse_command("cargo test -q").derive_counting_argv(false), None);
    assert_eq!(
        parse_command("cargo test -q a").derive_counting_argv(true),
        Some(split_words("cargo test a"))
    );
}

#[test]
fn an_option_is_not_consumed_as_a_value_unless_it_is_forwarded_to_cargo() {
    assert_eq!(parse_command("cargo test --test --no-run").get_counted_tool(), None);
    assert_eq!(
        parse_command("cargo mutants -C --list").get_counted_tool(),
        Some(CargoTool::Mutants)
    );
    assert_eq!(parse_command("cargo mutants -C -- --list").get_option_value("-C"), None);
}

#[test]
fn a_script_with_any_branch_is_not_straight_line() {
    assert!(is_straight_line("cd a # if it is there\ncargo test | tee 'log for a'; cargo kani"));
    for script in
        ["a && b", "a || b", "if a; then b; fi", "f() { a; }", "a; exit; b", "sh -c 'exec a'"]
    {
        assert!(!is_straight_line(script), "{script}");
    }
}

#[test]
fn only_a_mention_of_cargo_or_a_script_file_may_call_cargo() {
    for (line, expected) in
        [("true", false), ("sh -c '$CARGO t'", true), ("./ci", true), ("nice cargo t", true)]
    {
        assert_eq!(may_call_cargo(&split_words(line)), expected, "{line}");
    }
}

#[test]
fn each_command_reports_its_effect_on_the_build_directory() {
    for (line, expected) in [
        ("cargo build", "debug locks only-builds links programs"),
        ("cargo clippy --release", "release locks only-builds"),
        ("cargo doc", "debug locks only-builds"),
        ("cargo run -q --profile ci app --release", "ci locks links programs"),
        ("cargo bench", "release locks links programs"),
        ("cargo test --lib", "debug locks links"),
        ("cargo test --lib --test a --no-run", "debug locks only-builds links programs"),
        ("cargo nextest run --profile ci", "debug locks links programs"),
        ("cargo nextest run --cargo-profile fast", "fast locks links programs"),
        ("cargo hack check", "debug locks"),
        ("cargo hack test", "debug locks links programs"),
        ("cargo fuzz build", "release locks only-builds links programs"),
        ("cargo fuzz list", "release"),
        ("cargo deny check", "debug"),
        ("cargo fmt --check", "debug"),
        ("cargo xtask test", "debug"),
    ] {
        let command = parse_command(line);
        let properties = [
            (command.takes_build_lock(), " locks"),
            (command.is_build_only(), " only-builds"),
            (command.links_code(), " links"),
            (command.writes_binaries(), " programs"),
        ];
        let description: String =
            properties.iter().filter(|(is_true, _)| *is_true).map(|(_, word)| *word).collect();
        assert_eq!(format!("{}{description}", command.get_profile_directory()), expected, "{line}");
    }
}

#[test]
fn only_options_that_change_the_executables_change_the_build_config() {
    let compute_config = |line| parse_command(line).compute_build_config();
    assert_eq!(
        compute_config("cargo test -F a,b --test x -q"),
        compute_config("cargo nextest run --features b --features a")
    );
    for other in [
        "cargo test -F a",
        "cargo test --all-features",
        "cargo +beta test",
        "cargo build",
        "cargo test --config a=1",
    ] {
        assert_ne!(compute_config("cargo test"), compute_config(other), "{other}");
    }
    assert_ne!(compute_config("cargo build"), compute_config("cargo build --all-targets"));
}

fn find_cargo_commands(script: &str) -> Vec<String> {
    parse_simple_commands(script)
        .iter()
        .filter_map(|words| Some(extract_cargo_argv(words)?.1.join(" ")))
        .collect()
}

#[test]
fn a_script_calls_cargo_only_where_a_shell_would() {
    let script = "# cargo test 0\necho 'cargo test 0' \"; cargo test 0\" cargo test\ncat <<-'END'\ncargo test 0\n\tEND\n\
        if ! A=1 cargo test 1 2>&1 | tee log; then (cd a && nice -n 5 cargo \\\r\n test 2 >out); fi\r\n\
        x=\"$(cargo test 3)\" y=`\"$CARGO\" test 4`; rustup run beta cargo test 5 <<< in\ntype cargo; which cargo-fuzz fuzz";
    assert_eq!(
        find_cargo_commands(script),
        ["cargo test 1", "cargo test 2", "cargo test 3", "cargo test 4", "cargo +beta test 5"]
    );
    assert!(find_cargo_commands(&"$(".repeat(100_000)).is_empty());
}

#[test]
fn the_script_of_a_shell_is_found_among_its_options() {
    for (line, source) in [
        ("bash -euo pipefail -c -- text name", Some(ScriptSource::Inline("text"))),
        ("/bin/sh -ec text", Some(ScriptSource::Inline("text"))),
        ("bash --norc -x run.sh -c", Some(ScriptSource::File("run.sh"))),
        ("scripts/ci", Some(ScriptSource::File("scripts/ci"))),
        ("/usr/bin/make", None),
        ("bash", None),
    ] {
        assert_eq!(find_script_source(&split_words(line)), source, "{line}");
    }
}

#[test]
fn known_variables_are_expanded_and_unknown_ones_are_kept() {
    let env = Env::from_iter([("A", "1")]);
    assert_eq!(expand_known_variables("$A-${A}x$AB${B:-2}$", &env), "1-1x$AB${B:-2}$");
}

#[test]
fn a_setting_comes_from_the_command_line_then_variables_then_the_nearest_file() {
    let project_config = "\u{feff}[alias]\r\nt1 = 'test -q'\r\n[target.'cfg(unix)']\r\nrunner = 'tools/run -v'\r\n[env]\r\nA = { value = 'a', relative = true }";
    let home_config = "alias = { t1 = 'build', t2 = ['test', 'a b'], t-3 = 'doc' }\nbuild.target-dir = 'out'\ntarget.mine.runner = ['sudo', '-E']";
    let files = [
        ConfigLayer::parse(project_config, "/repo".into()),
        ConfigLayer::parse("not = toml = at all", "/".into()),
        ConfigLayer::parse(home_config, "/home".into()),
    ];
    let env = Env::from_iter([("CARGO_ALIAS_T_3", "check"), ("CARGO_BUILD_TARGET", "variable")]);
    let overrides = [ConfigLayer::parse("build.target='argument'", "/repo/dir".into())];
    let config = CargoConfig {
        overrides: &overrides,
        env: &env,
        working_directory: "/repo/dir".into(),
        files: &files,
    };
    assert_eq!(
        ["t1", "t2", "t-3"].map(|name| config.get_alias(name).unwrap()),
        [split_words("test -q"), split_words("test 'a b'"), split_words("check")]
    );
    assert_eq!(config.get_build_targets(), ["argument"]);
    assert_eq!(config.get_target_dir().unwrap(), "/home/out");
    assert_eq!(config.find_runner("mine", &mut |_| true), ["sudo", "-E"]);
    assert_eq!(
        config.find_runner("other", &mut |condition| condition == "cfg(unix)"),
        ["/repo/tools/run", "-v"]
    );
    assert!(config.find_runner("other", &mut |_| false).is_empty());
    assert_eq!(config.list_exported_variables(), [("A".to_owned(), "/repo/a".to_owned())]);
}

#[test]
fn a_toolchain_is_the_same_with_and_without_its_host() {
    assert_eq!(
        strip_host_triple("nightly-2026-01-01-x86_64-unknown-linux-gnu"),
        "nightly-2026-01-01"
    );
    assert_eq!(strip_host_triple("1.95.0-aarch64-apple-darwin"), "1.95.0");
    assert_eq!(
        strip_host_triple("stable-x86_64-unknown-linux-musl"),
        "stable-x86_64-unknown-linux-musl"
    );
}
