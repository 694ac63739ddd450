//! The transcripts that Cursor's editor and `cursor-agent` write for hooks and for the agent itself.
//!
//! They have what was said and which tools were called, with no ids, results, models or tokens.
//! [`lines`] and [`text`] each read one form of the file as [`entry::Entry`]s, and [`reader`] makes
//! steps of those.

mod entry;
mod files;
mod lines;
mod reader;
mod text;
mod tools;

use std::path::Path;

use crate::error::Result;
use crate::import::file::{FileGroup, Format, TranscriptFile};
use crate::import::importer::Importer;
use crate::import::input::json::RawObject;
use crate::import::location::{Location, UserFolders};
use crate::import::output::destination::Destination;
use crate::import::report::ImportReport;

/// The importer of Cursor's agent transcripts.
pub(super) struct Cursor;

impl Importer for Cursor {
    fn format(&self) -> &'static Format {
        &files::FORMAT
    }

    fn detect(&self, path: &Path, record: &RawObject<'_>) -> Option<TranscriptFile> {
        files::detect(path, record)
    }

    fn detect_file(&self, path: &Path, start: &[u8]) -> Option<Result<Vec<TranscriptFile>>> {
        files::detect_text(path, start).map(|file| Ok(vec![file]))
    }

    fn locations(&self, folders: &UserFolders) -> Vec<Location> {
        files::locations(folders)
    }

    fn resolve_related_files(&self, files: &mut Vec<TranscriptFile>, report: &mut ImportReport) {
        files::add_subagents(files, report);
    }

    fn import(
        &self,
        destination: &Destination<'_>,
        group: &FileGroup,
        report: &mut ImportReport,
    ) -> Result<()> {
        if files::is_named_by_id(&group.first().path) {
            return destination.import_session(group, reader::read, report);
        }
        for file in group.transcripts() {
            let conversation = reader::read_alone(file, report)?;
            conversation.import_without_id(destination, file.clone(), report)?;
        }
        Ok(())
    }
}
