//! What every kind of agent is given, and what it gives back.

use std::time::Duration;

use serde_json::Value;

use crate::error::Error;
use crate::event::Usage;
use crate::event::own::AgentTask;

/// A model or a program that answers packages.
pub(in crate::review) trait Agent {
    /// Asks once, in a fresh invocation that knows only `request`.
    fn answer(&self, request: &AgentRequest<'_>) -> Result<AgentReply, AgentFailure>;
}

/// All that an agent is told.
#[derive(Clone, Copy)]
pub(in crate::review) struct AgentRequest<'a> {
    pub(in crate::review) task: AgentTask,
    pub(in crate::review) instructions: &'a str,
    /// The JSON Schema of the answer.
    pub(in crate::review) schema: &'a str,
    /// The evidence, as JSON.
    pub(in crate::review) package: &'a str,
}

/// What an agent answered.
pub(in crate::review) struct AgentReply {
    /// It may be anything: no agent is relied on to keep to the schema.
    pub(in crate::review) answer: String,
    /// `None` if the agent gave no count.
    pub(in crate::review) usage: Option<Usage>,
}

/// Why an agent gave no answer.
pub(in crate::review) enum AgentFailure {
    TimedOut(String),
    /// It may work later, and perhaps says when.
    Transient {
        problem: String,
        retry_after: Option<Duration>,
    },
    /// It was cut off or it refused. That has been paid for, and asking again would end the same.
    Stopped {
        problem: String,
        usage: Option<Usage>,
    },
    /// It will not work until the user changes something.
    Permanent(Error),
}

impl AgentFailure {
    /// A failure that may pass, with no word of when.
    pub(super) fn transient(problem: String) -> Self {
        Self::Transient { problem, retry_after: None }
    }
}

/// The usage of a provider whose count of input tokens includes the cached ones.
pub(super) fn usage_including_cached(
    input: &Value,
    cached: &Value,
    output: &Value,
) -> Option<Usage> {
    let cache_read = cached.as_u64();
    let input = input.as_u64()?.saturating_sub(cache_read.unwrap_or(0));
    Some(Usage { input: Some(input), output: output.as_u64(), cache_read, ..Usage::default() })
}
