//! Reads what can still be read of logs that may be damaged.

use super::history::{Cursor, History};
use super::log::{self, Log};
use super::root::Store;
use super::scan::{self, Position};
use super::segment::{CheckedAncestors, Segment};
use super::sessions::SessionStorage;
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Chain, Event, SessionId};

/// What is left of a damaged history.
pub(crate) struct Salvage {
    /// Its start, up to the damage.
    pub(crate) prefix: History,
    /// If the damage is in an ancestor, the later sessions of the history, each with no events.
    pub(crate) cut_off: Vec<Segment>,
    /// What is wrong just after `prefix`.
    pub(crate) damage: Error,
}

impl Store {
    /// Writes a new `head` for a log that has lost its own, and whose every line is valid.
    #[cfg(test)]
    pub(crate) fn mend_head(&self, session: &SessionId) -> Result<()> {
        let _lock = self.lock_session(session)?;
        Log::open(&self.files, &self.session_dir(session), session)?.recover().map(drop)
    }

    /// The start of a damaged history, as far as its events are valid and pass `check`.
    pub(crate) fn valid_prefix(
        &self,
        session: &SessionId,
        check: impl FnMut(Event<'_>) -> Result<()>,
    ) -> Result<Salvage> {
        let not_damaged = || {
            Error::refused(format!(
                "session {session} is not damaged, so there is nothing to salvage"
            ))
        };
        if let SessionStorage::Archived(_) = self.require(session)? {
            return Err(self.history(session).err().unwrap_or_else(not_damaged));
        }
        let _lock = self.files.lock_shared(&self.lock_path(session))?;
        let file = log::open_events(&self.files, &self.session_dir(session))?;
        let (end, open_error) = match Log::open(&self.files, &self.session_dir(session), session) {
            Ok(log) => (log.end, None),
            Err(error) if error.kind() != ErrorKind::Damaged => return Err(error),
            Err(error) => (Position { offset: file.len()?, chain: Chain::default() }, Some(error)),
        };
        let mut history = History::of_segment(&self.files, Segment::new(&file, session, end)?);
        self.add_ancestors(&mut history, &CheckedAncestors::default())?;
        let mut cursor = Cursor::default();
        let damage = history.scan_from(&mut cursor, check).err().ok_or_else(not_damaged)?;
        let unread = |segment: &Segment| Segment { size: 0, end: segment.start, ..segment.clone() };
        let mut cut_off: Vec<_> = history.segments().map(unread).collect();
        let Some(prefix) = history.cut_at(cursor).filter(|_| damage.kind() == ErrorKind::Damaged)
        else {
            return Err(damage);
        };
        cut_off.drain(..=prefix.ancestors().len());
        // If every line is valid, the log was cut short, which opening it explains better.
        let damage = open_error
            .filter(|_| prefix.own().size == end.offset && cut_off.is_empty())
            .unwrap_or(damage);
        Ok(Salvage { prefix, cut_off, damage })
    }

    /// Passes on what the session of `segment` recorded after it, skipping damaged lines.
    ///
    /// Returns whether all of that is whole. This is for finding warnings, never for building on.
    pub(crate) fn events_after(
        &self,
        segment: &Segment,
        mut each: impl FnMut(Event<'_>),
    ) -> Result<bool> {
        let session = &segment.session;
        let lock = self.files.lock_shared(&self.lock_path(session))?;
        let mut archive = None;
        let dir = match self.storage_of(session)? {
            Some(SessionStorage::Archived(path))
                if self.archived_summary(&path, session)?.size <= segment.size =>
            {
                None
            }
            _ => self.folder_of(session, &mut archive)?,
        };
        let Some(dir) = dir else {
            return Ok(true);
        };
        let mut is_whole =
            Log::open(&self.files, &dir, session).is_ok_and(|log| !log.tail.head_lost);
        let file = log::open_events(&self.files, &dir)?;
        let len = file.len()?;
        drop(lock);
        let mut chain = segment.end;
        let bad_lines = scan::scan_leniently(&file, segment.size..len, |event| {
            is_whole &= Chain::before(event) == chain;
            chain = Chain::after(event);
            each(event);
        })?;
        Ok(is_whole && bad_lines == 0)
    }
}
