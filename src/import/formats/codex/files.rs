//! Recognises rollouts, and which of them are one session's subagents.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use walkdir::WalkDir;

use crate::import::raw::Object;
use crate::import::survey::{Format, Subagent, Survey};

pub(in crate::import) fn detect(path: &Path, record: &Object<'_>) -> Option<Survey> {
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
pub(in crate::import) fn put_subagents_with_root(found: &mut [Survey]) {
    let is_ours = |file: &Survey| file.format == Format::Codex && file.subagent.is_some();
    let entry = |file: &Survey| Some((file.subagent.as_ref()?.id.clone(), file.session.clone()));
    let sessions: HashMap<_, _> =
        found.iter().filter(|file| is_ours(file)).filter_map(entry).collect();
    for file in found.iter_mut().filter(|file| is_ours(file)) {
        let line = std::iter::successors(Some(&file.session), |id| sessions.get(*id));
        file.session = line.take(sessions.len() + 1).last().cloned().unwrap_or_default();
    }
}

/// A rollout with the others of its session, which Codex files by the day on which each began.
pub(in crate::import) fn with_relatives(own: Survey) -> Vec<Survey> {
    let Some(shelf) = own.path.ancestors().nth(4).filter(|folder| folder.ends_with("sessions"))
    else {
        return vec![own];
    };
    let since = Duration::from_millis(own.started.map_or(0, |time| time.millis().unsigned_abs()));
    let is_recent = |entry: &walkdir::DirEntry| {
        let changed = entry.metadata().ok().and_then(|file| file.modified().ok());
        entry.file_type().is_file()
            && entry.path() != own.path
            && changed >= UNIX_EPOCH.checked_add(since)
    };
    let others = WalkDir::new(shelf).sort_by_file_name().into_iter().flatten().filter(is_recent);
    let mut found: Vec<_> = others.filter_map(|entry| Survey::of(entry.path()).ok()?).collect();
    found.insert(0, own);
    put_subagents_with_root(&mut found);
    let session = found[0].session.clone();
    found.retain(|file| file.format == Format::Codex && file.session == session);
    found
}
