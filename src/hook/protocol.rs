//! The interface between git and the pre-push hook: the text of the script, and its input.

#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

use std::fmt;

use crate::text::template::quote_words;

/// The second line of the script, by which gatework recognises it.
const MARKER_LINE: &str =
    "# Written by gatework. `hook install` replaces this file, and `hook uninstall` removes it.";
/// Appended to the file name of a hook that existed before `hook install`.
pub const PREVIOUS_HOOK_SUFFIX: &str = ".before-gatework";

/// Renders the script, which runs `program hook run` in `relative_root` and then the previous
/// hook. `previous_hook` is the text of that hook, or empty if there is none.
///
/// The script starts the previous hook itself, so that it inherits git's variables and terminal.
pub fn render_script(relative_root: &str, program: &str, previous_hook: &str) -> String {
    let previous_path = format!("\"$0{PREVIOUS_HOOK_SUFFIX}\"");
    let previous_command = match find_shell_for_sourcing(previous_hook) {
        Some(shell) => format!("{shell} -c '. {previous_path}' \"$0\""),
        None => previous_path.clone(),
    };
    let cd_command = if relative_root.is_empty() {
        String::new()
    } else {
        format!("cd {} && ", quote_words(&[format!("./{relative_root}")]))
    };
    format!(
        r#"#!/bin/sh
{MARKER_LINE}
pushed=$(cat)
refs() {{ [ -z "$pushed" ] || printf '%s\n' "$pushed"; }}
refs | ({cd_command}exec {program} hook run -- "$@") || exit
if [ -x {previous_path} ]; then refs | {previous_command} "$@"; fi
"#
    )
}

/// Whether `text` is a script from [`render_script`], for any root and program.
pub fn is_gatework_script(text: &str) -> bool {
    text.lines().nth(1) == Some(MARKER_LINE)
}

/// Returns the interpreter of `script` if it must be sourced under its original name. Hook
/// managers such as husky dispatch on `$0`, which renaming the file changes. A script that
/// resolves the path of its own file is executed normally.
fn find_shell_for_sourcing(script: &str) -> Option<String> {
    let shebang: Vec<_> = script.lines().next()?.strip_prefix("#!")?.split_whitespace().collect();
    let is_shell = |word: &&str| matches!(word.rsplit('/').next(), Some("sh" | "bash" | "dash"));
    let contains_any = |patterns: &[&str]| patterns.iter().any(|pattern| script.contains(pattern));
    let needs_original_name =
        contains_any(&["$0", "${0"]) && !contains_any(&["BASH_SOURCE", "readlink", "realpath"]);
    (needs_original_name && shebang.iter().any(is_shell)).then(|| quote_words(&shebang))
}

/// One line of the hook's input.
#[derive(Debug, PartialEq)]
pub struct RefUpdate {
    /// The name on the remote, such as `refs/heads/main`.
    pub ref_name: String,
    /// The hexadecimal id of the object that the ref will point to. `None` for a deletion.
    pub new_id: Option<String>,
}

/// A line of the hook's input that is not in git's format.
#[derive(Debug)]
pub struct MalformedLine(String);

impl fmt::Display for MalformedLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let expected = "LOCAL-REF LOCAL-ID REMOTE-REF REMOTE-ID";
        write!(f, "malformed pre-push input {:?}: expected {expected}", self.0)
    }
}

impl std::error::Error for MalformedLine {}

/// Parses lines of the form `LOCAL-REF LOCAL-ID REMOTE-REF REMOTE-ID`. `LOCAL-REF` is the revision
/// as the user typed it, and may contain spaces.
pub fn parse_ref_updates(input: &str) -> Result<Vec<RefUpdate>, MalformedLine> {
    input.lines().map(str::trim).filter(|line| !line.is_empty()).map(parse_line).collect()
}

fn parse_line(line: &str) -> Result<RefUpdate, MalformedLine> {
    // SHA-1 or SHA-256.
    let is_object_id = |word: &str| {
        matches!(word.len(), 40 | 64) && word.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    match line.rsplitn(4, ' ').collect::<Vec<_>>()[..] {
        [old_id, ref_name, new_id, _] if is_object_id(old_id) && is_object_id(new_id) => {
            let is_deletion = new_id.bytes().all(|digit| digit == b'0');
            let new_id = (!is_deletion).then(|| new_id.to_owned());
            Ok(RefUpdate { ref_name: ref_name.to_owned(), new_id })
        }
        _ => Err(MalformedLine(line.to_owned())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_all_zero_id_of_either_length_means_no_object() {
        for length in [40, 64] {
            let (zero_id, id) = ("0".repeat(length), "a".repeat(length));
            let input = format!(
                "(delete) {zero_id} refs/heads/a {id}\nmain@{{1 day ago}} {id} refs/heads/b {zero_id}\n"
            );
            let expected = [
                RefUpdate { ref_name: "refs/heads/a".into(), new_id: None },
                RefUpdate { ref_name: "refs/heads/b".into(), new_id: Some(id) },
            ];
            assert_eq!(parse_ref_updates(&input).unwrap(), expected);
        }
    }

    #[test]
    fn a_malformed_line_is_an_error_and_not_an_empty_push() {
        assert!(parse_ref_updates("refs/heads/a HEAD refs/heads/a HEAD").is_err());
    }
}
