//! Reads one session from a file in which each session starts with a header.
//!
//! A client writes a file for each session, but people and tools join such files end to end.

use std::hash::BuildHasher;
use std::path::Path;

use foldhash::HashSet;

use crate::error::Result;
use crate::import::file::{Format, TranscriptFile};
use crate::import::input::json::RawObject;
use crate::import::input::transcript::{JsonRecord, TranscriptReader};
use crate::import::report::ImportReport;

/// A file is read once for each of its sessions, so any beyond these stay part of the one before.
const MAX_SESSIONS: usize = 256;

/// How to tell a format's headers.
pub(in crate::import::formats) struct Headers {
    pub(in crate::import::formats) format: &'static Format,
    /// Text that each header has, and few other records.
    pub(in crate::import::formats) marker: &'static str,
    /// The id of the session that a record starts, if it is a header.
    pub(in crate::import::formats) session_of: fn(&RawObject<'_>) -> Option<String>,
    /// Describes the session that a header starts.
    pub(in crate::import::formats) describe: fn(&Path, &RawObject<'_>) -> Option<TranscriptFile>,
}

impl Headers {
    /// Adds to `files` the sessions that follow the first in any file of this format.
    pub(in crate::import::formats) fn add_later_sessions(&self, files: &mut Vec<TranscriptFile>) {
        let own: Vec<_> = files.iter().filter(|file| file.format == self.format).collect();
        let identity = |file: &TranscriptFile| {
            let subagent = file.subagent.as_ref().map(|subagent| subagent.id.clone());
            (file.path.clone(), file.session.clone(), subagent)
        };
        let mut known: HashSet<_> = own.iter().map(|file| identity(file)).collect();
        let mut found: Vec<_> = own.iter().flat_map(|file| self.later_sessions(file)).collect();
        found.retain(|file| known.insert(identity(file)));
        files.extend(found);
    }

    /// The other sessions in `file`. The import itself reports a file that cannot be read.
    fn later_sessions(&self, file: &TranscriptFile) -> Vec<TranscriptFile> {
        let mut found = Vec::new();
        let Ok(mut reader) = TranscriptReader::open(&file.path) else { return found };
        let marker = memchr::memmem::Finder::new(self.marker);
        let mut sessions = HashSet::default();
        while sessions.len() < MAX_SESSIONS
            && let Some(record) = reader.next_marked(&marker)
        {
            let header = record.fields();
            if (self.session_of)(&header)
                .is_some_and(|id| sessions.insert(id.clone()) && id != file.session)
            {
                found.extend((self.describe)(&file.path, &header));
            }
        }
        found
    }

    /// Opens the records of the session that `file` stands for.
    pub(in crate::import::formats) fn open(
        &'static self,
        file: &TranscriptFile,
    ) -> Result<SessionRecords> {
        self.open_session(&file.path, &file.session)
    }

    /// Opens the records in the file at `path` whose header gives the id `session`.
    pub(in crate::import::formats) fn open_session(
        &'static self,
        path: &Path,
        session: &str,
    ) -> Result<SessionRecords> {
        Ok(SessionRecords {
            reader: TranscriptReader::open(path)?,
            headers: self,
            session: session.to_owned(),
            is_in_session: true,
            sessions: HashSet::default(),
            checksums: HashSet::default(),
        })
    }
}

/// The records of one session, each of them once.
pub(in crate::import::formats) struct SessionRecords {
    reader: TranscriptReader,
    headers: &'static Headers,
    session: String,
    is_in_session: bool,
    /// The sessions whose headers have been passed.
    sessions: HashSet<String>,
    /// Of the session's records that have an id, and so cannot be equal by chance.
    checksums: HashSet<u64>,
}

impl SessionRecords {
    /// Takes the next record. `None` at the end.
    pub(in crate::import::formats) fn next(
        &mut self,
        report: &mut ImportReport,
    ) -> Result<Option<JsonRecord>> {
        while let Some(record) = self.reader.next(report)? {
            let fields = record.fields();
            if let Some(id) = (self.headers.session_of)(&fields)
                && (self.sessions.len() < MAX_SESSIONS || self.sessions.contains(&id))
            {
                self.is_in_session = id == self.session;
                self.sessions.insert(id);
            }
            let checksum = self.checksums.hasher().hash_one(&record.json);
            if self.is_in_session && (!fields.has("id") || self.checksums.insert(checksum)) {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }

    /// Gives each record to `read`, up to any failure.
    pub(in crate::import::formats) fn read_each(
        &mut self,
        report: &mut ImportReport,
        mut read: impl FnMut(&JsonRecord),
    ) -> Result<()> {
        while let Some(record) = self.next(report)? {
            read(&record);
        }
        Ok(())
    }
}
