//! Gemini CLI's saved chats.
//!
//! Older versions rewrite one JSON document. Newer ones append lines: a message again each time it
//! changes, and orders that edit the list of messages. [`chat`] reads either form as all that
//! happened, and [`reader`] makes steps of that.

mod chat;
mod files;
mod messages;
mod reader;
mod subagent_chats;
mod subagents;
mod tools;

use std::path::Path;

use crate::error::Result;
use crate::import::file::{FileGroup, Format, TranscriptFile};
use crate::import::importer::Importer;
use crate::import::input::json::RawObject;
use crate::import::location::{Location, UserFolders};
use crate::import::output::destination::Destination;
use crate::import::report::ImportReport;

/// The importer of Gemini CLI's chats.
pub(super) struct GeminiCli;

impl Importer for GeminiCli {
    fn format(&self) -> &'static Format {
        &files::FORMAT
    }

    fn detect(&self, path: &Path, record: &RawObject<'_>) -> Option<TranscriptFile> {
        files::detect(path, record)
    }

    fn locations(&self, folders: &UserFolders) -> Vec<Location> {
        files::locations(folders)
    }

    fn resolve_related_files(&self, files: &mut Vec<TranscriptFile>, report: &mut ImportReport) {
        files::add_related(files, report);
    }

    fn import(
        &self,
        destination: &Destination<'_>,
        group: &FileGroup,
        report: &mut ImportReport,
    ) -> Result<()> {
        destination.import_session(group, reader::read, report)
    }
}
