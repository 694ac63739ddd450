//! A session's own log on a remote, and how it stands to the one here.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Remote, numbered_name};
use crate::error::{Error, Result};
use crate::event::{Chain, EventHash, MAX_EVENT_BYTES, OwnedEvent, SessionId};
use crate::store::History;

pub(super) const SESSIONS: &str = "sessions";
/// Marks that a log of this size is the whole session, though its last piece came as a prefix.
const WHOLE: &str = "whole";
/// A piece ends with the line that reaches this many bytes.
pub(super) const PIECE_BYTES: usize = if cfg!(test) { 1 << 10 } else { 8 << 20 };
const MAX_PIECE_BYTES: usize = (8 << 20) + MAX_EVENT_BYTES + 1;
const MAX_HEADER_BYTES: usize = 1 << 10;

/// The first line of a piece. Its lines follow, as one zstd frame.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Header {
    /// The length of the session's own log up to the end of this piece.
    pub(super) size: u64,
    pub(super) head: EventHash,
    pub(super) parent: Option<SessionId>,
    /// Whether the machine that sent it had only the start of the session.
    pub(super) prefix: bool,
}

pub(super) struct Piece {
    pub(super) name: String,
    pub(super) start: u64,
    pub(super) header: Header,
    pub(super) lines: Vec<u8>,
    /// Each with the byte of the log that it starts at.
    pub(super) events: Vec<(u64, OwnedEvent)>,
}

pub(super) struct RemoteLog<'a> {
    remote: &'a Remote,
    session: &'a SessionId,
    /// The byte that each piece starts at.
    pub(super) starts: Vec<u64>,
    /// That of the last piece.
    pub(super) tip: Option<Header>,
}

impl<'a> RemoteLog<'a> {
    pub(super) fn open(
        remote: &'a Remote,
        session: &'a SessionId,
        starts: Vec<u64>,
    ) -> Result<Self> {
        let mut log = Self { remote, session, starts, tip: None };
        log.tip = log
            .starts
            .last()
            .map(|start| log.fetch(*start, MAX_HEADER_BYTES))
            .transpose()?
            .map(|it| it.0);
        Ok(log)
    }

    pub(super) fn size(&self) -> u64 {
        self.tip.as_ref().map_or(0, |tip| tip.size)
    }

    fn fetch(&self, start: u64, limit: usize) -> Result<(Header, Vec<u8>)> {
        let name = numbered_name(SESSIONS, self.session, start);
        let mut bytes = self
            .remote
            .objects
            .get(&name, limit)?
            .ok_or_else(|| self.remote.damage(&name, "it is missing"))?;
        let frame = bytes.split_off(memchr::memchr(b'\n', &bytes).map_or(0, |end| end + 1));
        let header =
            serde_json::from_slice::<Header>(&bytes).ok().filter(|header| header.size > start);
        Ok((header.ok_or_else(|| self.remote.damage(&name, "its header is invalid"))?, frame))
    }

    /// The piece that holds this byte of the log. Its events are valid, and follow one another.
    pub(super) fn piece_at(&self, offset: u64) -> Result<Piece> {
        let start = self.starts.iter().copied().rfind(|start| *start <= offset).unwrap_or(0);
        let (header, frame) = self.fetch(start, 2 * MAX_PIECE_BYTES)?;
        if header.size <= offset {
            return Err(self
                .remote
                .damage(&numbered_name(SESSIONS, self.session, header.size), "it is missing"));
        }
        let name = numbered_name(SESSIONS, self.session, start);
        let damage = |cause: &str| self.remote.damage(&name, cause);
        let length = (header.size - start).min(MAX_PIECE_BYTES as u64) as usize;
        let lines =
            zstd::bulk::decompress(&frame, length).map_err(|_| damage("it does not unpack"))?;
        let (mut events, mut at, mut chain) =
            (Vec::new(), start, (start == 0).then(Chain::default));
        for line in lines.split_inclusive(|byte| *byte == b'\n') {
            let text =
                line.strip_suffix(b"\n").ok_or_else(|| damage("its last line has no end"))?;
            let event = OwnedEvent::check(text.to_vec()).map_err(damage)?;
            let before = chain.unwrap_or(Chain::before(event.get()));
            before
                .check_next(event.get(), self.session, at == 0)
                .map_err(|cause| damage(&cause))?;
            chain = Some(Chain::after(event.get()));
            events.push((at, event));
            at += line.len() as u64;
        }
        if (at, chain.and_then(|chain| chain.head)) != (header.size, Some(header.head)) {
            return Err(damage("its header does not describe it"));
        }
        Ok(Piece { name, start, header, lines, events })
    }

    /// Whether the shorter of the two logs is the start of the other.
    pub(super) fn agrees_with(&self, history: &History) -> Result<bool> {
        let (Some(tip), size) = (&self.tip, history.own().size) else { return Ok(true) };
        if size >= tip.size && history.own_hash_before(tip.size)? == Some(tip.head) {
            return Ok(true);
        }
        // Reading the piece also keeps damage from passing for another machine's work.
        let events = self.piece_at(size.min(tip.size) - 1)?.events;
        Ok(events.iter().any(|(_, event)| event.get().hash() == history.head()))
    }

    /// How many bytes the two logs start with alike, in whole lines.
    pub(super) fn shared_with(&self, history: &History) -> Result<u64> {
        for start in self.starts.iter().rev().filter(|start| **start < history.own().size) {
            let piece = self.piece_at(*start)?;
            let ours = history.own_bytes(*start..piece.header.size)?;
            let alike = ours.iter().zip(&piece.lines).take_while(|(a, b)| a == b).count();
            if let Some(end) = memchr::memrchr(b'\n', &ours[..alike]) {
                return Ok(start + end as u64 + 1);
            }
        }
        Ok(0)
    }

    /// Whether it has only the start of the session.
    pub(super) fn is_prefix(&self) -> Result<bool> {
        let mark = numbered_name(WHOLE, self.session, self.size());
        Ok(self.tip.as_ref().is_some_and(|tip| tip.prefix)
            && self.remote.objects.get(&mark, 0)?.is_none())
    }

    pub(super) fn mark_whole(&self) -> Result<()> {
        self.remote
            .objects
            .create(&numbered_name(WHOLE, self.session, self.size()), Vec::new())
            .map(drop)
    }

    /// The bytes before the last piece that no piece holds. It reads and checks them all.
    pub(super) fn gaps(&self) -> Result<Vec<Range<u64>>> {
        let (mut gaps, mut end) = (Vec::new(), 0);
        for start in &self.starts {
            gaps.extend((end < *start).then_some(end..*start));
            end = self.piece_at(*start)?.header.size;
        }
        Ok(gaps)
    }

    /// Says whether the place was free.
    pub(super) fn put(&self, start: u64, lines: &[u8], header: &Header) -> Result<bool> {
        let mut bytes = serde_json::json!(header).to_string().into_bytes();
        bytes.push(b'\n');
        zstd::stream::copy_encode(lines, &mut bytes, 3)
            .map_err(|cause| Error::io("compress", SESSIONS.as_ref(), cause))?;
        self.remote.objects.create(&numbered_name(SESSIONS, self.session, start), bytes)
    }

    /// Moves the head, unless another machine has moved it since. Says whether it did.
    pub(super) fn extend(&mut self, lines: &[u8], header: Header) -> Result<bool> {
        let start = self.size();
        let is_ours = self.put(start, lines, &header)?;
        self.starts.push(start);
        self.tip = Some(if is_ours { header } else { self.fetch(start, MAX_HEADER_BYTES)?.0 });
        Ok(is_ours)
    }
}
