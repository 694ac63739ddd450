//! Holds back a tool's result that was written before its call, until the call has been read.

use super::reader::{ClaudeReader, EarlyResult};
use crate::error::Result;
use crate::import::input::json::RawObject;
use crate::import::input::transcript::JsonRecord;

impl ClaudeReader<'_, '_> {
    /// Reads the next record of a file, unless it has to wait, and then any that waited for it.
    pub(super) fn read_in_order(
        &mut self,
        record: &JsonRecord,
        fields: &RawObject<'_>,
        subagent: Option<&str>,
    ) -> Result<()> {
        let kind = fields.kind();
        let answered = if kind == "user" { call_ids(fields, "tool_use_id") } else { Vec::new() };
        if !self.early_results.is_empty() {
            self.pass_early_results(fields, &kind, answered.is_empty())?;
        }
        if answered.iter().any(|call| !self.has_call(call)) {
            self.early_results.push(EarlyResult {
                record: record.clone(),
                subagent: subagent.map(str::to_owned),
                calls: answered,
                descendants: fields.name("uuid").into_iter().collect(),
            });
            return Ok(());
        }
        self.read_record(record, fields, subagent)?;
        while let Some(position) = self
            .early_results
            .iter()
            .position(|early| early.calls.iter().all(|call| self.has_call(call)))
        {
            let early = self.early_results.remove(position);
            self.read_early_result(early)?;
        }
        Ok(())
    }

    /// Whether the call with this key has been read, or is in the log.
    pub(super) fn has_call(&self, key: &str) -> bool {
        // One that only the log has may still be to come in this file, after its result.
        self.known.calls.contains_key(key)
            || self.sink.entry(key).is_some_and(|call| call.is_inherited)
    }

    /// Takes note of a record that comes after the waiting results.
    ///
    /// If the conversation goes on from one of them without its call, the call is in no later record.
    fn pass_early_results(
        &mut self,
        fields: &RawObject<'_>,
        kind: &str,
        has_no_result: bool,
    ) -> Result<()> {
        let Some(parent) = fields.name("parentUuid") else { return Ok(()) };
        let descends = |early: &EarlyResult| early.descendants.contains(&parent);
        if kind == "assistant" || (kind == "user" && has_no_result) {
            let made = call_ids(fields, "id");
            let is_call_here =
                |early: &EarlyResult| early.calls.iter().any(|call| made.contains(call));
            self.give_up_early_results(|early| descends(early) && !is_call_here(early))?;
        }
        for early in self.early_results.iter_mut().filter(|early| descends(early)) {
            early.descendants.extend(fields.name("uuid"));
        }
        Ok(())
    }

    /// Reads the waiting results that `is_hopeless` chooses, although their calls have not been read.
    pub(super) fn give_up_early_results(
        &mut self,
        is_hopeless: impl Fn(&EarlyResult) -> bool,
    ) -> Result<()> {
        let hopeless: Vec<_> =
            self.early_results.extract_if(.., |early| is_hopeless(early)).collect();
        hopeless.into_iter().try_for_each(|early| self.read_early_result(early))
    }

    fn read_early_result(&mut self, early: EarlyResult) -> Result<()> {
        self.read_record(&early.record, &early.record.fields(), early.subagent.as_deref())?;
        let turns = &mut self.known.turn_of_record;
        if let Some(turn) = early.descendants.first().and_then(|own| turns.get(own).copied()) {
            for id in &early.descendants {
                turns.entry(id.clone()).and_modify(|known| *known = turn);
            }
        }
        Ok(())
    }
}

/// The `field` of each block of a record's message that has one.
fn call_ids(record: &RawObject<'_>, field: &str) -> Vec<String> {
    let blocks = record.object("message").items("content");
    blocks.into_iter().filter_map(|block| block.object().name(field)).collect()
}
