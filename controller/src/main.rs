fn main() -> std::process::ExitCode {
    postern::main()
}
