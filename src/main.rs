//! The `agentlog` command.

fn main() -> std::process::ExitCode {
    agentlog::main()
}
