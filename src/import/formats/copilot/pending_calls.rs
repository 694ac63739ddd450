//! The calls that have been asked for, and have no result yet.

use crate::import::formats::conversation::Decider;
use crate::import::input::json::RawObject;
use foldhash::HashMap;

/// A call that has no result yet.
#[derive(Default)]
pub(super) struct PendingCall {
    /// Its id in the conversation.
    pub(super) id: String,
    pub(super) agent: String,
    /// Whether it asks for a subagent that works on after it has returned.
    pub(super) is_for_background: bool,
    pub(super) has_subagent: bool,
    pub(super) tool: String,
    pub(super) is_typed_by_person: bool,
    /// Whether its start was written before any message that asks for it.
    pub(super) lacks_request: bool,
    pub(super) is_refused: bool,
    pub(super) decided_by: Option<Decider>,
}

/// The calls that have no result yet.
#[derive(Default)]
pub(super) struct PendingCalls {
    /// By the source's id, which a model may give to several calls.
    pub(super) by_id: HashMap<String, Vec<PendingCall>>,
    /// The id of the call that each request for permission is about.
    pub(super) requests: HashMap<String, String>,
}

impl PendingCalls {
    /// The place among the calls with the source's `id` of the latest by `agent`, or else of the latest.
    fn position(&self, agent: &str, id: &str) -> Option<usize> {
        const MAX_SEARCHED: usize = 64;
        let calls = self.by_id.get(id)?;
        let back = calls.iter().rev().take(MAX_SEARCHED).position(|call| call.agent == agent);
        calls.len().checked_sub(1 + back.unwrap_or(0))
    }

    pub(super) fn get(&mut self, agent: &str, id: &str) -> Option<&mut PendingCall> {
        let position = self.position(agent, id)?;
        self.by_id.get_mut(id)?.get_mut(position)
    }

    pub(super) fn take(&mut self, agent: &str, id: &str) -> Option<PendingCall> {
        let position = self.position(agent, id)?;
        Some(self.by_id.get_mut(id)?.remove(position))
    }

    pub(super) fn note_request(&mut self, data: &RawObject<'_>) {
        let call = data.object("permissionRequest").name("toolCallId");
        self.requests.extend(data.name("requestId").zip(call));
    }

    pub(super) fn note_decision(&mut self, agent: &str, data: &RawObject<'_>) {
        let requested = data.name("requestId").and_then(|request| self.requests.remove(&request));
        let id = data.name("toolCallId").or(requested).unwrap_or_default();
        let Some(call) = self.get(agent, &id) else { return };
        let decision = data.object("result").name("kind").unwrap_or_default();
        call.is_refused = decision.starts_with("denied");
        // A program that drives the client can answer as a person does, so only the source tells.
        call.decided_by = match (data.name("decisionSource").as_deref(), decision.as_str()) {
            (Some("human_response"), _) => Some(Decider::Person),
            (_, "denied-by-permission-request-hook") => Some(Decider::Hook),
            (Some("host_policy"), _)
            | (_, "denied-by-rules" | "denied-by-content-exclusion-policy") => Some(Decider::Rule),
            (Some("unattended_fallback" | "assisted_approval"), _) => Some(Decider::Mode),
            _ => None,
        };
    }
}
