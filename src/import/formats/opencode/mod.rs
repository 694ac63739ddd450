//! OpenCode: sessions of messages, each of which has parts.
//!
//! Every form is first read into a [`Session`]: the [`database`], the [`documents`] of an export or
//! of the older folder `storage`, and the [`lines`] that `opencode run` prints. [`reader`] makes the
//! steps, under [`keys`] that let a session count once, in whichever forms it comes.

mod agent;
mod children;
mod database;
mod documents;
mod files;
mod flat_messages;
mod keys;
mod lines;
mod reader;
mod responses;
mod session;
mod subagents;
mod tools;

use std::path::Path;

use foldhash::HashSet;
use indexmap::IndexMap;

use self::files::FORMAT;
use self::keys::MessageKeys;
use self::reader::read_conversation;
use self::session::Session;
use super::common::sqlite::is_database;
use crate::error::Result;
use crate::import::file::{FileGroup, Format, TranscriptFile};
use crate::import::importer::Importer;
use crate::import::input::json::RawObject;
use crate::import::location::{Location, UserFolders};
use crate::import::output::destination::Destination;
use crate::import::output::sink::SessionSink;
use crate::import::report::ImportReport;

/// The importer of OpenCode's sessions.
pub(super) struct OpenCode;

impl Importer for OpenCode {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn detect(&self, path: &Path, record: &RawObject<'_>) -> Option<TranscriptFile> {
        files::detect(path, record)
    }

    fn detect_file(&self, path: &Path, start: &[u8]) -> Option<Result<Vec<TranscriptFile>>> {
        if is_database(start) {
            database::list_sessions(path)
        } else {
            files::detect_after_notice(path, start)
        }
    }

    fn locations(&self, folders: &UserFolders) -> Vec<Location> {
        files::locations(folders)
    }

    fn resolve_related_files(&self, files: &mut Vec<TranscriptFile>, _: &mut ImportReport) {
        files::add_stored_children(files);
        files::move_children_to_root(files);
    }

    fn import(
        &self,
        destination: &Destination<'_>,
        group: &FileGroup,
        report: &mut ImportReport,
    ) -> Result<()> {
        if group.all().any(|file| !file.is_bare_list) {
            destination.import_session(group, read, report)?;
        }
        for file in group.all().filter(|file| file.is_bare_list) {
            let session = lines::read_rows(&file.path, report)?;
            let conversation = read_conversation(session, Vec::new(), MessageKeys::default());
            conversation.import_without_id(destination, file.clone(), report)?;
        }
        Ok(())
    }
}

/// Reads one session, of which `group` may hold several states, with its children.
fn read(group: &FileGroup, sink: &mut SessionSink<'_>, report: &mut ImportReport) -> Result<()> {
    let mut sessions = Vec::new();
    for file in group.all().filter(|file| !file.is_bare_list) {
        let found = match file.revision {
            Some(_) => database::read_sessions(file, report),
            None => files::read_session(file, report).map(Vec::from_iter),
        };
        match found {
            Ok(found) => sessions.extend(found),
            Err(error) if group.count() == 1 => return Err(error),
            Err(error) => report.failures.push(error.at(file.path.display())),
        }
    }
    sessions.iter_mut().for_each(Session::make_ids_unique);
    sessions.sort_by_cached_key(|session| (session.is_partial, session.progress()));
    let id = &group.first().session;
    let (states, others): (Vec<_>, Vec<_>) = sessions.into_iter().partition(|it| it.id == *id);
    let mut children = IndexMap::new();
    for child in others {
        children.insert(child.id.clone(), child);
    }
    let mut states = without_outdated(states);
    if states.is_empty() {
        states.push(Session { id: id.clone(), ..Session::default() });
    }
    let latest = states.iter().rposition(|state| !state.is_partial);
    for (position, state) in states.into_iter().enumerate() {
        let mut children: Vec<_> = children.values().cloned().collect();
        if Some(position) < latest {
            // An earlier state lacks the calls that gave later work.
            let end = state.end();
            children.iter_mut().for_each(|child| child.messages.retain(|it| it.created <= end));
        }
        read_conversation(state, children, MessageKeys::of(sink.ledger()))
            .write_to(sink, report)?;
    }
    Ok(())
}

/// Those of the `states` of a session that have a message which no later and whole state has.
fn without_outdated(mut states: Vec<Session>) -> Vec<Session> {
    let mut later = HashSet::default();
    states.reverse();
    states.retain(|state| {
        let has_more = state.messages.iter().any(|message| !later.contains(&message.id));
        if !state.is_partial {
            later.extend(state.messages.iter().map(|message| message.id.clone()));
        }
        has_more
    });
    states.reverse();
    states
}
