//! An agent as a user declares it, under `[reviewer]`, `[repairer]`, `[author]` or `[judge]`.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::values::{CommandLine, Timeout};

/// What answers a package.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AgentKind {
    /// Nothing: the checks are all there is.
    Checks,
    Codex,
    Claude,
    /// A server that speaks OpenAI's Chat Completions.
    Openai,
    /// Any program.
    Command,
}

impl AgentKind {
    pub(crate) const ALL: [Self; 5] =
        [Self::Checks, Self::Codex, Self::Claude, Self::Openai, Self::Command];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Checks => "checks",
            Self::Codex => "codex",
            Self::Claude => "claude",
            Self::Openai => "openai",
            Self::Command => "command",
        }
    }

    /// The kind that is meant where none is named.
    fn implied(has_command: bool, has_url: bool) -> Option<Self> {
        has_command.then_some(Self::Command).or(has_url.then_some(Self::Openai))
    }
}

/// How to reach an agent, and how long to wait for it.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AgentSettings {
    kind: Option<AgentKind>,
    /// What verdicts and repairs are recorded as being `by`.
    name: Option<String>,
    pub(in crate::review) model: Option<String>,
    /// The base URL of an endpoint.
    pub(in crate::review) url: Option<String>,
    /// The environment variable that holds the endpoint's key.
    pub(in crate::review) key_variable: Option<String>,
    /// Whether the endpoint can be asked to keep to a schema.
    pub(in crate::review) structured: Option<bool>,
    /// More fields for the body of a request.
    pub(in crate::review) options: Map<String, Value>,
    /// The program; or for a client, how to start it.
    pub(in crate::review) command: Option<CommandLine>,
    pub(in crate::review) timeout: Option<Timeout>,
    pub(in crate::review) retries: Option<u32>,
    /// The wait before the first retry.
    pub(in crate::review) backoff: Option<Timeout>,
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

impl AgentSettings {
    /// Lays `overrides` over the settings. If that changes the kind, only the timeout and the
    /// retries are kept of the old ones.
    pub(crate) fn override_with(&mut self, overrides: AgentOverrides) {
        let AgentOverrides { kind, model, url, command } = overrides;
        let command = command.and_then(CommandLine::from_words);
        let kind = kind.or(AgentKind::implied(command.is_some(), url.is_some()));
        if kind.is_some_and(|kind| kind != self.kind()) {
            let Self { timeout, retries, backoff, .. } = *self;
            *self = Self { kind, timeout, retries, backoff, ..Self::default() };
        }
        self.model = model.or(self.model.take());
        self.url = url.or(self.url.take());
        self.command = command.or(self.command.take());
    }

    pub(in crate::review) fn kind(&self) -> AgentKind {
        let implied = AgentKind::implied(self.command.is_some(), self.url.is_some());
        self.kind.or(implied).unwrap_or(AgentKind::Checks)
    }

    /// The name that the log knows the agent by: the given one, or else such as `claude:MODEL` or
    /// `command:SCRIPT`. Scripts are looked for in `folder`.
    pub(in crate::review) fn recorded_name(&self, folder: &Path) -> String {
        // No agent may pass for the checks.
        if let Some(name) =
            self.name.as_ref().filter(|name| !name.is_empty() && *name != AgentKind::Checks.name())
        {
            return name.clone();
        }
        let kind = self.kind();
        let script =
            self.command.as_ref().filter(|_| kind == AgentKind::Command).and_then(|command| {
                let last_file = command.args.iter().rfind(|arg| folder.join(arg).is_file());
                Path::new(last_file.unwrap_or(&command.program)).file_name()?.to_str()
            });
        match script.or(self.model.as_deref()) {
            Some(detail) => format!("{}:{detail}", kind.name()),
            None => kind.name().into(),
        }
    }
}
