//! Brings a verified archive into a store: all of it, or nothing.

use std::collections::HashSet;

use serde::Serialize;

use super::archive::{Listed, Unpacked};
use super::content::Record;
use super::disk::Handle;
use super::log::{self, CHECKPOINT, Log};
use super::root::Store;
use super::scan::Position;
use super::sessions::Residence;
use super::summary::Summary;
use crate::error::{Error, Result};
use crate::event::{Chain, EventHash, SessionId};

/// What a restore does to one session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    Created,
    /// The store had a shorter copy of the same history.
    Extended,
    /// The store had all of it, or more.
    Unchanged,
}

/// How to take back a change.
enum Undo<'a> {
    Remove(&'a SessionId),
    Shorten(&'a SessionId, Position),
}

impl Store {
    /// Returns what happened to each session, in the order of the manifest.
    pub(crate) fn restore(&self, archive: &Unpacked) -> Result<Vec<Change>> {
        let sessions = &archive.manifest.sessions;
        let locks = sessions.iter().rev().map(|held| self.lock_session(&held.session_id));
        let _locks = locks.collect::<Result<Vec<_>>>()?;
        let plan = sessions.iter().map(|held| self.compare(archive, held));
        let (plan, sizes_held): (Vec<_>, Vec<_>) = plan.collect::<Result<_>>()?;
        self.restore_content(archive, &sizes_held)?;
        // Ancestors go first, so that a crash leaves only whole histories.
        let mut undo = Vec::new();
        let applied = (sessions.iter().zip(&plan))
            .try_for_each(|(held, change)| self.apply(archive, held, *change, &mut undo))
            .and_then(|()| {
                sessions.last().map_or(Ok(()), |own| self.make_writable(&own.session_id, own.head))
            })
            .and_then(|()| self.restore_checkpoint(archive));
        if applied.is_err() {
            // If a fork cannot be taken back, what it stands on must stay.
            let _ = undo.into_iter().rev().try_for_each(|step| match step {
                Undo::Remove(session) => self.remove_session(session),
                Undo::Shorten(session, to) => self.open_for_writing(session)?.roll_back(to),
            });
        }
        applied.map(|()| plan)
    }

    fn open_for_writing(&self, session: &SessionId) -> Result<Log> {
        Log::open(&self.files, &self.session_dir(session), session)?.recover()
    }

    /// What has to change, and how many bytes of the log the store has already.
    fn compare(&self, archive: &Unpacked, held: &Summary) -> Result<(Change, u64)> {
        let session = &held.session_id;
        let Some(residence) = self.residence(session)? else {
            return Ok((Change::Created, 0));
        };
        let advice = "restore into another store with --store DIR; nothing here was changed";
        let (local, size, head_lost) = match &residence {
            Residence::Archived(path) => {
                let shelved = self.unpack_own(path, session)?;
                let file = log::open_events(&self.files, &shelved.folder(session))?;
                let size = file.len()?;
                (file, size, false)
            }
            _ => {
                let log = Log::open(&self.files, &self.session_dir(session), session);
                log.map(|log| (log.file, log.end.offset, log.leftovers.head_lost))
                    .map_err(|error| error.hint(advice))?
            }
        };
        let incoming = log::open_events(&self.files, &archive.folder(session))?;
        let mut line = 1;
        incoming.blocks(0, size.min(held.size), |offset, theirs| {
            let ours = local.read(offset, theirs.len())?;
            let same = if ours == theirs {
                ours.len()
            } else {
                ours.iter().zip(theirs).take_while(|(a, b)| a == b).count()
            };
            line += memchr::memchr_iter(b'\n', &theirs[..same]).count();
            if same == theirs.len() {
                return Ok(());
            }
            Err(Error::refused(format!(
                "this store has a different session {session}: the two part at line {line}"
            ))
            .hint(advice))
        })?;
        let is_own = *session == archive.manifest.session_id;
        let change = match residence {
            Residence::Archived(_) if held.size > size || (is_own && held.size == size) => {
                Change::Created
            }
            // The archive vouches for a log whose head was lost.
            _ if held.size > size || (head_lost && held.size == size) => Change::Extended,
            _ => Change::Unchanged,
        };
        Ok((change, size))
    }

    fn restore_content(&self, archive: &Unpacked, sizes_held: &[u64]) -> Result<()> {
        const BATCH_BYTES: usize = 32 << 20;
        // For an event that was here already, a note that content was left out could hide its loss.
        let (history, mut of_old_events) = (archive.open_history()?, HashSet::new());
        for (segment, size) in history.segments().zip(sizes_held).filter(|(_, size)| **size > 0) {
            history.scan_segment(segment, &mut Position::default(), |event, offset| {
                of_old_events
                    .extend(event.content().filter(|_| offset < *size).map(|(_, item)| item.id));
                Ok(())
            })?;
        }
        let mut content = self.content();
        // Taking away what the store has is an erasure, which a hold can forbid: that is the caller's.
        let mut known = HashSet::new();
        for id in archive.erased() {
            known.extend(content.describe(id)?.map(|_| id));
        }
        let mut batch = content.batch();
        let is_wanted = |item: &&Listed| {
            !known.contains(&item.id) && (item.present || !of_old_events.contains(&item.id))
        };
        for item in archive.listed.values().filter(is_wanted) {
            let record = match item.salt.zip(item.digest) {
                _ if item.erased => Record::tombstone(item.id, item.size),
                Some((salt, digest)) => Record::of(salt, digest, item.size),
                None => Record::id_only(item.id, item.size),
            };
            let bytes =
                archive.offsets.get(&item.id).map(|at| archive.spool.read(*at, item.size as usize));
            batch.put(record, bytes.transpose()?.as_deref())?;
            if batch.pending_bytes() > BATCH_BYTES {
                batch.commit()?;
                batch = content.batch();
            }
        }
        batch.commit()
    }

    fn apply<'a>(
        &self,
        archive: &Unpacked,
        held: &'a Summary,
        change: Change,
        undo: &mut Vec<Undo<'a>>,
    ) -> Result<()> {
        let session = &held.session_id;
        let incoming = log::open_events(&self.files, &archive.folder(session))?;
        let copy = |to: &Handle, from: u64| {
            incoming.blocks(from, held.size, |at, block| to.write_at(at, block))
        };
        match change {
            Change::Created => {
                let is_own = *session == archive.manifest.session_id;
                let residence = if is_own { Residence::Live } else { Residence::Prefix };
                self.create_session(session, Some(held.head), &residence, |file| copy(file, 0))?;
                undo.push(Undo::Remove(session));
            }
            Change::Extended => {
                let mut log = self.open_for_writing(session)?;
                let before = log.end;
                let end = Log::open(&self.files, &archive.folder(session), session)?.end;
                log.commit(|file, from| copy(file, from.offset).map(|()| end))?;
                undo.push(Undo::Shorten(session, before));
            }
            Change::Unchanged => {}
        }
        Ok(())
    }

    /// One that is here already may be this store's own, and stays.
    fn restore_checkpoint(&self, archive: &Unpacked) -> Result<()> {
        let session = &archive.manifest.session_id;
        let path = self.session_dir(session).join(CHECKPOINT);
        match archive.open_history()?.checkpoint()? {
            Some(carried)
                if self.residence(session)? == Some(Residence::Live)
                    && !self.files.exists(&path)? =>
            {
                self.files.replace_durably(&path, carried.text.as_bytes())
            }
            _ => Ok(()),
        }
    }

    /// A prefix becomes a session like any other once the whole of it has arrived.
    pub(super) fn make_writable(&self, session: &SessionId, whole: EventHash) -> Result<()> {
        let dir = self.session_dir(session);
        if self.residence(session)? == Some(Residence::Prefix) {
            let Chain { head, .. } = Log::open(&self.files, &dir, session)?.end.chain;
            if head == Some(whole) {
                self.files.remove(&dir.join(log::PREFIX))?;
                self.files.sync_dir(&dir)?;
            }
        }
        Ok(())
    }
}
