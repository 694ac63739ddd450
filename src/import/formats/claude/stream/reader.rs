//! Reads each record of a stream by its type, and the prompts and responses among them.

use foldhash::HashSet;

use super::known_calls::Calls;
use super::record_types::{BOOKKEEPING, NOTICES, record_type};
use super::totals::Totals;
use crate::event::Timestamp;
use crate::import::formats::claude::record_types::{injected_type, split_leading_context};
use crate::import::formats::common::anthropic::{
    block_text, blocks_of, keep_other_block, server_result,
};
use crate::import::formats::conversation::{
    AgentRecord, Conversation, MAIN_AGENT, Prompt, Response,
};
use crate::import::input::json::RawObject;
use crate::import::input::transcript::JsonRecord;
use crate::import::output::sink::SessionSink;
use crate::import::report::ImportReport;

/// Tells a conversation what the records of one session say.
pub(super) struct StreamReader<'r> {
    pub(super) conversation: Conversation,
    pub(super) calls: Calls,
    pub(super) totals: Totals<'r>,
    /// The agents that have had a response since they last finished.
    pub(super) busy_agents: HashSet<String>,
    /// Whether the last record was a compaction, so that the next may be its summary.
    is_after_compaction: bool,
    /// Whether the turn has had an error, which its result repeats.
    has_error: bool,
}

/// When a record's message was made, or else when it was printed.
pub(super) fn time_of(record: &RawObject<'_>) -> Option<Timestamp> {
    record.time().or_else(|| Timestamp::parse(&record.name("written_at")?))
}

impl<'r> StreamReader<'r> {
    /// The conversation in `records`, which is to be added to the session of `sink`.
    pub(super) fn read(
        records: &'r [JsonRecord],
        sink: &'r SessionSink<'r>,
        report: &mut ImportReport,
    ) -> Conversation {
        let mut reader = Self {
            conversation: Conversation::default(),
            calls: Calls::foreseen_in(records),
            totals: Totals::new(sink),
            busy_agents: HashSet::default(),
            is_after_compaction: false,
            has_error: false,
        };
        let mut keys = RecordKeys::default();
        // Two files can be copies of one run.
        let mut seen = HashSet::default();
        for record in records {
            let fields = record.fields();
            let key = keys.next(record, &fields);
            if seen.insert(key.clone()) {
                reader.read_record(record, &fields, &key, report);
            }
        }
        reader.totals.finish(&mut reader.conversation, report);
        reader.conversation
    }

    fn read_record(
        &mut self,
        record: &'r JsonRecord,
        fields: &RawObject<'_>,
        key: &str,
        report: &mut ImportReport,
    ) {
        let kind = record_type(fields);
        let main = AgentRecord::new(record, time_of(fields), MAIN_AGENT);
        let is_after_compaction = std::mem::take(&mut self.is_after_compaction);
        let has_step = matches!(kind.as_str(), "user" | "assistant" | "system/compact_boundary");
        let agent = if has_step { self.agent_of(main, fields) } else { MAIN_AGENT.to_owned() };
        let at = AgentRecord { agent: &agent, ..main };
        match kind.as_str() {
            "user" => self.read_user_message(at, fields, key, is_after_compaction),
            "assistant" => self.read_response(record, at, fields, key),
            "stream_event" => self.totals.read_partial_message(fields),
            "result" => self.read_result(at, fields, key, report),
            "system/compact_boundary" => {
                let trigger = fields.object("compact_metadata").name("trigger");
                self.conversation.compaction(at, key, trigger.as_deref(), None);
                self.is_after_compaction = true;
            }
            _ => self.read_notice(at, fields, key, &kind),
        }
    }

    /// Reads a record that is no step of its own.
    fn read_notice(&mut self, at: AgentRecord<'_>, fields: &RawObject<'_>, key: &str, kind: &str) {
        let is_notice = kind.strip_prefix("system/").is_some_and(|it| NOTICES.contains(&it));
        if !is_notice && !BOOKKEEPING.contains(&kind) {
            return self.conversation.keep_unknown(at, key, kind);
        }
        self.conversation.keep(at, key, kind);
        if let Some(mode) = fields.name("permissionMode") {
            self.conversation.set_permission_mode(Some(mode));
        }
        match kind {
            "system/init" => {
                self.totals.note_start();
                if let Some(folder) = fields.string("cwd") {
                    self.conversation.place(at, &format!("{key}:place"), folder, None);
                }
            }
            "system/task_started" => self.read_task_start(at, fields),
            "system/task_notification" => self.read_task_end(at, fields, key),
            _ => {}
        }
    }

    /// Reads a `user` record, which holds tool results, injected text or a prompt.
    fn read_user_message(
        &mut self,
        at: AgentRecord<'_>,
        fields: &RawObject<'_>,
        key: &str,
        is_after_compaction: bool,
    ) {
        let (results, others): (Vec<_>, Vec<_>) = (blocks_of(&fields.object("message"))
            .into_iter())
        .partition(|block| block.object().kind() == "tool_result");
        self.read_tool_results(at, fields, &results);
        if others.is_empty() && !results.is_empty() {
            return;
        }
        let text = others.into_iter().map(block_text).collect::<Vec<_>>().join("\n");
        let (is_replay, is_busy) =
            (fields.is_true("isReplay"), self.busy_agents.contains(at.agent));
        let context_type = match injected_type(fields, &text) {
            _ if !results.is_empty() => Some("with_result"),
            None if is_after_compaction && !is_replay => Some("compaction_summary"),
            // Old versions do not mark what they inject, but they do mark each prompt that they repeat.
            None if fields.is_true("isSynthetic") || (is_busy && !is_replay) => {
                Some("instructions")
            }
            context_type => context_type,
        };
        if let Some(context_type) = context_type {
            return self.conversation.context(at, key, context_type, Some(text));
        }
        let (context, typed) = split_leading_context(&text);
        let prompt = Prompt {
            text: Some(typed.to_owned()),
            context: Some(context.to_owned()).filter(|context| !context.is_empty()),
            is_mid_turn: is_busy,
        };
        self.conversation.prompt(at, key, prompt);
    }

    /// Reads an `assistant` record, which is all or part of a response.
    fn read_response(
        &mut self,
        record: &'r JsonRecord,
        at: AgentRecord<'_>,
        fields: &RawObject<'_>,
        record_key: &str,
    ) {
        let message = fields.object("message");
        let model = message.name("model");
        if model.as_deref() == Some("<synthetic>") {
            return self.read_synthetic_response(at, fields, record_key);
        }
        let key = message.name("id").unwrap_or_else(|| record_key.to_owned());
        self.busy_agents.insert(at.agent.to_owned());
        self.totals.add_response(record, at, &key, &message);
        self.conversation.response(at, &key, Response { model, ..Response::default() });
        for (number, block) in (1..).zip(blocks_of(&message)) {
            let (fields, mut part) = (block.object(), Response::default());
            let answered = fields.name("tool_use_id").filter(|id| self.conversation.has_call(id));
            match (fields.kind().as_str(), answered) {
                ("tool_use" | "server_tool_use" | "mcp_tool_use", _) => {
                    self.read_tool_use(at, &fields, format!("{record_key}:{number}"));
                }
                ("thinking", _) => part.thinking = fields.string("thinking"),
                ("text" | "", _) => part.text = Some(block_text(block)),
                (_, Some(id)) => self.conversation.result(at, &id, server_result(&fields)),
                (kind, None) => keep_other_block(&mut self.conversation, at, record_key, kind),
            }
            self.conversation.response(at, &key, part);
        }
    }

    /// Reads a response that the client wrote in the model's place. Only an API error is a step.
    fn read_synthetic_response(&mut self, at: AgentRecord<'_>, fields: &RawObject<'_>, key: &str) {
        let text = fields.object("message").text("content");
        if fields.get("error").is_none() && !text.iter().any(|text| text.starts_with("API Error")) {
            return self.conversation.keep(at, key, "assistant/synthetic");
        }
        self.has_error |= at.agent == MAIN_AGENT;
        self.conversation.error(at, key, "api_error", text);
    }

    /// Reads the record that ends a turn.
    fn read_result(
        &mut self,
        at: AgentRecord<'_>,
        fields: &RawObject<'_>,
        key: &str,
        report: &mut ImportReport,
    ) {
        self.conversation.keep(at, key, "result");
        self.busy_agents.remove(MAIN_AGENT);
        let is_known_error = std::mem::take(&mut self.has_error);
        let error_type = match fields.name("subtype").filter(|name| name.starts_with("error_")) {
            None if fields.is_true("is_error") && !is_known_error => Some("api_error".to_owned()),
            subtype => subtype,
        };
        if let Some(error_type) = error_type {
            let message = fields.text("errors").or_else(|| fields.text("result"));
            self.conversation.error(at, &format!("{key}:error"), &error_type, message);
        }
        self.note_silent_subagents(at);
        self.totals.read_result(&mut self.conversation, at, fields, key, report);
    }
}

/// Gives records their keys. Old versions give them no `uuid`, or one for all parts of a message.
#[derive(Default)]
struct RecordKeys<'r> {
    last_record: Option<&'r JsonRecord>,
    /// The latest `uuid` in the file, or else the id of its first response.
    last_id: String,
    records_since: usize,
}

impl<'r> RecordKeys<'r> {
    fn next(&mut self, record: &'r JsonRecord, fields: &RawObject<'_>) -> String {
        let last_record = self.last_record.replace(record);
        if last_record.is_some_and(|last| last.file != record.file) {
            (self.last_id, self.records_since) = (String::new(), 0);
        }
        let is_repeat = last_record.is_some_and(|last| last.json == record.json);
        if let Some(uuid) = fields.name("uuid").filter(|uuid| is_repeat || *uuid != self.last_id) {
            (self.last_id, self.records_since) = (uuid.clone(), 0);
            return uuid;
        }
        // The id of its first response tells this run from the session's others.
        if let Some(id) = fields.object("message").name("id").filter(|_| self.last_id.is_empty()) {
            self.last_id = id;
        }
        self.records_since += 1;
        format!("{}#{}", self.last_id, self.records_since)
    }
}
