//! The execution graph as data: steps, the edges between them, and what was said about them.
//!
//! `graph_fold` builds a graph, and `query` answers questions about one. Each list is plain old
//! data, which a snapshot holds just as it is: a change of layout needs a new snapshot version.

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;

use super::edges::Edges;
use super::lookup::{HashIndex, NameId, Names};
use super::seq::Seq;
use crate::event::{ContentId, Effects, EventHash, Verdict};

/// The graph of a history. Every event is a node, numbered by its `seq`; only steps have edges.
#[derive(Clone, Default)]
pub(crate) struct Graph {
    /// Each event's hash, by its `seq`.
    pub(super) hashes: Vec<EventHash>,
    pub(super) nodes: Vec<Node>,
    pub(super) edges: Edges,
    /// The strings that the other lists refer to by number.
    pub(super) names: Names,
    /// In log order, as are the lists that follow.
    pub(super) verdicts: Vec<VerdictRecord>,
    pub(super) amendments: Vec<AmendmentRecord>,
    pub(super) writes: Vec<WriteRecord>,
    /// The entries of each step's `used_steps`, in the order of those steps.
    pub(super) uses: Vec<UseRecord>,
    pub(super) containments: Vec<ContainmentRecord>,
    /// The steps that containments list.
    pub(super) contained_steps: Vec<ContainedStep>,
    pub(super) same_as_links: Vec<SameAsLink>,
    /// The runs that no later run has retired.
    pub(super) runs: Vec<RunRecord>,
    /// The steps of those runs.
    pub(super) run_steps: Vec<RunMembership>,
    /// The events of ancestors that have been copied into this history.
    pub(super) copied: Vec<EventHash>,
    /// Events that say they change trust in a way this version does not know.
    pub(super) unknown_rules: Vec<Seq>,
    /// Subagents that were imported apart from their parents, and so lack edges.
    pub(super) unlinked: Vec<NameId>,
    pub(super) policies: Vec<PolicyRecord>,
    pub(super) losses: Vec<LossRecord>,
    pub(super) gaps: Vec<GapRecord>,
    pub(super) indexes: FoldIndexes,
}

/// What the graph keeps of each event, and all that is known of a step without reading the log.
///
/// There can be millions, so it is small.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Node {
    pub(super) name: NameId,
    pub(super) agent: NameId,
    /// The number of its `Kind`.
    pub(super) kind: u8,
    /// Any of [`DROPPED`] and the flags after it.
    pub(super) flags: u8,
    /// The number of its `Outcome`, or 0 for none.
    pub(super) outcome: u8,
    pub(super) effects: Effects,
}

/// A fork has dropped the step.
pub(super) const DROPPED: u8 = 1;
/// A later, successful run of the same command has retired the step.
pub(super) const RETIRED: u8 = 2;
/// The step is only a statement between stages: its `data.glue` is true.
pub(super) const STATEMENT: u8 = 4;
/// The step is among the `parts` of another.
pub(super) const ENCLOSED: u8 = 8;
/// The step is the subject of a verdict, or is joined by `same_as`. For the other steps, which are
/// most, the rules skip their look-ups.
pub(super) const MAY_HAVE_OWN_VERDICT: u8 = 16;
/// Permission for the step was refused, so it did not run.
pub(super) const REFUSED: u8 = 32;
/// The step has `used_steps`, so it only saw the steps that it follows.
pub(super) const LISTS_USES: u8 = 64;
/// The step says in `via` how it used each of its `deps`.
pub(super) const EXPLAINS_DEPS: u8 = 128;

/// A `verdict_recorded`, whether or not it counts.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct VerdictRecord {
    pub(super) at: Seq,
    pub(super) subject: Seq,
    /// Who it says judged.
    pub(super) by: NameId,
    /// The public key that proves who judged, or the empty name.
    pub(super) signer: NameId,
    /// A position in `Verdict::ALL`.
    pub(super) verdict: u16,
    /// 1 if it was given with `--upstream`, and otherwise 0.
    pub(super) upstream: u16,
}

impl VerdictRecord {
    pub(super) fn verdict(&self) -> Verdict {
        Verdict::ALL.get(usize::from(self.verdict)).copied().unwrap_or(Verdict::Suspect)
    }

    /// Whether it trusts its subject's upstream too.
    pub(super) fn covers_upstream(&self) -> bool {
        self.upstream != 0 && self.verdict() == Verdict::Trusted
    }
}

/// A `step_amended`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct AmendmentRecord {
    pub(super) at: Seq,
    pub(super) subject: Seq,
    /// 1 if it gave a new outcome, and otherwise 0.
    pub(super) new_outcome: u32,
}

impl AmendmentRecord {
    pub(super) fn has_new_outcome(&self) -> bool {
        self.new_outcome != 0
    }
}

/// A step's write to a file or table.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct WriteRecord {
    /// The key of the file or table.
    pub(super) place: [u8; 32],
    /// All zeros if the step does not say what it wrote.
    pub(super) content: ContentId,
    pub(super) step: Seq,
}

/// An entry of a step's `used_steps`. It is evidence, and no edge: it changes no state.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct UseRecord {
    pub(super) step: Seq,
    pub(super) used: Seq,
    /// The number of its `Evidence`.
    pub(super) evidence: u32,
}

/// An `agentlog.contained`, whether or not it counts.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct ContainmentRecord {
    /// Its place and its judge. It raises trust, so the rules take it for an approval of the fault.
    pub(super) approval: VerdictRecord,
    /// The number of the verdict that found the fault.
    pub(super) verdict: u32,
}

/// A step that the containment at `listed_at` lists as having used its fault.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct ContainedStep {
    pub(super) listed_at: Seq,
    pub(super) step: Seq,
}

/// A step, and the earlier step that its `same_as` names.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct SameAsLink {
    pub(super) step: Seq,
    pub(super) earlier: Seq,
}

/// A `run_started`. Runs with the same `command_key` retire one another.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct RunRecord {
    pub(super) run_id: NameId,
    pub(super) command_key: NameId,
}

/// A step, and the run that it belongs to.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct RunMembership {
    pub(super) step: Seq,
    pub(super) run_id: NameId,
}

/// A policy, and the event from which it is in force.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct PolicyRecord {
    pub(super) at: Seq,
    pub(super) json: NameId,
}

/// An `agentlog.verdicts_lost`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct LossRecord {
    pub(super) at: Seq,
    /// The steps before this one may have lost a verdict.
    pub(super) inherited: Seq,
    pub(super) ancestor: NameId,
}

/// An `agentlog.gap` that has not been filled.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct GapRecord {
    pub(super) cause: NameId,
    /// What is missing, where the gap says.
    pub(super) about: NameId,
}

/// Tables that only speed the fold up. They are in no snapshot: each catches up with the graph when
/// it is next used.
#[derive(Clone, Default)]
pub(super) struct FoldIndexes {
    pub(super) by_hash: HashIndex,
    /// Each agent's steps, as a stack from which those that are no longer live are popped.
    pub(super) by_agent: HashMap<NameId, Vec<Seq>>,
    /// How many nodes `by_agent` covers.
    pub(super) nodes_indexed: usize,
    /// The steps that wrote to a file or table: under `None` all of them, and under an id those
    /// that wrote that content.
    pub(super) by_place: HashMap<([u8; 32], Option<ContentId>), Vec<Seq>>,
    /// How many writes `by_place` covers.
    pub(super) writes_indexed: usize,
}
