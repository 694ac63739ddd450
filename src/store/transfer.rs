//! The store's side of a push or a pull: a log's own bytes, and items with their salts.

use std::ops::Range;
use std::path::PathBuf;

use super::content::{Content, Record, Stored};
use super::disk::Mode;
use super::history::History;
use super::log::{self, CHECKPOINT, Log};
use super::root::Store;
use super::scan::{self, Position};
use super::sessions::Residence;
use crate::error::{Error, Result};
use crate::event::merkle::{self, Tree};
use crate::event::{Chain, Checkpoint, ContentRef, Digest, EventHash, Salt, SessionId};

/// What one store can tell another of an item.
pub(crate) enum Portable {
    Bytes(Salt, Vec<u8>),
    /// Its bytes were not kept.
    Identity(Salt, Digest),
    Unknown,
    Erased,
}

impl Content {
    /// `None` if it is missing or corrupt.
    pub(crate) fn portable(&mut self, item: &ContentRef) -> Result<Option<Portable>> {
        let (stored, record) = self.read_with_record(item)?;
        Ok(match (stored, record.filter(Record::has_salt)) {
            (Stored::Present(bytes), Some(record)) => Some(Portable::Bytes(record.salt, bytes)),
            (Stored::NotKept, Some(record)) => Some(Portable::Identity(record.salt, record.digest)),
            (Stored::NotKept, None) => Some(Portable::Unknown),
            (Stored::Erased, _) => Some(Portable::Erased),
            _ => None,
        })
    }

    /// Makes them durable. What is erased here stays erased.
    pub(crate) fn receive(&mut self, items: &[(ContentRef, Portable)]) -> Result<()> {
        let mut batch = self.batch();
        for (ContentRef { id, size, .. }, portable) in items {
            match portable {
                Portable::Bytes(salt, bytes) => {
                    batch.put(Record::of(*salt, Digest::of(bytes), *size), Some(bytes))
                }
                Portable::Identity(salt, digest) => {
                    batch.put(Record::of(*salt, *digest, *size), None)
                }
                Portable::Unknown => batch.put(Record::id_only(*id, *size), None),
                Portable::Erased => batch.put(Record::tombstone(*id, *size), None),
            }?;
        }
        batch.commit()
    }
}

impl History {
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
    /// Puts `lines`, which have been checked, after the `start` bytes that end in `after`.
    pub(crate) fn receive_lines(
        &self,
        session: &SessionId,
        (start, after): (u64, Option<EventHash>),
        (lines, end): (&[u8], Chain),
        residence: &Residence,
    ) -> Result<()> {
        let _lock = self.lock_session(session)?;
        let written =
            || Error::refused(format!("{session} was written to meanwhile")).hint("pull again");
        match self.residence(session)? {
            None if start == 0 => {
                return self
                    .create_session(session, end.head, residence, |file| file.write_at(0, lines));
            }
            Some(Residence::Archived(_)) => return self.require_writable(session).map(drop),
            _ if start == 0 => return Err(written()),
            _ => {}
        }
        let mut log = Log::open(&self.files, &self.session_dir(session), session)?.recover()?;
        if (log.end.offset, log.end.chain.head) != (start, after) {
            return Err(written());
        }
        let offset = start + lines.len() as u64;
        log.commit(|file, _| file.write_at(start, lines).map(|()| Position { offset, chain: end }))
    }

    /// A prefix becomes a session like any other once the whole of it, which ends in `head`, is here.
    pub(crate) fn make_whole(&self, session: &SessionId, head: EventHash) -> Result<()> {
        let _lock = self.lock_session(session)?;
        self.make_writable(session, head)
    }

    /// Takes one that covers more than this store's, which is kept beside it. No signature is checked.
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
    pub(crate) fn move_tail(
        &self,
        history: &History,
        shared: u64,
        to: &SessionId,
        (lines, end): (&[u8], Chain),
    ) -> Result<PathBuf> {
        let (session, dir) = (history.session(), self.session_dir(history.session()));
        let _locks = (self.lock_session(to)?, self.lock_session(session)?);
        self.require_free(to)?;
        self.require_writable(session)?;
        if self.history_under_lock(session)?.head() != history.head() {
            return Err(
                Error::refused(format!("{session} was written to meanwhile")).hint("pull again")
            );
        }
        let log = Log::open(&self.files, &dir, session)?.recover()?;
        let kept = self.root.join("moved").join(format!("{session}-{}", history.head().short()));
        self.files.create_dir_durably(&self.root.join("moved"))?;
        self.files.create_dir_durably(&kept)?;
        for name in self.files.list(&dir)? {
            let file = self.files.open(&dir.join(&name), Mode::Read)?;
            let copy = self.files.create(&kept.join(name))?;
            file.blocks(0, file.len()?, |at, block| copy.write_at(at, block))?;
            copy.sync()?;
        }
        self.files.sync_dir(&kept)?;
        self.create_session(to, end.head, &Residence::Live, |file| file.write_at(0, lines))?;
        let Some(last) = scan::event_before(&log.file, shared)? else {
            return self.remove_session(session).map(|()| kept);
        };
        let chain = Chain::after(last.get());
        for name in self
            .files
            .list(&dir)?
            .iter()
            .filter(|name| ![log::EVENTS, log::HEAD].contains(&name.as_str()))
        {
            self.files.remove(&dir.join(name))?;
        }
        self.files.sync_dir(&dir)?;
        log.roll_back(Position { offset: shared, chain }).map(|()| kept)
    }
}
