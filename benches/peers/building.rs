//! Benchmarks that involve cargo builds: the xtask crate, a real workspace and the mutation
//! catalogue.

use std::fs;
use std::io::Write;
use std::path::Path;

use crate::bench_dir::{
    BenchDir, SOURCE_DIR, commit_all, format_gatework, run_gatework_init, write_file,
};
use crate::comparison::{Comparison, build_command, run_setup};
use crate::{catalogue, tasks};

const CORE_LIBRARIES: &str = r#"
anyhow = "1"
camino = "1"
ctrlc = { version = "3", features = ["termination"] }
duct = "1"
owo-colors = "4"
petgraph = "0.8"
rayon = "1"
ron = "0.12"
serde = { version = "1", features = ["derive"] }
xshell = "0.2"
"#;

pub fn bench_startup(bench_dir: &BenchDir) {
    let (root, core) = (bench_dir.root(), &bench_dir.create_workload_dir("core"));
    let package =
        "[package]\nname = \"core-only\"\nedition = \"2024\"\n[workspace]\n[dependencies]";
    write_file(core, "Cargo.toml", format!("{package}{CORE_LIBRARIES}"));
    write_file(core, "src/main.rs", "fn main() {}\n");
    fs::copy(Path::new(SOURCE_DIR).join("Cargo.lock"), core.join("Cargo.lock")).unwrap();
    run_setup(core, "cargo fetch");
    Comparison::cold("A cold build")
        .add_candidate("only the ten core libraries", build_command(core, "cargo build -j 2"))
        .add_prepared_candidate(
            "an adopter's xtask",
            build_command(root, "cargo xtask validate"),
            || {
                fs::remove_dir_all(root.join("target")).unwrap();
            },
        )
        .run();

    let dir = &bench_dir.create_workload_dir("small");
    tasks::write_task_files(dir, &tasks::generate_tasks(3, "true"));
    Comparison::new("A warm start, with three trivial gates", 21)
        .add_candidate(
            "cargo run of an empty program",
            build_command(dir, "cargo run --quiet --package nothing"),
        )
        .add_candidate("gatework", build_command(dir, &format_gatework("ci")))
        .add_candidate("cargo xtask", build_command(dir, "cargo xtask ci"))
        .run();
}

/// Compares `cargo xtask ci` with a serial script, on clones of the workspace `source`.
/// `edited_file` is the source file to edit, relative to the workspace.
pub fn bench_workspace(source: &Path, edited_file: &Path) {
    // Outside the benchmark directory, where cargo would treat the clones as workspace members.
    let temp_dir = tempfile::tempdir().unwrap();
    let [plain, gated] = &["plain", "gated"].map(|name| {
        run_setup(
            temp_dir.path(),
            &format!("git clone -q {} {name}", shlex::try_quote(source.to_str().unwrap()).unwrap()),
        );
        temp_dir.path().join(name)
    });
    run_gatework_init(gated);
    run_gatework_init(plain);
    write_file(plain, "target/serial.sh", format_serial_script(gated));
    run_setup(plain, "cargo fetch");
    run_setup(gated, "cargo xtask validate");
    let build_script_command = || build_command(plain, "sh -e target/serial.sh");
    let build_xtask_command = || build_command(gated, "cargo xtask ci -j 2");
    let append_comment = |dir: &Path| {
        let mut file = fs::File::options().append(true).open(dir.join(edited_file)).unwrap();
        writeln!(file, "// edit {}", fastrand::u32(..)).unwrap();
    };
    let format_title = |state: &str| format!("{}, {state}", source.display());
    Comparison::cold(format_title("cold except for the xtask"))
        .add_candidate("script", build_script_command())
        .add_candidate("cargo xtask", build_xtask_command())
        .run();
    Comparison::new(format_title(&format!("after an edit to {}", edited_file.display())), 1)
        .add_prepared_candidate("script", build_script_command(), || append_comment(plain))
        .add_prepared_candidate("cargo xtask", build_xtask_command(), || append_comment(gated))
        .run();
    Comparison::new(format_title("unchanged"), 1)
        .add_candidate("script", build_script_command())
        .add_candidate("cargo xtask", build_xtask_command())
        .run();
}

/// Returns a script of the format, lint and test commands in `dir`'s `gates.ron`, each run once for
/// all packages.
fn format_serial_script(dir: &Path) -> String {
    let gates = fs::read_to_string(dir.join("gates.ron")).unwrap();
    let runs = gates.split("run: \"").skip(1).filter_map(|rest| rest.split('"').next());
    let mut lines: Vec<_> = runs.filter_map(|run| run.split(" --no-tests").next()).collect();
    let checks = ["cargo fmt", "cargo clippy", "cargo test", "cargo nextest"];
    lines.retain(|line| checks.iter().any(|check| line.starts_with(check)));
    lines.dedup();
    println!("\nThe script: {}", lines.join("; "));
    lines.join("\n")
}

pub fn bench_catalogue(row_count: usize) {
    let temp_dir = tempfile::tempdir().unwrap();
    let generate_repo = |row_count: usize| {
        let dir = temp_dir.path().join(format!("rows-{row_count}"));
        catalogue::generate_package(&dir, row_count);
        commit_all(&dir);
        dir
    };
    let build_mutate_command = |dir: &Path, flags: &str| {
        let mut mutate =
            build_command(dir, &format_gatework(&format!("mutate run --all --no-cache {flags}")));
        // Each candidate starts with no scratch checkout and no build.
        mutate.env("XDG_CACHE_HOME", temp_dir.path().join(format!("cache{flags}")));
        mutate
    };
    let dir = &generate_repo(row_count);
    Comparison::cold(format!("A cold replay of {row_count} catalogue rows"))
        .add_candidate("the default", build_mutate_command(dir, ""))
        .add_candidate("--build-each", build_mutate_command(dir, "--build-each"))
        .run();
    let mut check = build_command(&generate_repo(1400), &format_gatework("mutate check"));
    check.env("XDG_CACHE_HOME", temp_dir.path().join("cache"));
    Comparison::new("1,400 catalogue rows, warm", 3).add_candidate("mutate check", check).run();
}
