fn main() -> std::process::ExitCode {
    gatework::main()
}
