//! The execution graph: steps, the edges between them, and what was said about them.

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;

use super::edges::Edges;
use super::lookup::{HashIndex, NameId, Names};
use super::seq::Seq;
use crate::event::{ContentId, Effects, EventHash, Verdict};

/// What is kept of each event. There can be millions, so it is small.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Node {
    pub(super) name: NameId,
    pub(super) agent: NameId,
    pub(super) kind: u8,
    pub(super) flags: u8,
    pub(super) outcome: u8,
    pub(super) effects: Effects,
}

pub(super) const DROPPED: u8 = 1;
pub(super) const RETIRED: u8 = 2;
pub(super) const GLUE: u8 = 4;
pub(super) const ENCLOSED: u8 = 8;
/// It is the subject of a verdict, or joined by `same_as`. For other steps, trust skips the look-ups.
pub(super) const MENTIONED: u8 = 16;

/// A verdict as it was recorded.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Judgement {
    pub(super) at: Seq,
    pub(super) subject: Seq,
    /// Who says they judged, and the public key that proves it, if any does.
    pub(super) by: NameId,
    pub(super) signer: NameId,
    pub(super) verdict: u16,
    pub(super) upstream: u16,
}

impl Judgement {
    pub(super) fn verdict(&self) -> Verdict {
        Verdict::ALL.get(usize::from(self.verdict)).copied().unwrap_or(Verdict::Suspect)
    }

    pub(super) fn covers_upstream(&self) -> bool {
        self.upstream != 0 && self.verdict() == Verdict::Trusted
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Amendment {
    pub(super) at: Seq,
    pub(super) subject: Seq,
    pub(super) new_outcome: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Write {
    pub(super) place: [u8; 32],
    /// All zeros if the step does not say what it wrote.
    pub(super) content: ContentId,
    pub(super) step: Seq,
}

/// Ties an event to another event or to a name.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Pair(pub(super) u32, pub(super) u32);

/// Every event of a history is a node, numbered by its `seq`; only steps have edges.
#[derive(Clone, Default)]
pub(crate) struct Graph {
    pub(super) hashes: Vec<EventHash>,
    pub(super) nodes: Vec<Node>,
    pub(super) edges: Edges,
    pub(super) names: Names,
    pub(super) judgements: Vec<Judgement>,
    pub(super) amendments: Vec<Amendment>,
    pub(super) writes: Vec<Write>,
    /// A step and its `same_as`.
    pub(super) twins: Vec<Pair>,
    /// A run and its `command_key`, in the order they started.
    pub(super) runs: Vec<Pair>,
    /// A step that no run has retired, and its run.
    pub(super) run_steps: Vec<Pair>,
    /// The events of ancestors that have been copied into this history.
    pub(super) copied: Vec<EventHash>,
    /// Events that say they change trust in a way this version does not know.
    pub(super) unknown_rules: Vec<Seq>,
    /// Subagents that were imported apart from their parents, and so lack edges.
    pub(super) unlinked: Vec<NameId>,
    /// Each policy, and its JSON.
    pub(super) policies: Vec<Pair>,
    /// Why hooks failed to record something.
    pub(super) gaps: Vec<NameId>,
    pub(super) derived: Derived,
}

/// Tables that only speed the fold up. Each catches up with the graph when it is next used.
#[derive(Clone, Default)]
pub(super) struct Derived {
    pub(super) index: HashIndex,
    /// Stacks, from which steps are popped once they are no longer live.
    pub(super) by_agent: HashMap<NameId, Vec<Seq>>,
    pub(super) steps_seen: usize,
    /// Under `None`, every write to a place; under an id, the writes of that content.
    pub(super) by_place: HashMap<([u8; 32], Option<ContentId>), Vec<Seq>>,
    pub(super) writes_seen: usize,
}
