//! Parses a cargo command line, including `+toolchain`, global options and aliases.

use crate::text::argv::{Argument, is_one_of, parse_next_argument};

/// The cargo subcommands whose output reports a count of executed checks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CargoTool {
    Test,
    Nextest,
    Fuzz,
    Kani,
    Mutants,
}

impl CargoTool {
    /// Returns the command that runs the tool, without options.
    pub fn get_command_name(self) -> &'static str {
        match self {
            CargoTool::Test => "cargo test",
            CargoTool::Nextest => "cargo nextest run",
            CargoTool::Fuzz => "cargo fuzz run",
            CargoTool::Kani => "cargo kani",
            CargoTool::Mutants => "cargo mutants",
        }
    }

    /// Returns the instruction shown when the tool is missing.
    pub fn get_install_hint(self) -> &'static str {
        match self {
            CargoTool::Test => "install Rust with rustup",
            CargoTool::Nextest => "run `cargo install --locked cargo-nextest`",
            CargoTool::Fuzz => "run `cargo install --locked cargo-fuzz`",
            CargoTool::Kani => {
                "run `cargo install --locked kani-verifier`, then `cargo kani setup`"
            }
            CargoTool::Mutants => "run `cargo install --locked cargo-mutants`",
        }
    }
}

/// Cargo ignores an alias with one of these names.
const BUILT_IN_SUBCOMMANDS: &str = "add bench build check clean config doc fetch fix generate-lockfile help info init install \
    locate-project login logout metadata new owner package pkgid publish read-manifest remove report run rustc \
    rustdoc search test tree uninstall update vendor verify-project version yank";
const BUILT_IN_ALIASES: [(&str, &str); 6] =
    [("b", "build"), ("c", "check"), ("d", "doc"), ("r", "run"), ("t", "test"), ("rm", "remove")];

// The options that take a value, as space-separated lists.
const GLOBAL_VALUE_OPTIONS: &str = "--color --config -C -Z --explain";
const BUILD_VALUE_OPTIONS: &str = "--color --config -Z -p --package --exclude --bin --example --test --bench -F --features -j \
    --jobs --profile --target --target-dir --manifest-path --lockfile-path --message-format --artifact-dir";
const NEXTEST_VALUE_OPTIONS: &str = "--build-jobs --cargo-profile --cargo-message-format -R --rerun --run-ignored --partition \
    --platform-filter -E --filterset --filter-expr --test-threads --retries --flaky-result --max-fail --debugger --tracer \
    --no-tests --stress-count --stress-duration --failure-output --success-output --status-level --final-status-level \
    --show-progress --max-progress-running --message-format-version --archive-file --archive-format --extract-to \
    --cargo-metadata --workspace-remap --binaries-metadata --target-dir-remap --build-dir-remap --config-file \
    --user-config-file --tool-config-file -P";
const FUZZ_VALUE_OPTIONS: &str =
    "--features -s --sanitizer --target -Z --target-dir --codegen-units --fuzz-dir -j --jobs";
const KANI_VALUE_OPTIONS: &str =
    "--harness --default-unwind --unwind --solver --output-format --harness-timeout --unstable";
const MUTANTS_VALUE_OPTIONS: &str = "-d --dir -o --output -f --file -e --exclude -F --re --examine-re -E --exclude-re -D --in-diff \
    -C --cargo-arg --cargo-test-arg -t --timeout --timeout-multiplier --build-timeout --build-timeout-multiplier \
    --minimum-test-timeout --shard --sharding --baseline --test-tool --test-package --test-workspace --error -L --level \
    --colors --cap-lints --copy-vcs --copy-target --gitignore --jobserver --jobserver-tasks --skip-calls \
    --skip-calls-defaults --line-col --annotations";

/// A parsed cargo command, with its aliases expanded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CargoCommand {
    pub(super) program: String,
    pub(super) toolchain: Option<String>,
    /// The options before the subcommand.
    pub(super) global_options: Vec<Argument>,
    pub(super) subcommand: String,
    /// The options and operands between the subcommand and `--`.
    pub(super) arguments: Vec<Argument>,
    /// The words after `--`.
    pub(super) trailing_args: Vec<String>,
    /// The subcommand, or an alias that was expanded, is `xtask`.
    pub(super) is_xtask: bool,
}

impl CargoCommand {
    /// Returns `None` unless `argv` runs cargo with a subcommand. `resolve_alias` returns the
    /// expansion of a configured alias.
    pub fn parse(
        argv: &[String],
        resolve_alias: &dyn Fn(&str) -> Option<Vec<String>>,
    ) -> Option<Self> {
        let (program, mut rest) = argv.split_first()?;
        let file_name = program.rsplit('/').next()?;
        // Cargo runs an external subcommand as `cargo-nextest nextest run`, and so may a user.
        let is_direct_call = file_name
            .strip_prefix("cargo-")
            .is_some_and(|name| rest.first().is_some_and(|first| first == name));
        if file_name != "cargo" && !is_direct_call {
            return None;
        }
        let toolchain = rest.first().and_then(|word| word.strip_prefix('+')).map(str::to_owned);
        rest = &rest[usize::from(toolchain.is_some())..];

        let (mut global_options, mut words, mut expanded_aliases) =
            (Vec::new(), rest.to_vec(), Vec::new());
        loop {
            let mut rest = words.as_slice();
            while rest.first()?.starts_with('-') {
                global_options.extend(parse_next_argument(&mut rest, &|name| {
                    is_one_of(name, GLOBAL_VALUE_OPTIONS)
                }));
            }
            let name = rest.split_off_first()?.clone();
            let expand_built_in_alias = || {
                BUILT_IN_ALIASES
                    .iter()
                    .find(|(alias, _)| *alias == name)
                    .map(|(_, subcommand)| vec![(*subcommand).to_owned()])
            };
            let expansion = if is_direct_call || is_one_of(&name, BUILT_IN_SUBCOMMANDS) {
                None
            } else {
                resolve_alias(&name).or_else(expand_built_in_alias)
            };
            match expansion {
                // The aliases form a cycle, which cargo reports itself.
                Some(_) if expanded_aliases.contains(&name) => return None,
                Some(expansion) => words = [expansion.as_slice(), rest].concat(),
                None => {
                    let (arguments, trailing_args) = split_arguments(&name, rest);
                    let is_xtask =
                        name == "xtask" || expanded_aliases.iter().any(|name| name == "xtask");
                    return Some(Self {
                        program: program.clone(),
                        toolchain,
                        global_options,
                        subcommand: name,
                        arguments,
                        trailing_args,
                        is_xtask,
                    });
                }
            }
            expanded_aliases.push(name);
        }
    }

    /// Returns the tool that this command starts, even if it only lists or builds.
    pub fn get_tool(&self) -> Option<CargoTool> {
        match (self.subcommand.as_str(), self.iter_operands().next()) {
            ("test", _) => Some(CargoTool::Test),
            ("nextest", Some("run" | "r")) => Some(CargoTool::Nextest),
            ("fuzz", Some("run")) => Some(CargoTool::Fuzz),
            ("kani", Some("setup" | "list" | "playback" | "assess" | "help")) => None,
            ("kani", _) => Some(CargoTool::Kani),
            ("mutants", _) => Some(CargoTool::Mutants),
            _ => None,
        }
    }

    /// Returns the tool whose count must be above zero. Returns `None` for a command that only
    /// lists, builds or prints help, since it is not expected to run any check.
    pub fn get_counted_tool(&self) -> Option<CargoTool> {
        let tool = self.get_tool()?;
        let (options, trailing_options) = match tool {
            CargoTool::Test => ("--no-run --unit-graph", "--list --no-run -h --help"),
            CargoTool::Nextest => ("--no-run --unit-graph", ""),
            CargoTool::Fuzz => ("-V", ""),
            CargoTool::Kani => ("--only-codegen --no-codegen -V", ""),
            CargoTool::Mutants => ("--list --list-files --check --completions --emit-schema", ""),
        };
        let runs_nothing = self.has_option(options)
            || self.has_option("-h --help --version")
            || self.trailing_args.iter().any(|word| is_one_of(word, trailing_options));
        (!runs_nothing).then_some(tool)
    }

    /// Returns the description of this command that `gatework plan` prints.
    pub fn format_label(&self) -> String {
        match self.get_tool() {
            _ if self.is_xtask => "cargo xtask".to_owned(),
            Some(tool) if self.get_counted_tool().is_some() => tool.get_command_name().to_owned(),
            Some(tool) => format!("{}, not counted", tool.get_command_name()),
            None => format!("cargo {}", self.subcommand),
        }
    }

    pub fn is_xtask(&self) -> bool {
        self.is_xtask
    }

    pub fn program(&self) -> &str {
        &self.program
    }

    pub fn toolchain(&self) -> Option<&str> {
        self.toolchain.as_deref()
    }

    pub fn subcommand(&self) -> &str {
        &self.subcommand
    }

    pub fn trailing_args(&self) -> &[String] {
        &self.trailing_args
    }

    /// Returns the executable, such as `cargo-deny`, of a subcommand that is not built in.
    pub fn get_external_program(&self) -> Option<String> {
        (!is_one_of(&self.subcommand, BUILT_IN_SUBCOMMANDS))
            .then(|| format!("cargo-{}", self.subcommand))
    }

    /// Returns true if the command has any option in the space-separated list `names`.
    pub fn has_option(&self, names: &str) -> bool {
        self.global_options.iter().chain(&self.arguments).any(|argument| argument.is_any_of(names))
    }

    /// Returns the values of all options in the space-separated list `names`.
    pub fn get_option_values<'a>(&'a self, names: &'a str) -> impl Iterator<Item = &'a str> {
        let matching = self
            .global_options
            .iter()
            .chain(&self.arguments)
            .filter(move |argument| argument.is_any_of(names));
        matching.filter_map(|argument| argument.value.as_deref())
    }

    /// Returns the last value of any option in the space-separated list `names`.
    pub fn get_option_value<'a>(&'a self, names: &'a str) -> Option<&'a str> {
        self.get_option_values(names).last()
    }

    /// Returns the positional arguments between the subcommand and `--`.
    pub fn iter_operands(&self) -> impl Iterator<Item = &str> {
        self.arguments
            .iter()
            .filter(|argument| argument.is_operand())
            .filter_map(|argument| argument.value.as_deref())
    }

    /// Returns the directory given to cargo's global `-C` option.
    pub fn get_directory_option(&self) -> Option<&str> {
        self.global_options.iter().rfind(|argument| argument.is_any_of("-C"))?.value.as_deref()
    }

    /// Returns the values of cargo's `--config`. After `cargo mutants`, that option names the
    /// tool's own configuration file and is skipped.
    pub fn get_config_overrides(&self) -> Vec<&str> {
        let tool_options =
            if self.get_tool() == Some(CargoTool::Mutants) { &[][..] } else { &self.arguments };
        self.global_options
            .iter()
            .chain(tool_options)
            .filter(|argument| argument.is_any_of("--config"))
            .filter_map(|argument| argument.value.as_deref())
            .collect()
    }
}

/// Splits the `words` after `subcommand` into its arguments and the words after `--`.
fn split_arguments(subcommand: &str, mut words: &[String]) -> (Vec<Argument>, Vec<String>) {
    let (shared_options, tool_options) = match subcommand {
        "fuzz" => ("", FUZZ_VALUE_OPTIONS),
        "nextest" => (BUILD_VALUE_OPTIONS, NEXTEST_VALUE_OPTIONS),
        "kani" => (BUILD_VALUE_OPTIONS, KANI_VALUE_OPTIONS),
        "mutants" => (BUILD_VALUE_OPTIONS, MUTANTS_VALUE_OPTIONS),
        _ => (BUILD_VALUE_OPTIONS, ""),
    };
    let mut arguments = Vec::new();
    while let Some(word) = words.first() {
        // The first operand of `cargo run` starts the arguments of the program that it runs.
        if word == "--" || (subcommand == "run" && !word.starts_with('-')) {
            return (arguments, words[usize::from(word == "--")..].to_vec());
        }
        arguments.extend(parse_next_argument(&mut words, &|name| {
            is_one_of(name, shared_options) || is_one_of(name, tool_options)
        }));
    }
    (arguments, Vec::new())
}
