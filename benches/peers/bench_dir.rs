//! The temporary repository of the benchmarks, set up by `gatework init`. Each workload is a
//! subdirectory, where `cargo xtask` works too.

use std::fs;
use std::path::{Path, PathBuf};

use crate::comparison::{Comparison, build_command, run_setup};

pub const SOURCE_DIR: &str = env!("CARGO_MANIFEST_DIR");

/// Formats a command line that runs the gatework binary with `args`.
pub fn format_gatework(args: &str) -> String {
    format!("{} {args}", shlex::try_quote(env!("CARGO_BIN_EXE_gatework")).unwrap())
}

pub fn write_file(dir: &Path, file: &str, content: impl AsRef<[u8]>) {
    fs::create_dir_all(dir.join(file).parent().unwrap()).unwrap();
    fs::write(dir.join(file), content).unwrap();
}

pub fn commit_all(dir: &Path) {
    run_setup(dir, "git init -q");
    run_setup(dir, "git add -A");
    run_setup(
        dir,
        "git -c user.name=Bench -c user.email=bench@example.invalid -c gc.auto=0 commit -qm All",
    );
}

/// Runs `gatework init` in `dir`, with a path dependency on this checkout.
pub fn run_gatework_init(dir: &Path) {
    run_setup(
        dir,
        &format_gatework(&format!("init --path {}", shlex::try_quote(SOURCE_DIR).unwrap())),
    );
}

pub struct BenchDir(tempfile::TempDir);

impl BenchDir {
    pub fn new() -> Self {
        let bench_dir =
            BenchDir(tempfile::Builder::new().prefix("gatework-bench-").tempdir().unwrap());
        let root = bench_dir.root();
        write_file(root, "Cargo.toml", "[workspace]\nresolver = \"3\"\nmembers = [\"nothing\"]\n");
        write_file(
            root,
            "nothing/Cargo.toml",
            "[package]\nname = \"nothing\"\nedition = \"2024\"\n",
        );
        write_file(root, "nothing/src/main.rs", "fn main() {}\n");
        fs::copy(Path::new(SOURCE_DIR).join("Cargo.lock"), root.join("Cargo.lock")).unwrap();
        run_gatework_init(root);
        run_setup(root, "cargo xtask validate");
        bench_dir
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    /// Creates an empty directory for the workload `name`.
    pub fn create_workload_dir(&self, name: &str) -> PathBuf {
        let dir = self.root().join("work").join(name);
        let _ = fs::remove_dir_all(&dir);
        fs::create_dir_all(&dir).unwrap();
        dir
    }
}

/// Adds both ways to invoke gatework: the binary, and `cargo xtask`.
pub fn add_gatework_candidates<'a>(
    comparison: Comparison<'a>,
    dir: &Path,
    args: &str,
) -> Comparison<'a> {
    comparison
        .add_candidate("gatework", build_command(dir, &format_gatework(args)))
        .add_candidate("cargo xtask", build_command(dir, &format!("cargo xtask {args}")))
}
