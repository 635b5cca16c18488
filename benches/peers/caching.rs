//! Benchmarks of fully cached runs, and of the subcommands that run no gate.

use std::path::{Path, PathBuf};

use crate::bench_dir::{
    BenchDir, add_gatework_candidates, commit_all, format_gatework, write_file,
};
use crate::comparison::{Comparison, build_command, run_setup};
use crate::tasks::{self, Task, build_turbo_command};

pub fn write_sources(dir: &Path, file_count: usize) {
    let mut rng = fastrand::Rng::with_seed(1);
    for index in 0..file_count {
        let content = format!("// file {index}\n").repeat(rng.usize(1..200));
        write_file(
            dir,
            &format!("src/part{}/group{}/file{index}.rs", index / 1000, index / 25),
            content,
        );
    }
}

/// Creates a repository of `file_count` sources and 50 gates, and populates the cache. Each gate's
/// inputs are all the sources and one file of its own.
fn create_cached_repo(bench_dir: &BenchDir, file_count: usize) -> (PathBuf, Vec<Task>) {
    let dir = bench_dir.create_workload_dir(&format!("cached-{file_count}"));
    write_sources(&dir, file_count);
    let mut tasks = tasks::generate_tasks(50, "true");
    for (index, task) in tasks.iter_mut().enumerate() {
        write_file(&dir, &format!("conf/{index}.toml"), index.to_string());
        let sources = ["src/**", "**/*.rs", "src/**/*.rs"][index % 3];
        task.inputs = vec![sources.to_owned(), format!("conf/{index}.toml")];
    }
    tasks::write_task_files(&dir, &tasks);
    commit_all(&dir);
    // Neither git nor gatework trusts the modification time of a file that was just written.
    std::thread::sleep(std::time::Duration::from_secs(3));
    run_setup(&dir, "git status");
    run_setup(&dir, &format_gatework("ci -j 2"));
    (dir, tasks)
}

pub fn bench_cached(bench_dir: &BenchDir) {
    let (dir, tasks) = &create_cached_repo(bench_dir, 20_000);
    let comparison = Comparison::new("50 cached gates over 20,000 files", 9)
        .add_candidate("git status", build_command(dir, "git status"));
    add_gatework_candidates(comparison, dir, "ci -j 2")
        .add_candidate("turbo", build_turbo_command(dir, tasks))
        .run();

    // turbo reads the files once for each distinct list of globs, so this is its best case.
    let mut same_glob_tasks = tasks::generate_tasks(50, "true");
    same_glob_tasks.iter_mut().for_each(|task| task.inputs = vec!["src/**".to_owned()]);
    tasks::write_task_files(dir, &same_glob_tasks);
    commit_all(dir);
    let comparison = Comparison::new("The same with one glob for all the gates", 7)
        .add_candidate("git status", build_command(dir, "git status"));
    add_gatework_candidates(comparison, dir, "ci -j 2")
        .add_candidate("turbo", build_turbo_command(dir, &same_glob_tasks))
        .run();

    let touch_sources = || run_setup(dir, "find src -type f -exec touch {} +");
    Comparison::new("The same after `touch` of every file", 3)
        .add_prepared_candidate("git status", build_command(dir, "git status"), touch_sources)
        .add_prepared_candidate(
            "gatework",
            build_command(dir, &format_gatework("ci -j 2")),
            touch_sources,
        )
        .run();
}

pub fn bench_scale(bench_dir: &BenchDir) {
    let ((small, _), (large, _)) =
        (&create_cached_repo(bench_dir, 20_000), &create_cached_repo(bench_dir, 200_000));
    Comparison::new("Ten times the files", 7)
        .add_candidate("gatework, 20,000", build_command(small, &format_gatework("ci -j 2")))
        .add_candidate("gatework, 200,000", build_command(large, &format_gatework("ci -j 2")))
        .add_candidate("git status, 200,000", build_command(large, "git status"))
        .run();
}

pub fn bench_commands(bench_dir: &BenchDir) {
    for file_count in [100, 20_000] {
        let (dir, _) = &create_cached_repo(bench_dir, file_count);
        for shard in 1..=2 {
            run_setup(
                dir,
                &format_gatework(&format!("ci --shard {shard}/2 --report ../shard{shard}.json")),
            );
        }
        let mut comparison =
            Comparison::new(format!("Other commands, with 50 gates over {file_count} files"), 7)
                .add_candidate("git status", build_command(dir, "git status"));
        let merge = "merge ../shard1.json ../shard2.json";
        for args in [
            "validate",
            "list",
            "graph",
            "plan ci",
            "why t7",
            "doctor",
            "ci --report ../r.json",
            merge,
        ] {
            comparison = comparison.add_candidate(
                &args[..args.len().min(30)],
                build_command(dir, &format_gatework(args)),
            );
        }
        comparison.run();
        bench_hook(bench_dir, dir, file_count);
        bench_host(dir, file_count);
    }
}

/// The host is this machine, through `env`, so that the time includes no network or login.
fn bench_host(dir: &Path, file_count: usize) {
    write_file(
        dir,
        "gates.ron",
        r#"(gates: {"t": (run: "true")}, hosts: {"server": Via(["env"])})"#,
    );
    let run = build_command(dir, &format_gatework("gate t --on server"));
    Comparison::new(format!("A second run on a host, {file_count} files"), 7)
        .add_candidate("gatework", run)
        .run();
}

fn bench_hook(bench_dir: &BenchDir, dir: &Path, file_count: usize) {
    let remote = bench_dir.create_workload_dir("remote.git");
    run_setup(&remote, "git init -q --bare");
    run_setup(dir, &format_gatework("hook install"));
    let build_push_command = |flags: &str| {
        build_command(
            dir,
            &format!("git push -q --dry-run {flags} ../remote.git HEAD:refs/heads/new"),
        )
    };
    let remove_untracked = || drop(std::fs::remove_file(dir.join("untracked")));
    Comparison::new(format!("`git push` with all 50 gates cached, {file_count} files"), 7)
        .add_candidate("no hook", build_push_command("--no-verify"))
        .add_prepared_candidate("hook, clean tree", build_push_command(""), remove_untracked)
        .add_prepared_candidate("hook, dirty tree", build_push_command(""), || {
            write_file(dir, "untracked", "")
        })
        .run();
}
