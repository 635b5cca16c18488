//! Rust source, an anchor and its replacement, separated by lines of dashes: the instrumented
//! bodies hold exactly the mutation, and the instrumented source still tokenizes.
#![no_main]

use std::sync::LazyLock;

use gatework::fuzzing::mutation::catalogue::layout::{Package, WorkspaceLayout};
use gatework::fuzzing::mutation::catalogue::spec::MutantSpec;
use gatework::fuzzing::mutation::catalogue::{anchor, parse_catalogue};
use gatework::fuzzing::mutation::schemata::{
    SourceAnalysis, Switch, attribute_errors, instrument_sources,
};

const FILE: &str = "src/lib.rs";
const CATALOGUE: &str = "control = [{ id = 'a', guards = 'it', test_file = 't.rs', runner = 'cargo', \
    package = 'p', expect_red = ['t'], file = 'src/lib.rs', old = 'a', new = 'b' }]";
static SPEC: LazyLock<MutantSpec> = LazyLock::new(|| parse_catalogue(CATALOGUE).0.specs.remove(0));

libfuzzer_sys::fuzz_target!(|text: &str| {
    // The tokenizer keeps every text that it has seen.
    proc_macro2::extra::invalidate_current_thread_spans();
    let [source, old, new] = text.splitn(3, "\n---\n").collect::<Vec<_>>()[..] else { return };
    let package =
        Package { name: "p".into(), crate_roots: vec![FILE.into()], ..Package::default() };
    let layout = WorkspaceLayout { packages: vec![package], ..WorkspaceLayout::default() };
    let mut analysis = SourceAnalysis::new(&layout);
    analysis.add_file(FILE, source, true);

    let mut spec = SPEC.clone();
    (spec.edits[0].old, spec.edits[0].new) = (old.into(), new.into());
    let Ok(mutant) = anchor::apply_edits(&spec, |_| Ok(source)) else { return };
    let Ok(bodies) = analysis.extract_bodies(&spec, &mutant) else { return };
    let mut patched = source.to_owned();
    bodies
        .iter()
        .rev()
        .for_each(|body| patched.replace_range(body.original_range.clone(), &body.text));
    assert_eq!(patched, mutant.files[0].text);

    let switches = [Switch::from_spec(&spec), Switch::from_spec(&SPEC)];
    let files = instrument_sources(
        &switches.map(|switch| (switch, &bodies[..])),
        &layout,
        "/switch",
        |_| source,
    );
    let is_rust = |text: &str| text.parse::<proc_macro2::TokenStream>().is_ok();
    assert!(is_rust(&files[FILE].text) || !is_rust(source));
    assert!(attribute_errors(&files, new, &layout).keys().all(|switch| switches.contains(switch)));
});
