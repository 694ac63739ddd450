//! Reads each record by its type: prompts, responses, and text that the client injects.

use std::path::Path;

use super::reader::{ClaudeReader, CurrentRecord, Response, TurnIndex};
use crate::error::Result;
use crate::event::{Digest, Kind, Usage};
use crate::import::formats::common::counter::Counter;
use crate::import::input::json::{RawJson, RawObject};
use crate::import::input::transcript::{JsonRecord, TranscriptReader};
use crate::import::output::event::{Origin, numbered};

impl ClaudeReader<'_, '_> {
    /// Reads a transcript of the main agent, and before each record, what subagents did until then.
    pub(super) fn read_transcript(&mut self, path: &Path) -> Result<()> {
        self.records_without_id = Counter::default();
        let mut transcript = TranscriptReader::open(path)?;
        while let Some(record) = transcript.next(self.report)? {
            let fields = record.fields();
            if let Some(time) = fields.time() {
                self.read_subagents_until(Some(time))?;
            }
            self.read_record(&record, &fields, None)?;
        }
        Ok(())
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
        let parent_turn = parent.and_then(|uuid| self.turn_of_record.get(&uuid)).copied();
        let agent = self.agent_of_record(origin, fields, parent_turn, subagent)?;
        let id = fields.name("uuid").unwrap_or_else(|| {
            let series = format!("{}:{agent}:{kind}", self.session);
            format!("{series}#{}", self.records_without_id.next(&series))
        });
        let own_turn = parent_turn.filter(|turn| self.turns[*turn].agent == agent);
        let turn = own_turn.unwrap_or_else(|| self.last_turn(&agent));
        let current = CurrentRecord { origin, fields, id, agent, turn };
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
        self.turn_of_record.insert(current.id, turn);
        Ok(())
    }

    /// Reads a record of a type that never starts a turn.
    fn read_within_turn(
        &mut self,
        current: &CurrentRecord<'_>,
        kind: &str,
        subtype: Option<String>,
    ) -> Result<()> {
        let attachment = current.fields.object("attachment");
        match kind {
            "progress" => self.read_progress(current),
            "attachment" if attachment.kind() == "queued_command" => {
                self.add_injected_text(current, "queued_prompt", attachment.text("prompt"))
            }
            _ => {
                let record_type = match subtype.or_else(|| attachment.name("type")) {
                    Some(detail) => format!("{kind}/{detail}"),
                    None => kind.to_owned(),
                };
                self.emit(current.origin.source_record(&record_type, &current.id))
            }
        }
    }

    /// Emits a step for text that the client put before the model.
    fn add_injected_text(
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
        if let Some(turn) = self.turn_of_record.get(&current.id) {
            return Ok(*turn);
        }
        let text = message.text("content");
        if let Some(context_type) =
            injected_type(current.fields, text.as_deref().unwrap_or_default())
        {
            self.add_injected_text(current, context_type, text)?;
            return Ok(current.turn);
        }
        let key = self.prompt_key(current);
        self.start_turn(current, current.step(Kind::TaskAssigned, &key).content("prompt", text))
    }

    /// Reads an `assistant` record, which is all or part of a response. Returns its turn.
    fn read_response(&mut self, current: &CurrentRecord<'_>) -> Result<TurnIndex> {
        let message = current.fields.object("message");
        let model = message.name("model");
        if model.as_deref() == Some("<synthetic>") {
            return self.read_synthetic_response(current, message.text("content"));
        }
        let key = message.name("id").unwrap_or_else(|| current.id.clone());
        let turn = match self.responses.get(&key) {
            Some(response) => response.turn,
            None => {
                let turn = self
                    .start_turn(current, current.step(Kind::LlmCalled, &key).set("model", model))?;
                let response =
                    Response { turn, blocks: Counter::default(), seen_blocks: Vec::new() };
                self.responses.insert(key.clone(), response);
                turn
            }
        };
        if let Some(usage) = usage_of(&message.object("usage")) {
            self.emit(current.origin.amendment(&key, "").set("usage", usage))?;
        }
        let bare_text = message.get("content").filter(|content| content.json().starts_with('"'));
        for block in bare_text.into_iter().chain(message.items("content")) {
            let fields = block.object();
            match fields.kind().as_str() {
                "tool_use" => self.read_tool_use(current, &key, turn, &fields)?,
                "thinking" => {
                    self.add_block(current, &key, "thinking", fields.string("thinking"))?
                }
                "text" | "" => self.add_block(current, &key, "text", Some(block_text(block)))?,
                _ => self.add_block(current, &key, "block", Some(block.json().to_owned()))?,
            }
        }
        Ok(turn)
    }

    /// Reads a response that the client wrote in the model's place. Only an API error is a step.
    fn read_synthetic_response(
        &mut self,
        current: &CurrentRecord<'_>,
        text: Option<String>,
    ) -> Result<TurnIndex> {
        if !current.fields.is_true("isApiErrorMessage") {
            self.emit(current.origin.source_record("assistant/synthetic", &current.id))?;
            return Ok(current.turn);
        }
        let error = current.step(Kind::ErrorOccurred, &current.id).set("error_type", "api_error");
        self.start_turn(current, error.content("message", text))
    }

    /// Adds `text` to the content of the response `key`, unless the response has that block already.
    fn add_block(
        &mut self,
        current: &CurrentRecord<'_>,
        key: &str,
        name: &str,
        text: Option<String>,
    ) -> Result<()> {
        let (Some(response), Some(text)) = (self.responses.get_mut(key), text) else {
            return Ok(());
        };
        let digest = Digest::of([name, &text].concat().as_bytes());
        if response.seen_blocks.contains(&digest) {
            return Ok(());
        }
        response.seen_blocks.push(digest);
        let name = numbered(name, response.blocks.next(name));
        self.emit(current.origin.amendment(key, format!("{key}:{name}")).content(&name, Some(text)))
    }
}

/// The `context_type` of a `user` record with this text, if nobody typed it as a prompt.
fn injected_type(record: &RawObject<'_>, text: &str) -> Option<&'static str> {
    let text = text.trim();
    if record.is_true("isCompactSummary") {
        Some("compaction_summary")
    } else if ["<command-", "<local-command-", "<bash-"].iter().any(|tag| text.starts_with(tag)) {
        Some("command")
    } else if text.starts_with("<system-reminder>") {
        // The client can put a reminder in front of what the user typed.
        text.ends_with("</system-reminder>").then_some("reminder")
    } else if text.starts_with("<task-notification>") {
        Some("notification")
    } else if text.starts_with("[Request interrupted") {
        Some("interruption")
    } else {
        record.is_true("isMeta").then_some("instructions")
    }
}

/// The text of a block of a message, or its JSON if it is not text.
fn block_text(block: RawJson<'_>) -> String {
    block.object().get("text").unwrap_or(block).text()
}

fn usage_of(usage: &RawObject<'_>) -> Option<Usage> {
    let names =
        ["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
    let buckets = names.map(|name| usage.count(name));
    buckets.iter().any(Option::is_some).then(|| Usage::from_buckets(buckets))
}
