//! Which environment variables a cached gate gets, and what its key holds of them.

use super::{assert_hit, assert_miss, create_default_repo, create_repo, populate_cache};
use crate::support::Repo;

/// The fields of a cached gate that writes its environment to `../gate-env`.
const RECORDING_GATE: &str = r#"script: "env > ../gate-env", inputs: ["src/**"]"#;

/// Sets each of the whitespace-separated `names` to `value`.
fn set_variables(repo: &mut Repo, names: &str, value: &str) {
    for name in names.split_whitespace() {
        repo.set_env(name, value);
    }
}

/// Returns the value of `name` in the latest execution of [`RECORDING_GATE`].
fn read_gate_variable(repo: &Repo, name: &str) -> Option<String> {
    let prefix = format!("{name}=");
    repo.read_file("../gate-env").lines().find_map(|line| Some(line.strip_prefix(&prefix)?.into()))
}

/// Asserts that setting and then changing the variables `names` is a hit, and that the gate gets
/// none of them when it executes.
#[track_caller]
fn assert_withheld(repo: &mut Repo, names: &str) {
    populate_cache(repo);
    for value in ["1", "2"] {
        set_variables(repo, names, value);
        assert_hit(repo);
    }
    repo.run_with_report("gate g --no-cache").assert_verdicts("g=passed");
    assert!(read_gate_variable(repo, "HOME").is_some());
    for name in names.split_whitespace() {
        assert_eq!(read_gate_variable(repo, name), None, "{name}");
    }
}

#[test]
fn changing_emptying_or_unsetting_a_variable_is_a_miss() {
    let repo = create_default_repo();
    let run_with_setting = |args: &str, value: Option<&str>| {
        repo.run_command(repo.build_cli_command(args).envs(value.map(|value| ("SETTING", value))))
    };
    for (value, reason) in [
        (Some("1"), "no pass"),
        (Some("2"), "SETTING changed"),
        (Some(""), "SETTING changed"),
        (None, "variable SETTING is gone"),
    ] {
        run_with_setting("why g", value).assert_contains(reason);
        run_with_setting("gate g", value).assert_contains("1 passed");
        run_with_setting("gate g", value).assert_contains("1 cached");
    }
}

#[test]
fn the_gates_line_names_a_variable_only_if_nothing_else_changed() {
    for trace in super::TRACE_VALUES {
        let mut repo =
            create_repo(&format!(r#"run: "cat src/a.txt", cache: true, trace: {trace}"#));
        populate_cache(repo.set_env("FEATURE", "1"));
        repo.set_env("FEATURE", "2")
            .run_with_report("gate g")
            .assert_reason("g", "variable FEATURE changed")
            .assert_contains("variable FEATURE changed");
        repo.set_env("FEATURE", "3")
            .write_file("src/a.txt", "x")
            .run_with_report("gate g")
            .assert_verdicts("g=passed")
            .assert_not_contains("FEATURE");
    }
}

#[test]
fn variable_values_are_neither_stored_nor_printed() {
    let mut repo =
        create_repo(r#"run: "true ${VALUE}", env: { "COPY": "${VALUE}" }, inputs: ["src/**"]"#);
    repo.set_env("VALUE", "first-sentinel");
    populate_cache(&repo);
    repo.set_env("VALUE", "second-sentinel");
    repo.run_cli("why g").assert_contains("variable VALUE changed").assert_not_contains("sentinel");
    populate_cache(&repo);
    // grep exits with 1 if nothing matches, and with 2 if a directory is missing.
    repo.run_command(repo.build_command("grep").args([
        "-rl",
        "sentinel",
        "target",
        "../home/.cache",
    ]))
    .assert_exit_code(1);
}

#[test]
fn a_session_variable_that_the_gate_references_is_in_the_key() {
    let mut repo = create_repo(r#"script: "test -n \"$DISPLAY\"", inputs: ["src/**"]"#);
    populate_cache(repo.set_env("DISPLAY", ":0"));
    assert_miss(repo.set_env("DISPLAY", ":1"), "variable DISPLAY changed");
}

#[test]
fn changing_a_variable_that_only_env_excludes_is_a_hit() {
    let mut repo = create_repo(r#"run: "true", only_env: ["PATH"], inputs: ["src/**"]"#);
    populate_cache(&repo);
    assert_hit(repo.set_env("OTHER", "1"));
}

#[test]
fn a_session_variable_reaches_the_gate_and_its_value_is_not_in_the_key() {
    let names = "DISPLAY WAYLAND_DISPLAY SSH_AUTH_SOCK DBUS_SESSION_BUS_ADDRESS GITHUB_TOKEN";
    let mut repo = create_repo(RECORDING_GATE);
    set_variables(&mut repo, names, "first");
    populate_cache(&repo);
    for name in names.split_whitespace() {
        assert_eq!(read_gate_variable(&repo, name).as_deref(), Some("first"), "{name}");
    }
    set_variables(&mut repo, names, "second");
    assert_hit(&repo);
}

#[test]
fn a_pass_without_a_session_variable_is_not_reused_with_it() {
    let mut repo = create_repo(r#"run: "./check.sh", inputs: ["src/**"]"#);
    populate_cache(repo.write_script("check.sh", r#"[ -z "$DISPLAY" ]"#));
    assert_miss(repo.set_env("DISPLAY", ""), "variable DISPLAY is new");
    repo.set_env("DISPLAY", ":0").run_with_report("gate g").assert_verdicts("g=failed");
}

#[test]
fn terminal_variables_are_neither_in_the_key_nor_passed_to_the_gate() {
    let names = "TMUX_PANE SSH_TTY COLORTERM LS_COLORS EDITOR PAGER STARSHIP_SESSION_KEY";
    assert_withheld(&mut create_repo(RECORDING_GATE), names);
}

#[test]
fn a_new_nix_mise_or_fnm_shell_is_a_hit() {
    let mut repo = create_default_repo();
    let mut enter_shell = |name: &str| {
        let directory = repo.write_file(format!("../{name}/rc"), "").get_sibling_path(name);
        let names = "TMPDIR TMP TEMP TEMPDIR NIX_BUILD_TOP NIX_GCROOT FNM_MULTISHELL_PATH
            __MISE_SESSION __MISE_DIFF __MISE_ORIG_PATH DIRENV_WATCHES";
        set_variables(&mut repo, names, directory.to_str().unwrap());
        repo.run_with_report("gate g")
    };
    enter_shell("first").assert_verdicts("g=passed");
    enter_shell("second").assert_verdicts("g=cached");
}

#[test]
fn a_run_under_make_is_a_hit() {
    let mut repo = create_default_repo();
    populate_cache(&repo);
    set_variables(&mut repo, "MAKE_TERMOUT MAKE_TERMERR", "/dev/pts/1");
    repo.set_env("MAKELEVEL", "1");
    for flags in ["", "ks", " -j2 --jobserver-auth=77,78", " -j2 --jobserver-auth=fifo:missing"] {
        set_variables(&mut repo, "MAKEFLAGS MFLAGS", flags);
        assert_hit(&repo);
    }
}

#[test]
fn another_github_job_is_a_hit() {
    let mut repo = create_repo(RECORDING_GATE);
    set_variables(&mut repo, "CI GITHUB_ACTIONS", "true");
    let names = "GITHUB_ACTION GITHUB_ACTOR_ID GITHUB_BASE_REF GITHUB_EVENT_NAME GITHUB_HEAD_REF
        GITHUB_JOB GITHUB_REF_NAME GITHUB_RUN_ATTEMPT GITHUB_RUN_ID GITHUB_SHA GITHUB_WORKFLOW_REF
        RUNNER_DEBUG RUNNER_NAME RUNNER_TRACKING_ID ACTIONS_ID_TOKEN_REQUEST_TOKEN ImageVersion
        INVOCATION_ID JOURNAL_STREAM";
    assert_withheld(&mut repo, names);
    assert_eq!(read_gate_variable(&repo, "GITHUB_ACTIONS").as_deref(), Some("true"));
}

#[test]
fn another_gitlab_job_is_a_hit_unless_it_runs_another_partition_of_the_tests() {
    let mut repo = create_repo(RECORDING_GATE);
    set_variables(&mut repo, "CI GITLAB_CI", "true");
    let names = "CI_BUILDS_DIR CI_COMMIT_BRANCH CI_CONCURRENT_ID CI_DEPENDENCY_PROXY_PASSWORD
        CI_JOB_ID CI_JOB_TOKEN CI_MERGE_REQUEST_IID CI_OPEN_MERGE_REQUESTS CI_PIPELINE_ID
        CI_PROJECT_DIR CI_REGISTRY_PASSWORD CI_REPOSITORY_URL CI_RUNNER_ID CI_SERVER_REVISION
        CI_SERVER_VERSION CI_TRACEPARENT GITLAB_USER_LOGIN HOSTNAME";
    assert_withheld(&mut repo, names);
    assert_eq!(read_gate_variable(&repo, "GITLAB_CI").as_deref(), Some("true"));
    assert_miss(repo.set_env("CI_NODE_INDEX", "2"), "variable CI_NODE_INDEX is new");
}

#[test]
fn ignore_env_withholds_variables_from_cached_gates_only() {
    let mut repo = create_default_repo();
    repo.write_file(
        "gates.ron",
        format!(
            r#"(ignore_env: ["AGENT_*"],
                gates: {{ "g": ({RECORDING_GATE}), "uncached": (run: "printenv AGENT_ID") }})"#
        ),
    );
    assert_withheld(&mut repo, "AGENT_ID");
    repo.run_with_report("gate uncached").assert_verdicts("uncached=passed");
}

#[test]
fn the_users_ignore_list_withholds_variables_and_is_not_in_the_key() {
    let mut repo = create_repo(RECORDING_GATE);
    assert_withheld(repo.set_env("GATEWORK_IGNORE_ENV", "A_*, B C"), "A_1 B C");
    assert_hit(repo.set_env("GATEWORK_IGNORE_ENV", "{A_1,B,C,D}"));
    assert_miss(repo.set_env("GATEWORK_IGNORE_ENV", "A_1,B"), "variable C is new");
}

#[test]
fn an_invalid_ignore_pattern_is_a_usage_error() {
    for (pattern, message) in [
        ("", "the pattern is empty"),
        ("A[", r#""A[" is not a valid glob"#),
        ("*", r#""*" would withhold PATH"#),
        ("!PATH", r#""!PATH" would withhold HOME"#),
    ] {
        let gates = r#"gates: { "g": (run: "true") }"#;
        Repo::new(&format!("({gates},\nignore_env: [\"{pattern}\"])"))
            .run_cli("validate")
            .assert_exit_code(2)
            .assert_contains("gates.ron:2:")
            .assert_contains(message);
        if !pattern.is_empty() {
            Repo::new(&format!("({gates})"))
                .set_env("GATEWORK_IGNORE_ENV", pattern)
                .run_cli("gate g")
                .assert_exit_code(2)
                .assert_contains(&format!("GATEWORK_IGNORE_ENV: {message}"));
        }
    }
}
