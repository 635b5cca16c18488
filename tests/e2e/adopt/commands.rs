//! `graph`, `--help` and `completions`.

use crate::support::{GATEWORK, Repo};

const GATES_RON: &str = r#"(
    suites: { "ci": ["lint", "test"] },
    gates: {
        "build": (about: "Compile it all", run: "true"),
        "lint": (run: "true", after_any: ["build"]),
        "test": (run: "true", needs: ["build"], after: ["lint"], matrix: { "N": Each(["1"]) }),
    },
    hosts: { "box": Via(["env"]) },
)"#;

#[test]
fn graph_shows_each_dependency_kind_in_each_format() {
    let repo = Repo::new(GATES_RON);
    let render_graph =
        |args: &str| repo.run_cli(&format!("graph {args}")).assert_exit_code(0).stdout;
    assert_eq!(
        render_graph(""),
        "build\nlint\n  after_any build\ntest[…]\n  needs build\n  after lint\n"
    );
    assert_eq!(render_graph("lint"), "lint\n");
    assert_eq!(
        render_graph("test --format mermaid"),
        "flowchart LR\n  g0[\"build\"]\n  g1[\"test[…]\"]\n  g0 --> g1\n"
    );
    assert!(render_graph("ci --format dot").contains("  g1 -> g2 [style=dashed, label=after];\n"));
    repo.run_cli("graph --format png")
        .assert_exit_code(2)
        .assert_contains("possible values: text, mermaid, dot");
    repo.run_cli("graph tset").assert_exit_code(2).assert_contains("`test`");
}

#[test]
fn graph_escapes_gate_names() {
    let repo = Repo::with_gates(r#""a\"]; <b>\\N": (run: "true")"#);
    repo.run_cli("graph --format dot").assert_contains(r#"[label="a\"]; <b>\\N"];"#);
    repo.run_cli("graph --format mermaid").assert_contains(r#"["a#34;]#59; #60;b#62;#92;N"]"#);
}

#[test]
fn help_lists_the_suites_and_explains_commands_and_names() {
    let repo = Repo::new(GATES_RON);
    repo.run_cli("--help")
        .assert_exit_code(0)
        .assert_contains("Suites\n  ci  lint, test\n")
        .assert_contains("--fail-fast");
    repo.run_cli("").assert_exit_code(2).assert_contains("Usage: gatework SUITE");
    repo.run_cli("graph --help")
        .assert_exit_code(0)
        .assert_contains("possible values: text, mermaid, dot");
    repo.run_cli("help build").assert_exit_code(0).assert_contains("Compile it all");
    repo.run_cli("help c").assert_exit_code(2).assert_contains("no command or suite is named `c`");
}

#[test]
fn help_works_with_a_missing_or_invalid_gates_ron() {
    for repo in [Repo::empty(), Repo::new("(gates: {")] {
        repo.run_cli("--help")
            .assert_exit_code(0)
            .assert_contains("`gatework validate` says why")
            .assert_contains("init");
    }
}

/// Returns bash's completions for the last word of `line`.
fn get_completions(repo: &Repo, line: &str) -> String {
    let script = r#"source <(gatework completions bash)
        COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _gatework gatework "${COMP_WORDS[COMP_CWORD]}"; echo "${COMPREPLY[*]}""#;
    let mut bash = repo.build_command("bash");
    bash.args(["-c", script, "bash", "gatework"]).args(line.split(' '));
    repo.run_command(&mut bash).assert_exit_code(0).stdout.trim().to_owned()
}

fn link_gatework_into_path(repo: Repo) -> Repo {
    std::os::unix::fs::symlink(GATEWORK, repo.get_sibling_path("bin/gatework")).unwrap();
    repo
}

#[test]
fn bash_completes_commands_gates_flags_and_their_values() {
    let repo = link_gatework_into_path(Repo::new(GATES_RON));
    for (line, expected) in [
        ("li", "list lint"),
        ("gate b", "build"),
        ("ci --skip t", "test"),
        ("ci --fa", "--fail-fast"),
        ("ci --on ", "box"),
        ("graph --format ", "text mermaid dot"),
        ("hook un", "uninstall"),
        ("ci --junit ", ""),
    ] {
        assert_eq!(get_completions(&repo, line), expected, "{line}");
    }
    repo.run_cli("completions tcsh")
        .assert_exit_code(2)
        .assert_contains("possible values: bash, zsh, fish");
}

#[test]
fn completing_a_gate_name_does_not_execute_it() {
    let repo = link_gatework_into_path(Repo::with_gates(r#""z$(touch ran)": (run: "true")"#));
    assert_eq!(get_completions(&repo, "gate z"), r"z\$\(touch\ ran\)");
    assert!(!repo.exists("ran"));
}
