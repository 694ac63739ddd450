//! Codex rollouts, in the old shape (bare items) and the current one (`{timestamp, type, payload}`).
//!
//! Most records have no id, so they are keyed by their position in their turn. A fork or a subagent
//! may begin with a copy of its parent's history, of which the log keeps only the original.
//!
//! [`thread`] holds what is known of a rollout, and [`reader`] gives keys and edges. [`records`], [`responses`] and [`tools`] each add the
//! methods for one kind of record.

mod files;
mod outcome;
mod reader;
mod record_types;
mod records;
mod responses;
mod thread;
mod tools;
mod usage;

use std::path::Path;

pub(in crate::import) use self::files::{FORMAT, rollouts_of_same_session};
use self::reader::CodexReader;
pub(super) use self::usage::usage_of;
use crate::error::Result;
use crate::import::file::{FileGroup, Format, TranscriptFile};
use crate::import::importer::Importer;
use crate::import::input::json::RawObject;
use crate::import::location::{Location, UserFolders};
use crate::import::output::destination::Destination;
use crate::import::output::sink::SessionSink;
use crate::import::report::ImportReport;

/// The importer of Codex's rollouts.
pub(super) struct Codex;

impl Importer for Codex {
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
        files::move_subagents_to_root(files);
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
    let mut reader = CodexReader::new(group, sink, report)?;
    for file in group.transcripts() {
        reader.read_rollout(file)?;
    }
    reader.read_subagents_until(None)?;
    if !reader.sink.is_mid_turn {
        (0..reader.threads.len()).try_for_each(|thread| reader.give_up_early_outputs(thread))?;
    }
    reader.leave_state();
    Ok(())
}
