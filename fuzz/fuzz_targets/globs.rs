//! A path on the first line and patterns on the others: pruning a directory never hides a matching file.
#![no_main]

use gatework::fuzzing::files::paths::globs::{Glob, Globs};
use gatework::fuzzing::files::paths::path;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut lines = bytes.split(|byte| *byte == b'\n');
    let file = path::normalize(lines.next().unwrap_or_default());
    let patterns: Vec<&str> = lines.filter_map(|line| str::from_utf8(line).ok()).collect();
    if file.is_empty() {
        return;
    }
    let globs = Globs::new(&patterns);
    if globs.covers_path(&file) {
        assert!(path::ancestors(&file).all(|directory| globs.may_match_under(directory)));
    }
    assert!(Glob::from_literal_path(&file).covers_path(&file));
});
