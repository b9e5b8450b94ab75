//! The `kitbag` program.

fn main() -> std::process::ExitCode {
    kitbag::cli::main()
}
