//! A script, and after a line of dashes cargo's configuration: each cargo command in it is
//! recognised, and the commands derived from it do what they are for.
#![no_main]

use camino::Utf8Path;
use gatework::fuzzing::cargo::syntax::command::CargoCommand;
use gatework::fuzzing::cargo::syntax::config::{CargoConfig, ConfigLayer};
use gatework::fuzzing::cargo::syntax::script;
use gatework::fuzzing::env::Env;
use gatework::fuzzing::parsers;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (script, toml) = text.split_once("\n---\n").unwrap_or((text, ""));
    let (dir, env) = (Utf8Path::new("/root"), Env::from_iter([("PKG", "core")]));
    let files = [ConfigLayer::parse(toml, dir)];
    let config = CargoConfig { overrides: &[], env: &env, working_directory: dir, files: &files };
    let _ = (
        files[0].list_includes(),
        config.get_target_dir(),
        config.get_build_targets(),
        config.list_exported_variables(),
    );
    let _ = (
        config.get_tool_program("rustc"),
        config.find_runner("x86_64-unknown-linux-gnu", &mut |_| true),
    );

    let _ = script::is_straight_line(script);
    let parse_command = |argv: &[String]| CargoCommand::parse(argv, &|name| config.get_alias(name));
    for words in script::parse_simple_commands(script) {
        let words: Vec<String> =
            words.iter().map(|word| script::expand_known_variables(word, &env)).collect();
        let _ = parsers::add_node_summary_reporter(&words);
        let Some((_, argv)) = script::extract_cargo_argv(&words) else { continue };
        assert!(script::may_call_cargo(&words));
        let Some(command) = parse_command(&argv) else { continue };
        let _ = (
            command.format_label(),
            command.compute_build_config(),
            command.get_profile_directory(),
        );
        if let Some(build) = command.derive_build_argv() {
            assert_eq!(
                parse_command(&build).and_then(|build| build.get_counted_tool()),
                None,
                "{build:?}"
            );
        }
        if let Some(counting) = command.derive_counting_argv(config.has_any_runner()) {
            assert_eq!(
                parse_command(&counting).and_then(|counting| counting.get_counted_tool()),
                command.get_counted_tool()
            );
        }
    }
});
