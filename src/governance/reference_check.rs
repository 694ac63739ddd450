//! Checks that each reference in a history names an earlier step, in bounded memory.

use foldhash::{HashMap, HashSet};

use crate::error::{Error, Result};
use crate::event::{Event, EventHash};
use crate::store::History;

const MAX_RECENT_STEPS: usize = if cfg!(test) { 8 } else { 25_000 };
const MAX_UNRESOLVED: usize = if cfg!(test) { 8 } else { 55_000 };

/// Checks the references of the events that it is given, without remembering every step.
///
/// Most references name a recent step. The rest are collected, and looked for together in another
/// pass over the history.
#[derive(Default)]
pub(super) struct ReferenceCheck {
    recent_steps: Vec<EventHash>,
    /// The first `indexed` of `recent_steps`. It is filled only when a reference is met, so a log
    /// with no references does not pay for it.
    index: HashSet<EventHash>,
    indexed: usize,
    /// Each hash that is not a recent step, with the `seq` of the first event that refers to it.
    unresolved: HashMap<EventHash, u64>,
}

impl ReferenceCheck {
    /// Takes the next event of `history`. After the last, call [`ReferenceCheck::resolve`].
    pub(super) fn step(&mut self, event: Event<'_>, history: &History) -> Result<()> {
        for hash in event.references() {
            self.index.extend(&self.recent_steps[self.indexed..]);
            self.indexed = self.recent_steps.len();
            if !self.index.contains(&hash) {
                self.unresolved.entry(hash).or_insert(event.seq());
            }
        }
        if self.recent_steps.len() == MAX_RECENT_STEPS {
            self.recent_steps.drain(..MAX_RECENT_STEPS / 2);
            self.index.clear();
            self.indexed = 0;
        }
        if event.kind().is_step() {
            self.recent_steps.push(event.hash());
        }
        if self.unresolved.len() >= MAX_UNRESOLVED { self.resolve(history) } else { Ok(()) }
    }

    /// Looks through the history for the unresolved references, and fails if one is not a step of it.
    ///
    /// Order needs no check: an event cannot name a later one, whose hash depends on its own.
    pub(super) fn resolve(&mut self, history: &History) -> Result<()> {
        for segment in history.segments().rev() {
            if self.unresolved.is_empty() {
                break;
            }
            let mut found_steps = Vec::new();
            let is_wanted = |hash: &EventHash| self.unresolved.contains_key(hash);
            history.pick(segment, is_wanted, |event: Event<'_>| {
                if event.kind().is_step() {
                    found_steps.push(event.hash());
                }
            })?;
            for step in &found_steps {
                self.unresolved.remove(step);
            }
        }
        let first_dangling = self.unresolved.iter().map(|(hash, seq)| (seq, hash)).min();
        let Some((seq, hash)) = first_dangling else { return Ok(()) };
        let message = format!("it refers to {}, which is no earlier step", hash.short());
        Err(Error::damaged(message).at(history.file_and_line(*seq)))
    }
}
