//! Lists the files that may be transcripts, without opening any.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use walkdir::{DirEntry, WalkDir};

use crate::error::{Error, Result};
use crate::event::{Digest, Timestamp};
use crate::import::formats::IMPORTERS;
use crate::import::input::stamp::Stamp;
use crate::import::location::{Location, UserFolders};
use crate::import::plan::{Candidate, cannot_list, list_files, require_paths};
use crate::import::report::ImportReport;
use crate::store;

/// Which of a series of searches this is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Round {
    Only,
    First,
    /// A later one. Unless it `retries`, it leaves alone the files that failed and have not changed.
    Later {
        retries: bool,
    },
}

impl Round {
    pub(super) fn is_later(self) -> bool {
        matches!(self, Self::Later { .. })
    }
}

/// How many folders below the home a project can lie, and still be searched for files of its own.
const MAX_PROJECT_DEPTH: usize = 3;
/// Folders below the home that hold no projects, and can be very large. Nor do hidden ones.
const NO_PROJECTS: [&str; 8] =
    ["AppData", "Library", "Movies", "Music", "Pictures", "node_modules", "target", "venv"];

/// Which transcripts to look for.
#[derive(Clone)]
pub(crate) enum SearchScope {
    /// Those of the sessions that began in this folder, or below it.
    Project(UserFolders, PathBuf),
    /// All of the user's. The folder is that of the present project, which may lie outside the home.
    User(UserFolders, PathBuf),
    /// Those in these files and folders.
    Paths(Vec<PathBuf>),
}

/// A file that may be a transcript, as it was when it was listed.
#[derive(Clone)]
pub(super) struct FoundFile {
    pub(super) path: PathBuf,
    pub(super) stamp: Stamp,
    pub(super) listed_at: Timestamp,
    /// The client's folder in which it was found.
    pub(super) location: PathBuf,
}

impl FoundFile {
    pub(super) fn candidate(&self) -> Candidate {
        Candidate { path: self.path.clone(), size: self.stamp.size }
    }
}

impl SearchScope {
    /// The project whose sessions alone are wanted.
    pub(super) fn project(&self) -> Option<&Path> {
        match self {
            Self::Project(_, project) => Some(project),
            Self::User(..) | Self::Paths(_) => None,
        }
    }

    /// The name under which the store remembers what this search has seen.
    pub(super) fn cache_name(&self, keeps_content: bool) -> String {
        let scope = match self {
            Self::Project(_, project) => format!("project {project:?}"),
            Self::User(..) => "user".to_owned(),
            Self::Paths(paths) => format!("paths {paths:?}"),
        };
        Digest::of(format!("{scope} {keeps_content}").as_bytes()).to_string()
    }

    /// Each file that is not empty and may be a transcript, once.
    pub(super) fn list_files(
        &self,
        store_folder: &Path,
        round: Round,
        report: &mut ImportReport,
    ) -> Result<Vec<FoundFile>> {
        let mut files = Vec::new();
        let folders = match self {
            Self::Project(folders, project) => {
                UserFolders { projects: folders_below(project).collect(), ..folders.clone() }
            }
            Self::User(folders, project) => {
                let projects = folders_below(&folders.home).chain(folders_below(project));
                UserFolders { projects: projects.collect(), ..folders.clone() }
            }
            Self::Paths(paths) => {
                // A client that rewrites a file may first delete it, which must not end a watch.
                if !round.is_later() {
                    require_paths(paths)?;
                }
                for location in paths.iter().filter(|path| path.exists()) {
                    let candidates = list_files(location, store_folder, report);
                    files.extend(candidates.into_iter().filter_map(|it| found(it.path, location)));
                }
                return Ok(without_repeats(files));
            }
        };
        let mut searched = HashSet::default();
        for location in IMPORTERS.iter().flat_map(|importer| importer.locations(&folders)) {
            // Most do not exist, which this tells much sooner than to resolve each part of the path.
            match location.path.metadata().and_then(|_| location.path.canonicalize()) {
                // One of a client's folders can be a link to another.
                Ok(real) if searched.insert(real.clone()) => {
                    list_location(&location, &mut files, report);
                }
                // A single file is looked for in any folder, which may be someone else's.
                Err(cause)
                    if cause.kind() == ErrorKind::PermissionDenied && location.max_depth > 0 =>
                {
                    let message = format!("cannot list {}: {cause}", location.path.display());
                    report.failures.push(Error::refused(message).caused_by(cause));
                }
                Ok(_) | Err(_) => {}
            }
        }
        Ok(without_repeats(files))
    }
}

fn without_repeats(mut files: Vec<FoundFile>) -> Vec<FoundFile> {
    let mut paths = HashSet::default();
    files.retain(|file| paths.insert(file.path.clone()));
    files
}

/// `None` unless `path` is a regular file with something in it.
fn found(path: PathBuf, location: &Path) -> Option<FoundFile> {
    let stamp = Stamp::of(&path).filter(|stamp| stamp.size > 0)?;
    Some(FoundFile { path, stamp, listed_at: store::now(), location: location.to_owned() })
}

fn list_location(location: &Location, files: &mut Vec<FoundFile>, report: &mut ImportReport) {
    let walk = WalkDir::new(&location.path).max_depth(location.max_depth).follow_links(true);
    for entry in walk.sort_by_file_name() {
        match entry {
            Ok(entry) if (location.is_transcript)(entry.path()) => {
                files.extend(found(entry.into_path(), &location.path));
            }
            Ok(_) => {}
            // A client may delete a file at any time, and a link may lead nowhere or in a circle.
            Err(cause) if cause.io_error().is_none_or(|it| it.kind() == ErrorKind::NotFound) => {}
            Err(cause) => report.failures.push(cannot_list(cause)),
        }
    }
}

/// `root`, and the folders a few levels below it in which an agent may have been started.
pub(super) fn folders_below(root: &Path) -> impl Iterator<Item = PathBuf> {
    let may_be_project = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0
            || (entry.file_type().is_dir()
                && !name.starts_with('.')
                && !NO_PROJECTS.contains(&&*name))
    };
    let walk = WalkDir::new(root).max_depth(MAX_PROJECT_DEPTH).into_iter();
    walk.filter_entry(may_be_project).flatten().map(DirEntry::into_path)
}
