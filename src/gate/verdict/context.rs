//! The facts about a gate that its verdict depends on, other than its exit status and output.

use crate::cargo::syntax::command::CargoCommand;
use crate::cargo::syntax::script::CommandForm;
use crate::config::Expect;
use crate::parsers::TestBinary;

/// The gate whose step is evaluated.
pub struct VerdictContext<'a> {
    pub gate_name: &'a str,
    pub expect: &'a Expect,
    /// The user passed arguments after `--`, so any count above zero is accepted.
    pub has_extra_args: bool,
    pub form: CommandForm,
    /// The cargo commands that the gate is known to call.
    pub commands: &'a [CargoCommand],
    /// The gate cannot succeed without running each of `commands`.
    pub runs_every_command: bool,
    /// Returns true if the binary, when cargo starts it, must print a libtest summary to the gate's
    /// output.
    pub expects_summary: &'a dyn Fn(&TestBinary) -> bool,
    /// The shell text that runs a following command with the gate's directory and environment.
    /// `None` if only gatework can reproduce them.
    pub shell_prefix: Option<String>,
}
