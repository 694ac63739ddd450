//! Adds to a step what an earlier import missed of it, and notes what cannot be added.

use serde_json::Map;

use super::event::ParsedEvent;
use super::ledger::LedgerEntry;
use crate::event::{Kind, MAX_CONTENT_BYTES};

/// The amendment that gives the old step `entry` what only `event` says of it, if there is any such.
///
/// `event` is that step, or an amendment to it, as the importer makes it now.
pub(super) fn missing_part(event: &ParsedEvent, entry: &LedgerEntry) -> Option<ParsedEvent> {
    let mut data = Map::new();
    for (field, value) in &event.data {
        let may_correct = event.corrects.contains(&field.as_str());
        let is_needed = match field.as_str() {
            "usage" => may_correct && event.usage() != entry.usage(),
            _ => entry.stated.needs(field, value, may_correct),
        };
        if is_needed {
            data.insert(field.clone(), value.clone());
        }
    }
    let is_lacking = |name: &str| entry.old_content(name).is_none();
    let mut content = Vec::new();
    for item in event.content.iter().filter(|item| item.text.len() <= MAX_CONTENT_BYTES) {
        // A list of writes names items of its own event.
        if is_lacking(&item.name) || (data.contains_key("writes") && item.name.starts_with("path"))
        {
            content.push(item.clone());
        }
    }
    let masked_content: Vec<_> =
        event.masked_content.iter().filter(|item| is_lacking(&item.name)).cloned().collect();
    if data.is_empty() && content.is_empty() && masked_content.is_empty() {
        return None;
    }
    Some(ParsedEvent {
        key: String::new(),
        type_name: Kind::StepAmended.name().unwrap_or_default().to_owned(),
        subject: Some(event.subject.as_ref().unwrap_or(&event.key).clone()),
        deps: None,
        time: event.time,
        task_id: None,
        data,
        content,
        masked_content,
        folder: None,
        changed_files: Vec::new(),
        corrects: &[],
        file: event.file.clone(),
        line: event.line,
    })
}

/// Whether the session has only as a source record what `event` shows to be a step.
pub(super) fn was_missed_as_step(event: &ParsedEvent, entry: &LedgerEntry) -> bool {
    let is_sure = matches!(event.kind(), Kind::ToolCalled | Kind::TaskAssigned)
        || (event.is_step() && event.data.contains_key("usage"));
    !entry.is_inherited && entry.kind() == Kind::Own && is_sure
}

/// Whether the old step that `event` repeats should follow `dep`, which the log did not have.
///
/// Another agent's steps can simply be written late, which the importers note for themselves.
pub(super) fn should_have_followed(event: &ParsedEvent, dep: &LedgerEntry) -> bool {
    let is_same_agent = dep.new_agent.as_deref() == event.string("agent_id");
    !dep.is_old && dep.is_step && (is_same_agent || dep.kind() == Kind::ResultReceived)
}
