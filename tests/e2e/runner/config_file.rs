//! Locating, parsing and validating `gates.ron`.

use crate::support::Repo;

#[test]
fn a_misspelt_field_is_reported_with_its_location_source_line_and_a_suggestion() {
    let repo = Repo::new("(gates: {\n  \"a\": (run: \"touch ran\", timout: \"1s\"),\n})");
    let result = repo.run_cli("gate a").assert_exit_code(2);
    let expected = "error: unknown field `timout`; did you mean `timeout`?\n --> gates.ron:2:27\n\
                    2 |   \"a\": (run: \"touch ran\", timout: \"1s\"),\n  |                           ^\n";
    assert_eq!((result.stdout.as_str(), result.stderr.as_str()), ("", expected));
    assert!(!repo.exists("ran"));
}

#[test]
fn all_semantic_errors_are_reported_in_one_pass() {
    let repo = Repo::new(
        r#"(suites: { "ci": [], "list": ["a"] }, gates: {
            "a": (run: "true", needs: ["biuld"]),
            "build": (run: "a | b"),
            "a": (run: "true", script: "true"),
            "x": (run: "true", needs: ["y"]),
            "y": (run: "true", after: ["z"]),
            "z": (run: "echo \"$(x)\" *", after_any: ["x"], services: ["db"], on: "unknown"),
        })"#,
    );
    repo.run_cli("validate")
        .assert_exit_code(2)
        .assert_contains("suite `ci` is empty")
        .assert_contains("`list` shadows the command")
        .assert_contains(
            "no gate or suite is named `biuld`; did you mean `build`?\n --> gates.ron:2:41",
        )
        .assert_contains("the operator `|` needs a shell")
        .assert_contains("duplicate gate or suite name `a`\n --> gates.ron:4:14")
        .assert_contains("has both `run` and `script`")
        .assert_contains("cycle: x -> y -> z -> x")
        .assert_contains("use `script`\n --> gates.ron:7:25")
        .assert_contains("no service is named `db`")
        .assert_contains("no host is named `unknown`");
}

#[test]
fn a_suite_that_contains_itself_is_a_cycle() {
    let repo =
        Repo::new(r#"(suites: { "a": ["g", "b"], "b": ["a"] }, gates: { "g": (run: "true") })"#);
    repo.run_cli("a").assert_exit_code(2).assert_contains("cycle: a -> b -> a");
}

#[test]
fn a_byte_order_mark_crlf_and_tabs_are_accepted() {
    let text = "(gates: {\n\t\"a\": (script: r#\"\n\t\tx=1\n\t\techo $x > out\n\t\"#),\n})\n";
    let repo = Repo::new(&format!("\u{feff}{}", text.replace('\n', "\r\n")));
    repo.run_with_report("gate a").assert_exit_code(0);
    assert_eq!(repo.read_file("out"), "1\n");
}

#[test]
fn unsupported_encodings_and_line_endings_are_named_in_the_error() {
    let repo = Repo::empty();
    let utf16: Vec<u8> = "\u{feff}(gates: {})".encode_utf16().flat_map(u16::to_le_bytes).collect();
    repo.write_file("gates.ron", utf16)
        .run_cli("validate")
        .assert_exit_code(2)
        .assert_contains("UTF-16");
    repo.write_file("gates.ron", b"(\n// caf\xe9\n)")
        .run_cli("validate")
        .assert_exit_code(2)
        .assert_contains("not UTF-8")
        .assert_contains("gates.ron:2");
    let cr_only = "(gates: {\"a\": (script: r\"# It fails\rfalse\")})\r";
    repo.write_file("gates.ron", cr_only)
        .run_cli("gate a")
        .assert_exit_code(2)
        .assert_contains("CR alone");
}

#[test]
fn gates_ron_is_found_from_a_subdirectory_and_its_directory_is_the_root() {
    let repo = Repo::with_gates(r#""a": (run: "touch here")"#);
    repo.write_file("deep/er/file", "");
    repo.run_command(repo.build_cli_command("gate a").current_dir(repo.get_path("deep/er")))
        .assert_exit_code(0);
    assert!(repo.exists("here"));
    Repo::empty()
        .run_cli("ci")
        .assert_exit_code(2)
        .assert_contains("no gates.ron")
        .assert_contains("init");
}

#[test]
fn a_config_that_exceeds_a_limit_is_rejected_in_bounded_memory() {
    let repo = Repo::empty();
    let run_with_config = |text: String| {
        repo.write_file("gates.ron", text);
        let limited_script = "ulimit -v 2000000 2>/dev/null; ulimit -t 60; exec \"$0\" gate a";
        repo.run_command(repo.build_command("bash").args([
            "-c",
            limited_script,
            crate::support::GATEWORK,
        ]))
    };
    run_with_config(" ".repeat(17 << 20)).assert_exit_code(2).assert_contains("limit of 16 MiB");
    let nested = format!("{}Kvm{}", "Not(".repeat(50_000), ")".repeat(50_000));
    run_with_config(format!(r#"(gates: {{ "a": (run: "true", when: {nested}) }})"#))
        .assert_exit_code(2)
        .assert_contains("nested");
    let gates: String = (0..=100_000).map(|n| format!("\"{n}\":(),")).collect();
    run_with_config(format!("(gates: {{ {gates} }})"))
        .assert_exit_code(2)
        .assert_contains("100000 gates");
    run_with_config(format!("(gates: {{ {} }})", "\"\":(),".repeat(2_700_000)))
        .assert_exit_code(2)
        .assert_contains("100000 gates");
    let axis = format!("Each({:?})", (0..1000).map(|n| n.to_string()).collect::<Vec<_>>());
    let matrix = format!(r#"{{ "A": {axis}, "B": {axis}, "C": {axis} }}"#);
    run_with_config(format!(r#"(gates: {{ "a": (run: "true", matrix: {matrix}) }})"#))
        .assert_exit_code(1)
        .assert_contains("limit is 100000");
    let names: Vec<_> = (0..20_000).map(|n| format!("g{n}")).collect();
    let gates: String = (names.iter())
        .map(|name| {
            format!(r#""{name}": (run: "true"), "{name}+": (run: "true", after: ["all"]),"#)
        })
        .collect();
    run_with_config(format!(r#"(suites: {{ "all": {names:?} }}, gates: {{ {gates} }})"#))
        .assert_exit_code(2)
        .assert_contains("limit of 2000000 dependencies");
    let doubling_variables: String =
        (0..64).map(|n| format!(r#""V{}": "${{V{n}}}${{V{n}}}","#, n + 1)).collect();
    run_with_config(format!(
        r#"(env: {{ "V0": "x", {doubling_variables} }}, gates: {{ "a": (run: "true") }})"#
    ))
    .assert_exit_code(1)
    .assert_contains("limit of 1 MiB");
}

#[test]
fn a_long_dependency_chain_does_not_overflow_the_stack() {
    let format_gate = |n: usize| format!(r#""g{n}": (run: "true", needs: ["g{}"]),"#, n - 1);
    let chain: String = (1..10_000).map(format_gate).collect();
    let repo = Repo::with_gates(&format!(r#""g0": (run: "false"), {chain}"#));
    assert_eq!(
        repo.run_with_report("gate g9999").assert_exit_code(1).get_gate("g9999")["verdict"],
        "blocked"
    );
}

#[test]
fn a_multi_line_count_pattern_is_rejected() {
    let repo =
        Repo::with_gates(r#""a": (run: "true", expect: (count: "a\n{count}", at_least: 0))"#);
    repo.run_cli("validate").assert_exit_code(2).assert_contains("must fit on one line");
}

#[test]
fn predicates_nest_to_the_documented_depth() {
    let run_nested = |open: &str, close: &str, depth: usize| {
        let when = format!("{}File(\"gates.ron\"){}", open.repeat(depth), close.repeat(depth));
        Repo::with_gates(&format!(r#""a": (run: "true", requires: [{when}])"#)).run_cli("gate a")
    };
    for (open, close) in [("All([", "])"), ("Hint(", r#", "x")"#)] {
        run_nested(open, close, 25).assert_exit_code(0);
    }
    run_nested("Not(", ")", 60).assert_exit_code(2).assert_contains("25 levels");
}
