//! Reads a session from its parts, one a line.
//!
//! `opencode run --format json` prints each finished part of an answer as an *event*, and no prompt.
//! A query of the database can print each as a *row*, with `_role`, `_cwd` and `_ts` but no id.

use std::path::Path;

use foldhash::HashMap;

use super::session::{Message, Session, json_of, object_of};
use crate::error::Result;
use crate::import::input::json::RawObject;
use crate::import::input::transcript::{JsonRecord, TranscriptReader};
use crate::import::report::ImportReport;

pub(super) fn is_event(record: &RawObject<'_>) -> bool {
    let has_subject = match record.kind().as_str() {
        "step_start" | "step_finish" | "text" | "reasoning" | "tool_use" => record.has("part"),
        "error" => record.has("error"),
        _ => false,
    };
    has_subject && record.has("timestamp") && record.name("sessionID").is_some()
}

pub(super) fn is_row(record: &RawObject<'_>) -> bool {
    ["type", "_role", "_ts"].iter().all(|name| record.has(name))
}

/// OpenCode 2 has no parts, so it makes up their ids, and prints that of a call under another name.
fn is_of_version_2(part: &RawObject<'_>) -> bool {
    part.has("partID") || part.name("id").is_some_and(|id| id.ends_with("_step-finish"))
}

/// A session, as far as its events have been read.
pub(super) struct PrintedSession {
    session: Session,
    /// The position of each message, by its id.
    positions: HashMap<String, usize>,
    /// Whether a part has shown that OpenCode 2 printed it.
    is_version_2: bool,
}

impl PrintedSession {
    pub(super) fn new(id: &str) -> Self {
        let session = Session { id: id.to_owned(), is_partial: true, ..Session::default() };
        Self { session, positions: HashMap::default(), is_version_2: false }
    }

    pub(super) fn add(&mut self, record: &JsonRecord) {
        let event = record.fields();
        let time = json_of(&event, "timestamp");
        let error = json_of(&event, "error").filter(|_| event.kind() == "error");
        self.is_version_2 |= is_of_version_2(&event.object("part"));
        let messages = &mut self.session.messages;
        let named = event.object("part").name("messageID");
        let unnamed = || format!("event{}", event.integer("timestamp").unwrap_or(0));
        let last = messages.last().filter(|_| error.is_none() && event.kind() != "step_start");
        let id = named.or_else(|| last.map(|last| last.id.clone())).unwrap_or_else(unnamed);
        let position = *self.positions.entry(id.clone()).or_insert_with(|| {
            let info = [("role", Some(r#""assistant""#)), ("_ts", time), ("error", error)];
            messages.push(Message::new(&id, record.with_json(object_of(&info))));
            messages.len() - 1
        });
        let part = match json_of(&event, "part").and_then(|part| part.strip_suffix('}')) {
            Some(start) if is_event(&event) && event.object("part").has("type") => {
                format!("{start},\"_ts\":{}}}", time.unwrap_or("null"))
            }
            _ if error.is_some() => return,
            _ => record.json.clone(),
        };
        messages[position].parts.push(record.with_json(part));
    }

    /// `None` if there was no event.
    pub(super) fn finish(mut self) -> Option<Session> {
        for message in self.session.messages.iter_mut().filter(|_| self.is_version_2) {
            // Its tokens are those of a flat message.
            message.info.json.insert_str(1, r#""flat":true,"#);
        }
        Some(self.session).filter(|session| !session.messages.is_empty())
    }
}

/// Reads a file of rows. The id of each message is the time of the first row and its own number.
pub(super) fn read_rows(path: &Path, report: &mut ImportReport) -> Result<Session> {
    let mut reader = TranscriptReader::open(path)?;
    let mut session = Session { is_partial: true, ..Session::default() };
    let (mut start, mut model, mut last_role) = (None, None, None);
    while let Some(record) = reader.next(report)? {
        let row = record.fields();
        let start = *start.get_or_insert(row.integer("_ts").unwrap_or(0));
        let role = row.name("_role").or(last_role.clone());
        session.folder = session.folder.or_else(|| row.string("_cwd"));
        // Only a prompt names the model, which then answers it.
        model = json_of(&row, "_model").map(str::to_owned).or(model);
        let starts_message = match row.kind().as_str() {
            _ if role != last_role => true,
            "text" => role.as_deref() == Some("user") && !row.is_true("synthetic"),
            "step-start" | "compaction" | "subtask" => true,
            _ => false,
        };
        if starts_message || session.messages.is_empty() {
            let info = object_of(&[
                ("role", json_of(&row, "_role")),
                ("modelID", model.as_deref()),
                ("error", json_of(&row, "_error")),
                ("_ts", json_of(&row, "_ts")),
            ]);
            let id = format!("{start}-{}", session.messages.len() + 1);
            session.messages.push(Message::new(&id, record.with_json(info)));
        }
        last_role = role;
        session.messages.last_mut().into_iter().for_each(|it| it.parts.push(record.clone()));
    }
    Ok(session)
}
