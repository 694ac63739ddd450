//! A graph as bytes, so that a fold can go on from where it stopped.
//!
//! The layout is native and is no stored format: it only ever lives in the cache.

use std::io::{self, Read, Write};

use bytemuck::Pod;

use super::edges::Edges;
use super::graph::Graph;
use super::lookup::Names;
use super::seq::Seq;
use super::traits::ResumableFold;

impl ResumableFold for Graph {
    const SNAPSHOT_NAME: &str = "graph";
    const SNAPSHOT_VERSION: &str = concat!("graph 6, ", env!("CARGO_PKG_VERSION"));

    fn events_folded(&self) -> Seq {
        self.len()
    }

    fn write_snapshot(&self, out: &mut dyn Write) -> io::Result<()> {
        write_list(out, &self.hashes)?;
        write_list(out, &self.nodes)?;
        write_list(out, self.names.text.as_bytes())?;
        write_list(out, &self.names.ends)?;
        write_list(out, &self.verdicts)?;
        write_list(out, &self.amendments)?;
        write_list(out, &self.writes)?;
        write_list(out, &self.uses)?;
        write_list(out, &self.containments)?;
        write_list(out, &self.contained_steps)?;
        write_list(out, &self.same_as_links)?;
        write_list(out, &self.runs)?;
        write_list(out, &self.run_steps)?;
        write_list(out, &self.copied)?;
        write_list(out, &self.unknown_rules)?;
        write_list(out, &self.unlinked)?;
        write_list(out, &self.losses)?;
        write_list(out, &self.gaps)?;
        write_list(out, &self.policies)?;
        write_list(out, &self.edges.ends)?;
        write_list(out, &self.edges.targets)?;
        write_list(out, &self.edges.kinds)
    }

    fn read_snapshot(input: &mut dyn Read, size: u64) -> Option<Self> {
        let input = &mut input.take(size);
        let graph = Self {
            hashes: read_list(input)?,
            nodes: read_list(input)?,
            names: Names::new(String::from_utf8(read_list(input)?).ok()?, read_list(input)?),
            verdicts: read_list(input)?,
            amendments: read_list(input)?,
            writes: read_list(input)?,
            uses: read_list(input)?,
            containments: read_list(input)?,
            contained_steps: read_list(input)?,
            same_as_links: read_list(input)?,
            runs: read_list(input)?,
            run_steps: read_list(input)?,
            copied: read_list(input)?,
            unknown_rules: read_list(input)?,
            unlinked: read_list(input)?,
            losses: read_list(input)?,
            gaps: read_list(input)?,
            policies: read_list(input)?,
            edges: Edges {
                ends: read_list(input)?,
                targets: read_list(input)?,
                kinds: read_list(input)?,
            },
            ..Self::default()
        };
        graph.is_in_bounds().then_some(graph)
    }
}

impl Graph {
    /// Whether every `seq` in a graph that was read back names one of its nodes.
    fn is_in_bounds(&self) -> bool {
        let mut seqs = (self.verdicts.iter().flat_map(|record| [record.at, record.subject]))
            .chain(self.amendments.iter().flat_map(|amendment| [amendment.at, amendment.subject]))
            .chain(self.writes.iter().map(|write| write.step))
            .chain(self.uses.iter().flat_map(|record| [record.step, record.used]))
            .chain(self.containments.iter().map(|record| record.approval.subject))
            .chain(self.contained_steps.iter().map(|listed| listed.step))
            .chain(self.same_as_links.iter().flat_map(|link| [link.step, link.earlier]))
            .chain(self.run_steps.iter().map(|member| member.step))
            .chain(self.unknown_rules.iter().copied());
        [self.hashes.len(), self.edges.ends.len()] == [self.nodes.len(); 2]
            && self.edges.is_sound()
            && seqs.all(|seq| seq < self.len())
    }
}

/// Writes the length of `list`, and then its bytes.
fn write_list<T: Pod>(out: &mut dyn Write, list: &[T]) -> io::Result<()> {
    out.write_all(&(list.len() as u64).to_le_bytes())?;
    out.write_all(bytemuck::cast_slice(list))
}

/// Reads what [`write_list`] wrote. A length that `input` cannot hold is refused before anything is
/// allocated.
fn read_list<T: Pod>(input: &mut io::Take<impl Read>) -> Option<Vec<T>> {
    // Room for the events since the snapshot, so that folding them in does not move the list.
    const SPARE: usize = 4096;
    let mut length = [0; 8];
    input.read_exact(&mut length).ok()?;
    let length = u64::from_le_bytes(length);
    let length =
        usize::try_from(length).ok().filter(|_| length <= input.limit() / size_of::<T>() as u64)?;
    let mut list = bytemuck::zeroed_vec(length + length.min(SPARE));
    list.truncate(length);
    input.read_exact(bytemuck::cast_slice_mut(&mut list)).ok()?;
    Some(list)
}
