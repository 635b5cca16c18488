//! Arguments that several subcommands share. The `declare_*` functions describe them to clap, and
//! the `read_*` functions convert the parsed values. A flag's id is its long name.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, value_parser};

use crate::config::Config;
use crate::gate::context::RunOptions;
use crate::model::plan::Request;
use crate::model::shard::Shard;
use crate::report::Presentation;
use crate::report::console::ColorChoice;

const MAX_JOBS: usize = 1024;

/// The value name of arguments that are completed with gates and suites.
pub const GATE_VALUE: &str = "NAME";
/// The value name of arguments that are completed with the `hosts` of `gates.ron`.
pub const HOST_VALUE: &str = "HOST";
/// The value name of arguments that are completed with subcommands, gates and suites.
pub const TOPIC_VALUE: &str = "TOPIC";

/// Declares a flag without a value.
pub fn declare_switch(long: &'static str, help: &'static str) -> Arg {
    Arg::new(long).long(long).action(ArgAction::SetTrue).help(help)
}

/// Declares a flag with one value.
pub fn declare_option(long: &'static str, value_name: &'static str, help: &'static str) -> Arg {
    Arg::new(long).long(long).action(ArgAction::Set).value_name(value_name).help(help)
}

/// Declares a flag whose value is a path, which need not be UTF-8.
pub fn declare_path_option(long: &'static str, help: &'static str) -> Arg {
    declare_option(long, "FILE", help).value_parser(value_parser!(PathBuf))
}

/// Declares a positional argument with any number of values.
pub fn declare_positionals(id: &'static str, value_name: &'static str, help: &'static str) -> Arg {
    Arg::new(id).action(ArgAction::Append).num_args(1..).value_name(value_name).help(help)
}

/// Creates a parser that accepts the names in `choices`, and yields the value paired with each.
pub fn create_choice_parser<T: Copy + Send + Sync>(
    choices: &'static [(&'static str, T)],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|(name, _)| name)).map(move |selected| {
        let choice = choices.iter().find(|(name, _)| *name == selected);
        choice.expect("clap accepts only the listed names").1
    })
}

pub fn read_value<T: Clone + Send + Sync + 'static>(matches: &ArgMatches, id: &str) -> Option<T> {
    matches.get_one(id).cloned()
}

/// Reads an argument that is required, or that has a default value.
pub fn read_required<T: Clone + Send + Sync + 'static>(matches: &ArgMatches, id: &str) -> T {
    read_value(matches, id).expect("the argument is required or has a default value")
}

/// Reads the values of every occurrence of an argument.
pub fn read_strings(matches: &ArgMatches, id: &str) -> Vec<String> {
    matches.get_many(id).unwrap_or_default().cloned().collect()
}

/// Returns the name and the arguments of the required nested subcommand.
pub fn read_subcommand(matches: &ArgMatches) -> (&str, &ArgMatches) {
    matches.subcommand().expect("a subcommand is required")
}

pub fn declare_names() -> Arg {
    declare_positionals("names", GATE_VALUE, "Gates, cells or suites")
}

/// Declares `-- ARGS`.
pub fn declare_gate_args() -> Arg {
    declare_positionals("args", "ARGS", "Arguments for the one named gate").last(true)
}

pub fn declare_jobs(help: &'static str) -> Arg {
    declare_option("jobs", "N", help).short('j').value_parser(parse_job_count)
}

fn parse_job_count(text: &str) -> Result<usize> {
    let job_count = text.parse().ok().filter(|count| (1..=MAX_JOBS).contains(count));
    job_count.with_context(|| format!("-j takes a number from 1 to {MAX_JOBS}"))
}

pub fn declare_shard() -> Arg {
    declare_option("shard", "I/N", "Select the I-th of N shards, from 1")
        .value_parser(str::parse::<Shard>)
}

pub fn declare_require(help: &'static str) -> Arg {
    declare_option("require", GATE_VALUE, help).action(ArgAction::Append)
}

pub fn declare_verbose(help: &'static str) -> Arg {
    declare_switch("verbose", help).short('v')
}

pub fn declare_color() -> Arg {
    const CHOICES: &[(&str, ColorChoice)] = &[
        ("auto", ColorChoice::Auto),
        ("always", ColorChoice::Always),
        ("never", ColorChoice::Never),
    ];
    declare_option("color", "WHEN", "Colour the output; auto honours NO_COLOR")
        .value_parser(create_choice_parser(CHOICES))
}

pub fn read_color(matches: &ArgMatches) -> ColorChoice {
    read_value(matches, "color").unwrap_or_default()
}

/// Declares the flags that remove gates from a selection.
pub fn declare_filter_flags() -> [Arg; 2] {
    let skip = declare_option("skip", GATE_VALUE, "Skip a gate, a cell or a suite");
    [skip.action(ArgAction::Append), declare_shard()]
}

/// Reads [`declare_names`] and [`declare_filter_flags`]. Without names, it selects every gate.
pub fn read_selection(matches: &ArgMatches, config: &Config) -> Request {
    let mut names = read_strings(matches, "names");
    if names.is_empty() {
        names.extend(config.gates.iter_names().map(str::to_owned));
    }
    Request { names, ..read_filter_flags(matches) }
}

fn read_filter_flags(matches: &ArgMatches) -> Request {
    Request {
        skip: read_strings(matches, "skip"),
        shard: read_value(matches, "shard"),
        ..Request::default()
    }
}

/// Declares the flags that decide which gates execute, and where. A dry run accepts them too.
fn declare_plan_flags() -> impl Iterator<Item = Arg> {
    declare_filter_flags().into_iter().chain([
        declare_require("Make a skip of this gate, or in this suite, an error"),
        declare_switch("no-cache", "Run cached gates too"),
        declare_option("on", HOST_VALUE, "Run on a host from `hosts`"),
        declare_option("remote", "USER@HOST", "Run over ssh; may be repeated")
            .action(ArgAction::Append),
    ])
}

/// Reads [`declare_plan_flags`]. The request has no names yet.
fn read_plan_flags(matches: &ArgMatches) -> (Request, RunOptions) {
    let require = read_strings(matches, "require");
    let options = RunOptions {
        no_cache: matches.get_flag("no-cache"),
        default_host: read_value(matches, "on"),
        remotes: read_strings(matches, "remote"),
        ..RunOptions::default()
    };
    (Request { require, ..read_filter_flags(matches) }, options)
}

/// Reads [`declare_names`] and [`declare_gate_args`] into `request`.
pub fn read_names_and_args(matches: &ArgMatches, request: &mut Request) {
    request.names = read_strings(matches, "names");
    request.args = read_strings(matches, "args");
}

/// Declares the arguments of a dry run: names, `-- ARGS` and [`declare_plan_flags`].
pub fn declare_dry_run_args() -> impl Iterator<Item = Arg> {
    [declare_names().required(true), declare_gate_args()].into_iter().chain(declare_plan_flags())
}

pub fn read_dry_run_args(matches: &ArgMatches) -> (Request, RunOptions) {
    let (mut request, options) = read_plan_flags(matches);
    read_names_and_args(matches, &mut request);
    (request, options)
}

/// Declares `--color` and the flags that name report files.
pub fn declare_output_flags() -> [Arg; 4] {
    [
        declare_color(),
        declare_path_option("report", "Write the result as JSON"),
        declare_path_option("junit", "Write the result as JUnit XML"),
        declare_path_option("html", "Write the result as one web page"),
    ]
}

pub fn read_output_flags(matches: &ArgMatches) -> Presentation {
    Presentation {
        color: read_color(matches),
        verbose: false,
        json_path: read_value(matches, "report"),
        junit_path: read_value(matches, "junit"),
        html_path: read_value(matches, "html"),
    }
}

/// Declares the flags of every subcommand that executes gates.
pub fn declare_run_flags() -> impl Iterator<Item = Arg> {
    let execution_flags = [
        declare_jobs("Run at most N gates at once (default: the number of cores)"),
        declare_switch("fail-fast", "Stop at the first failure"),
        declare_verbose("Stream the output of every gate"),
    ];
    execution_flags.into_iter().chain(declare_plan_flags()).chain(declare_output_flags())
}

/// The typed arguments of one run of gates.
pub struct RunArgs {
    pub request: Request,
    pub options: RunOptions,
    pub presentation: Presentation,
}

/// Reads [`declare_run_flags`]. The request has no names yet.
pub fn read_run_flags(matches: &ArgMatches) -> RunArgs {
    let (request, mut options) = read_plan_flags(matches);
    let verbose = matches.get_flag("verbose");
    let presentation = Presentation { verbose, ..read_output_flags(matches) };
    if let Some(job_count) = read_value(matches, "jobs") {
        (options.jobs, options.has_explicit_jobs) = (job_count, true);
    }
    options.fail_fast = matches.get_flag("fail-fast");
    options.stream_output = verbose;
    options.identify_tree = presentation.json_path.is_some() || presentation.html_path.is_some();
    RunArgs { request, options, presentation }
}
