//! The store's side of a push or a pull: a log's own bytes, and items with their salts.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::content::{Content, PackRecord, StoredItem};
use super::disk::Mode;
use super::history::History;
use super::log::{self, CHECKPOINT, Log};
use super::root::Store;
use super::scan::{self, Position};
use super::sessions::SessionStorage;
use crate::error::{Error, Result};
use crate::event::merkle::{self, Tree};
use crate::event::{Chain, Checkpoint, ContentRef, Digest, EventHash, Salt, SessionId};

/// An item of content in the form that one store gives it to another.
pub(crate) enum PortableItem {
    /// Its bytes, and the salt that gives them their id.
    Bytes(Salt, Vec<u8>),
    /// Its bytes were not kept.
    Identity(Salt, Digest),
    /// Nothing but its id is known.
    Unknown,
    Erased,
}

/// Stored lines that the caller has checked.
pub(crate) struct CheckedLines<'a> {
    /// The lines, each with its newline.
    pub(crate) bytes: &'a [u8],
    /// The chain after the last of them.
    pub(crate) end: Chain,
}

/// The refusal for a session that has changed since a pull looked at it.
fn written_meanwhile(session: &SessionId) -> Error {
    Error::refused(format!("{session} was written to meanwhile")).hint("pull again")
}

impl Content {
    /// All that this store can tell another of `item`; `None` if it is missing or corrupt.
    pub(crate) fn portable(&mut self, item: &ContentRef) -> Result<Option<PortableItem>> {
        let (stored, record) = self.read_with_record(item)?;
        Ok(match (stored, record.filter(PackRecord::has_salt)) {
            (StoredItem::Present(bytes), Some(record)) => {
                Some(PortableItem::Bytes(record.salt, bytes))
            }
            (StoredItem::NotKept, Some(record)) => {
                Some(PortableItem::Identity(record.salt, record.digest))
            }
            (StoredItem::NotKept, None) => Some(PortableItem::Unknown),
            (StoredItem::Erased, _) => Some(PortableItem::Erased),
            _ => None,
        })
    }

    /// Durably stores items from another store. What is erased here stays erased.
    pub(crate) fn receive(&mut self, items: &[(ContentRef, PortableItem)]) -> Result<()> {
        let mut batch = self.batch();
        for (ContentRef { id, size, .. }, portable) in items {
            match portable {
                PortableItem::Bytes(salt, bytes) => {
                    batch.put(PackRecord::of(*salt, Digest::of(bytes), *size), Some(bytes))
                }
                PortableItem::Identity(salt, digest) => {
                    batch.put(PackRecord::of(*salt, *digest, *size), None)
                }
                PortableItem::Unknown => batch.put(PackRecord::id_only(*id, *size), None),
                PortableItem::Erased => batch.put(PackRecord::tombstone(*id, *size), None),
            }?;
        }
        batch.commit()
    }
}

impl History {
    /// A range of the bytes of the session's own log, cut off at its end.
    pub(crate) fn own_bytes(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let end = range.end.min(self.own.size);
        self.open(&self.own)?.read(range.start, end.saturating_sub(range.start) as usize)
    }

    /// The hash of the event whose line ends at this byte of the session's own log.
    pub(crate) fn own_hash_before(&self, end: u64) -> Result<Option<EventHash>> {
        if end > self.own.size {
            return Ok(None);
        }
        Ok(scan::event_before(&self.open(&self.own)?, end)?.map(|event| event.get().hash()))
    }
}

impl Store {
    /// Appends `lines` from another store, creating the session with `storage` if need be. Refuses
    /// unless its log is `start` bytes long and its head is `after`.
    pub(crate) fn append_lines(
        &self,
        session: &SessionId,
        start: u64,
        after: Option<EventHash>,
        CheckedLines { bytes: lines, end }: CheckedLines<'_>,
        storage: &SessionStorage,
    ) -> Result<()> {
        let _lock = self.lock_session(session)?;
        match self.storage_of(session)? {
            None if start == 0 => {
                return self
                    .create_session(session, end.head, storage, |file| file.write_at(0, lines));
            }
            Some(SessionStorage::Archived(_)) => return self.require_writable(session).map(drop),
            _ if start == 0 => return Err(written_meanwhile(session)),
            _ => {}
        }
        let mut log = Log::open(&self.files, &self.session_dir(session), session)?.recover()?;
        if (log.end.offset, log.end.chain.head) != (start, after) {
            return Err(written_meanwhile(session));
        }
        let offset = start + lines.len() as u64;
        log.commit(|file, _| file.write_at(start, lines).map(|()| Position { offset, chain: end }))
    }

    /// Makes a prefix a session like any other, if all of it is here: that is, if it ends in
    /// `head`.
    pub(crate) fn complete_prefix(&self, session: &SessionId, head: EventHash) -> Result<()> {
        let _lock = self.lock_session(session)?;
        self.make_writable(session, head)
    }

    /// Stores a `checkpoint` from another store, if it is of the start of `history`. Any earlier
    /// one is kept beside it. No signature is checked.
    pub(crate) fn receive_checkpoint(
        &self,
        history: &History,
        checkpoint: &Checkpoint,
    ) -> Result<()> {
        let mut tree = Tree::default();
        history.scan_range(0..checkpoint.size, |event| {
            tree.push(merkle::leaf(event.hash()));
            Ok(())
        })?;
        if checkpoint.tree() != tree.head()
            || checkpoint.origin != history.origin_of(history.own())?
        {
            return Err(Error::damaged("the events are not those that it covers"));
        }
        let _lock = self.lock_session(history.session())?;
        let dir = self.session_dir(history.session());
        if let Some(earlier) = history.checkpoint()? {
            let name = format!("{CHECKPOINT}-{}", earlier.size);
            self.files.replace_durably(&dir.join(name), earlier.text.as_bytes())?;
        }
        self.files.replace_durably(&dir.join(CHECKPOINT), checkpoint.text.as_bytes())
    }

    /// Moves the events past byte `shared` of a session's own log to a new session, whose
    /// log is `lines`. The log as it was is kept, and its path is returned.
    pub(crate) fn split_off_tail(
        &self,
        history: &History,
        shared: u64,
        to: &SessionId,
        CheckedLines { bytes: lines, end }: CheckedLines<'_>,
    ) -> Result<PathBuf> {
        let session = history.session();
        let dir = self.session_dir(session);
        let _locks = (self.lock_session(to)?, self.lock_session(session)?);
        self.require_free(to)?;
        self.require_writable(session)?;
        if self.history_under_lock(session)?.head() != history.head() {
            return Err(written_meanwhile(session));
        }
        let log = Log::open(&self.files, &dir, session)?.recover()?;
        let kept = self.root.join("moved").join(format!("{session}-{}", history.head().short()));
        self.files.create_dir_durably(&self.root.join("moved"))?;
        self.copy_folder(&dir, &kept)?;
        self.create_session(to, end.head, &SessionStorage::Live, |file| file.write_at(0, lines))?;
        let Some(last) = scan::event_before(&log.file, shared)? else {
            return self.remove_session(session).map(|()| kept);
        };
        let chain = Chain::after(last.get());
        // Checkpoints and reports describe the log as it was.
        let mut outdated = self.files.list(&dir)?;
        outdated.retain(|name| ![log::EVENTS, log::HEAD].contains(&name.as_str()));
        for name in &outdated {
            self.files.remove(&dir.join(name))?;
        }
        self.files.sync_dir(&dir)?;
        log.roll_back(Position { offset: shared, chain }).map(|()| kept)
    }

    /// Durably copies the files in `from` to a new folder.
    fn copy_folder(&self, from: &Path, to: &Path) -> Result<()> {
        self.files.create_dir_durably(to)?;
        for name in self.files.list(from)? {
            let file = self.files.open(&from.join(&name), Mode::Read)?;
            let copy = self.files.create(&to.join(name))?;
            file.blocks(0, file.len()?, |at, block| copy.write_at(at, block))?;
            copy.sync()?;
        }
        self.files.sync_dir(to)
    }
}
