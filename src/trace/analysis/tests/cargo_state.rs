//! The files that cargo manages.

use super::support::Simulation;
use crate::files::paths::entry::FileKind;
use crate::trace::analysis::event::Operation::{Inspect, Replace};

/// A unit directory of cargo 1.100, and one of earlier versions.
const UNITS: [&str; 2] =
    ["target/debug/build/app/0123456789abcdef", "target/debug/build/app-0123456789abcdef"];

/// Starts a trace in which cargo has locked `target/debug`. `paths` are the existing files.
fn start_cargo(paths: &str) -> Simulation {
    let mut simulation = Simulation::new(paths);
    simulation.is_cargo = true;
    simulation.read_files("target/debug/.cargo-lock target/.rustc_info.json");
    simulation
}

#[test]
fn only_the_units_that_cargo_examined_are_not_inputs() {
    for unit in UNITS {
        let other_file = format!("{}/out/a", unit.replace("0123", "ffff"));
        let mut simulation = start_cargo(&format!("src/lib.rs {unit}/out/a {other_file}"));
        simulation.record_access(Inspect, &format!("src/lib.rs {unit}/output")).is_cargo = false;
        simulation
            .read_files(&format!("{unit}/out/a {other_file}"))
            .assert_inputs(&format!("src/lib.rs:Content {other_file}:Content"));
    }
}

#[test]
fn the_intermediate_artifacts_of_earlier_versions_are_not_inputs() {
    let paths = "target/debug/deps/app-0123456789abcdef target/debug/examples/a-0123456789abcdef \
                 target/debug/.fingerprint/app-0123456789abcdef/dep-bin-app";
    let mut simulation = start_cargo(&format!("{paths} target/debug/deps/stale"));
    simulation.record_access(Inspect, paths).is_cargo = false;
    simulation
        .read_files(paths)
        .read_files("target/debug/deps/stale target/debug/incremental/a")
        .assert_inputs("target/debug/deps/stale:Content");
}

#[test]
fn a_final_artifact_is_an_output_if_cargo_opened_it_and_otherwise_an_input() {
    let opened = "target/debug/app target/debug/examples/a";
    let mut simulation = start_cargo(&format!("{opened} target/debug/app.d target/debug/stale"));
    simulation.read_files(opened).read_files("target/debug/app.d").is_cargo = false;
    simulation
        .read_files("target/debug/app target/debug/stale")
        .assert_inputs("target/debug/stale:Content")
        .assert_outputs(opened);
}

#[test]
fn a_file_that_a_source_includes_from_the_target_directory_is_an_input() {
    for path in ["target/debug/tool", "target/debug/assets/a", "target/release/tool"] {
        start_cargo(path).record_access(Inspect, path).assert_inputs(&format!("{path}:Content"));
    }
}

#[test]
fn a_file_that_another_program_updates_in_a_profile_directory_is_an_input() {
    let path = "target/debug/data/a";
    let mut simulation = start_cargo(path);
    simulation.is_cargo = false;
    simulation
        .read_files(path)
        .write_file(Replace, path, "new")
        .assert_inputs(&format!("{path}:Content"));
}

#[test]
fn a_build_directory_that_contains_the_root_hides_no_source() {
    start_cargo("src/lib.rs")
        .read_files(".cargo-lock src/lib.rs")
        .assert_inputs(".cargo-lock:Kind src/lib.rs:Content");
}

#[test]
fn a_download_is_an_input_only_if_another_program_reads_it() {
    let mut simulation = start_cargo("/home/config.toml /home/registry/a /home/registry/b");
    simulation
        .read_files("/home/.package-cache /home/config.toml /home/registry/a /home/registry/b");
    simulation.is_cargo = false;
    simulation
        .read_files("/home/registry/b")
        .assert_inputs("/home/config.toml:Content /home/registry/b:Content");
}

#[test]
fn the_files_of_git_are_inputs_only_if_a_build_script_watches_them() {
    for (unit, name) in UNITS.into_iter().zip(["run/stdout", "output"]) {
        let record = format!("{unit}/{name}");
        let mut simulation = start_cargo(".git/HEAD");
        simulation.set_file(&record, FileKind::File, "cargo:rerun-if-changed=.github");
        simulation.read_files(&record).read_files(".git/HEAD").assert_inputs("");
        simulation.set_file(&record, FileKind::File, "cargo:rerun-if-changed=.git/HEAD");
        simulation.assert_inputs(".git/HEAD:Content");
    }
}
