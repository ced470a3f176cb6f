//! The stock binary again, because cargo builds only a package's own binaries for its tests.

fn main() -> std::process::ExitCode {
    runner::main()
}
