//! Counts a stream's tokens, each once.
//!
//! A response is printed before its output is counted, and many calls are not printed at all: the
//! last of a subagent, compactions, and the client's own. A result has exact totals for each model,
//! which cover all of those. So the tokens go on a step for the turn, and a response has its own
//! only if no result covers it.
//!
//! The totals in `modelUsage` run on from turn to turn, and in some versions from run to run.

use std::collections::BTreeMap;

use foldhash::HashMap;
use indexmap::IndexMap;

use crate::event::{Timestamp, Usage};
use crate::import::formats::common::anthropic::usage_of;
use crate::import::formats::conversation::{AgentRecord, Conversation, MAIN_AGENT, Response};
use crate::import::input::json::RawObject;
use crate::import::input::transcript::JsonRecord;
use crate::import::output::sink::SessionSink;
use crate::import::report::ImportReport;

/// In the key of a total, it comes before the model's name.
const TOTAL: &str = ":total:";

/// Tokens by the name of their model, which is empty if it is not known.
type ByModel = BTreeMap<String, Usage>;

/// A response that no result has covered yet.
struct OpenResponse<'r> {
    record: &'r JsonRecord,
    time: Option<Timestamp>,
    agent: String,
    model: String,
    /// It has no `output` unless that is known to be final.
    usage: Option<Usage>,
}

/// The tokens of one session, as far as it has been read.
pub(super) struct Totals<'r> {
    sink: &'r SessionSink<'r>,
    /// By their keys.
    open: IndexMap<String, OpenResponse<'r>>,
    /// How many of those came before the client last started a turn or a run.
    open_before_start: usize,
    /// For each agent's call, the id of the response whose parts are being printed.
    streaming: HashMap<Option<String>, String>,
    /// The running totals in the last result.
    last_running: Option<ByModel>,
    /// All that the session has counted, in its log or in this import.
    counted: ByModel,
    /// Whether the turn has had a response of a subagent.
    has_subagent: bool,
}

impl<'r> Totals<'r> {
    pub(super) fn new(sink: &'r SessionSink<'r>) -> Self {
        let (mut counted, mut of_responses) = (ByModel::new(), Usage::default());
        for (key, entry) in sink.ledger().by_key() {
            match (key.split_once(TOTAL), entry.usage()) {
                (Some((_, model)), Some(usage)) => add_to(&mut counted, model, &usage),
                // A step is also listed under the longer keys of its amendments.
                (None, Some(usage)) if !key.contains(':') => {
                    of_responses = sum(&of_responses, &usage)
                }
                _ => {}
            }
        }
        if let Some(model) = entry_for(&counted, "") {
            add_to(&mut counted, &model, &of_responses);
        }
        Self {
            sink,
            open: IndexMap::new(),
            open_before_start: 0,
            streaming: HashMap::default(),
            last_running: None,
            counted,
            has_subagent: false,
        }
    }

    pub(super) fn note_start(&mut self) {
        self.open_before_start = self.open.len();
    }

    /// Takes note of `message`, which is all or part of the response `key`.
    pub(super) fn add_response(
        &mut self,
        record: &'r JsonRecord,
        at: AgentRecord<'_>,
        key: &str,
        message: &RawObject<'_>,
    ) {
        let is_final = message.get("stop_reason").is_some();
        let usage = stated_usage(message)
            .map(|usage| Usage { output: usage.output.filter(|_| is_final), ..usage });
        self.has_subagent |= at.agent != MAIN_AGENT;
        let response = self.open.entry(key.to_owned()).or_insert_with(|| OpenResponse {
            record,
            time: at.origin.time,
            agent: at.agent.to_owned(),
            model: message.name("model").unwrap_or_default(),
            usage,
        });
        response.usage = usage.filter(|_| is_final).or(response.usage);
    }

    /// Reads a `stream_event`, for the final counts of a response.
    pub(super) fn read_partial_message(&mut self, record: &RawObject<'_>) {
        let (event, call) = (record.object("event"), record.name("parent_tool_use_id"));
        if let Some(id) = event.object("message").name("id") {
            self.streaming.insert(call, id);
        } else if let Some(last) = stated_usage(&event)
            && let Some(response) = self.streaming.get(&call).and_then(|id| self.open.get_mut(id))
        {
            let first = response.usage.unwrap_or_default();
            response.usage = Some(combine(&first, &last, Ord::max));
        }
    }

    /// Adds a step for each model that was used since the last result.
    pub(super) fn read_result(
        &mut self,
        conversation: &mut Conversation,
        at: AgentRecord<'_>,
        result: &RawObject<'_>,
        key: &str,
        report: &mut ImportReport,
    ) {
        let main_loop = usage_of(&result.object("usage"));
        let mut turn = self.tokens_of_turn(conversation, at, result, report);
        let mut calls = HashMap::<String, u64>::default();
        let mut hourly_writes = HashMap::<String, u64>::default();
        let main_model = entry_for(&turn, &self.main_model());
        for (key, response) in std::mem::take(&mut self.open) {
            let Some(model) = entry_for(&turn, &response.model) else {
                self.count_alone(conversation, &key, &response);
                continue;
            };
            // An import in the middle of the turn has given it tokens of its own.
            if let Some(own) = self.sink.entry(&key).and_then(|entry| entry.usage()) {
                turn.entry(model).and_modify(|total| *total = difference(total, &own));
                self.count_alone(conversation, &key, &response);
                continue;
            }
            if let Some(written) = response.usage.and_then(|usage| usage.cache_write_1h) {
                let all = hourly_writes.entry(model.clone()).or_default();
                *all = all.saturating_add(written);
            }
            *calls.entry(model).or_default() += 1;
        }
        (self.open_before_start, self.has_subagent) = (0, false);
        for (model, mut usage) in turn.into_iter().filter(|(_, usage)| size(usage) > 0) {
            usage.cache_write_1h = usage.cache_write_1h.or(hourly_writes.get(&model).copied());
            if let Some(main_loop) = main_loop.filter(|_| main_model.as_ref() == Some(&model)) {
                (usage.tier, usage.us_only) = (main_loop.tier, main_loop.us_only);
            }
            let key = format!("{key}{TOTAL}{model}");
            if !self.sink.is_old(&key) {
                add_to(&mut self.counted, &model, &usage);
            }
            let call_count = calls.get(&model).copied();
            conversation.total(at, &key, Some(model), usage, call_count);
        }
    }

    /// The tokens since the last result. Each open response that they leave out is counted alone.
    fn tokens_of_turn(
        &mut self,
        conversation: &mut Conversation,
        at: AgentRecord<'_>,
        result: &RawObject<'_>,
        report: &mut ImportReport,
    ) -> ByModel {
        let main_loop = usage_of(&result.object("usage")).unwrap_or_default();
        let running = by_model(&result.object("modelUsage"));
        let turn = if size(&total(running.values())) > 0 {
            let turn = match result.get("model_usage_since_last_result") {
                Some(turn) => by_model(&turn.object()),
                None => self.increase(&running, &main_loop, at, result, report),
            };
            self.last_running = Some(running);
            turn
        } else {
            // The oldest versions have a total only for the main agent.
            self.count_alone_where(conversation, |_, response| response.agent != MAIN_AGENT);
            // In some of them it has the tokens of only the last response.
            if !covers(&main_loop, &self.open_tokens(self.open_before_start)) {
                let count = self.open.len();
                self.count_alone_where(conversation, |position, _| position + 1 < count);
            }
            let model = self.main_model();
            ByModel::from_iter((size(&main_loop) > 0).then_some((model, main_loop)))
        };
        // A run that was killed has no result, and the next does not cover it.
        if !covers(&total(turn.values()), &self.open_tokens(0)) {
            let before_start = self.open_before_start;
            self.count_alone_where(conversation, |position, _| position < before_start);
        }
        turn
    }

    /// The part of the `running` totals that is new.
    ///
    /// Nothing says whether a resumed run goes on from the earlier totals. It is taken to, if the
    /// difference is enough for the responses that it shows.
    fn increase(
        &self,
        running: &ByModel,
        main_loop: &Usage,
        at: AgentRecord<'_>,
        result: &RawObject<'_>,
        report: &mut ImportReport,
    ) -> ByModel {
        let index = result.count("result_index");
        let shown = self.open_tokens(self.open_before_start);
        let since = |before: &ByModel| {
            let is_part = |(model, usage)| running.get(model).is_some_and(|now| covers(now, usage));
            let turn: ByModel = (running.iter())
                .map(|(model, now)| {
                    (model.clone(), before.get(model).map_or(*now, |it| difference(now, it)))
                })
                .collect();
            let all = total(turn.values());
            // Results that were held back for a subagent all have the same totals.
            let is_same_run = index.map_or(size(&all) == 0 && self.open.is_empty(), |it| it > 0);
            let is_enough = is_same_run || (covers(&all, main_loop) && covers(&all, &shown));
            (!before.is_empty() && before.iter().all(is_part) && is_enough).then_some(turn)
        };
        let turn = since(&self.counted).or_else(|| since(self.last_running.as_ref()?));
        turn.unwrap_or_else(|| {
            let main_model = entry_for(running, &self.main_model()).and_then(|it| running.get(&it));
            let has_more = main_model.is_some_and(|all| all.cache_read > main_loop.cache_read);
            if has_more && index == Some(0) && !self.has_subagent {
                let message = "its totals have tokens of calls that it does not show; if it was \
                    resumed or forked, they include the earlier runs";
                report.warn(&at.origin.record.file, Some(at.origin.record.line), message);
            }
            running.clone()
        })
    }

    /// Gives their own tokens to the responses of a run that ended with no result.
    pub(super) fn finish(&mut self, conversation: &mut Conversation, report: &mut ImportReport) {
        let Some((_, last)) = self.open.last().filter(|_| !self.sink.is_running) else { return };
        let message = "the run has no result, so some of its tokens are not recorded";
        report.warn(&last.record.file, None, message);
        self.count_alone_where(conversation, |_, _| true);
    }

    /// Gives their own tokens to the open responses that are chosen, by position and content.
    fn count_alone_where(
        &mut self,
        conversation: &mut Conversation,
        is_chosen: impl Fn(usize, &OpenResponse<'_>) -> bool,
    ) {
        let before_start = std::mem::take(&mut self.open_before_start);
        for (position, (key, response)) in std::mem::take(&mut self.open).into_iter().enumerate() {
            if is_chosen(position, &response) {
                self.count_alone(conversation, &key, &response);
            } else {
                self.open_before_start += usize::from(position < before_start);
                self.open.insert(key, response);
            }
        }
    }

    fn count_alone(&self, conversation: &mut Conversation, key: &str, response: &OpenResponse<'_>) {
        // Its total takes off what the log has, so that must stay as it is.
        let usage = self.sink.entry(key).and_then(|entry| entry.usage()).or(response.usage);
        let at = AgentRecord::new(response.record, response.time, &response.agent);
        conversation.response(at, key, Response { usage, ..Response::default() });
    }

    /// The sum for the open responses, from the one at `start` on.
    fn open_tokens(&self, start: usize) -> Usage {
        total(self.open.values().skip(start).filter_map(|response| response.usage.as_ref()))
    }

    /// The model of the main agent's last response. Empty if there is none.
    fn main_model(&self) -> String {
        let last = self.open.values().rfind(|response| response.agent == MAIN_AGENT);
        last.map(|response| response.model.clone()).unwrap_or_default()
    }
}

/// The `usage` of `object`. `None` if all its counts are 0, as from a gateway that has none.
fn stated_usage(object: &RawObject<'_>) -> Option<Usage> {
    usage_of(&object.object("usage")).filter(|usage| size(usage) > 0)
}

/// Reads an object such as `modelUsage`.
fn by_model(models: &RawObject<'_>) -> ByModel {
    const MAX_MODELS: usize = 100;
    const BUCKETS: [&str; 4] =
        ["inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"];
    let mut all = ByModel::new();
    for (mut model, counts) in models.members().take(MAX_MODELS) {
        let counts = counts.object();
        let tokens = Usage::from_buckets(BUCKETS.map(|name| counts.count(name)));
        let searches = counts.count("webSearchRequests").filter(|count| *count > 0);
        let hourly = counts.count("cacheCreationEphemeral1hInputTokens");
        model.truncate(model.floor_char_boundary(200));
        let usage = Usage {
            cache_write_1h: hourly.filter(|_| tokens.cache_write > Some(0)),
            web_searches: searches.and_then(|count| count.try_into().ok()),
            ..tokens
        };
        add_to(&mut all, &model, &usage);
    }
    all
}

/// The name in `totals` for the `model` of a response, or else that of the most tokens.
///
/// Totals go by the name that was asked for, which may be an alias or have a suffix such as `[1m]`.
fn entry_for(totals: &ByModel, model: &str) -> Option<String> {
    let rank = |(name, usage): &(&String, &Usage)| {
        (*name == model, name.contains(model) || model.contains(*name), size(usage))
    };
    totals.iter().max_by_key(rank).map(|(name, _)| name.clone())
}

fn add_to(totals: &mut ByModel, model: &str, usage: &Usage) {
    totals.entry(model.to_owned()).and_modify(|all| *all = sum(all, usage)).or_insert(*usage);
}

fn total<'a>(usages: impl Iterator<Item = &'a Usage>) -> Usage {
    usages.fold(Usage::default(), |all, usage| sum(&all, usage))
}

fn size(usage: &Usage) -> u64 {
    usage.buckets().into_iter().flatten().fold(0, u64::saturating_add)
}

/// Whether `all` has at least as many tokens of each kind as `part`.
fn covers(all: &Usage, part: &Usage) -> bool {
    all.buckets()
        .into_iter()
        .zip(part.buckets())
        .all(|(all, part)| all.unwrap_or(0) >= part.unwrap_or(0))
}

fn sum(a: &Usage, b: &Usage) -> Usage {
    combine(a, b, |a, b| a.or(b).map(|_| a.unwrap_or(0).saturating_add(b.unwrap_or(0))))
}

fn difference(all: &Usage, part: &Usage) -> Usage {
    combine(all, part, |all, part| Some(all?.saturating_sub(part.unwrap_or(0))))
}

/// Applies `each` to the counts that `a` and `b` have of each kind.
fn combine(a: &Usage, b: &Usage, each: fn(Option<u64>, Option<u64>) -> Option<u64>) -> Usage {
    let searches = each(a.web_searches.map(u64::from), b.web_searches.map(u64::from));
    Usage {
        input: each(a.input, b.input),
        output: each(a.output, b.output),
        cache_read: each(a.cache_read, b.cache_read),
        cache_write: each(a.cache_write, b.cache_write),
        cache_write_1h: each(a.cache_write_1h, b.cache_write_1h),
        web_searches: searches.filter(|count| *count > 0).and_then(|count| count.try_into().ok()),
        ..*a
    }
}
