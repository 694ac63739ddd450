//! Brings a verified archive into a store: all of it, or nothing.

use std::collections::HashSet;

use indexmap::IndexSet;
use serde::Serialize;

use super::archive::UnpackedArchive;
use super::disk::OpenFile;
use super::log::{self, CHECKPOINT, Log};
use super::root::Store;
use super::scan::Position;
use super::sessions::SessionStorage;
use super::summary::SessionSummary;
use crate::error::{Error, Result};
use crate::event::own::ContentCopied;
use crate::event::{Chain, EventHash, SessionId};

/// What a restore does to one session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RestoreChange {
    /// The store did not have it, or had it only in an archive.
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
    /// Mends each damaged log for which `archive` holds a copy that proves itself. Returns a warning
    /// for each.
    pub(crate) fn mend_from(&self, archive: &UnpackedArchive) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for SessionSummary { session_id, size, .. } in &archive.manifest.sessions {
            let incoming = log::open_events(&self.files, &archive.folder(session_id))?;
            warnings.extend(self.mend_log(session_id, |write| {
                incoming.blocks(0, *size, |_, block| write(block))
            })?);
        }
        Ok(warnings)
    }

    /// Restores `archive`. Returns what happened to each session, in the order of the manifest.
    pub(crate) fn restore(&self, archive: &UnpackedArchive) -> Result<Vec<RestoreChange>> {
        let sessions = &archive.manifest.sessions;
        let locks = sessions.iter().rev().map(|archived| self.lock_session(&archived.session_id));
        let _locks = locks.collect::<Result<Vec<_>>>()?;
        let plan = sessions.iter().map(|archived| self.compare(archive, archived));
        let (plan, sizes_held): (Vec<_>, Vec<_>) = plan.collect::<Result<_>>()?;
        tracing::debug!(session = %archive.manifest.session_id, ?plan, "restoring");
        self.restore_content(archive, &sizes_held)?;
        let mut undo = Vec::new();
        if let Err(error) = self.restore_sessions(archive, &plan, &mut undo) {
            // This stops at a failure: if a fork cannot be taken back, what it stands on must stay.
            let _ = undo.into_iter().rev().try_for_each(|step| match step {
                Undo::Remove(session) => self.remove_session(session),
                Undo::Shorten(session, to) => self.open_for_writing(session)?.roll_back(to),
            });
            return Err(error);
        }
        self.link_copies_in(archive)?;
        Ok(plan)
    }

    /// Leads from each erased item to the copy that the archive's history gives it.
    ///
    /// This comes after the events, so that the store never has a link that no log has.
    fn link_copies_in(&self, archive: &UnpackedArchive) -> Result<()> {
        let mut links = Vec::new();
        archive.history()?.scan(|event| {
            links.extend(ContentCopied::links(event));
            Ok(())
        })?;
        self.content().link_copies(&links)
    }

    /// Carries out `plan`, and notes in `undo` how to take back each change that it has made.
    fn restore_sessions<'a>(
        &self,
        archive: &'a UnpackedArchive,
        plan: &[RestoreChange],
        undo: &mut Vec<Undo<'a>>,
    ) -> Result<()> {
        let sessions = &archive.manifest.sessions;
        // Ancestors go first, so that a crash leaves only whole histories.
        for (archived, change) in sessions.iter().zip(plan) {
            self.apply(archive, archived, *change, undo)?;
        }
        if let Some(own) = sessions.last() {
            self.make_writable(&own.session_id, own.head)?;
        }
        self.restore_checkpoint(archive)
    }

    fn open_for_writing(&self, session: &SessionId) -> Result<Log> {
        Log::open(&self.files, &self.session_dir(session), session)?.recover()
    }

    /// What has to change in one session, and how many bytes of its log the store has already.
    /// Refuses if the store's log differs from the archive's.
    fn compare(
        &self,
        archive: &UnpackedArchive,
        archived: &SessionSummary,
    ) -> Result<(RestoreChange, u64)> {
        let session = &archived.session_id;
        let Some(storage) = self.storage_of(session)? else {
            return Ok((RestoreChange::Created, 0));
        };
        let advice =
            "restore into another store with --store DIR; nothing of the archive was added";
        let (local, size, head_lost) = match &storage {
            SessionStorage::Archived(path) => {
                let ours = self.unpack_archived(path, session)?;
                let file = log::open_events(&self.files, &ours.folder(session))?;
                let size = file.len()?;
                (file, size, false)
            }
            _ => {
                let log = Log::open(&self.files, &self.session_dir(session), session);
                log.map(|log| (log.file, log.end.offset, log.tail.head_lost))
                    .map_err(|error| error.hint(advice))?
            }
        };
        let incoming = log::open_events(&self.files, &archive.folder(session))?;
        if let Some(line) = first_differing_line(&local, &incoming, size.min(archived.size))? {
            return Err(Error::refused(format!(
                "this store has a different session {session}: the two part at line {line}"
            ))
            .hint(advice));
        }
        let is_own = *session == archive.manifest.session_id;
        let change = match storage {
            SessionStorage::Archived(_)
                if archived.size > size || (is_own && archived.size == size) =>
            {
                RestoreChange::Created
            }
            // The archive vouches for a log whose head was lost.
            _ if archived.size > size || (head_lost && archived.size == size) => {
                RestoreChange::Extended
            }
            _ => RestoreChange::Unchanged,
        };
        Ok((change, size))
    }

    /// Stores the archive's content. `sizes_held` is how much of each session's log the store had
    /// already.
    fn restore_content(&self, archive: &UnpackedArchive, sizes_held: &[u64]) -> Result<()> {
        const BATCH_BYTES: usize = 32 << 20;
        // The items of events that were here already get no record unless the archive says what
        // became of them. One that only says "left out" could hide their loss.
        let mut of_old_events = HashSet::new();
        let history = archive.history()?;
        for (segment, size) in history.segments().zip(sizes_held).filter(|(_, size)| **size > 0) {
            history.scan_segment(segment, &mut Position::default(), |event, offset| {
                of_old_events
                    .extend(event.content().filter(|_| offset < *size).map(|(_, item)| item.id));
                Ok(())
            })?;
        }
        let mut content = self.content();
        // An item that the store has gets no tombstone here. That would be an erasure, which a hold
        // can forbid, so it is left to the caller.
        let mut known = HashSet::new();
        for id in archive.erased() {
            known.extend(content.metadata(id)?.map(|_| id));
        }
        let mut batch = content.batch();
        // In the order of the events, items that repeat each other come to share their blocks.
        let mut ids = IndexSet::new();
        history.scan(|event| {
            ids.extend(event.content().map(|(_, item)| item.id));
            Ok(())
        })?;
        for (id, item) in ids.into_iter().filter_map(|id| Some((id, archive.item(id)?))) {
            let is_accounted_for = item.has_salt || item.is_erased;
            if known.contains(&id) || (!is_accounted_for && of_old_events.contains(&id)) {
                continue;
            }
            batch.put(item.to_record(id), archive.bytes_of(id)?.as_deref())?;
            if batch.pending_bytes() > BATCH_BYTES {
                batch.commit()?;
                batch = content.batch();
            }
        }
        batch.commit()
    }

    /// Makes the `change` to one session.
    fn apply<'a>(
        &self,
        archive: &UnpackedArchive,
        archived: &'a SessionSummary,
        change: RestoreChange,
        undo: &mut Vec<Undo<'a>>,
    ) -> Result<()> {
        let session = &archived.session_id;
        let incoming = log::open_events(&self.files, &archive.folder(session))?;
        let copy = |to: &OpenFile, from: u64| {
            incoming.blocks(from, archived.size, |at, block| to.write_at(at, block))
        };
        match change {
            RestoreChange::Created => {
                let is_own = *session == archive.manifest.session_id;
                let storage = if is_own { SessionStorage::Live } else { SessionStorage::Prefix };
                self.create_session(session, Some(archived.head), &storage, |file| copy(file, 0))?;
                undo.push(Undo::Remove(session));
            }
            RestoreChange::Extended => {
                let mut log = self.open_for_writing(session)?;
                let before = log.end;
                let end = Log::open(&self.files, &archive.folder(session), session)?.end;
                log.commit(|file, from| copy(file, from.offset).map(|()| end))?;
                undo.push(Undo::Shorten(session, before));
            }
            RestoreChange::Unchanged => {}
        }
        Ok(())
    }

    /// Stores the archive's checkpoint, unless the session has one, which may be this store's own.
    fn restore_checkpoint(&self, archive: &UnpackedArchive) -> Result<()> {
        let session = &archive.manifest.session_id;
        let path = self.session_dir(session).join(CHECKPOINT);
        match archive.history()?.checkpoint()? {
            Some(carried)
                if self.storage_of(session)? == Some(SessionStorage::Live)
                    && !self.files.exists(&path)? =>
            {
                self.files.replace_durably(&path, carried.text.as_bytes())
            }
            _ => Ok(()),
        }
    }

    /// Makes a prefix a session like any other, if its head is `whole`. Needs its lock.
    pub(super) fn make_writable(&self, session: &SessionId, whole: EventHash) -> Result<()> {
        let dir = self.session_dir(session);
        if self.storage_of(session)? == Some(SessionStorage::Prefix) {
            let Chain { head, .. } = Log::open(&self.files, &dir, session)?.end.chain;
            if head == Some(whole) {
                self.files.remove(&dir.join(log::PREFIX))?;
                self.files.sync_dir(&dir)?;
            }
        }
        Ok(())
    }
}

/// The number of the first line at which two logs differ within their first `len` bytes.
fn first_differing_line(ours: &OpenFile, theirs: &OpenFile, len: u64) -> Result<Option<usize>> {
    const BLOCK: u64 = 1 << 20;
    let mut line = 1;
    for offset in (0..len).step_by(BLOCK as usize) {
        let wanted = (len - offset).min(BLOCK) as usize;
        let (ours, theirs) = (ours.read(offset, wanted)?, theirs.read(offset, wanted)?);
        let same = if ours == theirs {
            ours.len()
        } else {
            ours.iter().zip(&theirs).take_while(|(ours, theirs)| ours == theirs).count()
        };
        line += memchr::memchr_iter(b'\n', &theirs[..same]).count();
        if same < wanted {
            return Ok(Some(line));
        }
    }
    Ok(None)
}
