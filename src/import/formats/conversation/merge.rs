//! Adds a conversation to a session that may hold an earlier state of it.
//!
//! Some clients rewrite their files in place. A reply can have grown since the last import, steps can
//! be gone, and other steps can stand where they stood. The log keeps all that it has, and gains
//! only what is new.

use foldhash::{HashMap, HashSet};

use super::state::{Conversation, MAIN_AGENT, NotedGap};
use crate::error::Result;
use crate::event::Kind;
use crate::event::own::GapCause;
use crate::import::output::comparison::TextMatch;
use crate::import::output::event::{NamedText, Origin, ParsedEvent};
use crate::import::output::sink::SessionSink;
use crate::import::report::ImportReport;

impl Conversation {
    /// Gives `sink` the events, and notes the gaps.
    pub(in crate::import::formats) fn write_to(
        mut self,
        sink: &mut SessionSink<'_>,
        report: &mut ImportReport,
    ) -> Result<()> {
        let now_with_calls = self.keep_keys_of_subagents(sink);
        if self.rewriting.has_positional_keys {
            self.rename_replaced_steps(sink)?;
        }
        self.link_to_vanished_steps(sink);
        let mut events = Vec::with_capacity(self.events.len());
        for event in self.events {
            let growth = growth_of(&event, sink)?;
            events.push(event);
            events.extend(growth);
        }
        sink.emit_all(events, report)?;
        let mut found: Vec<_> = self.found_subagents.iter().collect();
        found.sort();
        for id in found {
            sink.fill_gap(GapCause::SubagentNotFound, id, report)?;
        }
        for id in now_with_calls {
            sink.fill_gap(GapCause::SubagentWithoutCall, &id, report)?;
        }
        for NotedGap { place, time, cause, about } in &self.gaps {
            let origin = Origin { record: place, time: *time };
            // A subagent's steps can come after its end, or be in the log from a file since deleted.
            let is_in_log = *cause == GapCause::SubagentNotFound
                && (self.found_subagents.contains(about)
                    || sink.is_old(&format!("call:{about}:returned")));
            if !is_in_log {
                sink.warn_of_gap(origin, *cause, about, report)?;
            }
        }
        Ok(())
    }

    /// Gives its old key to the start of each subagent that the log has without its call, since some
    /// clients write a call only when it ends. Returns the ids of those subagents.
    fn keep_keys_of_subagents(&mut self, sink: &SessionSink<'_>) -> Vec<String> {
        let (mut ids, mut renamed) = (Vec::new(), HashMap::default());
        for (position, event) in self.events.iter_mut().enumerate() {
            for key in event.deps.iter_mut().flatten() {
                *key = renamed.get(key).unwrap_or(key).clone();
            }
            let id = event.string("agent_id").filter(|_| event.kind() == Kind::AgentSpawned);
            let Some(id) = id.map(str::to_owned) else { continue };
            let old_key = format!("agent:{id}");
            if event.key != old_key && sink.is_old(&old_key) {
                self.positions.insert(old_key.clone(), position);
                renamed.insert(std::mem::replace(&mut event.key, old_key.clone()), old_key);
                ids.push(id);
            }
        }
        ids
    }

    /// The position of the first event from `start` on for whose key the session has something else.
    /// For an amendment, that is the position of its step.
    pub(super) fn first_replaced(
        &self,
        start: usize,
        sink: &mut SessionSink<'_>,
    ) -> Result<Option<usize>> {
        let last_step = self.events.iter().rfind(|event| event.is_step()).map(|step| &step.key);
        let mut first = None;
        for (position, event) in self.events.iter().enumerate().skip(start) {
            let Some(entry) = sink.entry(&event.key).filter(|_| event.is_step_or_amendment())
            else {
                continue;
            };
            let step = event.subject.as_ref().unwrap_or(&event.key);
            let mut is_replaced = event.is_step() && entry.kind() != event.kind();
            // A path starts from the project's folder, which may have been moved or copied.
            for item in event.content.iter().filter(|item| !item.name.starts_with("path")) {
                is_replaced |= match sink.compare_text(&event.key, item)? {
                    TextMatch::Same | TextMatch::NotInLog => false,
                    TextMatch::Grown => !can_grow(item),
                    // This may be an earlier copy of the file, in which the text was not finished.
                    TextMatch::Shorter => !can_grow(item) || Some(step) != last_step,
                    TextMatch::Different => true,
                };
            }
            if is_replaced {
                let position = self.positions.get(step).copied().unwrap_or(position).max(start);
                first = Some(first.map_or(position, |first: usize| first.min(position)));
            }
        }
        Ok(first)
    }

    /// Gives other keys to all the events from the first that the session has something else for.
    ///
    /// The new keys say where the two part, so a later import comes to the same ones.
    fn rename_replaced_steps(&mut self, sink: &mut SessionSink<'_>) -> Result<()> {
        let mut start = 0;
        while let Some(position) = self.first_replaced(start, sink)? {
            let steps_before = self.events[..position].iter().filter(|it| it.is_step()).count();
            let mut renamed = HashMap::default();
            for event in self.events[position..].iter_mut().filter(|it| !it.key.is_empty()) {
                let new_key = format!("{}@{steps_before}", event.key);
                renamed.insert(std::mem::replace(&mut event.key, new_key.clone()), new_key);
            }
            for event in &mut self.events[position..] {
                for key in event.subject.iter_mut().chain(event.deps.iter_mut().flatten()) {
                    *key = renamed.get(key).unwrap_or(key).clone();
                }
            }
            let keys = self.events.iter().map(|event| event.key.clone());
            self.positions = keys.zip(0..).filter(|(key, _)| !key.is_empty()).collect();
            start = position;
        }
        Ok(())
    }

    /// Deals with each agent whose last step in the log is no longer in the source. Its first new
    /// step is a rewind if that is why, and otherwise follows that last step.
    fn link_to_vanished_steps(&mut self, sink: &SessionSink<'_>) {
        let keys: HashSet<_> = self.positions.keys().map(|key| sink.stored_key(key)).collect();
        let mut vanished = sink.ledger().last_step_of_agent.clone();
        vanished.retain(|_, key| !keys.contains(key));
        for step in
            self.events.iter_mut().filter(|it| it.is_step() && sink.entry(&it.key).is_none())
        {
            let agent = step.string("agent_id").unwrap_or(MAIN_AGENT);
            let Some(last_step) = vanished.remove(agent) else { continue };
            if self.rewriting.deletes_abandoned_steps && step.kind() == Kind::TaskAssigned {
                step.data.insert("rewind".to_owned(), true.into());
            } else {
                step.deps.get_or_insert_default().push(last_step);
            }
        }
    }
}

/// Whether a client may have saved `item` before it was complete.
fn can_grow(item: &NamedText) -> bool {
    ["text", "thinking", "output", "message"].iter().any(|name| item.name.starts_with(name))
}

/// The amendment that gives a step in the log the texts of `event` that have grown since.
fn growth_of(event: &ParsedEvent, sink: &mut SessionSink<'_>) -> Result<Option<ParsedEvent>> {
    if !event.is_step_or_amendment() || !sink.is_old(&event.key) {
        return Ok(None);
    }
    let mut grown = Vec::new();
    for item in event.content.iter().filter(|item| can_grow(item)) {
        if sink.compare_text(&event.key, item)? == TextMatch::Grown {
            grown.push(item.clone());
        }
    }
    let size: usize = grown.iter().map(|item| item.text.len()).sum();
    let origin = Origin { record: &event.place(), time: event.time };
    let step = event.subject.as_ref().unwrap_or(&event.key);
    let amendment = origin.amendment(step, format!("{}:grown{size}", event.key));
    Ok((size > 0).then_some(ParsedEvent { content: grown, ..amendment }))
}
