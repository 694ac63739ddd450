//! What there is to review in a session: its pipelines, and the stages of each.

mod find_stages;
mod pipeline;
mod stage;

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use self::find_stages::find_stages;
use self::pipeline::{Pipeline, find_pipelines};
pub(super) use self::stage::{Stage, StageOrigin, matches_boundary, raised_here};
use super::journal::Journal;
use super::plan::Plan;
use crate::error::Result;
use crate::event::Command;
use crate::fold::{Graph, Seq, TrustSummary};
use crate::session::Run;

/// The pipelines and stages of a session at one moment. A pipeline is named by its index here.
pub(super) struct Survey<'p> {
    /// Every run of the history, whether or not it is reviewed.
    pub(super) runs: Vec<Run>,
    pub(super) pipelines: Vec<Pipeline<'p>>,
    /// By pipeline, and then in the order that they ended. A step that several reused is a stage of each.
    pub(super) stages: Vec<Stage>,
    /// For each step, the indexes of the stages whose verdict it shares.
    stages_by_step: HashMap<Seq, Vec<usize>>,
    parents: HashMap<Seq, Seq>,
    /// For each reused step, the one that really ran.
    originals: HashMap<Seq, Seq>,
}

impl<'p> Survey<'p> {
    /// Surveys the latest run of each command, or of those in `scope`, and what they stand on.
    pub(super) fn of(
        journal: &Journal<'_>,
        plan: &'p Plan,
        scope: Option<&[Command]>,
    ) -> Result<Self> {
        let runs = journal.runs()?;
        let reused = runs.iter().flat_map(|run| &run.steps).filter(|step| step.reused);
        let mut survey = Self {
            originals: reused
                .map(|step| (step.seq, Run::original(&runs, &journal.session, step.seq)))
                .collect(),
            pipelines: find_pipelines(journal, plan, &runs, scope),
            runs,
            stages: Vec::new(),
            stages_by_step: HashMap::default(),
            parents: HashMap::default(),
        };
        for index in 0..survey.pipelines.len() {
            let found = find_stages(journal, &survey.pipelines[index], index, &|step| {
                survey.original(step)
            });
            survey.pipelines[index].entry_functions = found.entry_functions;
            survey.parents.extend(found.parents);
            for stage in found.stages.into_values() {
                for step in stage.steps() {
                    survey.stages_by_step.entry(step).or_default().push(survey.stages.len());
                }
                survey.stages.push(stage);
            }
        }
        tracing::trace!(
            pipelines = survey.pipelines.len(),
            stages = survey.stages.len(),
            "surveyed"
        );
        Ok(survey)
    }

    /// The step that really ran for `step`, which is itself unless it was reused.
    pub(super) fn original(&self, step: Seq) -> Seq {
        self.originals.get(&step).copied().unwrap_or(step)
    }

    /// The steps that really ran directly inside `step`.
    pub(super) fn parts(&self, graph: &Graph, step: Seq) -> Vec<Seq> {
        graph.parts(step).map(|part| self.original(part)).collect()
    }

    /// The step that `step` ran directly inside.
    pub(super) fn parent(&self, step: Seq) -> Option<Seq> {
        self.parents.get(&step).copied()
    }

    /// The latest stage that `step` is the root of, or else the latest whose verdict it shares.
    pub(super) fn stage_of(&self, step: Seq) -> Option<&Stage> {
        self.stage_rooted_at(step).or_else(|| self.stages_holding(step).next_back())
    }

    /// The latest stage that `step` is the root of.
    pub(super) fn stage_rooted_at(&self, step: Seq) -> Option<&Stage> {
        self.stages_rooted_at(step).next_back()
    }

    /// The stage that `root` is, in each pipeline that has it.
    pub(super) fn stages_rooted_at(&self, root: Seq) -> impl DoubleEndedIterator<Item = &Stage> {
        self.stages_holding(root).filter(move |stage| stage.root == root)
    }

    fn stages_holding(&self, step: Seq) -> impl DoubleEndedIterator<Item = &Stage> {
        self.stages_by_step
            .get(&self.original(step))
            .into_iter()
            .flatten()
            .map(|index| &self.stages[*index])
    }

    pub(super) fn stages_in(&self, pipeline: usize) -> impl Iterator<Item = &Stage> + Clone {
        let start = self.stages.partition_point(|stage| stage.pipeline < pipeline);
        let end = self.stages.partition_point(|stage| stage.pipeline <= pipeline);
        self.stages[start..end].iter()
    }

    pub(super) fn pipeline_of(&self, step: Seq) -> Option<usize> {
        let of_stage = self.stage_of(step).map(|stage| stage.pipeline);
        of_stage
            .or_else(|| self.pipelines.iter().position(|pipeline| pipeline.steps.contains(&step)))
    }

    /// The pipeline's run, if it has one.
    pub(super) fn run(&self, pipeline: usize) -> Option<&Run> {
        self.runs.get(self.pipelines[pipeline].run?)
    }

    /// The pipeline's run, if it is the latest of its command.
    pub(super) fn current_run(&self, pipeline: usize) -> Option<&Run> {
        self.run(pipeline).filter(|_| self.pipelines[pipeline].is_current)
    }

    /// The commands of the current pipelines.
    pub(super) fn current_commands(&self) -> Vec<Command> {
        let current = self.pipelines.iter().filter(|pipeline| pipeline.is_current);
        current.filter_map(|pipeline| pipeline.command.clone()).collect()
    }

    /// For each event, whether it is one of `steps` or upstream of one, or really ran for such a step.
    pub(super) fn with_upstream(&self, graph: &Graph, steps: &[Seq]) -> Vec<bool> {
        let mut reached = graph.with_upstream(steps.iter().copied());
        for (reused, original) in &self.originals {
            reached[*original as usize] |= reached[*reused as usize];
        }
        reached
    }

    /// Whether `step` is `earlier`, or has it upstream.
    pub(super) fn stands_on(&self, graph: &Graph, step: Seq, earlier: Seq) -> bool {
        self.with_upstream(graph, &[step])[earlier as usize]
    }

    /// The stage and all that ran inside it, nested stages included, in order.
    pub(super) fn all_inside(&self, stage: &Stage) -> Vec<Seq> {
        let mut steps = Vec::new();
        let mut to_visit = vec![stage];
        while let Some(stage) = to_visit.pop() {
            steps.extend(stage.inside.iter().chain([&stage.root]));
            to_visit.extend(stage.nested.iter().filter_map(|root| self.stage_of(*root)));
        }
        steps.sort_unstable();
        steps
    }

    /// What `steps` used from outside themselves, looking through statements that only pass values on.
    pub(super) fn inputs(&self, graph: &Graph, steps: &[Seq]) -> BTreeSet<Seq> {
        let mut inputs = self.inputs_with_statements(graph, steps);
        inputs.retain(|input| !only_passes_values_on(graph, *input));
        inputs
    }

    /// Like [`Survey::inputs`], with the statements that it looks through.
    pub(super) fn inputs_with_statements(&self, graph: &Graph, steps: &[Seq]) -> BTreeSet<Seq> {
        let mut seen: HashSet<_> = steps.iter().copied().collect();
        let mut inputs = BTreeSet::new();
        let mut to_visit = steps.to_vec();
        while let Some(step) = to_visit.pop() {
            for (earlier, _) in graph.upstream(step) {
                let earlier = self.original(earlier);
                if !seen.insert(earlier) {
                    continue;
                }
                inputs.insert(earlier);
                if only_passes_values_on(graph, earlier) {
                    to_visit.push(earlier);
                }
            }
        }
        inputs
    }

    /// The pipeline's boundaries that no stage matched. One of the whole plan may match in any pipeline.
    pub(super) fn unobserved_boundaries(&self, pipeline: usize) -> Vec<String> {
        let Pipeline { boundaries, job, .. } = &self.pipelines[pipeline];
        let is_observed = |boundary: &String| {
            let is_of_job = job.is_some_and(|job| job.boundaries.contains(boundary));
            let mut stages =
                self.stages.iter().filter(|stage| !is_of_job || stage.pipeline == pipeline);
            stages.any(|stage| matches_boundary(boundary, &stage.stack))
        };
        boundaries.iter().filter(|boundary| !is_observed(boundary)).cloned().collect()
    }

    /// The session's root causes that the surveyed work stands on, in order.
    pub(super) fn root_causes(&self, journal: &Journal<'_>) -> Vec<Seq> {
        let top_steps = self.pipelines.iter().flat_map(|pipeline| &pipeline.top_steps).copied();
        let kept = top_steps.filter(|step| !journal.is_lost(*step));
        let reached =
            journal.graph().with_upstream(kept.chain(self.stages.iter().map(|stage| stage.root)));
        let all = TrustSummary::of(journal.graph(), &journal.trust).root_causes.into_iter();
        // A reused step shares the verdict of the one that it stands for.
        let causes: BTreeSet<_> =
            all.filter(|step| reached[*step as usize]).map(|step| self.original(step)).collect();
        causes.into_iter().collect()
    }
}

/// Whether `step` is a statement with no effect on the world.
fn only_passes_values_on(graph: &Graph, step: Seq) -> bool {
    graph.is_statement(step) && graph.effects(step).is_empty()
}
