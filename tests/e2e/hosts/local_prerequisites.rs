//! Prerequisites with `on: "local"`, whose outputs are transferred to the host.

use super::{assert_host_verdicts, create_remote_repo, read_gate_log};

#[test]
fn a_local_prerequisite_receives_the_target_triple_and_only_its_outputs_are_transferred() {
    let repo = create_remote_repo(
        r#""cross": (on: "local", outputs: ["dist/${REMOTE_TRIPLE}/**"],
                     script: "rm -rf dist; mkdir -p dist/$REMOTE_TRIPLE; echo ${HOST_NAME:-client} | tee dist/stray dist/$REMOTE_TRIPLE/{same,$(cat name)}"),
           "use": (needs: ["cross"], script: "find dist -type f | sort; cat dist/*/same")"#,
        "",
    );
    let rustc = repo
        .run_command(repo.build_command("rustc").args(["--print", "host-tuple"]))
        .assert_exit_code(0);
    let triple = rustc.stdout.trim();
    repo.write_file(".gitignore", "dist\n").commit_all();
    for (name, sent_count) in [("old", 2), ("old", 0), ("new", 1)] {
        let run = repo
            .write_file("name", name)
            .run_with_report("gate cross use --on server")
            .assert_exit_code(0);
        assert_host_verdicts(&run, "cross@client=passed use@server=passed");
        assert_eq!(
            read_gate_log(&run, "use"),
            format!("dist/{triple}/{name}\ndist/{triple}/same\nclient\n")
        );
        run.assert_contains(&format!("sent {sent_count} of 2 outputs of cross"));
    }
}

#[test]
fn each_host_gets_the_outputs_of_its_own_run_although_the_path_is_the_same() {
    let repo = create_remote_repo(
        r#""cross": (on: "local", outputs: ["out"], script: "echo >> ../runs; wc -l < ../runs > out"),
           "use": (needs: ["cross"], script: "echo $HOST_NAME $(cat out) >> $PARENT/observed")"#,
        "",
    );
    repo.write_file(".gitignore", "out\n").commit_all();
    let run = repo.run_with_report("gate use --remote a --remote b").assert_exit_code(0);
    assert_host_verdicts(
        &run,
        "cross@local-for-a=passed cross@local-for-b=passed use@a=passed use@b=passed",
    );
    let observed = repo.read_file("../observed");
    assert!(observed.contains("a 1\n") && observed.contains("b 2\n"), "{observed}");
}

#[test]
fn outputs_of_a_cached_matrix_are_transferred_and_a_changed_output_reruns_the_remote_gate() {
    let repo = create_remote_repo(
        r#""cross": (on: "local", matrix: { "N": Each(["1", "2"]) }, inputs: ["source"], outputs: ["out-${N}"], run: "cp source out-${N}"),
           "use": (on: "server", needs: ["cross"], inputs: ["gates.ron"], script: "grep good out-1; grep good out-2")"#,
        "",
    );
    repo.write_file(".gitignore", "out-*\n").write_file("source", "good").commit_all();
    repo.run_with_report("gate use").assert_verdicts("cross[1]=passed cross[2]=passed use=passed");
    repo.run_with_report("gate use").assert_verdicts("cross[1]=cached cross[2]=cached use=cached");
    std::fs::remove_dir_all(repo.get_sibling_path("server")).unwrap();
    repo.run_with_report("gate use").assert_verdicts("cross[1]=cached cross[2]=cached use=passed");
    repo.write_file("source", "fail")
        .run_with_report("gate use")
        .assert_verdicts("cross[1]=passed cross[2]=passed use=failed");
}

#[test]
fn a_symlink_that_a_remote_gate_left_at_an_output_path_is_replaced_and_not_followed() {
    let repo = create_remote_repo(
        r#""cross": (on: "local", outputs: ["out/**"], script: "mkdir -p out; echo generated > out/file"),
           "use": (on: "server", needs: ["cross"], script: "grep generated out/file; rm -r out; ln -s $PARENT/user-data out")"#,
        "",
    );
    repo.write_file(".gitignore", "out\n").write_file("../user-data/data", "kept").commit_all();
    repo.run_with_report("gate use").assert_exit_code(0);
    repo.run_with_report("gate use").assert_exit_code(0);
    assert!(repo.read_file("../user-data/data") == "kept" && !repo.exists("../user-data/file"));
}

#[test]
fn a_failed_local_prerequisite_blocks_the_remote_gate() {
    let repo = create_remote_repo(
        r#""cross": (on: "local", run: "false"), "use": (on: "server", needs: ["cross"], run: "true")"#,
        "",
    );
    repo.run_with_report("gate use")
        .assert_exit_code(1)
        .assert_verdicts("cross=failed use=blocked");
}
