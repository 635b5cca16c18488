//! The live progress view, rendered in a real tmux.

use crate::support::{GATEWORK, Repo, wait_until};

const GATES: &str = r#""quick": (run: "true"),
    "a-gate-with-a-long-name": (
        needs: ["quick"],
        script: "echo step $TOKEN of a line that is far too long for a narrow terminal; sleep 999",
    )"#;

/// A private tmux server with one session.
struct Terminal(Repo);

impl Terminal {
    fn open(columns: &str, variables: &str) -> Self {
        let mut repo = Repo::new(&format!(r#"(secrets: ["TOKEN"], gates: {{ {GATES} }})"#));
        repo.set_env("TOKEN", "hunter2").set_env("LANG", "C.UTF-8").set_env("PROGRAM", GATEWORK);
        let terminal = Terminal(repo);
        let run = format!("{variables} \"$PROGRAM\" gate a-gate-with-a-long-name");
        let script = format!("trap : INT; {run}; echo \"status $?\"; read -r");
        terminal.run_tmux(&["new-session", "-d", "-x", columns, "-y", "20", "bash", "-c", &script]);
        terminal
    }

    fn run_tmux(&self, args: &[&str]) -> String {
        let mut tmux = self.0.build_command("tmux");
        self.0
            .run_command(tmux.args(["-f", "/dev/null", "-S", "socket"]).args(args))
            .assert_exit_code(0)
            .stdout
    }

    /// Waits until the screen contains `text`, and returns the screen.
    fn wait_for_text(&self, text: &str) -> String {
        let mut screen = String::new();
        wait_until(text, || {
            screen = self.run_tmux(&["capture-pane", "-p"]);
            screen.contains(text)
        });
        screen.trim_end().to_owned()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.0.build_command("tmux").args(["-S", "socket", "kill-server"]).status();
    }
}

#[test]
#[ignore = "needs tmux"]
fn the_footer_shows_a_running_gate_and_ctrl_c_leaves_only_the_results() {
    let terminal = Terminal::open("120", "");
    terminal.wait_for_text("a-gate-with-a-long-name  step *** of a line");
    terminal.wait_for_text("1/2 done");
    assert!(terminal.run_tmux(&["capture-pane", "-pe"]).contains("\x1b[32m"));
    terminal.run_tmux(&["send-keys", "C-c"]);
    let screen = terminal.wait_for_text("status 130");
    assert!(screen.contains("INTERRUPTED: 1 passed, 1 cancelled"), "{screen}");
    assert!(!screen.contains("done") && !screen.contains("hunter2"), "{screen}");
}

#[test]
#[ignore = "needs tmux"]
fn a_narrow_footer_does_not_wrap_and_no_color_disables_colour() {
    let terminal = Terminal::open("40", "NO_COLOR=1");
    terminal.wait_for_text("step");
    let screen = terminal.wait_for_text("1/2 done");
    assert!(screen.lines().count() == 4 && screen.contains('…'), "{screen}");
    assert!(!terminal.run_tmux(&["capture-pane", "-pe"]).contains('\x1b'));
}
