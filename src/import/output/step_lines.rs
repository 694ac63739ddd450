//! Notes which lines of a transcript give the steps that a fork keeps, and which give others.

use std::collections::BTreeMap;
use std::path::Path;

use foldhash::HashSet;

use super::event::ParsedEvent;
use crate::event::EventHash;

/// What becomes of the steps that one line of the transcript gave.
#[derive(Default)]
pub(in crate::import) struct LineSteps {
    pub(in crate::import) has_kept_step: bool,
    /// The keys of those that the fork drops.
    pub(in crate::import) dropped: Vec<String>,
}

/// The lines of one `file` that have given a step, or an amendment to one.
pub(in crate::import) struct StepsByLine<'a> {
    pub(in crate::import) file: &'a Path,
    pub(in crate::import) kept: &'a HashSet<EventHash>,
    pub(in crate::import) by_number: BTreeMap<u64, LineSteps>,
}

impl StepsByLine<'_> {
    /// Notes that `event` is about the step with this `key`, which has a `hash` if the log holds it.
    pub(super) fn note(&mut self, event: &ParsedEvent, key: &str, hash: Option<EventHash>) {
        if *event.file == *self.file {
            let line = self.by_number.entry(event.line).or_default();
            if hash.is_some_and(|hash| self.kept.contains(&hash)) {
                line.has_kept_step = true;
            } else {
                line.dropped.push(key.to_owned());
            }
        }
    }
}
