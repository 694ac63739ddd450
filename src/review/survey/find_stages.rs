//! Walks down the calls of one pipeline, and decides which are its stages.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use foldhash::{HashMap, HashSet};

use super::pipeline::Pipeline;
use super::stage::{Stage, StageOrigin, matches_boundary, raised_here};
use crate::event::{Kind, Verdict};
use crate::fold::{Graph, Seq};
use crate::review::journal::Journal;

/// The most prompts and model calls that share the verdict of one tool call.
const MAX_LEAD: usize = 16;

/// What a walk of one pipeline found.
#[derive(Default)]
pub(super) struct PipelineStages {
    /// By their roots.
    pub(super) stages: BTreeMap<Seq, Stage>,
    pub(super) entry_functions: Vec<Seq>,
    /// The step that each one ran directly inside.
    pub(super) parents: HashMap<Seq, Seq>,
}

/// A step that the walk has yet to visit.
struct Visit {
    step: Seq,
    /// The root of the innermost stage around it.
    enclosing_stage: Option<Seq>,
    /// The names of the calls around it.
    stack: Vec<String>,
}

/// What a step is to the review.
enum StepRole {
    Stage(StageOrigin),
    EntryFunction,
    Other,
}

/// Tells the stages of one pipeline from its other steps.
struct Classifier<'a> {
    graph: &'a Graph,
    /// The boundaries, and the stages that checks name.
    declared: Vec<&'a String>,
    is_scanned: bool,
    /// The calls that the graph takes for entry functions.
    entry_candidates: HashSet<Seq>,
}

/// Finds the stages of `pipeline`, which is at `index` in the survey.
///
/// `original` gives the step that really ran for a reused one.
pub(super) fn find_stages(
    journal: &Journal<'_>,
    pipeline: &Pipeline<'_>,
    index: usize,
    original: &dyn Fn(Seq) -> Seq,
) -> PipelineStages {
    let graph = journal.graph();
    let top_steps: Vec<_> = pipeline.top_steps.iter().map(|step| original(*step)).collect();
    let classifier = Classifier::new(graph, pipeline, &top_steps);
    let mut found = PipelineStages::default();
    let mut visited = HashSet::default();
    let mut to_visit: Vec<_> = top_steps
        .iter()
        .rev()
        .map(|&step| Visit { step, enclosing_stage: None, stack: Vec::new() })
        .collect();
    while let Some(Visit { step, mut enclosing_stage, mut stack }) = to_visit.pop() {
        if !visited.insert(step) {
            continue;
        }
        let parts: Vec<_> = graph.parts(step).map(original).collect();
        let is_in_stage = enclosing_stage.is_some();
        let role = if is_in_stage && stack.iter().any(|name| name == graph.name(step)) {
            // A recursive call is a part of the outer one.
            StepRole::Other
        } else {
            stack.push(graph.name(step).to_owned());
            classifier.role_of(step, &stack, &parts, is_in_stage)
        };
        if let Some(outer) = enclosing_stage.and_then(|root| found.stages.get_mut(&root)) {
            match role {
                StepRole::Stage(_) => outer.nested.push(step),
                _ => outer.inside.push(step),
            }
        }
        match role {
            StepRole::Stage(origin) => {
                found.stages.insert(step, Stage::new(step, index, origin, stack.clone()));
                enclosing_stage = Some(step);
            }
            StepRole::EntryFunction => found.entry_functions.push(step),
            StepRole::Other => {}
        }
        found.parents.extend(parts.iter().map(|part| (*part, step)));
        to_visit.extend(parts.into_iter().rev().map(|step| Visit {
            step,
            enclosing_stage,
            stack: stack.clone(),
        }));
    }
    if !classifier.is_scanned {
        attach_leads(graph, &top_steps, index, &mut found.stages);
    }
    let is_in_doubt = |step| journal.trust.verdict(step).is_none_or(Verdict::is_fault);
    found.stages.retain(|root, stage| {
        stage.inside.sort_unstable();
        if pipeline.is_current { !journal.is_lost(*root) } else { stage.steps().any(is_in_doubt) }
    });
    found
}

impl<'a> Classifier<'a> {
    fn new(graph: &'a Graph, pipeline: &'a Pipeline<'_>, top_steps: &[Seq]) -> Self {
        let checked = pipeline.checks.iter().filter_map(|check| check.stage.as_ref());
        let is_scanned = pipeline.run.is_some();
        let top_calls =
            top_steps.iter().copied().filter(|step| is_scanned && !graph.is_statement(*step));
        Self {
            graph,
            declared: pipeline.boundaries.iter().chain(checked).collect(),
            is_scanned,
            entry_candidates: graph.entry_points(top_calls.collect()).into_iter().collect(),
        }
    }

    /// `stack` ends with the step's own name, and `parts` ran directly inside it.
    fn role_of(&self, step: Seq, stack: &[String], parts: &[Seq], is_in_stage: bool) -> StepRole {
        let graph = self.graph;
        if self.is_declared(stack) {
            return StepRole::Stage(StageOrigin::Declared);
        }
        if is_in_stage {
            return StepRole::Other;
        }
        let has_acted_or_raised = !graph.effects(step).is_empty() || raised_here(graph, step);
        if graph.is_statement(step) {
            return if has_acted_or_raised {
                StepRole::Stage(StageOrigin::Statement)
            } else {
                StepRole::Other
            };
        }
        if !self.is_scanned {
            let is_work = matches!(graph.kind(step), Kind::StepCaptured | Kind::ToolCalled)
                || !parts.is_empty();
            return if is_work { StepRole::Stage(StageOrigin::Recorded) } else { StepRole::Other };
        }
        if !has_acted_or_raised
            && (self.entry_candidates.contains(&step) || self.calls_only_declared(stack, parts))
        {
            return StepRole::EntryFunction;
        }
        StepRole::Stage(StageOrigin::Found)
    }

    fn is_declared(&self, stack: &[String]) -> bool {
        self.declared.iter().any(|boundary| matches_boundary(boundary, stack))
    }

    /// Whether `parts` are calls of several functions, each of which is declared to be a stage.
    fn calls_only_declared(&self, stack: &[String], parts: &[Seq]) -> bool {
        let calls = parts.iter().filter(|part| !self.graph.is_statement(**part));
        let functions: BTreeSet<_> = calls.map(|part| self.graph.name(*part)).collect();
        functions.len() > 1
            && functions
                .into_iter()
                .all(|name| self.is_declared(&[stack, &[name.to_owned()]].concat()))
    }
}

/// Gives each top step that is no stage to the first stage that it leads to. One that leads to none,
/// such as a last answer, becomes a stage itself.
fn attach_leads(
    graph: &Graph,
    top_steps: &[Seq],
    pipeline: usize,
    stages: &mut BTreeMap<Seq, Stage>,
) {
    let is_unclaimed = |step: &Seq| !stages.contains_key(step) && !graph.is_statement(*step);
    let mut unclaimed: BTreeSet<_> = top_steps.iter().copied().filter(is_unclaimed).collect();
    for stage in stages.values_mut() {
        claim_lead(graph, stage, &mut unclaimed);
    }
    while let Some(last) = unclaimed.pop_last() {
        let mut stage =
            Stage::new(last, pipeline, StageOrigin::Recorded, vec![graph.name(last).to_owned()]);
        claim_lead(graph, &mut stage, &mut unclaimed);
        stages.insert(last, stage);
    }
}

/// Moves the nearest steps upstream of `stage` from `unclaimed` to its lead.
fn claim_lead(graph: &Graph, stage: &mut Stage, unclaimed: &mut BTreeSet<Seq>) {
    let mut to_visit = VecDeque::from([stage.root]);
    while let Some(step) = to_visit.pop_front() {
        for (earlier, _) in graph.upstream(step) {
            if stage.lead.len() < MAX_LEAD && unclaimed.remove(&earlier) {
                stage.lead.push(earlier);
                to_visit.push_back(earlier);
            }
        }
    }
    stage.lead.sort_unstable();
}
