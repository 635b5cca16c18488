//! Benchmarks of running gates: many gates, large output, and scheduling order.

use crate::bench_dir::{
    BenchDir, add_gatework_candidates, commit_all, format_gatework, write_file,
};
use crate::comparison::{Comparison, build_command};
use crate::tasks::{
    self, build_just_command, build_make_command, build_ninja_command, build_turbo_command,
};

pub fn bench_trivial(bench_dir: &BenchDir) {
    let dir = &bench_dir.create_workload_dir("trivial");
    tasks::write_task_files(dir, &tasks::generate_tasks(1000, "true"));
    let comparison = Comparison::new("1,000 gates that run `true`", 15)
        .add_candidate("make", build_make_command(dir));
    add_gatework_candidates(comparison, dir, "ci -j 2")
        .add_candidate("ninja", build_ninja_command(dir))
        .add_candidate("just (no job limit)", build_just_command(dir))
        .run();

    let large = &bench_dir.create_workload_dir("trivial-large");
    tasks::write_task_files(large, &tasks::generate_tasks(10_000, "true"));
    Comparison::new("Ten times the gates", 3)
        .add_candidate("gatework, 1,000", build_command(dir, &format_gatework("ci -j 2")))
        .add_candidate("gatework, 10,000", build_command(large, &format_gatework("ci -j 2")))
        .run();
}

pub fn bench_flood(bench_dir: &BenchDir) {
    let dir = &bench_dir.create_workload_dir("flood");
    let format_line = |index: usize| match index % 3 {
        0 => format!("test module_{}::case_{index} ... ok\n", index % 97),
        1 => format!(
            "2027-01-01T00:00:00Z INFO request {index} served in {} ms by worker {}\n",
            index % 89,
            index % 7
        ),
        _ => format!("  at frame {index}\n"),
    };
    let mut megabyte: String = (0..30_000).map(format_line).collect();
    megabyte.truncate(1_000_000);
    write_file(dir, "megabyte", megabyte);
    let format_print_command = |megabytes: usize| format!("cat {}", "megabyte ".repeat(megabytes));
    let tasks = tasks::generate_tasks(1, &format_print_command(200));
    tasks::write_task_files(dir, &tasks);
    commit_all(dir);
    let piped =
        build_command(dir, &format!("sh -c '{} | cat > ../piped'", format_print_command(200)));
    let comparison =
        Comparison::new("A gate that prints 200 MB", 7).add_candidate("piped into a file", piped);
    add_gatework_candidates(comparison, dir, "ci -j 2")
        .add_candidate("turbo", build_turbo_command(dir, &tasks))
        .add_candidate("ninja", build_ninja_command(dir))
        .run();

    tasks::write_task_files(dir, &tasks::generate_tasks(1, &format_print_command(500)));
    add_gatework_candidates(Comparison::new("A gate that prints 500 MB", 1), dir, "ci -j 2").run();
}

pub fn bench_order(bench_dir: &BenchDir) {
    let dir = &bench_dir.create_workload_dir("order");
    let mut tasks = tasks::generate_tasks(7, "sleep 0.5");
    tasks[6].command = "sleep 3".to_owned();
    tasks::write_task_files(dir, &tasks);
    let comparison = Comparison::new("Six short gates and a long one declared last, second run", 1)
        .add_candidate("the best possible", build_command(dir, "sleep 3"));
    add_gatework_candidates(comparison, dir, "ci -j 2")
        .add_candidate("make", build_make_command(dir))
        .add_candidate("ninja", build_ninja_command(dir))
        .run();
}
