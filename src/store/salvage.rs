//! Reads what can still be read of logs that may be damaged.

use super::history::{Cursor, History};
use super::log::{self, Log};
use super::root::Store;
use super::scan::{self, Position};
use super::segment::Segment;
use super::sessions::Residence;
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Chain, Event, SessionId};

pub(crate) struct Salvage {
    pub(crate) prefix: History,
    /// If the damage is in an ancestor, the later sessions of the history, each with no events.
    pub(crate) cut_off: Vec<Segment>,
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
        let sound = || {
            Error::refused(format!(
                "session {session} is not damaged, so there is nothing to salvage"
            ))
        };
        if let Residence::Archived(_) = self.require(session)? {
            return Err(self.history(session).err().unwrap_or_else(sound));
        }
        let _lock = self.files.lock_shared(&self.lock_path(session))?;
        let file = log::open_events(&self.files, &self.session_dir(session))?;
        let (end, at_end) = match Log::open(&self.files, &self.session_dir(session), session) {
            Ok(log) => (log.end, None),
            Err(error) if error.kind() != ErrorKind::Damaged => return Err(error),
            Err(error) => (Position { offset: file.len()?, chain: Chain::default() }, Some(error)),
        };
        let mut history = History::of_segment(&self.files, Segment::new(&file, session, end)?);
        history.add_ancestors(&<_>::default(), |parent, held| self.folder_of(parent, held))?;
        let mut cursor = Cursor::default();
        let damage = history.scan_from(&mut cursor, check).err().ok_or_else(sound)?;
        let unread = |segment: &Segment| Segment { size: 0, end: segment.start, ..segment.clone() };
        let mut cut_off: Vec<_> = history.segments().map(unread).collect();
        let Some(prefix) = history.cut_at(cursor).filter(|_| damage.kind() == ErrorKind::Damaged)
        else {
            return Err(damage);
        };
        cut_off.drain(..=prefix.ancestors().len());
        let damage = at_end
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
        let mut held = Vec::new();
        let dir = match self.residence(session)? {
            Some(Residence::Archived(path))
                if self.archived_summary(&path, session)?.size <= segment.size =>
            {
                None
            }
            _ => self.folder_of(session, &mut held)?,
        };
        let Some(dir) = dir else {
            return Ok(true);
        };
        let mut whole =
            Log::open(&self.files, &dir, session).is_ok_and(|log| !log.leftovers.head_lost);
        let file = log::open_events(&self.files, &dir)?;
        let (len, mut chain) = (file.len()?, segment.end);
        drop(lock);
        let bad_lines = scan::scan_leniently(&file, segment.size..len, |event| {
            whole &= Chain::before(event) == chain;
            chain = Chain::after(event);
            each(event);
        })?;
        Ok(whole && bad_lines == 0)
    }
}
