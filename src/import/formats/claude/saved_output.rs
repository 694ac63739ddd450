//! Reads a result that was too long for the transcript, which the client saves in `tool-results/`.

use std::path::{Path, PathBuf};

use super::reader::{ClaudeReader, CurrentRecord};
use crate::error::Result;
use crate::event::MAX_CONTENT_BYTES;
use crate::event::own::GapCause;
use crate::import::file::stem;
use crate::text::decode;

const FOLDER: &str = "tool-results";

/// The path in the notice that stands in for a long result, if `output` is such a notice.
pub(super) fn saved_path(output: &str) -> Option<&str> {
    let is_notice =
        output.starts_with("<persisted-output>") || output.starts_with("Error: result (");
    let line = output.lines().take(3).find(|line| is_notice && line.contains(FOLDER))?;
    Some(line.split_once("saved to")?.1.trim_start_matches(':').trim().trim_end_matches('.'))
}

impl ClaudeReader<'_, '_> {
    /// Adds the file that was saved at `path` to the call `key`, or notes that it is missing.
    pub(super) fn read_saved_output(
        &mut self,
        current: &CurrentRecord<'_>,
        key: &str,
        path: &str,
    ) -> Result<()> {
        let own_key = format!("{key}:full_output");
        let is_readable = |file: &PathBuf| {
            let metadata = file.symlink_metadata();
            metadata.is_ok_and(|metadata| {
                metadata.is_file() && metadata.len() <= MAX_CONTENT_BYTES as u64
            })
        };
        let file = self.places_of(path, &current.origin.record.file).into_iter().find(is_readable);
        match file.and_then(|file| std::fs::read(file).ok()) {
            Some(bytes) => {
                let text = Some(decode(&bytes).into_owned());
                self.emit(current.origin.amendment(key, own_key).content("full_output", text))?;
                self.sink.fill_gap(GapCause::OutputNotFound, key, self.report)
            }
            None if self.sink.entry(&own_key).is_some() => Ok(()),
            None => {
                self.sink.warn_of_gap(current.origin, GapCause::OutputNotFound, key, self.report)
            }
        }
    }

    /// Where the file that another machine saved at `path` would be now.
    ///
    /// Only its name is taken from the path, so a transcript cannot have any other file read.
    fn places_of(&self, path: &str, transcript: &Path) -> Vec<PathBuf> {
        let name =
            path.rsplit(['/', '\\']).next().filter(|name| !name.contains(':')).unwrap_or_default();
        let session_folders = match self.main_transcript {
            Some(main) => {
                let session = Path::new(self.session).file_name().unwrap_or_default();
                vec![main.with_file_name(stem(main)), main.with_file_name(session)]
            }
            None => {
                let subagents = transcript.ancestors().find(|folder| folder.ends_with("subagents"));
                subagents.and_then(Path::parent).map(Path::to_owned).into_iter().collect()
            }
        };
        session_folders.iter().map(|folder| folder.join(FOLDER).join(name)).collect()
    }
}
