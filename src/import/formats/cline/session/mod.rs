//! The sessions of Cline's SDK: a folder with a manifest, and a document for each agent.
//!
//! A fork, or a return to a checkpoint, is a new session that starts with a copy of the messages.

mod reader;
mod tools;

use std::path::{Path, PathBuf};

use self::reader::SessionReader;
use super::{FORMAT, read_details, time_of};
use crate::error::Result;
use crate::event::Timestamp;
use crate::import::file::{FileGroup, SubagentFile, TranscriptFile};
use crate::import::input::json::RawObject;
use crate::import::input::transcript::{JsonRecord, TranscriptReader};
use crate::import::location::ProjectHint;
use crate::import::output::sink::SessionSink;
use crate::import::report::ImportReport;

const MESSAGES_ENDING: &str = ".messages.json";

pub(super) fn is_messages_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().ends_with(MESSAGES_ENDING))
}

/// The file beside the document at `path` whose name has `ending` in place of the document's.
fn side_file(path: &Path, ending: &str) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = name.split_once(MESSAGES_ENDING).map_or(&*name, |(stem, _)| stem);
    path.with_file_name(format!("{stem}{ending}"))
}

/// The id of the session that a document belongs to, and that of its subagent if it is one's.
fn ids_of(document: &RawObject<'_>) -> (Option<String>, Option<String>) {
    let id = document.name("sessionId");
    let is_lead = document.string("agent").is_none_or(|agent| agent == "lead");
    let Some((session, rest)) =
        id.as_deref().filter(|_| !is_lead).and_then(|id| id.split_once("__"))
    else {
        return (id, None);
    };
    // A teammate has a document for each of its tasks.
    let teammate = rest.strip_prefix("teamtask__").and_then(|rest| rest.rsplit_once("__"));
    (Some(session.to_owned()), Some(teammate.map_or(rest, |(name, _)| name).to_owned()))
}

/// Describes the file at `path`, if `record` is a document. A manifest stands for its document.
pub(super) fn detect(path: &Path, record: &RawObject<'_>) -> Option<TranscriptFile> {
    if record.has("session_id") && record.has("messages_path") {
        let name = path.file_stem()?.to_string_lossy();
        let messages = path.with_file_name(format!("{name}{MESSAGES_ENDING}"));
        return TranscriptFile::identify(&messages, describe).ok()?;
    }
    describe(path, record)
}

fn describe(path: &Path, document: &RawObject<'_>) -> Option<TranscriptFile> {
    let messages = document.get("messages").filter(|it| it.is_array())?;
    let is_marked = is_messages_file(path) || (document.has("agent") && document.has("sessionId"));
    if !is_marked || !document.has("version") || !document.has("updated_at") {
        return None;
    }
    let (session, subagent) = ids_of(document);
    let first = messages.items().first().map(|it| it.object()).unwrap_or_default();
    let mut file = TranscriptFile::at(path, &FORMAT, session);
    file.started = time_of(&first);
    file.client_version = document.object("origin").name("version");
    file.subagent = subagent.map(|id| SubagentFile { id, ..SubagentFile::default() });
    if file.subagent.is_some() {
        return Some(file);
    }
    let manifest = read_details(&side_file(path, ".json"));
    let manifest = RawObject::in_text(&manifest);
    let metadata = manifest.object("metadata");
    let started = manifest.string("started_at").and_then(|it| Timestamp::parse(&it));
    file.started = started.or(file.started);
    file.project = manifest.string("cwd").map(ProjectHint::Folder);
    file.forked_from = (metadata.name("restoredFromSessionId"))
        .or_else(|| metadata.object("fork").name("forkedFromSessionId"));
    file.is_copy = file.forked_from.is_some();
    file.family =
        first.name("id").zip(first.integer("ts")).map(|(id, time)| format!("{id}.{time}"));
    file.refers_to = [".json", ".compaction.json"].map(|ending| side_file(path, ending)).into();
    Some(file)
}

/// The files of `group`, and the other documents in the session's own folder.
fn paths_of(group: &FileGroup) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        group.all().filter_map(|file| std::path::absolute(&file.path).ok()).collect();
    let folder = paths.first().and_then(|path| path.parent());
    let own_folder = folder.filter(|folder| folder.ends_with(&group.first().session));
    let entries = own_folder.and_then(|folder| folder.read_dir().ok()).into_iter().flatten();
    let others = entries.filter_map(|entry| Some(entry.ok()?.path()));
    paths.extend(others.filter(|path| is_messages_file(path) && path.is_file()));
    paths.sort();
    paths.dedup();
    paths
}

/// Gives `sink` the events of a session and its subagents.
pub(super) fn read(
    group: &FileGroup,
    sink: &mut SessionSink<'_>,
    report: &mut ImportReport,
) -> Result<()> {
    let (mut leads, mut subagents): (Vec<JsonRecord>, _) = (Vec::new(), Vec::new());
    for path in paths_of(group) {
        let mut records = TranscriptReader::open(&path)?;
        let mut is_whole = false;
        while let Some(document) = records.next(report)? {
            is_whole = true;
            match ids_of(&document.fields()) {
                (Some(session), _) if session != group.first().session => {
                    report.skip(&path, Some(document.line), "skipped: it is of another session");
                }
                (_, Some(id)) => subagents.push((id, document)),
                (_, None) => leads.push(document),
            }
        }
        // The client empties a document to write it again. Without it, the others would be misread.
        if !is_whole && sink.is_running {
            return Ok(());
        }
    }
    leads.sort_by_cached_key(|document| document.fields().string("updated_at"));
    let mut reader = SessionReader::new(&subagents);
    for document in &leads {
        let [manifest, compaction] =
            [".json", ".compaction.json"].map(|it| read_details(&side_file(&document.file, it)));
        reader.read_lead(
            document,
            &RawObject::in_text(&manifest),
            &RawObject::in_text(&compaction),
        );
    }
    reader.finish().write_to(sink, report)
}
