//! Reads a session from what `opencode export` prints, or from the folder `storage`.
//!
//! Before it had a database, OpenCode kept a file for each session, message and part there:
//! `session/PROJECT/SESSION.json`, `message/SESSION/MESSAGE.json` and `part/MESSAGE/PART.json`.

use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;

use super::flat_messages;
use super::session::{Message, Session, plain_id, time_in};
use crate::event::Timestamp;
use crate::event::own::{Gap, GapCause};
use crate::import::file::stem;
use crate::import::input::json::RawObject;
use crate::import::input::records::read_text;
use crate::import::input::transcript::JsonRecord;
use crate::import::report::ImportReport;

fn describes_session(info: &RawObject<'_>) -> bool {
    info.name("id").is_some_and(|id| id.starts_with("ses_"))
}

pub(super) fn is_export(record: &RawObject<'_>) -> bool {
    record.get("messages").is_some_and(|messages| messages.is_array())
        && describes_session(&record.object("info"))
}

pub(super) fn read_export(record: &JsonRecord) -> Option<Session> {
    let export = record.fields();
    let mut session = Session::described_by(&export.object("info"))?;
    for (number, item) in (1..).zip(export.items("messages")) {
        let fields = item.object();
        let info = fields.get("info").unwrap_or(item);
        let id = info.object().name("id").unwrap_or_else(|| format!("{}-{number}", session.id));
        let info = record.with_json(info.json());
        session.messages.push(if fields.has("type") && !fields.has("parts") {
            flat_messages::with_parts(&id, &fields.kind(), &info)
        } else {
            let parts = fields.items("parts").into_iter().map(|it| record.with_json(it.json()));
            Message { parts: parts.collect(), ..Message::new(&id, info) }
        });
    }
    Some(session)
}

/// The folder `storage`, if `record` is a session's file there, at `path`.
pub(super) fn storage_of(path: &Path, record: &RawObject<'_>) -> Option<PathBuf> {
    if !describes_session(record) || !record.has("time") {
        return None;
    }
    let path = std::path::absolute(path).ok()?;
    let sessions = path.ancestors().nth(2).filter(|folder| folder.ends_with("session"))?;
    sessions.parent().map(Path::to_owned)
}

/// The time of the first message of the session `id`.
pub(super) fn first_stored_message(storage: &Path, id: &str) -> Option<Timestamp> {
    let first = json_files(&storage.join("message").join(plain_id(id))).into_iter().next()?;
    time_in(&read_object(&first, &mut ImportReport::default())?.fields(), "created")
}

/// Reads the session that `info` describes.
pub(super) fn read_stored(
    storage: &Path,
    info: &RawObject<'_>,
    report: &mut ImportReport,
) -> Option<Session> {
    let mut session = Session::described_by(info)?;
    for path in json_files(&storage.join("message").join(plain_id(&session.id))) {
        let empty = || JsonRecord::placeholder(&path).with_json("{}");
        let mut message =
            Message::new(&stem(&path), read_object(&path, report).unwrap_or_else(empty));
        message.created = message.created.or(session.messages.last().and_then(|it| it.created));
        let parts = json_files(&storage.join("part").join(&message.id));
        message.parts = parts.iter().filter_map(|path| read_object(path, report)).collect();
        session.messages.push(message);
    }
    // The order of ids starts again about every two years.
    session.messages.sort_by_key(|message| message.created);
    Some(session)
}

/// The files of JSON in `folder`, by name.
pub(super) fn json_files(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        folder.read_dir().into_iter().flatten().flatten().map(|it| it.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|it| it == "json") && path.is_file());
    paths.sort();
    paths
}

/// The object that is all of the file at `path`.
fn read_object(path: &Path, report: &mut ImportReport) -> Option<JsonRecord> {
    let json = read_text(path).unwrap_or_default().trim().to_owned();
    if json.starts_with('{') && serde_json::from_str::<IgnoredAny>(&json).is_ok() {
        return Some(JsonRecord { file: path.into(), line: 1, json });
    }
    let gap = Gap { cause: GapCause::RecordSkipped, about: plain_id(&stem(path)) };
    report.omit_part(gap, path, None, "skipped: it cannot be read as a JSON object");
    None
}
