//! Caches the state of a fold over a history.

use std::io::{self, Read, Write};

use bytemuck::{Pod, Zeroable};

use super::cache;
use super::history::{Cursor, History};
use super::scan::Position;
use super::segment::Segment;
use crate::event::{Chain, Digest, EventHash};

/// Says which fold a snapshot is of.
#[derive(Clone, Copy)]
pub(crate) struct SnapshotKind {
    /// The name of its file in each session's part of the cache.
    pub(crate) name: &'static str,
    /// Changes whenever the fold or its layout does, so that older snapshots are ignored.
    pub(crate) version: &'static str,
}

/// The start of a snapshot's file: the logs that it was made from, and the [`Cursor`] at its end.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct SnapshotHeader {
    generation: Digest,
    head: EventHash,
    segment: u64,
    offset: u64,
    next_seq: u64,
}

impl History {
    /// Caches the state of a fold that has reached `cursor`, which `write` serialises.
    pub(crate) fn write_snapshot(
        &self,
        kind: SnapshotKind,
        cursor: Cursor,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) {
        let (Some(cache), Some(header)) = (&self.cache, self.snapshot_header(kind, cursor)) else {
            return;
        };
        cache.save_checksummed(&Segment::cache_name(self.session(), kind.name), |out| {
            out.write_all(bytemuck::bytes_of(&header))?;
            write(out)
        });
    }

    /// What binds a snapshot that ends at `cursor` to the logs. `None` if they must not be cached.
    pub(super) fn snapshot_header(
        &self,
        kind: SnapshotKind,
        cursor: Cursor,
    ) -> Option<SnapshotHeader> {
        let Position { offset, chain } = cursor.at;
        Some(SnapshotHeader {
            generation: self.generation_through(cursor.segment, kind)?,
            head: chain.head?,
            segment: cursor.segment as u64,
            offset,
            next_seq: chain.next_seq,
        })
    }

    /// The nearest cached fold of a start of this history: the session's own, or an ancestor's.
    ///
    /// `read` is given the state, and the size of the whole file as a bound on what to allocate.
    pub(crate) fn read_snapshot<T>(
        &self,
        kind: SnapshotKind,
        read: impl Fn(&mut dyn Read, u64) -> Option<T>,
    ) -> Option<(T, Cursor)> {
        let cache = self.cache.as_ref()?;
        self.segments().rev().find_map(|owner| {
            let name = Segment::cache_name(&owner.session, kind.name);
            cache.load_checksummed(&name, |input, size| {
                let mut header = SnapshotHeader::zeroed();
                input.read_exact(bytemuck::bytes_of_mut(&mut header)).ok()?;
                let cursor = self
                    .cursor_of(&header, kind)
                    .inspect_err(|reason| tracing::debug!(name, "ignored a snapshot: {reason}"))
                    .ok()?;
                Some((read(input, size)?, cursor))
            })
        })
    }

    /// Where in this history a snapshot ends, or why it is not a snapshot of this history.
    pub(super) fn cursor_of(
        &self,
        header: &SnapshotHeader,
        kind: SnapshotKind,
    ) -> Result<Cursor, &'static str> {
        let SnapshotHeader { generation, head, segment, offset, next_seq } = *header;
        let segment = usize::try_from(segment).unwrap_or(usize::MAX);
        if self.segments().nth(segment).is_none_or(|last| offset > last.size) {
            return Err("it reaches past this history");
        }
        if self.generation_through(segment, kind) != Some(generation) {
            return Err("a log was edited or copied, or another version made it");
        }
        Ok(Cursor { segment, at: Position { offset, chain: Chain { next_seq, head: Some(head) } } })
    }

    /// One generation for the segments up to number `last`, and the version of `kind`.
    fn generation_through(&self, last: usize, kind: SnapshotKind) -> Option<Digest> {
        let logs = self.segments().take(last + 1).map(|segment| segment.generation);
        let all = logs.chain([Some(Digest::of(kind.version.as_bytes()))]);
        Some(cache::combine(&all.collect::<Option<Vec<_>>>()?))
    }
}
