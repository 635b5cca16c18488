//! Benchmarks of traced gates: lookups, the cost of an access, and the overhead on a real workspace.

use std::fs;
use std::io::Write;
use std::path::Path;

use crate::bench_dir::{
    BenchDir, add_gatework_candidates, commit_all, format_gatework, write_file,
};
use crate::caching::write_sources;
use crate::comparison::{Comparison, build_command, run_setup};

/// Writes a `gates.ron` whose suite `ci` has `gates`, each given by its name and fields.
fn write_gates(dir: &Path, gates: &[(String, String)]) {
    let names: Vec<_> = gates.iter().map(|(name, _)| name).collect();
    let entries: String =
        gates.iter().map(|(name, fields)| format!("{name:?}: ({fields}),\n")).collect();
    write_file(
        dir,
        "gates.ron",
        format!("(suites: {{ \"ci\": {names:?} }}, gates: {{\n{entries}}})"),
    );
}

/// Writes the gates `untraced` and `traced`, which both have `fields`. Neither is a hit under
/// `--no-cache`, but the second still stores its pass.
fn write_gate_pair(dir: &Path, fields: &str) {
    let traced = ("traced".to_owned(), format!("{fields}, cache: true"));
    write_gates(dir, &[("untraced".to_owned(), fields.to_owned()), traced]);
}

pub fn bench_lookups(bench_dir: &BenchDir) {
    let dir = &bench_dir.create_workload_dir("traced");
    write_sources(dir, 20_000);
    let build_gate = |index: usize| {
        write_file(dir, &format!("conf/{index}.toml"), index.to_string());
        let command = format!("grep -rc fn src conf/{index}.toml > /dev/null || true");
        (format!("t{index}"), format!("script: {command:?}, cache: true"))
    };
    write_gates(dir, &(0..50).map(build_gate).collect::<Vec<_>>());
    commit_all(dir);
    // Neither git nor gatework trusts the modification time of a file that was just written.
    std::thread::sleep(std::time::Duration::from_secs(3));
    run_setup(dir, "git status");
    let comparison = Comparison::new("50 traced, cached gates that each read 20,000 files", 9)
        .add_candidate("git status", build_command(dir, "git status"));
    add_gatework_candidates(comparison, dir, "ci -j 2").run();
}

/// Each access is to another path, which is the worst case: all become inputs.
pub fn bench_accesses(bench_dir: &BenchDir) {
    let dirs = [100_000, 1_000_000].map(|count| {
        let dir = bench_dir.create_workload_dir(&format!("accesses-{count}"));
        let script = format!("for ((i = 0; i < {count}; i++)); do [ ! -e absent/$i ]; done");
        write_gate_pair(&dir, &format!("script: {script:?}"));
        (count, dir)
    });
    let mut comparison = Comparison::new("A gate that tests for many files", 1);
    for (kind, args) in [
        ("traced", "gate traced --no-cache"),
        ("untraced", "gate untraced"),
        ("cached", "gate traced"),
    ] {
        for (count, dir) in &dirs {
            let command = build_command(dir, &format_gatework(args));
            comparison = comparison.add_candidate(&format!("{count}, {kind}"), command);
        }
    }
    comparison.run();
}

/// Times the tests and an incremental build of a clone of the workspace `source`, with and without
/// tracing. `edited_file` is relative to the workspace.
pub fn bench_overhead(source: &Path, edited_file: &Path) {
    let temp_dir = tempfile::tempdir().unwrap();
    let source_word = shlex::try_quote(source.to_str().unwrap()).unwrap();
    run_setup(temp_dir.path(), &format!("git clone -q {source_word} clone"));
    let dir = &temp_dir.path().join("clone");
    let append_comment = || {
        let mut file = fs::File::options().append(true).open(dir.join(edited_file)).unwrap();
        writeln!(file, "// edit {}", fastrand::u32(..)).unwrap();
    };
    for (title, command, prepare) in [
        ("its tests, already built", "cargo test --workspace", &(|| {}) as &dyn Fn()),
        ("a build after an edit", "cargo test --workspace --no-run", &append_comment),
    ] {
        write_gate_pair(dir, &format!("run: {command:?}"));
        let mut comparison = Comparison::new(format!("{}, {title}", source.display()), 5);
        for name in ["untraced", "traced"] {
            let command = build_command(dir, &format_gatework(&format!("gate {name} --no-cache")));
            comparison = comparison.add_prepared_candidate(name, command, prepare);
        }
        comparison.run();
    }
}
