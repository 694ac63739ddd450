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
use crate::store::{Store, Ticket};

const MAX_FILES: usize = 20_000;
const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_NEW_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Held {
    Bytes {
        digest: Digest,
        size: u64,
        masked: bool,
        executable: bool,
    },
    /// A link, or a file that holds secrets, is too large or cannot be read.
    Skipped,
    Unsettled,
}

/// When it last changed, in nanoseconds, and its length. Unlike its modification time, a program
/// cannot set the first.
type Stamp = (i64, u64);

/// What is cached between hooks, so that only changed files are read.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Files {
    pub(super) root: PathBuf,
    pub(super) by_path: BTreeMap<String, (Stamp, Held)>,
}

impl Files {
    pub(super) fn last_recorded(store: &Store, ticket: &Ticket, root: &Path) -> Option<Self> {
        store.load_listing::<Self>(&ticket.session).filter(|files| files.root == root)
    }
}

pub(super) struct Listing {
    pub(super) files: Files,
    /// The bytes of the files that were read.
    pub(super) read: BTreeMap<String, Vec<u8>>,
    /// The folders that changed after the hook was called.
    restless: Vec<PathBuf>,
}

impl Listing {
    pub(super) fn of(store: &Store, root: &Path, ticket: &Ticket, masker: &Masker) -> Result<Self> {
        let known = Files::last_recorded(store, ticket, root).unwrap_or_default();
        let (called, drafter) = ((ticket.millis + 1) * 1_000_000, Drafter::new(masker.clone()));
        let files = Files { root: root.to_owned(), by_path: BTreeMap::new() };
        let (mut listing, mut room) =
            (Self { files, read: BTreeMap::new(), restless: Vec::new() }, MAX_NEW_BYTES);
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
            let (name, stamp) = (entry.path().to_string_lossy().into_owned(), stamp(&metadata));
            let is_readable = metadata.is_file()
                && !holds_secrets(entry.path())
                && metadata.len() <= MAX_FILE_BYTES.min(room);
            let held = match known.by_path.get(&name) {
                _ if stamp.0 > called => Held::Unsettled,
                Some((then, held)) if *then == stamp && *held != Held::Unsettled => *held,
                _ if !is_readable || entry.path().to_str().is_none() => Held::Skipped,
                _ => {
                    room -= metadata.len();
                    listing.read_file(&name, &metadata, &drafter)
                }
            };
            listing.files.by_path.insert(name, (stamp, held));
        }
        folders.retain(|folder| !folder.metadata().is_ok_and(|it| stamp(&it).0 <= called));
        // Moving a folder changes it and its parent, but none of the files in it.
        let may_have_moved =
            |folder: &&PathBuf| folders.iter().any(|it| Some(&**it) == folder.parent());
        let moved: Vec<_> = folders.iter().filter(may_have_moved).collect();
        for (name, entry) in &mut listing.files.by_path {
            if moved.iter().any(|folder| Path::new(name).starts_with(folder))
                && known.by_path.get(name) != Some(entry)
            {
                entry.1 = Held::Unsettled;
            }
        }
        Ok(Self { restless: folders, ..listing })
    }

    fn read_file(&mut self, name: &str, before: &Metadata, drafter: &Drafter) -> Held {
        let payload =
            fs::read(name).ok().and_then(|bytes| drafter.binary("file", bytes, true).ok());
        if !fs::symlink_metadata(name).is_ok_and(|after| stamp(&after) == stamp(before)) {
            return Held::Unsettled;
        }
        let Some(payload) = payload else { return Held::Skipped };
        self.read.insert(name.to_owned(), payload.bytes);
        let (digest, size, masked) = (payload.digest, payload.size, payload.masked);
        Held::Bytes { digest, size, masked, executable: is_executable(before) }
    }

    /// Whether a file that is not listed may have gone only after the hook was called.
    pub(super) fn may_have_gone_later(&self, name: &str) -> bool {
        let folder = Path::new(name).ancestors().skip(1).find(|folder| folder.exists());
        folder.is_some_and(|folder| self.restless.iter().any(|restless| restless == folder))
    }
}

/// Masking goes by pattern, and these files hold secrets of any shape.
fn holds_secrets(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_sample =
        [".example", ".sample", ".template", ".pub"].iter().any(|it| name.ends_with(it));
    let starts = [".env.", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "credentials.json"];
    let ends = [".env", ".netrc", ".pgpass", ".pem", ".key", ".p12", ".pfx"];
    !is_sample
        && (name == "credentials"
            || starts.iter().any(|it| name.starts_with(it))
            || ends.iter().any(|it| name.ends_with(it)))
}

/// Only the project's own rules count: those of a folder above it could hide all of it.
fn walk(root: &Path, store: &Path) -> ignore::Walk {
    let store = store.canonicalize().unwrap_or_default();
    let is_in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
    let mut walk = ignore::WalkBuilder::new(root);
    walk.hidden(false).ignore(false).require_git(is_in_repository).parents(is_in_repository);
    walk.filter_entry(move |it| {
        it.path() != store && it.file_name() != ".git" && it.file_name() != ".agentlog"
    });
    walk.build()
}

#[cfg(unix)]
fn stamp(file: &Metadata) -> Stamp {
    use std::os::unix::fs::MetadataExt;
    (file.ctime().saturating_mul(1_000_000_000).saturating_add(file.ctime_nsec()), file.len())
}

#[cfg(not(unix))]
fn stamp(file: &Metadata) -> Stamp {
    let since =
        file.modified().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    (since.map_or(0, |since| since.as_nanos() as i64), file.len())
}

#[cfg(unix)]
fn is_executable(file: &Metadata) -> bool {
    std::os::unix::fs::MetadataExt::mode(file) & 0o100 != 0
}

#[cfg(not(unix))]
fn is_executable(_: &Metadata) -> bool {
    false
}
