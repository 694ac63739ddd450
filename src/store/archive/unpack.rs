//! Reads an archive from anywhere, trusting nothing in it.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use tempfile::TempDir;

use super::entries::{MAX_SESSIONS, Name, entries, unreadable};
use super::manifest::{CONTENT_LIST, FORMAT, Listed, MANIFEST, Manifest};
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::event::merkle::{self, Tree};
use crate::event::{ContentId, Digest, Kind, MAX_CONTENT_BYTES, MAX_EVENT_BYTES, SessionId};
use crate::store::disk::{Files, Handle, Mode};
use crate::store::history::History;
use crate::store::log::{CHECKPOINT, Leftovers, Log};
use crate::store::summary::Summary;

/// An archive that has passed every check, in a private temporary folder.
pub(crate) struct Unpacked {
    pub(crate) manifest: Manifest,
    pub(in crate::store) listed: BTreeMap<ContentId, Listed>,
    /// The offset of each present item in `spool`.
    pub(in crate::store) offsets: BTreeMap<ContentId, u64>,
    pub(in crate::store) spool: Handle,
    /// How many items it called erased with no event to say so.
    pub(crate) unexplained: usize,
    files: Files,
    path: PathBuf,
    dir: TempDir,
}

fn parse_manifest(entry: &mut dyn Read) -> Result<Manifest> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: u32,
    }
    let mut text = Vec::new();
    entry.read_to_end(&mut text).map_err(unreadable)?;
    let invalid = |cause: serde_json::Error| {
        Error::damaged(format!("{MANIFEST}: {}", excerpt(&cause.to_string())))
    };
    match serde_json::from_slice::<Versioned>(&text).map_err(invalid)?.format {
        FORMAT => serde_json::from_slice(&text).map_err(invalid),
        other => Err(Error::refused(format!(
            "it has format {other}, and this version reads format {FORMAT}"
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
        ErrorKind::Damaged => Error::damaged(error.to_string().replace(&folder, "")).hint(fresh),
        ErrorKind::Refused if error.advice().is_none() => error.hint(fresh),
        _ => error,
    }
    .at(path.display())
}

/// Reads only as far as the manifest, which is then unchecked.
pub(in crate::store) fn peek_manifest(files: &Files, path: &Path) -> Result<Manifest> {
    let mut manifest = None;
    let read = entries(&files.open(path, Mode::Read)?, u64::MAX, |name, entry| {
        if name == Name::Manifest {
            manifest = Some(parse_manifest(entry)?);
        }
        Ok(manifest.is_none())
    });
    read.and_then(|()| manifest.ok_or_else(no_manifest)).map_err(|error| error.at(path.display()))
}

/// What the entries held, before it is checked.
#[derive(Default)]
struct Contents {
    manifest: Option<Manifest>,
    sessions: HashSet<SessionId>,
    listed: BTreeMap<ContentId, Listed>,
    /// The offset in the spool, size and digest of each item.
    items: BTreeMap<ContentId, (u64, u64, Digest)>,
    spooled: u64,
}

impl Contents {
    fn take(
        &mut self,
        name: Name,
        entry: &mut dyn Read,
        files: &Files,
        dir: &Path,
        spool: &Handle,
    ) -> Result<()> {
        match name {
            Name::Manifest => self.manifest = Some(parse_manifest(entry)?),
            Name::ContentList => self.take_list(entry)?,
            Name::SessionFile(session, file) => {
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
            Name::Content(id) => {
                let mut bytes = Vec::new();
                entry.read_to_end(&mut bytes).map_err(unreadable)?;
                spool.write_at(self.spooled, &bytes)?;
                self.items.insert(id, (self.spooled, bytes.len() as u64, Digest::of(&bytes)));
                self.spooled += bytes.len() as u64;
            }
        }
        Ok(())
    }

    fn take_list(&mut self, entry: &mut dyn Read) -> Result<()> {
        let (mut lines, mut line) = (BufReader::new(entry), Vec::new());
        while lines.by_ref().take(1024).read_until(b'\n', &mut line).map_err(unreadable)? > 0 {
            let item = serde_json::from_slice::<Listed>(&line).ok();
            let number = self.listed.len() + 1;
            if item.is_none_or(|item| self.listed.insert(item.id, item).is_some()) {
                return Err(Error::damaged(format!(
                    "{CONTENT_LIST}: line {number} is invalid or repeated"
                )));
            }
            line.clear();
        }
        Ok(())
    }

    fn check_content(&self) -> Result<()> {
        let stray =
            self.items.keys().find(|id| !self.listed.get(id).is_some_and(|item| item.present));
        let is_sound = |item: &Listed| {
            let held = self.items.get(&item.id).map(|(_, size, digest)| (*size, *digest));
            item.size <= MAX_CONTENT_BYTES as u64
                && match item.salt.zip(item.digest) {
                    None => !item.present,
                    Some(_) if item.erased => false,
                    Some((salt, digest)) => {
                        ContentId::of(&salt, &digest) == item.id
                            && (!item.present || held == Some((item.size, digest)))
                    }
                }
        };
        match stray.or(self.listed.values().find(|item| !is_sound(item)).map(|item| &item.id)) {
            Some(id) => {
                Err(Error::damaged(format!("content/{id} is missing, changed or unlisted")))
            }
            None => Ok(()),
        }
    }
}

/// Copies a log, and gives up early on one that is no text of lines, as a bomb of zeros is.
fn copy_lines(entry: &mut dyn Read, to: &Handle) -> Result<()> {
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

impl Unpacked {
    /// Unpacks and checks every byte of the archive at `path`.
    pub(crate) fn read(files: &Files, path: &Path, max_bytes: u64) -> Result<Self> {
        let file = files.open_if_present(path)?;
        let file =
            file.ok_or_else(|| Error::refused(format!("there is no file {}", path.display())))?;
        let dir = tempfile::tempdir()
            .map_err(|cause| Error::io("write in", &std::env::temp_dir(), cause))?;
        let folder = dir.path().to_owned();
        Self::fill(files, &file, dir, max_bytes).map_err(|error| in_archive(error, path, &folder))
    }

    fn fill(files: &Files, file: &Handle, dir: TempDir, max_bytes: u64) -> Result<Self> {
        files.create_dir(dir.path())?;
        let spool = files.create(&dir.path().join("spool"))?;
        let mut contents = Contents::default();
        entries(file, max_bytes, |name, entry| {
            contents.take(name, entry, files, dir.path(), &spool).map(|()| true)
        })?;
        let manifest = contents.manifest.take().ok_or_else(no_manifest)?;
        contents.check_content()?;
        let offsets = contents.items.iter().map(|(id, (offset, ..))| (*id, *offset)).collect();
        let mut unpacked = Self {
            unexplained: 0,
            manifest,
            listed: contents.listed,
            offsets,
            spool,
            files: files.clone(),
            path: file.path.clone(),
            dir,
        };
        unpacked.check_history(contents.sessions.len())?;
        unpacked.doubt_erasures().map(|()| unpacked)
    }

    /// The list is not signed, and a restore would carry an erasure out; so an event must back each.
    fn doubt_erasures(&mut self) -> Result<()> {
        let mut claimed: HashSet<_> = self.erased().collect();
        if !claimed.is_empty() {
            self.open_history()?.scan(|event| {
                let named = event.content().filter(|_| event.kind() == Kind::ContentErased);
                named.for_each(|(_, item)| _ = claimed.remove(&item.id));
                Ok(())
            })?;
        }
        self.listed.values_mut().for_each(|item| item.erased &= !claimed.contains(&item.id));
        self.unexplained = claimed.len();
        Ok(())
    }

    fn check_history(&self, sessions_held: usize) -> Result<()> {
        let history = self.open_history()?;
        let (mut used, mut tree, checkpoint) =
            (HashSet::default(), Tree::default(), history.checkpoint()?);
        history.scan(|event| {
            if checkpoint.as_ref().is_some_and(|it| event.seq() < it.size) {
                tree.push(merkle::leaf(event.hash()));
            }
            used.extend(event.content().map(|(_, item)| item.id));
            event.content().try_for_each(|(name, item)| match self.listed.get(&item.id) {
                Some(listed) if listed.size == item.size => Ok(()),
                _ => Err(Error::damaged(format!("content `{name}` is missing"))),
            })
        })?;
        if checkpoint.is_some_and(|it| it.tree() != tree.head()) {
            return Err(Error::damaged("its events are not those that its own checkpoint covers"));
        }
        let mut sessions = Vec::new();
        for segment in history.segments() {
            let log = Log::open(&self.files, &self.folder(&segment.session), &segment.session)?;
            if log.leftovers != Leftovers::default() || log.end.offset != segment.size {
                return Err(Error::damaged(format!(
                    "{} does not end at its head",
                    log.file.path.display()
                )));
            }
            sessions.push(Summary::of(&log.file, segment)?);
        }
        let (content_items, content_present) = (used.len() as u64, self.offsets.len() as u64);
        let has_stray =
            history.ancestors().iter().any(|it| self.folder(&it.session).join(CHECKPOINT).exists());
        let nothing_else =
            !has_stray && sessions.len() == sessions_held && used.len() == self.listed.len();
        let found = Manifest { sessions, content_items, content_present, ..self.manifest.clone() };
        match nothing_else && found == self.manifest {
            true => Ok(()),
            false => {
                Err(Error::damaged(format!("{MANIFEST} does not describe what the archive holds")))
            }
        }
    }

    pub(crate) fn items(&self) -> impl Iterator<Item = ContentId> {
        self.listed.keys().copied()
    }

    pub(crate) fn erased(&self) -> impl Iterator<Item = ContentId> {
        self.listed.values().filter(|item| item.erased).map(|item| item.id)
    }

    pub(in crate::store) fn has_content(&self) -> bool {
        self.listed.values().any(|item| item.salt.is_some())
    }

    pub(in crate::store) fn knows_any(&self, items: &BTreeMap<ContentId, u64>) -> bool {
        self.listed.values().any(|item| item.salt.is_some() && items.contains_key(&item.id))
    }

    /// Rewords an error from reading its history, so that it names the archive.
    pub(crate) fn explain(&self, error: Error) -> Error {
        in_archive(error, &self.path, self.dir.path())
    }

    pub(in crate::store) fn folder(&self, session: &SessionId) -> PathBuf {
        self.dir.path().join("sessions").join(session.as_str())
    }

    pub(in crate::store) fn folder_of(&self, session: &SessionId) -> Option<PathBuf> {
        let listed = self.manifest.sessions.iter().any(|held| held.session_id == *session);
        listed.then(|| self.folder(session))
    }

    pub(in crate::store) fn open_history(&self) -> Result<History> {
        let session = &self.manifest.session_id;
        let log = Log::open(&self.files, &self.folder(session), session)?;
        let mut history = History::ending_in(&self.files, &log, session)?;
        history.add_ancestors(&<_>::default(), |parent, _| Ok(self.folder_of(parent)))?;
        Ok(history)
    }

    pub(crate) fn history(self: std::sync::Arc<Self>) -> Result<History> {
        Ok(History { unpacked: vec![self.clone()], ..self.open_history()? })
    }
}
