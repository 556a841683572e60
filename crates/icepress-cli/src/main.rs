//! The `icepress` command.

mod allocator;

fn main() -> std::process::ExitCode {
    allocator::return_memory_promptly();
    icepress_cli::run(std::env::args_os().skip(1).collect()).into()
}
