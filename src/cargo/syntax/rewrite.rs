//! Commands derived from a cargo command: its build step, a variant that prints its count, and
//! reruns of a single failure.

use super::command::{CargoCommand, CargoTool};
use crate::text::argv::{Argument, is_one_of};

/// The options that determine how the code is compiled.
const COMPILE_OPTIONS: &str =
    "-F --features --all-features --no-default-features -r --release --target --config -Z";
/// The options that determine the manifest, the dependency versions and the target directory.
const WORKSPACE_OPTIONS: &str = "--manifest-path --target-dir --lockfile-path --locked --frozen --offline --ignore-rust-version";
const PACKAGE_OPTIONS: &str = "-p --package --workspace --all --exclude";
pub(super) const FEATURE_OPTIONS: &str = "-F --features";
/// The options that nextest rejects, or warns about, together with `--no-run`.
const NEXTEST_RUN_OPTIONS: &str = "-j --jobs --test-threads --retries --flaky-result --fail-fast --ff --no-fail-fast --nff \
    --max-fail --no-tests --no-capture --nocapture --debugger --tracer --stress-count --stress-duration --failure-output \
    --success-output --status-level --final-status-level --message-format --message-format-version";
/// The options with which nextest runs existing binaries without building.
pub(super) const NEXTEST_PREBUILT_OPTIONS: &str = "--archive-file --binaries-metadata";

impl CargoCommand {
    /// Returns the argv that builds what this command runs, without running it. Returns `None` if
    /// the command is not counted or has no separate build step.
    pub fn derive_build_argv(&self) -> Option<Vec<String>> {
        match self.get_counted_tool()? {
            // Cargo has no `--no-run` for doctests. Listing them builds the library.
            CargoTool::Test if self.has_option("--doc") => {
                Some(self.rewrite_argv(&|_| true, &[], &["--list".to_owned()]))
            }
            CargoTool::Test => Some(self.rewrite_argv(&|_| true, &["--no-run"], &[])),
            CargoTool::Nextest if self.has_option(NEXTEST_PREBUILT_OPTIONS) => None,
            CargoTool::Nextest => Some(self.rewrite_argv(
                &|argument| !argument.is_any_of(NEXTEST_RUN_OPTIONS),
                &["--no-run"],
                &[],
            )),
            CargoTool::Fuzz => {
                let mut words =
                    [self.get_argv_prefix(), vec!["fuzz".to_owned(), "build".to_owned()]].concat();
                // Of the operands (`run`, the target, then corpora), only the target is kept.
                let mut operand_count = 0;
                for argument in
                    self.arguments.iter().filter(|argument| !argument.is_any_of("-j --jobs"))
                {
                    operand_count += usize::from(argument.is_operand());
                    if !argument.is_operand() || operand_count == 2 {
                        words.extend(argument.to_words());
                    }
                }
                Some(words)
            }
            CargoTool::Kani | CargoTool::Mutants => None,
        }
    }

    /// Returns an argv that prints the tool's count, if this command would suppress it. If
    /// `has_runner`, cargo must also print each test binary's name, since the target runner might
    /// not start it.
    pub fn derive_counting_argv(&self, has_runner: bool) -> Option<Vec<String>> {
        match self.get_counted_tool()? {
            CargoTool::Test if !has_runner => None,
            CargoTool::Test | CargoTool::Kani if self.has_option("-q --quiet") => {
                Some(self.rewrite_argv(
                    &|argument| !argument.is_any_of("-q --quiet"),
                    &[],
                    &self.trailing_args,
                ))
            }
            CargoTool::Fuzz if self.trailing_args.iter().any(|word| word == "-verbosity=0") => {
                Some(self.rewrite_argv(
                    &|_| true,
                    &[],
                    &[&self.trailing_args[..], &["-print_final_stats=1".to_owned()]].concat(),
                ))
            }
            _ => None,
        }
    }

    fn get_ignored_test_flags(&self) -> Vec<String> {
        let is_ignored_flag = |word: &&String| is_one_of(word, "--ignored --include-ignored");
        self.trailing_args.iter().filter(is_ignored_flag).cloned().collect()
    }

    /// Returns the argv that reruns the libtest test `name`, or the whole binary if it is `None`.
    /// `target` is cargo's "to rerun pass" hint, such as `-p core --lib`.
    pub fn derive_test_rerun(&self, target: Option<&str>, name: Option<&str>) -> Vec<String> {
        let mut target: Vec<&str> = target.unwrap_or_default().split_whitespace().collect();
        // Feature names are relative to the selected packages, so `--features` requires the
        // original selection.
        if target.first() == Some(&"-p") && self.has_option(FEATURE_OPTIONS) {
            target.drain(..target.len().min(2));
        }
        let keeps_packages = target.first() != Some(&"-p");
        let mut trailing_args = self.get_ignored_test_flags();
        match name.map(|name| (name, name.split_once(" - "))) {
            // Rustdoc splits filters at spaces, so a doctest is selected by its item path, or else
            // by its file.
            Some((_, Some((file, item)))) if item.ends_with(')') => trailing_args.extend(
                item.split(' ')
                    .next()
                    .filter(|item| *item != "(line")
                    .or(Some(file))
                    .map(str::to_owned),
            ),
            Some((name, _)) => trailing_args.extend(["--exact".to_owned(), name.to_owned()]),
            None => {}
        }
        let should_keep = |argument: &Argument| {
            argument.is_any_of(COMPILE_OPTIONS)
                || argument.is_any_of(WORKSPACE_OPTIONS)
                || argument.is_any_of("--profile")
                || (keeps_packages && argument.is_any_of(PACKAGE_OPTIONS))
        };
        self.rewrite_argv(&should_keep, &target, &trailing_args)
    }

    /// Returns the argv that reruns the test `name` in the nextest binary id `binary`.
    pub fn derive_nextest_rerun(&self, binary: &str, name: &str) -> Vec<String> {
        let kept_options = [
            COMPILE_OPTIONS,
            WORKSPACE_OPTIONS,
            PACKAGE_OPTIONS,
            NEXTEST_PREBUILT_OPTIONS,
            "--cargo-profile -P --profile --run-ignored --config-file --workspace-remap --cargo-metadata --ignore-default-filter --example --examples --bench --benches --all-targets",
        ];
        let mut trailing_args = self.get_ignored_test_flags();
        trailing_args.extend(["--exact".to_owned(), name.to_owned()]);
        self.rewrite_argv(
            &|argument| kept_options.iter().any(|names| argument.is_any_of(names)),
            &["run", "-E", &format!("binary_id(={binary})")],
            &trailing_args,
        )
    }

    /// Returns the argv that runs the fuzz target on the file `input`.
    pub fn derive_fuzz_rerun(&self, input: &str) -> Vec<String> {
        // Without the original limits, an input that timed out or ran out of memory would pass.
        let is_limit = |word: &&String| {
            ["-timeout=", "-rss_limit_mb=", "-malloc_limit_mb="]
                .iter()
                .any(|limit| word.starts_with(limit))
        };
        let limits: Vec<String> = self.trailing_args.iter().filter(is_limit).cloned().collect();
        let target = self.iter_operands().nth(1).unwrap_or("TARGET");
        let options = self
            .arguments
            .iter()
            .filter(|argument| !argument.is_operand() && !argument.is_any_of("-j --jobs"))
            .flat_map(Argument::to_words)
            .collect::<Vec<_>>();
        let words: Vec<&str> = ["run"]
            .into_iter()
            .chain(options.iter().map(String::as_str))
            .chain([target, input])
            .collect();
        self.rewrite_argv(&|_| false, &words, &limits)
    }

    /// Returns the argv that verifies only the Kani harness `name`.
    pub fn derive_harness_rerun(&self, name: &str) -> Vec<String> {
        self.rewrite_argv(
            &|argument| !argument.is_any_of("--harness --exact -q --quiet"),
            &["--exact", "--harness", name],
            &self.trailing_args,
        )
    }

    /// Returns the argv that tests only the mutant `name`.
    pub fn derive_mutant_rerun(&self, name: &str) -> Vec<String> {
        let pattern = format!("^{}", regex_lite::escape(name));
        let dropped_options =
            "-F --re --examine-re -D --in-diff --shard --iterate -o --output -j --jobs";
        self.rewrite_argv(
            &|argument| !argument.is_any_of(dropped_options),
            &["--re", &pattern],
            &self.trailing_args,
        )
    }

    /// Returns the words before the subcommand: the program, `+toolchain` and the global options.
    pub fn get_argv_prefix(&self) -> Vec<String> {
        let toolchain = self.toolchain.iter().map(|name| format!("+{name}"));
        [self.program.clone()]
            .into_iter()
            .chain(toolchain)
            .chain(self.global_options.iter().flat_map(Argument::to_words))
            .collect()
    }

    /// Returns the argv of this command with only the arguments that satisfy `should_keep`, plus
    /// `added_args`, and with `trailing_args` after `--`.
    pub(super) fn rewrite_argv(
        &self,
        should_keep: &dyn Fn(&Argument) -> bool,
        added_args: &[&str],
        trailing_args: &[String],
    ) -> Vec<String> {
        let mut words = self.get_argv_prefix();
        words.push(self.subcommand.clone());
        // A tool's `run` subcommand must precede its options.
        let (before_options, after_options) =
            added_args.split_at(usize::from(added_args.first() == Some(&"run")));
        words.extend(before_options.iter().map(|word| (*word).to_owned()));
        words.extend(
            self.arguments
                .iter()
                .filter(|argument| should_keep(argument))
                .flat_map(Argument::to_words),
        );
        words.extend(after_options.iter().map(|word| (*word).to_owned()));
        if !trailing_args.is_empty() {
            words.push("--".to_owned());
            words.extend_from_slice(trailing_args);
        }
        words
    }
}
