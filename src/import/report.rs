//! What an import did: the sessions that it wrote to, its warnings, and the files that failed.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use indexmap::map::Entry;
use serde::{Serialize, Serializer};

use crate::error::Error;
use crate::event::SessionId;
use crate::event::own::{Gap, GapCause};

/// A report lists this many warnings, and only counts the rest.
const MAX_WARNINGS: usize = 1000;
/// Past this many omissions in one session, one more gap stands for the rest.
const MAX_GAPS: usize = 100;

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
    /// The files in a folder whose format is known and not supported, by format.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) unsupported: Vec<UnsupportedFiles>,
    /// How many lines, records or spans were left out as unreadable. Each also gave a warning.
    pub(crate) skipped_lines: u64,
    /// How many records of each type were read and kept, but not understood.
    pub(crate) unknown_records: BTreeMap<String, u64>,
    /// What a search of the clients' folders found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) discovered: Option<DiscoverySummary>,
    /// Why some files could not be imported, or only in part.
    #[serde(skip)]
    pub(crate) failures: Vec<Error>,
    /// What has been left out since a session last took these, to note them as gaps.
    #[serde(skip)]
    pub(super) omissions: Vec<Omission>,
}

/// A format that is known, and that no importer reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct UnsupportedFormat {
    /// What a file in it is, such as `a transcript of Kiro CLI`.
    pub(crate) name: &'static str,
    /// Another way to import the same sessions, if there is one.
    pub(crate) hint: Option<&'static str>,
}

/// The files that were found in one such format.
#[derive(Debug, Serialize)]
pub(crate) struct UnsupportedFiles {
    #[serde(flatten)]
    pub(crate) format: UnsupportedFormat,
    /// Never empty.
    #[serde(serialize_with = "paths_as_text")]
    pub(crate) files: Vec<PathBuf>,
}

/// A part of the input that was left out, and the warning that was given.
#[derive(Clone, Debug)]
pub(super) struct Omission {
    pub(super) gap: Gap,
    pub(super) message: String,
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

/// The sessions that a search of the clients' folders found.
#[derive(Debug, Default, Serialize)]
pub(crate) struct DiscoverySummary {
    /// The project that was searched for, or `None` if all were.
    pub(crate) project: Option<String>,
    /// Each agent that has sessions there.
    pub(crate) agents: Vec<FoundAgent>,
    /// How many sessions were left out because they began in another project.
    pub(crate) in_other_projects: u64,
    /// How many were left out because they do not say where they began.
    pub(crate) in_unknown_projects: u64,
    /// How many were left out because they have been removed from the store.
    pub(crate) removed: u64,
}

/// The sessions of one agent.
#[derive(Debug, Serialize)]
pub(crate) struct FoundAgent {
    /// The name of its format.
    pub(crate) format: String,
    pub(crate) sessions: u64,
    /// How many of them could not be imported, or not in full.
    pub(crate) failed: u64,
    /// The folders or files in which they were found.
    pub(crate) locations: BTreeSet<String>,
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
            // A row of a database is at no line.
            let (message, line) = (message.to_string(), line.filter(|line| *line > 0));
            self.warnings.push(ImportWarning { file: file.to_owned(), line, message });
        }
    }

    /// Adds a warning that a part of `file` was left out.
    pub(super) fn skip(&mut self, file: &Path, line: Option<u64>, message: impl fmt::Display) {
        self.skipped_lines += 1;
        self.omit(GapCause::RecordSkipped, file, line, message);
    }

    /// Adds a warning that something is missing at a line of `file`, which becomes a gap in the log.
    pub(super) fn omit(
        &mut self,
        cause: GapCause,
        file: &Path,
        line: Option<u64>,
        message: impl fmt::Display,
    ) {
        let about = line.map(|line| format!("line {line}")).unwrap_or_default();
        self.omit_part(Gap { cause, about }, file, line, message);
    }

    /// Like [`ImportReport::omit`], where the caller names what is missing.
    pub(super) fn omit_part(
        &mut self,
        mut gap: Gap,
        file: &Path,
        line: Option<u64>,
        message: impl fmt::Display,
    ) {
        self.warn(file, line, &message);
        match self.omissions.len() {
            ..MAX_GAPS => {}
            MAX_GAPS => gap.about = "more that are not listed".to_owned(),
            _ => return,
        }
        self.omissions.push(Omission { gap, message: message.to_string() });
    }

    /// Makes a gap of something that the caller reports as a failure.
    pub(super) fn omit_silently(&mut self, cause: GapCause, about: &str, error: &Error) {
        let gap = Gap { cause, about: about.to_owned() };
        self.omissions.push(Omission { gap, message: error.to_string() });
    }

    /// Lists `file` among those in `format`.
    pub(super) fn add_unsupported(&mut self, format: UnsupportedFormat, file: PathBuf) {
        match self.unsupported.iter_mut().find(|listed| listed.format == format) {
            Some(listed) => listed.files.push(file),
            None => self.unsupported.push(UnsupportedFiles { format, files: vec![file] }),
        }
    }

    /// Adds the report of a later part of the same import.
    pub(super) fn append(&mut self, part: Self) {
        let room = MAX_WARNINGS - self.warnings.len();
        self.sessions.extend(part.sessions);
        self.warnings.extend(part.warnings.into_iter().take(room));
        self.warning_count += part.warning_count;
        self.skipped_files.extend(part.skipped_files);
        self.skipped_lines += part.skipped_lines;
        for (record_type, count) in part.unknown_records {
            *self.unknown_records.entry(record_type).or_default() += count;
        }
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
    /// Whether the import added any event or content to it.
    pub(crate) fn has_gained(&self) -> bool {
        self.new_events > 0 || self.content_added > 0
    }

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

/// Serialises a path as a string, even one that is not UTF-8.
fn path_as_text<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

fn paths_as_text<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}
