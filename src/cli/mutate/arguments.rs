//! The arguments of `mutate check`, `mutate run` and `mutate prove`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::{Arg, ArgAction, ArgGroup, ArgMatches, Command};

use super::row_flags;
use crate::cli::flags::{self, declare_option, declare_switch};
use crate::model::shard::Shard;
use crate::mutation::catalogue::append::FieldValue;
use crate::mutation::grading::verdict::Verdict;
use crate::mutation::runner::ReplaySettings;
use crate::report::console::ColorChoice;
use crate::text::diagnostic::format_suggestion;

/// The typed arguments of `mutate`.
pub struct MutateArgs {
    /// The path of the catalogue, relative to the root, if it is not the default one.
    pub catalogue: Option<String>,
    pub action: Action,
}

/// The subcommand of `mutate`, with its arguments.
pub enum Action {
    Check {
        is_strict: bool,
    },
    Run(SelectionArgs, ReplayArgs),
    /// Holds the keys and values of the new row.
    Prove(Vec<(&'static str, FieldValue)>, ReplayArgs),
}

/// Which rows `mutate run` selects. Without `diff_base` and `only`, it selects all.
pub struct SelectionArgs {
    pub diff_base: Option<String>,
    pub only: Vec<String>,
    pub shard: Shard,
    /// Print the selected ids instead of replaying the rows.
    pub list_only: bool,
}

/// How `mutate run` and `mutate prove` replay rows and report them.
pub struct ReplayArgs {
    pub settings: ReplaySettings,
    pub no_cache: bool,
    /// The verdicts that pass.
    accepted_verdicts: Vec<Verdict>,
    pub color: ColorChoice,
    /// The path of the JSON report, relative to the root.
    pub report: Option<PathBuf>,
}

impl ReplayArgs {
    pub fn is_accepted(&self, verdict: Verdict) -> bool {
        self.accepted_verdicts.contains(&verdict)
    }
}

pub fn declare_args(command: Command) -> Command {
    let check = Command::new("check")
        .about("Check each row's fields, anchors and test names, and apply no mutant")
        .arg(declare_switch("strict", "A command row must have a `list_command`"))
        .args(declare_common_flags());
    let prove = Command::new("prove")
        .about("Replay a new row on the working tree, and append it if it is caught")
        .args(declare_replay_flags())
        // `prove` always behaves as if these were given.
        .args(declare_isolation_flags().map(|arg| arg.hide(true)))
        .args(row_flags::declare_field_flags());
    // ckdev-mutate, which reads the same catalogue format, has `explore`: it gets a specific error.
    let explore = Command::new("explore")
        .arg(Arg::new("args").num_args(1..).allow_hyphen_values(true).hide(true))
        .hide(true);
    let subcommands = [check, build_run_command(), prove, explore];
    command.subcommand_required(true).flatten_help(true).subcommands(subcommands)
}

fn build_run_command() -> Command {
    Command::new("run")
        .about("Apply each row's mutant in a scratch checkout, and verify that its test fails")
        .args([
            declare_switch("all", "Select every row").conflicts_with("diff"),
            declare_option(
                "diff",
                "BASE",
                "Select rows whose file, test file or definition changed since BASE",
            ),
            // An id may start with a hyphen.
            declare_option("only", "ID", "Select this row; may be repeated")
                .allow_hyphen_values(true)
                .action(ArgAction::Append),
            flags::declare_shard(),
            declare_switch("list", "Print the selected ids, and replay nothing"),
            declare_switch("broad", "Run every test target of a row's package"),
            declare_option("accept", "A,B", "Only these verdicts pass, such as CAUGHT,HUB")
                .value_parser(parse_accepted_verdicts),
            flags::declare_jobs("Use N scratch checkouts in parallel").default_value("1"),
        ])
        .group(ArgGroup::new("rows").args(["all", "diff", "only"]).multiple(true).required(true))
        .args(declare_isolation_flags())
        .args(declare_replay_flags())
}

fn declare_common_flags() -> [Arg; 2] {
    [
        declare_option("catalogue", "FILE", "Use FILE instead of mutations.toml"),
        flags::declare_color(),
    ]
}

fn declare_replay_flags() -> impl Iterator<Item = Arg> {
    let report = flags::declare_path_option("report", "Write the verdicts as JSON");
    let help = "Stop tests that use more memory (default: half of the machine's)";
    let memory_limit = declare_option("memory-limit", "MIB", help).value_parser(parse_memory_limit);
    [report, memory_limit].into_iter().chain(declare_common_flags())
}

/// Declares the flags that select the source tree, and that disable reuse between rows and runs.
fn declare_isolation_flags() -> [Arg; 3] {
    [
        declare_switch("allow-dirty", "Replay the working tree instead of the last commit"),
        declare_switch("build-each", "Build separately for each row"),
        declare_switch("no-cache", "Replay rows whose verdict was saved, too"),
    ]
}

pub fn read_args(matches: &ArgMatches) -> Result<MutateArgs> {
    let (name, matches) = flags::read_subcommand(matches);
    let action = match name {
        "check" => Action::Check { is_strict: matches.get_flag("strict") },
        "run" => Action::Run(read_selection_args(matches), read_run_args(matches)),
        "prove" => Action::Prove(row_flags::read_fields(matches)?, read_prove_args(matches)),
        _ => bail!("there is no `{name}`; `mutate prove` names the tests that do catch a mutant"),
    };
    Ok(MutateArgs { catalogue: flags::read_value(matches, "catalogue"), action })
}

fn read_selection_args(matches: &ArgMatches) -> SelectionArgs {
    SelectionArgs {
        diff_base: flags::read_value(matches, "diff"),
        only: flags::read_strings(matches, "only"),
        shard: flags::read_value(matches, "shard").unwrap_or(Shard::UNSHARDED),
        list_only: matches.get_flag("list"),
    }
}

/// Reads [`declare_replay_flags`], and sets the other fields to what `mutate prove` uses.
fn read_prove_args(matches: &ArgMatches) -> ReplayArgs {
    ReplayArgs {
        settings: ReplaySettings {
            broad: false,
            build_each: true,
            allow_dirty: true,
            worker_count: 1,
            memory_limit: flags::read_value(matches, "memory-limit"),
        },
        no_cache: true,
        accepted_verdicts: Verdict::ALL
            .into_iter()
            .filter(|verdict| verdict.is_passing())
            .collect(),
        color: flags::read_color(matches),
        report: flags::read_value(matches, "report"),
    }
}

fn read_run_args(matches: &ArgMatches) -> ReplayArgs {
    let base = read_prove_args(matches);
    ReplayArgs {
        settings: ReplaySettings {
            broad: matches.get_flag("broad"),
            build_each: matches.get_flag("build-each"),
            allow_dirty: matches.get_flag("allow-dirty"),
            worker_count: flags::read_required(matches, "jobs"),
            ..base.settings
        },
        no_cache: matches.get_flag("no-cache"),
        accepted_verdicts: flags::read_value(matches, "accept").unwrap_or(base.accepted_verdicts),
        ..base
    }
}

/// Converts a number of MiB to bytes.
fn parse_memory_limit(text: &str) -> Result<u64> {
    let mebibytes = text.parse::<u32>().ok().filter(|mebibytes| *mebibytes > 0);
    Ok(u64::from(mebibytes.context("--memory-limit takes a number of MiB")?) << 20)
}

fn parse_accepted_verdicts(text: &str) -> Result<Vec<Verdict>> {
    let parse_verdict = |name: &str| {
        let verdict = Verdict::from_name(name.trim()).with_context(|| {
            let hint = format_suggestion(name, Verdict::ALL.map(Verdict::as_str));
            format!("`{name}` is not a verdict{hint}")
        })?;
        ensure!(verdict.is_passing(), "--accept only narrows what passes, and {name} never does");
        Ok(verdict)
    };
    text.split(',').map(parse_verdict).collect()
}
