//! The public entry point, to which an xtask can add its own commands.

use std::error::Error;
use std::ffi::OsString;
use std::process::ExitCode;

use super::dispatch;
use super::registry::CustomCommand;
use crate::model::report::Status;
use crate::report::console;
use crate::text::diagnostic::Diagnostics;

type Handler = Box<dyn FnOnce(Vec<OsString>) -> Result<(), Box<dyn Error>>>;

/// The gatework command line, optionally extended with your own commands.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     gatework::App::new()
///         .command("dist", "Build the release archive", |args| {
///             println!("packing {args:?}");
///             std::fs::create_dir_all("target/dist")?;
///             Ok(())
///         })
///         .run()
/// }
/// ```
#[derive(Default)]
pub struct App {
    commands: Vec<CustomCommand>,
    /// One for each of `commands`, at the same index.
    handlers: Vec<Handler>,
}

impl App {
    /// Creates the command line with only the built-in commands.
    pub fn new() -> Self {
        App::default()
    }

    /// Adds the command `name`, which takes precedence over a suite or a built-in command of that
    /// name. `--help` describes it with `about`. `handler` receives the arguments after `name`.
    /// If it returns an error, that is printed and the exit status is 1. Inside `handler`, `?`
    /// converts any error, including `anyhow::Error`.
    #[must_use]
    pub fn command(
        mut self,
        name: &'static str,
        about: &'static str,
        handler: impl FnOnce(Vec<OsString>) -> Result<(), Box<dyn Error>> + 'static,
    ) -> Self {
        self.commands.push(CustomCommand { name, about });
        self.handlers.push(Box::new(handler));
        self
    }

    /// Runs the command line. It forks and modifies the environment, so call it before your
    /// program starts a thread or prints anything.
    #[must_use = "this is the exit status: if it is dropped, a failed run exits with 0"]
    pub fn run(mut self) -> ExitCode {
        let mut args: Vec<OsString> = std::env::args_os().skip(1).collect();
        let custom_index = (args.first())
            .and_then(|name| self.commands.iter().position(|command| name == command.name));
        ExitCode::from(match custom_index {
            Some(index) => run_handler(self.handlers.swap_remove(index), args.split_off(1)) as u8,
            None => dispatch::run_command_line(args, &self.commands).unwrap_or_else(|error| {
                print_usage_error(&error);
                Status::UsageError as u8
            }),
        })
    }
}

/// Runs a custom command, and prints its error with the chain of causes.
fn run_handler(handler: Handler, args: Vec<OsString>) -> Status {
    let Err(error) = handler(args) else { return Status::Success };
    let causes = std::iter::successors(Some(&*error), |error| (*error).source());
    let causes: Vec<String> = causes.map(ToString::to_string).collect();
    console::print_error(&format!("error: {}", causes.join(": ")));
    Status::Failure
}

fn print_usage_error(error: &anyhow::Error) {
    match error.downcast_ref::<Diagnostics>() {
        // Each diagnostic has its own `error:` prefix.
        Some(diagnostics) => console::print_error(&diagnostics.to_string()),
        None => console::print_error(&format!("error: {error:#}")),
    }
}
