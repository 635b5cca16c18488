//! Splits a tool's arguments into options and operands, given only which options take a value.

/// An option with its value, or an operand.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Argument {
    /// Such as `--features` or `-p`; empty for an operand.
    pub name: String,
    pub value: Option<String>,
    /// The name and value are rendered as one word, `name=value`.
    is_joined: bool,
}

impl Argument {
    /// Returns true if the option's name is in the space-separated list `names`.
    pub fn is_any_of(&self, names: &str) -> bool {
        is_one_of(&self.name, names)
    }

    pub fn is_operand(&self) -> bool {
        self.name.is_empty()
    }

    /// Renders the argument as command-line words.
    pub fn to_words(&self) -> Vec<String> {
        match &self.value {
            None => vec![self.name.clone()],
            Some(value) if self.is_operand() => vec![value.clone()],
            Some(value) if self.is_joined => vec![format!("{}={value}", self.name)],
            Some(value) => vec![self.name.clone(), value.clone()],
        }
    }
}

/// Returns true if `word` is in the space-separated list `names`.
pub fn is_one_of(word: &str, names: &str) -> bool {
    names.split_ascii_whitespace().any(|name| name == word)
}

/// Removes the next word from `words`, and the word after it if that is its value. `takes_value`
/// says whether an option has a value. Combined short options such as `-qr` yield one argument
/// each.
pub fn parse_next_argument(
    words: &mut &[String],
    takes_value: &dyn Fn(&str) -> bool,
) -> Vec<Argument> {
    let Some(word) = words.split_off_first() else { return Vec::new() };
    let make_argument = |name: &str, value: Option<&str>, is_joined| Argument {
        name: name.to_owned(),
        value: value.map(str::to_owned),
        is_joined,
    };
    let mut take_value = |name: &str| {
        let value_may_be_option = is_one_of(name, "-C --cargo-arg --cargo-test-arg");
        let is_value =
            |word: &String| !word.starts_with("--") || (value_may_be_option && word != "--");
        words
            .first()
            .is_some_and(is_value)
            .then(|| words.split_off_first())
            .flatten()
            .map(String::as_str)
    };
    if word.starts_with("--") {
        return vec![match word.split_once('=') {
            Some((name, value)) => make_argument(name, Some(value), true),
            None => {
                make_argument(word, takes_value(word).then(|| take_value(word)).flatten(), false)
            }
        }];
    }
    let Some(letters) = word.strip_prefix('-').filter(|letters| {
        !letters.is_empty() && !letters.contains('-')
            || letters.get(..1).is_some_and(|first| takes_value(&format!("-{first}")))
    }) else {
        return vec![make_argument("", Some(word), false)];
    };
    let mut arguments = Vec::new();
    for (index, letter) in letters.char_indices() {
        let (name, rest) = (format!("-{letter}"), &letters[index + letter.len_utf8()..]);
        if takes_value(&name) {
            let value = if rest.is_empty() {
                take_value(&name)
            } else {
                Some(rest.strip_prefix('=').unwrap_or(rest))
            };
            // As a separate word, a value that starts with `-` would be parsed as an option.
            let is_joined = rest.trim_start_matches('=').starts_with('-');
            arguments.push(make_argument(&name, value, is_joined));
            break;
        }
        arguments.push(make_argument(&name, None, false));
    }
    arguments
}
