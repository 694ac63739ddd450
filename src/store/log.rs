//! One session's `events.jsonl` and `head`: finding the end, recovering, and appending durably.
//!
//! A commit writes and syncs the lines, then writes and syncs `head`, and only then is acknowledged.
//! So damage up to `head` is damage, and invalid bytes after it are a torn write.

use std::path::{Path, PathBuf};

use super::disk::{Files, Mode, OpenFile};
use super::scan::{self, Position};
use crate::error::{Error, Result};
use crate::event::{Chain, Digest, EventHash, SessionId};

pub(super) const EVENTS: &str = "events.jsonl";
pub(super) const HEAD: &str = "head";
pub(super) const CHECKPOINT: &str = "checkpoint";
/// Marks a copy of the start of a session that lives in another store.
pub(super) const PREFIX: &str = "prefix";

/// The text of a `head` file.
pub(super) fn head_text(head: EventHash) -> String {
    format!("{head}\n")
}

/// What an interrupted writer left at the end of a log. None of it is an error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct UncleanTail {
    /// Bytes after the last valid event.
    pub(crate) torn_bytes: u64,
    /// Valid events after `head`. They are part of the history.
    pub(crate) past_head: u64,
    /// `head` is absent or unreadable, so nothing shows whether the log was cut short.
    pub(crate) head_lost: bool,
}

impl UncleanTail {
    /// Whether the log ends exactly at its head.
    pub(crate) fn is_clean(self) -> bool {
        self == Self::default()
    }
}

/// An open log whose end has been found.
pub(super) struct Log {
    files: Files,
    dir: PathBuf,
    pub(super) file: OpenFile,
    /// Just after the last valid event.
    pub(super) end: Position,
    pub(super) tail: UncleanTail,
    /// Just after the event that `head` names.
    acknowledged: u64,
}

/// Opens the log in `dir` to read. That it is gone from a session's folder is damage.
pub(super) fn open_events(files: &Files, dir: &Path) -> Result<OpenFile> {
    let path = dir.join(EVENTS);
    files.open_if_present(&path)?.ok_or_else(|| {
        Error::damaged(format!("{} is missing", path.display()))
            .hint("`agentlog restore` or `pull` mends it from an archive or a remote")
    })
}

impl Log {
    /// Opens the log to read, and finds its end. That takes one line, unless a writer was
    /// interrupted or the log is damaged.
    pub(super) fn open(files: &Files, dir: &Path, session: &SessionId) -> Result<Self> {
        let file = open_events(files, dir)?;
        let head = files.read_small(&dir.join(HEAD), 128)?.unwrap_or_default();
        let head = str::from_utf8(&head).ok().and_then(|text| EventHash::from_hex(text.trim_end()));
        let len = file.len()?;
        let last = scan::event_before(&file, len)?;
        let last = last.as_ref().map(|event| event.get());
        let mut log = Self {
            files: files.clone(),
            dir: dir.to_owned(),
            file,
            end: Position::default(),
            tail: UncleanTail::default(),
            acknowledged: len,
        };
        match last.filter(|last| Some(last.hash()) == head && last.session_id() == session.as_str())
        {
            Some(last) => log.end = Position { offset: len, chain: Chain::after(last) },
            None => {
                tracing::debug!(%session, "the log does not end at its head, so all of it is read");
                log.find_valid_prefix(session, head, len)?;
            }
        }
        Ok(log)
    }

    /// Finds the end by reading from the start, and works out what was left there. It is an error
    /// if the log does not reach `head`, unless `head` itself is lost or half written.
    fn find_valid_prefix(
        &mut self,
        session: &SessionId,
        head: Option<EventHash>,
        len: u64,
    ) -> Result<()> {
        let mut at_head = None;
        let mut is_garbled = head.is_none();
        let cause = scan::scan(&self.file, session, &mut self.end, len, &mut |event, offset| {
            if Some(event.hash()) == head {
                at_head = Some(Position::after(event, offset));
            }
            // A write that was torn leaves the start of the new hash, and the end of the old.
            let hash = event.hash().0;
            is_garbled |=
                head.is_some_and(|head| head.0[..8] == hash[..8] || head.0[24..] == hash[24..]);
            Ok(())
        })?;
        match (at_head, cause) {
            (Some(at_head), _) => {
                self.acknowledged = at_head.offset;
                self.tail.torn_bytes = len - self.end.offset;
                self.tail.past_head = self.end.chain.next_seq - at_head.chain.next_seq;
            }
            (None, None) if is_garbled && len > 0 => self.tail.head_lost = true,
            (None, cause) => {
                let cut = "the log ends without reaching the event that `head` names: acknowledged \
                           events were removed, or the store was copied during a write";
                let cause = cause.as_deref().unwrap_or(cut);
                return Err(scan::damage(&self.file, session, self.end.offset, cause));
            }
        }
        Ok(())
    }

    /// Reads all of the log, where [`Log::open`] may have read only its last line.
    pub(super) fn check(&self, session: &SessionId) -> Result<()> {
        let mut at = Position::default();
        let cause = scan::scan(&self.file, session, &mut at, self.end.offset, &mut |_, _| Ok(()))?;
        cause.map_or(Ok(()), |cause| Err(scan::damage(&self.file, session, at.offset, &cause)))
    }

    /// Opens the log for writing, and leaves it ending exactly at its head. Needs the lock.
    pub(super) fn recover(mut self) -> Result<Self> {
        self.file = self.files.open(&self.file.path, Mode::Write)?;
        let tail = std::mem::take(&mut self.tail);
        if tail.is_clean() {
            return Ok(self);
        }
        let UncleanTail { torn_bytes, past_head, head_lost } = tail;
        let path = self.file.path.display();
        tracing::info!(%path, torn_bytes, past_head, head_lost, "recovering an interrupted write");
        if torn_bytes > 0 {
            self.save_torn_bytes(torn_bytes)?;
            self.file.set_len(self.end.offset)?;
        }
        // A sync may have failed on these pages and left them marked clean, so dirty them again.
        let file = &self.file;
        file.blocks(self.acknowledged, self.end.offset, |at, block| file.write_at(at, block))?;
        file.sync()?;
        self.write_head(self.end.chain)?;
        self.files.sync_dir(&self.dir)?;
        Ok(self)
    }

    /// Copies the bytes after the last valid event to a file beside the log.
    fn save_torn_bytes(&self, torn_bytes: u64) -> Result<()> {
        let from = self.end.offset;
        let sample = Digest::of(&self.file.read(from, torn_bytes.min(1 << 20) as usize)?);
        let name = format!("torn-{from}-{torn_bytes}-{}.bin", &sample.hex().as_str()[..8]);
        let copy = self.files.create(&self.dir.join(name))?;
        self.file.blocks(from, from + torn_bytes, |at, block| copy.write_at(at - from, block))?;
        copy.sync()?;
        self.files.sync_dir(&self.dir)
    }

    fn write_head(&self, chain: Chain) -> Result<()> {
        let text = chain.head.map(head_text).unwrap_or_default();
        let file = self.files.open(&self.dir.join(HEAD), Mode::Write)?;
        file.write_at(0, text.as_bytes())?;
        if file.len()? > text.len() as u64 {
            file.set_len(text.len() as u64)?;
        }
        file.sync()
    }

    /// Makes the lines that `write` puts at the end durable, or rolls them back.
    ///
    /// `write` gets the file and its end, and returns the new end.
    pub(super) fn commit(
        &mut self,
        write: impl FnOnce(&OpenFile, Position) -> Result<Position>,
    ) -> Result<()> {
        let before = self.end;
        let sync =
            |after| if after == before { Ok(after) } else { self.file.sync().map(|()| after) };
        let after = write(&self.file, before).and_then(sync);
        let after = after.inspect_err(|_| drop(self.file.set_len(before.offset)))?;
        if after != before {
            self.write_head(after.chain).inspect_err(|_| drop(self.roll_back(before)))?;
        }
        self.end = after;
        Ok(())
    }

    /// Cuts the log back to `to`. The head goes back first, since a log that is shorter than its
    /// head would count as damaged.
    pub(super) fn roll_back(&self, to: Position) -> Result<()> {
        tracing::debug!(path = %self.file.path.display(), to = to.offset, "rolling back");
        self.write_head(to.chain)?;
        self.file.set_len(to.offset)?;
        self.file.sync()
    }
}
