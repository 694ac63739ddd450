//! A model's reply, streamed or not: its words, its tool calls, its tokens and any error.

use serde::Serialize;
use serde_json::{Map, Value};

use super::api::{Api, overwrite};
use super::stream::{as_stream, events_in, is_last_event};
use super::turn::{ToolCall, items, text};
use crate::event::{ServiceTier, Usage};

/// What a reply said.
#[derive(Serialize)]
pub(in crate::run) struct Reply {
    pub(in crate::run) text: String,
    pub(in crate::run) calls: Vec<ToolCall>,
    pub(in crate::run) usage: Option<Usage>,
    /// The kind of error that it reports. One can follow a status of 200, in mid-stream.
    pub(in crate::run) error: Option<String>,
    /// Whether it has the event that ends a stream.
    pub(in crate::run) has_ended: bool,
    /// The reply as it would have come with no stream.
    #[serde(skip)]
    pub(in crate::run) whole: Value,
}

impl Reply {
    /// Reads as much of a reply as `body` holds.
    pub(in crate::run) fn read(api: &dyn Api, body: &[u8]) -> Self {
        let (events, whole) = match serde_json::from_slice(body) {
            Ok(Value::Array(events)) => (events, None),
            Ok(whole) => (Vec::new(), Some(whole)),
            Err(_) => (events_in(body), None),
        };
        let whole = whole.unwrap_or_else(|| api.assemble(&events));
        let turns: Vec<_> = api.turns_of(&whole).iter().map(|turn| api.read_turn(turn)).collect();
        let error = events.iter().chain([&whole]).find_map(error_in);
        Self {
            text: turns.iter().flat_map(|turn| turn.texts()).collect(),
            calls: turns.iter().flat_map(|turn| turn.calls()).cloned().collect(),
            usage: usage_of(&whole),
            error,
            has_ended: events.iter().any(is_last_event),
            whole,
        }
    }
}

/// The tool calls that one event of a stream names. Their arguments may be still to come.
pub(in crate::run) fn calls_announced_by(api: &dyn Api, event: &Value) -> Vec<ToolCall> {
    let turns = api.turns_of(&api.assemble(std::slice::from_ref(event)));
    let calls = |turn| api.read_turn(turn).calls().cloned().collect::<Vec<_>>();
    turns.iter().flat_map(calls).filter(|call| !call.name.is_empty()).collect()
}

/// The body that gives `whole` to a request, and its content type.
pub(in crate::run) fn reply_body(
    api: &dyn Api,
    whole: &Value,
    is_stream: bool,
) -> (String, &'static str) {
    if is_stream {
        (as_stream(&api.events_of(whole)), "text/event-stream")
    } else {
        (whole.to_string(), "application/json")
    }
}

fn error_in(event: &Value) -> Option<String> {
    let error = [&event["error"], &event["response"]["error"]].into_iter().find(|it| !it.is_null());
    let has_failed = matches!(text(&event["type"]), "error" | "response.failed")
        || event["status"] == "failed"
        || items(&event["choices"]).iter().any(|choice| choice["finish_reason"] == "error");
    if error.is_none() && !has_failed {
        return None;
    }
    // It goes into the log itself, so it has to be a name and not a message.
    let is_name = |name: &&str| {
        (1..=60).contains(&name.len()) && name.chars().all(|it| it.is_alphanumeric() || it == '_')
    };
    let error = error.unwrap_or(event);
    let names = [&error["code"], &error["type"], &error["status"]];
    Some(names.into_iter().map(text).find(is_name).unwrap_or("error").to_owned())
}

/// Four counts that do not overlap. OpenAI and Google count cached tokens as input too.
fn usage_of(reply: &Value) -> Option<Usage> {
    let mut reported = Map::new();
    overwrite(&mut reported, reply.get("usage").unwrap_or(&reply["usageMetadata"]));
    let reported = Value::from(reported);
    let count = |pointers: &[&str]| {
        let mut counts = pointers.iter().filter_map(|pointer| reported.pointer(pointer)?.as_u64());
        counts.find(|count| *count < 1 << 50)
    };
    let cached = count(&[
        "/prompt_tokens_details/cached_tokens",
        "/input_tokens_details/cached_tokens",
        "/cachedContentTokenCount",
    ]);
    let written = count(&[
        "/prompt_tokens_details/cache_write_tokens",
        "/input_tokens_details/cache_write_tokens",
    ]);
    let input = count(&["/prompt_tokens", "/input_tokens", "/promptTokenCount"]);
    let output = count(&["/completion_tokens", "/output_tokens", "/candidatesTokenCount"]);
    let buckets = [
        input.map(|input| input.saturating_sub(cached.unwrap_or(0) + written.unwrap_or(0))),
        [output, count(&["/thoughtsTokenCount"])].into_iter().flatten().reduce(|a, b| a + b),
        cached.or(count(&["/cache_read_input_tokens"])),
        written.or(count(&["/cache_creation_input_tokens"])),
    ];
    let tokens = buckets.iter().any(Option::is_some).then(|| Usage::from_buckets(buckets))?;
    let usage = tokens.with_billing_details(
        |object, name| count(&[&format!("/{object}/{name}")]),
        |name| reported[name].as_str().map(Into::into),
    );
    // OpenAI gives the tier beside the usage.
    Some(Usage { tier: usage.tier.or(ServiceTier::named(text(&reply["service_tier"]))), ..usage })
}
