//! Reads each record of a rollout by its type.

use super::reader::{CodexReader, CurrentRecord, Subagent, Thread, ThreadIndex};
use super::usage::UsageRow;
use crate::error::Result;
use crate::event::{Kind, Timestamp};
use crate::import::file::TranscriptFile;
use crate::import::formats::common::counter::Counter;
use crate::import::input::json::RawObject;
use crate::import::input::transcript::{JsonRecord, TranscriptReader};
use crate::import::output::event::Origin;

/// How the client starts a `user` message that nobody typed.
const INJECTED_OPENINGS: [&str; 6] = [
    "<environment_context>",
    "<user_instructions>",
    "# AGENTS.md instructions",
    "<turn_aborted>",
    "<subagent_notification>",
    "<user_shell_command>",
];

/// The `event_msg` types that only repeat a response item.
const REDUNDANT_EVENTS: [&str; 9] = [
    "user_message",
    "agent_message",
    "agent_reasoning",
    "agent_reasoning_raw_content",
    "exec_command_end",
    "patch_apply_end",
    "item_started",
    "item_completed",
    "context_compacted",
];

impl CodexReader<'_, '_> {
    /// Reads a rollout of the main agent, and before each record, what subagents did until then.
    pub(super) fn read_rollout(&mut self, file: &TranscriptFile) -> Result<()> {
        let thread = self.threads.len();
        self.threads.push(Thread { id: file.session.clone(), ..Thread::default() });
        let mut rollout = TranscriptReader::open(&file.path)?;
        while let Some(record) = rollout.next(self.report)? {
            let fields = record.fields();
            if let Some(time) = fields.time() {
                self.read_subagents_until(Some(time))?;
            }
            self.read_record(thread, &record, &fields)?;
        }
        Ok(())
    }

    /// Reads what the subagents did up to `until`; with no limit, all of it.
    pub(super) fn read_subagents_until(&mut self, until: Option<Timestamp>) -> Result<()> {
        self.unopened_files.sort_by_key(|file| file.started);
        let has_started = |file: &mut &TranscriptFile| {
            until.is_none_or(|until| file.started.is_some_and(|started| started < until))
        };
        let started: Vec<_> = self.unopened_files.extract_if(.., has_started).collect();
        for file in started {
            self.open_subagent(file)?;
        }
        while let Some((thread, record)) =
            self.subagent_records.next_until(until, self.report, |_, _| true)?
        {
            self.read_record(thread, &record, &record.fields())?;
        }
        Ok(())
    }

    fn open_subagent(&mut self, file: &TranscriptFile) -> Result<()> {
        let described = file.subagent.clone().unwrap_or_default();
        let parent_id = file.forked_from.as_ref();
        let subagent = Subagent {
            parent: self.threads.iter().rposition(|thread| Some(&thread.id) == parent_id),
            parent_id: parent_id.filter(|id| **id != file.session).cloned(),
            agent_type: described.agent_type,
            is_spawned: false,
        };
        self.subagent_records.add(self.threads.len(), &file.path)?;
        self.threads.push(Thread {
            id: described.id,
            subagent: Some(subagent),
            ..Thread::default()
        });
        Ok(())
    }

    fn read_record(
        &mut self,
        index: ThreadIndex,
        record: &JsonRecord,
        fields: &RawObject<'_>,
    ) -> Result<()> {
        let origin = Origin { record, time: fields.time() };
        let current = CurrentRecord { origin, thread: index, ordinal: fields.count("ordinal") };
        let kind = fields.kind();
        let payload = fields.object("payload");
        let thread = &mut self.threads[index];
        if current
            .ordinal
            .zip(thread.first_own_ordinal)
            .is_some_and(|(at, first_own)| at < first_own)
        {
            // The record is a copy of the parent's. A later repeat of its usage must not be counted.
            if let Some(row) = UsageRow::of(&payload) {
                thread.repeated_rows.is_repeat(&row);
            }
            return Ok(());
        }
        if matches!(kind.as_str(), "session_meta" | "turn_context") {
            thread.folder = payload.string("cwd").or(thread.folder.take());
            thread.model = payload.name("model").or(thread.model.take());
        }
        match kind.as_str() {
            "response_item" => self.read_response_item(current, &payload),
            "event_msg" => self.read_event_message(current, &payload),
            "token_usage_record" => self.read_usage_row(current, &payload),
            "compacted" => {
                let step = origin
                    .event(Kind::CheckpointSaved, "")
                    .set("checkpoint_type", "compaction")
                    .content("summary", payload.text("message"));
                self.add_input_step(current, "compacted", step)
            }
            // The first header is the file's own. A later one came with the parent's history.
            "session_meta" if thread.has_header => Ok(()),
            "session_meta" => {
                thread.has_header = true;
                thread.first_own_ordinal = payload.count("subagent_history_start_ordinal");
                self.keep_record(current, &kind)
            }
            "" if fields.has("record_type") => Ok(()),
            "" => self.keep_record(current, "header"),
            _ if fields.has("payload") => self.keep_record(current, &kind),
            _ => self.read_response_item(current, fields),
        }
    }

    /// Reads an `event_msg`: something that the client did or showed.
    fn read_event_message(
        &mut self,
        current: CurrentRecord<'_>,
        payload: &RawObject<'_>,
    ) -> Result<()> {
        let kind = payload.kind();
        let thread = &mut self.threads[current.thread];
        match kind.as_str() {
            "token_count" => self.read_usage_row(current, payload),
            "task_started" | "turn_started" => {
                if let Some(turn_id) = payload.name("turn_id") {
                    thread.turn_id = turn_id;
                    thread.positions = Counter::default();
                }
                thread.response = None;
                Ok(())
            }
            "task_complete" | "turn_complete" => {
                if !thread.subagent.as_ref().is_some_and(|subagent| subagent.is_spawned) {
                    return Ok(());
                }
                let result = current
                    .origin
                    .event(Kind::ResultReceived, "")
                    .set("status", "completed")
                    .content("output", payload.text("last_agent_message"));
                self.add_input_step(current, "result", result)
            }
            "turn_aborted" | "error" => {
                let error = current
                    .origin
                    .event(Kind::ErrorOccurred, "")
                    .set("error_type", &kind)
                    .content("message", payload.text("message").or(payload.text("reason")));
                self.add_input_step(current, &kind, error)
            }
            _ if REDUNDANT_EVENTS.contains(&kind.as_str()) => Ok(()),
            _ => self.keep_record(current, &format!("event_msg/{kind}")),
        }
    }

    /// Reads an item of the conversation: something that the model wrote or was shown.
    fn read_response_item(
        &mut self,
        current: CurrentRecord<'_>,
        item: &RawObject<'_>,
    ) -> Result<()> {
        let kind = item.kind();
        match (kind.as_str(), item.name("role").as_deref()) {
            ("message", Some("assistant")) => {
                self.add_model_output(current, "text", item.text("content"))
            }
            ("reasoning", _) => {
                let text = item.text("summary").or(item.text("content"));
                self.add_model_output(current, "thinking", text)
            }
            ("message", role) => {
                let text = item.text("content");
                let start = text.as_deref().unwrap_or_default().trim_start();
                let is_injected =
                    INJECTED_OPENINGS.iter().any(|opening| start.starts_with(opening));
                if role == Some("user") && !is_injected {
                    let prompt =
                        current.origin.event(Kind::TaskAssigned, "").content("prompt", text);
                    self.add_input_step(current, "prompt", prompt)
                } else {
                    let instructions = current.origin.context("", "instructions", text);
                    self.add_input_step(current, "context", instructions)
                }
            }
            _ if kind.ends_with("_call") => self.read_tool_call(current, item),
            _ if kind.ends_with("_output") => self.read_tool_output(current, item),
            _ => self.keep_record(current, &format!("response_item/{kind}")),
        }
    }

    /// Keeps the current record, which is no step, as a source record.
    fn keep_record(&mut self, current: CurrentRecord<'_>, record_type: &str) -> Result<()> {
        let position = self.next_position(current, record_type);
        let key = format!("{position}~{}", self.threads[current.thread].id);
        self.emit(current.origin.source_record(record_type, key))
    }
}
