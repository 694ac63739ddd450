//! The `agentlog` command.

// A large graph is tens of megabytes, and this allocator maps them with far fewer page faults.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    agentlog::main()
}
