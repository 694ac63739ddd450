//! What the proxy reports to the recorder.

use std::time::Instant;

use axum::body::Bytes;
use reqwest::{Method, StatusCode, Url};
use serde_json::{Value, json};

use crate::event::Kind;
use crate::run::identity::{Identity, StepId, WorkKind};
use crate::run::message::ReportedStep;
use crate::run::models::{Api, Reply, ToolCall};

/// One request that the proxy has passed on.
pub(super) struct Exchange {
    pub(super) id: StepId,
    /// The name that its reply will have.
    pub(super) reply_id: String,
    pub(super) started: Instant,
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) body: Bytes,
    /// Its format and model, if it is a call of one.
    pub(super) model: Option<(&'static dyn Api, String)>,
}

/// As much of a reply as came.
pub(super) struct Received<'a> {
    /// `None` if there was no reply.
    pub(super) status: Option<StatusCode>,
    pub(super) body: &'a [u8],
    pub(super) is_whole: bool,
}

impl Exchange {
    /// Its address, without the query and the password, either of which can hold a key.
    pub(super) fn address(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.url.path())
    }

    /// Whether it is not understood, and may change something.
    pub(super) fn is_effect(&self) -> bool {
        let path = self.url.path();
        let only_counts =
            ["count_tokens", "countTokens", "input_tokens"].iter().any(|it| path.ends_with(it));
        self.model.is_none() && !self.method.is_safe() && !only_counts
    }

    /// What is known of it before it is sent.
    pub(super) fn before_reply(&self) -> ReportedStep {
        let host = self.url.host_str().unwrap_or_default();
        let name = self
            .model
            .as_ref()
            .map_or_else(|| format!("{} {host}", self.method), |it| it.1.clone());
        let mut step = ReportedStep::new(self.id, json!({ "name": name, "stack": [name] }));
        step.add_item("url", format!("{} {}", self.method, self.address()));
        let kind = if self.model.is_some() { WorkKind::Model } else { WorkKind::Request };
        let (reply_id, is_effect) = (self.reply_id.clone(), self.is_effect());
        step.identity = Some(Identity { kind, id: self.id, reply_id, is_effect, ..<_>::default() });
        step
    }

    /// Its step. `reply` is what a model's reply says.
    pub(super) fn step(&self, received: &Received<'_>, reply: Option<&Reply>) -> ReportedStep {
        let mut step = self.before_reply();
        let error = match reply.and_then(|reply| reply.error.as_deref()) {
            _ if received.status.is_some_and(|status| status.as_u16() >= 400) => None,
            None if !received.is_whole => Some("aborted"),
            error => error,
        };
        let success =
            error.is_none() && received.status.is_some_and(|status| status.as_u16() < 400);
        let calls: Vec<_> = reply.iter().flat_map(|reply| &reply.calls).collect();
        let names: Vec<_> = calls.iter().map(|call| &call.name).collect();
        let fields = json!({
            "success": success,
            "status": error,
            "http_status": received.status.map(|status| status.as_u16()),
            "duration_ms": self.started.elapsed().as_micros() as f64 / 1000.0,
            "model": self.model.as_ref().map(|(_, model)| model),
            "usage": reply.and_then(|reply| reply.usage),
            "tool_calls": (!names.is_empty()).then_some(names),
            "not_understood": self.model.is_none().then_some(true),
            "effects": if self.is_effect() { json!(["network"]) } else { json!([]) },
        });
        add_fields(&mut step, fields);
        step.add_item("request", self.body.to_vec());
        step.add_item("response", received.body);
        if let Some(reply) = reply {
            step.event = Kind::LlmCalled.name().map(Into::into);
            step.add_item("text", reply.text.as_str());
            step.add_item(
                "calls",
                if calls.is_empty() { String::new() } else { json!(calls).to_string() },
            );
            step.identity.iter_mut().for_each(|identity| identity.can_be_served = success);
        }
        step
    }
}

/// Adds the members of the object `fields` that are not null to the data of `step`.
pub(super) fn add_fields(step: &mut ReportedStep, fields: Value) {
    if let Value::Object(fields) = fields {
        step.data.extend(fields.into_iter().filter(|(_, value)| !value.is_null()));
    }
}

/// The intent of a tool call that the program is about to hear of, and may then run at once.
pub(super) fn tool_intent(
    id: StepId,
    reply_id: &str,
    index: usize,
    call: &ToolCall,
) -> ReportedStep {
    let mut intent = ReportedStep::new(id, json!({ "name": call.name, "stack": [call.name] }));
    intent.identity = Some(Identity::of_seen_tool(id, reply_id, index, &call.name));
    intent
}
