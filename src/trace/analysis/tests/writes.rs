//! The inputs and outputs of a gate that writes.

use super::support::Simulation;
use crate::files::paths::entry::FileKind;
use crate::files::paths::file_stat::FileStat;
use crate::trace::analysis::event::Operation::{Create, Modify, Probe, Replace};
use crate::trace::analysis::history::Dependency;
use crate::trace::analysis::input_set::Instability;

#[test]
fn a_path_that_is_written_before_it_is_read_is_keyed_only_as_an_output() {
    Simulation::new("a b")
        .write_file(Replace, "a", "new")
        .record_access(Probe, "a")
        .write_file(Modify, "b", "new")
        .create_directory("d")
        .write_file(Create, "d/c", "new")
        .write_file(Replace, "/outside", "new")
        .read_files("a d/c")
        .assert_inputs(
            "/outside:FileOutput a:FileOutput b:FileOutput d:DirectoryOutput d/c:FileOutput",
        )
        .assert_outputs("a b d d/c");
}

#[test]
fn an_output_matches_only_a_missing_path_or_one_of_its_own_type() {
    use FileKind::{Directory, Executable, File, Missing, Symlink};
    let list_matches = |dependency: Dependency| {
        let mut kinds = vec![Missing, File, Executable, Directory, Symlink];
        kinds.retain(|&kind| {
            dependency.mask_stat(FileStat { kind, size: 1, ..FileStat::MISSING })
                == FileStat::MISSING
        });
        kinds
    };
    assert_eq!(list_matches(Dependency::FileOutput), [Missing, File, Executable]);
    assert_eq!(list_matches(Dependency::DirectoryOutput), [Missing, Directory]);
}

#[test]
fn a_truncated_executable_is_keyed_on_its_execute_bit() {
    Simulation::new("a*").write_file(Replace, "a", "new").read_files("a").assert_inputs("a:Kind");
}

#[test]
fn a_write_that_failed_hides_no_later_read() {
    for operation in [Create, Modify, Replace] {
        Simulation::new("a")
            .record_access(operation, "a")
            .read_files("a")
            .assert_inputs("a:Content")
            .assert_outputs("");
    }
}

#[test]
fn a_read_after_an_append_depends_on_the_content() {
    Simulation::new("ignored")
        .write_file(Modify, "ignored", "old and new")
        .read_files("ignored")
        .assert_inputs("ignored:Content");
}

#[test]
fn a_source_that_is_read_and_written_must_end_as_it_began() {
    let rewrite_file = |path, content| {
        let mut simulation = Simulation::new(path);
        simulation.read_files(path).write_file(Replace, path, content);
        simulation
    };
    rewrite_file("a", "new").assert_changed("a");
    rewrite_file("a", "old").assert_inputs("a:Content");
    rewrite_file("ignored", "new").assert_inputs("ignored:Content");
    rewrite_file("declared", "new").assert_inputs("");
}

#[test]
fn a_source_may_be_removed_and_recreated_with_equal_content() {
    Simulation::new("a").remove_file("a").write_file(Create, "a", "old").assert_inputs("a:Content");
    Simulation::new("a").remove_file("a").write_file(Create, "a", "new").assert_changed("a");
}

#[test]
fn a_file_that_is_created_after_a_test_for_its_absence_is_keyed_on_its_content() {
    let mut simulation = Simulation::new("");
    simulation.record_access(Probe, "ignored").write_file(Replace, "ignored", "new");
    simulation.assert_inputs("ignored:Content");
    simulation.record_access(Probe, "a").write_file(Replace, "a", "new").assert_changed("a");
    simulation.scope.traces_outputs = true;
    simulation.assert_inputs("a:Content ignored:Content");
}

#[test]
fn an_input_that_the_gate_consumes_prevents_storing() {
    Simulation::new("ignored").remove_file("ignored").assert_changed("ignored");
    Simulation::new("ignored").rename_file("ignored", "b").assert_changed("ignored");
    let instability = Simulation::new("d/ d/a").rename_file("d", "e").find_instability();
    assert_eq!(instability, Some(Instability::MovedDirectory("/repo/d".into())));
}

#[test]
fn a_transient_path_is_keyed_on_its_absence() {
    Simulation::new("src/ src/a")
        .read_files("src/a")
        .write_file(Create, "src/a.new", "old")
        .list_directory("src")
        .rename_file("src/a.new", "src/a")
        .write_file(Replace, "log", "new")
        .remove_file("log")
        .create_directory("work")
        .write_file(Create, "work/a", "new")
        .list_directory("work")
        .remove_file("work/a")
        .remove_file("work")
        .assert_inputs("log:Kind src:Listing src/a:Content src/a.new:Kind work:Kind");
}

#[test]
fn the_files_of_a_directory_that_the_gate_built_and_renamed_are_outputs() {
    Simulation::new("")
        .create_directory("new")
        .write_file(Create, "new/a", "new")
        .write_file(Create, "new/b", "new")
        .rename_file("new", "out")
        .read_files("out/a")
        .assert_inputs("new:Kind out:DirectoryOutput out/a:FileOutput")
        .assert_outputs("out out/a out/b");
}

#[test]
fn only_a_generated_file_may_appear_in_a_listed_directory() {
    let mut simulation = Simulation::new("d/");
    simulation.list_directory("d").write_file(Replace, "d/ignored", "new");
    simulation.assert_inputs("d:Listing d/ignored:FileOutput");
    simulation.write_file(Replace, "d/a", "new").assert_changed("d/a");
}

#[test]
fn a_temporary_directory_is_not_an_input_if_its_name_is_random() {
    Simulation::new("")
        .create_directory("/tmp/tmp.x7Kq2b")
        .create_directory("/tmp/shared-1000")
        .read_files("/tmp/tmp.x7Kq2b/a /tmp/shared-1000/a")
        .assert_inputs("/tmp/shared-1000:DirectoryOutput /tmp/shared-1000/a:Kind");
    Simulation::new("/tmp/tmp.x7Kq2b/")
        .record_access(Create, "/tmp/tmp.x7Kq2b")
        .assert_inputs("/tmp/tmp.x7Kq2b:Kind");
}
