//! Rewrites a `node --test` command so that it prints a summary that can be parsed.

use crate::text::argv::{Argument, is_one_of, parse_next_argument};

/// Returns `argv` with an additional `spec` reporter, if it runs `node --test` and none of its
/// reporters prints a summary to stdout or stderr. Otherwise returns `None`.
pub fn add_node_summary_reporter(argv: &[String]) -> Option<Vec<String>> {
    const REPORTER: &str = "--test-reporter";
    const DESTINATION: &str = "--test-reporter-destination";
    let (program, node_args) = argv.split_first()?;
    if program.rsplit('/').next()? != "node" || !node_args.iter().any(|word| word == "--test") {
        return None;
    }
    let (mut words, mut arguments) = (node_args, Vec::<Argument>::new());
    while !words.is_empty() {
        arguments.extend(parse_next_argument(&mut words, &|name| {
            name == REPORTER || name == DESTINATION
        }));
    }
    let get_values = |name| {
        let matching = arguments.iter().filter(|argument| argument.is_any_of(name));
        matching.filter_map(|argument| argument.value.as_deref()).collect::<Vec<_>>()
    };
    let (reporters, destinations) = (get_values(REPORTER), get_values(DESTINATION));
    let mut pairs = reporters.iter().zip(destinations.iter().chain(&["stdout"]));
    if reporters.is_empty()
        || pairs.any(|(name, destination)| {
            is_one_of(name, "spec tap") && is_one_of(destination, "stdout stderr")
        })
    {
        return None;
    }
    // Node pairs reporters and destinations by position, and only a single reporter may omit its
    // destination.
    let mut added = vec![format!("{REPORTER}=spec"), format!("{DESTINATION}=stderr")];
    added.extend(destinations.is_empty().then(|| format!("{DESTINATION}=stdout")));
    Some([&argv[..1], &added, node_args].concat())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parsers::test_support::split_words;

    #[test]
    fn node_gets_a_reporter_with_a_summary_if_it_has_none() {
        let spec = "--test-reporter=spec --test-reporter-destination=stderr";
        for (node_args, added) in [
            (
                "--test --test-reporter dot",
                Some(format!("{spec} --test-reporter-destination=stdout")),
            ),
            ("--test --test-reporter=tap --test-reporter-destination out", Some(spec.to_owned())),
            ("--test --test-reporter=tap", None),
            ("--test a.js", None),
            ("a.js --test-reporter=dot", None),
        ] {
            let expected = added.map(|added| split_words(&format!("node {added} {node_args}")));
            assert_eq!(
                add_node_summary_reporter(&split_words(&format!("node {node_args}"))),
                expected,
                "{node_args}"
            );
        }
        assert_eq!(
            add_node_summary_reporter(&split_words("other --test --test-reporter=dot")),
            None
        );
    }
}
