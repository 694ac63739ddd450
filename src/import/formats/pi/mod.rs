//! The sessions of Pi, and of the agents that are built on it.
//!
//! A file is a header and then entries, which form a tree through `parentId`. [`files`] recognises
//! it, [`reader`] follows the tree, [`messages`] makes steps of the messages in it, and [`tools`]
//! says what Pi's tools do. [`subagents`] adds the subagents that have files of their own.

mod files;
mod messages;
mod reader;
mod subagent_files;
mod subagents;
mod tools;
mod usage;

use std::path::Path;

use self::files::{FORMAT, HEADERS};
use self::reader::PiReader;
use self::subagent_files::SubagentFiles;
use crate::error::Result;
use crate::import::file::{FileGroup, Format, TranscriptFile};
use crate::import::importer::Importer;
use crate::import::input::json::RawObject;
use crate::import::location::{Location, UserFolders};
use crate::import::output::destination::Destination;
use crate::import::output::sink::SessionSink;
use crate::import::report::ImportReport;

/// The importer of Pi's sessions.
pub(super) struct Pi;

impl Importer for Pi {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn detect(&self, path: &Path, record: &RawObject<'_>) -> Option<TranscriptFile> {
        files::detect(path, record)
    }

    fn locations(&self, folders: &UserFolders) -> Vec<Location> {
        files::locations(folders)
    }

    fn resolve_related_files(&self, files: &mut Vec<TranscriptFile>, report: &mut ImportReport) {
        HEADERS.add_later_sessions(files);
        files::add_subagents(files, report);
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
    // The subagents' files may have been given without their parent's.
    let lacks_transcript = group.transcripts().next().is_none();
    for file in group.transcripts().map(Some).chain(lacks_transcript.then_some(None)) {
        let mut reader = PiReader::new(SubagentFiles::read(group, report)?);
        let outcome = file.map_or(Ok(()), |file| {
            HEADERS.open(file)?.read_each(report, |record| reader.read(record))
        });
        reader.add_subagent_files(None);
        reader.conversation.write_to(sink, report).and(outcome)?;
    }
    Ok(())
}
