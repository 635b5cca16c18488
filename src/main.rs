//! The `gatework` binary: the command line without an xtask crate.

fn main() -> std::process::ExitCode {
    gatework::main()
}
