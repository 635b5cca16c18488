//! Validates configured values before they become arguments of a transport command.

use anyhow::{Result, ensure};

/// Rejects an SSH destination or Lima instance `name` that could be parsed as an option, or as
/// shell syntax in a `ProxyCommand`.
pub fn validate_machine_name(name: &str) -> Result<()> {
    let is_valid = is_safe_word(name, "_.-@:/%[]+")
        && name.split('@').all(|part| !part.is_empty() && !part.starts_with('-'));
    ensure!(is_valid, "{name:?} is not the name of a machine");
    Ok(())
}

/// Returns true if `word` is not empty and has only letters, digits and `allowed_punctuation`.
pub fn is_safe_word(word: &str, allowed_punctuation: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || allowed_punctuation.contains(c))
}
