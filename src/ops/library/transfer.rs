//! The options and answers of importing, archiving, restoring and exporting.

use std::path::PathBuf;

use super::hash::Hash;

/// How to import transcripts.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ImportOptions {
    pub(super) content: bool,
}

impl ImportOptions {
    /// Records the steps, and keeps content only if the store's settings say so.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also keeps prompts, arguments and outputs.
    pub fn content(self, content: bool) -> Self {
        Self { content }
    }
}

/// What an import added.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Imported {
    /// Each session that the input belongs to, whether or not it gained anything.
    pub sessions: Vec<ImportedSession>,
    /// What was skipped or is in doubt, in words for a user.
    pub warnings: Vec<String>,
}

/// What an import did to one session.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ImportedSession {
    /// Its id, for [`Log::session`](crate::Log::session).
    pub session_id: String,
    /// The name of the input's format, such as `claude-code`.
    pub format: String,
    /// Whether this import created it.
    pub created: bool,
    /// How many steps it gained.
    pub new_steps: u64,
}

/// How to archive a session.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ArchiveOptions {
    pub(super) without_content: bool,
}

impl ArchiveOptions {
    /// Archives the whole history, with its content.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether to include content. Without it, the archive cannot even confirm a guess at any.
    pub fn content(self, content: bool) -> Self {
        Self { without_content: !content }
    }
}

/// An archive that has been written, read back and verified.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Archived {
    /// The last event in it. Kept apart, this lets [`RestoreOptions::expect`] expose a rewritten log.
    pub head: Hash,
    /// What else to know, in words for a user.
    pub warnings: Vec<String>,
}

/// What to require of an archive.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RestoreOptions {
    pub(super) expect: Option<Hash>,
    pub(super) max_bytes: Option<u64>,
}

impl RestoreOptions {
    /// Takes any archive that verifies, and unpacks to at most 8 GiB.
    pub fn new() -> Self {
        Self::default()
    }

    /// Refuses an archive whose history lacks this event.
    pub fn expect(self, hash: Hash) -> Self {
        Self { expect: Some(hash), ..self }
    }

    /// Refuses an archive that unpacks to more than this.
    pub fn max_bytes(self, bytes: u64) -> Self {
        Self { max_bytes: Some(bytes), ..self }
    }
}

/// An archive that is now in the store.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Restored {
    /// The session that was archived, for [`Log::session`](crate::Log::session).
    pub session_id: String,
    /// What else to know, in words for a user.
    pub warnings: Vec<String>,
}

/// A format that another tool, or an auditor, reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExportFormat {
    /// W3C PROV-JSON.
    Prov,
    /// OpenLineage run events, one a line.
    OpenLineage,
    /// A signed in-toto statement. It needs a key, from the options or the store's settings.
    InToto,
    /// OpenTelemetry spans, as OTLP JSON.
    Otlp,
    /// A table with one row for each event.
    Csv,
    /// An audit report, in Markdown.
    Report,
}

impl ExportFormat {
    /// The name that `agentlog export` knows it by.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Prov => "prov",
            Self::OpenLineage => "openlineage",
            Self::InToto => "in-toto",
            Self::Otlp => "otlp",
            Self::Csv => "csv",
            Self::Report => "report",
        }
    }
}

/// What to export, and in which format.
#[derive(Clone, Debug)]
#[must_use]
pub struct ExportOptions {
    pub(super) format: ExportFormat,
    pub(super) content: bool,
    pub(super) lineage_of: Option<Hash>,
    pub(super) key_file: Option<PathBuf>,
}

impl ExportOptions {
    /// Exports the whole history, without content.
    pub fn new(format: ExportFormat) -> Self {
        Self { format, content: false, lineage_of: None, key_file: None }
    }

    /// Also includes prompts, outputs, private paths and all other content.
    pub fn content(self, content: bool) -> Self {
        Self { content, ..self }
    }

    /// Exports only `step`, all that it rests on, and the verdicts on those.
    pub fn lineage_of(self, step: Hash) -> Self {
        Self { lineage_of: Some(step), ..self }
    }

    /// Signs an in-toto statement with the private key in this file.
    pub fn key_file(self, path: impl Into<PathBuf>) -> Self {
        Self { key_file: Some(path.into()), ..self }
    }
}

/// A history that has been verified and exported.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Exported {
    /// Its last event.
    pub head: Hash,
    /// Reasons to doubt the states in the export, in words for a user.
    pub warnings: Vec<String>,
}
