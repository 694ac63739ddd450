//! Recognises rollouts, and which of them are one session's subagents.

use std::collections::HashMap;
use std::path::Path;

use crate::capture::import::raw::Object;
use crate::capture::import::survey::{Format, Subagent, Survey};

pub(in crate::capture::import) fn detect(path: &Path, record: &Object<'_>) -> Option<Survey> {
    let old_header = record.has("id")
        && record.has("timestamp")
        && (record.has("instructions") || record.has("git"));
    let payload = record.object("payload");
    let header = match record.kind().as_str() {
        "session_meta" => &payload,
        "" if old_header && !record.has("event") => record,
        // A rollout whose header was lost.
        "response_item" | "event_msg" | "turn_context" if record.has("payload") => {
            &Object::default()
        }
        _ => return None,
    };
    let mut survey = Survey::new(path, Format::Codex, header.name("id"), record);
    survey.client_version = header.name("cli_version");
    let source = header.object("source");
    let spawn = source.object("subagent").object("thread_spawn");
    let parent = spawn.name("parent_thread_id").or_else(|| header.name("parent_thread_id"));
    if let Some(parent) = parent.filter(|_| source.has("subagent") || !header.has("forked_from_id"))
    {
        let root = header.name("session_id").filter(|root| *root != survey.session);
        let id = std::mem::replace(&mut survey.session, root.unwrap_or_else(|| parent.clone()));
        let agent_type = spawn
            .name("agent_role")
            .or_else(|| header.name("agent_role"))
            .or_else(|| source.name("subagent"));
        survey.subagent = Some(Subagent { id, agent_type, ..Subagent::default() });
        survey.forked_from = Some(parent);
        return Some(survey);
    }
    let base = header.object("history_base");
    survey.forked_from = header.name("forked_from_id").or_else(|| base.name("thread_id"));
    survey.forked_at = header
        .count("forked_from_ordinal_exclusive")
        .or_else(|| base.count("end_ordinal_exclusive"));
    survey.family = Some(survey.forked_from.clone().unwrap_or_else(|| survey.session.clone()));
    Some(survey)
}

/// A subagent's subagent may name only its parent; it belongs in the session of their root.
pub(in crate::capture::import) fn put_subagents_with_root(found: &mut [Survey]) {
    let is_ours = |file: &Survey| file.format == Format::Codex && file.subagent.is_some();
    let entry = |file: &Survey| Some((file.subagent.as_ref()?.id.clone(), file.session.clone()));
    let sessions: HashMap<_, _> =
        found.iter().filter(|file| is_ours(file)).filter_map(entry).collect();
    for file in found.iter_mut().filter(|file| is_ours(file)) {
        let line = std::iter::successors(Some(&file.session), |id| sessions.get(*id));
        file.session = line.take(sessions.len() + 1).last().cloned().unwrap_or_default();
    }
}
