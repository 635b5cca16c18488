//! Command lines and strings that contain `${VAR}` references.
//!
//! A command is split into words before its variables are expanded, so a value is never split.

mod error;

use std::iter::Peekable;
use std::str::Chars;

use self::error::MAX_WORD_BYTES;
pub use self::error::{ShellSyntax, TemplateError};
use crate::env::LookupError;

/// Returns the value of the named variable, or `None` if it is unset.
pub type VariableLookup<'a> = &'a dyn Fn(&str) -> Result<Option<String>, LookupError>;

/// `${ARGS}` expands to the arguments that follow `--` on the command line.
const ARGS: &str = "ARGS";

/// A part of a word: literal text, `${name}` or `${name:-default}`.
#[derive(Debug, Clone, PartialEq)]
enum Segment {
    Literal(String),
    Variable { name: String, default: Option<String> },
}

#[derive(Debug, Clone, Default, PartialEq)]
struct Word(Vec<Segment>);

impl Word {
    fn push(&mut self, c: char) {
        match self.0.last_mut() {
            Some(Segment::Literal(text)) => text.push(c),
            _ => self.0.push(Segment::Literal(c.into())),
        }
    }

    fn iter_variable_names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|segment| match segment {
            Segment::Variable { name, .. } => Some(name.as_str()),
            Segment::Literal(_) => None,
        })
    }

    fn expand(&self, lookup: VariableLookup) -> Result<String, TemplateError> {
        let mut word = String::new();
        for segment in &self.0 {
            match segment {
                Segment::Literal(text) => word += text,
                Segment::Variable { name, default } => match (lookup(name)?, default) {
                    (Some(value), Some(default)) if value.is_empty() => word += default,
                    (Some(value), _) => word += &value,
                    (None, Some(default)) => word += default,
                    (None, None) => {
                        return Err(TemplateError::UnsetVariable(name.clone()));
                    }
                },
            }
            if word.len() > MAX_WORD_BYTES {
                return Err(TemplateError::ValueTooLong);
            }
        }
        Ok(word)
    }
}

/// A command such as a gate's `run`, split into words whose variables are not yet expanded.
#[derive(Debug, Clone, PartialEq)]
pub struct CommandLine(Vec<Word>);

impl CommandLine {
    /// Splits `text` by the shell's quoting rules. Rejects syntax that only a shell could
    /// interpret.
    pub fn parse(text: &str) -> Result<Self, TemplateError> {
        let mut chars = text.trim().chars().peekable();
        let mut words = Vec::new();
        while let Some(next) = chars.peek() {
            if matches!(next, ' ' | '\t') {
                chars.next();
            } else if starts_with_quoted_variable(chars.clone()) && !is_script_next(&words) {
                return Err(TemplateError::QuotedUnbracedVariable);
            } else {
                words.extend(parse_word(&mut chars)?);
            }
        }
        if words.is_empty() {
            return Err(TemplateError::EmptyCommand);
        }
        if let Some((name, _)) = text.trim().split_once('=')
            && is_variable_name(name)
        {
            return Err(TemplateError::Assignment(name.to_owned()));
        }
        if words
            .iter()
            .any(|word| word.0.len() > 1 && word.iter_variable_names().any(|name| name == ARGS))
        {
            return Err(TemplateError::ArgsInsideWord);
        }
        Ok(CommandLine(words))
    }

    /// Returns the program and its arguments. `args` replace `${ARGS}`, or are appended if the
    /// command does not reference it.
    pub fn expand_to_argv(
        &self,
        lookup: VariableLookup,
        args: &[String],
    ) -> Result<Vec<String>, TemplateError> {
        let mut argv = Vec::with_capacity(self.0.len() + args.len());
        let mut has_args_reference = false;
        for word in &self.0 {
            match word.0.as_slice() {
                [Segment::Variable { name, default }] if name == ARGS => {
                    has_args_reference = true;
                    argv.extend_from_slice(args);
                    argv.extend(default.clone().filter(|text| args.is_empty() && !text.is_empty()));
                }
                _ => argv.push(word.expand(lookup)?),
            }
        }
        if !has_args_reference {
            argv.extend_from_slice(args);
        }
        if argv.is_empty() { Err(TemplateError::EmptyCommand) } else { Ok(argv) }
    }
}

/// Expands `${VAR}` and `${VAR:-default}` in `text`, which is not a command: quotes are literal.
/// `$${` is the escape for a literal `${`.
pub fn expand_variables(text: &str, lookup: VariableLookup) -> Result<String, TemplateError> {
    if !text.contains("${") {
        return Ok(text.to_owned());
    }
    let mut chars = text.chars().peekable();
    let mut word = Word::default();
    while let Some(c) = chars.next() {
        if c == '$' && chars.clone().take(2).eq("${".chars()) {
            chars.by_ref().take(2).for_each(|c| word.push(c));
        } else if c == '$' && chars.next_if_eq(&'{').is_some() {
            word.0.push(parse_variable(&mut chars)?);
        } else {
            word.push(c);
        }
    }
    word.expand(lookup)
}

/// Returns true if `name` matches `[A-Za-z_][A-Za-z0-9_]*`.
pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Yields the name of each `${VAR}` or `$VAR` in `text`, regardless of quoting.
pub fn find_variable_references(text: &str) -> impl Iterator<Item = &str> {
    text.split('$').skip(1).filter_map(|rest| {
        let rest = rest.strip_prefix('{').unwrap_or(rest);
        let name = rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()?;
        is_variable_name(name).then_some(name)
    })
}

/// Joins `words` into one line that a shell splits into the same words.
pub fn quote_words<S: AsRef<str>>(words: &[S]) -> String {
    let quoter = shlex::Quoter::new().allow_nul(true);
    quoter.join(words.iter().map(AsRef::as_ref)).unwrap_or_default()
}

/// Detects `"$VAR`. It is not expanded here, so `test -n "$VAR"` copied from a shell would always
/// succeed.
fn starts_with_quoted_variable(mut chars: Peekable<Chars>) -> bool {
    chars.by_ref().take(2).eq("\"$".chars())
        && chars.next().is_some_and(|c| c.is_ascii_alphabetic() || c == '_')
}

/// Returns true if the last of `words` is a flag that takes a script, as in `sh -c` or `bash -ec`.
fn is_script_next(words: &[Word]) -> bool {
    let last = words.last().map(|word| word.0.as_slice());
    matches!(last, Some([Segment::Literal(flag)]) if flag.starts_with('-') && flag.ends_with('c'))
}

/// Parses one word. Returns `None` if it consists only of a line continuation.
fn parse_word(chars: &mut Peekable<Chars>) -> Result<Option<Word>, TemplateError> {
    let reject_syntax = |syntax| Err(TemplateError::ShellSyntax(syntax));
    let mut word = Word::default();
    let mut is_quoted = false;
    let mut unquoted_delimiters = String::new();
    while let Some(c) = chars.next_if(|c| !matches!(c, ' ' | '\t')) {
        match c {
            '\'' | '"' => {
                is_quoted = true;
                parse_quoted(c, chars, &mut word)?;
            }
            '\\' => match chars.next() {
                Some('\n') => {}
                Some(escaped) => word.push(escaped),
                None => return Err(TemplateError::TrailingBackslash),
            },
            '$' if chars.next_if_eq(&'{').is_some() => word.0.push(parse_variable(chars)?),
            '$' if chars.peek().is_some_and(|c| !c.is_whitespace()) => {
                return Err(TemplateError::UnbracedVariable);
            }
            '\n' => return reject_syntax(ShellSyntax::Newline),
            '|' | '&' | ';' | '<' | '>' | '(' | ')' | '`' => {
                return reject_syntax(ShellSyntax::Operator(c));
            }
            '*' | '?' => return reject_syntax(ShellSyntax::Wildcard(c)),
            ']' if unquoted_delimiters.contains('[') => {
                return reject_syntax(ShellSyntax::CharacterClass);
            }
            '}' if unquoted_delimiters
                .split_once('{')
                .is_some_and(|(_, body)| body.contains(',')) =>
            {
                return reject_syntax(ShellSyntax::BraceList);
            }
            '~' | '#' if word.0.is_empty() && !is_quoted => {
                return reject_syntax(ShellSyntax::WordPrefix(c));
            }
            _ => {
                if matches!(c, '[' | '{' | ',') && !unquoted_delimiters.ends_with(c) {
                    unquoted_delimiters.push(c);
                }
                word.push(c);
            }
        }
    }
    Ok((is_quoted || !word.0.is_empty()).then_some(word))
}

/// Appends the text up to the closing `quote` to `word`. The opening quote is already consumed.
fn parse_quoted(
    quote: char,
    chars: &mut Peekable<Chars>,
    word: &mut Word,
) -> Result<(), TemplateError> {
    loop {
        match chars.next().ok_or(TemplateError::UnclosedQuote(quote))? {
            c if c == quote => return Ok(()),
            c if quote == '\'' => word.push(c),
            '\\' => match chars.next_if(|c| matches!(c, '"' | '\\' | '$' | '`' | '\n')) {
                Some('\n') => {}
                escaped => word.push(escaped.unwrap_or('\\')),
            },
            '$' if chars.next_if_eq(&'{').is_some() => word.0.push(parse_variable(chars)?),
            c => word.push(c),
        }
    }
}

/// Parses a variable reference after its `${`, up to and including the `}`.
fn parse_variable(chars: &mut Peekable<Chars>) -> Result<Segment, TemplateError> {
    let body: String = std::iter::from_fn(|| chars.next_if(|c| *c != '}')).collect();
    chars.next().ok_or(TemplateError::UnclosedBrace)?;
    let (name, default) = match body.split_once(":-") {
        Some((name, default)) => (name, Some(default.to_owned())),
        None => (body.as_str(), None),
    };
    if !is_variable_name(name) || body.contains("${") {
        return Err(TemplateError::UnsupportedExpansion(body));
    }
    Ok(Segment::Variable { name: name.to_owned(), default })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn look_up_variable(name: &str) -> Result<Option<String>, LookupError> {
        Ok([("SPACED", "a b; $c"), ("EMPTY", "")]
            .iter()
            .find(|(key, _)| *key == name)
            .map(|(_, value)| value.to_string()))
    }

    fn split_command(text: &str, args: &[&str]) -> Result<Vec<String>, TemplateError> {
        let args: Vec<String> = args.iter().map(|arg| arg.to_string()).collect();
        CommandLine::parse(text)?.expand_to_argv(&look_up_variable, &args)
    }

    #[test]
    fn quoting_follows_the_shell() {
        let words =
            split_command("a 'b c' \"d\\\"e\" f\\ g '' \\\n h'${X}' [ x ] {}", &[]).unwrap();
        assert_eq!(words, ["a", "b c", "d\"e", "f g", "", "h${X}", "[", "x", "]", "{}"]);
    }

    #[test]
    fn a_value_stays_one_argument() {
        let words = split_command("a ${SPACED} \"x${EMPTY}\" ${EMPTY:-d e} ${NO:-}", &[]).unwrap();
        assert_eq!(words, ["a", "a b; $c", "x", "d e", ""]);
    }

    #[test]
    fn the_error_names_an_unset_variable() {
        assert!(
            split_command("a ${NOPE}", &[]).unwrap_err().to_string().contains("NOPE is not set")
        );
    }

    #[test]
    fn arguments_replace_the_args_reference_or_are_appended() {
        assert_eq!(split_command("a ${ARGS} z", &["1", "2 3"]).unwrap(), ["a", "1", "2 3", "z"]);
        assert_eq!(split_command("a ${ARGS} z", &[]).unwrap(), ["a", "z"]);
        assert_eq!(split_command("a z", &["1"]).unwrap(), ["a", "z", "1"]);
    }

    #[test]
    fn shell_syntax_is_rejected_with_a_hint_to_use_script() {
        for text in [
            "a | b", "a && b", "a; b", "a > f", "a *.rs", "a $X", "a $(b)", "a `b`", "a\nb",
            "X=1 a", "a ~/x", "a # b", "a x[12]", "a {b,c}", "a ${X%y}",
        ] {
            assert!(
                CommandLine::parse(text).unwrap_err().to_string().contains("`script`"),
                "{text}"
            );
        }
    }

    #[test]
    fn a_double_quoted_unbraced_variable_is_rejected_except_in_a_shell_script_argument() {
        for text in [r#"test -n "$X""#, r#"test ! -e "$DIR/file""#] {
            assert!(CommandLine::parse(text).unwrap_err().to_string().contains("${VAR}"), "{text}");
        }
        let words = split_command(r#"sh -ec "$X" '$X' "\$X" "$1""#, &[]).unwrap();
        assert_eq!(words, ["sh", "-ec", "$X", "$X", "$X", "$1"]);
    }

    #[test]
    fn quoting_and_splitting_round_trip() {
        let mut rng = fastrand::Rng::with_seed(1);
        let alphabet: Vec<char> = "ab '\"\\${}*|\n#~é=[],".chars().collect();
        for _ in 0..2000 {
            let mut words = vec!["program".to_owned()];
            words.extend((0..3).map(|_| -> String {
                (0..rng.usize(0..6)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect()
            }));
            assert_eq!(split_command(&quote_words(&words), &[]), Ok(words));
        }
    }

    #[test]
    fn plain_text_expands_without_quoting_rules() {
        assert_eq!(
            expand_variables("'${SPACED}' $X $${Y}", &look_up_variable).unwrap(),
            "'a b; $c' $X ${Y}"
        );
    }
}
