//! A request to a model: which model, and its turns, each with its place in the body.

use std::ops::Range;
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;
use serde_json::Value;
use serde_json::value::RawValue;

use super::anthropic::Messages;
use super::api::Api;
use super::chat::ChatCompletions;
use super::gemini::GenerateContent;
use super::responses::Responses;
use super::turn::{Role, ToolCall, ToolResult, Turn};

/// The end of the path of each kind of model call. Its group is the model, if the path names one.
const ENDPOINTS: [(&str, &dyn Api); 6] = [
    (r"(?:/deployments/([^/]+)(?:/chat)?)?/(?:completions|embeddings)", &ChatCompletions),
    (r"/responses", &Responses),
    (r"/messages", &Messages),
    (r"/model/(.*(?:anthropic|arn).*)/invoke(?:-with-response-stream)?", &Messages),
    (r"/publishers/anthropic/models/([^/]+):(?:rawPredict|streamRawPredict)", &Messages),
    (r"/models/([^/]+):(?:generateContent|streamGenerateContent)", &GenerateContent),
];

/// The format that `url` speaks if it is a model's, and the model if it names one.
pub(in crate::run) fn api_at(url: &str) -> Option<(&'static dyn Api, Option<&str>)> {
    static PATTERNS: LazyLock<Vec<(Regex, &dyn Api)>> = LazyLock::new(|| {
        let compiled = |(end, api): (_, _)| Some((Regex::new(&format!("{end}/*$")).ok()?, api));
        ENDPOINTS.into_iter().filter_map(compiled).collect()
    });
    let path = url.split(['?', '#']).next()?;
    PATTERNS.iter().find_map(|(pattern, api)| {
        Some((*api, pattern.captures(path)?.get(1).map(|model| model.as_str())))
    })
}

/// The format and the model of a POST to `url`, if it is a call of one. No turn is read for this.
pub(in crate::run) fn model_called(url: &str, body: &[u8]) -> Option<(&'static dyn Api, String)> {
    let members = serde_json::from_slice(body).ok()?;
    model_in(url, &members)
}

fn model_in(url: &str, members: &Members<'_>) -> Option<(&'static dyn Api, String)> {
    let (api, in_url) = api_at(url)?;
    let named = members.get("model").and_then(|name| serde_json::from_str(name.get()).ok());
    let model: String = named.or(in_url.map(|name| name.replace("%3A", ":")))?;
    (!model.is_empty()).then(|| (api, model.chars().take(200).collect()))
}

/// The members of a request, each as its JSON.
type Members<'a> = IndexMap<String, &'a RawValue>;

/// The body of a call of a model.
pub(in crate::run) struct Request<'a> {
    pub(in crate::run) api: &'static dyn Api,
    pub(in crate::run) model: String,
    /// Whether it asks for server-sent events.
    pub(in crate::run) is_stream: bool,
    pub(in crate::run) turns: Vec<Turn>,
    /// The JSON of each turn.
    pub(in crate::run) turn_texts: Vec<&'a str>,
    body: &'a str,
    pub(super) members: Members<'a>,
}

impl<'a> Request<'a> {
    /// Reads the body of a POST to `url`. `None` unless it is a call of a model.
    pub(in crate::run) fn read(url: &str, body: &'a [u8]) -> Option<Self> {
        api_at(url)?;
        let body = str::from_utf8(body).ok()?;
        let members: Members<'_> = serde_json::from_str(body).ok()?;
        let (api, model) = model_in(url, &members)?;
        let turn_texts: Vec<_> = match members.get(api.turns_member()) {
            Some(list) => serde_json::from_str(list.get()).unwrap_or_else(|_| vec![*list]),
            None => Vec::new(),
        };
        let turn_texts: Vec<_> = turn_texts.into_iter().map(RawValue::get).collect();
        let turn = |json: &&str| api.read_turn(&serde_json::from_str(json).unwrap_or_default());
        Some(Self {
            api,
            model,
            is_stream: members.get("stream").is_some_and(|stream| stream.get() == "true")
                || url.contains("alt=sse"),
            turns: turn_texts.iter().map(turn).collect(),
            turn_texts,
            body,
            members,
        })
    }

    /// Whether it has the member `name`, with something in it.
    pub(in crate::run) fn has(&self, name: &str) -> bool {
        self.members.get(name).is_some_and(|value| !["null", "[]"].contains(&value.get()))
    }

    /// The turns of the model's last reply. It is empty, at 0, if the model has not spoken.
    pub(in crate::run) fn last_reply(&self) -> Range<usize> {
        let is_models = |turn: &Turn| turn.role == Role::Model;
        let end = self.turns.iter().rposition(is_models).map_or(0, |last| last + 1);
        self.turns[..end].iter().rposition(|turn| !is_models(turn)).map_or(0, |at| at + 1)..end
    }

    /// What has been added since the model's last reply.
    pub(in crate::run) fn new_turns(&self) -> &[Turn] {
        &self.turns[self.last_reply().end..]
    }

    /// For each of `calls`, its result among the new turns.
    pub(in crate::run) fn results_of(&self, calls: &[ToolCall]) -> Vec<Option<&ToolResult>> {
        let mut left: Vec<_> = self.new_turns().iter().flat_map(Turn::results).collect();
        let mut take = |call| Some(left.remove(left.iter().position(|it| it.answers(call))?));
        calls.iter().map(&mut take).collect()
    }

    /// The body, cut after each member and each turn. The pieces add up to all of it.
    pub(in crate::run) fn pieces(&self) -> Vec<&'a str> {
        let values = self.members.values().map(|value| value.get());
        let values = values.chain(self.turn_texts.iter().copied());
        let mut ends: Vec<_> = values.map(|value| self.span(value).end).collect();
        ends.extend([0, self.body.len()]);
        ends.sort_unstable();
        ends.dedup();
        ends.windows(2).map(|piece| &self.body[piece[0]..piece[1]]).collect()
    }

    /// The body with `turns` in place of its own. All else keeps its bytes, and so its order.
    pub(in crate::run) fn with_turns(&self, turns: &[String]) -> String {
        let Some(list) = self.members.get(self.api.turns_member()) else {
            return self.body.to_owned();
        };
        // One prompt can be given as a string, but not inside a list.
        let as_message = |turn: &String| match serde_json::from_str(turn) {
            Ok(Value::String(_)) => format!(r#"{{"role":"user","content":{turn}}}"#),
            _ => turn.clone(),
        };
        let turns: Vec<_> = turns.iter().map(as_message).collect();
        let Range { start, end } = self.span(list.get());
        format!("{}[{}]{}", &self.body[..start], turns.join(","), &self.body[end..])
    }

    /// Where `part`, which was borrowed from the body, lies in it.
    fn span(&self, part: &str) -> Range<usize> {
        let start = part.as_ptr().addr() - self.body.as_ptr().addr();
        start..start + part.len()
    }
}
