//! Reads each record of a rollout by its type.

use super::reader::{CodexReader, CurrentRecord};
use super::record_types::{Author, is_known, is_repeat};
use super::thread::{Subagent, Thread, ThreadIndex};
use super::usage::UsageRow;
use crate::error::Result;
use crate::event::{Kind, Timestamp};
use crate::import::file::TranscriptFile;
use crate::import::formats::common::counter::Counter;
use crate::import::input::json::RawObject;
use crate::import::input::transcript::JsonRecord;
use crate::import::output::event::Origin;

impl Thread {
    /// Takes in the settings that a record states.
    fn read_settings(&mut self, settings: &RawObject<'_>) {
        self.folder = settings.string("cwd").or(self.folder.take());
        self.model = settings.name("model").or(self.model.take());
        self.read_permissions(settings);
    }

    fn read_permissions(&mut self, settings: &RawObject<'_>) {
        // A policy with options is an object whose one key is its name.
        let with_options =
            settings.object("approval_policy").members().next().map(|(name, _)| name);
        self.permission_mode =
            settings.name("approval_policy").or(with_options).or(self.permission_mode.take());
        let sandbox = settings.object("sandbox_policy");
        self.sandbox =
            sandbox.name("type").or_else(|| sandbox.name("mode")).or(self.sandbox.take());
    }

    /// Goes back to before its last `count` prompts, which the model then no longer sees.
    fn roll_back(&mut self, count: u64) {
        let kept = self.before_prompts.len().saturating_sub(count.try_into().unwrap_or(usize::MAX));
        if let Some(frontier) = self.before_prompts.drain(kept..).next() {
            self.frontier = frontier;
            self.response = None;
            self.is_rolled_back = true;
        }
    }
}

impl CodexReader<'_, '_> {
    /// Reads a rollout of the main agent, and before each record, what subagents did until then.
    pub(super) fn read_rollout(&mut self, file: &TranscriptFile) -> Result<()> {
        let resumed = self.threads.iter().position(|thread| thread.file == file.path);
        let thread = resumed.unwrap_or_else(|| {
            self.threads.push(Thread {
                id: file.session.clone(),
                file: file.path.clone(),
                ..Thread::default()
            });
            self.threads.len() - 1
        });
        let mut rollout = self.sink.open(&file.path)?;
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
        self.subagent_records.add(self.threads.len(), self.sink.open(&file.path)?);
        self.threads.push(Thread {
            id: described.id,
            file: file.path.clone(),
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
        let parent_time =
            self.threads[index].parent().and_then(|parent| self.threads[parent].last_time);
        // The parent's later steps are in the log without this record, which a whole reading has to note.
        if self.sink.is_resumed()
            && kind == "response_item"
            && origin.time.is_some()
            && origin.time < parent_time
        {
            return Err(self.sink.start_again());
        }
        let thread = &mut self.threads[index];
        thread.last_time = origin.time.or(thread.last_time);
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
            let folder_before = thread.folder.clone();
            thread.read_settings(&payload);
            if let Some(folder) = thread.folder.clone().filter(|_| thread.folder != folder_before) {
                let key = format!("{}:place#{}", thread.id, record.line);
                let agent = if thread.subagent.is_some() { &thread.id } else { "" };
                let place =
                    origin.working_in(key, agent, folder, payload.object("git").string("branch"));
                self.emit(place)?;
            }
        }
        let thread = &mut self.threads[index];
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
                thread.has_turn_failed = false;
                Ok(())
            }
            "task_complete" | "turn_complete" => self.read_end_of_turn(current, payload),
            "turn_aborted" | "error" => {
                thread.has_turn_failed |= kind == "error";
                self.give_up_early_outputs(current.thread)?;
                let error = current
                    .origin
                    .event(Kind::ErrorOccurred, "")
                    .set("error_type", &kind)
                    .content("message", payload.text("message").or(payload.text("reason")));
                self.add_input_step(current, &kind, error)
            }
            "item_completed" => self.read_finished_action(current, &payload.object("item")),
            "exec_command_end" | "patch_apply_end" => self.read_finished_action(current, payload),
            _ if is_repeat(&kind) => Ok(()),
            _ => {
                match kind.as_str() {
                    "thread_rolled_back" => {
                        thread.roll_back(payload.count("num_turns").unwrap_or(0))
                    }
                    "thread_settings_applied" => {
                        thread.read_permissions(&payload.object("thread_settings"))
                    }
                    _ => {}
                }
                self.keep_record(current, &format!("event_msg/{kind}"))
            }
        }
    }

    /// Reads the end of a turn, which may hold the only sign that the model's API failed.
    fn read_end_of_turn(
        &mut self,
        current: CurrentRecord<'_>,
        payload: &RawObject<'_>,
    ) -> Result<()> {
        self.give_up_early_outputs(current.thread)?;
        let had_failed = std::mem::take(&mut self.threads[current.thread].has_turn_failed);
        let error = payload.get("error");
        if let Some(error) = error.filter(|_| !had_failed) {
            let step = current
                .origin
                .event(Kind::ErrorOccurred, "")
                .set("error_type", "api_error")
                .content("message", error.object().text("message").or_else(|| Some(error.text())));
            self.add_input_step(current, "api_error", step)?;
        }
        if !self.threads[current.thread]
            .subagent
            .as_ref()
            .is_some_and(|subagent| subagent.is_spawned)
        {
            return Ok(());
        }
        let result = current
            .origin
            .event(Kind::ResultReceived, "")
            .set("status", if error.is_some() { "failed" } else { "completed" })
            .correcting(&["status"])
            .content("output", payload.text("last_agent_message"));
        self.add_input_step(current, "result", result)
    }

    /// Reads a message that the model was given.
    fn read_message(
        &mut self,
        current: CurrentRecord<'_>,
        role: Option<&str>,
        text: Option<String>,
    ) -> Result<()> {
        let author = match role {
            Some("user") => Author::of(text.as_deref().unwrap_or_default()),
            _ => Author::Client,
        };
        let instructions = |text| current.origin.context("", "instructions", text);
        match author {
            Author::User => {
                let thread = &mut self.threads[current.thread];
                thread.before_prompts.push(thread.frontier.clone());
                let prompt = current.origin.event(Kind::TaskAssigned, "").content("prompt", text);
                self.add_input_step(current, "prompt", prompt)
            }
            Author::ClientAsPrompt => {
                self.add_input_step(current, "prompt", instructions(text).set("injected", true))
            }
            Author::Client => self.add_input_step(current, "context", instructions(text)),
        }
    }

    /// Reads an item of the conversation: something that the model wrote or was shown.
    fn read_response_item(
        &mut self,
        current: CurrentRecord<'_>,
        item: &RawObject<'_>,
    ) -> Result<()> {
        let kind = item.kind();
        if kind == "message" {
            self.give_up_early_outputs(current.thread)?;
        }
        match (kind.as_str(), item.name("role").as_deref()) {
            ("message", Some("assistant")) => {
                self.add_model_output(current, "text", item.text("content"))
            }
            ("reasoning", _) => {
                let text = item.text("summary").or(item.text("content"));
                self.add_model_output(current, "thinking", text)
            }
            ("message", role) => self.read_message(current, role, item.text("content")),
            _ if kind.ends_with("_call") => self.read_tool_call(current, item),
            _ if kind.ends_with("_output") => self.read_tool_output(current, item),
            _ => self.keep_record(current, &format!("response_item/{kind}")),
        }
    }

    /// Keeps the current record, which is no step, as a source record.
    pub(super) fn keep_record(
        &mut self,
        current: CurrentRecord<'_>,
        record_type: &str,
    ) -> Result<()> {
        let position = self.next_position(current, record_type);
        let key = format!("{position}~{}", self.threads[current.thread].id);
        self.sink.keep_record(current.origin, record_type, &key, is_known(record_type), self.report)
    }
}
