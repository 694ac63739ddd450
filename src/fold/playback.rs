//! The state of every step at every moment of a history, for replaying it.
//!
//! Most events change the state of no earlier step. So trust is only worked out just before each
//! *turning* event, and that frame holds for every moment since the turning event before it.

use serde::Serialize;

use super::Seq;
use super::graph::Graph;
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

#[derive(Default)]
pub(crate) struct Playback {
    graph: Graph,
    frames: Vec<Frame>,
    codes: Vec<u8>,
    last_turn: Seq,
    spent: u64,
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
            if is_wanted || self.spent <= allowed || event.kind() == Kind::SessionForked {
                self.cut()?;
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

    fn cut(&mut self) -> Result<Trust> {
        let (graph, trust) = (&self.graph, Trust::of(&self.graph)?);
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
        let to = graph.len().saturating_sub(1);
        self.frames.push(Frame { from: self.last_turn, to, changes, root_causes });
        self.spent += u64::from(graph.len());
        Ok(trust)
    }

    /// The last frame is that of the head.
    pub(crate) fn finish(mut self) -> Result<(Graph, Trust, Vec<Frame>)> {
        let trust = self.cut()?;
        Ok((self.graph, trust, self.frames))
    }
}
