//! Claude Code transcripts.
//!
//! A prompt, a model response and each of its tool calls are steps. Records form a tree through
//! `parentUuid`, and each belongs to a [`known::Turn`] that says what a step after it follows.
//!
//! [`known`] holds what the records so far have said. [`reader`] forms turns, and each of the other
//! files adds the methods for one kind of record. [`stream`] reads what the client prints, which
//! is a format of its own.

mod call_details;
mod early_results;
mod files;
mod known;
mod messages;
mod queue;
mod reader;
mod record_types;
mod responses;
mod saved_output;
mod stream;
mod subagents;
mod tools;
mod workflows;

use std::path::Path;

pub(in crate::import) use self::files::FORMAT;
use self::reader::ClaudeReader;
pub(super) use self::stream::ClaudeStream;
use crate::error::Result;
use crate::import::file::{FileGroup, Format, TranscriptFile};
use crate::import::importer::Importer;
use crate::import::input::json::RawObject;
use crate::import::location::{Location, UserFolders};
use crate::import::output::destination::Destination;
use crate::import::output::sink::SessionSink;
use crate::import::report::ImportReport;

/// The importer of Claude Code's transcripts.
pub(super) struct ClaudeCode;

impl Importer for ClaudeCode {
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

/// Gives `sink` the events of a session, with those of its subagents merged in by time.
pub(in crate::import) fn read(
    group: &FileGroup,
    sink: &mut SessionSink<'_>,
    report: &mut ImportReport,
) -> Result<()> {
    let mut reader = ClaudeReader::new(group, sink, report)?;
    reader.open_new_workflow_agents()?;
    for file in group.transcripts() {
        reader.read_transcript(&file.path)?;
    }
    reader.read_remaining_subagents()?;
    if !reader.sink.is_mid_turn {
        reader.give_up_early_results(|_| true)?;
    }
    reader.leave_state();
    Ok(())
}
