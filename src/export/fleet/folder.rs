//! The folder of a Parquet export: where each file goes, and the notes of what has been exported.
//!
//! Files are named after what they hold, and a session's note in `_exported/` is written last. So an
//! export that was cut short is completed by the next.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::rows::{ARTIFACTS, EDGES, EVENTS, SESSIONS, STATES};
use super::table::{TableSchema, TableWriter, temporary_beside};
use crate::error::{Error, Result};
use crate::event::{Digest, EventHash, SessionId};

/// The tables that gain a file for a session at each export. Notes refer to them by position.
pub(super) const APPENDED_TABLES: [&TableSchema; 3] = [&EVENTS, &EDGES, &ARTIFACTS];
/// The tables in which a session has one file, which each export replaces.
const REPLACED_TABLES: [&TableSchema; 2] = [&STATES, &SESSIONS];
/// The name and the text of each example query.
const QUERIES: [(&str, &str); 2] = [
    ("indicators.sql", include_str!("../../../examples/fleet/indicators.sql")),
    ("bad_artifact.sql", include_str!("../../../examples/fleet/bad_artifact.sql")),
];
const NOTES_FOLDER: &str = "_exported";

/// The folder of an export, locked against other exports until this is dropped.
pub(super) struct ExportFolder<'a> {
    root: &'a Path,
    _lock: File,
}

/// How much of a session the folder holds.
#[derive(Serialize, Deserialize)]
pub(super) struct SessionNote {
    /// A digest of all that the session's states depend on.
    #[serde(rename = "stamp")]
    pub(super) fingerprint: Digest,
    /// The partition that its files are in: the date of its first event.
    pub(super) date: String,
    /// How long the history was.
    pub(super) length: u64,
    /// The history's last event.
    pub(super) head: EventHash,
    pub(super) parts: Vec<AppendedPart>,
}

/// One of a session's files in an appended table.
#[derive(Serialize, Deserialize)]
pub(super) struct AppendedPart(
    /// The table's position in [`APPENDED_TABLES`].
    pub(super) usize,
    /// The `seq` that the file starts at.
    pub(super) u64,
);

impl<'a> ExportFolder<'a> {
    /// Creates or locks the folder, and writes the files that belong to no session.
    ///
    /// Refuses a folder that holds anything but an earlier export.
    pub(super) fn open(root: &'a Path) -> Result<Self> {
        let notes = root.join(NOTES_FOLDER);
        let is_used = fs::read_dir(root).map_or(root.exists(), |mut names| names.next().is_some());
        if is_used && !notes.is_dir() {
            let message = format!("{} holds something other than an export", root.display());
            return Err(Error::refused(message)
                .hint("give -o a new or empty folder, or that of an earlier export"));
        }
        let lock = || -> io::Result<File> {
            fs::create_dir_all(&notes)?;
            let file = File::create(notes.join(".lock"))?;
            file.lock().map(|()| file)
        };
        let folder =
            Self { root, _lock: lock().map_err(|cause| Error::io("write in", root, cause))? };
        for (name, text) in QUERIES {
            replace_file(&root.join("queries").join(name), text)?;
        }
        // A query engine cannot read a table that has no file.
        for table in APPENDED_TABLES.into_iter().chain(REPLACED_TABLES) {
            TableWriter::new(folder.path_of(table, "1970-01-01", "-empty"), table).finish()?;
        }
        Ok(folder)
    }

    /// The session's file in a replaced table.
    pub(super) fn whole_path(
        &self,
        table: &TableSchema,
        date: &str,
        session: &SessionId,
    ) -> PathBuf {
        self.path_of(table, date, session)
    }

    /// The session's file in an appended table, for the events from `first_seq` on.
    pub(super) fn part_path(
        &self,
        table: &TableSchema,
        date: &str,
        session: &SessionId,
        first_seq: u64,
    ) -> PathBuf {
        self.path_of(table, date, format_args!("{session}+{first_seq}"))
    }

    fn path_of(&self, table: &TableSchema, date: &str, stem: impl Display) -> PathBuf {
        self.root.join(table.name).join(format!("date={date}")).join(format!("{stem}.parquet"))
    }

    fn note_path(&self, session: &SessionId) -> PathBuf {
        self.root.join(NOTES_FOLDER).join(format!("{session}.json"))
    }

    /// The session's note. One that cannot be read counts as none, so the session is written again.
    pub(super) fn read_note(&self, session: &SessionId) -> Option<SessionNote> {
        serde_json::from_slice(&fs::read(self.note_path(session)).ok()?).ok()
    }

    pub(super) fn write_note(&self, session: &SessionId, note: &SessionNote) -> Result<()> {
        let json = serde_json::to_string(note).map_err(Error::encoding)?;
        replace_file(&self.note_path(session), &json)
    }

    /// Whether every file that `note` lists is still there.
    pub(super) fn has_all_files(&self, session: &SessionId, note: &SessionNote) -> bool {
        self.files_of(session, note).iter().all(|file| file.is_file())
    }

    /// Removes the files that `note` lists, and then the note.
    pub(super) fn remove_session(&self, session: &SessionId, note: &SessionNote) -> Result<()> {
        for file in self.files_of(session, note) {
            remove_if_present(&file)?;
        }
        remove_if_present(&self.note_path(session))
    }

    fn files_of(&self, session: &SessionId, note: &SessionNote) -> Vec<PathBuf> {
        let parts = note.parts.iter().filter_map(|&AppendedPart(table, first_seq)| {
            Some(self.part_path(APPENDED_TABLES.get(table)?, &note.date, session, first_seq))
        });
        parts
            .chain(REPLACED_TABLES.map(|table| self.whole_path(table, &note.date, session)))
            .collect()
    }
}

/// Puts `text` at `path`, so that a reader sees all of it or none.
fn replace_file(path: &Path, text: &str) -> Result<()> {
    let write = || -> io::Result<()> {
        let mut file = temporary_beside(path)?;
        file.write_all(text.as_bytes())?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(|cause| Error::io("write", path, cause))
}

fn remove_if_present(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
            Err(Error::io("remove", path, cause))
        }
        _ => Ok(()),
    }
}
