//! Recognises rollouts, and which of them are one session's subagents.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use walkdir::{DirEntry, WalkDir};

use crate::import::file::{Format, SubagentFile, TranscriptFile, stem};
use crate::import::input::json::RawObject;
use crate::import::location::{Location, ProjectHint, UserFolders};

/// A fork always names its parent. Comparing it with its siblings could match positions by chance.
pub(in crate::import) static FORMAT: Format = Format {
    is_resumable: true,
    has_unmarked_copies: false,
    has_all_text: true,
    ..Format::with_file_tools("codex")
};

/// Where Codex keeps rollouts.
pub(super) fn locations(folders: &UserFolders) -> Vec<Location> {
    let root = folders.variable_or("CODEX_HOME", ".codex");
    let is_transcript = |path: &Path| stem(path).starts_with("rollout-");
    let location = |name| Location { path: root.join(name), max_depth: 4, is_transcript };
    ["sessions", "archived_sessions"].map(location).into()
}

/// Describes the file at `path`, if `record` is one of a rollout's.
pub(super) fn detect(path: &Path, record: &RawObject<'_>) -> Option<TranscriptFile> {
    let is_old_header = record.has("id")
        && record.has("timestamp")
        && (record.has("instructions") || record.has("git"))
        && !record.has("event");
    let payload = record.object("payload");
    let header = match record.kind().as_str() {
        "session_meta" => &payload,
        "" if is_old_header => record,
        // A rollout whose header was lost.
        "response_item" | "event_msg" | "turn_context" if record.has("payload") => {
            &RawObject::default()
        }
        _ => return None,
    };
    let mut file = TranscriptFile::new(path, &FORMAT, header.name("id"), record);
    file.client_version = header.name("cli_version");
    file.commit = header.object("git").name("commit_hash");
    file.project = header.string("cwd").map(ProjectHint::Folder);
    let source = header.object("source");
    let spawn = source.object("subagent").object("thread_spawn");
    if let Some(parent) = spawn.name("parent_thread_id").or_else(|| header.name("parent_thread_id"))
        && (source.has("subagent") || !header.has("forked_from_id"))
    {
        let root = header.name("session_id").filter(|root| *root != file.session);
        let id = std::mem::replace(&mut file.session, root.unwrap_or_else(|| parent.clone()));
        let agent_type = spawn
            .name("agent_role")
            .or_else(|| header.name("agent_role"))
            .or_else(|| source.name("subagent"));
        file.subagent = Some(SubagentFile { id, agent_type, ..SubagentFile::default() });
        file.forked_from = Some(parent);
        return Some(file);
    }
    let base = header.object("history_base");
    file.forked_from = header.name("forked_from_id").or_else(|| base.name("thread_id"));
    file.forked_at = header
        .count("forked_from_ordinal_exclusive")
        .or_else(|| base.count("end_ordinal_exclusive"));
    file.family = Some(file.forked_from.clone().unwrap_or_else(|| file.session.clone()));
    Some(file)
}

/// Moves each subagent to the session of its root. A subagent's subagent may name only its parent.
pub(super) fn move_subagents_to_root(files: &mut [TranscriptFile]) {
    let session_of_subagent: HashMap<String, String> = files
        .iter()
        .filter(|file| *file.format == FORMAT)
        .filter_map(|file| Some((file.subagent.as_ref()?.id.clone(), file.session.clone())))
        .collect();
    for file in files.iter_mut().filter(|file| *file.format == FORMAT && file.subagent.is_some()) {
        let ancestors =
            std::iter::successors(Some(&file.session), |id| session_of_subagent.get(*id));
        // The bound ends a loop of subagents that name one another.
        let root = ancestors.take(session_of_subagent.len() + 1).last();
        file.session = root.cloned().unwrap_or_default();
    }
}

/// `rollout`, and the other rollouts of its session.
///
/// Codex files each under `sessions/YEAR/MONTH/DAY/`, by the day on which it began.
pub(in crate::import) fn rollouts_of_same_session(rollout: TranscriptFile) -> Vec<TranscriptFile> {
    let Some(folder) =
        rollout.path.ancestors().nth(4).filter(|folder| folder.ends_with("sessions"))
    else {
        return vec![rollout];
    };
    let started_millis = rollout.started.map_or(0, |time| time.millis().unsigned_abs());
    let started = UNIX_EPOCH.checked_add(Duration::from_millis(started_millis));
    let is_candidate = |entry: &DirEntry| {
        let modified = entry.metadata().ok().and_then(|metadata| metadata.modified().ok());
        entry.file_type().is_file() && entry.path() != rollout.path && modified >= started
    };
    let candidates =
        WalkDir::new(folder).sort_by_file_name().into_iter().flatten().filter(is_candidate);
    let mut files: Vec<_> = candidates
        .filter_map(|entry| TranscriptFile::identify(entry.path(), detect).ok()?)
        .collect();
    files.insert(0, rollout);
    move_subagents_to_root(&mut files);
    let session = files[0].session.clone();
    files.retain(|file| file.session == session);
    files
}
