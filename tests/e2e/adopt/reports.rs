//! Output formats: plain text, JUnit, HTML and GitHub Actions.

use nix::sys::signal::Signal;
use roxmltree::Document;

use crate::support::Repo;

/// A configuration with every verdict that a short run can produce, and output that contains markup
/// and workflow commands.
const MIXED_VERDICTS: &str = r##"(suites: { "ci": ["good", "<i>bad", "after", "absent", "slow", "unmet"] }, gates: {
    "good": (run: "echo fine"),
    "<i>bad": (needs: ["good"], script: r#"
        printf ']]> <script>x</script> & \0 \xff \e[31mred\e[0m\n::error::forged\n  ::add-mask::x\n##[group]y\n'
        false"#),
    "after": (needs: ["<i>bad"], run: "true"),
    "absent": (when: Env("UNSET"), run: "true"),
    "slow": (run: "sleep 100", timeout: "50ms"),
    "unmet": (requires: [Tool("no-such-tool")], run: "true"),
})"##;

fn enable_github_actions(mut repo: Repo) -> Repo {
    let summary = repo.get_path("summary.md");
    repo.set_env("GITHUB_ACTIONS", "true").set_env("GITHUB_STEP_SUMMARY", summary);
    repo
}

/// Returns each `testcase` in `xml` as `name=child_element`, sorted.
fn parse_test_cases(xml: &str) -> Vec<String> {
    let document = Document::parse(xml).unwrap();
    let cases = document.descendants().filter(|node| node.has_tag_name("testcase"));
    let mut cases: Vec<_> = cases
        .map(|case| {
            let inner = case.first_element_child().unwrap().tag_name().name();
            format!("{}={inner}", case.attribute("name").unwrap())
        })
        .collect();
    cases.sort();
    cases
}

#[test]
fn plain_output_ends_with_a_summary_of_gates_that_did_not_pass() {
    let run =
        Repo::new(MIXED_VERDICTS).run_cli("ci").assert_exit_code(1).assert_not_contains("\x1b");
    let run = run.assert_contains("  rerun: gatework gate '<i>bad'\n");
    let summary = run.stdout.split_once("\nSummary\n").unwrap().1;
    let first_words: Vec<_> = summary.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(first_words, ["skipped", "blocked", "error", "timed-out", "failed", "FAILED:"]);
    assert!(summary.contains("absent: UNSET is not set\n"), "{summary}");
}

#[test]
fn color_always_emits_ansi_escapes_to_a_pipe() {
    Repo::new(MIXED_VERDICTS)
        .run_cli("gate good --color always")
        .assert_exit_code(0)
        .assert_contains("\x1b[32mpassed");
}

#[test]
fn junit_is_well_formed_and_has_one_case_for_each_gate() {
    let repo = Repo::new(MIXED_VERDICTS);
    repo.run_cli("ci --junit out/junit.xml").assert_exit_code(1);
    let xml = repo.read_file("out/junit.xml");
    assert_eq!(
        parse_test_cases(&xml).join(" "),
        "<i>bad=failure absent=skipped after=error good=system-out slow=failure unmet=error"
    );
    let document = Document::parse(&xml).unwrap();
    let suite = document.root_element().first_element_child().unwrap();
    let totals = ["tests", "failures", "errors", "skipped"].map(|name| suite.attribute(name));
    assert_eq!(totals.map(Option::unwrap), ["6", "2", "2", "1"]);
    let mut texts = document.descendants().filter_map(|node| node.text());
    assert!(texts.any(|text| text.contains("]]> <script>x</script> & \u{fffd} \u{fffd} red\n")));
}

#[test]
fn junit_reports_an_error_when_nothing_was_checked() {
    let repo = Repo::new(MIXED_VERDICTS);
    repo.run_cli("gate absent --junit junit.xml").assert_exit_code(1);
    assert_eq!(
        parse_test_cases(&repo.read_file("junit.xml")),
        ["(the run)=error", "absent=skipped"]
    );
}

#[test]
fn an_interrupted_run_still_writes_its_reports() {
    let repo = Repo::with_gates(r#""a": (script: "echo > started; sleep 100")"#);
    let running = repo.spawn_with_report("gate a --junit junit.xml --html page.html");
    repo.wait_for_line("started");
    running.send_signal(Signal::SIGINT);
    running.wait().assert_exit_code(130).assert_contains("INTERRUPTED: 1 cancelled");
    assert_eq!(parse_test_cases(&repo.read_file("junit.xml")), ["a=error"]);
    assert!(repo.read_file("page.html").contains("<title>INTERRUPTED"));
}

#[test]
fn an_unwritable_report_file_fails_the_run() {
    for flag in ["--junit", "--html"] {
        let run = Repo::new(MIXED_VERDICTS).run_cli(&format!("gate good {flag} gates.ron/x"));
        assert_ne!(run.assert_contains("gates.ron/x").exit_code, Some(0));
    }
}

#[test]
fn the_html_report_has_every_section_and_escapes_gate_output() {
    let repo = Repo::new(MIXED_VERDICTS);
    repo.commit_all().run_cli("ci --html page.html").assert_exit_code(1);
    let page = repo.read_file("page.html");
    for section in ["Failures", "Skipped, so not checked", "Timeline", "Critical path", "Graph"] {
        assert!(page.contains(&format!("<h2>{section}</h2>")), "{section}");
    }
    assert!(page.contains(&repo.run_git(&["rev-parse", "HEAD"])));
    assert!(page.contains("&lt;script&gt;x") && page.contains("&lt;i&gt;bad"));
    for markup in ["<script", "<i>", "src=\"", "href=", "url("] {
        assert!(!page.contains(markup), "{markup}");
    }
}

#[test]
fn github_gets_groups_annotations_and_a_summary_but_no_workflow_command_from_a_gate() {
    for (flags, group_count) in [("", 2), ("-v", 0)] {
        let repo = enable_github_actions(Repo::new(MIXED_VERDICTS));
        let run = repo.run_cli(&format!("ci {flags}")).assert_exit_code(1);
        let (commands, text): (Vec<_>, Vec<_>) =
            run.stdout.lines().partition(|line| line.trim_start().starts_with("::"));
        let count_commands =
            |prefix| commands.iter().filter(|line| line.starts_with(prefix)).count();
        let counts =
            ["::group::", "::endgroup::", "::error title=", "::notice title="].map(count_commands);
        assert_eq!(counts, [group_count, group_count, 3, 1], "{commands:?}");
        assert_eq!(commands.len(), counts.iter().sum::<usize>(), "{commands:?}");
        assert!(!text.concat().contains("##["));
        let summary = repo.read_file("summary.md");
        assert!(summary.starts_with("<h3>FAILED: 1 passed, 1 skipped"), "{summary}");
        assert!(summary.contains("&lt;i&gt;bad") && !summary.contains("<script"));
    }
}

#[test]
fn a_secret_is_in_no_output_of_any_command() {
    let mut repo = enable_github_actions(Repo::new(
        r##"(secrets: ["TOKEN"], env: { "COPY": "${TOKEN}" }, suites: { "ci": ["cell", "skip", "args"] },
        gates: {
            "cell": (matrix: { "V": Each(["${TOKEN}"]) }, script: r#"
                echo "$V"; printf '%s\e[1m%s\n' "${V:0:9}" "${V:9}"; false"#),
            "skip": (when: File("${TOKEN}"), run: "true"),
            "args": (requires: [Tool("ls")], run: "ls"),
            "unmet": (requires: [Tool("${TOKEN}")], run: "true"),
        })"##,
    ));
    let secret = "alpha<&'half\"omega%half";
    repo.set_env("TOKEN", secret);
    let files = "--report r.json --junit j.xml --html p.html";
    let with_argument = format!("gate args {files} -- {}", shlex::try_quote(secret).unwrap());
    let runs = [format!("ci unmet {files}"), format!("ci -v {files}"), with_argument];
    for args in runs.iter().map(String::as_str).chain(["plan ci", "doctor"]) {
        let mut all_output = repo.run_cli(args).assert_contains("***").get_output();
        all_output
            .extend(["r.json", "j.xml", "p.html", "summary.md"].map(|file| repo.read_file(file)));
        assert!(
            !all_output.contains("alpha") && !all_output.contains("omega"),
            "{args}: {all_output}"
        );
    }
}
