//! Brings a folder of Parquet tables up to date, a session at a time, writing only what has changed.

use std::path::Path;

use indexmap::IndexSet;

use super::folder::{APPENDED_TABLES, AppendedPart, ExportFolder, SessionNote};
use super::outcome::ParquetExported;
use super::rows;
use super::table::TableWriter;
use crate::error::{ErrorKind, Result};
use crate::event::Digest;
use crate::event::SessionId;
use crate::fold::RepeatDetector;
use crate::session::{OpenSession, SessionPass};
use crate::store::{History, Store};
use crate::text::Progress;

const EVENTS_BETWEEN_PROGRESS: u64 = 10_000;

/// Exports every session to `folder`, or only the session `only` and its ancestors.
///
/// A damaged session is left out, and does not stop the others.
pub(crate) fn export_fleet(
    store: &Store,
    only: Option<&SessionId>,
    folder: &Path,
    progress: Progress<'_>,
) -> Result<ParquetExported> {
    let sessions = match only {
        Some(id) => store.history(id)?.segments().map(|segment| segment.session.clone()).collect(),
        None => parents_first(store)?,
    };
    if sessions.is_empty() {
        return Err(store.no_sessions());
    }
    let folder = ExportFolder::open(folder)?;
    let (mut histories, mut pass) = (store.histories(), SessionPass::new(store));
    let mut exported = ParquetExported::default();
    for session_id in &sessions {
        progress("exporting sessions", exported.sessions, sessions.len() as u64);
        exported.sessions += 1;
        let history = histories.open(session_id);
        match history
            .and_then(|history| update_session(store, &mut pass, history, &folder, progress))
        {
            Ok(None) => {}
            Ok(Some(new_events)) => {
                tracing::debug!(session = %session_id, new_events, "exported as Parquet");
                exported.changed_sessions += 1;
                exported.new_events += new_events;
            }
            Err(error) if error.kind() == ErrorKind::Io => return Err(error),
            Err(error) => exported.failures.push(error),
        }
    }
    Ok(exported)
}

/// Every session, each fork after its parent. Those that cannot be read come last.
fn parents_first(store: &Store) -> Result<Vec<SessionId>> {
    let (summaries, _) = store.summaries()?;
    let readable = Store::fork_trees(&summaries).into_iter().flatten();
    let mut sessions: IndexSet<_> = readable.map(|(_, it)| it.session_id.clone()).collect();
    sessions.extend(store.sessions()?);
    Ok(sessions.into_iter().collect())
}

/// Writes what the folder lacks of one session.
///
/// Returns how many events it added, or `None` if neither the events nor the states had changed.
fn update_session(
    store: &Store,
    pass: &mut SessionPass<'_>,
    history: History,
    folder: &ExportFolder<'_>,
    progress: Progress<'_>,
) -> Result<Option<u64>> {
    let session_id = &history.session().clone();
    let trust_inputs = pass.trust_inputs_digest(&history, store.policy()?.as_ref());
    // All the files of a table need the same columns, so a further column has each written anew.
    let fingerprint =
        Digest::of(format!("{trust_inputs} {}", rows::STATES.columns.len()).as_bytes());
    let earlier = folder.read_note(session_id);
    let is_complete = earlier.as_ref().is_some_and(|note| folder.has_all_files(session_id, note));
    if is_complete && earlier.as_ref().is_some_and(|note| note.fingerprint == fingerprint) {
        return Ok(None);
    }
    history.require_head()?;
    let session = pass.open(history)?;
    let summary = store.summary(session_id)?;
    let (first_seq, mut parts) = match earlier {
        Some(note) if is_complete && continues(&session, &note) => (note.length, note.parts),
        Some(note) => {
            folder.remove_session(session_id, &note)?;
            (0, Vec::new())
        }
        None => (0, Vec::new()),
    };

    let date = summary.first_at.date();
    let mut appended = APPENDED_TABLES
        .map(|table| TableWriter::new(folder.part_path(table, date, session_id, first_seq), table));
    let [mut states, mut sessions] = [&rows::STATES, &rows::SESSIONS]
        .map(|table| TableWriter::new(folder.whole_path(table, date, session_id), table));
    let new_events = write_new_events(&session, first_seq, &mut appended, progress)?;
    rows::write_states(&mut states, &session)?;
    rows::write_session(&mut sessions, &session.history, &summary)?;
    for (position, table) in appended.into_iter().enumerate() {
        if !table.is_empty() {
            table.finish()?;
            parts.push(AppendedPart(position, first_seq));
        }
    }
    states.finish()?;
    sessions.finish()?;

    let (length, head) = (session.history.len(), session.history.head());
    let note = SessionNote { fingerprint, date: date.to_owned(), length, head, parts };
    folder.write_note(session_id, &note)?;
    Ok(Some(new_events))
}

/// Whether the session still starts with the history that `note` describes.
fn continues(session: &OpenSession, note: &SessionNote) -> bool {
    let last_exported = (note.length as usize).checked_sub(1);
    last_exported.and_then(|seq| session.hashes().get(seq)) == Some(&note.head)
}

/// Writes the rows of the session's own events from `first_seq` on, and returns how many events.
fn write_new_events(
    session: &OpenSession,
    first_seq: u64,
    [events, edges, artifacts]: &mut [TableWriter; 3],
    progress: Progress<'_>,
) -> Result<u64> {
    let (history, graph) = (&session.history, &session.graph);
    let mut repeats = RepeatDetector::default();
    let mut count = 0;
    history.scan_from(&mut history.own_start(), |event| {
        let facts = event.facts();
        // A key depends on the events before it, including those that were exported earlier.
        let repeat_key = repeats.key(event, &facts);
        if event.seq() < first_seq {
            return Ok(());
        }
        count += 1;
        if count % EVENTS_BETWEEN_PROGRESS == 0 {
            progress("exporting events", event.seq() + 1, history.len());
        }
        rows::write_event(events, graph, event, &facts, repeat_key)?;
        rows::write_edges(edges, graph, event)?;
        rows::write_artifacts(artifacts, graph, event, &facts)
    })?;
    Ok(count)
}
