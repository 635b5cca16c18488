//! The files of the model of traced gates, and random edits to them.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use fastrand::Rng;

use super::scripts::{INPUT_DIRECTORIES, INPUT_NAMES, OUTPUT_DIRECTORIES, Script, choose_item};
use crate::support::Repo;

pub const GATE_NAMES: [&str; 3] = ["first", "second", "narrow"];

/// Each `-reference` gate is an uncached, and so untraced, copy.
const GATES_RON: &str = r#"(
    suites: {
        "cached": ["first", "second", "narrow"],
        "reference": ["first-reference", "second-reference", "narrow-reference"],
    },
    gates: {
        "first": (run: "sh first.sh first", cache: true),
        "second": (run: "sh second.sh second", cache: true),
        "narrow": (run: "sh narrow.sh narrow", inputs: ["narrow.sh"]),
        "first-reference": (run: "sh first.sh first-reference", cache: false),
        "second-reference": (run: "sh second.sh second-reference", cache: false),
        "narrow-reference": (run: "sh narrow.sh narrow-reference", cache: false),
    },
)"#;

/// The relative symlink targets. None leaves the temporary directory or reaches an output.
const SYMLINK_TARGETS: [&str; 6] = ["x", "y", "new", "sub", "../b/sub", "../a/x"];

pub struct Fixture {
    /// Its root is the current worktree.
    pub repo: Repo,
    pub scripts: Vec<Script>,
    /// The value of the variable `SETTING`.
    pub setting: Option<&'static str>,
    /// The parent directory of the first worktree.
    pub base: PathBuf,
    /// Two siblings, and one with another parent directory.
    worktrees: [PathBuf; 3],
    rng: Rng,
}

impl Fixture {
    pub fn new(mut rng: Rng) -> Self {
        let mut repo = Repo::new(GATES_RON);
        let base = repo.root.parent().unwrap().to_owned();
        let inherited = std::env::var("PATH").unwrap();
        // Each entry before that of a program costs a traced call, so `/usr/bin` comes early.
        let search_path = format!("{0}/bin:{0}/fallback:/usr/bin:{inherited}", base.display());
        repo.set_env("PATH", search_path)
            .set_env("OUTSIDE", base.join("outside"))
            .set_env("OBSERVATIONS", base.join("observations"))
            .write_file("../observations/.keep", "")
            .write_file("../fallback/.keep", "")
            .write_file(".gitignore", "/ignored*\n");
        for (name, text) in [
            ("zero", "#!/bin/sh\necho 0\n"),
            ("one", "#!/bin/sh\necho 1\n"),
            ("interpreted", &format!("#!{}/interpreter\n", base.display())),
            ("searched", "#!/usr/bin/env helper\n"),
            ("shell", "#!/bin/sh\nIS_SHADOWED=1 exec /bin/sh \"$@\"\n"),
        ] {
            repo.write_file(format!("../sources/{name}"), text);
        }
        let worktrees = [repo.root.clone(), base.join("second"), base.join("nested/third")];
        let scripts = GATE_NAMES.iter().map(|_| Script::generate(&mut rng)).collect();
        let mut fixture = Fixture { repo, scripts, setting: None, base, worktrees, rng };
        // Programs are only linked afterwards: one that this process wrote could fail with ETXTBSY.
        fixture.run_shell(
            "cp -R ../sources ../programs; chmod +x ../programs/*; cp ../programs/zero tool
             cp tool ../interpreter; cp tool ../fallback/helper",
        );
        fixture.populate_worktree();
        fixture.repo.commit_all();
        for index in [1, 2] {
            let path = fixture.worktrees[index].clone();
            fixture.repo.run_git(&["worktree", "add", "-q", "--detach", path.to_str().unwrap()]);
            fixture.repo.root = path;
            fixture.populate_worktree();
        }
        fixture.repo.root = fixture.worktrees[0].clone();
        fixture
    }

    fn populate_worktree(&self) {
        for directory in INPUT_DIRECTORIES {
            self.restore_directory(directory);
        }
        for directory in OUTPUT_DIRECTORIES {
            fs::create_dir_all(self.repo.get_path(directory)).unwrap();
        }
        self.write_scripts();
    }

    fn write_scripts(&self) {
        for (name, script) in GATE_NAMES.iter().zip(&self.scripts) {
            self.repo.write_file(format!("{name}.sh"), &script.text);
        }
    }

    /// Gives the input directory `directory` its initial content.
    fn restore_directory(&self, directory: &str) {
        let directory = self.locate_directory(directory);
        let _ = remove_path(&directory);
        for (name, content) in [("x", "0\n"), ("y", "1\n"), ("sub/x", "0\n")] {
            self.repo.write_file(directory.join(name), content);
        }
    }

    fn locate_directory(&self, directory: &str) -> PathBuf {
        match directory {
            "$OUTSIDE" => self.base.join("outside"),
            _ => self.repo.get_path(directory),
        }
    }

    fn choose_input(&mut self, names: &[&str]) -> PathBuf {
        let directory = choose_item(&mut self.rng, &INPUT_DIRECTORIES);
        self.locate_directory(directory).join(choose_item(&mut self.rng, names))
    }

    fn run_shell(&self, script: &str) {
        let output = self.repo.build_command("/bin/sh").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
    }

    /// Applies one random edit. One that is impossible, such as renaming a deleted file, is a no-op.
    pub fn apply_random_edit(&mut self) {
        let _ = match self.rng.u8(..100) {
            0..68 => self.edit_input(),
            68..78 => {
                let directory = choose_item(&mut self.rng, &INPUT_DIRECTORIES);
                self.restore_directory(directory);
                Ok(())
            }
            78..88 => self.edit_output(),
            88..95 => self.edit_program(),
            _ => self.edit_checkout(),
        };
    }

    fn edit_input(&mut self) -> io::Result<()> {
        let [path, other] = [(); 2].map(|()| self.choose_input(&INPUT_NAMES));
        let content = choose_item(&mut self.rng, &["0\n", "1\n"]);
        match self.rng.u8(..16) {
            0 | 1 => fs::write(path, choose_item(&mut self.rng, &[content, content, ""])),
            2..6 => {
                let mtime = fs::metadata(&path)?.modified()?;
                fs::write(&path, content)?;
                File::open(path)?.set_modified(mtime)
            }
            6 | 7 if path.is_file() => toggle_execute_bit(&path),
            6..9 => remove_path(&path),
            9 => remove_path(&path).and_then(|()| fs::write(path, content)),
            10 => {
                remove_path(&path)?;
                fs::create_dir(&path)?;
                fs::write(path.join("x"), content)
            }
            11 => {
                remove_path(&path)?;
                symlink(choose_item(&mut self.rng, &SYMLINK_TARGETS), path)
            }
            12 => remove_path(&path).and_then(|()| symlink(other, path)),
            13 => fs::rename(path, other),
            14 => remove_path(&path).and_then(|()| fs::hard_link(other, path)),
            _ => {
                let [left, right] = [(); 2].map(|()| self.choose_input(&["sub"]));
                let spare = self.base.join("spare");
                remove_path(&spare)?;
                fs::rename(&left, &spare)?;
                fs::rename(&right, left).and(fs::rename(spare, right))
            }
        }
    }

    fn edit_output(&mut self) -> io::Result<()> {
        let outputs: Vec<_> = self.scripts.iter().flat_map(|script| &script.outputs).collect();
        let Some(output) = self.rng.choice(outputs) else { return Ok(()) };
        let path = self.repo.get_path(&output.path);
        let (directory, content) =
            (path.parent().unwrap(), choose_item(&mut self.rng, &["0\n", "1\n"]));
        match self.rng.u8(..12) {
            _ if !directory.exists() => fs::create_dir(directory),
            0 => remove_path(directory),
            1..5 => remove_path(&path),
            5 => remove_path(&path).and_then(|()| fs::create_dir(path)),
            6..10 if output.is_directory && !path.is_symlink() => {
                fs::write(path.join("y"), content)
            }
            _ => remove_path(&path).and_then(|()| fs::write(path, content)),
        }
    }

    fn edit_program(&mut self) -> io::Result<()> {
        let (path, programs): (_, &[&str]) = match self.rng.u8(..12) {
            0..5 => (
                self.repo.get_path(choose_item(&mut self.rng, &["tool", "ignored/tool"])),
                &["zero", "one", "interpreted", "searched", "missing"],
            ),
            5..7 => (self.base.join("interpreter"), &["zero", "one"]),
            7..9 => (self.base.join("fallback/helper"), &["zero", "one"]),
            9..11 => (self.base.join("bin/helper"), &["one", "missing"]),
            _ => (self.base.join("bin/sh"), &["shell", "missing", "missing", "missing"]),
        };
        let program = self.base.join("programs").join(choose_item(&mut self.rng, programs));
        remove_path(&path)?;
        if self.rng.bool() { symlink(program, path) } else { fs::hard_link(program, path) }
    }

    fn edit_checkout(&mut self) -> io::Result<()> {
        match self.rng.u8(..12) {
            0 | 1 => self.setting = choose_item(&mut self.rng, &[None, None, Some(""), Some("1")]),
            2 | 3 => remove_path(&self.repo.get_path("target"))?,
            4 if self.rng.bool() => self.run_shell("git add -A"),
            4 => self.run_shell("git reset -q"),
            5 | 6 => {
                let index = self.rng.usize(..GATE_NAMES.len());
                self.scripts[index] = Script::generate(&mut self.rng);
                self.write_scripts();
            }
            _ => {
                let next = self.worktrees[self.rng.usize(..self.worktrees.len())].clone();
                let previous = std::mem::replace(&mut self.repo.root, next);
                self.write_scripts();
                // With equal inputs in the root, only the location can cause a miss.
                if previous != self.repo.root && self.rng.u8(..4) != 0 {
                    let source = shlex::try_quote(previous.to_str().unwrap()).unwrap();
                    self.run_shell(&format!(
                        "rm -rf a b ignored; cp -a {source}/a {source}/b {source}/ignored ."
                    ));
                }
            }
        }
        Ok(())
    }
}

/// Removes whatever is at `path`, if anything.
fn remove_path(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

fn toggle_execute_bit(path: &Path) -> io::Result<()> {
    let mode = fs::metadata(path)?.permissions().mode();
    fs::set_permissions(path, Permissions::from_mode(mode ^ 0o111))
}
