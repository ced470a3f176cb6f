//! The stock binary.

fn main() -> std::process::ExitCode {
    runner::main()
}
