//! The calls of models, and their tokens.
//!
//! Recent versions write a `session.usage_record` for each call, just before its message. Earlier ones
//! give a message only its output tokens, and leave the rest to the [totals](super::totals).

use super::reader::{CopilotReader, CurrentResponse, SourceEvent};
use super::totals::Tokens;
use crate::event::Usage;
use crate::import::formats::conversation::{AgentRecord, Response};
use crate::import::input::json::{RawJson, RawObject};

impl CopilotReader {
    /// Reads a message, which may be one of several that one call gave.
    pub(super) fn read_response(&mut self, event: &SourceEvent<'_>) {
        let SourceEvent { at, data, .. } = event;
        let id = data.name("apiCallId").or_else(|| data.name("requestId"));
        let (text, output) = (data.text("content"), data.count("outputTokens"));
        let state = self.state(at.agent);
        // After a notification, the client fetches a result with a message of its own making.
        let is_from_client =
            state.is_notified && id.is_none() && text.is_none() && output.is_none();
        if !is_from_client {
            let is_same_call = |current: &CurrentResponse| match (&current.id, &id) {
                (Some(current), Some(id)) if current == id => true,
                _ => !current.has_message || data.count("chunkIndex") > Some(0),
            };
            let current = state.response.take().filter(is_same_call);
            let has_usage = current.as_ref().is_some_and(|current| current.has_usage);
            let key = current.map_or_else(|| event.key.to_owned(), |current| current.key);
            state.model = data.name("model").or(state.model.take());
            let response = Response {
                model: state.model.clone(),
                usage: output.filter(|_| !has_usage).map(|_| Usage { output, ..Usage::default() }),
                text,
                thinking: data.text("reasoningText").or(state.thinking.take()),
                ..Response::default()
            };
            state.response =
                Some(CurrentResponse { key: key.clone(), id, has_message: true, has_usage });
            if !has_usage {
                self.totals.add_partial_call(&key, response.model.clone(), output);
            }
            self.conversation.response(*at, &key, response);
        }
        for request in data.items("toolRequests").into_iter().map(RawJson::object) {
            self.read_request(event, &request);
        }
    }

    pub(super) fn read_reasoning(&mut self, SourceEvent { at, data, .. }: &SourceEvent<'_>) {
        let thinking = data.text("content");
        let state = self.state(at.agent);
        match state.response.as_ref().map(|current| current.key.clone()) {
            Some(key) => {
                self.conversation.response(*at, &key, Response { thinking, ..Response::default() })
            }
            None => state.thinking = thinking,
        }
    }

    pub(super) fn read_usage(&mut self, SourceEvent { at, key, data }: &SourceEvent<'_>) {
        let counts = data.object("usage");
        let state = self.state(at.agent);
        let purpose = match counts.name("interactionType").as_deref() {
            None | Some("conversation-agent" | "conversation-subagent" | "conversation-user") => {
                None
            }
            Some("conversation-compaction") => Some("compaction"),
            Some(_) => Some("background"),
        };
        state.has_compaction_usage |= purpose == Some("compaction");
        let mut key = (*key).to_owned();
        if purpose.is_none() {
            let id = counts.name("apiCallId");
            let message = state.response.take().filter(|it| !it.has_usage && it.id == id);
            let has_message = message.is_some();
            key = message.map_or(key, |message| message.key);
            state.response =
                Some(CurrentResponse { key: key.clone(), id, has_message, has_usage: true });
        }
        self.totals.add_whole_call(&key, counts.name("model"), Tokens::of(&counts));
        self.add_model_call(*at, &key, &counts, purpose);
    }

    /// Reads the end of a compaction, whose tokens the totals leave out.
    pub(super) fn read_compaction(&mut self, SourceEvent { at, key, data }: &SourceEvent<'_>) {
        if data.get("compactionTokensUsed").is_some() && !self.state(at.agent).has_compaction_usage
        {
            let counts = data.object("compactionTokensUsed");
            self.add_model_call(*at, &format!("{key}:usage"), &counts, Some("compaction"));
        }
        if data.flag("success") == Some(false) {
            return self.conversation.error(*at, key, "compaction_failed", data.text("error"));
        }
        let trigger = data.name("trigger").map(|it| if it == "manual" { "manual" } else { "auto" });
        self.conversation.compaction(*at, key, trigger, data.text("summaryContent"));
    }

    /// Adds a call of a model of which `counts` has the tokens.
    pub(super) fn add_model_call(
        &mut self,
        at: AgentRecord<'_>,
        key: &str,
        counts: &RawObject<'_>,
        purpose: Option<&'static str>,
    ) {
        let model = counts.name("model").or_else(|| self.state(at.agent).model.clone());
        let response =
            Response { model, usage: Tokens::of(counts).usage(), purpose, ..Response::default() };
        self.conversation.response(at, key, response);
    }
}
