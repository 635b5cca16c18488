//! A temporary repository with its own home directory and environment.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::polling::wait_until;
use super::process::{RunResult, RunningProcess, read_text, try_read_text};

/// The path of the binary under test.
pub const GATEWORK: &str = env!("CARGO_BIN_EXE_gatework");

/// A temporary directory that holds `root` and its siblings `home` (`HOME`), `tmp` (`TMPDIR`) and
/// `bin` (first on `PATH`). Every `relative` parameter is a path relative to `root`.
pub struct Repo {
    temp_dir: tempfile::TempDir,
    /// The working directory of commands. A test may point it at another checkout.
    pub root: PathBuf,
    /// The entire environment of commands. A later entry overrides an earlier one.
    env: Vec<(OsString, OsString)>,
}

impl Repo {
    /// Creates a root without `gates.ron`. Its path contains a space and a non-ASCII character.
    pub fn empty() -> Self {
        let temp_dir = tempfile::Builder::new().prefix("gatework-test-").tempdir().unwrap();
        let parent = temp_dir.path().canonicalize().unwrap();
        let [root, home, tmp, bin] =
            ["the répo", "home", "tmp", "bin"].map(|name| parent.join(name));
        for directory in [&root, &home, &tmp, &bin] {
            fs::create_dir(directory).unwrap();
        }
        let git_config =
            "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n";
        fs::write(home.join(".gitconfig"), git_config).unwrap();
        let real_home = PathBuf::from(std::env::var_os("HOME").unwrap());
        let inherit_var =
            |name, default| std::env::var_os(name).unwrap_or(real_home.join(default).into());
        let mut repo = Repo { temp_dir, root, env: Vec::new() };
        repo.set_env("PATH", format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()))
            .set_env("HOME", home)
            .set_env("TMPDIR", tmp)
            .set_env("CARGO_HOME", inherit_var("CARGO_HOME", ".cargo"))
            .set_env("RUSTUP_HOME", inherit_var("RUSTUP_HOME", ".rustup"))
            .set_env("GIT_CONFIG_NOSYSTEM", "1");
        repo
    }

    /// Creates a root that holds only `gates.ron`. It is not a git repository until `commit_all`.
    pub fn new(gates_ron: &str) -> Self {
        let repo = Repo::empty();
        repo.write_file("gates.ron", gates_ron);
        repo
    }

    /// Like `new`, given only the entries of the `gates` map.
    pub fn with_gates(gates: &str) -> Self {
        Repo::new(&format!("(gates: {{ {gates} }})"))
    }

    /// Sets an environment variable for all later commands.
    pub fn set_env(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    pub fn get_path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.join(relative)
    }

    /// Returns the absolute path of `name` in the parent directory of `root`.
    pub fn get_sibling_path(&self, name: &str) -> PathBuf {
        self.root.with_file_name(name)
    }

    /// Writes a file, creating its parent directories.
    pub fn write_file(&self, relative: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.get_path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// Writes an executable bash script. The path `../bin/NAME` stubs the program `NAME`.
    pub fn write_script(&self, relative: &str, body: &str) -> &Self {
        // `cp` creates the file: a child that another test forks could inherit a descriptor that
        // this process has open for writing, and executing the script would fail with ETXTBSY.
        let source = format!("{relative}.source");
        self.write_file(&source, format!("#!/usr/bin/env bash\n{body}\n"));
        self.run_command(self.build_command("cp").args([&source, relative])).assert_exit_code(0);
        fs::remove_file(self.get_path(source)).unwrap();
        fs::set_permissions(self.get_path(relative), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    /// Reads a file as lossy UTF-8. Panics with the path if it is missing or unreadable.
    #[track_caller]
    pub fn read_file(&self, relative: impl AsRef<Path>) -> String {
        read_text(&self.get_path(relative))
    }

    /// Like `read_file`, but returns `None` if the file does not exist. For polling loops.
    #[track_caller]
    pub fn try_read_file(&self, relative: impl AsRef<Path>) -> Option<String> {
        try_read_text(&self.get_path(relative))
    }

    /// Reads a log file that must exist, and truncates it, so that the next call returns only
    /// what was appended in between.
    #[track_caller]
    pub fn drain_file(&self, relative: &str) -> String {
        let text = self.read_file(relative);
        self.write_file(relative, "");
        text
    }

    pub fn exists(&self, relative: &str) -> bool {
        self.get_path(relative).exists()
    }

    /// Waits until the file exists and ends with a newline, and returns its trimmed content.
    #[track_caller]
    pub fn wait_for_line(&self, relative: &str) -> String {
        wait_until(relative, || {
            self.try_read_file(relative).is_some_and(|text| text.ends_with('\n'))
        });
        self.read_file(relative).trim().to_owned()
    }

    /// Runs git, asserts that it succeeds, and returns its trimmed stdout.
    #[track_caller]
    pub fn run_git(&self, args: &[&str]) -> String {
        let result = self.run_command(self.build_command("git").args(args));
        result.assert_exit_code(0).stdout.trim().to_owned()
    }

    /// Commits all files, after `git init` if `root` is not a repository yet.
    pub fn commit_all(&self) -> &Self {
        if !self.exists(".git") {
            self.run_git(&["init", "-q"]);
        }
        self.run_git(&["add", "-A"]);
        self.run_git(&["commit", "-q", "--allow-empty", "-m", "Change"]);
        self
    }

    /// Builds a command that runs `program` in `root`, with only this repository's environment.
    pub fn build_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root).env_clear().envs(self.env.clone()).stdin(Stdio::null());
        command
    }

    /// Builds a gatework command. `args` is split into words as a shell would split it.
    pub fn build_cli_command(&self, args: &str) -> Command {
        let mut command = self.build_command(GATEWORK);
        command.args(shlex::split(args).unwrap());
        command
    }

    /// Runs gatework with exactly `args`, and waits for it to exit.
    pub fn run_cli(&self, args: &str) -> RunResult {
        self.run_command(&mut self.build_cli_command(args))
    }

    /// Like `run_cli`, but adds `--report`, so that the result has the verdicts.
    pub fn run_with_report(&self, args: &str) -> RunResult {
        self.spawn_with_report(args).wait()
    }

    /// Like `run_with_report`, but does not wait.
    pub fn spawn_with_report(&self, args: &str) -> RunningProcess {
        self.spawn_wrapped(&mut self.build_command(GATEWORK), args)
    }

    /// Like `spawn_with_report`, but appends the arguments to `command`, whose last word must be
    /// the path of gatework.
    pub fn spawn_wrapped(&self, command: &mut Command, args: &str) -> RunningProcess {
        let [stdout, stderr, report] = [(); 3].map(|()| self.allocate_output_path());
        command.arg("--report").arg(&report).args(shlex::split(args).unwrap());
        RunningProcess::spawn(command, stdout, stderr, Some(report))
    }

    /// Runs `command`, and waits for it to exit.
    pub fn run_command(&self, command: &mut Command) -> RunResult {
        self.spawn_command(command).wait()
    }

    pub fn spawn_command(&self, command: &mut Command) -> RunningProcess {
        let [stdout, stderr] = [(); 2].map(|()| self.allocate_output_path());
        RunningProcess::spawn(command, stdout, stderr, None)
    }

    /// Returns an unused path outside `root`.
    fn allocate_output_path(&self) -> PathBuf {
        static NEXT_INDEX: AtomicUsize = AtomicUsize::new(0);
        self.temp_dir.path().join(format!("output-{}", NEXT_INDEX.fetch_add(1, Ordering::Relaxed)))
    }
}
