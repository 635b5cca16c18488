//! Any bytes as a gate's output: the verdict does not depend on how they are split into chunks, and nothing passes
//! with a count of zero or a bad exit code.
#![no_main]

use gatework::fuzzing::cargo::syntax::command::CargoCommand;
use gatework::fuzzing::cargo::syntax::script::CommandForm;
use gatework::fuzzing::config::Expect;
use gatework::fuzzing::gate::verdict::{self, VerdictContext};
use gatework::fuzzing::model::outcome::{Outcome, ProcessExit};
use gatework::fuzzing::parsers::{MutantResults, OutputScanner, libtest, nextest};

const COMMANDS: [&str; 6] =
    ["make", "cargo test", "cargo nextest run", "cargo fuzz run a", "cargo kani", "cargo mutants"];

/// After `padding` empty lines the scanner stops reading every line, and uses its prefilter.
fn evaluate_output(output: &[u8], padding: usize, chunk_size: usize, exit_code: i32) -> Outcome {
    let argv: Vec<String> = COMMANDS[output.len() % 6].split(' ').map(Into::into).collect();
    let commands = Vec::from_iter(CargoCommand::parse(&argv, &|_| None));
    let expect = match output.len() % 5 {
        0 => Expect { count: Some("{count} passed".into()), ..Expect::default() },
        1 => Expect { output: Some("ok. 2".into()), ..Expect::default() },
        _ => Expect::default(),
    };
    let mut scanner = OutputScanner::new(&expect);
    scanner.scan_chunk(&vec![b'\n'; padding]);
    output.chunks(chunk_size).for_each(|chunk| scanner.scan_chunk(chunk));
    let form = if commands.is_empty() { CommandForm::Other } else { CommandForm::Direct };
    let (expect, commands, prefix) = (&expect, &commands[..], Some(String::new()));
    let context = VerdictContext {
        gate_name: "gate",
        expect,
        has_extra_args: false,
        form,
        commands,
        runs_every_command: true,
        expects_summary: &|_| true,
        shell_prefix: prefix,
    };
    verdict::evaluate_step(ProcessExit::Code(exit_code), scanner.finish(), &context)
}

libfuzzer_sys::fuzz_target!(|output: &[u8]| {
    let line_by_line = evaluate_output(output, 0, 1 + output.len() % 7, 0);
    assert_eq!(line_by_line, evaluate_output(output, 5000, usize::MAX, 0));
    assert!(!line_by_line.verdict.is_pass() || line_by_line.executed != Some(0));
    assert!(evaluate_output(output, 0, usize::MAX, 101).verdict.is_failure());

    let text = String::from_utf8_lossy(output);
    let _ = (libtest::parse_output(&text), libtest::parse_test_list(&text));
    let _ = (nextest::parse_output(&text), MutantResults::from_outcomes_json(&text));
});
