//! A session's own log on a remote, which is a series of pieces, and how it compares with the log here.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::layout::{Remote, SESSIONS, WHOLE, numbered_name};
use crate::error::{Error, Result};
use crate::event::{Chain, EventHash, MAX_EVENT_BYTES, OwnedEvent, SessionId};
use crate::store::History;

/// A piece ends with the line that reaches this many bytes.
const PIECE_BYTES: usize = if cfg!(test) { 1 << 10 } else { 8 << 20 };
/// The most that a piece may unpack to.
const MAX_PIECE_BYTES: usize = (8 << 20) + MAX_EVENT_BYTES + 1;
const MAX_HEADER_BYTES: usize = 1 << 10;
const ZSTD_LEVEL: i32 = 3;

/// The first line of a piece's object, as JSON. The piece's lines follow, as one zstd frame.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PieceHeader {
    /// The length in bytes of the session's own log, up to the end of this piece.
    pub(super) size: u64,
    /// The last event of this piece.
    pub(super) head: EventHash,
    /// The session that this one is a fork of.
    pub(super) parent: Option<SessionId>,
    /// Whether the machine that sent it had only the start of the session.
    pub(super) prefix: bool,
}

/// A run of whole lines of a session's own log.
pub(super) struct Piece {
    /// The byte of the log that it starts at.
    pub(super) start: u64,
    pub(super) header: PieceHeader,
    pub(super) lines: Vec<u8>,
}

/// A piece from the remote whose events are valid, follow one another and match its header.
pub(super) struct CheckedPiece {
    pub(super) piece: Piece,
    /// The name of its object.
    pub(super) name: String,
    /// Each event, after the byte of the log that it starts at.
    pub(super) events: Vec<(u64, OwnedEvent)>,
}

impl Piece {
    /// The first piece of the range `bytes` of a session's own log in this store.
    pub(super) fn read_local(
        history: &History,
        bytes: Range<u64>,
        is_prefix: bool,
    ) -> Result<Self> {
        let start = bytes.start;
        let latest_end = bytes.end.min(start + (PIECE_BYTES + MAX_EVENT_BYTES) as u64);
        let mut lines = history.own_bytes(start..latest_end)?;
        if let Some(rest) = lines.get(PIECE_BYTES - 1..)
            && let Some(newline) = memchr::memchr(b'\n', rest)
        {
            lines.truncate(PIECE_BYTES + newline);
        }
        let size = start + lines.len() as u64;
        let Some(head) = history.own_hash_before(size)?.filter(|_| !lines.is_empty()) else {
            let session = history.session();
            return Err(Error::damaged(format!("{session} changed while it was being sent")));
        };
        let parent = history.own().fork.as_ref().map(|fork| fork.parent.clone());
        Ok(Self { start, header: PieceHeader { size, head, parent, prefix: is_prefix }, lines })
    }

    pub(super) fn event_count(&self) -> u64 {
        memchr::memchr_iter(b'\n', &self.lines).count() as u64
    }
}

/// One session's own log on a remote. It may be empty.
pub(super) struct RemoteLog<'a> {
    remote: &'a Remote,
    session: &'a SessionId,
    /// The byte that each piece starts at, in order.
    starts: Vec<u64>,
    /// The header of the last piece.
    pub(super) last_header: Option<PieceHeader>,
}

impl<'a> RemoteLog<'a> {
    /// Opens the log whose pieces were listed as `starts`, and reads the header of the last.
    pub(super) fn open(
        remote: &'a Remote,
        session: &'a SessionId,
        starts: Vec<u64>,
    ) -> Result<Self> {
        let mut log = Self { remote, session, starts, last_header: None };
        log.last_header = log.starts.last().map(|start| log.fetch_header(*start)).transpose()?;
        Ok(log)
    }

    /// Its length in bytes.
    pub(super) fn size(&self) -> u64 {
        self.last_header.as_ref().map_or(0, |header| header.size)
    }

    /// The session that this one is a fork of.
    pub(super) fn parent(&self) -> Option<&SessionId> {
        self.last_header.as_ref()?.parent.as_ref()
    }

    /// Whether it is only the start of the session.
    pub(super) fn is_prefix(&self) -> Result<bool> {
        Ok(self.last_header.as_ref().is_some_and(|header| header.prefix)
            && self.remote.objects.get(&self.whole_mark_name(), 0)?.is_none())
    }

    /// Whether the shorter of this log and the local one is the start of the other.
    pub(super) fn agrees_with(&self, local: &History) -> Result<bool> {
        let Some(last) = &self.last_header else { return Ok(true) };
        let local_size = local.own().size;
        if local_size >= last.size && local.own_hash_before(last.size)? == Some(last.head) {
            return Ok(true);
        }
        // Reading the piece also keeps damage from passing for another machine's work.
        let events = self.piece_at(local_size.min(last.size) - 1)?.events;
        Ok(events.iter().any(|(_, event)| event.get().hash() == local.head()))
    }

    /// The length in bytes of the whole lines that this log and the local one both start with.
    pub(super) fn common_prefix_len(&self, local: &History) -> Result<u64> {
        for &start in self.starts.iter().rev().filter(|start| **start < local.own().size) {
            let theirs = self.piece_at(start)?.piece;
            let ours = local.own_bytes(start..theirs.header.size)?;
            let equal_bytes = ours.iter().zip(&theirs.lines).take_while(|(a, b)| a == b).count();
            if let Some(newline) = memchr::memrchr(b'\n', &ours[..equal_bytes]) {
                return Ok(start + newline as u64 + 1);
            }
        }
        Ok(0)
    }

    /// The ranges of bytes before the last piece that no piece holds. It reads and checks every piece.
    pub(super) fn gaps(&self) -> Result<Vec<Range<u64>>> {
        let (mut gaps, mut end) = (Vec::new(), 0);
        for &start in &self.starts {
            if end < start {
                gaps.push(end..start);
            }
            end = self.piece_at(start)?.piece.header.size;
        }
        Ok(gaps)
    }

    /// Gives `each` the bytes of the whole log, one checked piece at a time.
    pub(super) fn download(&self, each: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut offset = 0;
        while offset < self.size() {
            let piece = self.piece_at(offset)?.piece;
            each(&piece.lines[(offset - piece.start) as usize..])?;
            offset = piece.header.size;
        }
        Ok(())
    }

    /// Downloads and checks the piece that holds the byte at `offset`.
    pub(super) fn piece_at(&self, offset: u64) -> Result<CheckedPiece> {
        let start = self.starts.iter().copied().rfind(|start| *start <= offset).unwrap_or(0);
        let (header, frame) = self.fetch(start, 2 * MAX_PIECE_BYTES)?;
        if header.size <= offset {
            return Err(self.damaged_piece(header.size, "it is missing"));
        }
        let length = (header.size - start).min(MAX_PIECE_BYTES as u64) as usize;
        let lines = zstd::bulk::decompress(&frame, length)
            .map_err(|cause| self.damaged_piece(start, "it does not unpack").caused_by(cause))?;
        self.check(Piece { start, header, lines })
    }

    fn check(&self, piece: Piece) -> Result<CheckedPiece> {
        let damaged = |problem: &str| self.damaged_piece(piece.start, problem);
        let mut events = Vec::new();
        let mut offset = piece.start;
        // What comes before a later piece is not known here, so its first event is taken at its word.
        let mut chain = (piece.start == 0).then(Chain::default);
        for line in piece.lines.split_inclusive(|byte| *byte == b'\n') {
            let text =
                line.strip_suffix(b"\n").ok_or_else(|| damaged("its last line has no end"))?;
            let event = OwnedEvent::check(text.to_vec()).map_err(damaged)?;
            let before = chain.unwrap_or(Chain::before(event.get()));
            before
                .check_next(event.get(), self.session, offset == 0)
                .map_err(|problem| damaged(&problem))?;
            chain = Some(Chain::after(event.get()));
            events.push((offset, event));
            offset += line.len() as u64;
        }
        let head = chain.and_then(|chain| chain.head);
        if offset != piece.header.size || head != Some(piece.header.head) {
            return Err(damaged("its header does not describe it"));
        }
        Ok(CheckedPiece { name: self.piece_name(piece.start), piece, events })
    }

    /// Uploads a piece, unless there is one that starts at the same byte. Returns whether it did.
    pub(super) fn put(&self, piece: &Piece) -> Result<bool> {
        let mut object = serde_json::json!(piece.header).to_string().into_bytes();
        object.push(b'\n');
        zstd::stream::copy_encode(&piece.lines[..], &mut object, ZSTD_LEVEL)
            .map_err(|cause| Error::io("compress", SESSIONS.as_ref(), cause))?;
        self.remote.objects.create(&self.piece_name(piece.start), object)
    }

    /// Adds a piece that starts where the log ends, and returns whether it did.
    ///
    /// If another machine has added one first, the log now ends with that piece instead.
    pub(super) fn extend(&mut self, piece: &Piece) -> Result<bool> {
        let is_ours = self.put(piece)?;
        self.starts.push(piece.start);
        let header = if is_ours { piece.header.clone() } else { self.fetch_header(piece.start)? };
        self.last_header = Some(header);
        Ok(is_ours)
    }

    /// Records that the log, as long as it is now, is the whole session and not a prefix.
    pub(super) fn mark_whole(&self) -> Result<()> {
        self.remote.objects.create(&self.whole_mark_name(), Vec::new()).map(drop)
    }

    /// The error for the piece that starts, or should start, at the byte `start`.
    pub(super) fn damaged_piece(&self, start: u64, problem: &str) -> Error {
        self.remote.damaged_object(&self.piece_name(start), problem)
    }

    fn fetch_header(&self, start: u64) -> Result<PieceHeader> {
        self.fetch(start, MAX_HEADER_BYTES).map(|(header, _)| header)
    }

    /// Downloads up to `limit` bytes of a piece, and returns its header and its zstd frame.
    fn fetch(&self, start: u64, limit: usize) -> Result<(PieceHeader, Vec<u8>)> {
        let Some(mut bytes) = self.remote.objects.get(&self.piece_name(start), limit)? else {
            return Err(self.damaged_piece(start, "it is missing"));
        };
        let frame = bytes.split_off(memchr::memchr(b'\n', &bytes).map_or(0, |newline| newline + 1));
        let invalid = || self.damaged_piece(start, "its header is invalid");
        match serde_json::from_slice::<PieceHeader>(&bytes) {
            Ok(header) if header.size > start => Ok((header, frame)),
            Ok(_) => Err(invalid()),
            Err(cause) => Err(invalid().caused_by(cause)),
        }
    }

    fn piece_name(&self, start: u64) -> String {
        numbered_name(SESSIONS, self.session, start)
    }

    fn whole_mark_name(&self) -> String {
        numbered_name(WHOLE, self.session, self.size())
    }
}
