//! `completions SHELL`. The scripts query this program on every completion, through the hidden
//! `completions --next -- WORD…`, so they complete the gates of the current repository.

use anyhow::Result;
use clap::{Arg, ArgMatches, Command};

use super::flags::{self, GATE_VALUE, HOST_VALUE, TOPIC_VALUE};
use super::registry::{CommandSpec, Registry};
use super::{parser, run};
use crate::model::report::Status;
use crate::report::console;
use crate::workspace::Workspace;

// Avoids `compgen -W`, which would run a command substitution in a gate's name.
const BASH_TEMPLATE: &str = r#"_@NAME@() {
    local word
    COMPREPLY=()
    while IFS= read -r word; do
        printf -v word %q "$word"
        if [[ $word == "$2"* ]]; then COMPREPLY+=("$word"); fi
    done < <(@NAME@ completions --next -- "${COMP_WORDS[@]:1:COMP_CWORD-1}" 2>/dev/null)
}
complete -o default -F _@NAME@ @NAME@
"#;

const ZSH_TEMPLATE: &str = r#"_@NAME@() {
    local -a found
    found=(${(f)"$(@NAME@ completions --next -- "${(@)words[2,CURRENT-1]}" 2>/dev/null)"})
    compadd -a found || _files
}
compdef _@NAME@ @NAME@
"#;

const FISH_TEMPLATE: &str = r#"function __@NAME@_next
    set -l words (commandline -opc)
    set -e words[1]
    @NAME@ completions --next -- $words 2>/dev/null | string match -r '.+'
    or __fish_complete_path (commandline -ct)
end
complete -c @NAME@ -f -a '(__@NAME@_next)'
"#;

pub const COMMAND: CommandSpec = CommandSpec {
    name: "completions",
    about: "Print a completion script",
    declare_args,
    execute: print_completions,
    needs_reaper: false,
};

#[derive(Clone, Copy)]
enum Shell {
    Bash,
    Zsh,
    Fish,
}

fn declare_args(command: Command) -> Command {
    const SHELLS: &[(&str, Shell)] =
        &[("bash", Shell::Bash), ("zsh", Shell::Zsh), ("fish", Shell::Fish)];
    let shell = Arg::new("shell")
        .value_name("SHELL")
        .value_parser(flags::create_choice_parser(SHELLS))
        .required(true)
        .help("The shell to print the script for");
    // The conflict also lifts the requirement for `shell`.
    let next =
        flags::declare_switch("next", "Print the candidates for the next word, one per line")
            .conflicts_with("shell");
    let words = flags::declare_positionals("words", "WORD", "The words before the cursor")
        .last(true)
        .conflicts_with("shell");
    command.args([shell, next.hide(true), words.hide(true)]).after_help(
        "Put in the shell's start-up file:\n  \
         bash  source <(gatework completions bash)\n  \
         zsh   source <(gatework completions zsh), after compinit\n  \
         fish  gatework completions fish | source",
    )
}

fn print_completions(matches: &ArgMatches, registry: &Registry) -> Result<Status> {
    let text = match flags::read_value(matches, "shell") {
        Some(shell) => render_script(shell),
        None => {
            let words = flags::read_strings(matches, "words");
            let candidates = list_candidates(&words, registry, Workspace::find().ok().as_ref());
            let printable = candidates.into_iter().filter(|word| !word.contains(char::is_control));
            printable.map(|word| word + "\n").collect()
        }
    };
    console::print(&text)?;
    Ok(Status::Success)
}

/// `cargo` has its own completion, so for `cargo xtask` the script defines the shell function
/// `xtask` and completes that.
fn render_script(shell: Shell) -> String {
    const POSIX_FUNCTION: &str = "xtask() { cargo xtask \"$@\"; }\n";
    let (template, xtask_function) = match shell {
        Shell::Bash => (BASH_TEMPLATE, POSIX_FUNCTION),
        Shell::Zsh => (ZSH_TEMPLATE, POSIX_FUNCTION),
        Shell::Fish => (FISH_TEMPLATE, "function xtask\n    cargo xtask $argv\nend\n"),
    };
    match console::get_program_name() {
        "gatework" => template.replace("@NAME@", "gatework"),
        _ => xtask_function.to_owned() + &template.replace("@NAME@", "xtask"),
    }
}

/// Lists the words that may follow `words`. If there are none, the shell completes file names.
fn list_candidates(
    words: &[String],
    registry: &Registry,
    workspace: Option<&Workspace>,
) -> Vec<String> {
    let Some((name, args)) = words.split_first() else {
        return list_names(TOPIC_VALUE, registry, workspace);
    };
    if args.iter().any(|arg| arg == "--") || registry.find_custom(name).is_some() {
        return Vec::new();
    }
    let command = registry.find_builtin(name).unwrap_or(&run::COMMAND).build_command();
    let command = args.iter().find_map(|arg| command.find_subcommand(arg)).unwrap_or(&command);
    let list_values = |arg: &Arg| -> Vec<String> {
        let value_names = arg.get_value_names().unwrap_or_default().iter();
        let choices = arg.get_possible_values().into_iter();
        (choices.map(|choice| choice.get_name().to_owned()))
            .chain(value_names.flat_map(|value_name| list_names(value_name, registry, workspace)))
            .collect()
    };
    match args.last().and_then(|flag| parser::find_flag(command, flag)) {
        Some(arg) if arg.get_action().takes_values() => list_values(arg),
        _ => (parser::list_subcommands(command).map(str::to_owned))
            .chain(command.get_positionals().flat_map(list_values))
            .chain(parser::list_long_flags(command))
            .collect(),
    }
}

/// Lists the subcommands, gates, suites or hosts that an argument with `value_name` accepts.
fn list_names(value_name: &str, registry: &Registry, workspace: Option<&Workspace>) -> Vec<String> {
    let gate_names = workspace.into_iter().flat_map(|workspace| workspace.graph.iter_names());
    let host_names =
        workspace.into_iter().flat_map(|workspace| workspace.config().hosts.iter_names());
    match value_name {
        GATE_VALUE => gate_names.map(str::to_owned).collect(),
        HOST_VALUE => host_names.map(str::to_owned).collect(),
        TOPIC_VALUE => registry.iter_names().chain(gate_names).map(str::to_owned).collect(),
        _ => Vec::new(),
    }
}
