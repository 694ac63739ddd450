//! What became of each step in a fork: whether it was kept, served from the log, or done again.

use foldhash::HashSet;
use serde::Serialize;

use super::code::{ChangedCode, changed_code};
use super::paired::PairedSides;
use super::side::DiffSide;
use crate::error::Result;
use crate::fold::Seq;
use crate::store::Store;

/// What became of a step, on the way from an earlier session to a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fate {
    /// The later session inherits it.
    Kept,
    /// The later session took its result from a step that both share, and did not run it.
    Served,
    /// Each session has a step of its own for it.
    Redone,
    /// Only the later session has it.
    Added,
    /// Only the earlier session has it.
    Dropped,
}

/// A step of either session, with its partner in the other.
#[derive(Serialize)]
pub(crate) struct StepFate {
    pub(crate) fate: Fate,
    /// Its `seq` in the earlier session.
    pub(crate) before: Option<Seq>,
    /// Its `seq` in the later one.
    pub(crate) after: Option<Seq>,
    pub(crate) output: OutputChange,
    /// Whether they were given the same, so that a change starts here.
    has_equal_inputs: bool,
}

/// How the outputs of two paired steps compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OutputChange {
    Same,
    Changed,
    /// They are cells or loops, and a statement inside them gave another output.
    ChangedInside,
    /// The step has no partner, or what it gave is not known well enough to compare.
    Unknown,
}

/// How a later session stands to an earlier one of its fork tree.
#[derive(Serialize)]
pub(crate) struct Fates {
    shared_events: Seq,
    pub(crate) code: Vec<ChangedCode>,
    /// A statement between stages is listed only if it was served, or its output changed.
    pub(crate) steps: Vec<StepFate>,
}

impl Fates {
    pub(crate) fn of(store: &Store, earlier: &DiffSide, later: &DiffSide) -> Result<Self> {
        let content = &mut store.content();
        let paired = PairedSides::read(earlier, later, content)?;
        let shared_events = paired.shared_events() as Seq;
        let (graph, served) = (&later.session.graph, later.reused_steps());
        // A later run of a fork is also served what an earlier run of that fork did anew.
        let is_from_shared = |step: Seq| {
            let served_from = |step: &Seq| graph.same_as(*step).filter(|_| served.contains(step));
            std::iter::successors(Some(step), served_from).any(|origin| origin < shared_events)
        };
        let fate_in_later = |step: Seq, otherwise: Fate| match step {
            _ if step < shared_events => Fate::Kept,
            _ if is_from_shared(step) => Fate::Served,
            _ => otherwise,
        };
        let (enclosing, mut steps) = (graph.enclosing(), Vec::new());
        let around = |step: &Seq| enclosing[*step as usize];
        let changed = paired.changed().map(|pair| paired.steps_of(pair).1.step);
        let holds_change: HashSet<_> =
            changed.flat_map(|step| std::iter::successors(around(&step), around)).collect();
        for pair in &paired.comparison.pairs {
            let (old, new) = paired.steps_of(pair);
            let fate = fate_in_later(new.step, Fate::Redone);
            let output = match paired.has_same_output(pair) {
                Some(false) => OutputChange::Changed,
                _ if new.is_statement && holds_change.contains(&new.step) => {
                    OutputChange::ChangedInside
                }
                Some(true) => OutputChange::Same,
                None => OutputChange::Unknown,
            };
            if output == OutputChange::Changed
                || fate == Fate::Served
                || !graph.is_statement(new.step)
            {
                let has_equal_inputs = pair.has_equal_inputs && new.has_known_outputs;
                steps.push(StepFate {
                    fate,
                    before: Some(old.step),
                    after: Some(new.step),
                    output,
                    has_equal_inputs,
                });
            }
        }
        for step in paired.only_b().iter().map(|new| new.step) {
            steps.push(StepFate::new(fate_in_later(step, Fate::Added), None, Some(step)));
        }
        let is_inherited = |step: &Seq| *step < shared_events && !graph.is_dropped(*step);
        for step in paired.only_a().iter().map(|old| old.step).filter(|step| !is_inherited(step)) {
            steps.push(StepFate::new(Fate::Dropped, Some(step), None));
        }
        // A run in the fork retires the steps that the fork kept, so those have no partner.
        let listed: HashSet<_> = steps.iter().filter_map(|step| step.after).collect();
        for step in earlier.session.graph.live().filter(is_inherited) {
            if !listed.contains(&step) && !graph.is_statement(step) {
                steps.push(StepFate::new(Fate::Kept, Some(step), Some(step)));
            }
        }
        steps.sort_by_key(|step| step.after.or(step.before));
        Ok(Self { shared_events, code: changed_code(earlier, later, content)?, steps })
    }
}

impl StepFate {
    fn new(fate: Fate, before: Option<Seq>, after: Option<Seq>) -> Self {
        Self { fate, before, after, output: OutputChange::Unknown, has_equal_inputs: false }
    }
}
