//! The sessions of GitHub Copilot CLI.
//!
//! A file is a list of events, `{type, data, id, timestamp}`, with those of subagents among the main
//! agent's. [`files`] recognises it, [`reader`] takes each event in turn, and the other files add the
//! methods for one kind of event.

mod calls;
mod files;
mod known_subagents;
mod pending_calls;
mod reader;
mod record_types;
mod responses;
mod shutdown;
mod subagents;
mod tools;
mod totals;

use std::path::Path;

use self::files::{FORMAT, HEADERS};
use self::reader::CopilotReader;
use crate::error::Result;
use crate::import::file::{FileGroup, Format, TranscriptFile};
use crate::import::importer::Importer;
use crate::import::input::json::RawObject;
use crate::import::location::{Location, UserFolders};
use crate::import::output::destination::Destination;
use crate::import::output::sink::SessionSink;
use crate::import::report::ImportReport;

/// The importer of Copilot CLI's sessions.
pub(super) struct CopilotCli;

impl Importer for CopilotCli {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn detect(&self, path: &Path, record: &RawObject<'_>) -> Option<TranscriptFile> {
        files::detect(path, record)
    }

    fn locations(&self, folders: &UserFolders) -> Vec<Location> {
        files::locations(folders)
    }

    fn resolve_related_files(&self, files: &mut Vec<TranscriptFile>, _: &mut ImportReport) {
        HEADERS.add_later_sessions(files);
    }

    fn import(
        &self,
        destination: &Destination<'_>,
        group: &FileGroup,
        report: &mut ImportReport,
    ) -> Result<()> {
        destination.import_session(group, read, report)
    }
}

/// Gives `sink` the events of a session.
fn read(group: &FileGroup, sink: &mut SessionSink<'_>, report: &mut ImportReport) -> Result<()> {
    for file in group.transcripts() {
        let mut records = HEADERS.open(file)?;
        let mut reader = CopilotReader::new();
        let outcome = records.read_each(report, |record| reader.read(record));
        reader.conversation.write_to(sink, report).and(outcome)?;
    }
    Ok(())
}
