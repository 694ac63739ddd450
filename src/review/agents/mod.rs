//! Whoever answers a package. Each answer is a fresh invocation, which knows only that package.

mod claude;
mod codex;
mod command;
mod openai;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::plan::{Timeout, Words};
use crate::error::{Error, Result};
use crate::event::Usage;
use crate::run::{Finished, finish};

pub(super) struct Request<'a> {
    /// `review`, `repair` or `author`.
    pub(super) task: &'a str,
    pub(super) instructions: &'a str,
    /// JSON, here and in the next.
    pub(super) schema: &'a str,
    pub(super) package: &'a str,
}

pub(super) struct Reply {
    /// It may be anything: no agent is relied on to keep to the schema.
    pub(super) answer: String,
    pub(super) usage: Option<Usage>,
}

pub(super) enum Failure {
    TimedOut(String),
    /// It may work later, and perhaps says when.
    Passing(String, Option<Duration>),
    /// It will not work until the user changes something.
    Lasting(Error),
}

pub(super) trait Agent {
    fn answer(&self, request: &Request<'_>) -> Result<Reply, Failure>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AgentKind {
    Checks,
    Codex,
    Claude,
    Openai,
    Command,
}

impl AgentKind {
    pub(crate) const ALL: [Self; 5] =
        [Self::Checks, Self::Codex, Self::Claude, Self::Openai, Self::Command];

    pub(crate) fn name(self) -> &'static str {
        ["checks", "codex", "claude", "openai", "command"][self as usize]
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AgentSettings {
    kind: Option<AgentKind>,
    /// What verdicts and repairs are recorded as being `by`.
    name: Option<String>,
    model: Option<String>,
    url: Option<String>,
    /// The environment variable that holds the endpoint's key.
    key_variable: Option<String>,
    /// Whether the endpoint can be asked to keep to a schema.
    structured: Option<bool>,
    /// More fields for the body of a request.
    options: Map<String, Value>,
    /// For a client, how to start it.
    command: Option<Words>,
    timeout: Option<Timeout>,
    retries: Option<u32>,
    backoff: Option<Timeout>,
}

/// Settings of an agent that take the place of the plan's.
#[derive(Clone, Default)]
pub(crate) struct AgentOverrides {
    pub(crate) kind: Option<AgentKind>,
    pub(crate) model: Option<String>,
    pub(crate) url: Option<String>,
    /// A program and its arguments.
    pub(crate) command: Option<Vec<String>>,
}

/// An agent, with how patient to be with it.
pub(super) struct Hired {
    pub(super) agent: Box<dyn Agent>,
    pub(super) name: String,
    pub(super) retries: u32,
    pub(super) backoff: Duration,
}

impl AgentSettings {
    /// Lays flags over the settings. Another kind of agent takes none of this one's but its patience.
    pub(crate) fn override_with(&mut self, overrides: AgentOverrides) {
        let AgentOverrides { kind, model, url, command } = overrides;
        let command = command.and_then(|it| Some(Words(it.first()?.clone(), it[1..].to_vec())));
        let kind = kind
            .or(command.as_ref().map(|_| AgentKind::Command))
            .or(url.as_ref().map(|_| AgentKind::Openai));
        if kind.is_some_and(|kind| kind != self.kind()) {
            *self = Self {
                kind,
                timeout: self.timeout,
                retries: self.retries,
                backoff: self.backoff,
                ..Self::default()
            };
        }
        (self.model, self.url, self.command) =
            (model.or(self.model.take()), url.or(self.url.take()), command.or(self.command.take()));
    }

    fn kind(&self) -> AgentKind {
        let implied = self
            .command
            .as_ref()
            .map(|_| AgentKind::Command)
            .or(self.url.as_ref().map(|_| AgentKind::Openai));
        self.kind.or(implied).unwrap_or(AgentKind::Checks)
    }

    /// `None` for the checks. Commands start from `folder`.
    pub(super) fn hire(&self, folder: &Path) -> Result<Option<Hired>> {
        let (kind, limit) = (self.kind(), self.timeout.map_or(Duration::from_secs(600), |it| it.0));
        let program = |default: &str| Program {
            words: self.command.clone().unwrap_or(Words(default.into(), Vec::new())),
            folder: folder.into(),
            limit,
        };
        let model = self.model.clone();
        let agent: Box<dyn Agent> = match kind {
            AgentKind::Checks if model.is_some() => {
                return Err(Error::refused("a model is named, but not who is to ask it")
                    .hint("the kinds are codex, claude, openai and command"));
            }
            AgentKind::Checks => return Ok(None),
            AgentKind::Codex => Box::new(codex::Codex { program: program("codex"), model }),
            AgentKind::Claude => Box::new(claude::Claude { program: program("claude"), model }),
            AgentKind::Openai => Box::new(openai::Endpoint::new(self, limit)?),
            AgentKind::Command if self.command.is_some() => Box::new(program("")),
            AgentKind::Command => {
                return Err(Error::refused("an agent of the kind `command` needs a command"));
            }
        };
        let script = self
            .command
            .iter()
            .filter(|_| kind == AgentKind::Command)
            .flat_map(|it| [&it.0].into_iter().chain(&it.1));
        let script =
            script.enumerate().filter(|(at, word)| *at == 0 || folder.join(word).is_file()).last();
        let detail =
            script.and_then(|it| Path::new(it.1).file_name()?.to_str()).or(self.model.as_deref());
        let name = self.name.clone().filter(|it| !it.is_empty() && it != AgentKind::Checks.name());
        let name = name.unwrap_or_else(|| {
            detail.map_or(kind.name().into(), |it| format!("{}:{it}", kind.name()))
        });
        let backoff = self.backoff.map_or(Duration::from_secs(2), |it| it.0);
        Ok(Some(Hired { agent, name, retries: self.retries.unwrap_or(2), backoff }))
    }
}

struct Program {
    words: Words,
    folder: PathBuf,
    limit: Duration,
}

impl Program {
    fn run(
        &self,
        input: &str,
        prepare: impl FnOnce(&mut std::process::Command),
    ) -> Result<Finished, Failure> {
        let mut command = self.words.command(&self.folder);
        prepare(&mut command);
        finish(command, input.as_bytes(), self.limit).map_err(|cause| match cause.kind() {
            io::ErrorKind::TimedOut => Failure::TimedOut(cause.to_string()),
            io::ErrorKind::FileTooLarge => Failure::Passing(cause.to_string(), None),
            _ => Failure::Lasting(
                Error::refused(format!("cannot start {}: {cause}", self.words.0))
                    .hint("install it, or name it under `command`"),
            ),
        })
    }
}

/// For a client to start in, so that it finds no project's instructions, hooks or files.
fn empty_folder() -> Result<tempfile::TempDir, Failure> {
    tempfile::tempdir()
        .map_err(|cause| Failure::Lasting(Error::io("write in", &std::env::temp_dir(), cause)))
}

fn ended_badly(done: &Finished, said: Option<&str>) -> Failure {
    let said = said.or_else(|| done.stderr.lines().next_back()).unwrap_or("it said nothing");
    Failure::Passing(format!("it ended with {}: {said}", done.status), None)
}

/// For those who count cached tokens within the input.
fn usage_within(input: &Value, cached: &Value, output: &Value) -> Option<Usage> {
    let (input, cached) = (input.as_u64()?, cached.as_u64());
    Some(Usage::from_buckets([
        Some(input.saturating_sub(cached.unwrap_or(0))),
        output.as_u64(),
        cached,
        None,
    ]))
}
