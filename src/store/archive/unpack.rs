//! Unpacks an archive from anywhere and checks it, trusting nothing in it.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;
use tempfile::TempDir;

use super::entries::{EntryName, for_each_entry, unreadable};
use super::items::{ArchivedItem, ArchivedItems};
use super::manifest::{MANIFEST, Manifest};
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::event::merkle::{self, Tree};
use crate::event::{ContentId, Kind, MAX_EVENT_BYTES, SessionId};
use crate::store::disk::{Files, Mode, OpenFile};
use crate::store::history::History;
use crate::store::log::{CHECKPOINT, Log};
use crate::store::segment::CheckedAncestors;
use crate::store::summary::SessionSummary;

const MAX_SESSIONS: usize = 20_000;

/// An archive that has passed every check, in a private temporary folder.
pub(crate) struct UnpackedArchive {
    pub(crate) manifest: Manifest,
    items: ArchivedItems,
    /// A nameless temporary file with the bytes of every present item, end to end. An archive that is
    /// only being checked has none.
    spool: Option<OpenFile>,
    /// How many items its list called erased with no event to say so. They count as left out.
    pub(crate) unexplained: usize,
    files: Files,
    /// The archive's own file.
    pub(in crate::store) path: PathBuf,
    /// Shared with each [`History`] that reads from it.
    pub(in crate::store) dir: Arc<TempDir>,
}

/// Reads the manifest. Its `format` is checked first, since another format may have other fields.
fn parse_manifest(entry: &mut dyn Read) -> Result<Manifest> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: u32,
    }
    let mut text = Vec::new();
    entry.read_to_end(&mut text).map_err(unreadable)?;
    let invalid = |cause: serde_json::Error| {
        Error::damaged(format!("{MANIFEST}: {}", excerpt(&cause.to_string()))).caused_by(cause)
    };
    match serde_json::from_slice::<Versioned>(&text).map_err(invalid)?.format {
        Manifest::FORMAT => serde_json::from_slice(&text).map_err(invalid),
        other => Err(Error::refused(format!(
            "it has format {other}, and this version reads format {}",
            Manifest::FORMAT
        ))
        .hint("upgrade agentlog")),
    }
}

fn no_manifest() -> Error {
    Error::refused(format!("it has no {MANIFEST}, so it is not an agentlog archive"))
}

/// Puts the archive's name on an error, in place of the temporary folder's.
fn in_archive(error: Error, path: &Path, dir: &Path) -> Error {
    let folder = format!("{}{}", dir.display(), std::path::MAIN_SEPARATOR);
    let fresh = "ask for the archive again, or make it anew with `agentlog archive`";
    match error.kind() {
        ErrorKind::Damaged => {
            Error::damaged(error.to_string().replace(&folder, "")).hint(fresh).caused_by(error)
        }
        ErrorKind::Refused if error.advice().is_none() => error.hint(fresh),
        _ => error,
    }
    .at(path.display())
}

/// Reads an archive only as far as its manifest, which is not checked against the rest.
pub(in crate::store) fn peek_manifest(files: &Files, path: &Path) -> Result<Manifest> {
    let mut manifest = None;
    let read = for_each_entry(&files.open(path, Mode::Read)?, u64::MAX, |name, entry| {
        if name == EntryName::Manifest {
            manifest = Some(parse_manifest(entry)?);
        }
        Ok(manifest.is_none())
    });
    read.and_then(|()| manifest.ok_or_else(no_manifest)).map_err(|error| error.at(path.display()))
}

/// What the entries held, before it is checked.
#[derive(Default)]
struct UncheckedContents {
    manifest: Option<Manifest>,
    sessions: HashSet<SessionId>,
    items: ArchivedItems,
    /// The length of the spool so far.
    spooled: u64,
}

impl UncheckedContents {
    /// Takes in one entry: a session's file goes under `dir`, and an item of content to `spool`.
    fn add_entry(
        &mut self,
        name: EntryName,
        entry: &mut dyn Read,
        files: &Files,
        dir: &Path,
        spool: Option<&OpenFile>,
    ) -> Result<()> {
        match name {
            EntryName::Manifest => self.manifest = Some(parse_manifest(entry)?),
            EntryName::ContentList => self.items.add_list(entry)?,
            EntryName::SessionFile(session, file) => {
                let folder = dir.join("sessions").join(session.as_str());
                self.sessions.insert(session);
                if self.sessions.len() > MAX_SESSIONS {
                    return Err(Error::refused(format!(
                        "it holds more than {MAX_SESSIONS} sessions"
                    )));
                }
                files.create_dir(&folder)?;
                copy_lines(entry, &files.create(&folder.join(file))?)?;
            }
            EntryName::Content(id) => {
                let mut bytes = Vec::new();
                entry.read_to_end(&mut bytes).map_err(unreadable)?;
                self.items.add_bytes(id, &bytes, self.spooled)?;
                spool.map_or(Ok(()), |spool| spool.write_at(self.spooled, &bytes))?;
                self.spooled += bytes.len() as u64;
            }
        }
        Ok(())
    }
}

/// Copies a session's file. It gives up early on a line that is too long, so that a vast run of
/// zeros cannot fill the disk.
fn copy_lines(entry: &mut dyn Read, to: &OpenFile) -> Result<()> {
    let (mut buffer, mut offset, mut last_newline) = (vec![0; 256 << 10], 0, 0);
    while offset - last_newline <= 2 * MAX_EVENT_BYTES as u64 {
        let count = entry.read(&mut buffer).map_err(unreadable)?;
        if count == 0 {
            return Ok(());
        }
        to.write_at(offset, &buffer[..count])?;
        last_newline =
            memchr::memrchr(b'\n', &buffer[..count]).map_or(last_newline, |at| offset + at as u64);
        offset += count as u64;
    }
    Err(Error::damaged(format!("{} has a line past the limit of 1 MiB", to.path.display())))
}

impl UnpackedArchive {
    /// Unpacks and checks every byte of the archive at `path`.
    pub(crate) fn read(files: &Files, path: &Path, max_bytes: u64) -> Result<Self> {
        Self::open(files, path, max_bytes, true)
    }

    /// Checks every byte of the archive at `path`, and keeps nothing.
    pub(in crate::store) fn check(files: &Files, path: &Path) -> Result<()> {
        Self::open(files, path, u64::MAX, false).map(drop)
    }

    fn open(files: &Files, path: &Path, max_bytes: u64, keeps_bytes: bool) -> Result<Self> {
        let file = files.open_if_present(path)?;
        let file =
            file.ok_or_else(|| Error::refused(format!("there is no file {}", path.display())))?;
        let dir = tempfile::tempdir()
            .map_err(|cause| Error::io("write in", &std::env::temp_dir(), cause))?;
        let folder = dir.path().to_owned();
        Self::fill(files, &file, dir, max_bytes, keeps_bytes)
            .map_err(|error| in_archive(error, path, &folder))
    }

    fn fill(
        files: &Files,
        file: &OpenFile,
        dir: TempDir,
        max_bytes: u64,
        keeps_bytes: bool,
    ) -> Result<Self> {
        files.create_dir(dir.path())?;
        let spool = keeps_bytes.then(|| files.create(&dir.path().join("spool"))).transpose()?;
        // With no name, the plain content goes with this process, however that ends.
        spool.iter().try_for_each(|spool| files.remove(&spool.path))?;
        let mut contents = UncheckedContents::default();
        for_each_entry(file, max_bytes, |name, entry| {
            contents.add_entry(name, entry, files, dir.path(), spool.as_ref()).map(|()| true)
        })?;
        let manifest = contents.manifest.take().ok_or_else(no_manifest)?;
        contents.items.require_complete()?;
        let mut unpacked = Self {
            unexplained: 0,
            manifest,
            items: contents.items,
            spool,
            files: files.clone(),
            path: file.path.clone(),
            dir: Arc::new(dir),
        };
        unpacked.check_history(contents.sessions.len())?;
        unpacked.ignore_unrecorded_erasures()?;
        let (sessions, items) = (unpacked.manifest.sessions.len(), unpacked.items.0.len());
        tracing::debug!(path = %file.path.display(), sessions, items, "unpacked an archive");
        Ok(unpacked)
    }

    /// Clears `erased` on each item that no `content_erased` event names. The list is not signed,
    /// and a restore would carry the erasure out.
    fn ignore_unrecorded_erasures(&mut self) -> Result<()> {
        let mut claimed: HashSet<_> = self.erased().collect();
        if !claimed.is_empty() {
            self.history()?.scan(|event| {
                if event.kind() == Kind::ContentErased {
                    for (_, item) in event.content() {
                        claimed.remove(&item.id);
                    }
                }
                Ok(())
            })?;
        }
        self.items.0.iter_mut().for_each(|(id, item)| item.is_erased &= !claimed.contains(id));
        self.unexplained = claimed.len();
        Ok(())
    }

    /// Checks every event, and that the checkpoint, the list of content and the manifest describe
    /// exactly this history.
    fn check_history(&mut self, sessions_held: usize) -> Result<()> {
        let history = self.history()?;
        let checkpoint = history.checkpoint()?;
        let mut tree = Tree::default();
        history.scan(|event| {
            if checkpoint.as_ref().is_some_and(|signed| event.seq() < signed.size) {
                tree.push(merkle::leaf(event.hash()));
            }
            event.content().try_for_each(|(name, item)| match self.items.mark_used(item) {
                true => Ok(()),
                false => Err(Error::damaged(format!("content `{name}` is missing"))),
            })
        })?;
        if checkpoint.is_some_and(|signed| signed.tree() != tree.head()) {
            return Err(Error::damaged("its events are not those that its own checkpoint covers"));
        }
        let mut sessions = Vec::new();
        for segment in history.segments() {
            let log = Log::open(&self.files, &self.folder(&segment.session), &segment.session)?;
            if !log.tail.is_clean() || log.end.offset != segment.size {
                return Err(Error::damaged(format!(
                    "{} does not end at its head",
                    log.file.path.display()
                )));
            }
            sessions.push(SessionSummary::of(&log.file, segment)?);
        }
        let (content_items, content_present) =
            (self.items.0.len() as u64, self.items.count_present());
        let has_stray = history
            .ancestors()
            .iter()
            .any(|ancestor| self.folder(&ancestor.session).join(CHECKPOINT).exists());
        let nothing_else =
            !has_stray && sessions.len() == sessions_held && self.items.are_all_used();
        let found = Manifest { sessions, content_items, content_present, ..self.manifest.clone() };
        match nothing_else && found == self.manifest {
            true => Ok(()),
            false => {
                Err(Error::damaged(format!("{MANIFEST} does not describe what the archive holds")))
            }
        }
    }

    /// Every item of content that its history refers to.
    pub(crate) fn items(&self) -> impl Iterator<Item = ContentId> {
        self.items.0.keys().copied()
    }

    pub(in crate::store) fn item(&self, id: ContentId) -> Option<ArchivedItem> {
        self.items.0.get(&id).copied()
    }

    /// The bytes of an item, if the archive has them.
    pub(in crate::store) fn bytes_of(&self, id: ContentId) -> Result<Option<Vec<u8>>> {
        let place = self.item(id).and_then(|item| item.place_in_spool()).zip(self.spool.as_ref());
        place.map(|((offset, len), spool)| spool.read(offset, len)).transpose()
    }

    /// The items that its history has erased.
    pub(crate) fn erased(&self) -> impl Iterator<Item = ContentId> {
        self.items.0.iter().filter(|(_, item)| item.is_erased).map(|(id, _)| *id)
    }

    /// Whether it was made with content.
    pub(in crate::store) fn has_content(&self) -> bool {
        self.items.0.values().any(|item| item.has_salt)
    }

    /// Whether it has the salt, and perhaps the bytes, of any of `items`.
    pub(in crate::store) fn has_salt_of_any(&self, items: &BTreeMap<ContentId, u64>) -> bool {
        items.keys().any(|id| self.item(*id).is_some_and(|item| item.has_salt))
    }

    /// Rewords an error from reading its history, so that it names the archive.
    pub(crate) fn explain(&self, error: Error) -> Error {
        in_archive(error, &self.path, self.dir.path())
    }

    /// Where the files of `session` were unpacked, if it has any.
    pub(in crate::store) fn folder(&self, session: &SessionId) -> PathBuf {
        self.dir.path().join("sessions").join(session.as_str())
    }

    /// Like [`UnpackedArchive::folder`], but `None` for a session that is not in the manifest.
    pub(in crate::store) fn folder_of(&self, session: &SessionId) -> Option<PathBuf> {
        let listed = self.manifest.sessions.iter().any(|held| held.session_id == *session);
        listed.then(|| self.folder(session))
    }

    /// The history of the archived session.
    pub(crate) fn history(&self) -> Result<History> {
        let session = &self.manifest.session_id;
        let log = Log::open(&self.files, &self.folder(session), session)?;
        let mut history = History::ending_in(&self.files, &log, session)?;
        history.add_ancestors(&CheckedAncestors::default(), |parent| Ok(self.folder_of(parent)))?;
        history.archive_dir = Some(self.dir.clone());
        Ok(history)
    }
}
