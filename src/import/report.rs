//! What an import did: the sessions that it wrote to, its warnings, and the files that failed.

use std::fmt;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use indexmap::map::Entry;
use serde::{Serialize, Serializer};

use crate::error::Error;
use crate::event::SessionId;

/// A report lists this many warnings, and only counts the rest.
const MAX_WARNINGS: usize = 1000;

/// The outcome of an import. A file that fails does not stop the others, so check `failures`.
#[derive(Debug, Default, Serialize)]
pub(crate) struct ImportReport {
    /// Each session that the input belongs to, whether or not it gained anything.
    pub(crate) sessions: Vec<ImportedSession>,
    /// Whether prompts, arguments and outputs were stored.
    pub(crate) content_kept: bool,
    /// The first 1,000 warnings.
    #[serde(rename = "problems")]
    pub(crate) warnings: Vec<ImportWarning>,
    /// How many warnings there were in all.
    #[serde(rename = "problem_count")]
    pub(crate) warning_count: u64,
    /// The files in a folder that are in no known format.
    #[serde(rename = "skipped", serialize_with = "paths_as_text")]
    pub(crate) skipped_files: Vec<PathBuf>,
    /// How many lines, records or spans were left out as unreadable. Each also gave a warning.
    pub(crate) skipped_lines: u64,
    /// Why some files could not be imported, or only in part.
    #[serde(skip)]
    pub(crate) failures: Vec<Error>,
}

/// What an import did to one session.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct ImportedSession {
    pub(crate) session_id: SessionId,
    /// The name of the input's format, such as `claude-code`.
    pub(crate) format: &'static str,
    /// Whether this import created the session.
    pub(crate) created: bool,
    /// The session that already held the start of the transcript, if this was made a fork of it.
    pub(crate) parent: Option<SessionId>,
    /// How many events were appended.
    pub(crate) new_events: u64,
    /// How many of those events are steps.
    pub(crate) new_steps: u64,
    /// How many items of content were stored for events that were imported earlier without them.
    pub(crate) content_added: u64,
}

/// Something that the user should know about a file, and that did not stop its import.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct ImportWarning {
    #[serde(serialize_with = "path_as_text")]
    pub(crate) file: PathBuf,
    /// The line that it is about, from 1.
    pub(crate) line: Option<u64>,
    pub(crate) message: String,
}

impl ImportReport {
    /// Adds a warning about `file`.
    pub(super) fn warn(&mut self, file: &Path, line: Option<u64>, message: impl fmt::Display) {
        self.warning_count += 1;
        if self.warnings.len() < MAX_WARNINGS {
            let message = message.to_string();
            self.warnings.push(ImportWarning { file: file.to_owned(), line, message });
        }
    }

    /// Adds a warning that a part of `file` was left out.
    pub(super) fn skip(&mut self, file: &Path, line: Option<u64>, message: impl fmt::Display) {
        self.skipped_lines += 1;
        self.warn(file, line, message);
    }

    /// Adds the report of a later part of the same import.
    pub(super) fn append(&mut self, part: Self) {
        let room = MAX_WARNINGS - self.warnings.len();
        self.sessions.extend(part.sessions);
        self.warnings.extend(part.warnings.into_iter().take(room));
        self.warning_count += part.warning_count;
        self.skipped_files.extend(part.skipped_files);
        self.skipped_lines += part.skipped_lines;
        self.failures.extend(part.failures);
    }

    /// Leaves one entry for each session, with the sum of all that was added to it.
    pub(super) fn merge_repeated_sessions(&mut self) {
        let mut by_id = IndexMap::<SessionId, ImportedSession>::new();
        for session in self.sessions.drain(..) {
            match by_id.entry(session.session_id.clone()) {
                Entry::Vacant(slot) => {
                    slot.insert(session);
                }
                Entry::Occupied(slot) => {
                    let total = slot.into_mut();
                    total.new_events += session.new_events;
                    total.new_steps += session.new_steps;
                    total.content_added += session.content_added;
                }
            }
        }
        self.sessions = by_id.into_values().collect();
    }
}

impl ImportedSession {
    /// The entry for a session that has gained nothing so far.
    pub(super) fn unchanged(session_id: SessionId, format: &'static str) -> Self {
        Self {
            session_id,
            format,
            created: false,
            parent: None,
            new_events: 0,
            new_steps: 0,
            content_added: 0,
        }
    }
}

/// The warning that a subagent's steps lack their edges to its parent's.
///
/// It is given when the subagent is imported, and by every command that shows the session's states.
pub(crate) fn unlinked_warning(agent: &str) -> String {
    format!(
        "subagent {agent} was imported apart from its parent, so a fault in one may not taint the other; importing both at once, into a new store, links them"
    )
}

/// Serialises a path as a string, even one that is not UTF-8.
fn path_as_text<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

fn paths_as_text<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}
