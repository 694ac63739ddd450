//! Caches the state of a fold over a history.

use std::io::{self, Read, Write};

use bytemuck::{Pod, Zeroable};

use super::cache;
use super::history::{Cursor, History};
use super::scan::Position;
use super::segment::Segment;
use crate::event::{Chain, Digest, EventHash};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SnapshotHeader {
    stamp: Digest,
    head: EventHash,
    segment: u64,
    offset: u64,
    next_seq: u64,
}

impl History {
    fn stamp_through(&self, segment: u64, version: &str) -> Option<Digest> {
        let segments = self.segments().take(usize::try_from(segment).ok()?.checked_add(1)?);
        let stamps = segments.map(|segment| segment.stamp);
        let stamps = stamps.chain([Some(Digest::of(version.as_bytes()))]);
        Some(cache::combine(&stamps.collect::<Option<Vec<_>>>()?))
    }

    /// Caches the state of a fold that has reached `cursor`.
    pub(crate) fn save_snapshot(
        &self,
        (name, version): (&str, &str),
        cursor: Cursor,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) {
        let (segment, Position { offset, chain }) = (cursor.segment as u64, cursor.at);
        let stamp = self.stamp_through(segment, version);
        if let (Some(cache), Some(stamp), Some(head)) = (&self.cache, stamp, chain.head) {
            let header = SnapshotHeader { stamp, head, segment, offset, next_seq: chain.next_seq };
            cache.save_whole(&Segment::cache_name(self.session(), name), |out| {
                out.write_all(bytemuck::bytes_of(&header))?;
                write(out)
            });
        }
    }

    /// The nearest cached fold of a start of this history: the session's own, or an ancestor's.
    pub(crate) fn load_snapshot<T>(
        &self,
        (name, version): (&str, &str),
        read: impl Fn(&mut dyn Read, u64) -> Option<T>,
    ) -> Option<(T, Cursor)> {
        let cache = self.cache.as_ref()?;
        self.segments().rev().find_map(|owner| {
            cache.load_whole(&Segment::cache_name(&owner.session, name), |input, size| {
                let mut header = SnapshotHeader::zeroed();
                input.read_exact(bytemuck::bytes_of_mut(&mut header)).ok()?;
                let SnapshotHeader { stamp, head, segment, offset, next_seq } = header;
                let index = usize::try_from(segment).ok()?;
                let within = offset <= self.segments().nth(index)?.size;
                let at = Position { offset, chain: Chain { next_seq, head: Some(head) } };
                (within && self.stamp_through(segment, version) == Some(stamp)).then_some(())?;
                Some((read(input, size)?, Cursor { segment: index, at }))
            })
        })
    }
}
