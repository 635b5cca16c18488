//! The errors of parsing and expanding commands and templates.

use std::fmt;

use crate::env::LookupError;

/// The limit on an expanded word. No operating system accepts a longer argument, and variables that
/// repeat each other grow exponentially.
pub(super) const MAX_WORD_BYTES: usize = 1 << 20;

/// Why a command or template cannot be parsed or expanded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TemplateError {
    /// The named variable is unset, and the reference has no default.
    UnsetVariable(String),
    Lookup(LookupError),
    /// An expanded word exceeds the length limit.
    ValueTooLong,
    EmptyCommand,
    /// `$VAR` outside quotes.
    UnbracedVariable,
    /// `"$VAR"`, which a shell would expand but which would stay literal here.
    QuotedUnbracedVariable,
    /// The command starts with an assignment to the named variable.
    Assignment(String),
    /// `${ARGS}` is joined to other text.
    ArgsInsideWord,
    ShellSyntax(ShellSyntax),
    TrailingBackslash,
    /// The contained quote character has no closing counterpart.
    UnclosedQuote(char),
    /// `${` has no `}`.
    UnclosedBrace,
    /// The contained text between `${` and `}` is neither `VAR` nor `VAR:-default`.
    UnsupportedExpansion(String),
}

impl From<LookupError> for TemplateError {
    fn from(error: LookupError) -> Self {
        TemplateError::Lookup(error)
    }
}

impl fmt::Display for TemplateError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnsetVariable(name) => {
                write!(f, "the variable {name} is not set; set it, or write ${{{name}:-default}}")
            }
            Self::Lookup(error) => error.fmt(f),
            Self::ValueTooLong => {
                write!(f, "a value is longer than the limit of {} MiB", MAX_WORD_BYTES >> 20)
            }
            Self::EmptyCommand => f.write_str("the command is empty"),
            Self::UnbracedVariable => {
                f.write_str("`$` needs a shell here; write ${VAR}, quote it, or use `script`")
            }
            Self::QuotedUnbracedVariable => f.write_str(
                "`\"$VAR\"` needs a shell, and would not be expanded here; write \"${VAR}\", \
                 put it in single quotes, or use `script`",
            ),
            Self::Assignment(name) => {
                write!(f, "`{name}=` needs a shell; set it in `env`, or use `script`")
            }
            Self::ArgsInsideWord => {
                f.write_str("${ARGS} expands to whole arguments, so it must be a separate word")
            }
            Self::ShellSyntax(syntax) => {
                write!(f, "{syntax} needs a shell, and `run` has none; quote it, or use `script`")
            }
            Self::TrailingBackslash => f.write_str("the command ends in a backslash"),
            Self::UnclosedQuote(quote) => write!(f, "the quote {quote} is never closed"),
            Self::UnclosedBrace => f.write_str("`${` is never closed"),
            Self::UnsupportedExpansion(body) => write!(
                f,
                "`${{{body}}}` is neither ${{VAR}} nor ${{VAR:-default}}; use `script` for more"
            ),
        }
    }
}

impl std::error::Error for TemplateError {}

/// Unquoted syntax that only a shell interprets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ShellSyntax {
    Newline,
    /// A pipe, redirection, separator, parenthesis or backtick.
    Operator(char),
    /// `*` or `?`.
    Wildcard(char),
    /// `[abc]`.
    CharacterClass,
    /// `{a,b}`.
    BraceList,
    /// `~` or `#` at the start of a word.
    WordPrefix(char),
}

impl fmt::Display for ShellSyntax {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Newline => f.write_str("a second line"),
            Self::Operator(c) => write!(f, "the operator `{c}`"),
            Self::Wildcard(c) => write!(f, "the glob `{c}`"),
            Self::CharacterClass => f.write_str("the glob `[…]`"),
            Self::BraceList => f.write_str("the list `{…,…}`"),
            Self::WordPrefix(c) => write!(f, "`{c}`"),
        }
    }
}
