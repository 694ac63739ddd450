//! Exports a store as Parquet tables, a session at a time, and only what has changed.
//!
//! Files are named after what they hold, and a session's note in `_exported/` is written last. So an
//! export that was cut short is mended by the next.

mod rows;
mod table;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use self::table::{Schema, Table, temporary_beside};
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Digest, EventHash, SessionId};
use crate::fold::Repeats;
use crate::session::{OpenSession, heads_digest};
use crate::store::{History, Store};
use crate::text::Progress;

/// The first so many tables gain a file at each export. The others are replaced.
const GROWING: usize = 3;
const TABLES: [(&str, Schema); 5] = [
    ("events", rows::EVENTS),
    ("edges", rows::EDGES),
    ("artifacts", rows::ARTIFACTS),
    ("states", rows::STATES),
    ("sessions", rows::SESSIONS),
];
const QUERIES: [(&str, &str); 2] = [
    ("indicators.sql", include_str!("../../../examples/fleet/indicators.sql")),
    ("bad_artifact.sql", include_str!("../../../examples/fleet/bad_artifact.sql")),
];
const NOTES: &str = "_exported";
const EVENTS_PER_REPORT: u64 = 10_000;

#[derive(Serialize, Deserialize)]
struct Note {
    /// Of all that its states depend on.
    stamp: Digest,
    date: String,
    /// How long the history was, and its last event.
    length: u64,
    head: EventHash,
    /// Its files in the tables that only grow, by the table's place and the `seq` that they start at.
    parts: Vec<(usize, u64)>,
}

impl Note {
    fn files(&self, folder: &Path, session: &SessionId) -> Vec<PathBuf> {
        let part = |(table, from): &(usize, u64)| {
            Some(file_of(
                folder,
                TABLES.get(*table)?.0,
                &self.date,
                format_args!("{session}+{from}"),
            ))
        };
        let replaced =
            TABLES[GROWING..].iter().map(|it| file_of(folder, it.0, &self.date, session));
        self.parts.iter().filter_map(part).chain(replaced).collect()
    }
}

#[derive(Default)]
pub(crate) struct ParquetExported {
    pub(crate) sessions: u64,
    pub(crate) changed_sessions: u64,
    pub(crate) new_events: u64,
    pub(crate) failures: Vec<Error>,
}

fn put(path: &Path, text: &str) -> Result<()> {
    let write = || {
        let mut file = temporary_beside(path)?;
        file.write_all(text.as_bytes())?;
        file.persist(path).map(drop).map_err(|error| error.error)
    };
    write().map_err(|cause| Error::io("write", path, cause))
}

fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
            Err(Error::io("remove", path, cause))
        }
        _ => Ok(()),
    }
}

fn file_of(folder: &Path, table: &str, date: &str, name: impl std::fmt::Display) -> PathBuf {
    folder.join(table).join(format!("date={date}")).join(format!("{name}.parquet"))
}

/// With a `session`, only it and its ancestors.
pub(crate) fn export_fleet(
    store: &Store,
    session: Option<&SessionId>,
    folder: &Path,
    progress: Progress<'_>,
) -> Result<ParquetExported> {
    let sessions = match session {
        Some(session) => store.history(session)?.segments().map(|it| it.session.clone()).collect(),
        None => store.sessions()?,
    };
    if sessions.is_empty() {
        return Err(store.no_sessions());
    }
    let is_used = fs::read_dir(folder).map_or(folder.exists(), |mut names| names.next().is_some());
    if is_used && !folder.join(NOTES).is_dir() {
        return Err(Error::refused(format!(
            "{} holds something other than an export",
            folder.display()
        ))
        .hint("give -o a new or empty folder, or that of an earlier export"));
    }
    let lock = fs::create_dir_all(folder.join(NOTES))
        .and_then(|()| fs::File::create(folder.join(NOTES).join(".lock")));
    let _lock = lock
        .and_then(|file| file.lock().map(|()| file))
        .map_err(|cause| Error::io("write in", folder, cause))?;
    QUERIES.iter().try_for_each(|(name, text)| put(&folder.join("queries").join(name), text))?;
    // An engine cannot read a table that has no file.
    for (name, schema) in TABLES {
        Table::new(file_of(folder, name, "1970-01-01", "-empty"), schema).finish()?;
    }
    let (mut exported, mut histories) = (ParquetExported::default(), store.histories());
    for session in &sessions {
        progress("exporting sessions", exported.sessions, sessions.len() as u64);
        exported.sessions += 1;
        match histories
            .open(session)
            .and_then(|it| export_session(store, it, folder, &mut exported, progress))
        {
            Err(error) if error.kind() == ErrorKind::Io => return Err(error),
            outcome => exported.failures.extend(outcome.err()),
        }
    }
    Ok(exported)
}

fn export_session(
    store: &Store,
    history: History,
    folder: &Path,
    exported: &mut ParquetExported,
    progress: Progress<'_>,
) -> Result<()> {
    let session = &history.session().clone();
    let note_path = folder.join(NOTES).join(format!("{session}.json"));
    let stamp =
        serde_json::json!([heads_digest(store, &history), store.config()?.policy]).to_string();
    let stamp = Digest::of(stamp.as_bytes());
    let mut note =
        fs::read(&note_path).ok().and_then(|json| serde_json::from_slice::<Note>(&json).ok());
    let is_whole = note.iter().flat_map(|it| it.files(folder, session)).all(|it| it.is_file());
    if is_whole && note.as_ref().is_some_and(|note| note.stamp == stamp) {
        return Ok(());
    }
    history.require_head()?;
    let (view, summary) = (OpenSession::open_uncached(store, history)?, store.summary(session)?);
    let (history, graph) = (&view.history, &view.graph);
    let is_extended =
        |note: &Note| view.hashes().get((note.length as usize).wrapping_sub(1)) == Some(&note.head);
    if let Some(old) = note.take_if(|note| !is_whole || !is_extended(note)) {
        old.files(folder, session).iter().try_for_each(|file| remove(file))?;
        remove(&note_path)?;
    }
    let (from, mut parts) = note.map_or((0, Vec::new()), |note| (note.length, note.parts));
    let date = summary.first_at.date();
    let [mut events, mut edges, mut artifacts, mut states, mut sessions] =
        std::array::from_fn(|at| {
            let name = if at < GROWING { format!("{session}+{from}") } else { session.to_string() };
            Table::new(file_of(folder, TABLES[at].0, date, name), TABLES[at].1)
        });
    let (mut repeats, mut count) = (Repeats::default(), 0);
    history.scan_from(&mut history.own_start(), |event| {
        let facts = event.facts();
        let key = repeats.key(event, &facts);
        if event.seq() < from {
            return Ok(());
        }
        count += 1;
        if count % EVENTS_PER_REPORT == 0 {
            progress("exporting events", event.seq() + 1, history.len());
        }
        rows::event(&mut events, graph, event, &facts, key)?;
        rows::edges(&mut edges, graph, event)?;
        rows::artifacts(&mut artifacts, graph, event, &facts)
    })?;
    rows::states(&mut states, history, graph)?;
    rows::session(&mut sessions, history, &summary)?;
    for (at, table) in [events, edges, artifacts].into_iter().enumerate() {
        if !table.is_empty() {
            table.finish()?;
            parts.push((at, from));
        }
    }
    states.finish().and_then(|()| sessions.finish())?;

    let note =
        Note { stamp, date: date.to_owned(), length: history.len(), head: history.head(), parts };
    put(&note_path, &serde_json::json!(note).to_string())?;
    (exported.changed_sessions, exported.new_events) =
        (exported.changed_sessions + 1, exported.new_events + count);
    Ok(())
}
