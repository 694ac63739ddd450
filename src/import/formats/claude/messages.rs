//! Reads each record by its type, and the prompts and injected text among them.

use std::path::Path;

use super::known::{MAIN_AGENT, TurnIndex};
use super::reader::{ClaudeReader, CurrentRecord};
use super::record_types::{injected_type, is_known, split_leading_context};
use crate::error::Result;
use crate::event::{Digest, Kind};
use crate::import::formats::common::anthropic::block_text;
use crate::import::formats::common::counter::Counter;
use crate::import::input::json::RawObject;
use crate::import::input::transcript::JsonRecord;
use crate::import::output::event::{Origin, ParsedEvent};

impl ClaudeReader<'_, '_> {
    /// Reads a transcript of the main agent, and before each record, what subagents did until then.
    pub(super) fn read_transcript(&mut self, path: &Path) -> Result<()> {
        if !self.sink.is_resumed() {
            self.known.records_without_id = Counter::default();
            self.known.queue = Default::default();
        }
        let mut transcript = self.sink.open(path)?;
        while let Some(record) = transcript.next(self.report)? {
            let fields = record.fields();
            if let Some(time) = fields.time() {
                self.read_subagents_until(Some(time))?;
            }
            self.read_in_order(&record, &fields, None)?;
        }
        self.end_queue(path)
    }

    /// Reads one record. `subagent` is given if it comes from a subagent's file, or is a copy of one.
    pub(super) fn read_record(
        &mut self,
        record: &JsonRecord,
        fields: &RawObject<'_>,
        subagent: Option<&str>,
    ) -> Result<()> {
        let kind = fields.kind();
        let origin = Origin { record, time: fields.time() };
        let parent = fields.string("parentUuid").or_else(|| fields.string("logicalParentUuid"));
        let parent_turn = parent.map(|uuid| self.turn_of(&uuid)).transpose()?.flatten();
        let agent = self.agent_of_record(origin, fields, parent_turn, subagent)?;
        let id = fields.name("uuid").unwrap_or_else(|| {
            let series = format!("{}:{agent}:{kind}", self.session);
            format!("{series}#{}", self.known.records_without_id.next(&series))
        });
        let own_turn = parent_turn.filter(|turn| self.known.turns[*turn].agent == agent);
        let turn = own_turn.unwrap_or_else(|| self.last_turn(&agent));
        if let Some(mode) = fields.name("permissionMode") {
            self.agent(&agent).permission_mode = Some(mode);
        }
        if self.sink.is_resumed() {
            self.turn_of(&id)?;
            // Its result is in the log without this record, which a whole reading has to note.
            if origin.time.is_some() && origin.time <= self.agent(&agent).returned_at {
                return Err(self.sink.start_again());
            }
        }
        let current = CurrentRecord { origin, fields, id, agent, turn };
        if matches!(kind.as_str(), "user" | "assistant") {
            self.note_place(&current)?;
        }
        let subtype = fields.name("subtype");
        let turn = match (kind.as_str(), subtype.as_deref()) {
            ("user", _) => self.read_user_message(&current)?,
            ("assistant", _) => self.read_response(&current)?,
            ("system", Some("compact_boundary")) => {
                let step = current
                    .step(Kind::CheckpointSaved, &current.id)
                    .set("checkpoint_type", "compaction")
                    .set("trigger", fields.object("compactMetadata").name("trigger"));
                self.start_turn(&current, step)?
            }
            _ => {
                self.read_within_turn(&current, &kind, subtype)?;
                turn
            }
        };
        self.known.turn_of_record.insert(current.id, turn);
        Ok(())
    }

    /// Notes the record's folder and branch, unless its agent is known to be there.
    fn note_place(&mut self, current: &CurrentRecord<'_>) -> Result<()> {
        let Some(folder) = current.fields.string("cwd") else { return Ok(()) };
        let branch = current.fields.string("gitBranch").filter(|branch| !branch.is_empty());
        let place = Some(Digest::of(format!("{folder:?}{branch:?}").as_bytes()));
        let place_of = |agent: &str| self.known.agents.get(agent)?.place;
        if place == place_of(&current.agent).or_else(|| place_of(MAIN_AGENT)) {
            return Ok(());
        }
        self.agent(&current.agent).place = place;
        let key = format!("{}:place", current.id);
        self.emit(current.origin.working_in(key, &current.agent, folder, branch))
    }

    /// The turn of the record with this id, if it has been read.
    fn turn_of(&self, id: &str) -> Result<Option<TurnIndex>> {
        match self.known.turn_of_record.get(id) {
            Some(turn) => Ok(Some(*turn)),
            None => self.sink.require_remembered(id).map(|()| None),
        }
    }

    /// Reads a record of a type that never starts a turn.
    fn read_within_turn(
        &mut self,
        current: &CurrentRecord<'_>,
        kind: &str,
        subtype: Option<String>,
    ) -> Result<()> {
        let attachment = current.fields.object("attachment");
        let detail = subtype.or_else(|| attachment.name("type"));
        match (kind, detail.as_deref()) {
            ("progress", _) => return self.read_progress(current),
            ("attachment", Some("queued_command")) => {
                return self.read_delivery(current, &attachment);
            }
            ("queue-operation", _) => self.read_queue_operation(current),
            _ => {}
        }
        let is_known = is_known(kind, detail.as_deref());
        let record_type = detail.map_or(kind.to_owned(), |detail| format!("{kind}/{detail}"));
        self.sink.keep_record(current.origin, &record_type, &current.id, is_known, self.report)
    }

    /// Emits a step for text that the client put before the model.
    pub(super) fn add_injected_text(
        &mut self,
        current: &CurrentRecord<'_>,
        context_type: &str,
        text: Option<String>,
    ) -> Result<()> {
        if let Some(text) = &text {
            self.read_task_notification(current, text)?;
        }
        self.extend_turn(current, current.origin.context(&current.id, context_type, text))
    }

    /// Reads a `user` record, which holds tool results, injected text or a prompt. Returns its turn.
    fn read_user_message(&mut self, current: &CurrentRecord<'_>) -> Result<TurnIndex> {
        let message = current.fields.object("message");
        let blocks = message.items("content").into_iter();
        let (results, others): (Vec<_>, Vec<_>) =
            blocks.partition(|block| block.object().kind() == "tool_result");
        if !results.is_empty() {
            for result in results {
                self.read_tool_result(current, &result.object())?;
            }
            if !others.is_empty() {
                let texts: Vec<_> = others.into_iter().map(block_text).collect();
                self.add_injected_text(current, "with_result", Some(texts.join("\n")))?;
            }
            return Ok(current.turn);
        }
        if let Some(turn) = self.known.turn_of_record.get(&current.id) {
            return Ok(*turn);
        }
        let text = message.text("content");
        if current.agent == MAIN_AGENT {
            self.before_user_message(current, text.as_deref().unwrap_or_default())?;
        }
        if let Some(context_type) =
            injected_type(current.fields, text.as_deref().unwrap_or_default())
        {
            self.add_injected_text(current, context_type, text)?;
            return Ok(current.turn);
        }
        self.read_prompt(current, text)
    }

    /// Emits the step for a prompt, which starts a turn.
    fn read_prompt(
        &mut self,
        current: &CurrentRecord<'_>,
        text: Option<String>,
    ) -> Result<TurnIndex> {
        let key = self.prompt_key(current);
        // It goes on from a point before the last prompt, so the turns since are abandoned.
        let is_rewind = self.agent(&current.agent).last_prompt > Some(current.turn);
        let step = with_prompt(current.step(Kind::TaskAssigned, &key), text)
            .set("rewind", (is_rewind && current.agent == MAIN_AGENT).then_some(true))
            // The client words this prompt itself, from a plan that the user approved.
            .set("injected", current.fields.has("planContent").then_some(true));
        let turn = self.start_turn(current, step)?;
        self.agent(&current.agent).last_prompt = Some(turn);
        Ok(turn)
    }
}

/// Gives `step` what the user typed as its `prompt`, and what the client put in front as `context`.
pub(super) fn with_prompt(step: ParsedEvent, text: Option<String>) -> ParsedEvent {
    match text.as_deref().map(split_leading_context) {
        Some((context, typed)) if !context.is_empty() => step
            .content("prompt", Some(typed.to_owned()))
            .content("context", Some(context.to_owned())),
        _ => step.content("prompt", text),
    }
}
