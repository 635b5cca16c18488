//! Secrets whose value is not known when the run starts.

use crate::support::{Repo, RunResult};

/// Asserts that the secret is in no output or report of `runs`, and in no stored file's name or
/// content.
#[track_caller]
fn assert_secret_is_masked(repo: &Repo, runs: &[RunResult]) {
    let dump_script = "find target ../home; grep -rI --exclude=gates.ron '' target ../home";
    let stored = repo
        .run_command(repo.build_command("sh").args(["-c", dump_script]))
        .assert_exit_code(0)
        .assert_contains("***");
    for run in runs.iter().chain([&stored]) {
        let text = format!("{}{:?}", run.get_output(), run.report);
        assert!(!text.contains("hunter-one"), "{text}");
    }
}

#[test]
fn a_secret_that_depends_on_the_cell_is_masked_locally_and_remotely() {
    let secret_fields = r#"matrix: { "C": Each(["one"]) }, env: { "TOKEN": "hunter-${C}" }"#;
    let repo = Repo::new(&format!(
        r#"(secrets: ["TOKEN"], hosts: {{ "server": Via(["env"]) }}, suites: {{ "all": ["shown", "unmet", "skipped", "cell"] }}, gates: {{
            "shown": ({secret_fields}, run: "echo ${{TOKEN}}"),
            "unmet": ({secret_fields}, run: "true", requires: [File("${{TOKEN}}/${{C}}")]),
            "skipped": ({secret_fields}, run: "true", when: File("${{TOKEN}}/${{C}}")),
            "cell": (matrix: {{ "TOKEN": Lines("printf hunter-%s one") }}, script: "echo $TOKEN; false"),
        }})"#
    ));
    let verdicts = "shown[one]=passed unmet[one]=error skipped[one]=skipped cell[***]=failed";
    let runs = [
        repo.run_with_report("all -v").assert_verdicts(verdicts),
        repo.run_with_report("all -v --on server").assert_verdicts(verdicts),
        repo.run_cli("plan all").assert_contains("echo '***'"),
    ];
    assert_secret_is_masked(&repo, &runs);
}

#[test]
fn a_secret_that_setup_prints_before_it_exports_it_is_masked() {
    let repo = Repo::new(
        r##"(secrets: ["TOKEN"], gates: {
            "a": (setup: r#"x=one; set -x; echo "TOKEN=hunter-$x" > "$GATEWORK_ENV""#, run: "false"),
        })"##,
    );
    assert_secret_is_masked(
        &repo,
        &[repo.run_with_report("gate a -v").assert_exit_code(1).assert_contains("echo TOKEN=***")],
    );
}
