//! A project's files as they were when a hook was called.
//!
//! They are read a moment later, when the agent's next call may have begun. A file whose change
//! time is past the hook's is therefore *unsettled*: nothing is claimed of what it held.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::event::{Digest, Drafter, Masker};
use crate::store::{HookJob, Store};

const MAX_FILES: usize = 20_000;
/// A larger file is skipped.
const MAX_FILE_BYTES: u64 = 16 << 20;
/// One listing reads no more than this, and skips the files that do not fit.
const MAX_NEW_BYTES: u64 = 256 << 20;

/// What is known of a file's bytes.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum FileState {
    /// It was read. The digest and the size are those after masking.
    Bytes { digest: Digest, size: u64, masked: bool, executable: bool },
    /// It is a link, holds secrets, is too large or cannot be read.
    Skipped,
    /// It may have changed after the hook was called.
    Unsettled,
}

/// What shows whether a file has changed, without reading it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct FileStamp {
    /// Its change time, which unlike its modification time no program can set.
    changed_nanos: i64,
    size: u64,
}

/// One file of a project.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(from = "CachedFile", into = "CachedFile")]
pub(super) struct ListedFile {
    pub(super) stamp: FileStamp,
    pub(super) state: FileState,
}

/// A [`ListedFile`] as it is cached: `[[changed_nanos, size], state]`.
type CachedFile = ((i64, u64), FileState);

impl From<CachedFile> for ListedFile {
    fn from(((changed_nanos, size), state): CachedFile) -> Self {
        Self { stamp: FileStamp { changed_nanos, size }, state }
    }
}

impl From<ListedFile> for CachedFile {
    fn from(ListedFile { stamp, state }: ListedFile) -> Self {
        ((stamp.changed_nanos, stamp.size), state)
    }
}

impl ListedFile {
    /// Whether it is known to hold what it held when it was listed as `old`.
    pub(super) fn is_surely_same_as(&self, old: &Self) -> bool {
        match self.state {
            FileState::Bytes { .. } => self.state == old.state,
            FileState::Skipped => self == old,
            FileState::Unsettled => false,
        }
    }
}

/// The files of a project. It is cached between hooks, so that only changed files are read.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct ProjectFiles {
    pub(super) root: PathBuf,
    pub(super) by_path: BTreeMap<String, ListedFile>,
}

impl ProjectFiles {
    /// The files under `root` at the last snapshot of the job's session, if that is cached.
    pub(super) fn last_recorded(store: &Store, job: &HookJob, root: &Path) -> Option<Self> {
        store.load_listing::<Self>(&job.session).filter(|files| files.root == root)
    }
}

/// The files of a project at one call of a hook.
pub(super) struct Listing {
    pub(super) files: ProjectFiles,
    /// The masked bytes of the files that had to be read, by path.
    pub(super) new_bytes: BTreeMap<String, Vec<u8>>,
    /// The folders that changed after the hook was called.
    unsettled_folders: Vec<PathBuf>,
}

impl Listing {
    /// Lists the files under `root` that are not ignored, and reads those that have changed.
    pub(super) fn take(store: &Store, root: &Path, job: &HookJob, masker: &Masker) -> Result<Self> {
        let previous = ProjectFiles::last_recorded(store, job, root).unwrap_or_default();
        let called_nanos = (job.millis + 1) * 1_000_000;
        let drafter = Drafter::new(masker.clone());
        let mut listing = Self {
            files: ProjectFiles { root: root.to_owned(), by_path: BTreeMap::new() },
            new_bytes: BTreeMap::new(),
            unsettled_folders: Vec::new(),
        };
        let mut bytes_left = MAX_NEW_BYTES;
        let mut folders = Vec::new();
        for entry in walk(root, store.root()).flatten() {
            let Ok(metadata) = entry.metadata() else { continue };
            if metadata.is_dir() {
                folders.push(entry.into_path());
                continue;
            }
            if listing.files.by_path.len() == MAX_FILES {
                return Err(Error::refused(
                    "the project is past the limit of 20,000 files that are not ignored",
                ));
            }
            let path = entry.path().to_string_lossy().into_owned();
            let stamp = FileStamp::of(&metadata);
            let may_be_read = metadata.is_file()
                && metadata.len() <= MAX_FILE_BYTES.min(bytes_left)
                && entry.path().to_str().is_some()
                && !holds_secrets(entry.path());
            let state = match previous.by_path.get(&path) {
                _ if stamp.changed_nanos > called_nanos => FileState::Unsettled,
                Some(old) if old.stamp == stamp && old.state != FileState::Unsettled => old.state,
                _ if may_be_read => {
                    bytes_left -= metadata.len();
                    listing.read_file(&path, &metadata, &drafter)
                }
                _ => FileState::Skipped,
            };
            listing.files.by_path.insert(path, ListedFile { stamp, state });
        }
        let is_settled =
            |metadata: Metadata| FileStamp::of(&metadata).changed_nanos <= called_nanos;
        folders.retain(|folder| !folder.metadata().is_ok_and(is_settled));
        listing.unsettled_folders = folders;
        listing.unsettle_moved_files(&previous);
        Ok(listing)
    }

    /// Reads a file into `new_bytes`, unless it has changed since it had the metadata `before`.
    fn read_file(&mut self, path: &str, before: &Metadata, drafter: &Drafter) -> FileState {
        let payload =
            fs::read(path).ok().and_then(|bytes| drafter.binary("file", bytes, true).ok());
        if !fs::symlink_metadata(path)
            .is_ok_and(|after| FileStamp::of(&after) == FileStamp::of(before))
        {
            return FileState::Unsettled;
        }
        let Some(payload) = payload else { return FileState::Skipped };
        self.new_bytes.insert(path.to_owned(), payload.bytes);
        FileState::Bytes {
            digest: payload.digest,
            size: payload.size,
            masked: payload.masked,
            executable: is_executable(before),
        }
    }

    /// Marks as unsettled each changed file in a folder that may have moved after the hook was called.
    ///
    /// Moving a folder changes it and its parent, but none of the files in it.
    fn unsettle_moved_files(&mut self, previous: &ProjectFiles) {
        let has_unsettled_parent = |folder: &&PathBuf| {
            self.unsettled_folders.iter().any(|other| Some(&**other) == folder.parent())
        };
        let moved: Vec<_> = self.unsettled_folders.iter().filter(has_unsettled_parent).collect();
        for (path, file) in &mut self.files.by_path {
            if moved.iter().any(|folder| Path::new(path).starts_with(folder))
                && previous.by_path.get(path) != Some(file)
            {
                file.state = FileState::Unsettled;
            }
        }
    }

    /// Whether a file that is not listed may have gone only after the hook was called.
    pub(super) fn may_have_gone_later(&self, path: &str) -> bool {
        let nearest_folder = Path::new(path).ancestors().skip(1).find(|folder| folder.exists());
        nearest_folder
            .is_some_and(|folder| self.unsettled_folders.iter().any(|other| other == folder))
    }
}

/// Whether a file's name says that it holds secrets, of shapes that masking would not know.
fn holds_secrets(path: &Path) -> bool {
    const SAMPLE_SUFFIXES: [&str; 4] = [".example", ".sample", ".template", ".pub"];
    const PREFIXES: [&str; 6] =
        [".env.", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "credentials.json"];
    const SUFFIXES: [&str; 7] = [".env", ".netrc", ".pgpass", ".pem", ".key", ".p12", ".pfx"];
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    !SAMPLE_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
        && (name == "credentials"
            || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            || SUFFIXES.iter().any(|suffix| name.ends_with(suffix)))
}

/// Walks `root`, apart from stores, `.git` and what Git would ignore.
///
/// Outside a repository only the project's own rules count, since those above it could hide it all.
fn walk(root: &Path, store_folder: &Path) -> ignore::Walk {
    let store_folder = store_folder.canonicalize().unwrap_or_default();
    let is_in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
    let mut walk = ignore::WalkBuilder::new(root);
    walk.hidden(false).ignore(false).require_git(is_in_repository).parents(is_in_repository);
    walk.filter_entry(move |entry| {
        entry.path() != store_folder
            && entry.file_name() != ".git"
            && entry.file_name() != ".agentlog"
    });
    walk.build()
}

impl FileStamp {
    #[cfg(unix)]
    fn of(file: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        let changed_nanos =
            file.ctime().saturating_mul(1_000_000_000).saturating_add(file.ctime_nsec());
        Self { changed_nanos, size: file.len() }
    }

    #[cfg(not(unix))]
    fn of(file: &Metadata) -> Self {
        let since =
            file.modified().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
        Self { changed_nanos: since.map_or(0, |since| since.as_nanos() as i64), size: file.len() }
    }
}

#[cfg(unix)]
fn is_executable(file: &Metadata) -> bool {
    std::os::unix::fs::MetadataExt::mode(file) & 0o100 != 0
}

#[cfg(not(unix))]
fn is_executable(_: &Metadata) -> bool {
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cached_listing_keeps_its_stored_shape() {
        let json = r#"{"root":"/p","by_path":{"/p/a":[[7,3],"Skipped"]}}"#;
        let files: ProjectFiles = serde_json::from_str(json).unwrap();
        assert!(files.by_path["/p/a"].stamp == FileStamp { changed_nanos: 7, size: 3 });
        assert_eq!(serde_json::to_string(&files).unwrap(), json);
    }
}
