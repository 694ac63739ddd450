//! Reads the model's responses, and the rows of usage that account for them.
//!
//! A rollout has no record of a call, only of what the model wrote and, apart, of what it cost. So
//! a response is `inferred`, and counts as a call once a row of usage has been matched to it.

use super::reader::{CodexReader, CurrentRecord};
use super::thread::{Response, ResponseUsage};
use super::usage::UsageRow;
use crate::error::Result;
use crate::event::Kind;
use crate::import::formats::common::counter::Counter;
use crate::import::input::json::RawObject;
use crate::import::output::event::{ParsedEvent, numbered};

impl CodexReader<'_, '_> {
    /// Emits `step`, which becomes the thread's latest response.
    fn start_response(
        &mut self,
        current: CurrentRecord<'_>,
        step: ParsedEvent,
        usage: ResponseUsage,
    ) -> Result<()> {
        let thread = &mut self.threads[current.thread];
        let key = step.key.clone();
        thread.response =
            Some(Response { key, blocks: Counter::default(), usage, has_tool_output: false });
        let step = step.set("model", &thread.model);
        self.add_step(current, step)
    }

    /// The thread's latest response, if new output of the model still belongs to it.
    fn unfinished_response(&mut self, current: CurrentRecord<'_>) -> Option<&mut Response> {
        let response = self.threads[current.thread].response.as_mut()?;
        (!response.has_tool_output && response.usage != ResponseUsage::AfterOutput)
            .then_some(response)
    }

    /// The key of the response that made the call `call_key`, which is started if need be.
    pub(super) fn response_for_call(
        &mut self,
        current: CurrentRecord<'_>,
        call_key: &str,
    ) -> Result<String> {
        if let Some(response) = self.unfinished_response(current) {
            return Ok(response.key.clone());
        }
        let key = format!("{call_key}:response");
        let step = current.origin.event(Kind::LlmCalled, &key).set("inferred", true);
        self.start_response(current, step, ResponseUsage::NotSeen)?;
        Ok(key)
    }

    /// Adds `text` as a block called `name` to the unfinished response, or starts a response with it.
    pub(super) fn add_model_output(
        &mut self,
        current: CurrentRecord<'_>,
        name: &str,
        text: Option<String>,
    ) -> Result<()> {
        if let Some(response) = self.unfinished_response(current) {
            let name = numbered(name, response.blocks.next(name));
            if text.is_none() {
                return Ok(());
            }
            let block = current.origin.amendment(&response.key, format!("{}:{name}", response.key));
            return self.emit(block.content(&name, text));
        }
        let mut step =
            current.origin.event(Kind::LlmCalled, "").set("inferred", true).content(name, text);
        let plain = self.next_position(current, "response");
        step.key = self.key_for(current, &plain, &step)?;
        self.start_response(current, step, ResponseUsage::NotSeen)?;
        if let Some(response) = self.unfinished_response(current) {
            response.blocks.next(name);
        }
        Ok(())
    }

    /// Adds a row's tokens to the latest response, or if that has its own, starts a response with them.
    pub(super) fn read_usage_row(
        &mut self,
        current: CurrentRecord<'_>,
        payload: &RawObject<'_>,
    ) -> Result<()> {
        let Some(row) = UsageRow::of(payload) else { return Ok(()) };
        if self.threads[current.thread].repeated_rows.is_repeat(&row) {
            return Ok(());
        }
        let plain = match row.total.or_else(|| payload.name("response_id")) {
            Some(id) => format!("usage:{id}"),
            None => self.next_position(current, "usage"),
        };
        let was_counted = !self.threads[current.thread].counted_rows.insert(plain.clone());
        let mut step = current.origin.event(Kind::LlmCalled, "").set("usage", row.usage);
        step.key = self.key_for(current, &plain, &step)?;
        match &mut self.threads[current.thread].response {
            Some(response) if response.usage == ResponseUsage::NotSeen => {
                response.usage = ResponseUsage::AfterOutput;
                let cost =
                    current.origin.amendment(&response.key, step.key).set("usage", row.usage);
                self.emit(cost)
            }
            // An old total that comes up again is no call, and no later output is that call's.
            _ if was_counted => Ok(()),
            _ => self.start_response(current, step, ResponseUsage::BeforeOutput),
        }
    }
}
