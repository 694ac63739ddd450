//! Finds a task's requests to the model, and joins what its two files say of each.

use super::history::{parts_of, usage_of};
use super::results::{Part, split_request};
use super::shown::Shown;
use crate::event::Usage;
use crate::import::formats::cline::{time_of, usage_in};
use crate::import::formats::common::counter::Counter;
use crate::import::formats::conversation::{AgentRecord, MAIN_AGENT};
use crate::import::input::json::RawObject;
use crate::import::input::transcript::JsonRecord;

pub(super) const TOKEN_FIELDS: [&str; 4] = ["tokensIn", "tokensOut", "cacheReads", "cacheWrites"];
/// The providers whose count of input Cline passes on with the cache's tokens still in it.
const INPUT_INCLUDES_CACHE: [&str; 12] = [
    "openai",
    "openai-codex",
    "litellm",
    "lmstudio",
    "xai",
    "zai",
    "qwen",
    "doubao",
    "fireworks",
    "requesty",
    "hicap",
    "oca",
];

/// One request to the model, and what came of it.
pub(super) struct Request<'a> {
    pub(super) key: String,
    pub(super) at: AgentRecord<'a>,
    pub(super) parts: Vec<Part>,
    /// The model's message in the history, if that has it.
    pub(super) answer: Option<RawObject<'a>>,
    /// Its own shown message, and those up to the next request's. Empty if there is only a history.
    pub(super) shown: &'a [Shown<'a>],
}

impl Request<'_> {
    /// Its model and tokens. `models` are the metadata's entries on which was used from when.
    pub(super) fn model_and_usage(
        &self,
        models: &[RawObject<'_>],
    ) -> (Option<String>, Option<Usage>) {
        let shown = self.shown.first();
        let messages = self.answer.iter().chain(shown.map(|message| &message.fields));
        let info = messages.map(|it| it.object("modelInfo")).find(|info| info.has("modelId"));
        // The metadata notes a model just after the request that first uses it has been shown.
        let until = self.shown.get(1).or(shown).and_then(|message| message.fields.integer("ts"));
        let count = models.partition_point(|entry| entry.integer("ts") <= until);
        let noted =
            models.get(count.saturating_sub(1)).filter(|_| until.is_some() || models.len() == 1);
        let (model, provider) = match (info, noted) {
            (Some(info), _) => (info.name("modelId"), info.string("providerId")),
            (None, Some(entry)) => (entry.name("model_id"), entry.string("model_provider_id")),
            (None, None) => (None, None),
        };
        let includes_cache = provider.is_some_and(|it| INPUT_INCLUDES_CACHE.contains(&&*it));
        // The oldest versions give the tokens in a message of their own.
        let reports =
            self.shown.iter().filter(|it| it.is_request() || it.kind == "api_req_finished");
        let usage = match shown {
            Some(_) => reports
                .filter_map(|it| usage_in(&it.details(), TOKEN_FIELDS, includes_cache))
                .next(),
            None => self.answer.as_ref().and_then(|answer| usage_of(answer, includes_cache)),
        };
        (model, usage)
    }
}

pub(super) fn record_at(record: &JsonRecord) -> AgentRecord<'_> {
    AgentRecord::new(record, time_of(&record.fields()), MAIN_AGENT)
}

/// The message at `index` of the history, if it has this `role`.
fn message_at<'a>(history: &'a [JsonRecord], index: usize, role: &str) -> Option<RawObject<'a>> {
    Some(history.get(index)?.fields()).filter(|it| it.string("role").is_some_and(|it| it == role))
}

pub(super) fn requests_in_history(history: &[JsonRecord]) -> Vec<Request<'_>> {
    let request = |(index, record)| {
        let answer = message_at(history, index, "assistant");
        let follows_user = index > 0 && message_at(history, index - 1, "user").is_some();
        let (parts, answer) = match message_at(history, index, "user") {
            Some(message) => (parts_of(&message), message_at(history, index + 1, "assistant")),
            None => (Vec::new(), Some(answer.filter(|_| !follows_user)?)),
        };
        Some(Request {
            key: format!("request:#{index}"),
            at: record_at(record),
            parts,
            answer,
            shown: &[],
        })
    };
    history.iter().enumerate().filter_map(request).collect()
}

/// The requests among `shown`, which starts with one, each with its messages in the history.
pub(super) fn shown_requests<'a>(
    shown: &'a [Shown<'a>],
    history: &'a [JsonRecord],
) -> Vec<Request<'a>> {
    let groups: Vec<_> = shown.chunk_by(|_, next| !next.is_request()).collect();
    let (mut positions, mut next_position, mut keys) = (Vec::new(), 0, Counter::default());
    for group in &groups {
        // It gives the position of the last message before its own. The oldest versions do not.
        let given = group[0].fields.integer("conversationHistoryIndex");
        let position = given.and_then(|it| usize::try_from(it + 1).ok()).unwrap_or(next_position);
        let has_reply = group[1..].iter().any(Shown::is_in_reply) || group[0].details().has("cost");
        next_position = position + if has_reply { 2 } else { 0 };
        positions.push(position);
    }
    let request = |(index, group): (usize, &&'a [Shown<'a>])| {
        let position = positions[index];
        // A request that failed is made again, and the history keeps only the last try.
        let is_repeated = positions.get(index + 1).is_some_and(|next| *next <= position);
        let question = message_at(history, position, "user");
        let shown_parts =
            || split_request(&group[0].details().string("request").unwrap_or_default());
        Request {
            key: key_of("request", &group[0], &mut keys),
            at: record_at(group[0].record),
            answer: message_at(history, position + 1, "assistant").filter(|_| !is_repeated),
            parts: question.map_or_else(shown_parts, |message| parts_of(&message)),
            shown: group,
        }
    };
    groups.iter().enumerate().map(request).collect()
}

/// The key of a shown message. Two can have the same time.
pub(super) fn key_of(kind: &str, message: &Shown<'_>, keys: &mut Counter) -> String {
    let key = format!("{kind}:{}", message.fields.integer("ts").unwrap_or_default());
    match keys.next(&key) {
        1 => key,
        number => format!("{key}/{number}"),
    }
}
