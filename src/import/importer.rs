//! What a format has to provide in order to be imported.

use std::path::Path;

use super::file::{FileGroup, Format, TranscriptFile};
use super::input::json::RawObject;
use super::location::{Location, UserFolders};
use super::output::destination::Destination;
use super::report::ImportReport;
use crate::error::Result;

/// Recognises and reads one format. Each is listed in [`super::formats::IMPORTERS`].
pub(super) trait Importer: Sync {
    /// The format that it reads.
    fn format(&self) -> &'static Format;

    /// Describes the file at `path`, if `record`, which is one of its first, is in this format.
    fn detect(&self, path: &Path, record: &RawObject<'_>) -> Option<TranscriptFile>;

    /// Whether only a file's very first record can show this format.
    fn is_told_by_first_record(&self) -> bool {
        false
    }

    /// Describes each session in the file at `path`, if that is in this format and is not JSON.
    ///
    /// `start` is its first bytes, decompressed and as UTF-8 if they are text.
    fn detect_file(&self, _path: &Path, _start: &[u8]) -> Option<Result<Vec<TranscriptFile>>> {
        None
    }

    /// Where its client keeps transcripts for the user with these folders.
    fn locations(&self, _folders: &UserFolders) -> Vec<Location> {
        Vec::new()
    }

    /// Settles which files belong together, before they are grouped by session.
    ///
    /// It may add files that the user did not name, move a file to another session, or remove one
    /// that will be read as part of another. `files` holds those of every format.
    fn resolve_related_files(&self, _files: &mut Vec<TranscriptFile>, _report: &mut ImportReport) {}

    /// Reads one group of files, and adds to the store the events that it lacks.
    ///
    /// Each event must get the same key at every import, even after the file has grown.
    fn import(
        &self,
        destination: &Destination<'_>,
        group: &FileGroup,
        report: &mut ImportReport,
    ) -> Result<()>;
}
