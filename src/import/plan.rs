//! Finds the transcripts at the paths that a user gave, and decides the order of their import.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::file::{FileGroup, TranscriptFile};
use super::formats::{self, IMPORTERS, KNOWN_FORMATS, unsupported_format};
use super::importer::Importer;
use super::input::transcript::TranscriptReader;
use super::parallel::in_parallel;
use super::report::ImportReport;
use crate::error::{Error, Result};

/// How far an import has come.
#[derive(Clone, Copy)]
pub(crate) enum ImportProgress {
    /// This many files have been looked at.
    Searching { files: u64 },
    /// Of `total` files, `done` have been imported.
    Importing { done: u64, total: u64 },
}

/// The files of one session, and the importer that reads them.
pub(super) struct ImportJob {
    pub(super) importer: &'static dyn Importer,
    pub(super) files: FileGroup,
    /// Set if the files are being written, so that one may be ahead of another: the time until
    /// which that is assumed, in milliseconds since 1970.
    pub(super) at_work_until: Option<i64>,
}

/// The jobs that import all that is at `paths`, apart from the store itself.
///
/// A path that does not exist is an error. One that holds no transcript is a failure in `report`.
pub(super) fn plan_import(
    paths: &[PathBuf],
    store_folder: &Path,
    report: &mut ImportReport,
    progress: &mut dyn FnMut(ImportProgress),
) -> Result<Vec<ImportJob>> {
    require_paths(paths)?;
    let mut found = Vec::new();
    for path in paths {
        let outcomes_before = found.len() + report.failures.len();
        let candidates = list_files(path, store_folder, report);
        let identified = identify_all(&candidates, path.is_dir(), report, progress);
        found.extend(identified.into_iter().flat_map(Identified::into_sessions));
        if found.len() + report.failures.len() == outcomes_before {
            report.failures.push(no_transcript_at(path));
        }
    }
    let mut seen = HashSet::new();
    found.retain(|file| {
        seen.insert((file.path.clone(), file.session.clone(), file.revision.clone()))
    });
    let jobs = jobs_for(found, report);
    tracing::debug!(jobs = jobs.len(), skipped = report.skipped_files.len(), "planned the import");
    Ok(jobs)
}

/// Refuses if one of `paths` does not exist.
pub(super) fn require_paths(paths: &[PathBuf]) -> Result<()> {
    match paths.iter().find(|path| !path.exists()) {
        Some(absent) => Err(Error::no_such_file(absent)),
        None => Ok(()),
    }
}

/// The jobs that import `files` and the files related to them, one format after another.
pub(super) fn jobs_for(
    mut files: Vec<TranscriptFile>,
    report: &mut ImportReport,
) -> Vec<ImportJob> {
    for importer in IMPORTERS {
        importer.resolve_related_files(&mut files, report);
    }
    let mut jobs = Vec::new();
    for &importer in IMPORTERS {
        let in_format = files.extract_if(.., |file| file.format == importer.format()).collect();
        let groups = FileGroup::by_session(in_format);
        jobs.extend(groups.into_iter().map(|files| ImportJob {
            importer,
            files,
            at_work_until: None,
        }));
    }
    jobs
}

/// What a file turned out to hold.
pub(super) enum Identified {
    /// It is in a known format. A database may have no session yet.
    Sessions(Vec<TranscriptFile>),
    UnknownFormat,
    Unreadable,
}

impl Identified {
    pub(super) fn into_sessions(self) -> Vec<TranscriptFile> {
        match self {
            Self::Sessions(sessions) => sessions,
            Self::UnknownFormat | Self::Unreadable => Vec::new(),
        }
    }
}

/// What each of `candidates` holds. One that cannot be read is a failure in `report`.
///
/// If they `are_in_folder`, one that is in no known format is listed as passed over.
pub(super) fn identify_all(
    candidates: &[Candidate],
    are_in_folder: bool,
    report: &mut ImportReport,
    progress: &mut dyn FnMut(ImportProgress),
) -> Vec<Identified> {
    let largest = candidates.iter().map(|candidate| candidate.size).max().unwrap_or(0);
    let identify = |_, candidate: &Candidate| formats::sessions_in(&candidate.path);
    let (mut all, mut side_files, mut unknown) = (Vec::new(), HashSet::new(), Vec::new());
    in_parallel(candidates, largest, identify, |candidate, sessions| {
        progress(ImportProgress::Searching { files: all.len() as u64 });
        all.push(match sessions {
            Ok(Some(files)) => {
                tracing::trace!(file = %candidate.path.display(), sessions = files.len(), "found");
                side_files.extend(files.iter().flat_map(|file| file.refers_to.iter().cloned()));
                Identified::Sessions(files)
            }
            Ok(None) => {
                unknown.extend(are_in_folder.then(|| candidate.path.clone()));
                Identified::UnknownFormat
            }
            Err(error) => {
                // A client may delete a file at any time.
                let is_gone = are_in_folder && matches!(candidate.path.try_exists(), Ok(false));
                report.failures.extend((!is_gone).then_some(error));
                Identified::Unreadable
            }
        });
    });
    // SQLite keeps an index of its write-ahead log in a file of shared memory.
    let is_side_file = |path: &PathBuf| {
        side_files.contains(path) || path.extension().is_some_and(|it| it == "db-shm")
    };
    unknown.iter().filter(|path| !is_side_file(path)).for_each(|path| skip_file(path, report));
    all
}

/// A regular file whose format is not yet known.
pub(super) struct Candidate {
    pub(super) path: PathBuf,
    pub(super) size: u64,
}

/// The regular files at or under `path`, by name. Stores and `.git` folders are not searched.
pub(super) fn list_files(
    path: &Path,
    store_folder: &Path,
    report: &mut ImportReport,
) -> Vec<Candidate> {
    let store_folder = store_folder.canonicalize().ok();
    let is_excluded = |entry: &DirEntry| {
        entry.depth() > 0
            && entry.file_type().is_dir()
            && ([".agentlog", ".git"].iter().any(|name| entry.file_name() == *name)
                || entry.path().canonicalize().ok() == store_folder)
    };
    let mut files = Vec::new();
    let walk = WalkDir::new(path).sort_by_file_name().into_iter();
    for entry in walk.filter_entry(|entry| !is_excluded(entry)) {
        let entry = match entry {
            Ok(entry) => entry,
            Err(cause) => {
                report.failures.push(cannot_list(cause));
                continue;
            }
        };
        let Ok(metadata) = entry.path().metadata() else { continue };
        if metadata.is_file() {
            files.push(Candidate { path: entry.into_path(), size: metadata.len() });
        } else if entry.depth() == 0 && !metadata.is_dir() {
            let error = Error::refused(format!("{} is not a regular file", path.display()))
                .hint("import reads a transcript more than once, so save it to a file first");
            report.failures.push(error);
        }
    }
    files
}

/// The error for a folder that a walk could not read.
pub(super) fn cannot_list(cause: walkdir::Error) -> Error {
    let message = match (cause.path(), cause.io_error()) {
        (Some(path), Some(why)) => format!("cannot list {}: {why}", path.display()),
        _ => cause.to_string(),
    };
    Error::refused(message).caused_by(cause)
}

/// Lists a file that no importer reads, with a warning if it looks like a broken transcript.
fn skip_file(file: &Path, report: &mut ImportReport) {
    if let Some(format) = unsupported_format(file) {
        return report.add_unsupported(format, file.to_owned());
    }
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    if (name.contains(".json") || name.contains(".traj"))
        && let FirstLine::Flawed(flaw) = first_line(file)
    {
        report.warn(file, None, format_args!("passed over: {flaw}"));
    }
    report.skipped_files.push(file.to_owned());
}

/// The error for a path that the user named, and at which no transcript was found.
fn no_transcript_at(path: &Path) -> Error {
    if path.is_file() && matches!(formats::sessions_in(path), Ok(Some(_))) {
        return Error::refused(format!("{} holds no session yet", path.display()));
    }
    if let Some(format) = unsupported_format(path) {
        let message = format!("{} is {}, which is not supported", path.display(), format.name);
        let hint = format.hint.map_or_else(|| format!("import reads {KNOWN_FORMATS}"), Into::into);
        return Error::refused(message).hint(hint);
    }
    let why = match first_line(path) {
        _ if path.is_dir() => "holds no transcript in a supported format".to_owned(),
        FirstLine::Missing => "is empty".to_owned(),
        FirstLine::Flawed(flaw) => format!("is not a transcript, or is cut short ({flaw})"),
        FirstLine::Other => "is not a transcript in a known format".to_owned(),
    };
    Error::refused(format!("{} {why}", path.display()))
        .hint(format!("import reads {KNOWN_FORMATS}; an archive goes to `agentlog restore`"))
}

/// What the first line of a file says about why it was not recognised.
enum FirstLine {
    Missing,
    /// Reading it gave this warning.
    Flawed(String),
    /// It is sound JSON, or the file cannot be read at all.
    Other,
}

fn first_line(path: &Path) -> FirstLine {
    let mut flaws = ImportReport::default();
    let has_line =
        TranscriptReader::open_start(path).and_then(|mut reader| reader.read_line(&mut flaws));
    match (has_line, flaws.warnings.into_iter().next()) {
        (Ok(false), _) => FirstLine::Missing,
        (Ok(true), Some(warning)) => FirstLine::Flawed(warning.message),
        _ => FirstLine::Other,
    }
}
