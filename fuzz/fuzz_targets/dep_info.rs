//! Any text as a dep-info file or a build script's output, and as the name of a file in one.
#![no_main]

use gatework::fuzzing::cargo::syntax::dep_info::{parse_source_paths, parse_watched_paths};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = (parse_source_paths(text), parse_watched_paths(text));

    // A source that is lost here would be missing from a cache key. Rustc escapes only spaces.
    let name = text.lines().next().unwrap_or_default();
    if !name.is_empty() && !name.contains('\r') {
        let escaped = name.replace(' ', "\\ ");
        let file = format!("/t/a.d: {escaped} b.rs\n\n{escaped}:\nb.rs:\n\n# env-dep:A=b:\n");
        assert_eq!(parse_source_paths(&file), [name, "b.rs"]);
        let path = name.trim_end();
        assert_eq!(
            parse_watched_paths(&format!("cargo::rerun-if-changed={path}\n")),
            Some(vec![path.into()])
        );
    }
});
