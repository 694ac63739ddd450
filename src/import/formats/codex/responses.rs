//! Model responses, and the usage rows that account for them.
//!
//! A rollout has no record of a call, only of what the model wrote and, apart, of what it cost. So
//! a response is `inferred`, and counts as a call once a usage row has been matched to it.

use foldhash::HashSet;

use super::{Here, Reader};
use crate::error::Result;
use crate::event::{Kind, Usage};
use crate::import::item::{Counter, Item, numbered};
use crate::import::raw::Object;

pub(super) struct Response {
    key: String,
    blocks: Counter,
    metered: bool,
    /// Old versions wrote the usage first, and the output after it.
    usage_first: bool,
    /// A tool has answered, so further output is the next response's.
    pub(super) answered: bool,
}

impl Response {
    fn takes_output(&self) -> bool {
        !self.answered && (self.usage_first || !self.metered)
    }
}

/// Tells new calls from repeated rows.
#[derive(Default)]
pub(super) struct Meter {
    total: Option<String>,
    counted: HashSet<String>,
    /// The last row counted, and whether it was a `token_count`. Newer versions write each twice.
    unpaired: Option<(bool, Usage)>,
}

struct Row {
    is_token_count: bool,
    usage: Usage,
    total: Option<String>,
}

impl Row {
    fn of(payload: &Object<'_>) -> Option<Self> {
        let (info, is_token_count) = (payload.object("info"), payload.kind() == "token_count");
        let (last, total) = match is_token_count {
            true => (info.object("last_token_usage"), info.object("total_token_usage")),
            false => (payload.object("usage"), payload.object("thread_token_usage")),
        };
        let counts =
            |usage: Usage| usage.buckets().map(|count| count.unwrap_or(0).to_string()).join("-");
        Some(Self { is_token_count, usage: usage_of(&last)?, total: usage_of(&total).map(counts) })
    }
}

impl Meter {
    fn is_new_call(&mut self, row: &Row) -> bool {
        let repeated = row.total.is_some() && row.total == self.total;
        // Totals decide where both rows have one; two calls in a row can cost the same.
        let by_total = row.total.is_some() && self.total.is_some();
        self.total.clone_from(&row.total);
        let paired = self
            .unpaired
            .take_if(|last| *last == (!row.is_token_count, row.usage) && !by_total)
            .is_some();
        if !repeated && !paired {
            self.unpaired = Some((row.is_token_count, row.usage));
        }
        !repeated && !paired
    }

    /// Takes note of a row in copied history, so that a repeat of it is not counted.
    pub(super) fn pass_over(&mut self, payload: &Object<'_>) {
        Row::of(payload).map(|row| self.is_new_call(&row));
    }
}

pub(in crate::import) fn usage_of(usage: &Object<'_>) -> Option<Usage> {
    let names =
        ["input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens"];
    Usage::from_gross_input(names.map(|name| usage.count(name)))
}

impl Reader<'_, '_> {
    fn start_response(&mut self, here: Here<'_>, step: Item, metered: bool) -> Result<()> {
        let state = &mut self.threads[here.thread];
        let (key, blocks) = (step.key.clone(), Counter::default());
        state.response =
            Some(Response { key, blocks, usage_first: metered, metered, answered: false });
        let step = step.set("model", &state.model);
        self.follow(here, step)
    }

    /// The key of the response that new output belongs to, if one is open.
    fn open_response(&mut self, here: Here<'_>) -> Option<&mut Response> {
        self.threads[here.thread].response.as_mut().filter(|response| response.takes_output())
    }

    /// The response that made the call `call`; a new one, if none is open.
    pub(super) fn response_for_call(&mut self, here: Here<'_>, call: &str) -> Result<String> {
        if let Some(response) = self.open_response(here) {
            return Ok(response.key.clone());
        }
        let key = format!("{call}:response");
        self.start_response(
            here,
            here.origin.step(Kind::LlmCalled, &key).set("inferred", true),
            false,
        )?;
        Ok(key)
    }

    /// Adds text or reasoning to the open response, or starts one with it.
    pub(super) fn output(
        &mut self,
        here: Here<'_>,
        name: &str,
        text: Option<String>,
    ) -> Result<()> {
        if let Some(response) = self.open_response(here) {
            let (key, name) = (response.key.clone(), numbered(name, response.blocks.next(name)));
            let block = here.origin.amendment(&key, format!("{key}:{name}"));
            return match text {
                Some(_) => self.sink.emit(block.content(&name, text), self.report).map(drop),
                None => Ok(()),
            };
        }
        let mut step =
            here.origin.step(Kind::LlmCalled, "").set("inferred", true).content(name, text);
        let plain = self.place(here, "response");
        step.key = self.claim(here, plain, &step)?;
        self.start_response(here, step, false)?;
        self.open_response(here).map(|response| response.blocks.next(name));
        Ok(())
    }

    pub(super) fn usage_row(&mut self, here: Here<'_>, payload: &Object<'_>) -> Result<()> {
        let Some(row) =
            Row::of(payload).filter(|row| self.threads[here.thread].meter.is_new_call(row))
        else {
            return Ok(());
        };
        let id = row.total.or_else(|| payload.name("response_id"));
        let plain = id.map_or_else(|| self.place(here, "usage"), |id| format!("usage:{id}"));
        let is_old = !self.threads[here.thread].meter.counted.insert(plain.clone());
        let mut step = here.origin.step(Kind::LlmCalled, "").set("usage", row.usage);
        step.key = self.claim(here, plain, &step)?;
        match self.threads[here.thread].response.as_mut().filter(|response| !response.metered) {
            Some(response) => {
                response.metered = true;
                let cost = here.origin.amendment(&response.key, step.key).set("usage", row.usage);
                self.sink.emit(cost, self.report).map(drop)
            }
            // An old total that comes up again is no call, and no later output is that call's.
            None if is_old => Ok(()),
            None => self.start_response(here, step, true),
        }
    }
}
