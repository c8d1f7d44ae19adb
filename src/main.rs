//! The `liop` program.

fn main() -> std::process::ExitCode {
    #[cfg(feature = "node")]
    liop::run_if_worker();
    liop::command_line()
}
