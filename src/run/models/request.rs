//! A request to a model: which model, and its turns, each with its place in the body.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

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
    #[derive(serde::Deserialize)]
    struct Named<'a> {
        #[serde(borrow)]
        model: Option<&'a RawValue>,
    }
    let api = api_at(url)?;
    let Named { model } = serde_json::from_slice(body).ok()?;
    Some((api.0, model_name(api.1, model.map(RawValue::get))?))
}

fn model_name(in_url: Option<&str>, json_in_body: Option<&str>) -> Option<String> {
    let named = json_in_body.and_then(|json| serde_json::from_str(json).ok());
    let model: String = named.or(in_url.map(|name| name.replace("%3A", ":")))?;
    (!model.is_empty()).then(|| model.chars().take(200).collect())
}

/// Reads requests, and skips the turns that one shares with a recent one.
///
/// Each call sends the whole conversation again, so to parse them all would take quadratic time.
#[derive(Default)]
pub(in crate::run) struct RequestReader {
    /// The latest last.
    recent: Vec<KnownTurns>,
}

/// The start of a body, up to its last turn, and the turns in that.
#[derive(Default)]
struct KnownTurns {
    text: String,
    spans: Vec<Range<usize>>,
    turns: Vec<Arc<Turn>>,
}

impl RequestReader {
    /// So many conversations can go on side by side.
    const MAX_RECENT: usize = 16;

    /// Reads the body of a POST to `url`. `None` unless it is a call of a model.
    pub(in crate::run) fn read<'a>(&mut self, url: &str, body: &'a [u8]) -> Option<Request<'a>> {
        api_at(url)?;
        let body = str::from_utf8(body).ok()?;
        let goes_on = |known: &KnownTurns| !known.turns.is_empty() && body.starts_with(&known.text);
        let found = self.recent.iter().rposition(goes_on).map(|at| self.recent.remove(at));
        let resumed = found.and_then(|known| Some((Request::after(&known, url, body)?, known)));
        let afresh = || Some((Request::after(&KnownTurns::default(), url, body)?, <_>::default()));
        let (request, mut known) = resumed.or_else(afresh)?;
        // The last turn is left out, since a program may take a mark for the cache off it.
        if let [earlier @ .., last] = request.turn_texts.as_slice() {
            let text = &body[..span_in(body, last).start];
            known.text.push_str(text.get(known.text.len()..)?);
            known.spans = earlier.iter().map(|turn| span_in(body, turn)).collect();
            known.turns = request.turns[..earlier.len()].to_vec();
            self.recent.drain(..self.recent.len().saturating_sub(Self::MAX_RECENT - 1));
            self.recent.push(known);
        }
        Some(request)
    }
}

/// The body of a call of a model.
pub(in crate::run) struct Request<'a> {
    pub(in crate::run) api: &'static dyn Api,
    pub(in crate::run) model: String,
    /// Whether it asks for server-sent events.
    pub(in crate::run) is_stream: bool,
    pub(in crate::run) turns: Vec<Arc<Turn>>,
    /// The JSON of each turn.
    pub(in crate::run) turn_texts: Vec<&'a str>,
    body: &'a str,
    /// The JSON of each member.
    pub(super) members: BTreeMap<String, &'a str>,
}

impl<'a> Request<'a> {
    /// Reads one request by itself. See [`RequestReader::read`].
    pub(in crate::run) fn read(url: &str, body: &'a [u8]) -> Option<Self> {
        RequestReader::default().read(url, body)
    }

    /// Reads `body`, which starts with `known`, by parsing it with the known turns cut out.
    fn after(known: &KnownTurns, url: &str, body: &'a str) -> Option<Self> {
        let (api, model_in_url) = api_at(url)?;
        let cut = known.spans.first().map_or(0..0, |first| first.start..known.text.len());
        let shortened = [&body[..cut.start], &body[cut.end..]].concat();
        let in_body = |value: &RawValue| {
            let Range { start, end } = span_in(&shortened, value.get());
            let moved = |at: usize, is_after: bool| if is_after { at + cut.len() } else { at };
            &body[moved(start, start >= cut.start)..moved(end, end > cut.start)]
        };
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(&shortened).ok()?;
        let new_turns = match members.get(api.turns_member()) {
            Some(list) => serde_json::from_str(list.get()).unwrap_or_else(|_| vec![*list]),
            None => Vec::new(),
        };
        // The known turns were in another list, if this body names its list twice, or is of another format.
        if !cut.is_empty()
            && new_turns.first().is_none_or(|it| span_in(&shortened, it.get()).start != cut.start)
        {
            return None;
        }
        let turn =
            |json: &&RawValue| api.read_turn(&serde_json::from_str(json.get()).unwrap_or_default());
        let known_texts = known.spans.iter().map(|span| &body[span.clone()]);
        let members: BTreeMap<_, _> =
            members.into_iter().map(|(name, it)| (name, in_body(it))).collect();
        Some(Self {
            api,
            model: model_name(model_in_url, members.get("model").copied())?,
            is_stream: members.get("stream") == Some(&"true") || url.contains("alt=sse"),
            turns: known
                .turns
                .iter()
                .cloned()
                .chain(new_turns.iter().map(turn).map(Arc::new))
                .collect(),
            turn_texts: known_texts.chain(new_turns.into_iter().map(in_body)).collect(),
            body,
            members,
        })
    }

    /// Whether it has the member `name`, with something in it.
    pub(in crate::run) fn has(&self, name: &str) -> bool {
        self.members.get(name).is_some_and(|json| !["null", "[]"].contains(json))
    }

    /// The turns of the model's last reply. It is empty, at 0, if the model has not spoken.
    pub(in crate::run) fn last_reply(&self) -> Range<usize> {
        let is_models = |turn: &Arc<Turn>| turn.role == Role::Model;
        let end = self.turns.iter().rposition(is_models).map_or(0, |last| last + 1);
        self.turns[..end].iter().rposition(|turn| !is_models(turn)).map_or(0, |at| at + 1)..end
    }

    /// What has been added since the model's last reply.
    pub(in crate::run) fn new_turns(&self) -> &[Arc<Turn>] {
        &self.turns[self.last_reply().end..]
    }

    /// For each of `calls`, its result among the new turns.
    pub(in crate::run) fn results_of(&self, calls: &[ToolCall]) -> Vec<Option<&ToolResult>> {
        let mut left: Vec<_> = self.new_turns().iter().flat_map(|turn| turn.results()).collect();
        let mut take = |call| Some(left.remove(left.iter().position(|it| it.answers(call))?));
        calls.iter().map(&mut take).collect()
    }

    /// The body, cut after each member and each turn. The pieces add up to all of it.
    pub(in crate::run) fn pieces(&self) -> Vec<&'a str> {
        let values = self.members.values().chain(&self.turn_texts);
        let mut ends: Vec<_> = values.map(|value| span_in(self.body, value).end).collect();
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
        let Range { start, end } = span_in(self.body, list);
        format!("{}[{}]{}", &self.body[..start], turns.join(","), &self.body[end..])
    }
}

/// Where `part`, which was borrowed from `whole`, lies in it.
fn span_in(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}
