//! The inputs of a gate that writes nothing.

use super::support::Simulation;
use crate::files::paths::entry::FileKind;
use crate::trace::analysis::event::Operation::{Inspect, Probe};
use crate::trace::analysis::event::{Event, Notice};
use crate::trace::analysis::input_set::{IncompleteTrace, compute_input_set};

#[test]
fn each_path_is_keyed_on_the_most_that_was_observed() {
    Simulation::new("a b c d/ e/ f@ /usr/g")
        .read_files("a d missing /usr/g")
        .record_access(Inspect, "b")
        .record_access(Probe, "a c f")
        .list_directory("e")
        .assert_inputs(
            "a:Content b:Content c:Kind d:Kind e:Listing f:Kind missing:Kind /usr/g:Content",
        )
        .assert_outputs("");
}

#[test]
fn the_files_of_the_kernel_the_runner_and_tool_logs_are_not_inputs() {
    let mut simulation = Simulation::new("");
    simulation.scope.runner_paths = vec![b"/repo/target/gatework".to_vec()];
    simulation
        .read_files("/proc/1/stat /sys/a /dev/null target/gatework/a /home/.npm/_logs/a")
        .read_files("/tmp/pytest-of-user/pytest-1 /dev/shm/a /run/a node-compile-cache")
        .assert_inputs("/dev/shm/a:Kind node-compile-cache:Kind /run/a:Kind");
    simulation.scope.has_private_run_directory = true;
    simulation.assert_inputs("/dev/shm/a:Kind node-compile-cache:Kind");
}

#[test]
fn a_directory_on_the_search_path_is_an_input_only_if_it_is_listed() {
    let mut simulation = Simulation::new("/opt/ /opt/bin/");
    simulation.scope.keyed_steps = [b"/opt".to_vec(), b"/opt/bin".to_vec()].into();
    simulation
        .record_access(Probe, "/opt")
        .list_directory("/opt/bin")
        .assert_inputs("/opt/bin:Listing");
}

#[test]
fn a_change_by_another_process_prevents_storing() {
    let file = FileKind::File;
    Simulation::new("a").read_files("a").set_file("a", file, "new").assert_changed("a");
    Simulation::new("").read_files("a").set_file("a", file, "new").assert_changed("a");
    Simulation::new("a").set_file("a", file, "new").read_files("a").assert_changed("a");
    Simulation::new("d/").list_directory("d").set_file("d/a", file, "new").assert_changed("d/a");
}

#[test]
fn a_change_that_was_reverted_between_accesses_prevents_storing() {
    let mut simulation = Simulation::new("a/");
    simulation
        .record_access(Probe, "a")
        .set_file("a", FileKind::File, "")
        .record_access(Probe, "a");
    simulation.set_file("a", FileKind::Directory, "").assert_changed("a");
}

#[test]
fn a_change_to_state_that_was_not_observed_is_allowed() {
    Simulation::new("a d/")
        .record_access(Probe, "a d")
        .set_file("a", FileKind::File, "new")
        .set_file("d", FileKind::Directory, "new")
        .assert_inputs("a:Kind d:Kind");
}

#[test]
fn a_mount_makes_a_trace_incomplete_unless_its_target_is_excluded() {
    let simulation = Simulation::new("");
    let find_error = |notice| {
        compute_input_set(vec![Event::Notice(notice)], &simulation.scope, 0, &simulation).err()
    };
    let build_error = |reason: &str| Some(IncompleteTrace(reason.into()));
    assert_eq!(find_error(Notice::Incomplete("a reason".into())), build_error("a reason"));
    assert_eq!(
        find_error(Notice::Mounted("/mnt".into())),
        build_error("it changes the mount at /mnt")
    );
    assert_eq!(find_error(Notice::Mounted("/proc".into())), None);
}
