//! Reads the model's responses: their blocks, and the tokens that they took.

use super::known::{MAIN_AGENT, Response, SeenBlock, TurnIndex};
use super::reader::{ClaudeReader, CurrentRecord};
use crate::error::Result;
use crate::event::own::GapCause;
use crate::event::{Digest, Kind};
use crate::import::formats::common::anthropic::{OPAQUE_BLOCKS, block_text, usage_of};
use crate::import::input::json::{RawJson, RawObject};
use crate::import::output::event::numbered;

impl ClaudeReader<'_, '_> {
    /// Reads an `assistant` record, which is all or part of a response. Returns its turn.
    pub(super) fn read_response(&mut self, current: &CurrentRecord<'_>) -> Result<TurnIndex> {
        let message = current.fields.object("message");
        let model = message.name("model");
        if model.as_deref() == Some("<synthetic>") {
            return self.read_synthetic_response(current, message.text("content"));
        }
        let key = message.name("id").unwrap_or_else(|| current.id.clone());
        let turn = match self.known.responses.get(&key) {
            Some(response) => response.turn,
            None => {
                if current.agent == MAIN_AGENT {
                    self.before_response(current.turn)?;
                }
                let turn = self
                    .start_turn(current, current.step(Kind::LlmCalled, &key).set("model", model))?;
                self.known
                    .responses
                    .insert(key.clone(), Response { turn, seen_blocks: Vec::new() });
                turn
            }
        };
        if let Some(usage) = usage_of(&message.object("usage")) {
            self.emit(current.origin.amendment(&key, "").set("usage", usage))?;
        }
        self.read_iterations(current, &key, turn, &message)?;
        let bare_text = message.get("content").filter(|content| content.json().starts_with('"'));
        for block in bare_text.into_iter().chain(message.items("content")) {
            let fields = block.object();
            match fields.kind().as_str() {
                "tool_use" => self.read_tool_use(current, &key, turn, &fields)?,
                "thinking" => {
                    self.add_block(current, &key, "thinking", fields.string("thinking"))?
                }
                "text" | "" => self.add_block(current, &key, "text", Some(block_text(block)))?,
                "server_tool_use" | "mcp_tool_use" => {
                    self.skip_block(&key, block);
                    self.read_tool_use(current, &key, turn, &fields)?;
                }
                kind if kind.ends_with("_tool_result") && self.has_call_of(&fields) => {
                    self.skip_block(&key, block);
                    self.read_server_result(current, &fields)?;
                }
                kind => {
                    self.add_block(current, &key, "block", Some(block.json().to_owned()))?;
                    if !OPAQUE_BLOCKS.contains(&kind) {
                        self.note_not_understood(current, &format!("assistant/{kind}"))?;
                    }
                }
            }
        }
        Ok(turn)
    }

    fn note_not_understood(&mut self, current: &CurrentRecord<'_>, what: &str) -> Result<()> {
        self.sink.warn_of_gap(current.origin, GapCause::RecordNotUnderstood, what, self.report)
    }

    /// Adds a step for each model call that the server made for the response `key`, to ask an advisor
    /// or to compact. The response's own usage leaves those out.
    fn read_iterations(
        &mut self,
        current: &CurrentRecord<'_>,
        key: &str,
        turn: TurnIndex,
        message: &RawObject<'_>,
    ) -> Result<()> {
        for (number, iteration) in (1..).zip(message.object("usage").items("iterations")) {
            let iteration = iteration.object();
            let kind = iteration.kind();
            match kind.as_str() {
                "message" => continue,
                "advisor_message" | "compaction" => {}
                _ => {
                    self.note_not_understood(current, &format!("usage/{kind}"))?;
                    continue;
                }
            }
            let own_key = format!("{key}:iteration{number}");
            let model = iteration.name("model").or_else(|| message.name("model"));
            let step =
                current.step(Kind::LlmCalled, &own_key).set("model", model).set("purpose", kind);
            self.emit_step(&current.agent, step.after(vec![key.to_owned()]))?;
            self.emit(current.origin.amendment(&own_key, "").set("usage", usage_of(&iteration)))?;
            let frontier = &mut self.known.turns[turn].frontier;
            if !frontier.contains(&own_key) {
                frontier.push(own_key);
            }
        }
        Ok(())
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
        let Some(text) = text else { return Ok(()) };
        let Some(name) = self.name_new_block(key, name, &text) else { return Ok(()) };
        self.emit(current.origin.amendment(key, format!("{key}:{name}")).content(&name, Some(text)))
    }

    /// Passes over the name of a block that is a step of its own. Older logs have the block under
    /// that name, which therefore must not go to another.
    fn skip_block(&mut self, key: &str, block: RawJson<'_>) {
        self.name_new_block(key, "block", block.json());
    }

    /// The numbered `name` for a block of the response `key`. `None` if it has had this block.
    fn name_new_block(&mut self, key: &str, name: &str, text: &str) -> Option<String> {
        let seen = &mut self.known.responses.get_mut(key)?.seen_blocks;
        let block = SeenBlock { name: name.into(), text_digest: Digest::of(text.as_bytes()) };
        if seen.contains(&block) {
            return None;
        }
        // Most responses have one or two, and all are remembered.
        seen.reserve_exact(1);
        seen.push(block);
        Some(numbered(name, seen.iter().filter(|block| *block.name == *name).count()))
    }
}
