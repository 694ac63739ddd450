//! The steps of earlier runs that a step of a new run may have to name.

use foldhash::{HashMap, HashSet};

use crate::event::{ContentId, EventHash};
use crate::fold::{Graph, Seq, Trust};
use crate::session::{Run, RunFile};

/// What joins a new step to earlier runs: the step that it is the same as, and so shares a verdict
/// with, and the steps whose leftover files it read.
#[derive(Default)]
pub(super) struct EquivalentSteps {
    steps: HashMap<Seq, EarlierStep>,
    /// For the id of each record, the step that a new one with an equal record is the same as.
    by_record: HashMap<ContentId, EventHash>,
    /// The files that a step which is no longer live was the last to write, by their paths.
    leftovers: HashMap<String, Leftover>,
}

/// A step of an earlier run.
#[derive(Clone, Copy)]
pub(super) struct EarlierStep {
    pub(super) hash: EventHash,
    /// Whether other steps ran inside it, or inside the step that it reused.
    pub(super) has_parts: bool,
}

/// A file that is still on the disk, though the step that wrote it was dropped or retired.
///
/// The graph joins a reader only to a live writer. So a step that reads these bytes has to name
/// their writer itself, or it would escape that step's verdict.
struct Leftover {
    content: ContentId,
    writer: EventHash,
}

impl EquivalentSteps {
    pub(super) fn of(graph: &Graph, trust: &Trust, runs: &[Run]) -> Self {
        let mut equivalents = Self::default();
        equivalents.add_steps(graph, trust, runs);
        equivalents.add_leftovers(graph, runs);
        equivalents
    }

    fn add_steps(&mut self, graph: &Graph, trust: &Trust, runs: &[Run]) {
        let is_judged_bad = |step| trust.verdict(step).is_some_and(|verdict| verdict.taints());
        let mut steps: Vec<_> = runs.iter().flat_map(|run| &run.steps).collect();
        steps.sort_by_key(|step| step.seq);
        // The steps that have one which was judged bad inside them, at any depth.
        let mut with_bad_part = HashSet::default();
        for step in steps {
            let (seq, hash) = (step.seq, graph.hash(step.seq));
            // A reused step has no parts of its own, so an original that has some counts as one.
            let original = graph.same_as(seq).filter(|original| {
                step.reused && self.step(*original).is_some_and(|original| original.has_parts)
            });
            let parts = || graph.parts(seq).chain(original);
            let has_bad_part =
                parts().any(|part| is_judged_bad(part) || with_bad_part.contains(&part));
            if has_bad_part {
                with_bad_part.insert(seq);
            }
            self.steps.insert(seq, EarlierStep { hash, has_parts: parts().next().is_some() });

            let Some(record) = step.record else { continue };
            if record.masked || graph.is_dropped(seq) {
                continue;
            }
            if has_bad_part && !is_judged_bad(seq) {
                // Its trust would pass to the new step's parts, one of which was found wrong.
                self.by_record.remove(&record.id);
            } else {
                self.by_record.insert(record.id, hash);
            }
        }
    }

    fn add_leftovers(&mut self, graph: &Graph, runs: &[Run]) {
        let mut writes: Vec<_> = runs.iter().flat_map(|run| &run.writes).collect();
        writes.sort_by_key(|write| write.step);
        let mut written_by_live_step = HashSet::default();
        for RunFile { step, path, content } in writes {
            if graph.is_live(*step) {
                written_by_live_step.insert((path, *content));
            }
            match *content {
                Some(content) if !written_by_live_step.contains(&(path, Some(content))) => {
                    let leftover = Leftover { content, writer: graph.hash(*step) };
                    self.leftovers.insert(path.clone(), leftover);
                }
                _ => self.forget_leftover(path),
            }
        }
    }

    /// The step at `seq`, if it is of an earlier run.
    pub(super) fn step(&self, seq: Seq) -> Option<EarlierStep> {
        self.steps.get(&seq).copied()
    }

    /// Whether any record at all could be equal to a new one.
    pub(super) fn has_records(&self) -> bool {
        !self.by_record.is_empty()
    }

    /// The step that a new step with this record is the same as.
    pub(super) fn step_with_record(&self, record: ContentId) -> Option<EventHash> {
        self.by_record.get(&record).copied()
    }

    /// The step that left `content` at `path`, if that step is no longer live.
    pub(super) fn writer_of_leftover(&self, path: &str, content: ContentId) -> Option<EventHash> {
        let leftover = self.leftovers.get(path)?;
        (leftover.content == content).then_some(leftover.writer)
    }

    /// Notes that the file at `path` has been written again.
    pub(super) fn forget_leftover(&mut self, path: &str) {
        self.leftovers.remove(path);
    }
}
