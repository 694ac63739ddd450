//! The state of every step at every moment of a history, for replaying it.
//!
//! Most events change the state of no earlier step. So trust is only worked out just before each
//! *turning* event, and that frame holds for every moment since the turning event before it.

use std::ops::RangeInclusive;

use serde::Serialize;

use super::graph::Graph;
use super::seq::Seq;
use super::standing::Standing;
use super::trust::Trust;
use crate::error::Result;
use crate::event::{Event, Kind, Policy};

/// How many steps may be evaluated in all. Past that, frames are spread over the history.
const BUDGET: u64 = if cfg!(test) { 4000 } else { 10_000_000 };
/// Added to a state's number for a step that is not live.
pub(super) const GONE: u8 = 8;

/// Holds for the moments just after each event from `from` to `to`. Other moments have no frame.
#[derive(Serialize)]
pub(crate) struct Frame {
    pub(super) from: Seq,
    pub(super) to: Seq,
    /// What differs from the frame before, as a first event, a count, and the state's number.
    pub(super) changes: Vec<[u32; 3]>,
    root_causes: Vec<Seq>,
}

/// The frames so far, and what is needed to say how the next one differs.
#[derive(Default)]
struct Frames {
    all: Vec<Frame>,
    /// Each step's state in the last frame, by its number.
    codes: Vec<u8>,
    steps_evaluated: u64,
}

/// A fold that builds a graph, and the frames that replay it.
#[derive(Default)]
pub(crate) struct Playback {
    graph: Graph,
    frames: Frames,
    last_turn: Seq,
    length: u64,
    /// A moment that must have a frame, whatever it costs.
    wanted: Option<Seq>,
}

impl Playback {
    /// For a history of `length` events.
    pub(crate) fn new(length: u64, wanted: Option<Seq>) -> Self {
        Self { length, wanted, ..Self::default() }
    }

    pub(crate) fn step(&mut self, event: Event<'_>) -> Result<()> {
        let at = self.graph.len();
        if at > 0 && self.is_turning(event) {
            let is_wanted = self.wanted.is_some_and(|it| (self.last_turn..at).contains(&it));
            let allowed = BUDGET * u64::from(at) / self.length.max(1);
            if is_wanted
                || self.frames.steps_evaluated <= allowed
                || event.kind() == Kind::SessionForked
            {
                self.frames.add(&self.graph, self.last_turn..=at - 1)?;
            }
            self.last_turn = at;
        }
        self.graph.step(event)
    }

    fn is_turning(&self, event: Event<'_>) -> bool {
        let has_verdicts = !self.graph.judgements.is_empty();
        match event.kind() {
            Kind::VerdictRecorded | Kind::SessionForked | Kind::RunFinished => true,
            Kind::StepAmended => has_verdicts,
            Kind::Own => event.type_name() == Policy::EVENT,
            // It may hand the verdict of its twin down to its parts.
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
            None => self.frames.add(&self.graph, self.last_turn..=head)?,
            Some(graph) => {
                if self.last_turn < head {
                    self.frames.add(&self.graph, self.last_turn..=head - 1)?;
                }
                self.frames.add(graph, head..=head)?;
            }
        }
        Ok((self.graph, self.frames.all))
    }
}

impl Frames {
    /// Adds a frame that shows the states of `graph` during `moments`.
    fn add(&mut self, graph: &Graph, moments: RangeInclusive<Seq>) -> Result<()> {
        let trust = Trust::of(graph)?;
        let mut changes = Vec::<[u32; 3]>::new();
        self.codes.resize(graph.len() as usize, u8::MAX);
        let mut is_open = false;
        for step in (0..graph.len()).filter(|seq| graph.is_step(*seq)) {
            let code = trust.state(step) as u8 + if graph.is_live(step) { 0 } else { GONE };
            let is_new = std::mem::replace(&mut self.codes[step as usize], code) != code;
            match changes.last_mut().filter(|[.., its]| is_open && *its == u32::from(code)) {
                Some([first, count, _]) => *count = step - *first + 1,
                None if is_new => {
                    changes.push([step, 1, code.into()]);
                    is_open = true;
                }
                None => is_open = false,
            }
        }
        let root_causes = Standing::of(graph, &trust).root_causes;
        let (from, to) = moments.into_inner();
        self.all.push(Frame { from, to, changes, root_causes });
        self.steps_evaluated += u64::from(graph.len());
        Ok(())
    }
}
