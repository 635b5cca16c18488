//! Classifies the environment variables of a cached gate. `docs/cache-variables.md` specifies the
//! classes, and repeats both lists.
//!
//! Omitting a variable only from the cache key would allow a false hit. So a *noise* variable is
//! also removed from the environment, and a *session* variable, without which a check could skip
//! itself, is keyed by its presence. Every other variable is keyed by its value.

use std::ffi::OsStr;
use std::sync::LazyLock;

use super::instance::GateInstance;
use crate::config::Config;
use crate::env::{self, Env};

/// A shell sets these itself, so a script that references one does not need the inherited value.
const SHELL_VARIABLES: [&str; 4] = ["_", "OLDPWD", "PWD", "SHLVL"];

/// Variables whose value is the address of, or the credential for, a resource of one session. They
/// take precedence over [`NOISE_PATTERNS`].
const SESSION_PATTERNS: &str = "
    DISPLAY WAYLAND_DISPLAY XAUTHORITY ICEAUTHORITY SESSION_MANAGER XDG_SESSION_ID SECURITYSESSIONID
    DBUS_SESSION_BUS_ADDRESS HYPRLAND_INSTANCE_SIGNATURE I3SOCK NIRI_SOCKET SWAYSOCK WSL_INTEROP
    TMPDIR TMP TEMP TEMPDIR XDG_RUNTIME_DIR NIX_BUILD_TOP NIX_ATTRS_JSON_FILE NIX_ATTRS_SH_FILE
    SSH_AUTH_SOCK SSH_ASKPASS SUDO_ASKPASS GIT_ASKPASS VSCODE_GIT_* GPG_AGENT_INFO GPG_TTY
    GNOME_KEYRING_CONTROL KRB5CCNAME
    GH_TOKEN GITHUB_TOKEN ACTIONS_CACHE_* ACTIONS_RESULTS_URL ACTIONS_RUNTIME_*
    SLURM_CPU_BIND* SLURM_JOBID SLURM_JOB_END_TIME SLURM_JOB_GPUS SLURM_JOB_ID SLURM_JOB_NAME
    SLURM_JOB_NODELIST SLURM_JOB_START_TIME SLURM_LAUNCH_NODE_IPADDR SLURM_NODELIST SLURM_PMI*
    SLURM_PTY_* SLURM_SRUN_COMM_* SLURM_STEP* SLURM_SUBMIT_* SLURM_TASK_PID SLURM_TOPOLOGY_ADDR
    SLURMD_NODENAME
";

/// Variables that describe the caller, and configure no check. A variable that selects a tool's
/// version, or which tests run, must not be listed.
const NOISE_PATTERNS: &str = "
    _ OLDPWD PWD SHLVL HOSTNAME MOTD_SHOWN HISTCONTROL HISTFILE HISTFILESIZE HISTSIZE HISTTIMEFORMAT
    PS1 PS2 PROMPT_COMMAND ATUIN_* FZF_* MCFLY_* P9K_* _P9K_* POSH_* STARSHIP_*
    EDITOR VISUAL GIT_EDITOR GIT_SEQUENCE_EDITOR INSIDE_EMACS NVIM NVIM_LOG_FILE VSCODE_* PAGER
    GIT_PAGER MANPAGER LESS LESSCLOSE LESSOPEN LESS_TERMCAP_*
    COLORFGBG COLORTERM EZA_COLORS GCC_COLORS GREP_COLOR GREP_COLORS LSCOLORS LS_COLORS
    COLUMNS LINES TERM TERM_* TERMCAP TERMINAL_EMULATOR LC_TERMINAL* TTY WINDOW WINDOWID WINDOWPATH
    TMUX TMUX_* STY ZELLIJ* ALACRITTY_* GHOSTTY_* GNOME_TERMINAL_* ITERM_* KITTY_* KONSOLE_*
    TERMINATOR_* TILIX_ID VTE_VERSION WEZTERM_* WT_PROFILE_ID WT_SESSION
    SSH_AGENT_PID SSH_CLIENT SSH_CONNECTION SSH_TTY DESKTOP_STARTUP_ID XDG_ACTIVATION_TOKEN XDG_SEAT
    XDG_SEAT_PATH XDG_SESSION_CLASS XDG_SESSION_PATH XDG_VTNR INVOCATION_ID JOURNAL_STREAM
    MANAGERPID MEMORY_PRESSURE_WATCH MEMORY_PRESSURE_WRITE SYSTEMD_EXEC_PID LaunchInstanceID XPC_*
    __CF*
    DIRENV_* NIX_GCROOT NIX_LOG_FD __MISE_* MISE_ORIGINAL_CWD MISE_SHELL MISE_TASK_NAME
    FNM_MULTISHELL_PATH NVM_CD_FLAGS NVM_RC_VERSION PYENV_SHELL RBENV_SHELL CONDA_PREFIX_*
    CONDA_PROMPT_MODIFIER CONDA_SHLVL VIRTUAL_ENV_DISABLE_PROMPT VIRTUAL_ENV_PROMPT
    MAKEFLAGS MAKELEVEL MAKEOVERRIDES MAKE_RESTARTS MAKE_TERMERR MAKE_TERMOUT MFLAGS GNUMAKEFLAGS
    HYPERFINE_* GATEWORK_IGNORE_ENV
    ACTIONS_* GITHUB_ACTION GITHUB_ACTION_* GITHUB_ACTOR* GITHUB_ARTIFACTS* GITHUB_BASE_REF
    GITHUB_ENV GITHUB_EVENT_* GITHUB_HEAD_REF GITHUB_JOB GITHUB_OUTPUT GITHUB_PATH GITHUB_REF*
    GITHUB_RETENTION_DAYS GITHUB_RUN_* GITHUB_SHA GITHUB_STATE GITHUB_STEP_SUMMARY
    GITHUB_TRIGGERING_ACTOR GITHUB_WORKFLOW* GITHUB_WORKSPACE RUNNER_DEBUG RUNNER_ENVIRONMENT
    RUNNER_NAME RUNNER_PERFLOG RUNNER_TEMP RUNNER_TOOL_CACHE RUNNER_TRACKING_ID RUNNER_WORKSPACE
    ENABLE_RUNNER_TRACING GOROOT_1_* ImageVersion
    CHAT_CHANNEL CHAT_INPUT CHAT_USER_ID CI_BUILDS_DIR CI_BUILD_NETWORK_NAME CI_COMMIT_*
    CI_CONCURRENT_* CI_CONFIG_PATH CI_CONFIG_REF_URI CI_DEBUG_SERVICES CI_DEBUG_TRACE
    CI_DEPENDENCY_PROXY_PASSWORD CI_DEPENDENCY_PROXY_USER CI_DEPLOY_* CI_DISPOSABLE_ENVIRONMENT
    CI_ENVIRONMENT_* CI_EXTERNAL_PULL_REQUEST_* CI_HAS_OPEN_REQUIREMENTS CI_JOB_*
    CI_KUBERNETES_ACTIVE CI_MERGE_REQUEST_* CI_OPEN_MERGE_REQUESTS CI_PAGES_* CI_PIPELINE_*
    CI_PROJECT_DESCRIPTION CI_PROJECT_DIR CI_PROJECT_REPOSITORY_LANGUAGES CI_PROJECT_TOPICS
    CI_REGISTRY_PASSWORD CI_RELEASE_DESCRIPTION CI_REPOSITORY_URL CI_RUNNER_* CI_SERVER_REVISION
    CI_SERVER_TLS_* CI_SERVER_VERSION* CI_SHARED_ENVIRONMENT CI_TRACEPARENT CI_TRACESTATE
    CI_TRIGGER_SHORT_TOKEN CI_UPSTREAM_* GITLAB_ENV GITLAB_FEATURES GITLAB_USER_*
    RUNNER_TEMP_PROJECT_DIR TRIGGER_PAYLOAD
    BUILDKITE_* CIRCLE_* BUILD_ID BUILD_NUMBER BUILD_TAG BUILD_URL EXECUTOR_NUMBER
";

static SESSION_TABLE: LazyLock<PatternTable> =
    LazyLock::new(|| PatternTable::new(SESSION_PATTERNS));
static NOISE_TABLE: LazyLock<PatternTable> = LazyLock::new(|| PatternTable::new(NOISE_PATTERNS));

/// Variable names and name prefixes, sorted for binary search. No prefix may match another entry,
/// so that only the last entry at or before a name can match it.
struct PatternTable(Vec<Pattern>);

struct Pattern {
    stem: &'static [u8],
    is_prefix: bool,
}

impl PatternTable {
    /// Parses whitespace-separated `patterns`, in which a trailing `*` matches any suffix.
    fn new(patterns: &'static str) -> Self {
        let parse_pattern = |text: &'static str| Pattern {
            stem: text.trim_end_matches('*').as_bytes(),
            is_prefix: text.ends_with('*'),
        };
        let mut entries: Vec<_> = patterns.split_ascii_whitespace().map(parse_pattern).collect();
        entries.sort_unstable_by_key(|entry| entry.stem);
        PatternTable(entries)
    }

    fn matches(&self, name: &OsStr) -> bool {
        let name = name.as_encoded_bytes();
        let end_index = self.0.partition_point(|entry| entry.stem <= name);
        self.0[..end_index].last().is_some_and(|entry| match entry.is_prefix {
            true => name.starts_with(entry.stem),
            false => name == entry.stem,
        })
    }
}

/// Selects the noise variables: the built-in list, extended by the configured globs.
pub struct NoiseFilter<'a> {
    ignore_patterns: Vec<&'a str>,
}

impl<'a> NoiseFilter<'a> {
    /// Takes the globs from the `ignore_env` of `config`, and from `GATEWORK_IGNORE_ENV` in
    /// `inherited`.
    pub fn new(config: &'a Config, inherited: &'a Env) -> Self {
        let file_patterns = config.ignore_env.iter().map(|pattern| pattern.as_str());
        NoiseFilter {
            ignore_patterns: file_patterns.chain(env::iter_ignore_patterns(inherited)).collect(),
        }
    }

    /// Returns true if the variable `name` is noise. A session variable is noise only if a pattern
    /// equals its name, so that a wildcard cannot make a check skip itself.
    pub fn matches(&self, name: &OsStr) -> bool {
        let is_match = NOISE_TABLE.matches(name)
            || self.ignore_patterns.iter().any(|pattern| env::matches_pattern(pattern, name));
        is_match
            && (!SESSION_TABLE.matches(name)
                || self.ignore_patterns.iter().any(|pattern| name == *pattern))
    }
}

/// Removes the noise variables from `env`, the environment of the cached gate `instance`, except
/// those that the gate names or is provided with.
pub(super) fn remove_noise_variables(env: &mut Env, instance: &GateInstance, inherited: &Env) {
    let filter = NoiseFilter::new(instance.graph.config(), inherited);
    let is_kept = |name: &str| is_named(name, instance) || is_provided(name, instance);
    env.retain(|name| !filter.matches(name) || name.to_str().is_some_and(is_kept));
}

/// Returns true if a cache key holds only whether the variable `name` is unset, empty or non-empty.
/// `instance` is the gate that the key is for, if it is for a gate.
pub fn is_keyed_by_presence(name: &OsStr, instance: Option<&GateInstance>) -> bool {
    SESSION_TABLE.matches(name)
        && !name.to_str().zip(instance).is_some_and(|(name, instance)| is_named(name, instance))
}

/// Returns true if `instance` declares the variable `name`, lists it in `only_env`, or references it
/// in a command or script.
fn is_named(name: &str, instance: &GateInstance) -> bool {
    let gate = instance.get_gate();
    let mut scripts = [&gate.run, &gate.script, &gate.setup, &gate.cleanup].into_iter().flatten();
    instance.declares_variable(name)
        || gate
            .only_env
            .iter()
            .flatten()
            .any(|pattern| env::matches_pattern(pattern, name.as_ref()))
        || (!SHELL_VARIABLES.contains(&name)
            && scripts.any(|script| references_variable(script, name)))
}

/// Returns true if the runner sets the variable `name` for `instance`, or if a predicate of the gate
/// tests it: the gate then runs on the assumption that it has the variable.
fn is_provided(name: &str, instance: &GateInstance) -> bool {
    let gate = instance.get_gate();
    (gate.sharded && name == "SHARD")
        || instance.extra_env.iter().any(|(variable, _)| variable == name)
        || gate
            .when
            .iter()
            .chain(&gate.requires)
            .any(|predicate| predicate.references_variable(name))
}

/// Returns true if `script` contains `$name` or `${name…}`.
fn references_variable(script: &str, name: &str) -> bool {
    script
        .split('$')
        .skip(1)
        .filter_map(|rest| rest.trim_start_matches(['{', '#', '!']).strip_prefix(name))
        .any(|after| !after.starts_with(|next: char| next.is_ascii_alphanumeric() || next == '_'))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::config::parse_config;

    #[derive(Debug, PartialEq)]
    enum Treatment {
        Withheld,
        KeyedByPresence,
        KeyedByValue,
    }
    use Treatment::*;

    fn parse_instance(top_level_fields: &str, gate_fields: &str) -> GateInstance {
        let source = format!(r#"(gates: {{ "g": ({gate_fields}) }}, {top_level_fields})"#);
        GateInstance::new(&Arc::new(parse_config(source.as_bytes()).unwrap()), 0)
    }

    /// Asserts that each of the whitespace-separated `names` gets the `expected` treatment.
    #[track_caller]
    fn assert_treatment(instance: &GateInstance, names: &str, expected: Treatment) {
        for name in names.split_whitespace() {
            let inherited: Env =
                [(env::IGNORE_VARIABLE, "USER_A,USER_B* \tUSER_{C,D}"), (name, "x")]
                    .into_iter()
                    .collect();
            let mut env = inherited.clone();
            remove_noise_variables(&mut env, instance, &inherited);
            let actual = match env.get(name) {
                None => Withheld,
                Some(_) if is_keyed_by_presence(name.as_ref(), Some(instance)) => KeyedByPresence,
                Some(_) => KeyedByValue,
            };
            assert_eq!(actual, expected, "{name}");
        }
    }

    #[test]
    fn an_unnamed_variable_is_treated_according_to_its_class() {
        let instance = parse_instance("", r#"script: "echo $PWD $TERMINAL $DISPLAY_NAME""#);
        let noise = "_ PWD TERM TERM_PROGRAM LS_COLORS VSCODE_PID __MISE_DIFF GATEWORK_IGNORE_ENV";
        assert_treatment(&instance, noise, Withheld);
        let session = "DISPLAY SSH_AUTH_SOCK TMPDIR VSCODE_GIT_IPC_HANDLE ACTIONS_RUNTIME_TOKEN";
        assert_treatment(&instance, session, KeyedByPresence);
        assert_treatment(&instance, "A TERMINAL TER DISPLAY_NAME display zzz", KeyedByValue);
    }

    #[test]
    fn a_variable_that_configures_a_tool_is_keyed_by_value() {
        let names = "CI GITHUB_ACTIONS GITLAB_CI CI_NODE_INDEX CI_NODE_TOTAL RUNNER_OS ImageOS
            PATH HOME LANG TZ NO_COLOR CLICOLOR_FORCE RUSTFLAGS MAKEFILES BASH_FUNC_cargo%%
            GIT_CONFIG_COUNT GIT_CONFIG_VALUE_0 XDG_SESSION_TYPE SLURM_NTASKS NIX_CFLAGS_COMPILE
            MISE_ENV MISE_NODE_VERSION ASDF_NODEJS_VERSION FNM_DIR NVM_DIR CONDA_PREFIX VIRTUAL_ENV";
        assert_treatment(&parse_instance("", r#"run: "x""#), names, KeyedByValue);
    }

    #[test]
    fn a_named_variable_is_keyed_by_value() {
        let declarations = r#"env: { "TERM": "a", "DISPLAY": "b" }"#;
        for (top_level_fields, gate_fields) in [
            ("", r#"script: "echo ${TERM:-} $DISPLAY""#),
            ("", r#"run: "x ${TERM}", cleanup: "echo ${#DISPLAY}""#),
            ("", r#"run: "x", only_env: ["TERM", "DIS*"]"#),
            ("", &format!(r#"run: "x", {declarations}"#)),
            (declarations, r#"run: "x""#),
        ] {
            let instance = parse_instance(top_level_fields, gate_fields);
            assert_treatment(&instance, "TERM DISPLAY", KeyedByValue);
        }
    }

    #[test]
    fn a_variable_that_a_predicate_tests_is_not_withheld() {
        let fields =
            r#"run: "x", when: Env("CI_JOB_TOKEN"), requires: [Env("TERM"), Env("DISPLAY")]"#;
        let instance = parse_instance("", fields);
        assert_treatment(&instance, "CI_JOB_TOKEN TERM", KeyedByValue);
        assert_treatment(&instance, "DISPLAY", KeyedByPresence);
    }

    #[test]
    fn ignore_patterns_extend_the_noise_list() {
        let instance = parse_instance(r#"ignore_env: ["*_FILE_?"]"#, r#"run: "x ${A_FILE_2}""#);
        assert_treatment(&instance, "A_FILE_1 USER_A USER_B1 USER_C USER_D", Withheld);
        assert_treatment(&instance, "A_FILE_2 A_FILE_10 USER_A1 USER_E", KeyedByValue);
    }

    #[test]
    fn only_its_exact_name_withholds_a_session_variable() {
        let instance = parse_instance(r#"ignore_env: ["DIS*", "SSH_AUTH_SOCK"]"#, r#"run: "x""#);
        assert_treatment(&instance, "DISPLAY", KeyedByPresence);
        assert_treatment(&instance, "DISTRIBUTION SSH_AUTH_SOCK", Withheld);
    }

    #[test]
    fn ignore_patterns_do_not_withhold_what_the_runner_sets() {
        let mut instance = parse_instance(r#"ignore_env: ["[RS]*"]"#, r#"run: "x", sharded: true"#);
        assert_treatment(&instance, "REMOTE_TRIPLE", Withheld);
        instance.extra_env.push(("REMOTE_TRIPLE".into(), "x".into()));
        assert_treatment(&instance, "REMOTE_TRIPLE SHARD", KeyedByValue);
    }

    #[test]
    fn no_table_entry_matches_another() {
        for table in [&SESSION_TABLE, &NOISE_TABLE] {
            for (entry, next) in table.0.iter().zip(&table.0[1..]) {
                let is_overlapping = entry.stem == next.stem
                    || (entry.is_prefix && next.stem.starts_with(entry.stem));
                assert!(!is_overlapping, "{}", next.stem.escape_ascii());
            }
        }
    }

    #[test]
    fn the_manual_lists_exactly_the_session_and_noise_variables() {
        let blocks = include_str!("../../docs/cache-variables.md").split("```text").skip(1);
        let split_patterns = |text: &'static str| text.split_whitespace().collect::<Vec<_>>();
        let listed: Vec<_> =
            blocks.map(|block| split_patterns(block.split_once("```").unwrap().0)).collect();
        assert_eq!(listed, [SESSION_PATTERNS, NOISE_PATTERNS].map(split_patterns));
    }
}
