//! Parses the files and variables that a compilation or a build script depends on, from rustc's
//! dep-info (`.d`) files and from build script output.

/// Returns the source paths in `dep_info`, which ends with an empty make rule for each one.
pub fn parse_source_paths(dep_info: &str) -> Vec<String> {
    let empty_rules = dep_info
        .lines()
        .filter(|line| !line.starts_with("# "))
        .filter_map(|line| line.strip_suffix(':'));
    empty_rules.map(|path| path.replace("\\ ", " ")).collect()
}

/// Returns the rest of each `cargo:` instruction in a build script's `output` that starts with
/// `key`, such as `rustc-env=`.
pub fn find_instructions<'a>(output: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    let instructions = output.lines().filter_map(|line| line.trim().strip_prefix("cargo:"));
    instructions.filter_map(move |rest| rest.trim_start_matches(':').strip_prefix(key))
}

/// Returns the names of the environment variables that `text`, a dep-info file or a build script's
/// output, lists as dependencies.
pub fn parse_variable_names(text: &str) -> impl Iterator<Item = &str> {
    let env_dependencies =
        text.lines().filter_map(|line| line.strip_prefix("# env-dep:")?.split('=').next());
    env_dependencies.chain(find_instructions(text, "rerun-if-env-changed="))
}

/// Returns the `rerun-if-changed` paths in a build script's `output`. Returns `None` if it has no
/// `rerun-if-` instruction, in which case cargo watches the whole package.
pub fn parse_watched_paths(output: &str) -> Option<Vec<String>> {
    let rules: Vec<_> = find_instructions(output, "rerun-if-").collect();
    let paths = rules.iter().filter_map(|rule| rule.strip_prefix("changed=")).map(str::to_owned);
    (!rules.is_empty()).then(|| paths.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn source_paths_keep_their_spaces_and_exclude_variables() {
        let text = "/t/a-1.d: src/lib.rs ../my\\ data.txt\n\nsrc/lib.rs:\n../my\\ data.txt:\n\n# env-dep:X=a:\n";
        assert_eq!(parse_source_paths(text), ["src/lib.rs", "../my data.txt"]);
        assert_eq!(Vec::from_iter(parse_variable_names(text)), ["X"]);
    }

    #[test]
    fn a_build_script_without_rules_watches_its_whole_package() {
        assert_eq!(parse_watched_paths("cargo:rustc-cfg=x\n"), None);
        assert_eq!(parse_watched_paths("cargo:rerun-if-env-changed=X\n"), Some(vec![]));
        assert_eq!(
            parse_watched_paths("cargo:rerun-if-changed=a\ncargo::rerun-if-changed=b c\n").unwrap(),
            ["a", "b c"]
        );
    }
}
