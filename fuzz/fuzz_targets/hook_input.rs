//! Any text as the hook's input: no pushed ref is dropped, and no object id can be read as an option.
#![no_main]

use gatework::fuzzing::hook::protocol::parse_ref_updates;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(updates) = parse_ref_updates(text) else { return };
    assert_eq!(updates.len(), text.lines().filter(|line| !line.trim().is_empty()).count());
    for id in updates.iter().flat_map(|update| &update.new_id) {
        assert!(id.bytes().all(|byte| byte.is_ascii_hexdigit()) && text.contains(id));
    }
});
