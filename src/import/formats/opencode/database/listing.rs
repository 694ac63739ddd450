//! Lists the sessions in the database, without reading their messages.

use std::path::Path;

use foldhash::{HashMap, HashSet};

use super::tables::{Database, text, time};
use crate::error::Result;
use crate::event::{Digest, Timestamp};
use crate::import::file::{TranscriptFile, stem};
use crate::import::formats::common::sqlite::{read_database, wal_path};
use crate::import::formats::opencode::files::{describe, root_of};
use crate::import::formats::opencode::session::Session;

/// Describes each session that is no child of another. `None` if the database is not OpenCode's.
pub(in crate::import::formats::opencode) fn list_sessions(
    path: &Path,
) -> Option<Result<Vec<TranscriptFile>>> {
    let listed = read_database(path, |connection| {
        Database::open(connection, path)?.map(|mut database| database.list_roots()).transpose()
    });
    match listed {
        Err(_) if !stem(path).starts_with("opencode") => None,
        listed => listed.map_err(|error| error.at(path.display())).transpose(),
    }
}

impl<'a> Database<'a> {
    /// The tables of messages that it has.
    fn message_tables(&self) -> impl Iterator<Item = &'static str> + use<> {
        let tables =
            [self.has_parts.then_some("message"), self.flat_order.map(|_| "session_message")];
        tables.into_iter().flatten()
    }

    fn list_roots(&mut self) -> rusqlite::Result<Vec<TranscriptFile>> {
        let mut sessions = self.sessions("", ());
        if self.session_tables.is_empty() || !self.flaws.is_empty() {
            // A session whose own row cannot be reached is still named by its messages.
            let mut known: HashSet<_> = sessions.iter().map(|it| it.id.clone()).collect();
            for table in self.message_tables() {
                let query = format!("SELECT DISTINCT session_id FROM {table}");
                let ids = self.rows(table, &query, (), |_, row| text(row, 0));
                let new = ids.into_iter().filter(|id| known.insert(id.clone()));
                sessions.extend(new.map(|id| Session { id, ..Session::default() }));
            }
        }
        let ids: HashSet<_> = sessions.iter().map(|session| session.id.as_str()).collect();
        let parents: HashMap<_, _> = (sessions.iter())
            .filter_map(|session| Some((session.id.as_str(), session.parent.as_deref()?)))
            .filter(|(_, parent)| ids.contains(parent))
            .collect();
        let mut summaries = self.summary_queries()?;
        let mut revisions = HashMap::<&str, String>::default();
        let mut roots = Vec::new();
        for session in &sessions {
            let root = root_of(&parents, &session.id);
            let (first_message, revision) = summarize(&mut summaries, &session.id);
            revisions.entry(root).or_default().push_str(&revision);
            roots.extend((root == session.id).then_some((session, first_message)));
        }
        let wal = wal_path(&self.path);
        let files = roots.into_iter().filter_map(|(session, first_message)| {
            let revision = revisions.get(session.id.as_str()).filter(|it| !it.is_empty())?;
            let root = Session { parent: None, ..session.clone() };
            Some(TranscriptFile {
                revision: Some(Digest::of(revision.as_bytes()).to_string()),
                refers_to: vec![wal.clone()],
                ..describe(&self.path, &root, first_message)
            })
        });
        Ok(files.collect())
    }

    /// For each table of messages, a query for the time of a session's first, and for a text that
    /// changes with the session. Neither has a value if it has no message there.
    ///
    /// OpenCode rewrites only the answer that it is working on. So the text covers only the last
    /// few messages in full, and the rest of the database need not be read.
    fn summary_queries(&self) -> rusqlite::Result<Vec<rusqlite::Statement<'a>>> {
        const STATE: &str =
            "count(*) || ' ' || total(time_updated) || ' ' || total(octet_length(data))";
        let prepare = |table| {
            let own = format!("FROM {table} WHERE session_id = ?1");
            let last = format!("SELECT id {own} ORDER BY time_created DESC LIMIT 8");
            let mut state = format!("(SELECT {STATE} FROM {table} WHERE id IN ({last}))");
            if table == "message" {
                state +=
                    &format!(" || ' ' || (SELECT {STATE} FROM part WHERE message_id IN ({last}))");
                state += " || ' ' || (SELECT count(*) FROM part WHERE session_id = ?1)";
            }
            let summary =
                format!("min(time_created), nullif(count(*), 0) || ' ' || {state} || ';'");
            self.connection.prepare(&format!("SELECT {summary} {own}"))
        };
        self.message_tables().map(prepare).collect()
    }
}

/// The time of the first message of the session `id`, and a text that changes with the session. That
/// is empty if it has no messages.
fn summarize(queries: &mut [rusqlite::Statement<'_>], id: &str) -> (Option<Timestamp>, String) {
    let (mut first_message, mut revision) = (None, String::new());
    for query in queries {
        // The damage is reported when the session is read.
        let summary = query.query_row([id], |row| Ok((time(row, 0), text(row, 1))));
        let (first, state) = summary.unwrap_or((None, Some("damaged".to_owned())));
        first_message = first_message.or(first);
        revision.extend(state);
    }
    (first_message, revision)
}
