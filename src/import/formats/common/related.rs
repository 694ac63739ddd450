//! Finds the files of a session that the user did not name, such as its subagents'.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::import::file::{Format, TranscriptFile};
use crate::import::input::json::RawObject;
use crate::import::report::ImportReport;

/// For each main transcript of this `format`, adds those of its `candidates` that are of its session.
pub(in crate::import::formats) fn add_files_of_sessions(
    files: &mut Vec<TranscriptFile>,
    format: &Format,
    mut candidates: impl FnMut(&TranscriptFile) -> Vec<PathBuf>,
    detect: fn(&Path, &RawObject<'_>) -> Option<TranscriptFile>,
    report: &mut ImportReport,
) {
    let of_format = || files.iter().filter(|file| file.format == format);
    let mut known: HashSet<_> =
        of_format().filter_map(|file| file.path.canonicalize().ok()).collect();
    let mut found = Vec::new();
    for file in of_format().filter(|file| file.subagent.is_none()) {
        for path in candidates(file) {
            if !path.canonicalize().is_ok_and(|real| known.insert(real)) {
                continue;
            }
            match TranscriptFile::identify(&path, detect) {
                Ok(other) => found.extend(other.filter(|other| other.session == file.session)),
                Err(error) => report.warn(&path, None, error),
            }
        }
    }
    files.extend(found);
}

/// The whole path of the folder that holds `path`.
pub(in crate::import::formats) fn folder_of(path: &Path) -> Option<PathBuf> {
    Some(std::path::absolute(path).ok()?.parent()?.to_owned())
}

/// The regular files in `folder`, by name. Empty if it cannot be read.
pub(in crate::import::formats) fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).filter(|it| it.is_file()).collect();
    paths.sort();
    paths
}

/// Whether `name` has the form of a UUID.
pub(in crate::import::formats) fn is_uuid(name: &str) -> bool {
    name.parse::<uuid::fmt::Hyphenated>().is_ok()
}
