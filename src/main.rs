fn main() -> std::process::ExitCode {
    sessionwarden::cli::main()
}
