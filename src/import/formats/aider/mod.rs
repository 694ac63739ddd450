//! Aider's chat history: one Markdown file for all the sessions of a project.
//!
//! [`history`] finds the sessions, [`entries`] splits one into prompts, replies and Aider's own
//! notices, and [`reader`] makes steps of those. Aider has no tools, so [`calls`] makes calls of the
//! [`edits`] and shell commands in a reply, once a notice says what became of them.

mod calls;
mod edits;
mod entries;
mod history;
mod questions;
mod reader;
mod usage;
mod workspace;

use std::path::Path;

use crate::error::Result;
use crate::import::file::{FileGroup, Format, TranscriptFile};
use crate::import::importer::Importer;
use crate::import::input::json::RawObject;
use crate::import::location::{Location, UserFolders};
use crate::import::output::destination::Destination;
use crate::import::report::ImportReport;

static FORMAT: Format = Format { is_one_run_per_file: true, ..Format::with_file_tools("aider") };

/// The importer of Aider's chat histories.
pub(super) struct Aider;

impl Importer for Aider {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn detect(&self, _path: &Path, _record: &RawObject<'_>) -> Option<TranscriptFile> {
        None
    }

    fn detect_file(&self, path: &Path, start: &[u8]) -> Option<Result<Vec<TranscriptFile>>> {
        history::detect(path, start)
    }

    fn locations(&self, folders: &UserFolders) -> Vec<Location> {
        let chosen = folders.variable("AIDER_CHAT_HISTORY_FILE");
        let names = [Path::new(history::FILE_NAME)].into_iter().chain(chosen.as_deref());
        // A relative name starts from wherever Aider was run.
        let in_projects = names
            .filter(|name| name.is_relative())
            .flat_map(|name| folders.projects.iter().map(move |project| project.join(name)));
        in_projects
            .chain(chosen.clone().filter(|path| path.is_absolute()))
            .map(|path| Location { path, max_depth: 0, is_transcript: |_| true })
            .collect()
    }

    fn import(
        &self,
        destination: &Destination<'_>,
        group: &FileGroup,
        report: &mut ImportReport,
    ) -> Result<()> {
        let file = group.first();
        let session = history::read_session(file)?;
        reader::read(file, &session).import_without_id(destination, file.clone(), report)
    }
}
