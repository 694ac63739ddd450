//! Reads the rows of sessions, messages and parts. A damaged row is noted, and left out.

use std::path::Path;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Params, Row};
use serde::de::IgnoredAny;

use crate::error::Result;
use crate::event::Timestamp;
use crate::event::own::{Gap, GapCause};
use crate::import::file::TranscriptFile;
use crate::import::formats::common::sqlite::{columns_of, read_database};
use crate::import::formats::opencode::files::MAX_DEPTH;
use crate::import::formats::opencode::flat_messages;
use crate::import::formats::opencode::session::{Message, Session, plain_id};
use crate::import::input::transcript::JsonRecord;
use crate::import::report::ImportReport;

/// The columns that make a [`Session`].
const SESSION_COLUMNS: [&str; 6] =
    ["id", "parent_id", "directory", "version", "time_created", "title"];

/// Reads the session that `file` describes, and all its descendants.
pub(in crate::import::formats::opencode) fn read_sessions(
    file: &TranscriptFile,
    report: &mut ImportReport,
) -> Result<Vec<Session>> {
    let (sessions, flaws) = read_database(&file.path, |connection| {
        let Some(mut database) = Database::open(connection, &file.path)? else {
            return Ok(Default::default());
        };
        let mut sessions = database.with_descendants(&file.session);
        for session in &mut sessions {
            session.messages = database.messages(&session.id);
        }
        Ok((sessions, database.flaws))
    })?;
    for Flaw { about, message } in flaws {
        let gap = Gap { cause: GapCause::RecordSkipped, about };
        let message = format!("session {}: {message}", plain_id(&file.session));
        report.omit_part(gap, &file.path, None, message);
    }
    Ok(sessions)
}

/// Something that could not be read.
pub(super) struct Flaw {
    about: String,
    message: String,
}

/// A database, within one transaction.
pub(super) struct Database<'a> {
    pub(super) connection: &'a Connection,
    pub(super) path: Rc<Path>,
    /// Each table of sessions, the older first, with a query for its [`SESSION_COLUMNS`].
    pub(super) session_tables: Vec<(&'static str, String)>,
    /// Whether it has the tables `message` and `part`.
    pub(super) has_parts: bool,
    /// The column that orders the table `session_message`, if it has that table.
    pub(super) flat_order: Option<&'static str>,
    pub(super) flaws: Vec<Flaw>,
}

impl<'a> Database<'a> {
    /// `None` if it has none of OpenCode's tables of messages.
    pub(super) fn open(connection: &'a Connection, path: &Path) -> rusqlite::Result<Option<Self>> {
        let has = |table, more: &[&str]| -> rusqlite::Result<bool> {
            let columns = columns_of(connection, table)?;
            let mut needed =
                ["id", "session_id", "time_created", "time_updated", "data"].iter().chain(more);
            Ok(needed.all(|name| columns.iter().any(|column| column == name)))
        };
        let has_parts = has("message", &[])? && has("part", &["message_id"])?;
        let flat_order = match has("session_message", &["type", "seq"])? {
            true => Some("seq"),
            false => has("session_message", &["type"])?.then_some("time_created"),
        };
        let mut session_tables = Vec::new();
        for table in ["session", "session_v2"] {
            let columns = columns_of(connection, table)?;
            let select = |name: &str| match columns.iter().any(|column| column == name) {
                true => name.to_owned(),
                false => format!("NULL AS {name}"),
            };
            let query = format!("SELECT {} FROM {table}", SESSION_COLUMNS.map(select).join(", "));
            session_tables.extend((!columns.is_empty()).then_some((table, query)));
        }
        let (path, flaws) = (path.into(), Vec::new());
        let database = Self { connection, path, session_tables, has_parts, flat_order, flaws };
        Ok((has_parts || flat_order.is_some()).then_some(database))
    }

    /// What `read` makes of each row of a query on `table`, up to any that is too damaged to reach.
    pub(super) fn rows<T>(
        &mut self,
        table: &str,
        query: &str,
        parameters: impl Params,
        mut read: impl FnMut(&mut Self, &Row<'_>) -> Option<T>,
    ) -> Vec<T> {
        let mut found = Vec::new();
        let outcome = self.connection.prepare(query).and_then(|mut statement| {
            let mut rows = statement.query(parameters)?;
            while let Some(row) = rows.next()? {
                found.extend(read(self, row));
            }
            Ok(())
        });
        if let Err(cause) = outcome {
            let message = format!("not all of the table {table} could be read: {cause}");
            self.flaws.push(Flaw { about: format!("table {table}"), message });
        }
        found
    }

    /// The sessions whose rows meet `condition`.
    pub(super) fn sessions(
        &mut self,
        condition: &str,
        parameters: impl Params + Copy,
    ) -> Vec<Session> {
        let mut sessions = IndexMap::new();
        for (table, query) in self.session_tables.clone() {
            let found = self.rows(table, &format!("{query} {condition}"), parameters, |_, row| {
                Some(Session {
                    id: text(row, 0)?,
                    parent: text(row, 1),
                    folder: text(row, 2),
                    version: text(row, 3).map(|version| version.chars().take(50).collect()),
                    created: time(row, 4),
                    title: text(row, 5),
                    ..Session::default()
                })
            });
            sessions.extend(found.into_iter().map(|session| (session.id.clone(), session)));
        }
        sessions.into_values().collect()
    }

    /// The session `id` and its descendants, without their messages.
    fn with_descendants(&mut self, id: &str) -> Vec<Session> {
        let root = self.sessions("WHERE id = ?1", [id]).pop().unwrap_or_default();
        let mut sessions = vec![Session { id: id.to_owned(), ..root }];
        let mut known = HashSet::from_iter([id.to_owned()]);
        let mut level = 0..1;
        for _ in 0..MAX_DEPTH {
            for position in level.clone() {
                let children = self.sessions("WHERE parent_id = ?1", [&sessions[position].id]);
                sessions.extend(children.into_iter().filter(|it| known.insert(it.id.clone())));
            }
            level = level.end..sessions.len();
        }
        sessions
    }

    /// The messages of the session `id`, in order.
    fn messages(&mut self, id: &str) -> Vec<Message> {
        let mut messages = if self.has_parts { self.messages_with_parts(id) } else { Vec::new() };
        let Some(order) = self.flat_order else { return messages };
        let query =
            format!("SELECT id, data, type, {order} FROM session_message WHERE session_id = ?1");
        let end = messages.iter().map(Message::latest_time).max();
        let mut flat = self.rows("session_message", &query, [id], |database, row| {
            let (id, record) = database.record("session_message", row)?;
            let message_type = text(row, 2)?;
            let message = flat_messages::with_parts(&id, &message_type, &record);
            // The earlier ones are copies of the messages with parts, and say less. After them,
            // OpenCode 2 puts a notice of its own, which it gives the time of the last.
            let is_new = end.is_none_or(|end| message.created > end) || message_type == "system";
            is_new.then_some((row.get::<_, i64>(3).ok(), message))
        });
        flat.sort_by(|a, b| (a.0, &a.1.id).cmp(&(b.0, &b.1.id)));
        messages.extend(flat.into_iter().map(|(_, message)| message));
        messages
    }

    fn messages_with_parts(&mut self, id: &str) -> Vec<Message> {
        let query = "SELECT id, data, time_created FROM message WHERE session_id = ?1";
        let mut messages = self.rows("message", query, [id], |database, row| {
            // The parts of a damaged message are kept all the same.
            let (id, info) = database.record("message", row).unwrap_or_else(|| {
                let empty = JsonRecord { file: database.path.clone(), line: 0, json: "{}".into() };
                (text(row, 0).unwrap_or_default(), empty)
            });
            let message = Message::new(&id, info);
            Some(Message { created: message.created.or(time(row, 2)), ..message })
        });
        messages.sort_by(|a, b| (a.created, &a.id).cmp(&(b.created, &b.id)));
        let query = "SELECT id, data, message_id FROM part WHERE session_id = ?1";
        let mut parts = self.rows("part", query, [id], |database, row| {
            Some((database.record("part", row)?, text(row, 2).unwrap_or_default()))
        });
        parts.sort_by(|a, b| a.0.0.cmp(&b.0.0));
        let positions: HashMap<_, _> = messages.iter().map(|it| it.id.clone()).zip(0..).collect();
        for ((id, part), message) in parts {
            match positions.get(&plain_id(&message)).copied() {
                Some::<usize>(position) => messages[position].parts.push(part),
                None => self.skip("part", &id, "its message is missing"),
            }
        }
        messages
    }

    /// The id and the data in the first two columns of `row`, unless it is damaged.
    fn record(&mut self, table: &str, row: &Row<'_>) -> Option<(String, JsonRecord)> {
        let id = text(row, 0).unwrap_or_default();
        let json = text(row, 1).unwrap_or_default().trim().to_owned();
        if json.starts_with('{') && serde_json::from_str::<IgnoredAny>(&json).is_ok() {
            return Some((id, JsonRecord { file: self.path.clone(), line: 0, json }));
        }
        self.skip(table, &id, "it is not a JSON object");
        None
    }

    fn skip(&mut self, table: &str, id: &str, reason: &str) {
        let about = format!("{table} {}", plain_id(id));
        self.flaws.push(Flaw { message: format!("skipped {about}: {reason}"), about });
    }
}

/// The text in a column, unless it is empty. Bytes that are not UTF-8 are replaced.
pub(super) fn text(row: &Row<'_>, column: usize) -> Option<String> {
    match row.get_ref(column).ok()? {
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) if !bytes.is_empty() => {
            Some(String::from_utf8_lossy(bytes).into_owned())
        }
        _ => None,
    }
}

pub(super) fn time(row: &Row<'_>, column: usize) -> Option<Timestamp> {
    Timestamp::from_millis(row.get(column).ok().filter(|millis| *millis > 0)?)
}
