//! Any text as `run`: a value never becomes two words, and quoted words split back to themselves.
#![no_main]

use gatework::fuzzing::text::template::{
    CommandLine, expand_variables, find_variable_references, quote_words,
};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let create_lookup = |value: &'static str| move |_: &str| Ok(Some(value.to_owned()));
    if expand_variables(text, &create_lookup("a")) != expand_variables(text, &create_lookup("b")) {
        assert!(find_variable_references(text).next().is_some());
    }

    let lines: Vec<String> = ["program"].into_iter().chain(text.lines()).map(Into::into).collect();
    let split = CommandLine::parse(&quote_words(&lines))
        .and_then(|line| line.expand_to_argv(&create_lookup("a"), &[]));
    assert_eq!(split, Ok(lines));

    if let Ok(line) = CommandLine::parse(text) {
        let count_words =
            |text| line.expand_to_argv(&create_lookup(text), &[]).map(|words| words.len());
        assert_eq!(count_words("plain"), count_words("a b' \"c ${D} $(e); *"));
    }
});
