//! Finds the cargo commands in a shell script, or behind a wrapper such as `env` or `nice`.
//!
//! The analysis is static: it distinguishes commands from comments, strings and here-documents, and
//! leaves variable references unexpanded.

use std::iter::Peekable;
use std::str::Chars;

use crate::env::Env;
use crate::text::argv::is_one_of;
use crate::text::template::is_variable_name;

/// Programs and keywords that run the command which follows them.
const WRAPPERS: &str = "if then else elif while until do ! { time command exec env nice ionice nohup timeout stdbuf setsid \
    taskset chrt flock sudo unshare xvfb-run xargs rustup";

/// A program and its arguments.
pub type SimpleCommand = Vec<String>;

/// How a gate's command relates to the cargo commands that it contains.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CommandForm {
    /// The gate's command is a single cargo command.
    Direct,
    /// A script or wrapper that ends with the last of its detected cargo commands, which therefore
    /// determines its exit code.
    EndsInCargo,
    /// The exit code may come from a program other than cargo.
    Other,
}

/// The script that a shell runs: the argument of `-c`, or the path of a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ScriptSource<'a> {
    Inline(&'a str),
    File(&'a str),
}

/// Returns the script that `argv` passes to a shell. A program that is a relative path or ends in
/// `.sh` may be a shell script, and is returned as a file.
pub fn find_script_source(argv: &[String]) -> Option<ScriptSource<'_>> {
    let (program, arguments) = argv.split_first()?;
    if !is_one_of(program.rsplit('/').next()?, "bash sh dash zsh") {
        return (program.contains('/') && !program.starts_with('/') || program.ends_with(".sh"))
            .then_some(ScriptSource::File(program));
    }
    let (mut is_inline, mut arguments) = (false, arguments.iter());
    while let Some(word) = arguments.next() {
        let operand = match word.as_str() {
            "--" => arguments.next()?,
            option if option.starts_with("--") => continue,
            option if option.starts_with('-') => {
                is_inline |= option.contains('c');
                option.contains('o').then(|| arguments.next());
                continue;
            }
            _ => word,
        };
        return Some(if is_inline {
            ScriptSource::Inline(operand)
        } else {
            ScriptSource::File(operand)
        });
    }
    None
}

/// A cheap check for whether `argv` could run cargo. If it returns false, callers read no file and
/// start no process to analyse `argv`.
pub fn may_call_cargo(argv: &[String]) -> bool {
    matches!(find_script_source(argv), Some(ScriptSource::File(_)))
        || argv.iter().any(|word| word.contains("cargo") || word.contains("CARGO"))
}

/// A variable and its value.
type Assignment<'a> = (&'a str, &'a str);

/// If the simple command `words` runs cargo, directly or through [`WRAPPERS`], returns the variable
/// assignments before cargo and cargo's argv. `rustup run NAME` becomes `+NAME`.
pub fn extract_cargo_argv(words: &[String]) -> Option<(Vec<Assignment<'_>>, Vec<String>)> {
    fn parse_assignment(word: &str) -> Option<Assignment<'_>> {
        word.split_once('=').filter(|(name, _)| is_variable_name(name))
    }
    let get_file_name = |word: &str| word.rsplit('/').next().unwrap_or_default().to_owned();
    let is_cargo_variable = |word: &str| is_one_of(word, "$CARGO ${CARGO} ${CARGO:-cargo}");
    let start = words.iter().position(|word| {
        is_cargo_variable(word)
            || get_file_name(word) == "cargo"
            || is_one_of(&get_file_name(word), "cargo-nextest cargo-fuzz cargo-mutants")
    })?;
    let (before, mut argv) = (&words[..start], words[start..].to_vec());
    let keywords = "if then else elif while until do ! {";
    let first =
        before.iter().find(|word| parse_assignment(word).is_none() && !is_one_of(word, keywords));
    if first.is_some_and(|program| !is_one_of(&get_file_name(program), WRAPPERS)) {
        return None;
    }
    if is_cargo_variable(&argv[0]) {
        argv[0] = "cargo".to_owned();
    }
    if let [.., rustup, run, toolchain] = before
        && (get_file_name(rustup), run.as_str()) == ("rustup".to_owned(), "run")
    {
        argv.insert(1, format!("+{toolchain}"));
    }
    Some((before.iter().filter_map(|word| parse_assignment(word)).collect(), argv))
}

/// Replaces each `$NAME` and `${NAME}` in `word` that `env` defines, and keeps the others.
pub fn expand_known_variables(word: &str, env: &Env) -> String {
    let mut parts = word.split('$');
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let split_unbraced_name = || {
            part.split_at(
                part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(part.len()),
            )
        };
        let (name, rest) = part
            .strip_prefix('{')
            .and_then(|inside| inside.split_once('}'))
            .unwrap_or_else(split_unbraced_name);
        expanded.extend(env.get_str(name).map_or(["$", part], |value| [value, rest]));
    }
    expanded
}

/// Returns true if `script` has no branch, loop or function, so that every command runs unless one
/// fails.
pub fn is_straight_line(script: &str) -> bool {
    let control_keywords = "if case for select while until function exit return exec";
    !["||", "&&", "()"].iter().any(|operator| script.contains(operator))
        && !parse_simple_commands(script)
            .iter()
            .flatten()
            .any(|word| is_one_of(word, control_keywords))
}

/// Returns the simple commands of `script` in the order in which they end, without quotes and
/// redirections. `bash -c SCRIPT` is replaced by the commands of `SCRIPT`.
pub fn parse_simple_commands(script: &str) -> Vec<SimpleCommand> {
    let mut lexer = ScriptLexer {
        chars: script.chars().peekable(),
        commands: Vec::new(),
        pending_heredocs: Vec::new(),
    };
    lexer.parse_commands_until(None, 0);
    let expand_inline_script = |words: SimpleCommand| match find_script_source(&words) {
        Some(ScriptSource::Inline(inner)) => parse_simple_commands(inner),
        _ => vec![words],
    };
    lexer.commands.into_iter().flat_map(expand_inline_script).collect()
}

/// Splits shell source into simple commands.
struct ScriptLexer<'a> {
    chars: Peekable<Chars<'a>>,
    commands: Vec<SimpleCommand>,
    /// The delimiters of the here-documents that start on the next line.
    pending_heredocs: Vec<String>,
}

/// Deeper command substitutions are treated as text, so that no script can overflow the stack.
const MAX_NESTING_DEPTH: usize = 32;

impl ScriptLexer<'_> {
    /// Parses commands up to and including the character `end`, or to the end of the input. `depth`
    /// is the number of enclosing command substitutions.
    fn parse_commands_until(&mut self, end: Option<char>, depth: usize) {
        let mut words = Vec::new();
        while let Some(&next) = self.chars.peek().filter(|next| Some(**next) != end) {
            match next {
                ' ' | '\t' | '\r' => drop(self.chars.next()),
                '#' => while self.chars.next_if(|character| *character != '\n').is_some() {},
                '<' | '>' => self.skip_redirection(end, depth),
                '\n' | ';' | '&' | '|' | '(' | ')' => {
                    self.chars.next();
                    self.finish_command(&mut words);
                    if next == '\n' {
                        self.skip_heredocs();
                    }
                }
                _ => {
                    let word = self.read_word(end, depth);
                    let is_descriptor =
                        word.parse::<u8>().is_ok() && matches!(self.chars.peek(), Some('<' | '>'));
                    words.extend((!word.is_empty() && !is_descriptor).then_some(word));
                }
            }
        }
        self.chars.next();
        self.finish_command(&mut words);
    }

    fn finish_command(&mut self, words: &mut Vec<String>) {
        if !words.is_empty() {
            self.commands.push(std::mem::take(words));
        }
    }

    fn skip_redirection(&mut self, end: Option<char>, depth: usize) {
        let operator: String =
            std::iter::from_fn(|| self.chars.next_if(|character| "<>&-".contains(*character)))
                .collect();
        while self.chars.next_if_eq(&' ').is_some() {}
        let target = self.read_word(end, depth);
        if operator == "<<" || operator == "<<-" {
            self.pending_heredocs.push(target);
        }
    }

    fn skip_heredocs(&mut self) {
        for delimiter in std::mem::take(&mut self.pending_heredocs) {
            while self.chars.peek().is_some() {
                let line: String =
                    self.chars.by_ref().take_while(|character| *character != '\n').collect();
                if line.trim() == delimiter {
                    break;
                }
            }
        }
    }

    /// Reads one word and removes its quotes. A command substitution is parsed into `commands` and
    /// becomes `$(…)` in the word.
    fn read_word(&mut self, end: Option<char>, depth: usize) -> String {
        let (mut word, mut is_quoted) = (String::new(), false);
        while let Some(character) = self.chars.next_if(|character| {
            is_quoted || !(" \t\r\n;&|()<>".contains(*character) || Some(*character) == end)
        }) {
            match character {
                '"' => is_quoted = !is_quoted,
                '\'' if !is_quoted => {
                    word.extend(self.chars.by_ref().take_while(|character| *character != '\''))
                }
                '\\' => {
                    self.chars.next_if_eq(&'\r');
                    word.extend(self.chars.next().filter(|escaped| *escaped != '\n'));
                }
                '`' | '$'
                    if depth < MAX_NESTING_DEPTH
                        && (character == '`' || self.chars.next_if_eq(&'(').is_some()) =>
                {
                    word.push_str("$(…)");
                    self.parse_commands_until(
                        Some(if character == '`' { '`' } else { ')' }),
                        depth + 1,
                    );
                }
                _ => word.push(character),
            }
        }
        word
    }
}
