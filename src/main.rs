fn main() -> std::process::ExitCode {
    sessionwarden::main()
}
