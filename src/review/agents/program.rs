//! Starts an agent that is a program on this machine.

use std::io;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use super::agent::AgentFailure;
use crate::error::Error;
use crate::review::plan::CommandLine;
use crate::run::{ProgramOutput, run_to_completion};

/// A command line, with where it starts and how long it may take.
pub(super) struct Program {
    pub(super) command_line: CommandLine,
    pub(super) folder: PathBuf,
    pub(super) time_limit: Duration,
}

impl Program {
    /// The process, to which a client adds its own arguments.
    pub(super) fn process(&self) -> Command {
        self.command_line.to_process(&self.folder)
    }

    /// Runs `process` to its end, with `input` as its standard input.
    pub(super) fn run(&self, process: Command, input: &str) -> Result<ProgramOutput, AgentFailure> {
        run_to_completion(process, input.as_bytes(), self.time_limit).map_err(|cause| {
            match cause.kind() {
                io::ErrorKind::TimedOut => AgentFailure::TimedOut(cause.to_string()),
                io::ErrorKind::FileTooLarge => AgentFailure::transient(cause.to_string()),
                _ => AgentFailure::Permanent(
                    Error::refused(format!("cannot start {}: {cause}", self.command_line.program))
                        .hint("install it, or name it under `command`")
                        .caused_by(cause),
                ),
            }
        })
    }
}

/// A folder for a client to start in, so that it finds no project's instructions, hooks or files.
pub(super) fn empty_folder() -> Result<tempfile::TempDir, AgentFailure> {
    tempfile::tempdir().map_err(|cause| {
        AgentFailure::Permanent(Error::io("write in", &std::env::temp_dir(), cause))
    })
}

/// The failure of a program that ended without an answer, in its own `message` or its last words.
pub(super) fn ended_badly(finished: &ProgramOutput, message: Option<&str>) -> AgentFailure {
    let message =
        message.or_else(|| finished.stderr.lines().next_back()).unwrap_or("it said nothing");
    AgentFailure::transient(format!("it ended with {}: {message}", finished.status))
}
