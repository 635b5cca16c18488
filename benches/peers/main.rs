//! Benchmarks gatework against its peers. docs/performance.md has the method and the current
//! figures.
//!
//! `cargo bench -- [PART…] [--workspace DIR --edit FILE] [--rows N]`

mod bench_dir;
mod building;
mod caching;
mod catalogue;
mod comparison;
mod running;
mod tasks;
mod tracing;

use std::cell::LazyCell;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Command, arg, value_parser};

use self::bench_dir::BenchDir;

fn main() -> Result<()> {
    // The passes and scratch checkouts of the benchmarks must not mix with the user's.
    let cache_dir = tempfile::tempdir()?;
    // SAFETY: no other thread is running yet.
    unsafe { std::env::set_var("XDG_CACHE_HOME", cache_dir.path()) };
    let matches = build_parser().get_matches();
    let requested: Vec<&String> = matches.get_many("PART").into_iter().flatten().collect();
    let workspace =
        matches.get_one::<PathBuf>("workspace").map(std::fs::canonicalize).transpose()?;
    let edited_file: &PathBuf = matches.get_one("edit").expect("--edit has a default");
    let row_count: usize = *matches.get_one("rows").expect("--rows has a default");
    let bench_dir = LazyCell::new(BenchDir::new);
    let run_on_workspace = |run_part: fn(&Path, &Path)| match &workspace {
        Some(dir) => run_part(dir, edited_file),
        None => println!("\nA real workspace: not measured; give --workspace DIR"),
    };
    let parts: [(&str, &dyn Fn()); 12] = [
        ("trivial", &|| running::bench_trivial(&bench_dir)),
        ("flood", &|| running::bench_flood(&bench_dir)),
        ("order", &|| running::bench_order(&bench_dir)),
        ("cached", &|| caching::bench_cached(&bench_dir)),
        ("scale", &|| caching::bench_scale(&bench_dir)),
        ("commands", &|| caching::bench_commands(&bench_dir)),
        ("traced", &|| tracing::bench_lookups(&bench_dir)),
        ("accesses", &|| tracing::bench_accesses(&bench_dir)),
        ("startup", &|| building::bench_startup(&bench_dir)),
        ("catalogue", &|| building::bench_catalogue(row_count)),
        ("workspace", &|| run_on_workspace(building::bench_workspace)),
        ("overhead", &|| run_on_workspace(tracing::bench_overhead)),
    ];
    let names = parts.map(|(name, _)| name);
    ensure!(requested.iter().all(|part| names.contains(&part.as_str())), "the parts are {names:?}");
    if let Some(dir) = &workspace {
        ensure!(
            dir.join(edited_file).is_file(),
            "{} is not a file; name one with --edit",
            edited_file.display()
        );
    }
    let selected = parts.iter().filter(|(name, _)| {
        requested.is_empty() || requested.iter().any(|part| part.as_str() == *name)
    });
    selected.for_each(|(_, run_part)| run_part());
    Ok(())
}

fn build_parser() -> Command {
    Command::new("peers").args([
        arg!([PART]... "The benchmarks to run; all of them by default"),
        arg!(--workspace <DIR> "A git checkout for the `workspace` and `overhead` parts")
            .value_parser(value_parser!(PathBuf)),
        arg!(--edit <FILE> "The source file that those parts edit")
            .value_parser(value_parser!(PathBuf))
            .default_value("src/lib.rs"),
        arg!(--rows <N> "The number of rows in the `catalogue` part")
            .value_parser(value_parser!(usize))
            .default_value("200"),
        // `cargo bench` passes this flag to every benchmark.
        arg!(--bench).hide(true),
    ])
}
