//! What folds read from an event's `data`. A field of the wrong type counts as absent.

use std::borrow::Cow;

use super::data::{ServiceTier, Usage};
use super::ids::EventHash;
use super::json::Json;

/// The fields of `data` that have a meaning on any event, found in one pass.
#[derive(Default)]
pub(crate) struct Facts<'a> {
    pub(crate) agent_id: Option<Cow<'a, str>>,
    pub(crate) agent_type: Option<Cow<'a, str>>,
    pub(crate) name: Option<Cow<'a, str>>,
    pub(crate) tool_name: Option<Cow<'a, str>>,
    pub(super) acts_as: Option<Cow<'a, str>>,
    pub(crate) model: Option<Cow<'a, str>>,
    pub(crate) run_id: Option<Cow<'a, str>>,
    pub(crate) status: Option<Cow<'a, str>>,
    pub(crate) subject: Option<EventHash>,
    pub(crate) same_as: Option<EventHash>,
    pub(crate) copied_from: Option<EventHash>,
    pub(crate) success: Option<bool>,
    pub(crate) exit_code: Option<f64>,
    pub(crate) duration_ms: Option<f64>,
    pub(crate) usage: Option<Usage>,
    pub(crate) call_count: Option<u64>,
    /// Whether `usage` is that of the whole run.
    pub(crate) usage_of_run: bool,
    /// Whether it was served from the log, and did not run.
    pub(crate) reused: bool,
    pub(crate) glue: bool,
    /// Whether it is the work of a child process of its run.
    pub(crate) in_child_process: bool,
    /// Whether its run was started by a call of an agent.
    pub(crate) is_in_call: bool,
    pub(crate) inferred: bool,
    pub(crate) untimed: bool,
    pub(crate) reads: Option<Json<'a>>,
    pub(crate) writes: Option<Json<'a>>,
    pub(crate) named_files: Option<Json<'a>>,
    pub(crate) used_steps: Option<Json<'a>>,
    /// Whether it says in `via` how each of its `deps` was found.
    pub(crate) has_via: bool,
    pub(crate) effects: Option<Json<'a>>,
    pub(crate) source_ids: Option<Json<'a>>,
    /// The field `outcome`, which some producers write in place of `status`.
    outcome_word: Option<Cow<'a, str>>,
}

/// How a step ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Succeeded = 1,
    Failed = 2,
    /// A status that is neither, such as `partial`.
    Other = 3,
}

impl<'a> Facts<'a> {
    pub(crate) fn of(data: Json<'a>) -> Self {
        let hash = |value: Json<'_>| EventHash::from_hex(&value.as_str()?);
        let mut facts = Self::default();
        for (key, value) in data.members() {
            match key {
                "agent_id" => facts.agent_id = value.as_str(),
                "agent_type" => facts.agent_type = value.as_str(),
                "name" => facts.name = value.as_str(),
                "tool_name" => facts.tool_name = value.as_str(),
                "acts_as" => facts.acts_as = value.as_str(),
                "model" => facts.model = value.as_str(),
                "run_id" => facts.run_id = value.as_str(),
                "status" => facts.status = value.as_str(),
                "outcome" => facts.outcome_word = value.as_str(),
                "subject" => facts.subject = hash(value),
                "same_as" => facts.same_as = hash(value),
                "copied_from" => facts.copied_from = hash(value),
                "success" => facts.success = value.as_bool(),
                "exit_code" => facts.exit_code = value.as_f64(),
                "duration_ms" => facts.duration_ms = value.as_f64(),
                "usage" => facts.usage = usage(value),
                "call_count" => facts.call_count = value.as_u64(),
                "usage_of_run" => facts.usage_of_run = value.is_true(),
                "reused" => facts.reused = value.is_true(),
                "glue" => facts.glue = value.is_true(),
                "in_child_process" => facts.in_child_process = value.is_true(),
                "started_by_call" => facts.is_in_call = true,
                "inferred" => facts.inferred = value.is_true(),
                "untimed" => facts.untimed = value.is_true(),
                "reads" => facts.reads = Some(value),
                "writes" => facts.writes = Some(value),
                "named_files" => facts.named_files = Some(value),
                "used_steps" => facts.used_steps = Some(value).filter(|list| list.is_array()),
                "via" => facts.has_via = value.is_array(),
                "effects" => facts.effects = Some(value).filter(|list| list.is_array()),
                "source_ids" => facts.source_ids = Some(value),
                _ => {}
            }
        }
        facts
    }

    /// Whether it says that permission for the step was refused, and names nothing that it wrote.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self.status.as_deref(), Some("denied" | "declined"))
            && self.outcome() == Some(Outcome::Failed)
            && self.writes.is_none_or(|writes| writes.items().next().is_none())
    }

    /// Whether a subagent took the step. A run's agent has an id too, and may be the only one.
    pub(crate) fn is_of_subagent(&self) -> bool {
        self.agent_id.is_some() && self.run_id.is_none()
    }

    /// How the step ended: by `success`, else `exit_code`, else the word in `status` or `outcome`.
    pub(crate) fn outcome(&self) -> Option<Outcome> {
        let worked = self.success.or(self.exit_code.map(|code| code == 0.0));
        if let Some(worked) = worked {
            return Some(if worked { Outcome::Succeeded } else { Outcome::Failed });
        }
        let word = self.status.as_ref().or(self.outcome_word.as_ref())?;
        Some(match word.to_ascii_lowercase().as_str() {
            "ok" | "success" | "succeeded" | "completed" | "done" => Outcome::Succeeded,
            "failed" | "failure" | "error" | "timeout" | "aborted" | "declined" | "denied" => {
                Outcome::Failed
            }
            _ => Outcome::Other,
        })
    }
}

/// Reads `usage`. `None` unless it has at least one count.
fn usage(value: Json<'_>) -> Option<Usage> {
    let mut usage = Usage::default();
    for (key, value) in value.members() {
        match key {
            "input" => usage.input = value.as_u64(),
            "output" => usage.output = value.as_u64(),
            "cache_read" => usage.cache_read = value.as_u64(),
            "cache_write" => usage.cache_write = value.as_u64(),
            "estimated" => usage.estimated = value.is_true(),
            "cache_write_1h" => usage.cache_write_1h = value.as_u64(),
            "web_searches" => usage.web_searches = value.as_u64().and_then(|n| n.try_into().ok()),
            "tier" => usage.tier = value.as_str().and_then(|name| ServiceTier::named(&name)),
            "us_only" => usage.us_only = value.is_true(),
            _ => {}
        }
    }
    usage.has_count().then_some(usage)
}
