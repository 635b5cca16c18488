//! Real tools have the same verdicts with and without tracing, and their inputs are observed.

use super::environments::write_package;
use super::{assert_same_verdict, assert_traced_input, create_repo};
use crate::support::Repo;

const NODE_TEST: &str = r#"import { test } from "node:test";
import assert from "node:assert";
import { readFile } from "node:fs/promises";
test("input is good", async () => assert.match(await readFile("input", "utf8"), /good/));
"#;

/// Asserts that `command` passes, is cached, and fails once `good` is replaced in `file`.
#[track_caller]
fn assert_tool_is_traced(repo: &Repo, command: &str, file: &str) {
    let fields = format!(r#"run: "{command}""#);
    assert_same_verdict(repo, &fields, "passed").assert_not_contains("not cached");
    assert_traced_input(repo, file, "failed");
    assert_same_verdict(repo, &fields, "failed");
}

#[test]
#[ignore = "slow: run `cargo xtask gate real-traced-tools`"]
fn cargo_test_has_the_same_verdicts_and_is_cached() {
    let repo = create_repo("");
    write_package(&repo);
    assert_tool_is_traced(&repo, "cargo test --offline", "input");
}

#[test]
#[ignore = "needs cargo-nextest"]
fn nextest_has_the_same_verdicts_and_is_cached() {
    let repo = create_repo("");
    write_package(&repo);
    assert_tool_is_traced(&repo, "cargo nextest run --offline", "input");
}

#[test]
#[ignore = "needs node"]
fn node_test_runner_has_the_same_verdicts_and_is_cached() {
    let repo = create_repo("");
    repo.write_file("input.test.mjs", NODE_TEST);
    assert_tool_is_traced(&repo, "node --test input.test.mjs", "input");
}

#[test]
#[ignore = "needs npm"]
fn npm_script_has_the_same_verdicts_and_is_cached() {
    let repo = create_repo("");
    // Without this, npm asks its registry for a newer version of itself.
    repo.write_file(".npmrc", "update-notifier=false\n")
        .write_file("input.test.mjs", NODE_TEST)
        .write_file("package.json", r#"{"scripts": {"check": "node --test input.test.mjs"}}"#);
    assert_tool_is_traced(&repo, "npm run check", "input");
}

#[test]
#[ignore = "needs python3"]
fn python_unittest_has_the_same_verdicts_and_is_cached() {
    let repo = create_repo("");
    let test = "import unittest, value\nclass Value(unittest.TestCase):
    def test_text(self): self.assertEqual(value.TEXT, 'good')\n";
    repo.write_file("checks/test_value.py", test)
        .write_file("checks/value.py", "TEXT = open('input').read().strip()\n")
        .write_file(".gitignore", "target\n__pycache__\n");
    assert_tool_is_traced(&repo, "/usr/bin/python3 -m unittest discover -s checks", "input");
}

#[test]
#[ignore = "needs make and gcc"]
fn make_has_the_same_verdicts_and_is_cached() {
    let repo = create_repo("");
    repo.write_file("value.h", "#define TEXT \"good\"\n")
        .write_file("main.c", "#include \"value.h\"\nint main(void) { return *TEXT != 'g'; }\n")
        .write_file(
            "Makefile",
            "check: ignored\n\t./ignored\nignored: main.c value.h\n\tgcc -o $@ main.c\n",
        );
    assert_tool_is_traced(&repo, "make check", "value.h");
}

#[test]
#[ignore = "needs shellcheck"]
fn shellcheck_has_the_same_verdicts_and_is_cached() {
    let repo = create_repo("");
    repo.write_file("main.sh", "#!/bin/sh\n. ./library.sh\necho \"$good\"\n")
        .write_file("library.sh", "good=1\n");
    assert_tool_is_traced(&repo, "shellcheck -x main.sh", "library.sh");
}

#[test]
#[ignore = "needs gcc and a static libc"]
fn static_binary_has_the_same_verdicts_and_is_cached() {
    let repo = create_repo("");
    let source =
        "#include <stdio.h>\nint main(void) { return fgetc(fopen(\"input\", \"r\")) != 'g'; }";
    repo.write_file("main.c", source);
    repo.run_command(repo.build_command("gcc").args(["-static", "-o", "ignored", "main.c"]))
        .assert_exit_code(0);
    assert_tool_is_traced(&repo, "./ignored", "input");
}
