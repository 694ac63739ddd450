//! The models and programs that answer packages, each behind the [`Agent`] trait.

mod agent;
mod claude;
mod codex;
mod command;
mod openai;
mod program;

use std::path::Path;
use std::time::Duration;

use self::agent::Agent;
pub(super) use self::agent::{AgentFailure, AgentReply, AgentRequest};
use self::program::Program;
use super::plan::{AgentKind, AgentSettings, CommandLine, Timeout};
use crate::error::{Error, Result};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const DEFAULT_RETRIES: u32 = 2;
const DEFAULT_BACKOFF: Duration = Duration::from_secs(2);

/// An agent that is ready to be asked, with its name and how often to retry it.
///
/// A repairer and an author are asked in the same way as a reviewer.
pub(super) struct ReviewerWithRetries {
    pub(super) agent: Box<dyn Agent>,
    /// What its verdicts and repairs are recorded as being `by`.
    pub(super) name: String,
    /// How many more times to ask after a failure or a timeout.
    pub(super) retries: u32,
    /// The wait before the first retry, which then doubles.
    pub(super) backoff: Duration,
}

impl ReviewerWithRetries {
    /// The agent that `settings` describe, or `None` for the checks. Commands start in `folder`.
    pub(super) fn new(settings: &AgentSettings, folder: &Path) -> Result<Option<Self>> {
        let time_limit = settings.timeout.map_or(DEFAULT_TIMEOUT, Timeout::duration);
        let program = |command_line| Program { command_line, folder: folder.into(), time_limit };
        let client = |name: &str| {
            program(
                settings
                    .command
                    .clone()
                    .unwrap_or(CommandLine { program: name.into(), args: Vec::new() }),
            )
        };
        let model = settings.model.clone();
        let agent: Box<dyn Agent> = match settings.kind() {
            AgentKind::Checks if model.is_some() => {
                return Err(Error::refused("a model is named, but not who is to ask it")
                    .hint("the kinds are codex, claude, openai and command"));
            }
            AgentKind::Checks => return Ok(None),
            AgentKind::Codex => Box::new(codex::Codex { program: client("codex"), model }),
            AgentKind::Claude => Box::new(claude::Claude { program: client("claude"), model }),
            AgentKind::Openai => Box::new(openai::Endpoint::new(settings, time_limit)?),
            AgentKind::Command => {
                let command_line = (settings.command.clone()).ok_or_else(|| {
                    Error::refused("an agent of the kind `command` needs a command")
                })?;
                Box::new(command::CommandAgent { program: program(command_line) })
            }
        };
        Ok(Some(Self {
            agent,
            name: settings.recorded_name(folder),
            retries: settings.retries.unwrap_or(DEFAULT_RETRIES),
            backoff: settings.backoff.map_or(DEFAULT_BACKOFF, Timeout::duration),
        }))
    }
}
