//! The state of every step at every moment of a history, for replaying it.
//!
//! Most events change the state of no earlier step. So trust is only worked out just before each
//! event that may, and that frame holds for every moment since the last such event.

use std::ops::RangeInclusive;

use serde::{Serialize, Serializer};

use super::graph::Graph;
use super::seq::Seq;
use super::traits::Fold;
use super::trust::Trust;
use super::trust_summary::TrustSummary;
use crate::error::Result;
use crate::event::own::{OwnData, PolicyChanged};
use crate::event::{Event, Kind};

/// How many steps may be evaluated in all. Past that, frames are spread over the history.
const EVALUATION_BUDGET: u64 = if cfg!(test) { 4000 } else { 10_000_000 };
/// Added to a state's number for a step that is not live.
pub(super) const NOT_LIVE: u8 = 8;

/// The states of all steps at the moments just after each event from `from` to `to`.
#[derive(Serialize)]
pub(crate) struct Frame {
    pub(super) from: Seq,
    pub(super) to: Seq,
    /// What differs from the frame before.
    pub(super) changes: Vec<StateChange>,
    root_causes: Vec<Seq>,
}

/// A range of events whose steps all have one state. In JSON it is `[first, count, code]`.
#[derive(Clone, Copy)]
pub(super) struct StateChange {
    pub(super) first: Seq,
    pub(super) count: u32,
    /// The state's number, plus [`NOT_LIVE`] if the steps are not live.
    pub(super) code: u8,
}

impl Serialize for StateChange {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.first, self.count, self.code).serialize(serializer)
    }
}

/// The frames so far, and what is needed to say how the next one differs.
#[derive(Default)]
struct FrameRecorder {
    all: Vec<Frame>,
    /// Each step's state in the last frame, by its number.
    codes: Vec<u8>,
    steps_evaluated: u64,
}

/// A fold that builds a graph, and the frames that replay it.
#[derive(Default)]
pub(crate) struct Playback {
    graph: Graph,
    frames: FrameRecorder,
    /// The first moment that the next frame will hold for.
    frame_start: Seq,
    /// How many events the whole history has.
    length: u64,
    /// A moment that must have a frame, whatever it costs.
    wanted: Option<Seq>,
}

impl Fold for Playback {
    fn step(&mut self, event: Event<'_>) -> Result<()> {
        let at = self.graph.len();
        if at > 0 && self.may_change_earlier_states(event) {
            let is_wanted =
                self.wanted.is_some_and(|wanted| (self.frame_start..at).contains(&wanted));
            let allowed = EVALUATION_BUDGET * u64::from(at) / self.length.max(1);
            if is_wanted
                || self.frames.steps_evaluated <= allowed
                || event.kind() == Kind::SessionForked
            {
                self.frames.add(&self.graph, self.frame_start..=at - 1)?;
            }
            self.frame_start = at;
        }
        self.graph.step(event)
    }
}

impl Playback {
    /// A playback of a history of `length` events, in which the moment `wanted` is sure to have a
    /// frame.
    pub(crate) fn new(length: u64, wanted: Option<Seq>) -> Self {
        Self { length, wanted, ..Self::default() }
    }

    /// Whether `event` may change the state of a step before it, and so ends a frame.
    fn may_change_earlier_states(&self, event: Event<'_>) -> bool {
        let has_verdicts = !self.graph.verdicts.is_empty();
        match event.kind() {
            Kind::VerdictRecorded | Kind::SessionForked | Kind::RunFinished => true,
            Kind::StepAmended => has_verdicts,
            Kind::Own => event.type_name() == PolicyChanged::TYPE,
            // It may hand the verdict of its `same_as` group down to its parts.
            _ => has_verdicts && event.parts().next().is_some() && event.facts().same_as.is_some(),
        }
    }

    /// The graph of the events so far.
    pub(crate) fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Ends the replay. The last frame is that of the head, and shows `at_head` if that is given.
    pub(crate) fn finish(mut self, at_head: Option<&Graph>) -> Result<(Graph, Vec<Frame>)> {
        let head = self.graph.len().saturating_sub(1);
        match at_head {
            None => self.frames.add(&self.graph, self.frame_start..=head)?,
            Some(graph) => {
                if self.frame_start < head {
                    self.frames.add(&self.graph, self.frame_start..=head - 1)?;
                }
                self.frames.add(graph, head..=head)?;
            }
        }
        Ok((self.graph, self.frames.all))
    }
}

impl FrameRecorder {
    /// Adds a frame that shows the states of `graph` during `moments`.
    fn add(&mut self, graph: &Graph, moments: RangeInclusive<Seq>) -> Result<()> {
        let trust = Trust::of(graph)?;
        let mut changes = Vec::<StateChange>::new();
        self.codes.resize(graph.len() as usize, u8::MAX);
        // Whether the last change reaches the previous step, and so can take in this one.
        let mut can_extend = false;
        for step in (0..graph.len()).filter(|seq| graph.is_step(*seq)) {
            let code = trust.state(step) as u8 + if graph.is_live(step) { 0 } else { NOT_LIVE };
            let is_new = std::mem::replace(&mut self.codes[step as usize], code) != code;
            match changes.last_mut().filter(|last| can_extend && last.code == code) {
                Some(last) => last.count = step - last.first + 1,
                None if is_new => {
                    changes.push(StateChange { first: step, count: 1, code });
                    can_extend = true;
                }
                None => can_extend = false,
            }
        }
        let root_causes = TrustSummary::of(graph, &trust).root_causes;
        let (from, to) = moments.into_inner();
        self.all.push(Frame { from, to, changes, root_causes });
        self.steps_evaluated += u64::from(graph.len());
        Ok(())
    }
}
