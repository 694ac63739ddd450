//! The Agent Trajectory Interchange Format. A trajectory brings its continuations and subagents.

mod files;
mod reader;

use std::path::Path;

use super::common::trajectory::import_documents;
use crate::error::Result;
use crate::import::file::{FileGroup, Format, TranscriptFile};
use crate::import::importer::Importer;
use crate::import::input::json::RawObject;
use crate::import::output::destination::Destination;
use crate::import::report::ImportReport;

static FORMAT: Format =
    Format { is_one_run_per_file: true, has_all_text: true, ..Format::named("atif") };

/// The importer of ATIF trajectories.
pub(super) struct Atif;

impl Importer for Atif {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn detect(&self, path: &Path, record: &RawObject<'_>) -> Option<TranscriptFile> {
        if !record.name("schema_version")?.starts_with("ATIF") || !record.has("steps") {
            return None;
        }
        let id = record.name("session_id").or_else(|| record.name("trajectory_id"));
        Some(TranscriptFile {
            client_version: record.object("agent").name("version"),
            refers_to: files::referenced_by(path, record),
            ..TranscriptFile::new(path, &FORMAT, id, record)
        })
    }

    fn resolve_related_files(&self, files: &mut Vec<TranscriptFile>, _: &mut ImportReport) {
        files::remove_referenced(files);
    }

    fn import(
        &self,
        destination: &Destination<'_>,
        group: &FileGroup,
        report: &mut ImportReport,
    ) -> Result<()> {
        import_documents(self, reader::parse, destination, group.first(), report)
    }
}
